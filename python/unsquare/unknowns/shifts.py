"""How far each pattern of a bench has moved on the camera."""

from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.operators import NearField
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.state import OBJECT, Fit
from unsquare.solvers.fit.stored import Stored
from unsquare.solvers.fit.unknown import Convention, Gauge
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
        is_free = self.groups >= 0
        levers, moves = self._levers(fit)[1][is_free], (fit[self.name] - stated[self.name])[is_free]
        slopes = np.zeros(2) if optics.real else levers @ moves / (levers @ levers + 1e-30)
        tilted = self._tilted(optics, fit, slopes)
        return tilted.holding(self.name).with_values({self.name: stated[self.name]})

    def by_convention(self, optics: Experiment, fit: Fit) -> Convention:
        """With no ramp in x. A grid that is all in view allows only whole turns, and finds none."""
        if optics.real or (view := optics.view(fit)).all():
            return Convention(fit)
        x = optics.image(fit) * view
        steps = np.sum(x[1:] * x[:-1].conj()), np.sum(x[:, 1:] * x[:, :-1].conj())
        return Convention(self._tilted(optics, fit, -np.angle(steps) / (2 * np.pi)))

    def _levers(self, fit: Fit) -> tuple[float, Array]:
        """How far a unit ramp moves x, which makes up for a held first frame; and each pattern."""
        space, is_free = self._A.propagation, self.groups >= 0
        spreads = space.spread(fit["distance"] * space.wavelength)
        first = 0 if is_free.all() or self._A.is_coded else spreads[np.argmin(is_free)]
        return first, spreads - first

    def _tilted(self, optics: Experiment, fit: Fit, slopes: Array) -> Fit:
        """The same patterns, from an x whose phase gains so many turns for each point."""
        x, (first, levers) = optics.image(fit), self._levers(fit)
        for axis, (n, slope) in enumerate(zip(x.shape, slopes, strict=True)):
            back, ramp = (
                np.expand_dims(np.exp(2j * np.pi * slope * at), 1 - axis)
                for at in (first * np.fft.fftfreq(n), np.arange(n))
            )
            x = np.fft.ifft(np.fft.fft(x, axis=axis) * back, axis=axis) * ramp
        tilted = optics.object_of(np.ascontiguousarray(x, fit[OBJECT].dtype), fit)
        return fit.with_values(
            {OBJECT: tilted, self.name: fit[self.name] - np.outer(levers, slopes)}
        )

    def words(self, optics: Experiment, fit: Fit, stated: Fit) -> str:
        longest = np.hypot(*(fit[self.name] - stated[self.name]).T).max()
        return f"the patterns' shifts (by up to {longest:.2g} points)"


class StoredPlaces(Stored):
    """The distances and the shifts of a bench's patterns."""

    def applied(self, A: Any, values: dict[str, Any]) -> Any:
        return A.placed(values["distances"], values["shifts"])
