"""A Gaussian mixture on the cosine transforms of 8 × 8 blocks, learned by one EM step a call."""

from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array, working_dtype
from unsquare.backends import cpu
from unsquare.priors.base import Signals
from unsquare.priors.canvas import SIDE, Canvas
from unsquare.priors.spectrum import power_above_noise

_CLASSES, _SHIFTS = 16, 8
_POINTS = SIDE * SIDE
# Shifted blocks overlap, so all the shifts together tell as much as this many unrelated ones.
_INDEPENDENT_SHIFTS = 3
_FIRST_STEPS = 2


def _first_classes() -> Array:
    """Factors on the mean spectrum: six scales, and five more that lean each way."""
    down, across = np.divmod(np.arange(_POINTS), SIDE)
    lean = ((down**2 - across**2) / np.maximum(down**2 + across**2, 1))[:, np.newaxis]
    leaning = [np.geomspace(0.3, 8, 5) * np.exp(way * lean - 2) for way in (3, -3)]
    return np.hstack([np.geomspace(0.01, 10, 6) + 0 * lean, *leaning])


_FIRST_CLASSES = _first_classes()


@dataclass(frozen=True)
class _Sums:
    """For each row and part, in units of the noise's variance. Classes are on the last axis."""

    gain: Array  # v/V
    count: Array  # Σ π
    energy: Array  # Σ π c²
    removed: Array  # Σ (hc)², without the mean.
    cross: Array  # Σ c c′ between the parts, likewise.


@dataclass(frozen=True)
class Removal:
    """How an estimate of the noise was made, for each row."""

    divergence: Array  # Of the denoiser with its classes held: a column for each part.
    learning: Array  # What the learning of those classes from the same noise adds to its mean.
    disagreement: Array  # The variance among the shifts, over that of the noise.


class BlockMixture:
    """The classes of each of a solve's items. A complex block has a mixture for each part."""

    def __init__(self, signals: Signals, canvas: Canvas, count: int, *, real: bool) -> None:
        self._signals, self._parts = signals, 1 if real else 2
        self._precision = working_dtype(signals.dtype, real=True)
        self._canvas = canvas
        self._power = np.ones((count, self._parts, _POINTS, _CLASSES))
        self._weight = np.full((count, self._parts, _CLASSES), 1 / _CLASSES)
        self._begun = np.zeros(count, bool)
        self.turn = np.zeros(count)
        """From the phase of a block's mean to the direction in which its points vary most."""

    def remove(
        self, noisy: Array, variance: Array, noise: Array, rows: Array, items: Array
    ) -> Removal:
        """Estimate the noise in ``rows``, into ``noise``, and learn from them.

        ``variance`` and ``items`` have a value for every row.
        """
        v, items = variance[rows] / self._parts, items[rows]
        planes = self._canvas.spread(noisy)
        found = self._canvas.room(planes, noise)
        if (new := ~self._begun[items]).any():
            self._begin(planes, found, rows[new], items[new], v[new])
        sums = self._sweep(planes, found, rows, items, v)
        self._canvas.collect(found, rows, noise)

        points, squares = _POINTS * sums.count[:, 0].sum(axis=1), sums.gain**2 * sums.energy
        # ∂(hc)/∂c is h, less what c does to the posterior of the class.
        switching = squares[:, :, 1:].sum(axis=(2, 3)) - sums.removed
        held = (sums.count * sums.gain.sum(axis=2)).sum(axis=2)
        divergence = 1 - (held - switching) / points[:, np.newaxis]
        each = (sums.removed + squares[:, :, 0].sum(axis=2)).mean(axis=1) / points
        lit = self._signals.lit_points
        mean = self._signals.backend.dots(noise, noise)[rows] / (lit * variance[rows])
        return Removal(divergence, self._learn(sums, items, v) / lit, each - mean)

    def _begin(self, planes: Array, noise: Array, rows: Array, items: Array, v: Array) -> None:
        sums = self._sweep(planes, noise, rows, items, v)
        self._learn(sums, items, v)
        mean = sums.energy.sum(axis=3) / sums.count.sum(axis=2, keepdims=True)
        spectrum = np.maximum(mean - 1, 0.05) * v[:, None, None]
        self._power[items, :, 1:] = (spectrum[..., np.newaxis] * _FIRST_CLASSES)[:, :, 1:]
        self._weight[items], self._begun[items] = 1 / _CLASSES, True
        for _ in range(_FIRST_STEPS):
            self._learn(self._sweep(planes, noise, rows, items, v), items, v)

    def _sweep(self, planes: Array, noise: Array, rows: Array, items: Array, v: Array) -> _Sums:
        gain = 1 / (1 + self._power[items] / v[:, None, None, None])
        evidence = np.log(self._weight[items]) + np.log(gain[:, :, 1:]).sum(axis=2) / 2
        evidence -= evidence.max(axis=2, keepdims=True)
        classes = np.concatenate([evidence[:, :, np.newaxis], gain], axis=2, dtype=self._precision)
        sums = cpu.block_mixture(
            planes,
            noise,
            rows.tolist(),
            self._canvas.plane,
            classes.reshape(len(rows), -1),
            np.column_stack([np.sqrt(v), self.turn[items]]),
            self._canvas.beam,
            self._signals.threads,
        ).reshape(len(rows), self._parts, -1)
        tables = sums[:, :, :-2].reshape(classes.shape) + 1e-30  # A thin beam may count no block.
        return _Sums(gain, tables[:, :, 0], tables[:, :, 1:], sums[:, :, -2], sums[:, 0, -1])

    def _learn(self, sums: _Sums, items: Array, v: Array) -> Array:
        """One EM step. Returns how many numbers, in effect, it has fitted to each part's noise."""
        count = sums.count[:, :, np.newaxis]
        # One block of the old variances holds an empty class where it was.
        mean = (sums.energy + 1 / sums.gain) / (count + 1)
        scatter = np.sqrt(2 / (count * _INDEPENDENT_SHIFTS / _SHIFTS + 1))
        power = power_above_noise(mean, 1, scatter)
        of_means = sums.energy[:, :, 0].sum(axis=(1, 2)) / sums.count.sum(axis=(1, 2))
        power[:, :, 0] = np.maximum(of_means - 1, 1e-3)[:, None, None]
        self._power[items] = power * v[:, None, None, None]
        self._weight[items] = (sums.count + 1) / (sums.count + 1).sum(axis=2, keepdims=True)
        if self._parts == 2:
            self.turn[items] += _principal_angle(sums)
        free = (mean > 1 + scatter) * (count > _SHIFTS) / mean
        return np.asarray(
            free[:, :, 1:].sum(axis=(1, 2, 3)) * 2 / _INDEPENDENT_SHIFTS / self._parts
        )


def _principal_angle(sums: _Sums) -> Array:
    """The turn that would leave the two parts uncorrelated, if they clearly are not."""
    first, second = sums.energy[:, :, 1:].sum(axis=(2, 3)).T
    values = sums.count[:, 0].sum(axis=1) * (_POINTS - 1)
    least = np.maximum(4 * np.sqrt(values * _SHIFTS), 0.15 * (first + second - 2 * values))
    angle = np.arctan(2 * sums.cross / np.where(first == second, 1e-30, first - second)) / 2
    return np.where(np.abs(sums.cross) > least, angle, 0)
