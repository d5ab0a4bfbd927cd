"""The library's own exception and warning."""


class TooLargeError(MemoryError, ValueError):
    """A request that cannot fit in memory, refused before anything is allocated."""


class ConvergenceWarning(RuntimeWarning):
    """A solver returned a result whose ``converged`` is false."""
