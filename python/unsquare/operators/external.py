"""Users' own matrices and linear operators."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from numpy.typing import ArrayLike

from unsquare._arrays import Array, DType, as_rows, numeric, standard_normal, working_dtype
from unsquare._options import as_shape
from unsquare._resources import require_memory
from unsquare.backends.cpu import squared_norms
from unsquare.operators.base import LinearOperator, Operator
from unsquare.operators.dense import Dense, by_parts
from unsquare.operators.randomness import is_thinly_seen

_LARGEST_WRITTEN_OUT = 512

RowMap = Callable[[Array], Array]


class SupportsProducts(Protocol):
    """A SciPy or PyLops ``LinearOperator``, or anything like one."""

    def matvec(self, x: Any, /) -> Any: ...
    def rmatvec(self, z: Any, /) -> Any: ...


OperatorLike: TypeAlias = (
    "Operator | SupportsProducts | scipy.sparse.sparray[Any, Any] | scipy.sparse.spmatrix[Any]"
    " | ArrayLike"
)


def as_operator(A: OperatorLike) -> Operator:
    """``A`` as an `Operator`. Solvers call this; call it yourself to check ``A`` only once."""
    if isinstance(A, Operator):
        given = vars(A).get("field_of_view")
        view = np.asarray(given)
        if given is not None and (view.shape != A.signal_shape or view.dtype.kind != "b"):
            raise TypeError(
                f"expected an operator's field_of_view to be None or booleans of shape "
                f"{A.signal_shape}; if it means something else, give it another name"
            )
        return A
    if scipy.sparse.issparse(A) or hasattr(A, "matvec"):
        return External(A)
    return Dense(numeric(A, "A"))


class External(Operator):
    """A sparse matrix or a ``LinearOperator``, on flat signals. Its adjoint is checked."""

    def __init__(self, source: Any) -> None:
        if len(shape := as_shape(source.shape, "the shape of A")) != 2:
            raise ValueError(f"expected A of shape (n, d), but got {shape}")
        n, d = shape
        require_memory(48 * (n + d), f"an operator of shape {shape}")
        self._sparse = source if hasattr(source, "tocoo") else None
        if self._sparse is not None:
            # SciPy's own wrapper forms a reference cycle in 1.13, and some formats multiply slowly.
            rows = source.tocsr()
            source = scipy.sparse.linalg.LinearOperator(
                shape, rows.dot, rmatvec=rows.conj(copy=False).T.dot, dtype=rows.dtype
            )
        self._source = scipy.sparse.linalg.aslinearoperator(source)
        super().__init__((d,), (n,), self._source.dtype)
        if self._sparse is not None:
            entries = self._sparse.tocoo(copy=True).astype(self.dtype)
            entries.sum_duplicates()
            self.squared_norm = float(squared_norms(entries.data[np.newaxis])[0])
        if fault := adjoint_fault(self):
            raise ValueError(fault)

    def forward_rows(self, x: Array, threads: int) -> Array:
        return self._apply(self._source.matvec, x)

    def backward_rows(self, z: Array, threads: int) -> Array:
        return self._apply(self._source.rmatvec, z)

    def make_conditioned(self) -> tuple[Operator, Array | None]:
        return (self, None) if self._written_out is None else self._written_out.conditioned()

    def make_light(self) -> Array | None:
        return (
            super().make_light() if self._written_out is None else self._written_out.relative_light
        )

    @property
    def _written_out(self) -> Dense | None:
        """A small operator as a matrix, which can be checked and factorised."""
        n, d = self.shape

        def make() -> Dense:
            return Dense(
                np.ascontiguousarray(self.forward_rows(np.eye(d, dtype=self.real_dtype), 1).T)
            )

        return None if d > _LARGEST_WRITTEN_OUT or n * d > 2**23 else self.keep("matrix", make)

    def test_randomness(self) -> bool:
        thin = self._sparse is not None and is_thinly_seen(self._sparse.tocsr() != 0)
        return not thin and super().test_randomness()

    def _apply(self, product: Callable[[Array], Array], rows: Array) -> Array:
        def each_row(block: Array) -> Array:
            # Copies both ways: a user's function may overwrite its input or reuse its output.
            result = np.stack([np.array(product(row.astype(self.dtype))) for row in block])
            if self.is_real and result.dtype.kind == "c":
                raise ValueError(f"A returns complex values, but its dtype is {self.dtype}")
            return result.astype(self.dtype, copy=False)

        return by_parts(each_row, rows, real_map=self.is_real)


def adjoint_fault(A: Operator) -> str:
    """What is wrong with a user's adjoint, if anything. It is tried once."""
    built_in = type(A).__module__.startswith("unsquare.") and not isinstance(A, External)
    return "" if built_in else A.keep("adjoint", lambda: _try_adjoint(A))


def _try_adjoint(A: Operator) -> str:
    """Empty if ⟨z, Ax⟩ = ⟨Aᴴz, x⟩. With z = Ax, a wrong adjoint is wrong by a large share."""
    x = standard_normal(np.random.default_rng(0), (1, A.shape[1]), A.dtype)
    z = A.forward_rows(x, 1)
    if not np.isfinite(z).all():
        return "A must be finite, but returns NaN or infinity"
    size = np.abs(z).max() or 1
    try:
        back = A.backward_rows(z / size, 1)
    except NotImplementedError:
        return "A needs an adjoint: give the LinearOperator an rmatvec"
    expected = squared_norms(z)[0] / size
    found = np.vdot(back.astype(working_dtype(float, real=False)), x)
    if abs(found - expected) <= 1e-3 * expected:
        return ""
    return (
        f"the adjoint of A ({'rmatvec' if isinstance(A, External) else 'backward_rows'}) does not "
        f"match A: ⟨Aᴴz, x⟩ / ⟨z, Ax⟩ is {complex(found) / (float(expected) or 1):.3g}, not 1. "
        "Look for a missing conjugate or a different FFT normalisation"
    )


def square_operator(size: int, dtype: DType, product: RowMap, adjoint: RowMap) -> LinearOperator:
    """SciPy's operator for a map, and its adjoint, that take rows."""

    def on_columns(function: RowMap) -> RowMap:
        return lambda columns: function(as_rows(numeric(columns, "x").T, size, dtype)).T

    forward, backward = on_columns(product), on_columns(adjoint)
    return scipy.sparse.linalg.LinearOperator(
        (size, size), forward, backward, forward, dtype, backward
    )
