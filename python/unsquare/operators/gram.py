"""An operator's Gram matrix G = d · AᴴA / ‖A‖², whose mean eigenvalue is one.

For real signals it is the real part of that. Solvers need its spectrum, and (q + pG)⁻¹.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from unsquare._arrays import Array, DType, Shape, standard_normal
from unsquare.backends import Backend, Cpu, column

if TYPE_CHECKING:
    from unsquare.operators.base import Operator

# Directions with a smaller eigenvalue, relative to the largest, are not measured at all.
_DARK = 1e-13
_ONE_THREAD = Cpu(1)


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
    def solve(self, q: Array, p: Array, rhs: Array, x: Array, backend: Backend) -> Array:
        """Improve x, in place, to (q + pG)⁻¹ rhs. Returns the passes spent on each row."""

    @abstractmethod
    def multiply(self, x: Array, backend: Backend) -> Array:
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

    def solve(self, q: Array, p: Array, rhs: Array, x: Array, backend: Backend) -> Array:
        backend.combine(x, (1 / (q + p), rhs))
        return np.zeros(len(x), int)

    def multiply(self, x: Array, backend: Backend) -> Array:
        return x


class Diagonalised(Gram):
    """G = U diag(values) Uᴴ, where U is the identity unless ``rotation`` gives Uᴴ."""

    def __init__(
        self, values: Array, rotation: "Operator | None", precision: DType, *, smooth: bool = False
    ) -> None:
        super().__init__(values, np.ones(len(values)))
        self._is_lit = values > _DARK * values.max()
        self._values = np.where(self._is_lit, values, 0).astype(precision)
        self._whitening = (self._is_lit / np.sqrt(np.where(self._is_lit, values, 1))).astype(
            precision
        )
        self._rotation = rotation
        self.smooth, self.diagonal = smooth, rotation is None

    def _times(self, factors: Array, x: Array, backend: Backend = _ONE_THREAD) -> Array:
        if self._rotation is None:
            return np.asarray(x * factors)
        # U diag(factors) Uᴴ is a data matrix, so one fused pass applies it.
        U, out = self._rotation, np.empty_like(x)
        weights = U.pack(np.atleast_2d(factors).astype(self._values.dtype), 0, backend)
        U.run_pass(backend.weights_rule(weights), x, out, 1, backend)
        return out

    def solve(self, q: Array, p: Array, rhs: Array, x: Array, backend: Backend) -> Array:
        x[:] = self._times(1 / (column(q, x) + column(p, x) * self._values), rhs, backend)
        return np.zeros(len(x), int)

    def multiply(self, x: Array, backend: Backend) -> Array:
        return self._times(self._values, x, backend)

    def whiten(self, x: Array) -> Array:
        return self._times(self._whitening, x)

    def lit(self, x: Array) -> Array:
        return x if self.lit_share == 1 else self._times(self._is_lit, x)


class Iterative(Gram):
    """Known by its products: Lanczos quadrature gives the spectrum, conjugate gradients solve."""

    def __init__(
        self,
        product: Callable[[Array, Backend], Array],
        probes: Shape,
        dtype: DType,
        backend: Backend,
    ) -> None:
        self._product = product
        v = standard_normal(np.random.default_rng(0), probes, dtype)
        v /= column(np.sqrt(backend.dots(v, v)), v)
        before = np.zeros_like(v)
        steps = min(v.shape[1], 30)
        tridiagonal = np.zeros((len(v), steps + 1, steps + 1))
        for k in range(steps):
            w = product(v, backend)
            tridiagonal[:, k, k] = alpha = backend.dots(v, w)
            terms = (1, w), (-alpha, v), (-tridiagonal[:, k, k - 1], before)
            tridiagonal[:, k + 1, k] = beta = np.sqrt(backend.combine(w, *terms))
            if beta.min() < 1e-4:
                break
            before, v = v, w / column(beta, w)
        nodes, vectors = np.linalg.eigh(tridiagonal[:, : k + 1, : k + 1])
        dark = nodes < 100 * np.finfo(dtype).eps * nodes.max()
        super().__init__(np.where(dark, 0, nodes).ravel(), vectors[:, 0].ravel() ** 2 + 1e-300)
        self.smooth = bool(np.abs(nodes - 1).max() < 10 * np.finfo(dtype).eps)
        self.costly = not self.smooth

    def solve(self, q: Array, p: Array, rhs: Array, x: Array, backend: Backend) -> Array:
        residual = np.empty_like(x)
        size = backend.combine(residual, (1, rhs), (-q, x), (-p, self._product(x, backend)))
        goal = 1e-4 * size
        direction, passes = residual.copy(), np.ones(len(x), int)
        while (active := (size > goal) & (passes < 100)).any():
            image = self._product(direction, backend)
            backend.combine(image, (q, direction), (p, image))
            step = active * size / np.where(active, backend.dots(direction, image), 1)
            backend.combine(x, (1, x), (step, direction))
            last, size = size, backend.combine(residual, (1, residual), (-step, image))
            turn = size / np.where(active, last, 1)
            backend.combine(direction, (1, residual), (turn, direction))
            passes += active
        return passes

    def multiply(self, x: Array, backend: Backend) -> Array:
        return x if self.smooth else self._product(x, backend)
