"""Photon counting."""

from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array
from unsquare._options import require_positive
from unsquare.channels.base import Channel


@dataclass(frozen=True)
class PoissonNoise(Channel):
    """y = gain · Poisson(|z|² / gain): one photon adds ``gain`` to y."""

    gain: float = 1.0
    rule = "poisson"
    stiffness = 2

    def __post_init__(self) -> None:
        object.__setattr__(self, "gain", require_positive(self.gain, "gain"))

    def relative_level(self, mean: Array) -> Array:
        return np.asarray(np.clip(self.gain / mean, 1e-14, 1e6))

    def log_likelihood(self, y: Array, amplitude: Array) -> Array:
        from scipy.special import gammaln, xlogy

        count, rate = np.maximum(y, 0) / self.gain, amplitude**2 / self.gain
        log_probability: Array = xlogy(count, rate) - rate - gammaln(count + 1)
        return log_probability

    def sample(self, amplitude: Array, rng: np.random.Generator) -> Array:
        rate = np.square(amplitude, dtype=np.float64) / self.gain
        if not rate.max() < 1e18:
            raise ValueError(f"{rate.max():.3g} photons are too many to draw: check the gain")
        return (self.gain * rng.poisson(rate)).astype(amplitude.dtype)

    def expected_intensity(self, y: Array, mean: float, *, real: bool) -> Array:
        prior = (0.5 if real else 1.0) * self.gain
        intensity: Array = (np.maximum(y, 0) + prior) * (mean / (mean + prior))
        return intensity
