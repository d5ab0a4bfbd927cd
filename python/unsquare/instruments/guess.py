"""`guess_probe`: a first probe from a scan's own frames."""

import math

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, Seed, real_numeric
from unsquare._options import as_generator
from unsquare._resources import keeps_to_threads, thread_count
from unsquare.data.intensities import Intensities
from unsquare.instruments.axes import Axes
from unsquare.instruments.first_probe import Trials
from unsquare.instruments.ptychography import Scan
from unsquare.operators import FreeSpace, Ptychography
from unsquare.solvers.budget import ItemBudget


@keeps_to_threads
def guess_probe(
    y: ArrayLike,
    positions: ArrayLike,
    *,
    valid: ArrayLike | None = None,
    centered: bool | None = None,
    propagation: FreeSpace | None = None,
    seed: Seed = 0,
    threads: int | None = None,
) -> Array:
    """A probe of one mode, in single precision, that `reconstruct` can start from.

    Its spectrum is the root of the mean frame. In the far field, about twenty values of defocus are
    each fitted briefly to the middle of the scan, and frames that were left out choose among them.
    The arguments are those of `Ptychography` and `reconstruct`.
    """
    shape = y.shape if isinstance(y, np.ndarray) else real_numeric(y, "y").shape
    if len(shape) != 3:
        raise ValueError(f"expected the frames of one scan, (K, h, w), as y, but got {shape}")
    A = Ptychography(
        np.ones(shape[1:], np.complex64), positions, centered=centered, propagation=propagation
    )
    frames = Intensities(A, y, valid).frames(0, A)
    if not frames.has_light:
        raise ValueError("expected frames with some light, but y has none that is valid")
    rng = np.random.default_rng(int(as_generator(seed).integers(2**62)))
    with np.errstate(all="ignore"):
        scan = Scan.of(A, frames, None, ItemBudget.of(1, math.inf), rng, thread_count(threads))
        if (count := len(scan.used)) < 4:
            raise ValueError(f"expected four frames or more that are not blank, but got {count}")
        scan = scan.without_spikes()
        return np.asarray(Trials(scan).guess(Axes()).fit["probe"][0] * math.sqrt(scan.frames.mean))
