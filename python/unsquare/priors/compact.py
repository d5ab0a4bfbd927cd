"""An object that fills only a small part of its array."""

from unsquare.priors.pointwise import Sparse


class Compact(Sparse):
    """x is zero outside a support that is learned from the data."""
