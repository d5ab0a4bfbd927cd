"""How much light reaches each point of x: the diagonal of AᴴA, with a mean of one."""

from collections.abc import Callable

import numpy as np

from unsquare._arrays import Array, DType

# A point with this share of the usual light has three times the usual error.
_DIM = 0.1
_PROBES = 16


def well_lit(light: Array, least: float = _DIM) -> Array:
    """Against the light that the usual photon meets, which no dark margin changes.

    A few bright points, such as a reference, do not count as usual.
    """
    usual = min(np.mean(light**2) / light.mean(), 1.5 * np.quantile(light[light > 0], 0.95))
    return np.asarray(light >= least * usual)


def tamed(x: Array, light: Array, view: Array, noise: float) -> Array:
    """Where the light is hardly above the noise's variance, a fit must not outshine the rest."""
    size, lost = np.abs(x), ~view.ravel() & (light < 10 * noise)
    most = np.where(lost, size[:, ~lost].max(), np.inf).astype(size.dtype)
    return np.asarray(x * np.minimum(1, most / (size + 1e-30)))


def exact_diagonal(product: Callable[[Array], Array], size: int, dtype: DType) -> Array | None:
    """The diagonal of a Hermitian map, if two random signals show that it has nothing else."""
    signs = np.random.default_rng(0).choice(np.array([-1, 1], dtype), (2, size))
    if size < 32:  # Signs could agree by chance.
        signs *= np.linspace([1, 2], [2, 1], size, dtype=signs.real.dtype).T
    first, second = product(signs) / signs
    gap = np.abs(first - second)
    if np.linalg.norm(gap) > 100 * np.finfo(dtype).eps * np.linalg.norm(first):
        return None
    # Where the two disagree, they are only rounding errors.
    return np.where(gap < 0.1 * first.real, first.real, 0).astype(float)


def estimated_light(backward: Callable[[Array], Array], rows: int, dtype: DType) -> Array | None:
    """From the adjoint of random fields, to within a third. None if it is even."""
    rng = np.random.default_rng(0)
    signs = np.array([-1, 1], dtype)
    total = sum(np.abs(backward(rng.choice(signs, (1, rows)))[0]) ** 2 for _ in range(_PROBES))
    light = np.asarray(total / np.mean(total), float)
    light[light < (100 * np.finfo(dtype).eps) ** 2] = 0
    return None if well_lit(light).all() and light.var() < 4 / _PROBES else light
