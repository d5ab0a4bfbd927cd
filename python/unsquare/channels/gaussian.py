"""Additive Gaussian noise on the intensities."""

import math
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array, standard_normal, working_dtype
from unsquare._options import require_positive
from unsquare.channels.base import SmoothChannel


@dataclass(frozen=True)
class GaussianNoise(SmoothChannel):
    """y = |z|² + σw, with w standard normal and σ in the units of y."""

    sigma: float
    rule = "gaussian"

    def __post_init__(self) -> None:
        sigma = require_positive(self.sigma, "sigma (use Noiseless() for none)")
        object.__setattr__(self, "sigma", sigma)

    @property
    def grain(self) -> float:
        return self.sigma

    def relative_level(self, mean: Array) -> Array:
        return np.asarray(np.clip(self.sigma / mean, 1e-9, 1e6))

    def log_likelihood(self, y: Array, amplitude: Array) -> Array:
        exponent: Array = -0.5 * ((y - amplitude**2) / self.sigma) ** 2
        return exponent - math.log(self.sigma * math.sqrt(2 * math.pi))

    def sample(self, amplitude: Array, rng: np.random.Generator) -> Array:
        noise = standard_normal(rng, amplitude.shape, working_dtype(amplitude.dtype, real=True))
        y: Array = np.square(amplitude) + self.sigma * noise
        return y
