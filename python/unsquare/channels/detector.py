"""The noise that a detector is known to have, to hold a misfit against."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from unsquare._arrays import Array
from unsquare._statistics import sample_step
from unsquare.channels.base import Channel
from unsquare.channels.camera import CameraNoise
from unsquare.channels.gaussian import GaussianNoise
from unsquare.channels.learn import counting_step, is_clipped, read_noise, scattered_step
from unsquare.channels.noiseless import Noiseless
from unsquare.channels.poisson import PoissonNoise
from unsquare.channels.shot import ShotNoise

_SAMPLE = 2**15
# The intensities of speckle, on a scale that resolves the dark ones, and their probabilities.
_EDGES = np.geomspace(1e-7, 20, 64)
_SPECKLE, _CHANCES = np.sqrt(_EDGES[1:] * _EDGES[:-1]), -np.diff(np.exp(-_EDGES))
# Ten photons, in variances of an amplitude. Below that, a fit to the amplitudes is biased.
BRIGHT = 40
# The most that one photon adds, in steps of the values or in read noises, even with an EMCCD.
_MOST_GAIN = 100


@dataclass(frozen=True)
class Detector:
    """One item's Var y = shot · |z|² + read², in units of E|z|²."""

    shot: float
    read: float
    known: bool
    """Whether that is all the noise. If not, only a fit can show how much there is."""
    spread: float
    """The variance of √y itself, which any fit must improve on."""

    @classmethod
    def of(cls, y: Array, mean: float, stated: Channel | None, *, corrected: bool) -> Self:
        """``corrected`` says that a background or exposures have been taken out of y."""
        sample = y[:: sample_step(len(y), _SAMPLE)]
        measured = sample[~np.isnan(sample)]
        y = measured if len(measured) > 0 else y[~np.isnan(y)]
        step = counting_step(y) or scattered_step(y)
        read, dark = read_noise(y), np.count_nonzero(y <= 0)
        spread = float(np.sqrt(np.maximum(y, 0)).var())
        is_counted = type(stated) is PoissonNoise  # Then zeros are no sign of clipping.
        if not (read or is_counted) and is_clipped(y, step) and dark < len(y) / 10:
            # The pile at zero is as high as the next 0.8 σ of values.
            read = float(np.partition(y, 2 * dark)[2 * dark]) / 0.8
        if type(stated) is Noiseless:
            return cls(0, 0, True, spread)
        if type(stated) is GaussianNoise:  # A camera's levels have shot noise as well.
            return cls(0, stated.sigma / mean, not (corrected or step), spread)
        if type(stated) is PoissonNoise:
            return cls(stated.gain / mean, read, bool(read) or not corrected, spread)
        if type(stated) is ShotNoise:
            return cls(stated.gain / mean, 0, True, spread)
        if type(stated) is CameraNoise:
            return cls(stated.gain / mean, stated.sigma / mean, True, spread)
        # Only dark values tell counts, or exact intensities, from a camera's levels of any gain.
        shown = y.min() >= 0 and np.count_nonzero(y < 0.02) >= min(16, len(y) / 200)
        plain = stated is None and shown and not (corrected or read)
        return cls(step, read, bool(plain and (step or not dark)), spread)

    @property
    def is_evident(self) -> bool:
        return bool(self.shot or self.read)

    def without(self, *, shot: bool, read: bool) -> Self:
        if not (shot or read):
            return self
        return replace(self, shot=0 if shot else self.shot, read=0 if read else self.read)

    def amplitude_variance(self, intensity: Array) -> Array:
        """E(√y − |z|)², from fits that are good to a fifth."""
        photons = intensity / (self.shot or 1)
        shot = self.shot * (-np.expm1(-5 * photons) / 4 + 0.55 * photons * np.exp(-photons))
        sigmas = intensity / (self.read or 1)
        read = self.read * (0.27 / (sigmas**4 + 0.6) ** 0.25 + 0.1 * np.exp(-40 * sigmas))
        return np.asarray(shot + read)

    def amplitude_bias(self, intensity: Array) -> Array:
        """|E√y − |z||. In the dark, shot noise lowers √y and read noise lifts it."""
        lifted = 0.41 * math.sqrt(self.read) * np.exp(-intensity / (self.read + 1e-30))
        lowered = np.sqrt(intensity) * self.shot / (self.shot + 3.5 * intensity + 1e-30)
        return np.asarray(np.abs(lifted - lowered))

    @cached_property
    def speckle_variance(self) -> float:
        """The mean of `amplitude_variance` over speckle."""
        return float(self.amplitude_variance(_SPECKLE) @ _CHANCES) if self.is_evident else 0.0

    def systematic_share(self, y: Array, fit: Array, allowed: float) -> float:
        """The share of the variance of √y − fit that is no noise. y is NaN where it says nothing.

        Noise is independent from one pixel to the next, and has no more than ``allowed`` times its
        known variance.
        """
        valid, fit = ~np.isnan(y), fit.astype(float)
        misfit = np.where(valid, np.sqrt(np.maximum(y, 0)) - fit, 0)
        if not (total := float(misfit @ misfit)) > 0:
            return 0
        beyond = 0.0
        most = self if self.known else replace(self, shot=_MOST_GAIN * max(self.shot, self.read))
        if self.known or self.is_evident:
            scatter = 4 * float(np.linalg.norm(misfit**2)) / total
            beyond = (
                1 - allowed * (1 + scatter) * most.amplitude_variance(fit[valid] ** 2).sum() / total
            )
        misfit *= fit**2 > BRIGHT * total / np.count_nonzero(valid)
        products = misfit[1:] * misfit[:-1]
        alike = products.sum() - 4 * math.sqrt(products @ products)
        return float(np.clip(max(beyond, 2 * alike / (misfit @ misfit + 1e-300)), 0, 1))
