"""How a misfit is spread over the frames. Noise is even, and averages out over a block."""

import math
from typing import NamedTuple

import numpy as np

from unsquare._arrays import Array
from unsquare.channels.detector import BRIGHT

RIM = 4
"""The width of a frame's edge, in pixels."""
_SIDE = 8
_MOST_VALUES = 2**19
_EVEN = 1.25
"""Noise in a block of 64 pixels has a mean of 1.14 times its lower quartile."""
_WHITE = 2
"""The most power that a right fit leaves in the means of blocks of 256, over white noise's."""


class Blocks(NamedTuple):
    uneven: float = 0
    """The share of the misfit that gathers in some blocks, or that varies slowly."""
    rim: float = 1
    """Its mean square at the frames' edges, over that inside."""

    @classmethod
    def of(cls, y: Array, amplitudes: Array, noise: float) -> "Blocks":
        if min(y.shape[1:]) < 4 * _SIDE:
            return cls()
        some = slice(None, None, -max(1, y.size // _MOST_VALUES))
        y, model = y[some], amplitudes[some]
        valid = y == y
        misfits = np.subtract(np.sqrt(np.maximum(y, 0)), model, where=valid, out=np.zeros_like(y))
        squares, inside = misfits**2, np.s_[:, RIM:-RIM, RIM:-RIM]
        total, within = ([np.count_nonzero(valid[at]), squares[at].sum()] for at in (..., inside))
        rim = (total[1] - within[1]) * within[0] / ((total[0] - within[0]) * within[1] + 1e-30)

        # The root of a low count has a noise of another size.
        valid &= model > math.sqrt(BRIGHT * noise)
        counts, sums, squares = (
            _totals(v * valid, _SIDE) for v in (y.dtype.type(1), misfits, squares)
        )
        full = counts > 0.75 * _SIDE**2
        if full.sum() < 16 * len(y) or not squares.any():
            return cls(0, float(rim))
        # Each frame leaves its own share of the noise.
        powers = [s[f] / c[f] for s, c, f in zip(squares, counts, full, strict=True) if f.any()]
        even = sum(np.quantile(p, 0.25) * len(p) for p in powers) / (
            sum(map(np.sum, powers)) + 1e-30
        )
        sums -= counts * (sums.sum() / counts.sum())
        slow = np.sum(_totals(sums, 2) ** 2) / squares.sum()
        return cls(float(max(1 - _EVEN * even, 1 - _WHITE / (slow + 1e-30), 0)), float(rim))


def _totals(frames: Array, side: int) -> Array:
    count, rows, columns = np.floor_divide(frames.shape, (1, side, side))
    lines = frames[:, : rows * side, : columns * side].reshape(count, rows, side, -1).sum(axis=2)
    return np.asarray(np.einsum("lijk->lij", lines.reshape(count, rows, columns, side)))
