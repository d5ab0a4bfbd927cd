"""Fitting a lensless bench: the object together with whatever is not known of the instrument."""
