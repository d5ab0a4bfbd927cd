"""An explicit matrix."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from unsquare._arrays import (
    Array,
    DType,
    Seed,
    numeric,
    require_finite,
    standard_normal,
    working_dtype,
)
from unsquare._options import as_generator, as_integer, as_precision, as_shape
from unsquare._resources import require_memory, thread_count
from unsquare._statistics import sample_step
from unsquare.backends import Cpu, Engine, cpu
from unsquare.backends.cpu import squared_norms
from unsquare.operators.base import Operator
from unsquare.operators.gram import Diagonalised, Gram
from unsquare.operators.randomness import is_thinly_seen, rows_are_random

# From this many items on, BLAS's matrix-matrix product beats a fused pass for each.
_BLAS_ITEMS = 4
# Above this many unknowns, the d³ of a factorisation outweighs many solves by conjugate gradients.
_LARGEST_FACTORISED = 2500
# Above this many, it outweighs a few solves by L-BFGS, if the matrix is complex and tall.
_QUICKLY_FACTORISED = 100
# So many of Lanczos's steps show both ends of an easy spectrum, and any eigenvalue beyond them.
_ROUGH_STEPS = 12


class Dense(Operator):
    """z = matrix @ x, with the axes of x flattened.

    A contiguous matrix of float32, float64, complex64 or complex128 is not copied, so do not
    change it afterwards. Row-major order is the faster for one signal at a time.
    """

    may_hide_places = False  # The entries of a matrix are taken to have no such structure.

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
        self.spatial = signal_shape is not None
        if array.dtype != self.dtype or not array.flags.forc:
            require_memory(array.size * self.dtype.itemsize, f"a matrix of shape {array.shape}")
        self.matrix: Array = np.require(array, self.dtype, ["A", "F" if array.flags.fnc else "C"])
        self.squared_norm = float(squared_norms(self.matrix.reshape(1, -1, order="A"))[0])
        if not math.isfinite(self.squared_norm):
            require_finite(self.matrix, "matrix")

    @classmethod
    def gaussian(
        cls, n: int, d: int, *, real: bool = False, seed: Seed = None, dtype: DTypeLike = np.float64
    ) -> Self:
        """Independent Gaussian entries of variance 1/d, in the precision of ``dtype``."""
        shape = as_integer(n, "n"), as_integer(d, "d")
        entry = as_precision(dtype, real=real)
        require_memory(math.prod(shape) * entry.itemsize, f"a matrix of shape {shape}")
        matrix = standard_normal(as_generator(seed), shape, entry)
        matrix /= math.sqrt(shape[1] * (1 if real else 2))
        return cls(matrix)

    def forward_rows(self, x: Array, threads: int) -> Array:
        return by_parts(lambda rows: rows @ self.matrix.T, x, real_map=self.is_real)

    def backward_rows(self, z: Array, threads: int) -> Array:
        if self.is_real:
            return by_parts(lambda rows: rows @ self.matrix, z, real_map=True)
        x: Array = z.conj() @ self.matrix
        return np.conjugate(x, out=x)

    def make_conditioned(self) -> tuple[Operator, Array | None]:
        """Real if its entries are, with even rows, and in double precision if AᴴA needs it."""
        n, d = self.shape
        other, weights = self, None
        shape = self.signal_shape if self.spatial else None
        if not self.is_real and not self.matrix[0].imag.any() and not self.matrix.imag.any():
            return Dense(self.matrix.real, signal_shape=shape).conditioned()
        norms = squared_norms(self.matrix) * (n / self.squared_norm)
        if np.std(np.log(np.maximum(norms, 1e-30))) > 0.3 + 3 / math.sqrt(d):
            weights = np.where(norms > 0, 1 / np.maximum(norms, 1e-30), 0)
            other = Dense(
                self.matrix * np.sqrt(weights).astype(self.real_dtype)[:, np.newaxis],
                signal_shape=shape,
            )
        if self.real_dtype == np.float32:
            gram = other.gram(real=self.is_real, rough=True)
            spectrum, short = gram.eigenvalues, round(gram.lit_share * d) <= min(n, d) / 2
            if short or (n >= d and spectrum[-1] > 1e3 * spectrum[0]):
                other = Dense(
                    other.matrix.astype(working_dtype(float, real=self.is_real)), signal_shape=shape
                )
        return other, weights

    def make_rough_gram(self, dtype: DType) -> Gram | None:
        n, d = self.shape
        if self.is_real or n < d or not _QUICKLY_FACTORISED < d <= _LARGEST_FACTORISED:
            return None
        gram = self.iterative_gram(dtype, probes=1, steps=_ROUGH_STEPS)
        easy = gram.lit_share == 1 and gram.eigenvalues[-1] < 15 * gram.eigenvalues[0]
        return gram if easy else None

    def make_light(self) -> Array | None:
        # Summing down the columns takes as long as several passes, and a sample is mostly even.
        sample = squared_norms(self.matrix[:: sample_step(len(self.matrix), 256)].T)
        if len(self.matrix) > 512 and sample.min() > sample.max() / 3:
            return None
        return squared_norms(self.matrix.T) * self.unit_scale**2

    @cached_property
    def has_full_rows(self) -> bool:  # type: ignore[override]
        seen = np.count_nonzero(self.matrix, axis=0)
        return bool(np.isin(seen, (0, seen.max())).all())

    def test_randomness(self) -> bool:
        # An unknown that few rows see may have a phase of its own, which other rows do not show.
        if not self.matrix[:3].all() and is_thinly_seen(self.matrix != 0):
            return False
        return rows_are_random(self, Cpu(thread_count(None)))

    def make_gram(self, dtype: DType) -> Gram:
        n, d = self.shape
        if d > _LARGEST_FACTORISED:
            return super().make_gram(dtype)
        if self.is_real and dtype.kind == "c":
            return self.gram(real=True)
        require_memory(8 * 16 * d * d, f"the eigenvectors of a matrix of {d} columns")
        # In double precision whatever the matrix's: forming AᴴA squares its condition number.
        wide = working_dtype(float, real=self.is_real)
        step, product = max(d, 2**22 // d), np.zeros((d, d), wide)
        for first in range(0, n, step):
            rows = np.multiply(
                self.matrix[first : first + step], self.unit_scale, dtype=wide, order="C"
            )
            product += _column_products(rows)
        values, vectors = np.linalg.eigh(product.real if dtype.kind == "f" else product)
        rotation = Dense(np.ascontiguousarray(vectors.conj().T, dtype))
        return Diagonalised(values, rotation, self.real_dtype)

    def engine(self, items: int, threads: int) -> Engine:
        if items < _BLAS_ITEMS and self.matrix.flags.c_contiguous:
            return cpu.dense(self.matrix)
        return super().engine(items, threads)


def _column_products(rows: Array) -> Array:
    """rowsᴴ rows. NumPy halves the work of such a product, but only for real arrays."""
    parts = rows.view(np.float64)
    products: Array = parts.T @ parts
    if rows.dtype.kind == "f":
        return products
    real, imaginary = products[::2], products[1::2]
    return np.asarray(real[:, ::2] + imaginary[:, 1::2] + 1j * (real[:, 1::2] - imaginary[:, ::2]))


def by_parts(product: Callable[[Array], Array], rows: Array, *, real_map: bool) -> Array:
    """Give a real map the two parts of complex rows, so that it is never cast to complex."""
    if not real_map or rows.dtype.kind != "c":
        return product(rows)
    parts = product(np.concatenate([rows.real, rows.imag]))
    result = np.empty((len(rows), parts.shape[1]), rows.dtype)
    result.real, result.imag = np.split(parts, 2)
    return result
