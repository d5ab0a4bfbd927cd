"""Random columns of a fast unitary transform, each times a random phase: AᴴA = δI in O(n log n).

Each is a sparse matrix followed by one of the core's DFTs.
"""

import math
from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from unsquare._arrays import Array, DType, Seed, Shape, working_dtype
from unsquare._options import as_generator, as_precision
from unsquare._resources import require_memory
from unsquare.backends import Engine, cpu
from unsquare.operators.base import Operator
from unsquare.operators.gram import Gram, Identity
from unsquare.operators.invariant import tall_shape


class _Factors(NamedTuple):
    """Column i is Σ_t weights[i, t] · (column places[i, t] of the unitary DFT over ``axes``)."""

    axes: Shape
    places: Array
    weights: Array
    rows: Array
    """The measurement that each frequency gives."""


class PartialTransform(Operator):
    """z = √δ · F[:, columns] @ (phases · x), for a unitary F of n × n and d distinct columns.

    ``dtype`` sets the precision. The phases of a real transform are signs.
    """

    real_transform: ClassVar[bool]
    has_full_rows = True

    def __init__(self, n: int, d: int, *, seed: Seed = None, dtype: DTypeLike = float) -> None:
        n, d = tall_shape(n, d)
        require_memory(160 * n + 100 * d, f"a transform of length {n}")
        super().__init__((d,), (n,), as_precision(dtype, real=self.real_transform))
        rng = as_generator(seed)
        self.columns: Array = rng.choice(n, d, replace=False)
        self.phases: Array = (
            rng.choice([-1.0, 1.0], d) if self.is_real else np.exp(2j * np.pi * rng.random(d))
        )
        self.squared_norm = float(n)
        self._build()

    @abstractmethod
    def _factors(self, n: int) -> _Factors: ...

    def _build(self) -> None:
        n, d = self.shape
        axes, places, weights, rows = self._factors(n)
        precision = working_dtype(self.dtype, real=False)
        self._native = cpu.partial(
            axes,
            places.astype(np.uint64),
            (weights * self.phases[:, np.newaxis] * math.sqrt(n / d)).astype(precision),
            rows.astype(np.uint64),
            self.is_real,
        )

    def forward_rows(self, x: Array, threads: int) -> Array:
        z = np.empty((len(x), self.shape[0]), working_dtype(self.dtype, real=False))
        self._native.forward(x, z, threads)
        return self._like(x, z)

    def backward_rows(self, z: Array, threads: int) -> Array:
        x = np.empty((len(z), self.shape[1]), working_dtype(self.dtype, real=False))
        self._native.backward(z.astype(x.dtype, copy=False), x, threads)
        return self._like(z, x)

    def _like(self, given: Array, product: Array) -> Array:
        return product.real.copy() if self.is_real and given.dtype.kind == "f" else product

    def make_gram(self, dtype: DType) -> Gram:
        return Identity()

    def make_light(self) -> None:
        return None

    def test_randomness(self) -> bool:
        return True

    def engine(self, items: int, threads: int) -> Engine:
        return self._native

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_native": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._build()


class PartialDFT(PartialTransform):
    """F is ``fft(·, norm="ortho")``."""

    real_transform = False

    def _factors(self, n: int) -> _Factors:
        return _Factors((n,), self.columns[:, np.newaxis], np.ones(1), np.arange(n))


class PartialDCT(PartialTransform):
    """F is ``scipy.fft.idct(·, norm="ortho")``, whose columns are the cosines of the DCT-II."""

    real_transform = True

    def _factors(self, n: int) -> _Factors:
        # cos(πk(2m + 1)/2n) is two exponentials, of frequencies ±k, if the even m are taken in
        # rising order and then the odd m in falling order.
        k = self.columns
        half = np.exp(-0.5j * np.pi * k / n) * np.where(k == 0, 0.5, math.sqrt(0.5))
        rows = np.r_[np.arange(0, n, 2), np.arange(1, n, 2)[::-1]]
        return _Factors((n,), np.c_[k, -k % n], np.c_[half, half.conj()], rows)


class PartialHadamard(PartialTransform):
    """F is ``scipy.linalg.hadamard(n) / √n``, for n a power of two."""

    real_transform = True

    def _factors(self, n: int) -> _Factors:
        if n.bit_count() != 1:
            raise ValueError(f"a Hadamard transform needs n to be a power of two, but got {n}")
        # It is the DFT of an array of 2 × 2 × … × 2.
        axes = (2,) * (n.bit_length() - 1) or (1,)
        return _Factors(axes, self.columns[:, np.newaxis], np.ones(1), np.arange(n))
