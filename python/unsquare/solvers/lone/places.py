"""What no lone pattern shows: where its object lies, and which of two twins it is.

All of this works on spectra, where the twin is the conjugate and a shift is a ramp of phase.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from unsquare._arrays import Array, Shape

_NEAR = 0.6
"""With this squared overlap, two signals are within a point of each other."""
_SAME = 0.08
"""At this distance no better place is looked for."""


def to_spectrum(x: Array) -> Array:
    return scipy.fft.fftn(x, norm="ortho")


def to_image(z: Array) -> Array:
    return scipy.fft.ifftn(z, norm="ortho")


def power(values: Array) -> float:
    return float(np.vdot(values, values).real)


@functools.lru_cache(maxsize=64)
def frequencies(length: int) -> Array:
    """In radians for each point. Never written to."""
    return 2 * np.pi * np.fft.fftfreq(length)


def outer(lines: list[Array], dtype: np.dtype[np.generic]) -> Array:
    """The product of one function of each axis."""
    return functools.reduce(np.multiply.outer, (line.astype(dtype) for line in lines))


def shifted(z: Array, shift: Array, factor: complex = 1) -> Array:
    lines = [np.exp(-1j * s * frequencies(n)) for s, n in zip(shift, z.shape, strict=True)]
    return np.asarray(z * outer([factor * lines[0], *lines[1:]], z.dtype))


def resized(z: Array, shape: Shape) -> Array:
    """The frequencies that fit in that shape, with zeros for any new ones."""
    if z.shape == shape:
        return z
    for axis, (old, new) in enumerate(zip(z.shape, shape, strict=True)):
        kept, before = min(old, new), (slice(None),) * axis
        out = np.zeros((*z.shape[:axis], new, *z.shape[axis + 1 :]), z.dtype)
        out[*before, : (kept + 1) // 2] = z[*before, : (kept + 1) // 2]
        out[*before, new - kept // 2 :] = z[*before, old - kept // 2 :]
        z = out
    return z


def middle(weights: Array) -> tuple[Array, Array]:
    """The centre of some weights on each periodic axis, and from 0 to 1 how near it they lie."""
    sums = []
    for axis, length in enumerate(weights.shape):
        profile = np.einsum(weights, range(weights.ndim), [axis])
        sums.append(profile @ np.exp(1j * frequencies(length)) / (profile.sum() or 1))
    return np.angle(sums) / (2 * np.pi) * weights.shape, np.abs(sums)


def spans(inside: Array) -> Array:
    """The share of each periodic axis that the true points reach across."""
    shares = []
    for axis, length in enumerate(inside.shape):
        places = np.flatnonzero(inside.any(axis=tuple(set(range(inside.ndim)) - {axis})))
        gap = np.diff(places, append=places[0] + length).max() if len(places) else 1
        shares.append(1 - (gap - 1) / length)
    return np.array(shares)


class Aligned(NamedTuple):
    spectrum: Array
    distance: float
    """From the reference, and relative to it."""
    slip: float
    """How much the part of the shift that is not whole points has changed it, likewise."""


def aligned(z: Array, reference: Array) -> Aligned:
    """z or its twin, moved and turned to lie nearest the reference."""
    found = []
    if abs(np.vdot(z, reference)) ** 2 > _NEAR * power(z) * power(reference):
        found.append(_moved(z, reference, reference * z.conj(), np.zeros(z.ndim)))
        if found[0].distance < _SAME:
            return found[0]
    for twin, cross, peak in _matches(z, reference):
        found.append(_moved(twin, reference, cross, peak))
        if found[-1].distance < _SAME:
            break
    return min(found, key=lambda it: it.distance)


def asymmetry(z: Array) -> float:
    """How far an object lies from its own twin."""
    _, cross, peak = next(_matches(z.conj(), z))
    return _moved(z.conj(), z, cross, peak).distance


def placed(x: Array, reference: Array) -> Array:
    """The image x or its twin, moved by whole points to lie nearest another."""
    twins, other = (x, turned(x).conj()), to_spectrum(reference)
    moved = [
        np.roll(twin, peak, tuple(range(x.ndim)))
        for twin, (_, _, peak) in zip(twins, _matches(to_spectrum(x), other), strict=True)
    ]
    return max(moved, key=lambda image: abs(np.vdot(image, reference)))


def turned(values: Array) -> Array:
    """Half round, about the first point."""
    return np.roll(np.flip(values), 1, tuple(range(values.ndim)))


def _matches(z: Array, reference: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Each twin, the spectrum of its correlation with the reference, and where that peaks."""
    for twin in (z, z.conj()):
        cross = reference * twin.conj()
        yield twin, cross, np.array(np.unravel_index(np.abs(to_image(cross)).argmax(), z.shape))


def _moved(z: Array, reference: Array, cross: Array, shift: Array) -> Aligned:
    """Newton's method for the peak of log |Σ cross · exp(ik · shift)|."""
    units = np.eye(z.ndim, dtype=int)
    for _ in range(6):
        table = cross  # It becomes the derivatives, up to the second on each axis.
        for s, n in zip(shift, z.shape, strict=True):
            waves = np.exp(s * (k := 1j * frequencies(n)))
            table = table.reshape(n, -1).T @ np.array([waves, k * waves, k * k * waves], z.dtype).T
        table, value = table.reshape((3,) * z.ndim), complex(table.flat[0])
        if not 0 < abs(value) < math.inf:
            return Aligned(z, math.inf, 0)
        slope = table[*units] / value
        bend = table[*(units[:, :, None] + units[:, None])] / value - np.outer(slope, slope)
        step = np.linalg.solve(1e-9 * units - bend.real, slope.real).clip(-0.5, 0.5)
        shift, value = shift + step, value * np.exp(slope @ step)
        if np.abs(step).max() < 0.08:
            break
    moved, part = shifted(z, shift, value / abs(value)), shift - np.round(shift)
    distance = math.sqrt(power(moved - reference) / power(reference))
    return Aligned(moved, distance, math.sqrt(abs(part @ bend.real @ part)))
