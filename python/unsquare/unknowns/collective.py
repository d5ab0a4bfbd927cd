"""A change to all of a scan's frames together, which x follows, so that the data hardly show it."""

import math

import numpy as np

from unsquare.optics.windows import WindowOptics
from unsquare.solvers.fit.gauge import distance
from unsquare.solvers.fit.limits import SLIGHT
from unsquare.solvers.fit.slow_directions import SlowChart
from unsquare.solvers.fit.state import Fit, Slopes
from unsquare.solvers.fit.unknown import Promise, Unknown

_LEAST = 2e-3
"""Of x. Large scans and unfinished fits to exact data score well for smaller changes, wrongly."""


class Collective(Unknown[WindowOptics]):
    """It has only slow directions."""

    give = 3  # On right positions, a scan's four linear maps score 1.3 variances, and not 4.

    def review(self, fit: Fit) -> tuple[str, ...]:
        return () if self.name in fit.free else (self.moves, "probe")

    def promise(self, optics: WindowOptics, fit: Fit, slopes: Slopes) -> Promise:
        directions = list(self.slow_directions(optics, fit))
        chart, values = SlowChart(optics, fit, directions), dict(fit.values)
        gradient = chart.gradient(slopes)
        chart.move(-self.give * gradient, values)
        moved, view = fit.with_values(values), optics.view(fit)
        by_noise = math.sqrt(2 * fit.noise / (optics.usual_light(fit) + 1e-30))
        size = math.sqrt(np.mean(np.abs(optics.image(fit)[view]) ** 2))
        matters = distance(optics, fit, moved, view) > max(SLIGHT * by_noise / size, _LEAST)
        return Promise(self.give * float(gradient @ gradient) if matters else 0, chart.size)

    def restored(self, optics: WindowOptics, fit: Fit, stated: Fit) -> Fit | None:
        return None
