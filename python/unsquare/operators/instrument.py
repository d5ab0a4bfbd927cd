"""An operator that stands for an apparatus, and can be made again with other settings."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from numpy.typing import ArrayLike

from unsquare._arrays import Array, Shape, batch_shape, numeric
from unsquare._resources import thread_count
from unsquare.operators.base import Operator


class Instrument(Operator):
    response: Array | None = None
    """If its masks are a modulator's refined ones, what made them of those that were stated."""

    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """Those that make it again."""

    def replace(self, **values: Any) -> Self:
        """A copy with other values for some of its arguments."""
        make: Any = type(self)
        other: Self = make(**self.arguments() | values)
        other.response = None if "masks" in values else self.response
        return other

    def holding(self, *names: str) -> Self:
        """A copy in which ``refine="auto"`` leaves those parameters alone."""
        same = copy.copy(self)
        same.parameters = tuple(name for name in self.parameters if name not in names)
        return same

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[Any, ...], dict[str, Any]]:
        marks = {"parameters": self.parameters, "response": self.response}
        return partial(type(self), **self.arguments()), (), marks

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    @property
    def pattern_shape(self) -> Shape:
        return self.measurement_shape[1:]


class Summing(Instrument):
    """One whose pixels may each add the intensities of several fields. It is then no matrix."""

    @property
    @abstractmethod
    def field_shape(self) -> Shape:
        """That of `forward`."""

    @abstractmethod
    def require_linear(self, what: str) -> None:
        """Refuse ``what`` unless each pixel has one field."""

    @abstractmethod
    def _fields(self, x: Array, threads: int) -> Array: ...

    @abstractmethod
    def _signals(self, z: Array, threads: int) -> Array: ...

    def forward(self, x: ArrayLike, *, threads: int | None = None) -> Array:
        batch, rows = self._batch(x, "x", self.signal_shape)
        return self._fields(rows, thread_count(threads)).reshape(batch + self.field_shape)

    def backward(self, z: ArrayLike, *, threads: int | None = None) -> Array:
        batch = batch_shape(fields := numeric(z, "z"), self.field_shape, "z")
        rows = fields.reshape(math.prod(batch), -1)
        return self._signals(rows, thread_count(threads)).reshape(batch + self.signal_shape)

    def forward_rows(self, x: Array, threads: int) -> Array:
        self.require_linear("a matrix")
        return self._fields(x, threads)

    def backward_rows(self, z: Array, threads: int) -> Array:
        self.require_linear("a matrix")
        return self._signals(z, threads)
