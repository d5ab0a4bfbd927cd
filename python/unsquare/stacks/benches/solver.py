"""Solves a chunk of a bench's items, whose records hold the refined instrument too."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unsquare._arrays import Array, DType
from unsquare.data.result import Result, unsolved_fields
from unsquare.operators import CodedDiffraction, NearField
from unsquare.stacks.chunks import RefiningSolver
from unsquare.unknowns.modulator import responding


@dataclass(frozen=True, eq=False)
class BenchChunkSolver(RefiningSolver):
    """A record has NaN for what was not learned."""

    A: NearField | CodedDiffraction
    stated: NearField | CodedDiffraction | None = None
    """The instrument before one item's was taken for all."""

    @property
    def _unsolved(self) -> dict[str, Any]:
        fields = unsolved_fields(["background", "exposure"], self.A.pattern_count)
        return fields | self._blank_instrument

    def _fields(self, result: Result) -> dict[str, Any]:
        is_batch = isinstance(result.operator, np.ndarray)
        each = [self._read(one) for one in (result.operator if is_batch else [result.operator])]
        return super()._fields(result) | {name: [one[name] for one in each] for name in each[0]}

    def operator(self, record: Any) -> Any:
        return self._restored(self.stated or self.A, record)

    def holding(self, record: Any) -> "BenchChunkSolver":
        """Each item still has its own exposures and background."""
        A = self.operator(record).holding("distance", "positions", "response")
        return replace(self, A=A, stated=self.A, settings=self.settings.for_held(A))

    def published(self, chunks: Iterable[Mapping[str, Array]]) -> tuple[DType, dict[str, Array]]:
        """With the first refined masks that converged, in place of each item's response."""
        (dtype, shared), unlearned = super().published(()), {"background", "exposure", "blur"}
        for records in chunks:
            unlearned = {name for name in unlearned if np.isnan(records.get(name, np.nan)).all()}
            good = np.flatnonzero(records["converged"] & ~np.isnan(records["response"][:, 0]))
            if len(good) and "masks" not in shared:
                masks = responding(self.stated or self.A, records["response"][good[0]]).masks
                shared["masks"] = np.asarray(masks)
        if isinstance(self.A, NearField):
            space = self.A.propagation
            shared |= {name: np.array(getattr(space, name)) for name in ("wavelength", "pixel")}
        names = [name for name in dtype.names or () if name not in unlearned | {"response"}]
        return np.dtype([(name, dtype[name]) for name in names]), shared
