"""An operator that stands for an apparatus, and can be made again with other settings."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from unsquare._arrays import Array, Shape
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
