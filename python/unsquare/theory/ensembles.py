"""Random matrices A whose singular vectors are uniform, so that only AᴴA's spectrum matters.

⟨·⟩ averages over the d eigenvalues λ of AᴴA, scaled to ⟨λ⟩ = δ. Message passing and the spectral
method both need moments of R = 1 / (Q + Pλ), at the Q for which ⟨λR⟩ has a given value h.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array
from unsquare._options import as_number
from unsquare.operators.invariant import relative_eigenvalues


class Resolvent(NamedTuple):
    q: Array
    l2_r: Array
    """⟨λ²R⟩, and likewise below."""
    l_r2: Array
    l2_r2: Array
    l3_r2: Array


class Ensemble(ABC):
    @property
    @abstractmethod
    def rank(self) -> float:
        """rank(AᴴA) / d, once there are enough measurements."""

    @property
    @abstractmethod
    def least_delta(self) -> float:
        """The least δ at which such a matrix exists."""

    @abstractmethod
    def spread(self) -> tuple[float, float]:
        """The (a, b) for which δ ⟨λ²⟩ / ⟨λ⟩² = aδ + b."""

    @abstractmethod
    def resolvent(self, delta: Array, p: Array, h: Array) -> Resolvent: ...

    @abstractmethod
    def precision(self, delta: Array, p: Array, h: Array) -> Array:
        """1 / ⟨R⟩, or zero where h is more than the rank allows."""

    @abstractmethod
    def log_determinant(self, delta: Array, p: Array, h: Array) -> Array:
        """⟨log(Q + Pλ)⟩ + log⟨R⟩."""

    @abstractmethod
    def with_conjugate(self) -> "Ensemble":
        """The ensemble of A stacked on its conjugate, which is how A acts on a real x."""


@dataclass(frozen=True)
class GaussianProduct(Ensemble):
    """A = W₁W₂, with Gaussian factors of n × k and k × d, and γ = k / d.

    An infinite γ gives a Gaussian matrix.
    """

    gamma: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", as_number(self.gamma, "gamma"))
        if not self.gamma > 0:
            raise ValueError(f"expected a positive gamma, but got {self.gamma}")

    @property
    def rank(self) -> float:
        return min(1.0, self.gamma)

    @property
    def least_delta(self) -> float:
        return 0.0

    def spread(self) -> tuple[float, float]:
        return 1 + 1 / self.gamma, 1.0

    def resolvent(self, delta: Array, p: Array, h: Array) -> Resolvent:
        # The S-transform gives Qh = c(u) = (1 − u)(δ − u)(1 − u/γ) = δ − u b(u), with u = Ph.
        u, inverse = p * h, 1 / self.gamma
        linear, quadratic = 1 + delta + delta * inverse, 1 + inverse + delta * inverse
        b, b_slope = linear - u * (quadratic - inverse * u), 2 * inverse * u - quadratic
        q, c_slope = (delta - u * b) / h, -b - u * b_slope
        # The second moments are derivatives of ⟨λR⟩ and ⟨λ²R⟩ = h b in Q and P.
        l_r2 = h / (q - p * c_slope)
        l2_r2 = -c_slope * l_r2
        return Resolvent(q, h * b, l_r2, l2_r2, l2_r2 * b - h * b_slope * (h - p * l2_r2))

    def precision(self, delta: Array, p: Array, h: Array) -> Array:
        precision: Array = (delta / h - p) * np.maximum(1 - p * h / self.gamma, 0)
        return precision

    def log_determinant(self, delta: Array, p: Array, h: Array) -> Array:
        u = p * h
        inner = u if math.isinf(self.gamma) else -self.gamma * np.log1p(-u / self.gamma)
        value: Array = inner - delta * np.log1p(-u / delta) - 2 * u
        return value

    def with_conjugate(self) -> Ensemble:
        return GaussianProduct(2 * self.gamma)


class Spectrum(Ensemble):
    """Matrices with these eigenvalues of AᴴA, zeros included, in any units.

    The shape of the spectrum stays fixed as δ varies.
    """

    def __init__(self, eigenvalues: ArrayLike) -> None:
        self.eigenvalues = values = relative_eigenvalues(eigenvalues)
        positive = values[values > 1e-12 * values.max()]
        self._rank = len(positive) / len(values)
        # Two atoms stand for each group of close eigenvalues, and keep its mean and variance.
        _, group = np.unique(np.round(8 * np.log(positive)), return_inverse=True)
        counts = np.bincount(group)
        mean = np.bincount(group, positive) / counts
        deviation = np.sqrt(np.bincount(group, (positive - mean[group]) ** 2) / counts)
        self._atoms = np.r_[mean - deviation, mean + deviation]
        self._weights = np.tile(counts, 2) / (2 * len(values))

    def __repr__(self) -> str:
        return f"Spectrum({self.eigenvalues!r})"

    @property
    def rank(self) -> float:
        return self._rank

    @property
    def least_delta(self) -> float:
        return self._rank

    def spread(self) -> tuple[float, float]:
        return float(self._weights @ self._atoms**2), 0.0

    def resolvent(self, delta: Array, p: Array, h: Array) -> Resolvent:
        q, values, r = self._solve(delta, p, h)
        terms = values**2 * r, values * r**2, (values * r) ** 2, values**3 * r**2
        return Resolvent(q, *(term @ self._weights for term in terms))

    def precision(self, delta: Array, p: Array, h: Array) -> Array:
        q, _, r = self._solve(delta, p, h)
        unseen = (1 - self._rank) / np.maximum(q, 1e-300)
        precision: Array = 1 / (r @ self._weights + unseen)
        return precision

    def log_determinant(self, delta: Array, p: Array, h: Array) -> Array:
        q, _, r = self._solve(delta, p, h)
        unseen = (1 - self._rank) * np.log(np.maximum(q, 1e-300))
        value: Array = unseen - np.log(r) @ self._weights - np.log(self.precision(delta, p, h))
        return value

    def with_conjugate(self) -> Ensemble:
        if self._rank < 1 or np.ptp(self._atoms) > 1e-6:
            raise ValueError(
                'field="real-signal" needs the spectrum of Re(AᴴA), not that of AᴴA: '
                "pass the operator itself as the ensemble"
            )
        return self

    def _solve(self, delta: Array, p: Array, h: Array) -> tuple[Array, Array, Array]:
        """Q, and λ and R at each atom."""
        values = np.multiply.outer(delta, self._atoms)
        shifts, target = p[..., np.newaxis] * values, h[..., np.newaxis]
        # Measured from the nearest pole, so that Q + Pλ does not cancel.
        pole = shifts.min(axis=-1, keepdims=True)
        shifts = shifts - pole
        masses = self._weights * values
        # 1 / ⟨λR⟩ is concave in Q, so Newton's method climbs to the root from any lower bound.
        gap = (masses / target - shifts).max(axis=-1, keepdims=True)
        for _ in range(60):
            r = 1 / (gap + shifts)
            terms = masses * r
            value = terms.sum(axis=-1, keepdims=True)
            if np.all(value < target * (1 + 1e-13)):
                break
            gap = gap + value * (value / target - 1) / (terms * r).sum(axis=-1, keepdims=True)
        return (gap - pole)[..., 0], values, r
