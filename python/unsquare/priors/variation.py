"""Total variation, rounded off near zero: the smoothness that a scan's object is given."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unsquare._arrays import Array, standard_normal

_SLOW = 2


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
    """A parabola in place of `variation`, for a refit that shows what the prior has done to x.

    Its centre is a draw from the prior. It also has x's own slow slopes, so that a refit regains
    whatever contrast the prior has taken from changes that the data hardly see.
    """

    weights: Array
    centre: Array

    @classmethod
    def at(cls, x: Array, knee: float, temperature: float, rng: np.random.Generator) -> Self:
        """The prior is exp(−2 · variation / temperature)."""
        from scipy.ndimage import gaussian_filter

        sizes = steepness(both := slopes(x), knee)
        draw = standard_normal(rng, both.shape, x.dtype) * np.sqrt(temperature / 2 * sizes)
        slow = gaussian_filter(both / sizes, (0, _SLOW, _SLOW)) * sizes
        return cls(0.5 / sizes, (draw + slow) * (both != 0))

    def __call__(self, x: Array, knee: float) -> tuple[float, Array]:
        both = slopes(x) - self.centre
        total = np.sum(self.weights * steepness(both, 0) ** 2, dtype=float)
        return float(total), gathered(both * self.weights)
