"""An operator that stands for an apparatus, and can be made again with other settings."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from unsquare._arrays import Shape
from unsquare.operators.base import Operator


class Instrument(Operator):
    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """Those that make it again."""

    def replace(self, **values: Any) -> Self:
        """A copy with other values for some of its arguments."""
        make: Any = type(self)
        copy: Self = make(**self.arguments() | values)
        return copy

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[Any, ...]]:
        return partial(type(self), **self.arguments()), ()

    @property
    def pattern_shape(self) -> Shape:
        return self.measurement_shape[1:]
