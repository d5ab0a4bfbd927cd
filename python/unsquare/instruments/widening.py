"""A wider grid for a bench whose sample or light runs past the camera, as it usually does."""

from typing import TYPE_CHECKING, cast

import numpy as np
import scipy

from unsquare.operators import NearField
from unsquare.optics.edges import wrapped_share
from unsquare.solvers.fit.experiment import Offer
from unsquare.solvers.fit.findings import Findings

if TYPE_CHECKING:
    from unsquare.instruments.near_field import Bench

_LANES = 16
"""Sides that are multiples of this suit every instruction set."""


def wider(A: NearField) -> NearField | None:
    """With a margin of half as far as the finest detail moves. None if it has about that much.

    No light passes outside the masks.
    """
    moves = abs(A.propagation.spread(np.abs(A.distances).max())) / 2
    sides, seen = np.array(A.signal_shape), np.array(A.field_shape[1:])
    wanted = seen + np.minimum(moves + _LANES / 2, seen)
    if moves < 1 or np.all(wanted - sides < _LANES / 2):
        return None
    fast = [_LANES * scipy.fft.next_fast_len(int(np.ceil(n / _LANES)), real=True) for n in wanted]
    margins = np.maximum(np.subtract(fast, sides), 0)
    # The camera is in the middle of either grid.
    before = (sides + margins - seen) // 2 - (sides - seen) // 2
    padding = [(0, 0), *zip(before, margins - before, strict=True)]
    masks = None if A.masks is None else np.pad(A.masks, padding)
    return A.replace(shape=tuple((sides + margins).tolist()), masks=masks)


def widened(found: Findings) -> Offer | None:
    """For a fit that is worst at the frames' edges: the wider bench, and a start on it."""
    bench = cast("Bench", found.experiment)
    if not bench.fits_edges_worse(found) or wrapped_share(bench.A, bench.image(found.fit)) == 0:
        return None
    if (wide := bench.widened()) is None:
        return None
    return Offer(wide.stated(), wide)
