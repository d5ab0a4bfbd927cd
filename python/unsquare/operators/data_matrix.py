"""The paper's data matrix D_n, never formed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, as_rows, real_numeric, require_finite
from unsquare._resources import require_memory, thread_count
from unsquare.backends import Backend, Cpu, Rule
from unsquare.operators.base import Operator
from unsquare.operators.external import OperatorLike, as_operator


def data_matrix(A: OperatorLike, weights: ArrayLike, *, threads: int | None = None) -> Operator:
    """D_n: v ↦ d · Aᴴ(weights · Av) / ‖A‖²_F, as a Hermitian ``LinearOperator``.

    That is (1/n) Σ w_i a_i a_i* for entries of mean square one. ``weights`` is real, with the
    shape of the measurements or flat. ``forward`` takes signals in their own shape.
    """
    return DataMatrix(as_operator(A), weights, threads)


@dataclass(frozen=True)
class DataMatrices:
    """v ↦ scale² Aᴴ(weights · Av) for each item of a block, where a rule supplies the weights."""

    A: Operator
    rule: Rule
    scale: float

    @classmethod
    def of(cls, A: Operator, packed: Array, backend: Backend) -> Self:
        """D_n for each row of packed weights, which are not copied."""
        return cls(A, backend.weights_rule(packed), A.unit_scale)

    def apply(self, v: Array, out: Array, backend: Backend) -> Array:
        self.A.run_pass(self.rule, v, out, self.scale, backend)
        return out


class DataMatrix(Operator):
    def __init__(self, A: Operator, weights: ArrayLike, threads: int | None) -> None:
        array = real_numeric(weights, "weights")
        if array.shape not in (A.measurement_shape, A.shape[:1]):
            raise ValueError(
                f"expected weights of shape {A.measurement_shape} or flat, but got {array.shape}"
            )
        require_memory(2 * A.shape[0] * A.real_dtype.itemsize, "the data matrix's weights")
        with np.errstate(over="ignore"):
            row = as_rows(array, A.shape[0], A.dtype)
        require_finite(row, "weights")
        super().__init__(A.signal_shape, A.signal_shape, A.dtype)
        self._threads = None if threads is None else thread_count(threads)
        backend = Cpu(thread_count(threads))
        self._packed = A.to_packed(row, 0, backend)
        self._matrices = DataMatrices.of(A, self._packed, backend)

    def forward_rows(self, x: Array, threads: int) -> Array:
        if not self.is_real:
            x = x.astype(self.dtype, copy=False)
        return self._matrices.apply(x, np.empty_like(x), Cpu(self._threads or threads))

    def backward_rows(self, z: Array, threads: int) -> Array:
        return self.forward_rows(z, threads)

    def __reduce__(self) -> tuple[Callable[..., "DataMatrix"], tuple[Any, ...]]:
        # The packed order depends on the processor, so the weights travel in the user's order.
        A = self._matrices.A
        return DataMatrix, (A, A.from_packed(self._packed, Cpu(1))[0], self._threads)
