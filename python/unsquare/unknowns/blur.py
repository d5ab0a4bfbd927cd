"""How a camera spreads each pixel's light, and how far its readings fall short in bright light."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.optics.pixels import Pixels
from unsquare.optics.sensor import BLUR, NONLINEARITY
from unsquare.solvers.fit.charts import Chart, Linear, whitening
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.state import Fit, Slopes
from unsquare.solvers.fit.stored import Stored
from unsquare.solvers.fit.unknown import Promise
from unsquare.unknowns.flaw import CameraFlaw


class _SensorNumbers(CameraFlaw):
    """The first of them leads, and no camera has less than none of it."""

    @abstractmethod
    def _change(self, pixels: Pixels, number: int) -> Array:
        """The light's derivative by one of them."""

    def charts(self, optics: Experiment, fit: Fit) -> list[Chart]:
        pixels, count = Pixels.of(optics, fit), len(fit[self.name])
        changes = np.array([self._change(pixels, number) for number in range(count)])
        steps = whitening(pixels.stiffness(changes))
        return [Linear(self.name, count, steps.dot, steps.T.dot, self._moved)]

    def promise(self, optics: Experiment, fit: Fit, slopes: Slopes) -> Promise:
        pixels = Pixels.of(optics, fit)
        change, signs = self._change(pixels, 0), (1, -1) if fit[self.name].any() else (1,)
        return pixels.promise(max(pixels.gain_by_adding(sign * change) for sign in signs), 1)

    def restored(self, optics: Experiment, fit: Fit, stated: Fit) -> Fit | None:
        return None if fit[self.name].any() or stated[self.name].any() else fit.holding(self.name)

    def _moved(self, value: Array, change: Array) -> Array:
        return np.asarray((value + change) * (value[0] + change[0] > 0))


class Blur(_SensorNumbers):
    name = BLUR

    def words(self, optics: Experiment, fit: Fit, stated: Fit) -> str:
        variance = 2 * fit[BLUR] @ np.arange(1, 4) ** 2
        return f"a blur of the frames ({math.sqrt(max(variance, 0)):.2f} pixels)"

    def _change(self, pixels: Pixels, number: int) -> Array:
        return pixels.laplacian(number + 1)


class Nonlinearity(_SensorNumbers):
    name = NONLINEARITY

    def words(self, optics: Experiment, fit: Fit, stated: Fit) -> str:
        lost = float(fit[NONLINEARITY][0] * optics.predicted(fit).max() ** 2)
        return f"the camera's response ({lost:.0%} low at its brightest)"

    def _change(self, pixels: Pixels, number: int) -> Array:
        return -(pixels.light() ** 2)


class StoredBlur(Stored):
    def blank(self, A: Any) -> dict[str, Any]:
        return {"blur": np.full(3, np.nan)}

    def read(self, A: Any) -> dict[str, Any]:
        return self.blank(A) if A.blur is None else super().read(A)

    def applied(self, A: Any, values: dict[str, Any]) -> Any:
        return A.seen_through(**values)
