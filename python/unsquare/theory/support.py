"""The values that a channel's y can take."""

import math
from typing import NamedTuple

import numpy as np

from unsquare._arrays import Array
from unsquare.channels import Channel, GaussianNoise, Noiseless, PoissonNoise


class Support(NamedTuple):
    """Every y from low to high, or with a step, only those that many apart.

    Quadrature runs over a coordinate: the number of steps, or else ±√|y|, in which the density of
    a real field's intensity has no pole.
    """

    low: float = -math.inf
    high: float = math.inf
    step: float = 0.0

    @property
    def origin(self) -> float:
        return next((end for end in (self.low, self.high) if math.isfinite(end)), 0.0)

    def value(self, coordinate: Array) -> Array:
        y: Array = (
            self.origin + self.step * coordinate if self.step else coordinate * np.abs(coordinate)
        )
        return y

    def jacobian(self, coordinate: Array) -> Array:
        return np.ones_like(coordinate) if self.step else 2 * np.abs(coordinate)

    def coordinate(self, y: Array) -> Array:
        """The coordinate of the nearest possible value."""
        y = np.clip(y, self.low, self.high)
        coordinate: Array = (
            np.round((y - self.origin) / self.step) if self.step else np.sign(y) * np.sqrt(abs(y))
        )
        return coordinate

    def nearest(self, y: Array) -> Array:
        return self.value(self.coordinate(y))


def candidate_supports(channel: Channel, intensity: float, beta: int) -> list[Support]:
    """The supports to try in turn; the right one is that on which the likelihood sums to one."""
    declared = getattr(channel, "support", None)
    if declared is not None:
        support = Support(*declared)
        if not (support.low < support.high and 0 <= support.step < math.inf):
            raise ValueError(f"expected a support (low, high[, step]), but got {declared}")
        return [support]
    if isinstance(channel, PoissonNoise):
        return [Support(0.0, step=channel.gain)]
    if isinstance(channel, Noiseless):
        return [Support(0.0)]
    if isinstance(channel, GaussianNoise):
        return [Support()]
    continuous, integers = [Support(), Support(0.0)], [Support(0.0, step=1.0), Support(step=1.0)]
    count = 2**14
    amplitudes = np.sqrt(intensity * np.random.default_rng(0).chisquare(beta, count) / beta)
    try:
        values = np.unique(channel.sample(amplitudes, np.random.default_rng(1))).astype(float)
    except NotImplementedError:
        return continuous + integers
    if len(values) == count:
        return continuous
    step = float(np.diff(values).min()) if len(values) > 1 else 1.0
    steps = (values - values[0]) / step
    if steps[-1] > 1e9 or not np.allclose(steps, np.round(steps), rtol=0, atol=1e-3):
        return continuous
    low, high = float(values[0]), float(values[-1])
    far_below = low - step * math.ceil(steps[-1] + 10)
    return [Support(low, step=step), Support(far_below, step=step), Support(low, high, step)]
