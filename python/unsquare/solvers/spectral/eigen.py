"""The top eigenvector of a block's data matrices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.backends import Backend, cpu
from unsquare.operators import Operator
from unsquare.operators.data_matrix import DataMatrices

Monitor = Callable[[int, Sequence[int]], None]


@dataclass
class Eigenpairs:
    value: Array
    passes: Array
    converged: Array


@dataclass(frozen=True)
class Eigensolver:
    """Each method turns the starts ``x`` into the top eigenvectors."""

    backend: Backend
    tol: float
    max_passes: int
    monitor: Monitor | None = None

    def lanczos(self, A: Operator, packed: Array, x: Array) -> Eigenpairs:
        """Of D_n for each row of packed weights, to an angle of about ``tol``."""
        return self._solve(A, packed, x, None)

    def lanczos_of(self, product: Callable[[Array, Array], object], x: Array) -> Eigenpairs:
        """The same for any Hermitian map, where product(v, out) maps a whole block."""
        return _gather(cpu.top_eigenvectors_of(product, x, self._settings(None)))

    def power(self, A: Operator, packed: Array, x: Array, shift: float | None) -> Eigenpairs:
        """By the paper's iteration on D_n + shift · I."""
        shifts, spent = np.full(len(x), shift or 0.0), np.zeros(len(x), int)
        if shift is None and packed.min() < 0:
            # Half of |λ_min| would make the top eigenvalue the largest in modulus, so a rough
            # estimate of the whole of it is safe. The margin keeps D_n + αI from vanishing when
            # all its eigenvalues are equal.
            rough = Eigensolver(self.backend, 0, min(20, max(1, self.max_passes // 2)))
            bottom = rough._solve(A, np.negative(packed, out=packed), x.copy(), None)
            shifts, spent = 1.01 * np.maximum(bottom.value, 0), bottom.passes
            np.negative(packed, out=packed)
        # Nor must it vanish for T = 0 and α = 0.
        shifts = np.where(packed.any(axis=1) | (shifts != 0), shifts, 1.0)
        rest = replace(self, max_passes=max(1, self.max_passes - int(spent.max())))
        pairs = rest._solve(A, packed, x, shifts.tolist())
        pairs.passes += spent
        # Otherwise the iteration has found the most negative eigenvalue.
        pairs.converged &= pairs.value + shifts > 0
        return pairs

    def _solve(
        self, A: Operator, packed: Array, x: Array, shifts: list[float] | None
    ) -> Eigenpairs:
        D, engine = DataMatrices.of(A, packed, self.backend), A.engine(len(x), self.backend.threads)
        return _gather(cpu.top_eigenvectors(engine, D.rule, D.scale, x, self._settings(shifts)))

    def _settings(self, shifts: list[float] | None) -> cpu.EigenSettings:
        threads = self.backend.threads
        return cpu.EigenSettings(shifts, self.tol, self.max_passes, threads, self.monitor)


def _gather(pairs: Sequence[Any]) -> Eigenpairs:
    names = ("value", "passes", "converged")
    return Eigenpairs(*(np.array([getattr(pair, name) for pair in pairs]) for name in names))
