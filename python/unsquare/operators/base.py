"""What every operator is, and what it gets for supplying two products."""

import math
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import scipy.sparse.linalg
from numpy.typing import ArrayLike, DTypeLike

from unsquare._arrays import (
    Array,
    DType,
    Shape,
    as_rows,
    batch_shape,
    numeric,
    working_dtype,
)
from unsquare._options import as_precision, as_shape
from unsquare._resources import require_memory, thread_count
from unsquare.backends import Backend, Cpu, Engine, Rule, cpu
from unsquare.backends.cpu import squared_norms
from unsquare.operators.gram import DARK, Diagonalised, Gram, Identity, Iterative, of_light
from unsquare.operators.light import estimated_light, exact_diagonal, well_lit
from unsquare.operators.look_alikes import CONJUGATE, TWIN, TWISTED, column_phases
from unsquare.operators.randomness import rows_are_random

if TYPE_CHECKING:
    LinearOperator = scipy.sparse.linalg.LinearOperator[Any]
else:
    LinearOperator = scipy.sparse.linalg.LinearOperator

Kept = TypeVar("Kept")
_PATCH = 3


class Operator(LinearOperator, ABC):
    """A linear map from signals to fields, and a SciPy ``LinearOperator`` on flat ones.

    A subclass supplies `forward_rows` and `backward_rows`.
    """

    dtype: DType
    parameters: tuple[str, ...] = ()
    """What `reconstruct` can refine of the instrument."""
    spatial = False
    """Whether the signal's axes are those of space, so that it has a power spectrum to learn."""
    has_full_rows = False
    """Whether every row is known to see every lit point, so that no gap in y hides one."""
    has_unitary_patterns = False
    """Whether each pattern is the unitary transform of a mask times x, which the core knows."""
    centering_stated = True
    """If not, an x that looks `misread` is not converged."""
    counted = ""
    """What there is one of for each pattern, in the plural."""
    mismatch_words = "the operator is not the one that made these data: check the order of y"
    """What a message says when nothing fits."""

    def __init__(
        self, signal_shape: Sequence[int], measurement_shape: Sequence[int], dtype: DTypeLike
    ) -> None:
        self.signal_shape = as_shape(signal_shape, "signal_shape")
        self.measurement_shape = as_shape(measurement_shape, "measurement_shape")
        self._kept: dict[Hashable, Any] = {}
        precision = as_precision(dtype, real=False)
        dtype = working_dtype(precision, real=np.dtype(dtype).kind != "c")
        shape = math.prod(self.measurement_shape), math.prod(self.signal_shape)
        super().__init__(dtype, shape)  # type: ignore[call-arg]  # SciPy's stubs have only __new__.

    @abstractmethod
    def forward_rows(self, x: Array, threads: int) -> Array:
        """A new array of Ax for each row x, which is real or complex in this precision."""

    @abstractmethod
    def backward_rows(self, z: Array, threads: int) -> Array:
        """Aᴴz for each row z."""

    def require_linear(self, what: str) -> None:
        """Refuse ``what`` unless each pixel has one field, as is usual."""

    def amplitude_rows(self, x: Array, threads: int) -> Array:
        """|Ax| for each row x."""
        return np.asarray(np.abs(self.forward_rows(x, threads)))

    def forward(self, x: ArrayLike, *, threads: int | None = None) -> Array:
        """The fields Ax. Axes of ``x`` before ``signal_shape`` are a batch."""
        batch, rows = self._batch(x, "x", self.signal_shape)
        return self.forward_rows(rows, thread_count(threads)).reshape(
            batch + self.measurement_shape
        )

    def backward(self, z: ArrayLike, *, threads: int | None = None) -> Array:
        """The adjoint Aᴴz. Axes of ``z`` before ``measurement_shape`` are a batch."""
        batch, rows = self._batch(z, "z", self.measurement_shape)
        return self.backward_rows(rows, thread_count(threads)).reshape(batch + self.signal_shape)

    @property
    def is_real(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def pattern_count(self) -> int:
        """The length of the measurements' first axis if they have more than one, and else one."""
        return self.measurement_shape[0] if len(self.measurement_shape) > 1 else 1

    @property
    def real_dtype(self) -> DType:
        return working_dtype(self.dtype, real=True)

    @cached_property
    def squared_norm(self) -> float:
        """‖A‖²_F: exact up to 1,024 unknowns, and above that estimated from 32 random probes."""
        n, d = self.shape
        exact = d <= 1024
        rng = np.random.default_rng(0)
        count = d if exact else 32
        step = max(1, 2**20 // max(n, d))
        total = 0.0
        for first in range(0, count, step):
            shape = (min(step, count - first), d)
            probes = np.eye(*shape, k=first) if exact else rng.choice([-1.0, 1.0], shape)
            fields = self.forward_rows(probes.astype(self.real_dtype), thread_count(None))
            total += squared_norms(fields).sum()
        return total if exact else total / count

    @cached_property
    def unit_scale(self) -> float:
        """The s for which the columns of s · A have mean squared norm one."""
        if not 0 < self.squared_norm < math.inf:
            raise ValueError(f"A must be finite and not zero, but ‖A‖² is {self.squared_norm}")
        return math.sqrt(self.shape[1] / self.squared_norm)

    def keep(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """What ``make`` works out about the operator, once. It is not pickled."""
        if key not in self._kept:
            self._kept[key] = make()
        return cast(Kept, self._kept[key])

    @cached_property
    def symmetries(self) -> tuple[str, ...]:
        """What no intensities of this instrument show, and so errors leave out."""
        return ("phase", "conjugate") if self.conditioned()[0].is_real else ("phase",)

    @property
    def relative_light(self) -> Array | None:
        """The diagonal of AᴴA, flat and with a mean of one; None if it is even."""
        return self.keep("light", self.make_light)

    def make_light(self) -> Array | None:
        """Override this where the light is known."""
        if (exact := self._diagonal_of_gram) is not None:
            return exact
        backward = partial(self.backward_rows, threads=thread_count(None))
        return estimated_light(backward, self.shape[0], self.dtype)

    @cached_property
    def field_of_view(self) -> Array | None:
        """Where x is measured well enough for an error to speak of it; None for everywhere."""
        if self.relative_light is None or (inside := well_lit(self.relative_light)).all():
            return None
        # Message passing knows the error of a dim point, and shrinks it.
        if self.conditioned()[0].is_random:
            inside = well_lit(self.relative_light, DARK)
        inside.flags.writeable = False
        return None if inside.all() else inside.reshape(self.signal_shape)

    @cached_property
    def is_random(self) -> bool:
        """Whether the theory of message passing holds, so that errors need not be measured."""
        return self.test_randomness()

    def test_randomness(self) -> bool:
        even = self.relative_light is None or well_lit(self.relative_light).all()
        return bool(even) and rows_are_random(self, Cpu(thread_count(None)))

    def is_plainly_diverse(self, *, real: bool) -> bool:
        """Whether it is known, without a pass, that no measurement repeats another."""
        return False

    def look_alikes(self, x: Array) -> Iterator[tuple[str, Array]]:
        """Signals far from x that may have its intensities, each with what it is."""
        yield TWIN, np.flip(x).conj()
        if x.dtype.kind == "c" and "conjugate" not in self.symmetries:
            yield CONJUGATE, x.conj()
            yield CONJUGATE, x.conj() * column_phases(self).reshape(x.shape)
        for turns in (1, -1) if x.dtype.kind == "c" else ():
            yield (
                TWISTED,
                x * np.exp(2j * np.pi * turns / x.size * np.arange(x.size)).reshape(x.shape),
            )

    @property
    def may_hide_places(self) -> bool:
        """Whether a few bright points may have the same intensities in places that nobody tries.

        They may if one point's fields all have one modulus, as after a Fourier transform.
        """

        def make() -> bool:
            point = np.eye(1, self.shape[1], self.shape[1] // 2, self.real_dtype)
            sizes = self.amplitude_rows(point, thread_count(None))
            lit = sizes[sizes > sizes.max() / 100]
            return lit.size == 0 or bool(lit.std() < 0.35 * lit.mean())

        return self.keep("hides places", make)

    def draw_lots(self, rng: np.random.Generator) -> Array:
        """A uniform number for each measurement, by which some are held out from a fit.

        Neighbours on a detector give each other away, so a patch of a pattern shares one.
        """
        frames, *sides = self.measurement_shape
        lots = rng.random((frames, *(-(-side // _PATCH) for side in sides)), np.float32)
        return lots[np.ix_(np.arange(frames), *(np.arange(n) // _PATCH for n in sides))].ravel()

    def misread(self, x: Array) -> Array:
        """For each row x, whether it shows that the data were read the wrong way round."""
        return np.zeros(len(x), bool)

    def data_look_misread(self, y: Array) -> bool:
        """The same from one item's intensities, for when no x fits them."""
        return False

    def conditioned(self) -> "tuple[Operator, Array | None]":
        """An equivalent operator that is easier to invert, and its factor on each intensity."""

        def make() -> tuple[Operator | None, Array | None]:
            other, weights = self.make_conditioned()
            return None if other is self else other, weights  # No reference cycle.

        other, weights = self.keep("conditioned", make)
        return self if other is None else other, weights

    def make_conditioned(self) -> "tuple[Operator, Array | None]":
        return self, None

    def gram(self, *, real: bool, rough: bool = False) -> Gram:
        """AᴴA as solvers use it, for real or complex signals. It is made once and kept.

        With ``rough``, one that is known only by its products will do, if that is much sooner.
        """
        dtype = working_dtype(self.dtype, real=real)
        if rough and ("gram", real) not in self._kept:
            sooner = self.keep(("rough gram", real), lambda: self.make_rough_gram(dtype))
            if sooner is not None:
                return sooner
        return self.keep(("gram", real), lambda: self.make_gram(dtype))

    def make_gram(self, dtype: DType) -> Gram:
        """Override this where AᴴA is known. ``dtype`` is that of the signals."""
        if self._diagonal_of_gram is not None:
            return of_light(self._diagonal_of_gram, self.signal_shape, self.real_dtype)
        return self.iterative_gram(dtype, probes=max(1, min(8, 2**18 // self.shape[1])))

    def make_rough_gram(self, dtype: DType) -> Gram | None:
        return None

    def iterative_gram(self, dtype: DType, probes: int, steps: int = 30) -> Gram:
        """AᴴA known only by its products, and its spectrum from that many random signals."""
        backend, light = Cpu(thread_count(None)), self.relative_light
        even = light is None or light.var() < 0.05
        near = Identity() if light is None or even else Diagonalised(light, None, self.real_dtype)
        return Iterative(self._gram_product(), (probes, self.shape[1]), steps, dtype, backend, near)

    def _gram_product(self) -> Callable[[Array, Backend], Array]:
        # A proxy, or the operator and its Gram would keep each other alive.
        A, scale = weakref.proxy(self), self.unit_scale
        unchanged = Cpu(1).weights_rule(np.ones((1, A.packed_length), self.real_dtype))

        def product(x: Array, backend: Backend) -> Array:
            image = np.empty_like(x)
            A.run_pass(unchanged, x, image, scale, backend)
            return image

        return product

    @property
    def _diagonal_of_gram(self) -> Array | None:
        """AᴴA, if it only multiplies x by a function, as it does for masks and scans."""

        def make() -> Array | None:
            product, backend = self._gram_product(), Cpu(thread_count(None))
            return exact_diagonal(lambda x: product(x, backend), self.shape[1], self.dtype)

        return self.keep("diagonal", make)

    def __getstate__(self) -> dict[str, Any]:
        # From 1.18 SciPy keeps a module among the attributes, and its own method replaces that.
        return cast(dict[str, Any], super().__getstate__()) | {"_kept": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # SciPy has this method only from 1.18.
        getattr(super(), "__setstate__", self.__dict__.update)(state)

    def engine(self, items: int, threads: int) -> Engine:
        """The core's pass x ↦ Aᴴ rule(Ax), for blocks of this many items.

        An operator's engines all pack measurements in the same order.
        """

        def forward(x: Array) -> Array:
            return as_rows(self.forward_rows(x, threads), self.shape[0], self.dtype)

        def backward(z: Array, real: bool) -> Array:
            x = self.backward_rows(z, threads)
            return as_rows(x.real if real else x, self.shape[1], self.dtype)

        return cpu.unfused(np.zeros(1, self.real_dtype), forward, backward, *self.shape)

    def make_backend(self, threads: int) -> Backend:
        return Cpu(threads)

    def run_pass(
        self, rule: Rule, x: Array, out: Array | None, scale: float, backend: Backend
    ) -> Array:
        """out = scale · Aᴴ rule(scale · Ax). Returns the rule's sums, a row for each kind.

        With no ``out``, the adjoint may be skipped.
        """
        threads, room = backend.threads, np.empty_like(x) if out is None else out
        return self.engine(len(x), threads).run_pass(rule, x, room, scale, threads, out is None).T

    def to_packed(self, values: Array, padding: float, backend: Backend) -> Array:
        """NumPy's rows of one value for each measurement, as a rule reads them."""
        return backend.put(self.engine(len(values), 1).pack(values, padding, backend.threads))

    def from_packed(self, packed: Array, backend: Backend) -> Array:
        return self.engine(len(packed), 1).unpack(backend.get(packed), backend.threads)

    @property
    def packed_length(self) -> int:
        return self.engine(1, 1).packed_size()

    def block_size(self, threads: int) -> int:
        """How many items of a batch to solve together."""
        return max(1, min(1024, 2**21 // max(self.shape)))

    def _batch(self, values: ArrayLike, name: str, shape: Shape) -> tuple[Shape, Array]:
        array = numeric(values, name)
        batch = batch_shape(array, shape, name)
        size = math.prod(batch) * max(self.shape)
        require_memory(size * self.dtype.itemsize, f"the product with {name}")
        return batch, as_rows(array, math.prod(shape), self.dtype)

    def _matmat(self, x: Array) -> Array:
        if not x.shape[1]:
            return np.zeros((self.shape[0], 0), self.dtype)
        z = self.forward(_columns(x, "x", self.signal_shape))
        return z.reshape(-1, self.shape[0]).T

    def _rmatmat(self, z: Array) -> Array:
        if not z.shape[1]:
            return np.zeros((self.shape[1], 0), self.dtype)
        x = self.backward(_columns(z, "z", self.measurement_shape))
        return x.reshape(-1, self.shape[1]).T

    def _matvec(self, x: Array) -> Array:
        rows = as_rows(numeric(x, "x"), self.shape[1], self.dtype)
        return self.forward_rows(rows, thread_count(None))

    def _rmatvec(self, z: Array) -> Array:
        rows = as_rows(numeric(z, "z"), self.shape[0], self.dtype)
        return self.backward_rows(rows, thread_count(None))


def _columns(values: Any, name: str, shape: Shape) -> Array:
    """Those of a dense or sparse matrix, as a batch."""
    matrix: Any = values
    if scipy.sparse.issparse(values):
        require_memory(math.prod(matrix.shape) * matrix.dtype.itemsize, f"{name} as a dense array")
        matrix = matrix.toarray()
    return numeric(matrix, name).T.reshape(-1, *shape)
