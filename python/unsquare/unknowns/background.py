"""A flat level of stray light on every frame."""

import numpy as np

from unsquare.solvers.fit.charts import Chart, Linear
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.state import Fit, Slopes
from unsquare.solvers.fit.unknown import Promise, Unknown


class Background(Unknown[Experiment]):
    name = "background"

    def __init__(self, guess: float = 0) -> None:
        """``guess`` is where it starts. In the dark, it is far stiffer at zero than above."""
        self._guess = guess

    def charts(self, optics: Experiment, fit: Fit) -> list[Chart]:
        scale = (float(optics.stiffness(fit, self.name)) + 1e-30) ** -0.5
        return [
            Linear(
                self.name,
                1,
                lambda u: float(u[0]) * scale,
                lambda slope: np.array([slope * scale]),
                lambda level, change: max(level + change, 0),
            )
        ]

    def promise(self, optics: Experiment, fit: Fit, slopes: Slopes) -> Promise:
        """It cannot be negative."""
        return super().promise(optics, fit, {self.name: min(slopes[self.name], 0)})

    def freed(self, optics: Experiment, fit: Fit, slopes: Slopes) -> Fit:
        return fit.freeing(self.name).with_values({self.name: self._guess})

    def words(self, optics: Experiment, fit: Fit, stated: Fit) -> str:
        return "a background"
