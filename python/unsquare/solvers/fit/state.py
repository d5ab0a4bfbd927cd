"""The state of a joint fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

OBJECT = "object"
"""The name of the one unknown that every instrument has: x, in the form that its optics take."""

Slopes = Mapping[str, Any]
"""The loss's derivatives by the conjugates of some values, by name. Those by reals are halved."""


@dataclass(frozen=True)
class Fit:
    """A value for each unknown, in units where the intensities have a mean of one."""

    values: Mapping[str, Any]
    free: frozenset[str] = frozenset()
    """The unknowns that a descent moves beside the object."""
    noise: float = 0.0
    """The variance of the noise on an amplitude, as far as the misfit shows it."""
    smoothness: float = 0.0
    """The weight of the object's roughness in the loss."""

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def with_values(self, values: Mapping[str, Any]) -> Self:
        return replace(self, values={**self.values, **values})

    def freeing(self, *names: str) -> Self:
        return replace(self, free=self.free | {*names})

    def holding(self, *names: str) -> Self:
        return replace(self, free=self.free - {*names})
