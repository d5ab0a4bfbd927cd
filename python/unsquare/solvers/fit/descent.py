"""L-BFGS on the object and the instrument together, in the coordinates of their charts."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from unsquare._arrays import Array
from unsquare.operators.gram import Gram, Identity
from unsquare.solvers.fit import limits
from unsquare.solvers.fit.charts import DIM, Anchor, Chart, ImageChart, Waves
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.slow_directions import SlowChart, counterweight
from unsquare.solvers.fit.state import OBJECT, Fit
from unsquare.solvers.fit.unknown import Direction
from unsquare.solvers.methods.lbfgs import lbfgs


class Objective:
    """The loss around a fit, as `lbfgs` wants it."""

    delta = 1.0
    count = np.ones(1)
    gram: Gram = Identity()

    def __init__(self, experiment: Experiment, fit: Fit, anchor: Anchor | None = None) -> None:
        self.backend, self.budget = experiment.backend, experiment.budget
        self._origin, self._real, self._evaluate = fit, experiment.real, experiment.evaluator(fit)
        self._penalty = experiment.smoothing.penalty(experiment, fit) if fit.smoothness else None
        added = (anchor.pull if anchor else 0) + (self._penalty.stiffness if self._penalty else 0)
        free = [unknown for unknown in experiment.unknowns if unknown.name in fit.free]
        self.charts = [_object_chart(experiment, fit, anchor, added)]
        self.charts += [chart for unknown in free for chart in unknown.charts(experiment, fit)]
        slow = [each for it in free if (each := list(it.slow_directions(experiment, fit)))]
        self._counterweights: Direction = {}
        if slow:
            self.charts.append(SlowChart(experiment, fit, [d for each in slow for d in each]))
        if slow and self._penalty:
            self._penalty.charge(fit, smoothing := np.zeros_like(fit[OBJECT]))
            for directions in slow:
                self._counterweights |= counterweight(directions, smoothing)
        self._names = {name for chart in self.charts for name in chart.names}
        ends = np.cumsum([chart.size for chart in self.charts]).tolist()
        self._parts = [slice(end - c.size, end) for c, end in zip(self.charts, ends, strict=True)]
        self.size = ends[-1]
        self.latest, self.data_loss = fit, 0.0
        """The last fit that was evaluated, and its loss without any penalty."""

    def moved(self, u: Array) -> Fit:
        values = dict(self._origin.values)
        for chart, part in zip(self.charts, self._parts, strict=True):
            chart.move(u[0, part], values)
        return replace(self._origin, values=values)

    def gradient(self, at: Array, out: Array, loss_name: str = "") -> Array:
        self.latest = fit = self.moved(at)
        self.data_loss, slopes = self._evaluate(fit, self._names)
        loss = self.data_loss + (self._penalty.charge(fit, slopes[OBJECT]) if self._penalty else 0)
        for name, slope in self._counterweights.items():
            loss += 2 * float(np.sum(slope * (fit[name] - self._origin[name])))
            slopes = {**slopes, name: slopes[name] + slope}
        if self._real:
            slopes[OBJECT].imag = 0
        for chart, part in zip(self.charts, self._parts, strict=True):
            loss += chart.pull_back(at[0, part], slopes, out[0, part])
        return np.array([[loss]])


def _object_chart(experiment: Experiment, fit: Fit, anchor: Anchor | None, added: float) -> Chart:
    """``added`` is the priors' stiffness. Where the data's is infinite, the object is held."""
    stiffness, image = experiment.stiffness(fit, OBJECT), fit[OBJECT]
    most = float(stiffness.max(where=np.isfinite(stiffness), initial=1e-30))
    scales = (stiffness + max(DIM * most, added)) ** -0.5
    # An anchor holds a slow phase as it holds the rest.
    waves = Waves.none(image) if anchor or experiment.real else experiment.slow_waves(fit)
    return ImageChart(OBJECT, image, scales, waves, anchor, experiment.backend)


@dataclass(frozen=True)
class Descent:
    fit: Fit
    loss: float
    fall: float
    """What its last few steps have taken off the loss."""
    settled: bool


def descend(
    experiment: Experiment,
    fit: Fit,
    steps: int,
    least_fall: float = 0,
    anchor: Anchor | None = None,
) -> Descent:
    """For so many steps, or until a few gain no more than ``least_fall``: then it has settled."""
    budget = experiment.budget
    if not budget.allows(limits.PATIENCE):
        return Descent(fit, fit.noise * experiment.count, 0, False)
    objective = Objective(experiment, fit, anchor)
    u = experiment.backend.zeros(1, objective.size, experiment.A.real_dtype)
    recent, settled, data_loss = deque[float](maxlen=limits.PATIENCE + 1), True, 0.0
    for step, loss in enumerate(lbfgs(objective, u, least_promise=limits.HOPELESS * least_fall)):
        if not recent or loss < recent[-1]:  # Or else the search along a line has failed.
            fit, data_loss = objective.latest, objective.data_loss
        recent.append(loss)
        budget.show(fit)
        if step >= limits.PATIENCE and recent[0] - loss <= least_fall:
            break
        if step >= steps or not budget.allows(2):
            settled = False
            break
    return Descent(fit, data_loss, recent[0] - recent[-1], settled)
