"""Fitting a scan: the object together with whatever is not known of the instrument."""
