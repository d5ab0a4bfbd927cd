"""Whether the measurements tie all the unknowns together."""

import numpy as np

from unsquare._arrays import Array


def pieces_of(rows: Array) -> int:
    """The connected groups of columns, where a row joins those in which it is not zero."""
    # One row without a zero joins them all, and most operators begin with one.
    if rows[0].all():
        return 1
    touches = rows != 0
    left, pieces = touches.any(axis=1), 0
    while left.any():
        pieces += 1
        reached = np.arange(len(rows)) == left.argmax()
        while reached.any():
            left &= ~reached
            reached = left & touches[:, touches[reached].any(axis=0)].any(axis=1)
    return pieces
