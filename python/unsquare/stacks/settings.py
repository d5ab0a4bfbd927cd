"""The keywords of `reconstruct`, as one value that a stack's chunks share."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from numpy.typing import ArrayLike

from unsquare._arrays import Seed
from unsquare.channels import Channel
from unsquare.data.batch import Callback
from unsquare.data.calibration import Calibration
from unsquare.data.intensities import Intensities
from unsquare.operators import Operator
from unsquare.priors import PriorLike


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings:
    real: bool = False
    noise: Channel | None = None
    prior: PriorLike = "auto"
    color_axis: int | None = None
    valid: ArrayLike | None = None
    saturation: float | None = None
    background: ArrayLike | None = None
    exposure: ArrayLike | None = None
    refine: str | Iterable[str] = "auto"
    method: str = "auto"
    x0: ArrayLike | None = None
    seed: Seed = 0
    tol: float | None = None
    max_passes: int | None = None
    threads: int | None = None
    progress: bool | str = False
    callback: Callback | None = None

    @property
    def calibration(self) -> Calibration:
        return Calibration(self.background, self.exposure)

    def intensities(self, A: Operator, y: ArrayLike) -> Intensities:
        """As `reconstruct` sees y."""
        return Intensities(A, y, self.valid, saturation=self.saturation, **self.calibration.known)

    def for_held(self, A: Operator) -> Self:
        """Without the refinements of what A holds fixed."""
        if self.refine == "auto":
            return self
        return replace(self, refine=[name for name in self.refine if name in A.parameters])
