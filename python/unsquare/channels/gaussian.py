"""Additive Gaussian noise on the intensities."""

import math
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array, standard_normal, working_dtype
from unsquare._options import require_positive
from unsquare.channels.base import Channel


@dataclass(frozen=True)
class GaussianNoise(Channel):
    """y = |z|² + σw, with w standard normal and σ in the units of y."""

    sigma: float

    def __post_init__(self) -> None:
        sigma = require_positive(self.sigma, "sigma (use Noiseless() for none)")
        object.__setattr__(self, "sigma", sigma)

    def log_likelihood(self, y: Array, amplitude: Array) -> Array:
        exponent: Array = -0.5 * ((y - amplitude**2) / self.sigma) ** 2
        return exponent - math.log(self.sigma * math.sqrt(2 * math.pi))

    def sample(self, amplitude: Array, rng: np.random.Generator) -> Array:
        noise = standard_normal(rng, amplitude.shape, working_dtype(amplitude.dtype, real=True))
        y: Array = np.square(amplitude) + self.sigma * noise
        return y

    def expected_intensity(self, y: Array, mean: float, *, real: bool) -> Array:
        if y.size <= 1024:
            return super().expected_intensity(y, mean, real=real)
        # m(y) is smooth on the scale of σ near zero, and nearly straight far from it.
        ends = np.arcsinh(np.array([y.min(), y.max()], np.float64) / self.sigma)
        knots = self.sigma * np.sinh(np.linspace(ends[0], ends[1], 1024))
        return np.interp(y, knots, super().expected_intensity(knots, mean, real=real))
