"""An explicit matrix."""

import math
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from unsquare import _core
from unsquare._arrays import (
    Array,
    Seed,
    as_shape,
    numeric,
    require_finite,
    squared_norms,
    standard_normal,
    working_dtype,
)
from unsquare._resources import require_memory
from unsquare.operators.base import Operator

# From this many items on, BLAS's matrix-matrix product beats a fused pass for each.
_BLAS_ITEMS = 4


class Dense(Operator):
    """z = matrix @ x, with the axes of x flattened.

    A contiguous matrix of float32, float64, complex64 or complex128 is not copied, so do not
    change it afterwards. Row-major order is the faster for one signal at a time.
    """

    def __init__(
        self, matrix: ArrayLike, *, signal_shape: int | Sequence[int] | None = None
    ) -> None:
        array = numeric(matrix, "matrix")
        if array.ndim != 2:
            raise ValueError(f"expected a matrix of shape (n, d), but got {array.shape}")
        n, d = array.shape
        shape = (d,) if signal_shape is None else as_shape(signal_shape, "signal_shape")
        if math.prod(shape) != d:
            raise ValueError(f"expected a signal_shape with {d} points, but got {shape}")
        super().__init__(shape, (n,), array.dtype)
        require_memory(array.size * self.dtype.itemsize, f"a matrix of shape {array.shape}")
        self.matrix: Array = np.require(
            array, self.dtype, ["A", "F" if np.isfortran(array) else "C"]
        )
        self.squared_norm = float(squared_norms(self.matrix.reshape(1, -1, order="A"))[0])
        if not math.isfinite(self.squared_norm):
            require_finite(self.matrix, "matrix")

    @classmethod
    def gaussian(
        cls, n: int, d: int, *, real: bool = False, seed: Seed = None, dtype: DTypeLike = np.float64
    ) -> Self:
        """Independent Gaussian entries of variance 1/d, in the precision of ``dtype``."""
        shape = as_shape((n, d), "(n, d)")
        entry = working_dtype(dtype, real=real)
        require_memory(math.prod(shape) * entry.itemsize, f"a matrix of shape {shape}")
        matrix = standard_normal(np.random.default_rng(seed), shape, entry)
        matrix /= math.sqrt(d if real else 2 * d)
        return cls(matrix)

    def forward_rows(self, x: Array, threads: int) -> Array:
        return by_parts(lambda rows: rows @ self.matrix.T, x, real_map=self.is_real)

    def backward_rows(self, z: Array, threads: int) -> Array:
        if self.is_real:
            return by_parts(lambda rows: rows @ self.matrix, z, real_map=True)
        x: Array = z.conj() @ self.matrix
        return np.conjugate(x, out=x)

    def engine(self, items: int, threads: int) -> _core.Operator:
        if items < _BLAS_ITEMS and self.matrix.flags.c_contiguous:
            return _core.dense(self.matrix)
        return super().engine(items, threads)


def by_parts(product: Callable[[Array], Array], rows: Array, *, real_map: bool) -> Array:
    """Give a real map the two parts of complex rows, so that it is never cast to complex."""
    if not real_map or rows.dtype.kind != "c":
        return product(rows)
    parts = product(np.concatenate([rows.real, rows.imag]))
    result = np.empty((len(rows), parts.shape[1]), rows.dtype)
    result.real, result.imag = np.split(parts, 2)
    return result
