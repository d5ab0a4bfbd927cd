"""The course of `reconstruct`: each part of the batch is searched, judged and kept."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from unsquare._arrays import Array
from unsquare.data.batch import Batch
from unsquare.solvers.call import Call
from unsquare.solvers.verdict.judge import Verdict

Fields = dict[str, Any]
"""The fields of some items' results, each with a row for each item.

A search gives `VERDICT` in place of those that the judge sets, and `OUTLIERS` if it has found any.
"""
VERDICT, OUTLIERS = "verdict", "outliers"


class Part(Protocol):
    """Some items' data, which are searched together."""

    @property
    def items(self) -> Array:
        """Their flat indices in the batch."""


Data = TypeVar("Data", bound=Part)


class Search(ABC, Generic[Data]):
    """One way to solve a call."""

    def __init__(self, call: Call, unsolved: dict[str, Any]) -> None:
        """``unsolved`` has each field beside x, with its value for an item that is not solved."""
        self.call = call
        self.batch: Batch = call.batch(unsolved)

    @abstractmethod
    def parts(self) -> Iterator[Data]:
        """The usable items. The others are noted in the call's intensities."""

    @abstractmethod
    def solve(self, part: Data, x0: Array | None) -> Fields:
        """``x0`` has a row of unit norm for each item."""

    def shared(self) -> dict[str, Any]:
        """The fields that serve every item, once all are solved."""
        return {"field_of_view": self.call.A.field_of_view, "operator": self.call.A}

    def unlearned(self) -> dict[str, None]:
        """The fields of the detector that no item has needed."""
        fields, names = self.batch.fields, ("background", "exposure")
        return {name: None for name in names if name in fields and np.isnan(fields[name]).all()}


def drive(search: Search[Any]) -> dict[str, Any]:
    """The fields of the call's `Result`."""
    call, batch = search.call, search.batch
    starts = None if call.x0 is None else batch.starts(call.x0)
    with batch.showing(call.progress, "reconstruct"):
        for part in search.parts():
            fields = search.solve(part, None if starts is None else starts(part.items))
            batch.record(part.items, **_with_verdicts(fields))
    return batch.finish(call.intensities.unusable) | search.unlearned() | search.shared()


def of_one_item(**fields: Any) -> Fields:
    """`Fields` from one item's values."""
    return {
        name: np.asarray(value)[np.newaxis]
        if isinstance(value, np.ndarray | np.number | float | int)
        else np.fromiter([value], object)
        for name, value in fields.items()
    }


def has_converged(fields: Fields) -> Array:
    """For each item of some `Fields`, whether the judge has no objection."""
    return np.array([verdict.converged for verdict in fields[VERDICT]])


def _with_verdicts(fields: Fields) -> Fields:
    verdicts: list[Verdict] = fields.pop(VERDICT).tolist()
    outliers = fields.pop(OUTLIERS, np.zeros(len(verdicts), int))
    counts = zip(verdicts, fields["passes"].tolist(), outliers.tolist(), strict=True)
    return fields | {
        "converged": [verdict.converged for verdict in verdicts],
        "reason": [verdict.reason for verdict in verdicts],
        "error_estimate": [verdict.error for verdict in verdicts],
        "contrast_error": [verdict.contrast_error for verdict in verdicts],
        "message": [verdict.message(passes, left_out) for verdict, passes, left_out in counts],
    }
