"""Priors on the entries of x, each seen through the scalar channel √μ · x + noise."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline
from scipy.special import expit, logit

from unsquare._arrays import Array
from unsquare._options import as_number
from unsquare.theory.amplitudes import log_amplitude_density
from unsquare.theory.panels import Panels

_LOG_SNR = np.arange(-20, 45, 0.25)


@dataclass(frozen=True)
class GaussBernoulli:
    """Entries that are Gaussian with probability ``fraction`` and otherwise zero, of variance one.

    A fraction of one is the Gaussian prior.
    """

    fraction: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "fraction", as_number(self.fraction, "fraction"))
        if not 0 < self.fraction <= 1:
            raise ValueError(f"expected a fraction in (0, 1], but got {self.fraction}")

    def mmse(self, snr: Array, beta: int) -> Array:
        """The least mean squared error of an entry, real (β = 1) or complex (β = 2)."""
        if self.fraction == 1:
            return np.reciprocal(1.0 + snr)
        log_snr = np.log(np.clip(snr, *np.exp(_LOG_SNR[[0, -1]])))
        error: Array = np.exp(_tables(self.fraction, beta)[0](log_snr)) / (1 + snr)
        return error

    def information(self, snr: Array, beta: int) -> Array:
        """The integral of `mmse` from zero, which is 2/β times the mutual information."""
        if self.fraction == 1:
            return np.log1p(snr)
        least = math.exp(_LOG_SNR[0])
        value: Array = _tables(self.fraction, beta)[1](np.log(np.maximum(snr, least)))
        return value + np.minimum(snr, least)


@functools.lru_cache(maxsize=16)
def _tables(fraction: float, beta: int) -> "tuple[BSpline[np.float64], BSpline[np.float64]]":
    """log((1 + μ) mmse) and ∫ mmse dμ, against log μ."""
    snr = np.exp(_LOG_SNR)[:, np.newaxis]
    slab = 1 / (fraction + snr)  # The variance of an entry that is known not to be zero.
    # Doubt about which entries are zero adds π(1 − π)|mean|². Averaged over both kinds of entry
    # that is π|mean|² over the zero ones, whose field √μ·G stays of one scale at every μ.
    r, weight = (part.ravel() for part in Panels.between(np.arange(0, 12, 0.2)).rule())
    weight = weight * np.exp(log_amplitude_density(r, beta))
    field = snr * r**2
    nonzero = expit(logit(fraction) + beta / 2 * (np.log(fraction * slab) + slab * field))
    error = fraction * slab[:, 0] + (1 - fraction) * (nonzero * slab**2 * field) @ weight
    return (
        make_interp_spline(_LOG_SNR, np.log((1 + snr[:, 0]) * error), k=5),
        make_interp_spline(_LOG_SNR, snr[:, 0] * error, k=5).antiderivative(),
    )
