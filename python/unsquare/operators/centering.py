"""Patterns with the zero frequency in the wrong place fit x times a checkerboard."""

import math

import numpy as np

from unsquare._arrays import Array

# In standard deviations of a white signal's likeness, over all the axes together.
_BEYOND_CHANCE = 5
_LEAST_LIKENESS = 0.1


def neighbours(x: Array) -> Array:
    """For each signal along the first axis: 1 if neighbours are clearly alike on every axis, −1 if
    they are clearly opposite, and otherwise 0."""
    rows = x.reshape(len(x), -1)
    strides = [math.prod(x.shape[k + 1 :]) for k in range(1, x.ndim) if x.shape[k] > 1] or [1]
    power = np.vecdot(rows, rows).real
    sign = np.zeros(len(x), int)
    least = max(_LEAST_LIKENESS, _BEYOND_CHANCE / math.sqrt(rows.shape[1] * len(strides)))
    for number, stride in enumerate(reversed(strides)):
        likeness = np.vecdot(rows[:, stride:], rows[:, :-stride]).real
        clear = np.abs(likeness) > power * least
        found = clear * np.sign(likeness).astype(int)
        sign = found if number == 0 else sign * (sign == found)
    return sign


def patterns_look_centred(masks: Array, y: Array) -> bool:
    """Whether the light lies across the pattern from where these masks send a smooth signal's."""
    votes = []
    for axis in range(1, y.ndim):
        if (size := y.shape[axis]) < 4 or masks.shape[axis] < 4:
            continue
        profile = np.nansum(np.moveaxis(y, axis, -1).reshape(-1, size), axis=0)
        seen = profile @ np.exp(2j * np.pi * np.arange(size) / size) / profile.sum()
        lines = np.moveaxis(masks, axis, 0)
        expected = np.vdot(lines[:-1], lines[1:]) / np.vdot(masks, masks)
        votes.append((seen * expected.conjugate()).real < -(_LEAST_LIKENESS**2))
    return bool(votes) and all(votes)
