"""Total variation, which charges an object for its slopes but spares its edges."""

import math
from collections.abc import Callable

import numpy as np

from unsquare._arrays import Array
from unsquare.backends import cpu
from unsquare.optics.windows import WindowOptics
from unsquare.solvers.fit.smoothing import Penalty, Smoothing
from unsquare.solvers.fit.state import OBJECT, Fit

_KNEE = 0.04
"""Of the usual modulus of x. Gentler slopes are smoothed as a parabola would."""
_FACTOR, _POWER = 0.12, 0.38
"""The weight is a · gain · (photons a point)^b. In simulations that the mixture finishes, half of
it does as well, and four times as much leaves a quarter more error."""


class TotalVariation(Smoothing[WindowOptics]):
    def __init__(self, *, is_of_canvas: bool) -> None:
        """``is_of_canvas`` says that the canvas is the picture, and not its spectrum."""
        self._is_of_canvas = is_of_canvas

    def weight(self, optics: WindowOptics, fit: Fit, stages: int, *, settled: bool) -> float:
        is_unknown = fit.noise == optics.detector.spread  # No descent has shown it yet.
        if is_unknown or not optics.counts_photons(fit):
            return 0
        gain, points = optics.gain(fit), int(np.count_nonzero(optics.view(fit)))
        weight = _FACTOR * gain * float(min(optics.count / gain / points, 1e6) ** _POWER)
        is_slight = stages and fit.smoothness / 1.3 < weight < 1.3 * fit.smoothness
        return fit.smoothness if is_slight else weight

    def penalty(self, optics: WindowOptics, fit: Fit) -> Penalty:
        size = math.sqrt(np.mean(np.abs(optics.image(fit)[optics.view(fit)]) ** 2)) + 1e-20
        weight, knee, threads = fit.smoothness / size, _KNEE * size, optics.backend.threads

        def of_canvas(near: Fit, slope: Array) -> float:
            return weight * cpu.variation(near[OBJECT], knee, weight, slope, threads)

        def of_image(near: Fit, slope: Array) -> float:
            image = np.ascontiguousarray(optics.image(near))
            variation = cpu.variation(
                image, knee, weight, gradient := np.zeros_like(image), threads
            )
            slope += optics.object_of(gradient, fit)
            return weight * variation

        charge: Callable[[Fit, Array], float] = of_canvas if self._is_of_canvas else of_image
        return Penalty(weight / knee / 2, charge)
