"""The top eigenvector of a block's data matrices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from unsquare import _core
from unsquare._arrays import Array
from unsquare.operators import Operator

Monitor = Callable[[int, Sequence[int]], None]


@dataclass
class Eigenpairs:
    value: Array
    passes: Array
    converged: Array


class DataMatrices:
    """D_n for each row of weights."""

    def __init__(self, A: Operator, weights: Array, threads: int) -> None:
        self._engine = A.engine(len(weights), threads)
        self._scale = A.unit_scale
        self._threads = threads
        self._packed = self._engine.pack(weights, 0, threads)

    def lanczos(
        self, x: Array, tol: float, max_passes: int, monitor: Monitor | None = None
    ) -> Eigenpairs:
        """Turn the starts ``x`` into the top eigenvectors, to an angle of about ``tol``."""
        return self._solve(x, None, tol, max_passes, monitor)

    def power(
        self, x: Array, shift: float | None, tol: float, max_passes: int, monitor: Monitor | None
    ) -> Eigenpairs:
        """The same by the paper's iteration on D_n + shift · I."""
        spent: Array | int = 0
        if shift is None:
            shifts, spent = self._safe_shifts(x, min(20, max(1, max_passes // 2)))
        else:
            shifts = np.full(len(x), shift)
        # D_n + αI must not vanish, as it would for T = 0 and α = 0.
        shifts = np.where(self._packed.any(axis=1) | (shifts != 0), shifts, 1.0)
        left = max(1, max_passes - int(np.max(spent)))
        pairs = self._solve(x, shifts.tolist(), tol, left, monitor)
        pairs.passes += spent
        # Otherwise the iteration has found the most negative eigenvalue.
        pairs.converged &= pairs.value + shifts > 0
        return pairs

    def _safe_shifts(self, x: Array, passes: int) -> tuple[Array, Array | int]:
        """Shifts that make the top eigenvalue the largest in modulus, and their cost in passes.

        Half of |λ_min| would do, so a rough estimate of the whole of it is safe.
        """
        if self._packed.min() >= 0:
            return np.zeros(len(x)), 0
        np.negative(self._packed, out=self._packed)
        bottom = self.lanczos(x.copy(), 0, passes)
        np.negative(self._packed, out=self._packed)
        # The margin keeps D_n + αI from vanishing when all its eigenvalues are equal.
        return 1.01 * np.maximum(bottom.value, 0), bottom.passes

    def _solve(
        self,
        x: Array,
        shifts: list[float] | None,
        tol: float,
        max_passes: int,
        monitor: Monitor | None,
    ) -> Eigenpairs:
        rule = _core.weights_rule(self._packed)
        settings = _core.EigenSettings(shifts, tol, max_passes, self._threads, monitor)
        return _gather(_core.top_eigenvectors(self._engine, rule, self._scale, x, settings))


def top_eigenvectors_of(
    product: Callable[[Array, Array], object], x: Array, tol: float, max_passes: int, threads: int
) -> Eigenpairs:
    """`DataMatrices.lanczos` for any Hermitian map, where product(v, out) maps a whole block."""
    settings = _core.EigenSettings(None, tol, max_passes, threads, None)
    return _gather(_core.top_eigenvectors_of(product, x, settings))


def _gather(pairs: Sequence[_core.Eigenpair]) -> Eigenpairs:
    return Eigenpairs(
        np.array([pair.value for pair in pairs]),
        np.array([pair.passes for pair in pairs]),
        np.array([pair.converged for pair in pairs]),
    )
