"""What is looked at. A picture lies between 0 and 1, and an object is made of pictures."""

from functools import cache

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter
from skimage.transform import resize

from ..signals import Shape, photo
from .draws import (
    between,
    chance,
    complex_normal,
    log_uniform,
    phasors,
    pick,
    radius,
    smooth_noise,
    standardised,
)

PHOTOS = ("astronaut", "brick", "camera", "chelsea", "coffee", "coins", "gravel", "moon", "text")
PHOTO_SIDE = 256


def _stretched(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / np.ptp(values)


@cache
def _whole_photo(name: str) -> np.ndarray:
    return photo((PHOTO_SIDE, PHOTO_SIDE), name).astype(float)


def snapshot(rng: Generator, shape: Shape) -> np.ndarray:
    side = between(rng, PHOTO_SIDE // 3, PHOTO_SIDE)
    top, left = rng.integers(PHOTO_SIDE - side + 1, size=2)
    crop = _whole_photo(pick(rng, PHOTOS))[top : top + side, left : left + side]
    return _stretched(resize(np.rot90(crop, between(rng, 0, 3)), shape))


def clouds(rng: Generator, shape: Shape) -> np.ndarray:
    return _stretched(smooth_noise(rng, shape, rng.uniform(1, 5)))


def cells(rng: Generator, shape: Shape) -> np.ndarray:
    """The thickness of a few spheres."""
    chords = [
        rng.uniform(0.08, 0.2) ** 2 - radius(shape, rng.uniform(0.15, 0.85, 2)) ** 2
        for _ in range(between(rng, 3, 9))
    ]
    return _stretched(np.sqrt(np.maximum(chords, 0)).sum(axis=0))


def star(rng: Generator, shape: Shape) -> np.ndarray:
    """A resolution target of spokes."""
    rows, columns = np.indices(shape) - (rng.uniform(0.35, 0.65, 2) * shape)[:, None, None]
    spokes = np.sin(between(rng, 4, 12) * np.arctan2(rows, columns) + rng.uniform(0, 2 * np.pi))
    return _stretched(gaussian_filter(1.0 * (spokes > 0), rng.uniform(0.2, 0.8)))


def picture(rng: Generator, shape: Shape) -> np.ndarray:
    makers = (snapshot, snapshot, snapshot, clouds, cells, star) if len(shape) == 2 else (clouds,)
    return pick(rng, makers)(rng, shape)


def absorber(rng: Generator, shape: Shape) -> np.ndarray:
    """Real, and nowhere dark."""
    darkest = rng.uniform(0.1, 0.6)
    return darkest + (1 - darkest) * picture(rng, shape)


def phase_object(rng: Generator, shape: Shape) -> np.ndarray:
    return np.exp(1j * rng.uniform(0.3, 3) * picture(rng, shape))


def specimen(rng: Generator, shape: Shape) -> np.ndarray:
    return absorber(rng, shape) * phase_object(rng, shape)


def particle(rng: Generator, shape: Shape) -> np.ndarray:
    """A specimen with a ragged outline, on a dark ground."""
    outline = rng.uniform(0.25, 0.4) + 0.04 * smooth_noise(rng, shape, min(shape) / 10)
    return specimen(rng, shape) * (radius(shape) < outline)


def slide(rng: Generator, shape: Shape) -> np.ndarray:
    """What a microscope sees: smooth, and passing light everywhere."""
    return pick(rng, (specimen, specimen, phase_object, absorber))(rng, shape)


def any_object(rng: Generator, shape: Shape) -> np.ndarray:
    makers = (slide, slide, slide, complex_normal, *[particle] * (len(shape) == 2))
    return pick(rng, makers)(rng, shape)


def real_object(rng: Generator, shape: Shape) -> np.ndarray:
    return picture(rng, shape) if chance(rng, 0.75) else rng.standard_normal(shape)


def nearly_real(rng: Generator, shape: Shape) -> np.ndarray:
    phase = log_uniform(rng, 0.03, 0.4) * standardised(picture(rng, shape))
    return absorber(rng, shape) * np.exp(1j * phase)


def points(rng: Generator, shape: Shape, count: int) -> np.ndarray:
    x = np.zeros(shape, complex)
    values = rng.uniform(0.4, 1, count) * (phasors(rng, (count,)) if chance(rng, 0.5) else 1)
    x.flat[rng.choice(x.size, count, replace=False)] = values
    return x


def two_pieces(rng: Generator, shape: Shape, gap: int, bridge: float) -> np.ndarray:
    """A specimen whose middle ``gap`` columns pass only ``bridge`` of the amplitude."""
    left = (shape[1] - gap) // 2
    right = shape[1] - gap - left
    factors = np.repeat([1, bridge, phasors(rng, ())], [left, gap, right])
    return specimen(rng, shape) * factors
