"""Exact intensities."""

from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array
from unsquare.channels.base import Channel


@dataclass(frozen=True)
class Noiseless(Channel):
    """y = |z|²."""

    rule = "noiseless"
    stiffness = 2

    def log_likelihood(self, y: Array, amplitude: Array) -> Array:
        return np.where(y == amplitude**2, 0.0, -np.inf)

    def sample(self, amplitude: Array, rng: np.random.Generator) -> Array:
        return np.square(amplitude)

    def expected_intensity(self, y: Array, mean: float, *, real: bool) -> Array:
        return y
