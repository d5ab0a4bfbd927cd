"""The keywords of a solver, as one value that a stack's chunks share."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from numpy.typing import ArrayLike

from unsquare._arrays import Seed
from unsquare.channels import Channel
from unsquare.data.batch import Callback
from unsquare.data.calibration import Calibration
from unsquare.data.intensities import Intensities
from unsquare.operators import Operator
from unsquare.priors import PriorLike


@dataclass(frozen=True, eq=False, kw_only=True)
class CommonSettings:
    """The settings of any stack, whether it is reconstructed or only estimated."""

    real: bool = False
    noise: Channel | None = None
    valid: ArrayLike | None = None
    saturation: float | None = None
    background: ArrayLike | None = None
    exposure: ArrayLike | None = None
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
        """The patterns y with the detector's known corrections."""
        return Intensities(A, y, self.valid, saturation=self.saturation, **self.calibration.known)

    def recorded(self) -> dict[str, Any]:
        """The settings that decide the result. Threads change only its rounding."""
        return {n: v for n, v in vars(self).items() if n not in ("threads", "progress", "callback")}

    def for_reconstruct(self) -> "Settings":
        """The settings with which `reconstruct` sees the same patterns and the same model."""
        shared = vars(self).keys() & vars(Settings()).keys()
        return Settings(**{name: getattr(self, name) for name in shared})


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings(CommonSettings):
    """The keywords of `reconstruct`."""

    prior: PriorLike = "auto"
    color_axis: int | None = None
    refine: str | Iterable[str] = "auto"

    def for_held(self, A: Operator) -> Self:
        """Without the refinements of what A holds fixed."""
        if self.refine == "auto":
            return self
        return replace(self, refine=[name for name in self.refine if name in A.parameters])
