"""The paper's data matrix D_n, never formed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unsquare import _core
from unsquare._arrays import Array, as_rows, real_numeric, require_finite
from unsquare._resources import require_memory, thread_count
from unsquare.operators.base import Operator
from unsquare.operators.external import OperatorLike, as_operator


def data_matrix(A: OperatorLike, weights: ArrayLike, *, threads: int | None = None) -> Operator:
    """D_n: v ↦ d · Aᴴ(weights · Av) / ‖A‖²_F, as a Hermitian ``LinearOperator``.

    That is (1/n) Σ w_i a_i a_i* for entries of mean square one. ``weights`` is real, with the
    shape of the measurements or flat. ``forward`` takes signals in their own shape.
    """
    return DataMatrix(as_operator(A), weights, threads)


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
        self._A = A
        self._scale = A.unit_scale
        self._threads = None if threads is None else thread_count(threads)
        self._packed = A.engine(1, 1).pack(row, 0, thread_count(threads))
        self._rule = _core.weights_rule(self._packed)

    def forward_rows(self, x: Array, threads: int) -> Array:
        threads = self._threads or threads
        if not self.is_real:
            x = x.astype(self.dtype, copy=False)
        out = np.empty_like(x)
        self._A.engine(len(x), threads).run_pass(self._rule, x, out, self._scale, threads)
        return out

    def backward_rows(self, z: Array, threads: int) -> Array:
        return self.forward_rows(z, threads)

    def __reduce__(self) -> tuple[Callable[..., "DataMatrix"], tuple[Any, ...]]:
        # The packed order depends on the processor, so the weights travel in the user's order.
        weights = self._A.engine(1, 1).unpack(self._packed, 1)[0]
        return DataMatrix, (self._A, weights, self._threads)
