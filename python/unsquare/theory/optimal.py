"""The best pre-processing functions for any channel."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array
from unsquare._options import as_number
from unsquare.channels import Channel, Noiseless, PoissonNoise
from unsquare.theory.law import Law
from unsquare.theory.model import build_model

_KNOTS = 4096


@dataclass(frozen=True)
class OptimalPreprocess:
    """T_θ = max((m − 1) / (m − 1 + θ), floor), with m = E[|z|² | y] / E|z|², of y / mean(y)."""

    law: Law
    theta: float
    floor: float

    def __call__(self, y: ArrayLike) -> Array:
        return self.of_intensity(self._expected_intensity(np.asarray(y, float) * self.law.unit))

    def of_intensity(self, m: Array) -> Array:
        with np.errstate(divide="ignore"):
            weights: Array = np.maximum(1 - self.theta / (m + (self.theta - 1)), self.floor)
        return weights

    @property
    def supremum(self) -> float:
        """One, unless the channel saturates and so bounds m."""
        largest = self.law.rule.m.max()
        return 1.0 if largest > 30 else float(self.of_intensity(largest))

    def _expected_intensity(self, y: Array) -> Array:
        law = self.law
        if isinstance(law.channel, Noiseless | PoissonNoise):  # These have closed forms.
            m = law.channel.expected_intensity(y, law.intensity, real=law.beta == 1)
            return np.maximum(m, 0) / law.intensity
        # The sample mean is not quite the true one, which moves discrete values off their grid.
        y = law.support.nearest(y)
        knots = np.unique(y)
        if len(knots) > _KNOTS:
            by_rank = knots[np.linspace(0, len(knots) - 1, _KNOTS // 2).astype(int)]
            by_value = np.searchsorted(knots, np.linspace(knots[0], knots[-1], _KNOTS // 2))
            knots = np.union1d(by_rank, knots[by_value])
        return np.interp(y, knots, law.amplitudes(knots).expected_intensity)


def optimal_preprocess(
    channel: Channel | None = None,
    delta: float | None = None,
    *,
    field: str = "complex",
    mean_intensity: float = 1.0,
    floor: float = -40.0,
) -> OptimalPreprocess:
    """T* = 1 − 1/m(y), or given ``delta``, T*_δ: equations (23) and (22) of Mondelli and Montanari.

    Both reach the spectral threshold, and T* has the larger overlap. Pass the result to
    `spectral` or `predicted_overlap`. T* can be unbounded below, hence ``floor``.
    """
    model = build_model(channel, field, mean_intensity=mean_intensity)
    threshold = model.law.gaussian_threshold
    if math.isinf(threshold):
        raise ValueError("no preprocess works for this channel: its spectral threshold is infinite")
    if not (floor := as_number(floor, "floor")) < 1:
        raise ValueError(f"expected a floor below one, but got {floor}")
    if delta is None:
        return OptimalPreprocess(model.law, 1.0, floor)
    if (stacked := model.stacked(delta)).ndim > 0:
        raise ValueError("expected a single delta: each has a preprocess of its own")
    ratio = float(stacked) / threshold
    if ratio <= 1:
        raise ValueError(
            f"expected a delta above the threshold {model.unstacked(threshold):g}, but got {delta}"
        )
    return OptimalPreprocess(model.law, math.sqrt(ratio), floor)
