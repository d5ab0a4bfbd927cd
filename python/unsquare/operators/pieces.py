"""Whether the measurements tie all the unknowns together."""

from typing import Any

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


def sparse_pieces_of(matrix: Any) -> int:
    """The same for a sparse matrix."""
    from scipy.sparse import block_array
    from scipy.sparse.csgraph import connected_components

    touches = matrix != 0
    labels = connected_components(block_array([[None, touches], [touches.T, None]]))[1]
    return int(np.count_nonzero(np.bincount(labels) > 1))
