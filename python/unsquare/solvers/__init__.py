"""From intensities to signals."""
