"""One call of `reconstruct`, with its arguments checked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from unsquare._arrays import Shape, working_dtype
from unsquare._options import as_number
from unsquare.channels import Channel
from unsquare.data.batch import Batch, Callback
from unsquare.data.calibration import Calibration
from unsquare.data.intensities import Intensities
from unsquare.operators import Operator
from unsquare.priors import PriorLike
from unsquare.solvers.problem import Plan
from unsquare.solvers.verdict.limits import LARGE


@dataclass(frozen=True)
class Call:
    A: Operator
    intensities: Intensities
    detector: Calibration
    channel: Channel | None
    prior: PriorLike
    """As it was asked for. The plan has what that stands for."""
    real: bool
    refine: frozenset[str] | None
    """None for "auto"."""
    plan: Plan
    x0: ArrayLike | None
    asked_passes: int | None
    threads: int
    progress: bool | str
    callback: Callback | None
    color_axis: int | None = None
    """Of the batch."""

    @property
    def max_passes(self) -> int:
        """Small problems stray from what theory predicts, and their passes are cheap."""
        return self.asked_passes or (4_000 if self.A.shape[1] >= LARGE else 10_000)

    @property
    def insists(self) -> bool:
        """Whether the prior was asked for."""
        return not (isinstance(self.prior, str) and self.prior == "auto")

    @property
    def unknowns(self) -> tuple[frozenset[str], frozenset[str]]:
        """What to learn of the instrument if the data support it, and what in any case."""
        given = {name for name, value in self.detector.known.items() if value is not None}
        asked = frozenset([*(self.refine or ()), *self.detector.learned]) - given
        return frozenset(self.A.parameters if self.refine is None else ()) - given - asked, asked

    def batch(self, unsolved: Mapping[str, Any]) -> Batch:
        """Room for the results, with those fields beside x."""
        dtype = working_dtype(self.A.dtype, real=self.real)
        return Batch(self.intensities.batch, self.A.signal_shape, dtype, unsolved, self.callback)


def as_refinements(A: Operator, refine: str | Iterable[str]) -> frozenset[str] | None:
    """The names that are asked for, or None for "auto"."""
    if isinstance(refine, str) and refine == "auto":
        return None
    if not isinstance(refine, Iterable):
        raise TypeError(f'expected "auto" or some names as refine, but got {refine!r}')
    names = [refine] if isinstance(refine, str) else list(refine)
    if unknown := [name for name in names if not isinstance(name, str) or name not in A.parameters]:
        raise ValueError(
            f'expected refine to be "auto" or among {A.parameters}, but got {unknown[0]!r}'
        )
    return frozenset(names)


def as_color_axis(color_axis: object, batch: Shape) -> int | None:
    if color_axis is None:
        return None
    axis = as_number(color_axis, "color_axis")
    if axis not in range(len(batch)):
        raise ValueError(
            f"expected color_axis to count, from zero, one of the axes of y before the patterns, "
            f"which have shape {batch}, but got {color_axis}"
        )
    return int(axis)
