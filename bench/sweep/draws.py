"""The random choices that objects, instruments and detectors share."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from ..signals import Shape

Option = TypeVar("Option")


def pick(rng: Generator, options: Sequence[Option]) -> Option:
    return options[rng.integers(len(options))]


def chance(rng: Generator, probability: float) -> bool:
    return bool(rng.random() < probability)


def between(rng: Generator, least: int, most: int) -> int:
    return int(rng.integers(least, most, endpoint=True))


def log_uniform(rng: Generator, least: float, most: float) -> float:
    """To three digits, so that it prints briefly."""
    return float(f"{least * (most / least) ** rng.random():.3g}")


def frame(rng: Generator, least: int = 16, most: int = 64) -> Shape:
    """An image's shape: a square that an FFT likes, or any two sides."""
    if chance(rng, 0.5):
        return (pick(rng, [n for n in (16, 24, 32, 40, 48, 64) if least <= n <= most]),) * 2
    return between(rng, least, most), between(rng, least, most)


def complex_normal(rng: Generator, shape: Shape) -> np.ndarray:
    return rng.standard_normal((*shape, 2)) @ [1, 1j] / np.sqrt(2)


def phasors(rng: Generator, shape: Shape) -> np.ndarray:
    return np.exp(2j * np.pi * rng.random(shape))


def standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


def smooth_noise(rng: Generator, shape: Shape, length: float) -> np.ndarray:
    """Of mean zero and variance one, and correlated over about ``length`` points."""
    return standardised(gaussian_filter(rng.standard_normal(shape), length))


def radius(shape: Shape, centre: Sequence[float] = (0.5, 0.5)) -> np.ndarray:
    """Each point's distance from ``centre``, with the image as the unit square."""
    rows, columns = ((np.arange(n) + 0.5) / n - c for n, c in zip(shape, centre, strict=True))
    return np.hypot(rows[:, None], columns)
