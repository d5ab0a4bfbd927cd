"""Any signal, under any beam, as planes of the object itself that blocks can tile."""

import math

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare.priors.base import Signals

SIDE = 8
"""Of a block."""
# Dividing by a beam that falls faster than to this share within a block would swell the noise.
_STEEPEST = 0.8
# Fewer lit points make fewer blocks than there are classes, at any one shift.
_FEWEST = 1000
# Of the block around a lit point. With less, mirror images repeat the noise, which passes for x.
_LEAST_LIT = 0.8


def holds_blocks(signals: Signals) -> bool:
    """Whether enough of x is lit, and broadly enough, for blocks to be learned from it."""
    if signals.beam is None or signals.beam.all():
        return signals.lit_points >= _FEWEST
    from scipy.ndimage import uniform_filter

    lit = (signals.beam > 0).reshape(signals.shape)
    around = uniform_filter(lit.astype(np.float32), SIDE)[lit].mean()
    return bool(signals.lit_points >= _FEWEST and around > _LEAST_LIT)


class Canvas:
    """The planes are the signal's two longest axes; or else the longest alone, folded."""

    def __init__(self, signals: Signals) -> None:
        shape, size = signals.shape, math.prod(signals.shape)
        axes = sorted(range(len(shape)), key=lambda axis: shape[axis])
        folded = len(shape) < 2 or shape[axes[-2]] < SIDE
        axes = axes if folded else sorted(axes[:-2]) + sorted(axes[-2:])
        self.plane = (-(-size // SIDE), SIDE) if folded else (shape[axes[-2]], shape[axes[-1]])
        self._sources: Array | None = None  # For each point of the planes, that of the signal.
        self._places: Array | None = None  # The reverse.
        if folded or axes != sorted(axes):
            order = np.arange(size).reshape(shape).transpose(axes).ravel()
            self._sources = np.resize(order, math.prod(self.plane) if folded else size)
            self._places = np.argsort(order)

        self.beam: Array | None = None
        """On the planes, and negative in its shadow."""
        if signals.beam is not None:
            self._light_with(signals.beam, shape)

    def _light_with(self, beam: Array, shape: Shape) -> None:
        from scipy.ndimage import maximum_filter

        nearby, lit = maximum_filter(beam.reshape(shape), SIDE + 1).ravel(), beam > 0
        steady = np.maximum(beam, _STEEPEST * np.maximum(nearby, 1e-3))
        self._dimming, self._lighting = 1 / steady, steady * lit
        order = slice(None) if self._sources is None else self._sources
        if not lit.all():
            mirror = _mirror_images(lit.reshape(shape))
            steady, self._sources = np.where(lit, steady, -steady[mirror]), mirror[order]
        self.beam = steady[np.newaxis, order]

    def spread(self, rows: Array) -> Array:
        """Which may be the rows themselves."""
        rows = rows if self.beam is None else rows * self._dimming
        return rows if self._sources is None else rows.take(self._sources, axis=1)

    def room(self, planes: Array, out: Array) -> Array:
        """For planes that `collect` is to take into ``out``."""
        return out if self._places is None else np.empty_like(planes)

    def collect(self, planes: Array, rows: Array, out: Array) -> None:
        if self._places is not None:
            out[rows] = planes[rows].take(self._places, axis=1)
        for row in rows if self.beam is not None else ():
            out[row] *= self._lighting


def _mirror_images(lit: Array) -> Array:
    """For each point a lit one, reflected in the shadow's rim, so that the rim is no edge."""
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(~lit, return_distances=False, return_indices=True)
    beyond = np.ravel_multi_index(tuple(2 * nearest - np.indices(lit.shape)), lit.shape, "clip")
    rim = np.ravel_multi_index(tuple(nearest), lit.shape)
    return np.asarray(np.where(lit.ravel()[beyond], beyond, rim).ravel())
