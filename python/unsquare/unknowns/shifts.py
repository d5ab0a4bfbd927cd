"""How far each pattern of a bench has moved on the camera."""

from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.operators import NearField
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.state import OBJECT, Fit
from unsquare.solvers.fit.stored import Stored
from unsquare.solvers.fit.unknown import Gauge
from unsquare.unknowns.positions import Positions


class Shifts(Positions):
    def __init__(self, groups: Array, A: NearField) -> None:
        super().__init__(groups)
        self._A = A

    def gauge(self, fit: Fit) -> Gauge:
        return Gauge.RAMP

    def restored(self, optics: Experiment, fit: Fit, stated: Fit) -> Fit:
        """A ramp of phase in x moves each pattern in proportion to its distance. So that part of
        the shifts is given to x."""
        space, x, is_free = self._A.propagation, optics.image(fit), self.groups >= 0
        spreads = space.spread(fit["distance"] * space.wavelength)
        # If the first frame is held, x moves to make up for its share.
        first = 0 if is_free.all() or self._A.is_coded else spreads[np.argmin(is_free)]
        levers, moves = (spreads - first)[is_free], (fit[self.name] - stated[self.name])[is_free]
        slopes = np.zeros(2) if optics.real else levers @ moves / (levers @ levers + 1e-30)
        for axis, (n, slope) in enumerate(zip(x.shape, slopes, strict=True)):
            back, ramp = (
                np.expand_dims(np.exp(2j * np.pi * slope * at), 1 - axis)
                for at in (first * np.fft.fftfreq(n), np.arange(n))
            )
            x = np.fft.ifft(np.fft.fft(x, axis=axis) * back, axis=axis) * ramp
        untilted = optics.object_of(np.ascontiguousarray(x, fit[OBJECT].dtype), fit)
        return fit.holding(self.name).with_values({OBJECT: untilted, self.name: stated[self.name]})

    def words(self, optics: Experiment, fit: Fit, stated: Fit) -> str:
        longest = np.hypot(*(fit[self.name] - stated[self.name]).T).max()
        return f"the patterns' shifts (by up to {longest:.2g} points)"


class StoredPlaces(Stored):
    """The distances and the shifts of a bench's patterns."""

    def applied(self, A: Any, values: dict[str, Any]) -> Any:
        return A.placed(values["distances"], values["shifts"])
