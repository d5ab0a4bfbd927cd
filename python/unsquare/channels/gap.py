"""A channel that carries information which no spectral method can use."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from unsquare._arrays import Array
from unsquare._options import as_flag, as_number, require_positive
from unsquare.channels.base import Channel


@dataclass(frozen=True)
class GapChannel(Channel):
    """Remark 3 of Mondelli and Montanari: y is uniform on [1, 2], or else on [−2, −1].

    It is positive with probability tanh²(a₂r) − tanh²(a₁r), where r = |z| / √intensity. Since y
    says nothing of the norm of x, the channel is told E|z|² as ``intensity``.
    """

    a1: float
    a2: float
    intensity: float = 1.0

    def __post_init__(self) -> None:
        for name in ("a1", "a2", "intensity"):
            object.__setattr__(self, name, require_positive(getattr(self, name), name))
        if self.a1 >= self.a2:
            raise ValueError(f"expected 0 < a1 < a2, but got {self.a1} and {self.a2}")

    @classmethod
    def balanced(cls, a1: float = 0.5, *, real: bool = False, intensity: float = 1.0) -> Self:
        """The a₂ for which E[|z|² | y] does not depend on y, for a real or a complex z."""
        from scipy.integrate import quad
        from scipy.optimize import brentq, minimize_scalar

        a1, beta = as_number(a1, "a1"), 1 if as_flag(real, "real") else 2

        def covariance(a: float) -> float:
            """Of tanh²(ar) with r², up to a constant factor."""

            def integrand(r: float) -> float:
                density = math.pow(r, beta - 1) * math.exp(-beta * r * r / 2)
                return math.tanh(a * r) ** 2 * (r * r - 1) * density

            return quad(integrand, 0, 12, points=[min(4 / a, 1)], epsabs=1e-13, epsrel=1e-11)[0]

        peak = float(minimize_scalar(lambda a: -covariance(a), bounds=(0.5, 2)).x)
        if not 0.01 <= a1 < peak:
            raise ValueError(f"expected an a1 from 0.01 up to {peak:.3f}, but got {a1}")
        level = covariance(a1)
        return cls(a1, brentq(lambda a: covariance(a) - level, peak, 1e5), intensity)

    def log_likelihood(self, y: Array, amplitude: Array) -> Array:
        positive = self._chance_positive(amplitude)
        possible = (np.abs(y) >= 1) & (np.abs(y) <= 2)
        with np.errstate(divide="ignore"):
            log_density: Array = np.log(np.where(y > 0, positive, 1 - positive) * possible)
        return log_density

    def sample(self, amplitude: Array, rng: np.random.Generator) -> Array:
        sign = np.where(rng.random(amplitude.shape) < self._chance_positive(amplitude), 1, -1)
        y: Array = (sign * rng.uniform(1, 2, amplitude.shape)).astype(amplitude.dtype)
        return y

    def mean_intensity(self, mean_y: Array) -> Array:
        return np.full_like(mean_y, self.intensity, np.float64)

    def expected_intensity(self, y: Array, mean: float, *, real: bool) -> Array:
        # Only the sign matters, which leaves two integrals.
        negative, positive = super().expected_intensity(np.array([-1.0, 1.0]), mean, real=real)
        intensity: Array = np.where(y > 0, positive, negative)
        return intensity

    def _chance_positive(self, amplitude: Array) -> Array:
        # As a difference of sech², which stays accurate where both tanh² round to one.
        r = amplitude / math.sqrt(self.intensity)
        first, second = np.exp(-2 * self.a1 * r), np.exp(-2 * self.a2 * r)
        chance: Array = np.maximum(4 * (first / (1 + first) ** 2 - second / (1 + second) ** 2), 0)
        return chance
