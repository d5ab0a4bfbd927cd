"""Times the library beside NumPy on this machine: the work of ``unsquare benchmark``."""
