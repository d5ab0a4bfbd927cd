"""What a stack's record keeps of one unknown, so that the refined instrument can be made again."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np


class Stored:
    """Some arguments of an instrument, each in a field of its own name."""

    def __init__(self, *names: str) -> None:
        self.names = names

    def blank(self, A: Any) -> dict[str, Any]:
        """The fields of an item that has not been solved."""
        return {name: np.full(np.shape(getattr(A, name)), math.nan) for name in self.names}

    def read(self, A: Any) -> dict[str, Any]:
        """The fields of a refined instrument."""
        return {name: getattr(A, name) for name in self.names}

    def restored(self, A: Any, record: Mapping[str, Any]) -> Any:
        """The instrument with a record's values, or as it is if they are blank."""
        values = {name: record[name] for name in self.names}
        is_blank = any(np.isnan(value).any() for value in values.values())
        return A if is_blank else self.applied(A, values)

    def applied(self, A: Any, values: dict[str, Any]) -> Any:
        return A.replace(**values)
