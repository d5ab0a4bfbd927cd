"""From intensities to what is stored, and what its user would tell the solver about that."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.random import Generator

import unsquare as us

from ..signals import Shape
from .draws import between, chance, log_uniform, pick, radius

FULL_SCALE = 4095


@dataclass(frozen=True)
class Reading:
    y: np.ndarray
    scale: float
    """The units of y for each unit of intensity."""
    options: dict[str, object] = field(default_factory=dict)


class Detector(Protocol):
    def read(self, rng: Generator, intensity: np.ndarray) -> Reading: ...


@dataclass(frozen=True)
class Exact:
    mean: float

    def read(self, rng: Generator, intensity: np.ndarray) -> Reading:
        scale = self.mean / intensity.mean()
        return Reading(scale * intensity, scale)


@dataclass(frozen=True)
class Counter:
    photons: float
    """The mean for a pixel."""
    gain: float
    stated: bool

    def read(self, rng: Generator, intensity: np.ndarray) -> Reading:
        scale = self.photons / intensity.mean()
        options = {"noise": us.PoissonNoise(self.gain)} if self.stated else {}
        return Reading(self.gain * rng.poisson(scale * intensity), self.gain * scale, options)


@dataclass(frozen=True)
class ReadNoise:
    sigma: float
    """Relative to the mean intensity."""
    stated: bool

    def read(self, rng: Generator, intensity: np.ndarray) -> Reading:
        scale = 1 / intensity.mean()
        options = {"noise": us.GaussianNoise(self.sigma)} if self.stated else {}
        return Reading(rng.normal(scale * intensity, self.sigma), scale, options)


@dataclass(frozen=True)
class Camera:
    """Twelve bits, with shot noise, read noise, an offset and a ceiling."""

    fill: float
    """The share of the full scale that one pixel in a thousand exceeds."""
    electrons_per_count: float
    read_electrons: float
    offset: int

    def read(self, rng: Generator, intensity: np.ndarray) -> Reading:
        scale = self.fill * FULL_SCALE / np.quantile(intensity, 0.999)
        electrons = rng.poisson(scale * self.electrons_per_count * intensity)
        counts = rng.normal(electrons, self.read_electrons) / self.electrons_per_count
        y = np.clip(np.round(counts + self.offset), 0, FULL_SCALE).astype(np.uint16)
        return Reading(y, scale, {"background": self.offset, "saturation": FULL_SCALE})


def exact(rng: Generator) -> Exact:
    return Exact(log_uniform(rng, 1e-3, 1e4))


def counter(rng: Generator, least: float = 100, most: float = 3e4) -> Counter:
    gain = 1 if chance(rng, 0.7) else log_uniform(rng, 0.1, 10)
    return Counter(log_uniform(rng, least, most), gain, stated=chance(rng, 0.3))


def read_noise(rng: Generator, most: float = 0.05) -> ReadNoise:
    return ReadNoise(log_uniform(rng, 0.005, most), stated=chance(rng, 0.3))


def camera(rng: Generator) -> Camera:
    return Camera(
        fill=log_uniform(rng, 0.2, 1.3),
        electrons_per_count=log_uniform(rng, 1, 6),
        read_electrons=log_uniform(rng, 1.5, 8),
        offset=between(rng, 40, 200),
    )


def any_detector(rng: Generator) -> Detector:
    return pick(rng, (exact, read_noise, camera, *[counter] * 5))(rng)


def aperture(rng: Generator, shape: Shape) -> np.ndarray:
    """The low frequencies of a centred pattern."""
    return radius(shape) < rng.uniform(0.25, 0.5)


def working_pixels(rng: Generator, shape: Shape) -> np.ndarray:
    """All but a beamstop, a gap between modules and a few dead pixels."""
    valid = (radius(shape) > rng.uniform(0.03, 0.12)) & (rng.random(shape) > 0.01)
    valid[rng.integers(shape[0])] = False
    return valid
