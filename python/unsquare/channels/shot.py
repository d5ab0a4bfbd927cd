"""Shot noise that is not whole counts."""

import math
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array, standard_normal, working_dtype
from unsquare._options import as_flag, require_positive
from unsquare.channels import speckle
from unsquare.channels.base import SmoothChannel


@dataclass(frozen=True)
class ShotNoise(SmoothChannel):
    """y = |z|² + √gain |z| w, with w standard normal: the variance of counts, without their steps.

    With ``clipped``, negative values are stored as zero.
    """

    gain: float = 1.0
    clipped: bool = False
    rule = "shot"
    stiffness = 2

    def __post_init__(self) -> None:
        object.__setattr__(self, "gain", require_positive(self.gain, "gain"))
        object.__setattr__(self, "clipped", as_flag(self.clipped, "clipped"))

    @property
    def grain(self) -> float:
        return self.gain / 16

    def relative_level(self, mean: Array) -> Array:
        return np.asarray(np.clip(self.gain / mean, 1e-12, 1e6))

    def log_likelihood(self, y: Array, amplitude: Array) -> Array:
        from scipy.special import log_ndtr

        deviation = math.sqrt(self.gain) * np.maximum(amplitude, 1e-15 * math.sqrt(self.gain))
        misfit = (y - amplitude**2) / deviation
        density = -(misfit**2) / 2 - np.log(math.sqrt(2 * math.pi) * deviation)
        below = log_ndtr(-amplitude / math.sqrt(self.gain)) if self.clipped else density
        return np.where(y > 0, density, below)

    def sample(self, amplitude: Array, rng: np.random.Generator) -> Array:
        noise = standard_normal(rng, amplitude.shape, working_dtype(amplitude.dtype, real=True))
        y: Array = amplitude * (amplitude + math.sqrt(self.gain) * noise)
        return np.maximum(y, 0) if self.clipped else y

    def mean_intensity(self, mean_y: Array) -> Array:
        if not self.clipped:
            return mean_y
        return speckle.unclipped_mean(mean_y, lambda mean: speckle.under_shot(mean, self.gain))
