"""The pre-processing functions T of `unsquare.preprocess`, chosen by name and written out."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from unsquare import preprocess
from unsquare.preprocess import Rational, Subset, Trimming
from unsquare.stacks.layout import flag

BuiltIn: TypeAlias = Rational | Subset | Trimming

FUNCTIONS: dict[str, Callable[..., BuiltIn]] = {
    "mild": preprocess.mild,
    "optimal": preprocess.optimal,
    "floored": preprocess.floored,
    "positive-part": preprocess.positive_part,
    "inverse": preprocess.inverse,
    "subset": preprocess.subset,
    "trimming": preprocess.trimming,
    "plain": preprocess.plain,
}


@dataclass(frozen=True)
class NamedPreprocess:
    """One of `FUNCTIONS`, and those of its parameters that are not left at their defaults."""

    name: str | None
    """None leaves the choice of T to `spectral`."""
    delta: float | None = None
    floor: float | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        for parameter in self._given:
            if self.name not in (takers := _taking(parameter)):
                raise ValueError(
                    f"{flag(parameter)} applies only to --preprocess {' or '.join(takers)}"
                )

    def function(self, *, real: bool) -> BuiltIn | None:
        """T for a ``real`` matrix or a complex one, whose thresholds δ_u differ."""
        if self.name is None:
            return None
        field = {"real": real} if self.name in _taking("real") else {}
        return FUNCTIONS[self.name](**self._given, **field)

    @property
    def _given(self) -> dict[str, float]:
        return {n: v for n, v in vars(self).items() if n != "name" and v is not None}


def formula(T: BuiltIn) -> str:
    """T(y) as text, with enough digits to tell one function from another."""
    if isinstance(T, Rational):
        ratio = f"(y - 1) / (y + {T.offset:.12g})"
        return ratio if T.floor == -math.inf else f"max({ratio}, {T.floor:.12g})"
    if isinstance(T, Subset):
        return f"1 if y > {T.threshold:.12g}, else 0"
    return "y" if T.threshold == math.inf else f"y if y <= {T.threshold:.12g}, else 0"


def _taking(parameter: str) -> list[str]:
    """The names of the functions that have that parameter."""
    return [n for n, make in FUNCTIONS.items() if parameter in inspect.signature(make).parameters]
