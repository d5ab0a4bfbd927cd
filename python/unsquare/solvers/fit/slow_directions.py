"""A chart for a few changes that involve several unknowns, with a stiffness that is measured."""

import math
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.fit.charts import Chart, whitening
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.gauge import distance
from unsquare.solvers.fit.state import OBJECT, Fit, Slopes
from unsquare.solvers.fit.unknown import Direction

NUDGE = 0.02
"""Of a direction, for the differences that stand for derivatives."""


class SlowChart(Chart):
    """The directions, whitened by their Gauss–Newton matrix on a sample of the data."""

    def __init__(self, experiment: Experiment, fit: Fit, directions: list[Direction]) -> None:
        sample = experiment.sample()
        y = sample.watched.y
        here, valid = sample.predicted(fit), ~np.isnan(y)
        jacobian = np.empty((len(directions), len(y)), y.dtype)
        for row, direction in zip(jacobian, directions, strict=True):
            nudged = {
                name: np.asarray(fit[name] + NUDGE * change) for name, change in direction.items()
            }
            row[:] = (sample.amplitudes(fit.with_values(nudged)) - here) * valid
        share = np.count_nonzero(valid) / experiment.count
        products = np.einsum("ai,bi->ab", jacobian, jacobian).astype(float) / (share * NUDGE**2)
        # Noise alone must not drive a direction beyond its own size.
        self._whitening = whitening(products, fit.noise)
        self._directions, self.size = directions, len(directions)
        self.names = tuple({name: None for direction in directions for name in direction})
        self._backend = experiment.backend

    def move(self, u: Array, values: dict[str, Any]) -> None:
        for weight, direction in zip((self._whitening @ u).tolist(), self._directions, strict=True):
            for name, change in direction.items():
                values[name] = np.asarray(values[name] + weight * change)

    def pull_back(self, u: Array, slopes: Slopes, out: Array) -> float:
        along = [
            sum(self._dot(change, slopes[name]) for name, change in direction.items())
            for direction in self._directions
        ]
        out[:] = np.array(along) @ self._whitening
        return 0

    def _dot(self, change: Array, slope: Array) -> float:
        slope = np.ascontiguousarray(slope, change.dtype)
        return float(self._backend.dots(change.reshape(1, -1), slope.reshape(1, -1))[0])


def counterweight(directions: list[Direction], smoothing: Array) -> Direction:
    """A slope by the instrument's values that cancels the smoothing's along those directions.

    ``smoothing`` is the slope of the roughness by the object. Unopposed, it would shrink a scan
    merely because a smaller image has less of it. The slope is by the value that they name first.
    """
    if not (directions := [direction for direction in directions if OBJECT in direction]):
        return {}
    name, first = next(iter(directions[0].items()))
    pulls = [-complex(np.vdot(direction[OBJECT], smoothing)).real for direction in directions]
    changes = np.array([direction[name].ravel() for direction in directions])
    return {name: np.linalg.lstsq(changes, pulls, rcond=1e-3)[0].reshape(first.shape)}


def slow_error(experiment: Experiment, fit: Fit, negligible: float) -> float:
    """The error that noise gives x along the slow directions, where a rehearsal hardly moves."""
    squared, view = 0.0, experiment.view(fit)
    for unknown in (it for it in experiment.unknowns if it.name in fit.free):
        if not (directions := list(unknown.slow_directions(experiment, fit))):
            continue
        chart, x = SlowChart(experiment, fit, directions), experiment.image(fit)[view]
        for u in math.sqrt(unknown.give * fit.noise) * np.eye(chart.size):
            chart.move(u, values := dict(fit.values))
            moved = fit.with_values(values)
            # Taking out what no data show is slow, and only makes it less.
            if np.linalg.norm(experiment.image(moved)[view] - x) > negligible * np.linalg.norm(x):
                squared += distance(experiment, fit, moved, view) ** 2
    return math.sqrt(squared)
