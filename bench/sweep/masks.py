"""What is put in front of the object. A stack of masks has the shape ``(count, *shape)``."""

import numpy as np
from numpy.random import Generator

from ..signals import Shape
from .draws import between, chance, phasors, pick, radius, smooth_noise


def phase(rng: Generator, shape: Shape, count: int) -> np.ndarray:
    return phasors(rng, (count, *shape))


def quaternary(rng: Generator, shape: Shape, count: int) -> np.ndarray:
    return rng.choice([1, 1j, -1, -1j], (count, *shape))


def octanary(rng: Generator, shape: Shape, count: int) -> np.ndarray:
    moduli = rng.choice([np.sqrt(0.5), np.sqrt(3)], (count, *shape), p=[0.8, 0.2])
    return moduli * quaternary(rng, shape, count)


def random(rng: Generator, shape: Shape, count: int) -> np.ndarray:
    return pick(rng, (phase, phase, quaternary, quaternary, octanary))(rng, shape, count)


def _enlarged(elements: np.ndarray, shape: Shape, side: int) -> np.ndarray:
    return elements.repeat(side, axis=1).repeat(side, axis=2)[:, : shape[0], : shape[1]]


def coarse(rng: Generator, shape: Shape, count: int, side: int) -> np.ndarray:
    """Random phases on elements of ``side``² points."""
    return _enlarged(phase(rng, shape, count), shape, side)


def mirrors(rng: Generator, shape: Shape, count: int, side: int) -> np.ndarray:
    """Elements of ``side``² points, each open or shut."""
    return _enlarged(1.0 * rng.integers(2, size=(count, *shape)), shape, side)


def smooth(rng: Generator, shape: Shape, count: int) -> np.ndarray:
    """A weak diffuser, or a deformable mirror."""
    length, radians = rng.uniform(1.5, 5), rng.uniform(1, 4)
    return np.exp(1j * radians * np.array([smooth_noise(rng, shape, length) for _ in range(count)]))


def stripes(rng: Generator, shape: Shape, count: int, *, crossed: bool) -> np.ndarray:
    """Random phases along one axis; if crossed, along each axis in turn."""
    profiles = [(shape[0], 1), (1, shape[1])] if crossed else [(1, shape[1])]
    lines = [phasors(rng, profiles[index % len(profiles)]) for index in range(count)]
    return np.array([np.broadcast_to(line, shape) for line in lines])


def gratings(rng: Generator, shape: Shape, count: int) -> np.ndarray:
    """Sinusoids of phase, turned through half a circle."""
    angles = np.pi * (np.arange(count) + rng.random()) / count
    waves = 2 * np.pi * np.array([np.cos(angles), np.sin(angles)]) / rng.uniform(3, 10, count)
    offsets = rng.uniform(0, 2 * np.pi, (count, 1, 1))
    carriers = np.tensordot(waves, np.indices(shape), axes=(0, 0)) + offsets
    return np.exp(1j * rng.uniform(1, 2.5) * np.sin(carriers))


def halves(shape: Shape, axis: int, overlap: int) -> np.ndarray:
    """Two windows that share the middle ``overlap`` points of an axis."""
    place, first = np.indices(shape)[axis], (shape[axis] - overlap) // 2
    return np.array([place < first + overlap, place >= first])


def windows(rng: Generator, shape: Shape) -> np.ndarray:
    """Overlapping halves or quarters, with hard edges, or four soft spots."""
    if chance(rng, 0.3):
        width = rng.uniform(0.2, 0.35)
        centres = [(row, column) for row in (0.25, 0.75) for column in (0.25, 0.75)]
        return np.array([np.exp(-((radius(shape, centre) / width) ** 2)) for centre in centres])
    upper_and_lower, sides = (halves(shape, axis, between(rng, 1, 8)) for axis in (0, 1))
    return sides if chance(rng, 0.5) else (upper_and_lower[:, None] & sides).reshape(4, *shape)


def within(rng: Generator, openings: np.ndarray, count: int) -> np.ndarray:
    """That many random masks behind each opening."""
    repeated = openings.repeat(count, axis=0)
    return repeated * random(rng, openings.shape[1:], len(repeated))


def beam(rng: Generator, shape: Shape) -> np.ndarray:
    """A Gaussian beam, perhaps cut by an iris."""
    distance = radius(shape, rng.uniform(0.45, 0.55, 2))
    iris = rng.uniform(0.35, 0.5) if chance(rng, 0.3) else np.inf
    return np.exp(-((distance / rng.uniform(0.3, 0.8)) ** 2)) * (distance < iris)


def probe(rng: Generator, side: int) -> np.ndarray:
    """A defocused spot with a soft or a steep edge, perhaps behind a diffuser."""
    distance = radius((side, side))
    spot = np.exp(-((distance / rng.uniform(0.3, 0.42)) ** pick(rng, (2, 4, 8))))
    # At the upper limit the curvature fills the detector from the rim of the window.
    wave = np.exp(1j * rng.uniform(0.1, 1) * np.pi * side * distance**2)
    return spot * wave * (smooth(rng, (side, side), 1)[0] if chance(rng, 0.3) else 1)
