"""Priors that treat each point of the signal by itself."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, numeric
from unsquare._options import as_flag, as_number
from unsquare.backends import column
from unsquare.priors.base import Denoiser, Prior, Signals
from unsquare.priors.spectrum import LearnedSpectrum


class Support(Prior):
    """x is zero where ``support`` is false. With ``nonnegative`` it is real and ≥ 0 elsewhere."""

    confining = True

    def __init__(self, support: ArrayLike, *, nonnegative: bool = False) -> None:
        self.support = numeric(support, "support") != 0
        if not self.support.any():
            raise ValueError("expected a support with at least one true point")
        self.real = as_flag(nonnegative, "nonnegative")

    def _inside(self, signals: Signals) -> Array:
        if self.support.shape not in (signals.shape, ()):
            raise ValueError(
                f"expected a support of shape {signals.shape}, but got {self.support.shape}"
            )
        return np.broadcast_to(self.support, signals.shape).ravel()

    def denoiser(self, signals: Signals, units: Array) -> Denoiser:
        inside = self._inside(signals)

        def denoise(noisy: Array, variance: Array, out: Array, items: Array) -> Array:
            # The likeliest x under a Gaussian of the known power and the mean that is seen.
            total, count = 1 / inside.mean(), np.count_nonzero(inside)
            mean = noisy[:, inside].mean(axis=1, keepdims=True)
            mean *= column(total / (total + variance / count), out)
            power = np.maximum(total - np.abs(mean[:, 0]) ** 2, 0.05 * total)
            gain = power / (power + variance)
            out[:] = inside * (mean + column(gain, out) * (noisy - mean))
            if self.real:
                # Intensities cannot show the sign of x, so the iterate may have either.
                out *= out * mean.real > 0
            return np.asarray(gain * np.count_nonzero(out, axis=1) / out.shape[1])

        return denoise

    def subspace(self, signals: Signals) -> Callable[[Array], Array] | None:
        inside = self._inside(signals)
        return lambda x: x * inside


class NonNegative(Support):
    """x is real and not negative."""

    def __init__(self) -> None:
        super().__init__(True, nonnegative=True)

    def subspace(self, signals: Signals) -> Callable[[Array], Array] | None:
        return LearnedSpectrum().subspace(signals) if len(signals.shape) <= 3 else None


@dataclass(frozen=True)
class Sparse(Prior):
    """Each point is Gaussian with probability ``fraction``, and otherwise zero.

    The fraction is learned unless it is given.
    """

    fraction: float | None = None
    scale_free = True
    damping = 0.5

    def __post_init__(self) -> None:
        if self.fraction is not None and not 0 < as_number(self.fraction, "fraction") < 1:
            raise ValueError(f"expected a fraction between 0 and 1, but got {self.fraction}")

    def denoiser(self, signals: Signals, units: Array) -> Denoiser:
        fractions = np.full(len(units), self.fraction or 0.3, float)
        half_beta = 0.5 if signals.real else 1.0

        def denoise(noisy: Array, variance: Array, out: Array, items: Array) -> Array:
            fraction = fractions[items]
            gain = 1 / (1 + fraction * variance)  # The nonzero points have variance 1 / fraction.
            evidence = np.abs(noisy) ** 2 * column(gain / variance, out)
            odds = np.log(fraction / (1 - fraction)) + half_beta * np.log(
                fraction * variance * gain
            )
            chance = 0.5 + 0.5 * np.tanh(0.5 * (column(odds, out) + half_beta * evidence))
            np.multiply(noisy, chance * column(gain, out), out=out)
            if self.fraction is None:
                fractions[items] = np.clip(chance.mean(axis=1), 1 / out.shape[1], 0.999)
            return np.asarray(gain * (chance * (1 + (1 - chance) * evidence)).mean(axis=1))

        return denoise
