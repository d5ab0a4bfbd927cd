"""What goes into a solver and what comes out: intensities, batches and results."""
