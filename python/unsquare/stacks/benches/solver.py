"""Solves a chunk of a bench's items, whose records hold the refined instrument too."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unsquare._arrays import Array, DType
from unsquare.data.result import Result, unsolved_fields
from unsquare.operators import CodedDiffraction, NearField
from unsquare.solvers.benches.response import TERMS, responding
from unsquare.stacks.chunks import RefiningSolver


@dataclass(frozen=True, eq=False)
class BenchChunkSolver(RefiningSolver):
    """A record has NaN for what was not learned."""

    A: NearField | CodedDiffraction
    stated: NearField | CodedDiffraction | None = None
    """The instrument before one item's was taken for all."""

    @property
    def _unsolved(self) -> dict[str, Any]:
        count = self.A.pattern_count
        fields = unsolved_fields(["background", "exposure"], count)
        fields["response"] = np.full(TERMS + 1, math.nan, complex)
        if not isinstance(self.A, NearField):
            return fields
        return fields | {
            "distances": np.full(count, math.nan),
            "shifts": np.full((count, 2), math.nan),
        }

    def _fields(self, result: Result) -> dict[str, Any]:
        operators = (
            result.operator if isinstance(result.operator, np.ndarray) else [result.operator]
        )
        fields = super()._fields(result)
        for name in fields.keys() & {"response", "distances", "shifts"}:
            values = [getattr(one, name, None) for one in operators]
            fields[name] = [self._unsolved[name] if value is None else value for value in values]
        return fields

    def operator(self, record: Any) -> NearField | CodedDiffraction:
        A = self.stated or self.A
        if not np.isnan(record["response"]).any():
            A = responding(A, record["response"])
        if not isinstance(A, NearField) or np.isnan(record["distances"]).any():
            return A
        return A.placed(record["distances"], record["shifts"])

    def holding(self, record: Any) -> "BenchChunkSolver":
        """Each item still has its own exposures and background."""
        A = self.operator(record).holding("distance", "positions", "response")
        return replace(self, A=A, stated=self.A, settings=self.settings.for_held(A))

    def published(self, chunks: Iterable[Mapping[str, Array]]) -> tuple[DType, dict[str, Array]]:
        """With the first refined masks that converged, in place of each item's response."""
        (dtype, shared), unlearned = super().published(()), {"background", "exposure"}
        for records in chunks:
            unlearned = {name for name in unlearned if np.isnan(records[name]).all()}
            good = np.flatnonzero(records["converged"] & ~np.isnan(records["response"][:, 0]))
            if len(good) and "masks" not in shared:
                masks = responding(self.stated or self.A, records["response"][good[0]]).masks
                shared["masks"] = np.asarray(masks)
        if isinstance(self.A, NearField):
            space = self.A.propagation
            shared |= {name: np.array(getattr(space, name)) for name in ("wavelength", "pixel")}
        names = [name for name in dtype.names or () if name not in unlearned | {"response"}]
        return np.dtype([(name, dtype[name]) for name in names]), shared
