"""Spectral estimates of a stack in files: the work of ``unsquare spectral``."""
