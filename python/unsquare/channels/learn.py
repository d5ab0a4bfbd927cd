"""The noise of a block's items: as the user states it, or as their values betray it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unsquare._arrays import Array
from unsquare.channels.base import Channel
from unsquare.channels.gaussian import GaussianNoise
from unsquare.channels.noiseless import Noiseless
from unsquare.channels.poisson import PoissonNoise

_SAMPLE = 2048


@dataclass(frozen=True)
class Noise:
    """What message passing assumes: a kind of channel, with each item's level relative to E|z|²."""

    kind: type[Channel]
    level: Array
    stated: Channel | None = None

    @classmethod
    def given(cls, channel: Channel, mean: Array) -> Self:
        # A subclass may have changed the likelihood, so it does not inherit a rule.
        kind = type(channel) if type(channel) in NATIVE else Channel
        return cls(kind, kind.relative_level(channel, mean), channel)

    @property
    def is_native(self) -> bool:
        """Whether the core has its posterior. If not, y need not even be an intensity."""
        return self.kind in NATIVE

    def posterior(
        self, y: Array, moduli: Array, variances: Array, means: Array, *, real: bool
    ) -> tuple[Array, Array]:
        """Under the stated channel, in units of each row's mean: |E[z | y]| where y is a number,
        and each row's sum of how far the variance fell."""
        assert self.stated is not None
        found, falls = np.empty_like(y), np.empty(len(y))
        for row, (variance, mean) in enumerate(zip(variances, means, strict=True)):
            valid, unit = ~np.isnan(y[row]), np.sqrt(mean)
            modulus, left = self.stated.posterior(
                y[row, valid] * mean, moduli[row, valid] * unit, variance * mean, real=real
            )
            found[row, valid], falls[row] = modulus / unit, np.sum(variance - left / mean)
        return found, falls

    def subset(self, rows: Array) -> Self:
        return replace(self, level=self.level[rows])


NATIVE = (Noiseless, GaussianNoise, PoissonNoise)


def learned_noise(y: Array, real_field: bool) -> list[tuple[Array, Noise]]:
    """Group rows of y / E|z|² by their noise: each group's rows, and its noise.

    Negative values show Gaussian noise, and many zeros below a smallest step show single photons.
    Any other noise is near enough Gaussian on the amplitudes, and G-VAMP learns that as it goes.
    """
    found = [
        _noise_of(row[~np.isnan(row)], real_field) if lowest <= 0 else (Noiseless, 0.0)
        for row, lowest in zip(y, np.fmin.reduce(y, axis=1), strict=True)
    ]
    levels = np.array([level for _, level in found])
    groups = {kind: np.flatnonzero([it is kind for it, _ in found]) for kind in NATIVE}
    return [(rows, Noise(kind, levels[rows])) for kind, rows in groups.items() if len(rows)]


def _noise_of(y: Array, real_field: bool) -> tuple[type[Channel], float]:
    if (sigma := read_noise(y)) > 1e-5:
        # At a few photons the shot noise is the larger, and shows as variance beyond speckle's.
        beyond = float(y.var()) - (2 if real_field else 1) * (1 + 10 / len(y) ** 0.5)
        return GaussianNoise, max(sigma, beyond**0.5 if 0.1 < beyond < 30 else 0)
    gain = float(np.min(y, where=y > 0, initial=np.inf))
    # Speckle of N photons is dark one time in N + 1; rounding to a step of 1/N, half as often.
    if gain > 0.01 and np.mean(y == 0) > 0.75 * gain / (1 + gain) and counting_step(y) > 0:
        return PoissonNoise, gain
    return Noiseless, 0.0


def read_noise(y: Array) -> float:
    """Where the density of |z|² is flat across the noise, negative values have a median of −σ/2."""
    negative = y[y < 0]
    return -2 * float(np.median(negative)) if len(negative) >= 8 else 0.0


def counting_step(y: Array) -> float:
    """The step of which values differ by whole multiples, or zero if they are not so."""
    values = np.sort(y[:: max(1, len(y) // _SAMPLE) | 1]).astype(float)
    gaps = np.diff(values)
    rounding = 8 * np.finfo(np.float32).eps * np.abs(values[1:])
    distinct = gaps > rounding
    if not distinct.any():
        return 0.0
    step = gaps[distinct].min()
    near = gaps[gaps < 8.5 * step] / step
    whole = np.abs(near - np.round(near)) < 0.1
    return float(step) if len(near) >= 8 and whole.mean() > 0.9 else 0.0
