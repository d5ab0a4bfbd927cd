"""Additive Gaussian noise on the intensities."""

import math
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array, in_pieces, standard_normal, working_dtype
from unsquare._options import require_positive
from unsquare.channels.base import Channel


@dataclass(frozen=True)
class GaussianNoise(Channel):
    """y = |z|² + σw, with w standard normal and σ in the units of y."""

    sigma: float
    rule = "gaussian"

    def __post_init__(self) -> None:
        sigma = require_positive(self.sigma, "sigma (use Noiseless() for none)")
        object.__setattr__(self, "sigma", sigma)

    def relative_level(self, mean: Array) -> Array:
        return np.asarray(np.clip(self.sigma / mean, 1e-9, 1e6))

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
        low, high = np.arcsinh(np.array([y.min(), y.max()], np.float64) / self.sigma)
        grid, step = np.linspace(low, high, 1024, retstep=True)
        values = super().expected_intensity(knots := self.sigma * np.sinh(grid), mean, real=real)
        if step < 1e-9:
            return np.full(y.shape, values[0])
        slopes, intensity = np.diff(values) / np.diff(knots), np.empty(y.shape)
        # As numpy.interp, whose search for the knot is ten times slower than this formula.
        for piece, out in in_pieces(y, intensity):
            at = np.clip((np.arcsinh(piece / self.sigma) - low) / step, 0, 1022).astype(np.intp)
            out[:] = values.take(at) + slopes.take(at) * (piece - knots.take(at))
        return intensity
