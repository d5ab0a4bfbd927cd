"""Total variation, rounded off near zero: the smoothness that a scan's object is given."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unsquare._arrays import Array, standard_normal


def slopes(x: Array) -> Array:
    """Differences down and across, which are zero at the far edges."""
    both = np.zeros((2, *x.shape), x.dtype)
    np.subtract(x[1:], x[:-1], out=both[0, :-1])
    np.subtract(x[:, 1:], x[:, :-1], out=both[1, :, :-1])
    return both


def gathered(both: Array) -> Array:
    """The adjoint of `slopes`."""
    x = -both[0]
    x -= both[1]
    x[1:] += both[0, :-1]
    x[:, 1:] += both[1, :, :-1]
    return np.asarray(x)


def steepness(both: Array, knee: float) -> Array:
    parts = both.view(both.real.dtype)
    squares = np.einsum("aij,aij->ij", parts, parts)
    return np.asarray(np.sqrt(squares[:, ::2] + squares[:, 1::2] + knee**2))


def variation(x: Array, knee: float) -> tuple[float, Array]:
    """Σ (√(|∇x|² + knee²) − knee), and its derivative by the conjugate of x."""
    both = slopes(x)
    sizes = steepness(both, knee)
    both *= 0.5 / sizes
    return float(sizes.sum(dtype=float)) - knee * x.size, gathered(both)


@dataclass(frozen=True)
class Shaken:
    """The parabola that touches `variation` at some x, about a draw from the prior that it is."""

    weights: Array
    centre: Array
    offset: float

    @classmethod
    def at(cls, x: Array, knee: float, temperature: float, rng: np.random.Generator) -> Self:
        """The prior is exp(−2 · variation / temperature)."""
        sizes = steepness(both := slopes(x), knee)
        draw = standard_normal(rng, both.shape, x.dtype) * (both != 0)
        centre = draw * np.sqrt(temperature / 2 * sizes)
        start = cls(0.5 / sizes, centre, 0)(x, knee)[0]
        return cls(0.5 / sizes, centre, variation(x, knee)[0] - start)

    def __call__(self, x: Array, knee: float) -> tuple[float, Array]:
        both = slopes(x) - self.centre
        total = np.sum(self.weights * steepness(both, 0) ** 2, dtype=float)
        return float(total) + self.offset, gathered(both * self.weights)
