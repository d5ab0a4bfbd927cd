"""What a run needs of whatever solves its chunks, on this machine or on a worker."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unsquare._arrays import Array, DType
from unsquare.data.result import field_type
from unsquare.operators import Operator
from unsquare.stacks.settings import CommonSettings


@dataclass(frozen=True, eq=False)
class StackSolver(ABC):
    """Everything that the chunks share. The operator keeps its factorisations between them."""

    A: Operator
    settings: CommonSettings
    colors: int = field(default=1, kw_only=True)
    """So many items in a row are one picture."""

    @property
    def dtype(self) -> DType:
        """The type of a record: the fields of one item's result."""
        fields = [(name, field_type(v), np.shape(v)) for name, v in self._unsolved.items()]
        return np.dtype([("x", self._x_dtype, self.A.signal_shape), *fields], align=True)

    @property
    @abstractmethod
    def _x_dtype(self) -> DType:
        """The type of the entries of x."""

    @property
    @abstractmethod
    def _unsolved(self) -> dict[str, Any]:
        """Each field beside x, with its value for an item that is not solved."""

    @abstractmethod
    def solve(self, y: Array, **own: Any) -> Array:
        """A record for each item of ``y``, even if none is usable. ``own`` changes settings."""

    def published(self, chunks: Iterable[Mapping[str, Array]]) -> tuple[DType, dict[str, Array]]:
        """The part of a record that is written, and the arrays that serve every item."""
        return self.dtype, {}

    def solve_in_turn(self, arrays: Mapping[str, Array], x0: Array | None) -> Array:
        """Start each item from the last one that converged, which is ``x0`` at first."""
        records = np.zeros(len(arrays["y"]), self.dtype)
        for first in range(0, len(records), self.colors):
            rows = slice(first, first + self.colors)
            item = {name: values[rows] for name, values in arrays.items()}
            records[rows] = self.solve(**item | ({} if x0 is None else {"x0": x0}))
            x0 = last_converged(records[rows], x0)
        return records


def last_converged(records: Array | Mapping[str, Array], otherwise: Array | None) -> Array | None:
    rows = records["converged"].nonzero()[0]
    return records["x"][rows[-1]] if len(rows) else otherwise
