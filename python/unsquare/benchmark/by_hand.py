"""The paper's product and power iteration as a careful user writes them with NumPy alone.

Everything stays in the masks' precision and works in place, with conjugates made beforehand.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array

Map = Callable[[Array], Array]

# Section 7.2 of Mondelli and Montanari: the δ of equation (137), the −M of (143), and α.
DELTA, FLOOR, SHIFT = 1.001, -40.0, 100.0


@dataclass
class Products:
    """The products with an operator A and with its adjoint."""

    forward: Map
    backward: Map
    consume: Map | None = None
    """A quicker ``backward`` that overwrites its argument."""

    def weighted(self, weights: Array, v: Array) -> Array:
        """Aᴴ(weights · Av)."""
        z = self.forward(v)
        z *= weights
        return (self.consume or self.backward)(z)


def diffraction(masks: Array, fft: Map, ifft: Map, ifft_in_place: Map) -> Products:
    """Coded diffraction by any library's unitary transforms. ``fft`` may overwrite its argument."""
    conjugates = masks.conj()

    def unmask(z: Array) -> Array:
        z *= conjugates
        return np.asarray(z.sum(axis=0))

    return Products(
        lambda x: fft(masks * x), lambda z: unmask(ifft(z)), lambda z: unmask(ifft_in_place(z))
    )


def numpy_diffraction(masks: Array) -> Products:
    """Coded diffraction by ``numpy.fft``."""
    axes = range(1, masks.ndim)
    return diffraction(
        masks,
        lambda z: np.fft.fftn(z, axes=axes, norm="ortho", out=z),
        lambda z: np.fft.ifftn(z, axes=axes, norm="ortho", out=np.empty_like(z)),
        lambda z: np.fft.ifftn(z, axes=axes, norm="ortho", out=z),
    )


def paper_weights(y: Array) -> Array:
    """The paper's T(y / mean(y)) for photographs, equation (143)."""
    scaled = y / y.mean()
    weights: Array = scaled - 1
    scaled += DELTA**0.5 - 1
    weights /= scaled
    np.maximum(weights, FLOOR, out=weights)
    return weights


def power_iteration(products: Products, y: Array, start: Array, steps: int) -> Array:
    """The unit vector after so many steps of x ← (D_n + αI) x, for masks of modulus one."""
    weights, x = paper_weights(y), start.copy()
    weights /= len(y)  # For such masks, D_n = Aᴴ T A / L.
    parts = x.reshape(-1).view(weights.dtype)
    for _ in range(steps):
        image = products.weighted(weights, x)
        x *= SHIFT
        x += image
        # Not numpy.linalg.norm, whose BLAS would start threads that nobody asked for.
        parts /= np.sqrt(np.einsum("i,i", parts, parts))
    return x
