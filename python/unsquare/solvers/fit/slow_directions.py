"""A chart for a few changes that involve several unknowns, with a stiffness that is measured."""

from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.fit.charts import Chart
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.state import Fit, Slopes
from unsquare.solvers.fit.unknown import Direction, Promise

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
        values, vectors = np.linalg.eigh(products)
        # Noise alone must not drive a direction beyond its own size.
        self._whitening = vectors / np.sqrt(
            np.maximum(values, 0) + fit.noise + 1e-6 * values[-1] + 1e-30
        )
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
        return float(self._backend.dots(change.reshape(1, -1), slope.reshape(1, -1))[0])


def slow_promise(
    experiment: Experiment, fit: Fit, directions: list[Direction], slopes: Slopes
) -> Promise:
    """The score test for those directions."""
    chart = SlowChart(experiment, fit, directions)
    chart.pull_back(np.zeros(chart.size), slopes, gradient := np.empty(chart.size))
    return Promise(float(gradient @ gradient), chart.size)
