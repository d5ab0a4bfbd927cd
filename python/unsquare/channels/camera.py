"""Shot noise and read noise together."""

import math
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array
from unsquare._options import as_flag, require_positive
from unsquare.channels import speckle
from unsquare.channels.base import SmoothChannel
from unsquare.channels.poisson import PoissonNoise

# In σ: the y whose Gaussian likelihood is nearest to that of any y below zero.
_BELOW_ZERO = -0.65
# The counts that are summed over, each way from the likeliest.
_TERMS = 12


@dataclass(frozen=True)
class CameraNoise(SmoothChannel):
    """y = gain · Poisson(|z|² / gain) + σw, with w standard normal and σ in the units of y.

    With ``clipped``, negative values are stored as zero.
    """

    gain: float
    sigma: float
    clipped: bool = False
    rule = "camera"

    def __post_init__(self) -> None:
        object.__setattr__(self, "gain", require_positive(self.gain, "gain"))
        sigma = require_positive(self.sigma, "sigma (use PoissonNoise for none)")
        object.__setattr__(self, "sigma", sigma)
        object.__setattr__(self, "clipped", as_flag(self.clipped, "clipped"))

    @property
    def grain(self) -> float:
        return self.sigma

    def relative_level(self, mean: Array) -> Array:
        return np.asarray(np.clip(self.gain / mean, 1e-14, 1e6))

    def relative_parameters(self, mean: Array) -> Array:
        read = np.clip(self.sigma / mean, 1e-9, 1e6)
        return np.column_stack([read, read * _BELOW_ZERO * self.clipped])

    def log_likelihood(self, y: Array, amplitude: Array) -> Array:
        from scipy.special import gammaln, log_ndtr

        rate, width = np.maximum(amplitude**2 / self.gain, 1e-30), self.sigma / self.gain
        seen = (np.maximum(y, 0) if self.clipped else y) / self.gain
        # Newton's steps in the log of the likeliest count, which fall to it from above.
        count = np.maximum(seen, rate) + 0.5
        for _ in range(12):
            slope = count - 0.5 - seen + width**2 * np.log(count / rate)
            count = count * np.exp(-np.minimum(slope / (count + width**2), 10))
        stride = np.maximum(np.floor((1 / count + width**-2) ** -0.5 / 1.1), 1)
        first = np.maximum(np.round(count) - _TERMS * stride, 0)
        total = np.full(first.shape, -np.inf)
        for term in range(2 * _TERMS + 1):
            k = first + term * stride
            read = -(((seen - k) / width) ** 2) / 2 - math.log(self.sigma * math.sqrt(2 * math.pi))
            read = np.where(y > 0, read, log_ndtr(-k / width)) if self.clipped else read
            total = np.logaddexp(total, k * np.log(rate) - rate - gammaln(k + 1) + read)
        return np.asarray(total + np.log(stride))

    def sample(self, amplitude: Array, rng: np.random.Generator) -> Array:
        y = PoissonNoise(self.gain).sample(amplitude, rng)
        y += self.sigma * rng.standard_normal(y.shape)
        return np.maximum(y, 0) if self.clipped else y

    def mean_intensity(self, mean_y: Array) -> Array:
        if not self.clipped:
            return mean_y
        return speckle.unclipped_mean(
            mean_y, lambda mean: speckle.under_camera(mean, self.gain, self.sigma)
        )
