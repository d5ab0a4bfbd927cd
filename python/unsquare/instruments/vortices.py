"""A descent can be caught by pairs of points round which the phase makes a whole turn."""

import numpy as np
import scipy

from unsquare._arrays import Array

_SIDE = 128
_LEAST_CHANGE = 0.05


def unwound(x: Array, view: Array) -> Array | None:
    """With the phase whose slopes are nearest to x's own, which has no such points.

    None if that would change little, or if x is too rough to be rid of them.
    """
    if not _winds(x * view):
        return None
    pull = np.zeros(x.shape, x.real.dtype)
    for axis in (0, 1):
        steps = np.roll(x, -1, axis) * x.conj()
        if abs(steps.sum()) < 0.5 * np.sum(np.abs(x) ** 2):
            return None
        # In the dark, noise would turn the phase any way.
        slopes = np.angle(steps + 0.02 * np.abs(steps[view]).mean())
        pull += np.roll(slopes, 1, axis) - slopes
    rates = np.ix_(np.fft.fftfreq(x.shape[0]), np.fft.rfftfreq(x.shape[1]))
    stiffness = sum(4 * np.sin(np.pi * f) ** 2 for f in rates)
    phase = scipy.fft.irfft2(
        scipy.fft.rfft2(pull) / np.where(stiffness, stiffness, np.inf), x.shape
    )
    other = (np.abs(x) * np.exp(1j * phase)).astype(x.dtype)
    likeness = abs(np.sum(other[view] * x[view].conj())) / np.sum(np.abs(x[view]) ** 2)
    return other if likeness < 1 - _LEAST_CHANGE**2 / 2 else None


def _winds(x: Array) -> bool:
    """Whether the phase turns round any square of a coarse grid that is not all dark."""
    x = x[:: -(-x.shape[0] // _SIDE), :: -(-x.shape[1] // _SIDE)]
    down, across = np.angle(x[1:] * x[:-1].conj()), np.angle(x[:, 1:] * x[:, :-1].conj())
    turns = np.abs(np.diff(down, axis=1) - np.diff(across, axis=0)) > np.pi
    sizes = np.abs(x)
    return bool(np.any(turns & (sizes[1:, 1:] + sizes[:-1, :-1] > 0.2 * sizes.mean())))
