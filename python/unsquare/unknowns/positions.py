"""Where each frame lies: a scan's positions, the lamps' angles, or a bench's shifts."""

import math
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.fit.charts import Chart, grouped
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.state import Fit, Slopes
from unsquare.solvers.fit.stored import Stored
from unsquare.solvers.fit.unknown import Gauge, Unknown

_NEAR = 0.7
"""In points. A scan's corrections that are smaller may only have taken up noise."""


class Positions(Unknown[Experiment]):
    name = "positions"

    def __init__(self, groups: Array) -> None:
        """Each frame has a group of its own, or is in group −1 and held."""
        self.groups = groups

    def charts(self, optics: Experiment, fit: Fit) -> list[Chart]:
        pairs = np.where(
            self.groups[:, np.newaxis] < 0, -1, 2 * self.groups[:, np.newaxis] + [0, 1]
        )
        return [grouped(self.name, pairs, optics.stiffness(fit, self.name))]

    def freed(self, optics: Experiment, fit: Fit, slopes: Slopes) -> Fit:
        """With any unknown that moves them all together, which their own chart is slow to do."""
        return fit.freeing(*(it.name for it in optics.unknowns if self.name in (it.name, it.moves)))

    def gauge(self, fit: Fit) -> Gauge:
        return Gauge.RAMP | Gauge.SHIFT

    def restored(self, optics: Experiment, fit: Fit, stated: Fit) -> Fit | None:
        is_near = self.moved(fit, stated[self.name]) < _NEAR
        return super().restored(optics, fit.holding("geometry"), stated) if is_near else None

    def words(self, optics: Experiment, fit: Fit, stated: Fit) -> str:
        return f"the positions (by {self.moved(fit, stated[self.name]):.2g} points)"

    def moved(self, fit: Fit, stated: Array) -> float:
        """How far they have moved against each other, as a root mean square."""
        return math.sqrt((fit[self.name] - stated)[self.groups >= 0].var(axis=0).sum())


class StoredPositions(Stored):
    """A scan's positions and its origin. x keeps its shape."""

    def applied(self, A: Any, values: dict[str, Any]) -> Any:
        return A.replace(shape=A.signal_shape, **values)
