"""Dense random matrices with uniform singular vectors: the ensembles of Maillard et al.

Each has ‖A‖²_F = n, or that on average, as `Dense.gaussian` does.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from unsquare._arrays import Array, DType, Seed, real_numeric, require_finite
from unsquare._options import as_generator, as_integer, as_number, as_precision
from unsquare._resources import require_memory
from unsquare.operators.dense import Dense
from unsquare.operators.gram import Diagonalised, Gram, Identity


class Haar(Dense):
    """√δ times d columns of a uniformly random unitary or orthogonal matrix, so that AᴴA = δI."""

    def __init__(
        self, n: int, d: int, *, real: bool = False, seed: Seed = None, dtype: DTypeLike = float
    ) -> None:
        n, d = tall_shape(n, d)
        columns = _orthonormal(n, d, real, as_generator(seed), dtype)
        columns *= math.sqrt(n / d)
        super().__init__(columns)

    def make_gram(self, dtype: DType) -> Gram:
        return Identity()

    def make_rough_gram(self, dtype: DType) -> None:
        return None


class ProductOfGaussians(Dense):
    """W₁W₂ for Gaussian factors of n × k and k × d, where k is γd, rounded."""

    def __init__(
        self,
        n: int,
        d: int,
        gamma: float = 1.0,
        *,
        real: bool = False,
        seed: Seed = None,
        dtype: DTypeLike = float,
    ) -> None:
        n, d, gamma = as_integer(n, "n"), as_integer(d, "d"), as_number(gamma, "gamma")
        if not 0.5 < gamma * d < 2**63:
            raise ValueError(f"expected a gamma with gamma · d from 1 to 2**63, not {gamma}")
        inner, rng = round(gamma * d), as_generator(seed)
        itemsize = as_precision(dtype, real=real).itemsize
        require_memory((n * d + inner * (n + d)) * itemsize, f"a product of shape {(n, d)}")
        left, right = (
            Dense.gaussian(*shape, real=real, seed=rng, dtype=dtype).matrix
            for shape in ((n, inner), (inner, d))
        )
        super().__init__(left @ right)
        self.gamma = inner / d


class GivenSpectrum(Dense):
    """U diag(√λ) Vᴴ for uniformly random U and V.

    ``eigenvalues`` are the d values λ of AᴴA, zeros included, in any units. The attribute holds
    them scaled to a mean of δ.
    """

    def __init__(
        self,
        n: int,
        eigenvalues: ArrayLike,
        *,
        real: bool = False,
        seed: Seed = None,
        dtype: DTypeLike = float,
    ) -> None:
        values = relative_eigenvalues(eigenvalues)
        n, d, lit = as_integer(n, "n"), len(values), values > 0
        rank = int(lit.sum())
        if rank > n:
            raise ValueError(f"{n} rows allow at most {n} non-zero eigenvalues, but got {rank}")
        self.eigenvalues = values * (n / d)
        size = 3 * d * max(n, d) * as_precision(dtype, real=real).itemsize
        require_memory(size, f"a matrix of shape {(n, d)} and its eigenvectors")
        rng = as_generator(seed)
        left = _orthonormal(n, rank, real, rng, dtype)
        left *= np.sqrt(self.eigenvalues[lit])
        self._vectors = _orthonormal(d, d, real, rng, dtype)
        super().__init__(left @ self._vectors[:, lit].conj().T)

    def make_gram(self, dtype: DType) -> Gram:
        if dtype.kind == "f" and not self.is_real:
            return super().make_gram(dtype)  # Re(AᴴA) has other eigenvectors.
        values = self.eigenvalues / self.eigenvalues.mean()
        rotation = Dense(np.ascontiguousarray(self._vectors.conj().T, dtype))
        return Diagonalised(values, rotation, self.real_dtype)

    def make_rough_gram(self, dtype: DType) -> None:
        return None


def relative_eigenvalues(eigenvalues: ArrayLike) -> Array:
    """The eigenvalues of some AᴴA over their mean, with negative rounding errors as zero."""
    values = real_numeric(eigenvalues, "eigenvalues").astype(np.float64)
    require_finite(values, "eigenvalues")
    if values.ndim != 1:
        raise ValueError(f"expected a list of eigenvalues, but got shape {values.shape}")
    if not values.max() > 0 or values.min() < -1e-6 * values.max():
        raise ValueError("the eigenvalues of AᴴA must not be negative, nor all zero")
    positive = np.maximum(values / values.max(), 0)
    return np.asarray(positive / positive.mean())


def tall_shape(n: int, d: int) -> tuple[int, int]:
    n, d = as_integer(n, "n"), as_integer(d, "d")
    if n < d:
        raise ValueError(f"orthogonal columns need n ≥ d, but got n = {n} and d = {d}")
    return n, d


def _orthonormal(n: int, d: int, real: bool, rng: np.random.Generator, dtype: DTypeLike) -> Array:
    import scipy.linalg

    require_memory(
        3 * n * d * as_precision(dtype, real=real).itemsize,
        f"the QR factors of a matrix of shape {(n, d)}",
    )
    gaussian = Dense.gaussian(n, d, real=real, seed=rng, dtype=dtype).matrix
    q, r = scipy.linalg.qr(gaussian, mode="economic", check_finite=False)
    # LAPACK's choice of phases is not uniform; that of a positive diagonal in R is.
    return np.multiply(q, np.sign(r.diagonal()), order="C")
