"""A Gaussian mixture on the cosine transforms of 8 × 8 blocks, learned by one EM step a call."""

from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array, DType
from unsquare.backends import cpu
from unsquare.priors.base import Signals
from unsquare.priors.canvas import SIDE, Canvas

_CLASSES = 16
_SHIFTS, _ROUGH_SHIFTS = 8, 2


def mixture_type(parts: int) -> DType:
    """What is learned of one image, as the core's classes.hpp lays it out."""
    classes = np.dtype(
        [
            ("weight", float, _CLASSES),
            ("power", float, (SIDE * SIDE, _CLASSES)),
            ("hidden", float, _CLASSES),
            ("learned_at", float),
        ]
    )
    return np.dtype([("turn", float), ("parts", classes, (parts,))])


_MIXTURE_TYPES = {parts: mixture_type(parts) for parts in (1, 2)}


@dataclass(frozen=True)
class Removal:
    """How an estimate of the noise was made, for each row."""

    divergence: Array  # Of the denoiser with its classes held: a column for each part.
    learning: Array  # What the learning of those classes from the same noise adds to its mean.
    disagreement: Array  # The variance among the shifts, over that of the noise.


class BlockMixture:
    """The classes of each of a solve's items. A complex block has a mixture for each part."""

    def __init__(self, signals: Signals, canvas: Canvas, count: int, *, real: bool) -> None:
        self._signals, self._canvas, self._parts = signals, canvas, 1 if real else 2
        self.mixtures = np.zeros(count, _MIXTURE_TYPES[self._parts])

    def remove(
        self, noisy: Array, variance: Array, noise: Array, rows: Array, items: Array, rough: Array
    ) -> Removal:
        """Estimate the noise in ``rows``, into ``noise``, and learn from them.

        ``variance``, ``items`` and ``rough`` have a value for every row. A rough estimate takes
        fewer shifts of the grid of blocks.
        """
        canvas, variance, lit = self._canvas, variance[rows], self._signals.lit_points
        planes = canvas.spread(noisy)
        found = canvas.room(planes, noise)
        removal = cpu.block_mixture(
            planes,
            found,
            rows.tolist(),
            canvas.plane,
            self.mixtures,
            items[rows].tolist(),
            (variance / self._parts).tolist(),
            np.where(rough[rows], _ROUGH_SHIFTS, _SHIFTS).tolist(),
            canvas.beam,
            self._signals.threads,
        )
        canvas.collect(found, rows, noise)
        learned, of_each_shift = removal[:, 2:].T
        of_their_mean = self._signals.backend.dots(noise, noise)[rows] / (lit * variance)
        return Removal(removal[:, : self._parts], learned / lit, of_each_shift - of_their_mean)
