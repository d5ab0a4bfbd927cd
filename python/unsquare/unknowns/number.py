"""A few numbers of a user's own instrument, such as a defocus or some aberrations."""

from collections.abc import Iterator

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.slow_directions import SlowChart
from unsquare.solvers.fit.state import Fit, Slopes
from unsquare.solvers.fit.unknown import Direction, Promise, Unknown


class Numbers(Unknown[Experiment]):
    """Nothing is known of their stiffness, so it is measured."""

    def __init__(self, name: str, sizes: Array) -> None:
        """``sizes`` has for each number a change that would be no surprise."""
        self.name, self._sizes = name, sizes

    def slow_directions(self, optics: Experiment, fit: Fit) -> Iterator[Direction]:
        return ({self.name: row.reshape(self._sizes.shape)} for row in np.diag(self._sizes.ravel()))

    def promise(self, optics: Experiment, fit: Fit, slopes: Slopes) -> Promise:
        gradient = SlowChart(optics, fit, list(self.slow_directions(optics, fit))).gradient(slopes)
        return Promise(float(gradient @ gradient), len(gradient))
