"""A user's channel as a table of its posterior, in the form that the core reads."""

import math

import numpy as np

from unsquare._arrays import Array
from unsquare._statistics import sample_step
from unsquare.channels.base import Channel

# As in the core's tabulated.hpp.
_KNOTS, _CELLS, _KNEE, _FARTHEST = 64, 24, 3, 0.75
_EVEN = np.linspace(-_FARTHEST, _FARTHEST, _CELLS + 1)
_NODES = _KNEE * _EVEN / (1 - np.abs(_EVEN))

SMALLEST = 2048
"""Fewer measurements are integrated sooner than a table is."""
_USED_KNOTS = 22  # Unless y has so few values that each can be one.
_SURVEYED, _GRID, _CHECKED = 128, 2**15, 128
# The variances under which a likelihood's peak is closed in on, since long tails bias a mean.
_CLOSING_IN = 0.1, 0.01
# The one under which its width is taken. A wider likelihood is as good as flat.
_PROBING = 0.02
# A table serves until the variance has changed by this share.
_STALE = 0.05
# It is checked again once the variance has fallen by this factor.
_RECHECK = 5
# Of the moves' power. An error so large adds as much to the variance of the estimate.
_MOST_ERROR = 0.1


class Table:
    """For one item, in units of its mean intensity. y is NaN where it is not a measurement."""

    def __init__(self, channel: Channel, y: Array, mean: float, *, real: bool) -> None:
        self._channel, self._mean, self._real = channel, mean, real
        self._y, self._variance, self._values = y, math.inf, np.zeros(0)
        self._checked_at = math.inf
        known = np.flatnonzero(~np.isnan(y[:: sample_step(len(y), _CHECKED)]))
        self.checked = known * (sample_step(len(y), _CHECKED))
        """Where the table is held against the channel itself."""

        values, ranks = _survey(y)
        centres = np.sqrt(self._posterior(values, 0 * values, 1, real=real)[1])
        for variance in _CLOSING_IN:
            modulus, left = self._posterior(values, centres, variance, real=real)
            centres = np.sqrt(modulus**2 + left)
        # Between knots, the place must be linear in the centre, or a narrow peak would be missed.
        path = np.r_[0, np.cumsum(np.abs(np.diff(centres)))] + 1e-6 * ranks
        chosen = np.arange(len(values))
        if len(values) > _KNOTS:
            spacing = path / path[-1] + ranks
            even = np.searchsorted(spacing, np.linspace(0, spacing[-1], _USED_KNOTS))
            turns = np.flatnonzero(np.diff(np.sign(np.diff(centres)))) + 1
            chosen = np.union1d(even, turns[: _KNOTS - _USED_KNOTS])
        self._knots, self._centres = values[chosen], centres[chosen]
        self._widths = self._posterior(self._knots, self._centres, _PROBING, real=True)[1]
        places = np.interp(path, path[chosen], np.arange(len(chosen)))
        self.places = _interpolated(_root(y), _root(values), places)
        """What the core takes in place of y."""

    def at(self, variance: float) -> Array:
        if abs(variance / self._variance - 1) > _STALE:
            self._variance, self._values = variance, self._make(variance)
        return self._values

    @property
    def unchecked(self) -> bool:
        return _RECHECK * self._variance < self._checked_at

    def agrees(self, moduli: Array, moves: Array) -> bool:
        """Whether the core's moves at the `checked` places are those of the channel."""
        self._checked_at, y = self._variance, self._y[self.checked]
        exact = self._posterior(y, moduli, self._variance, real=self._real)[0] - moduli
        return bool(np.sum((moves - exact) ** 2) <= _MOST_ERROR * np.sum(exact**2))

    def _make(self, variance: float) -> Array:
        scales = np.sqrt(variance / (1 if self._real else 2) + np.maximum(self._widths, 0))
        a = self._centres[:, np.newaxis] + scales[:, np.newaxis] * _NODES
        # The mean is odd in a, and only the cell that holds zero needs a negative one.
        needed, moves = np.roll(a, -1, axis=1) > 0, np.zeros(a.shape)
        needed[:, -1] = True
        needed[:, :-1] |= needed[:, 1:]
        y = np.broadcast_to(self._knots[:, np.newaxis], a.shape)[needed]
        means = self._posterior(y, np.abs(a[needed]), variance, real=self._real)[0]
        moves[needed] = np.sign(a[needed]) * means - a[needed]
        slopes = np.diff(moves) / np.diff(_NODES)
        lines = np.stack([moves[:, :-1] - slopes * _NODES[:-1], slopes], axis=-1)
        frames = np.column_stack([self._centres, scales])
        return np.concatenate([_with_changes(frames), _with_changes(lines)])

    def _posterior(self, y: Array, a: Array, variance: float, *, real: bool) -> tuple[Array, Array]:
        return posterior_in_units(self._channel, y, a, variance, self._mean, real=real)


def posterior_in_units(
    channel: Channel, y: Array, moduli: Array, variance: float, mean: float, *, real: bool
) -> tuple[Array, Array]:
    """`Channel.posterior`, with everything in units of the mean intensity."""
    unit = np.sqrt(mean)
    modulus, left = channel.posterior(y * mean, moduli * unit, variance * mean, real=real)
    return modulus / unit, left / mean


def _survey(y: Array) -> tuple[Array, Array]:
    """Some of the values, both where they crowd and where they are rare, and the share below each.

    They are true values, since a likelihood may be zero between those.
    """
    sample = y[:: sample_step(len(y), 2**13)]
    ends = [np.nanmin(y), np.nanmax(y)]
    tails = y[(y < np.nanmin(sample, initial=np.inf)) | (y > np.nanmax(sample, initial=-np.inf))]
    ordered = np.sort(np.r_[sample[~np.isnan(sample)], tails, ends]).astype(float)
    values = np.unique(ordered)
    if len(values) > _SURVEYED:
        roots = _root(ordered)
        rare = np.searchsorted(roots, np.linspace(roots[0], roots[-1], _SURVEYED // 2))
        crowded = np.linspace(0, len(ordered) - 1, _SURVEYED // 2).astype(int)
        values = np.unique(ordered[np.r_[rare, np.maximum(rare - 1, 0), crowded]])
    return values, np.searchsorted(ordered, values) / len(ordered)


def _root(y: Array) -> Array:
    return np.asarray(np.copysign(np.sqrt(np.abs(y)), y))


def _interpolated(at: Array, knots: Array, values: Array) -> Array:
    """As numpy.interp, by way of an even grid, which saves a search for each point."""
    if len(at) < _GRID or knots[0] == knots[-1]:
        return np.asarray(np.interp(at, knots, values) + 0 * at, at.dtype)
    grid = np.interp(np.linspace(knots[0], knots[-1], _GRID), knots, values).astype(at.dtype)
    place = (at - float(knots[0])) * float((_GRID - 1) / (knots[-1] - knots[0]))
    cell = np.fmin(np.fmax(np.floor(place), 0), _GRID - 2)
    index = cell.astype(np.intp)
    return np.asarray(grid.take(index) + np.diff(grid).take(index) * (place - cell))


def _with_changes(pairs: Array) -> Array:
    """Flat, for all the core's knots: each pair of numbers, and then its change to the next."""
    full = pairs[np.minimum(np.arange(_KNOTS + 1), len(pairs) - 1)]
    return np.concatenate([full[:-1], np.diff(full, axis=0)], axis=-1).ravel()
