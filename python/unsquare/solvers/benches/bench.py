"""One item's patterns as the solver sees them, a fit to them, and the passes between the two.

Intensities are in units of their mean, and x is an image even if the signal has other axes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from unsquare._arrays import Array
from unsquare.backends import Backend
from unsquare.channels.detector import Detector
from unsquare.operators import NearField
from unsquare.operators.near_field import EXPOSURE, NO_RESPONSE
from unsquare.solvers.benches import limits
from unsquare.solvers.benches.response import Modulator, Response
from unsquare.solvers.joint import Meter

# What the core sums over each frame: slopes and stiffnesses for the columns of the table, and more.
BY_TABLE, TABLE_STIFFNESS, BY_BACKGROUND, BY_RESPONSE = slice(4), slice(4, 8), 8, slice(9, None)


@dataclass(frozen=True)
class Fit:
    x: Array
    table: Array
    """A row of distance, shifts and exposure for each frame."""
    lit: Array
    """The frames whose exposures have a mean of one."""
    background: float = 0.0
    response: Response | None = None
    learned: frozenset[str] = frozenset()
    """What a descent moves beside x."""
    noise: float = 0.0
    """The variance of the noise on an amplitude, as far as the misfit shows it."""
    smoothness: float = 0.0
    """The weight of the roughness in the loss."""
    plane: float = 0.0
    """How far behind the sample x lies, in wavelengths. The table's distances count from there."""

    @property
    def power(self) -> float:
        """What the exposures and the response have taken over from |x|²."""
        return float(self.table[self.lit, EXPOSURE].mean()) * (
            self.response.power if self.response else 1
        )

    def learning(self, *names: str) -> Self:
        return replace(self, learned=self.learned | {*names})


@dataclass(frozen=True)
class Bench:
    engine: Any
    """The core's, with the masks as they were given."""
    near: NearField | None
    """None for coded diffraction."""
    modulator: Modulator | None
    light: Array
    """Σ |mask|² at each point."""
    whole: Array
    """The intensities, packed, with NaN where there are none."""
    y: Array
    """The same without those that are held out, which a descent fits."""
    saturated: Array | None
    detector: Detector
    real: bool
    backend: Backend
    meter: Meter
    rng: np.random.Generator
    lit: Array
    """For each frame, whether it has light."""
    hot: int = 0
    """How many measurements have been left out as hot pixels."""

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.y == self.y))

    @cached_property
    def held(self) -> Array:
        """Their places in the packed order."""
        places = np.flatnonzero((self.y != self.y) & (self.whole == self.whole))
        return places if self.saturated is None else places[self.saturated[0, places] == 0]

    @property
    def loss(self) -> str:
        return "poisson" if self.detector.shot > limits.FEW_PHOTONS else "amplitude"

    def frames(self, packed: Array) -> Array:
        """In the user's order, and flat unless they are a camera's."""
        values = self.engine.unpack(packed.reshape(1, -1), self.backend.threads)
        return np.asarray(values.reshape(self.near.measurement_shape) if self.near else values)

    def run(
        self,
        fit: Fit,
        out: Array | None = None,
        *,
        slopes: bool = False,
        waves: Array | None = None,
    ) -> tuple[float, Array]:
        """The loss and each frame's sums. ``out`` takes the gradient by x̄."""
        self.meter.spent += 1
        rule = self.backend.gradient_rule(self.loss, self.y, self.saturated)
        engine, weights = self._setting(fit)
        arrays = fit.x.reshape(1, -1), None if out is None else out.reshape(1, -1), fit.table
        losses, sums = engine.gradient(
            rule, *arrays, weights, fit.background, slopes, waves, self.backend.threads
        )
        return float(losses[:, 0].sum()), sums

    def amplitudes(self, fit: Fit) -> Array:
        """The root of the model's light, packed and flat."""
        self.meter.spent += 1
        engine, weights = self._setting(fit)
        arrays = fit.x.reshape(1, -1), fit.table, weights
        return np.asarray(engine.amplitudes(*arrays, fit.background, self.backend.threads)[0])

    def _setting(self, fit: Fit) -> tuple[Any, Any]:
        if fit.response is None:
            return self.engine, NO_RESPONSE
        return fit.response.engine, fit.response.weights.tolist()
