"""An operator that stands for an apparatus, and can be made again with other settings."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, Shape, batch_shape, numeric
from unsquare._resources import thread_count
from unsquare.operators.base import Operator

CAMERA = "background", "blur", "nonlinearity"
"""What can be learned of any instrument's camera."""


class Instrument(Operator):
    response: Array | None = None
    """If its masks are a modulator's refined ones, what made them of those that were stated."""

    blur: Array | None = None
    """If a fit has found its frames blurred, the shares of the light that go one, two and three
    points each way. `measure` and the joint fit apply them; the fields have none."""
    warps: Array | None = None
    """Likewise for each frame of a bench: the share by which it has shrunk, and its turn."""

    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """Those that make it again."""

    def replace(self, **values: Any) -> Self:
        """A copy with other values for some of its arguments."""
        make: Any = type(self)
        other: Self = make(**self.arguments() | values)
        other.response = None if "masks" in values else self.response
        vars(other).update(self.camera_marks)
        return other

    @property
    def camera_marks(self) -> dict[str, Array]:
        return {
            name: value for name in ("blur", "warps") if (value := getattr(self, name)) is not None
        }

    def seen_through(self, **flaws: Array | None) -> Self:
        """The same instrument with another `blur` or other `warps`. Zeros are none."""
        same = copy.copy(self)
        for name, value in flaws.items():
            setattr(
                same, name, np.array(value, float) if value is not None and value.any() else None
            )
        return same

    def flaws(self, shape: Shape) -> Array | None:
        """The `blur` as the core takes it, for images of that shape."""
        if not self.camera_marks:
            return None
        blur = np.zeros(3) if self.blur is None else self.blur
        return np.concatenate([blur, np.zeros(1 + math.prod(shape))], dtype=self.real_dtype)

    def holding(self, *names: str) -> Self:
        """A copy in which ``refine="auto"`` leaves those parameters alone."""
        same = copy.copy(self)
        same.parameters = tuple(name for name in self.parameters if name not in names)
        return same

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[Any, ...], dict[str, Any]]:
        marks: dict[str, Any] = {"parameters": self.parameters, "response": self.response}
        marks |= self.camera_marks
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
