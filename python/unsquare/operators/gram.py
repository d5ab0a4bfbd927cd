"""An operator's Gram matrix G = d · AᴴA / ‖A‖², whose mean eigenvalue is one.

For real signals it is the real part of that. Solvers need its spectrum, and (q + pG)⁻¹.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from unsquare import _core
from unsquare._arrays import Array, DType, Shape, standard_normal
from unsquare._vectors import column, combine, dots

Engines = Callable[[int, int], _core.Operator]

# Directions with a smaller eigenvalue, relative to the largest, are not measured at all.
_DARK = 1e-13


class Gram(ABC):
    """Its spectrum is a few ``eigenvalues``, each with the ``share`` of all that it stands for."""

    def __init__(self, eigenvalues: Array, share: Array) -> None:
        lit = eigenvalues > _DARK * eigenvalues.max()
        self.lit_share = float(share[lit].sum() / share.sum())
        values = eigenvalues[lit]
        bins = (24 * np.log(values / values.min())).astype(np.intp)
        totals = np.bincount(bins, share[lit])
        self.eigenvalues = np.bincount(bins, share[lit] * values)[totals > 0] / totals[totals > 0]
        self.share = totals[totals > 0] / share.sum()

    smooth = False
    """Whether G only multiplies x by a function that varies slowly, or by one."""
    diagonal = False
    """Whether it only multiplies x by some function."""
    costly = False
    """Whether `solve` takes several passes."""

    def mean(self, function: Callable[[Array], Array]) -> Array:
        """The mean over all eigenvalues of a function that is taken as zero on the dark ones."""
        return np.asarray((function(self.eigenvalues) * self.share).sum(axis=-1))

    @abstractmethod
    def solve(self, q: Array, p: Array, rhs: Array, x: Array, threads: int) -> Array:
        """Improve x, in place, to (q + pG)⁻¹ rhs. Returns the passes spent on each row."""

    @abstractmethod
    def multiply(self, x: Array, threads: int) -> Array:
        """G x, which may be x itself."""

    def whiten(self, x: Array) -> Array:
        """G^(−1/2) x where that is cheap, and otherwise x itself."""
        return x

    def lit(self, x: Array) -> Array:
        """x without the parts that are not measured, where those are known."""
        return x


class Identity(Gram):
    smooth = True

    def __init__(self) -> None:
        super().__init__(np.ones(1), np.ones(1))

    def solve(self, q: Array, p: Array, rhs: Array, x: Array, threads: int) -> Array:
        combine(x, (1 / (q + p), rhs), threads=threads)
        return np.zeros(len(x), int)

    def multiply(self, x: Array, threads: int) -> Array:
        return x


class Diagonalised(Gram):
    """G = U diag(values) Uᴴ, where U is the identity unless ``rotation`` gives engines for Uᴴ."""

    def __init__(
        self, values: Array, rotation: Engines | None, precision: DType, *, smooth: bool = False
    ) -> None:
        super().__init__(values, np.ones(len(values)))
        self._is_lit = values > _DARK * values.max()
        self._values = np.where(self._is_lit, values, 0).astype(precision)
        self._whitening = (self._is_lit / np.sqrt(np.where(self._is_lit, values, 1))).astype(
            precision
        )
        self._rotation = rotation
        self.smooth, self.diagonal = smooth, rotation is None

    def _times(self, factors: Array, x: Array, threads: int = 1) -> Array:
        if self._rotation is None:
            return np.asarray(x * factors)
        # U diag(factors) Uᴴ is a data matrix, so one fused pass applies it.
        engine, out = self._rotation(len(x), threads), np.empty_like(x)
        weights = engine.pack(np.atleast_2d(factors).astype(self._values.dtype), 0, threads)
        engine.run_pass(_core.weights_rule(weights), x, out, 1, threads)
        return out

    def solve(self, q: Array, p: Array, rhs: Array, x: Array, threads: int) -> Array:
        x[:] = self._times(1 / (column(q, x) + column(p, x) * self._values), rhs, threads)
        return np.zeros(len(x), int)

    def multiply(self, x: Array, threads: int) -> Array:
        return self._times(self._values, x, threads)

    def whiten(self, x: Array) -> Array:
        return self._times(self._whitening, x)

    def lit(self, x: Array) -> Array:
        return x if self.lit_share == 1 else self._times(self._is_lit, x)


class Iterative(Gram):
    """Known by its products: Lanczos quadrature gives the spectrum, conjugate gradients solve."""

    def __init__(
        self, product: Callable[[Array, int], Array], probes: Shape, dtype: DType, threads: int
    ) -> None:
        self._product = product
        v = standard_normal(np.random.default_rng(0), probes, dtype)
        v /= column(np.sqrt(dots(v, v, threads)), v)
        before = np.zeros_like(v)
        steps = min(v.shape[1], 30)
        tridiagonal = np.zeros((len(v), steps + 1, steps + 1))
        for k in range(steps):
            w = product(v, threads)
            tridiagonal[:, k, k] = alpha = dots(v, w, threads)
            terms = (1, w), (-alpha, v), (-tridiagonal[:, k, k - 1], before)
            tridiagonal[:, k + 1, k] = beta = np.sqrt(combine(w, *terms, threads=threads))
            if beta.min() < 1e-4:
                break
            before, v = v, w / column(beta, w)
        nodes, vectors = np.linalg.eigh(tridiagonal[:, : k + 1, : k + 1])
        dark = nodes < 100 * np.finfo(dtype).eps * nodes.max()
        super().__init__(np.where(dark, 0, nodes).ravel(), vectors[:, 0].ravel() ** 2 + 1e-300)
        self.smooth = bool(np.abs(nodes - 1).max() < 10 * np.finfo(dtype).eps)
        self.costly = not self.smooth

    def solve(self, q: Array, p: Array, rhs: Array, x: Array, threads: int) -> Array:
        residual = np.empty_like(x)
        size = combine(
            residual, (1, rhs), (-q, x), (-p, self._product(x, threads)), threads=threads
        )
        goal = 1e-4 * size
        direction, passes = residual.copy(), np.ones(len(x), int)
        while (active := (size > goal) & (passes < 100)).any():
            image = self._product(direction, threads)
            combine(image, (q, direction), (p, image), threads=threads)
            step = active * size / np.where(active, dots(direction, image, threads), 1)
            combine(x, (1, x), (step, direction), threads=threads)
            last, size = size, combine(residual, (1, residual), (-step, image), threads=threads)
            turn = size / np.where(active, last, 1)
            combine(direction, (1, residual), (turn, direction), threads=threads)
            passes += active
        return passes

    def multiply(self, x: Array, threads: int) -> Array:
        return x if self.smooth else self._product(x, threads)
