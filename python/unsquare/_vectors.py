"""Arithmetic on blocks of signals, each in one threaded sweep. Weights are one for each row."""

import numpy as np
from numpy.typing import ArrayLike

from unsquare import _core
from unsquare._arrays import Array


def combine(out: Array | None, *terms: tuple[ArrayLike, Array], threads: int) -> Array:
    """out = Σ weight · term, for up to four terms. Returns the squared norm of each row of it."""
    weights = np.empty((len(terms), len(terms[0][1])))
    for row, (weight, _) in zip(weights, terms, strict=True):
        row[:] = weight
    return _core.combine(out, [term for _, term in terms], weights, threads)[:, 0]


def dots(a: Array, b: Array, threads: int) -> Array:
    """Re ⟨a, b⟩ for each row."""
    return _core.dots(a, b, threads)[:, 0]


def column(values: ArrayLike, like: Array) -> Array:
    """One real number for each row of ``like``, in its precision, to broadcast against it."""
    return np.asarray(values, like.real.dtype).reshape(-1, 1)
