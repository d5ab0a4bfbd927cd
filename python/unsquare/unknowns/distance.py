"""How far each pattern of a bench lies behind the sample."""

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.fit.charts import Chart, grouped
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.state import Fit
from unsquare.solvers.fit.unknown import Unknown


class Distance(Unknown[Experiment]):
    name = "distance"

    def __init__(self, groups: Array) -> None:
        """Patterns of one group share a distance, and those of group −1 are held."""
        self.groups = groups

    def charts(self, optics: Experiment, fit: Fit) -> list[Chart]:
        return [grouped(self.name, self.groups, optics.stiffness(fit, self.name))]

    def words(self, optics: Experiment, fit: Fit, stated: Fit) -> str:
        return f"the distances (by up to {percent(largest_change(fit, stated[self.name]))})"


def largest_change(fit: Fit, stated: Array) -> float:
    """The most that a distance has changed, as a share of the longest."""
    return float(np.abs(fit["distance"] - stated).max() / (np.abs(stated).max() + 1e-30))


def percent(share: float) -> str:
    return f"{100 * share:.0f}%" if share >= 0.995 else f"{100 * share:.2g}%"
