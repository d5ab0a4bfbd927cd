"""The law of the dark values of y when z is Gaussian, as a mixture of Gaussians in y.

Parameters broadcast against each other, and the mixture's terms are on a further, last axis.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array

_TERMS = np.arange(56.0)


@dataclass(frozen=True)
class Law:
    """It holds for values up to some ten times those that noise takes below zero."""

    chances: Array
    centres: Array
    widths: Array

    def below(self, edges: Array) -> Array:
        """The chance of a value below each edge, on the last axis."""
        from scipy.special import ndtr

        distance = edges[:, np.newaxis] - self.centres[..., np.newaxis, :]
        shares = ndtr(distance / self.widths[..., np.newaxis, :])
        return np.asarray((shares @ self.chances[..., np.newaxis])[..., 0])

    @property
    def deficit(self) -> Array:
        """E max(−y, 0)."""
        from scipy.special import ndtr

        t = self.centres / self.widths
        depth = np.exp(-(t**2) / 2) / math.sqrt(2 * math.pi) - t * ndtr(-t)
        return np.asarray((self.chances * self.widths * depth).sum(axis=-1))


def under_shot(mean: ArrayLike, gain: ArrayLike, *, real: bool = False) -> Law:
    mean, gain = _columns(mean, gain)
    # The terms crowd towards zero, where they are narrow.
    reach, place = np.minimum(7 * np.sqrt(gain), 4.5 * np.sqrt(mean)), (_TERMS + 0.5) / len(_TERMS)
    amplitudes, step = reach * place**2, reach * 2 * place / len(_TERMS)
    density = math.sqrt(2 / math.pi) / np.sqrt(mean) if real else 2 * amplitudes / mean
    chances = step * density * np.exp(-(amplitudes**2) / (mean * (1 + real)))
    return Law(chances, amplitudes**2, np.sqrt(gain) * amplitudes)


def under_camera(mean: ArrayLike, gain: ArrayLike, sigma: ArrayLike, *, real: bool = False) -> Law:
    """Counts that the read noise blurs together are summed in lumps, so any gain will do."""
    from scipy.special import gammaln

    mean, gain, sigma = _columns(mean, gain, sigma)
    lump, shape = np.maximum(gain, np.minimum(sigma, mean) / 4), 0.5 if real else 1.0
    # The counts of speckle are negative binomial, and start half a count below the intensities.
    first = (lump - gain) * (0.23 if real else 0.5)
    odds = (mean - first) / (lump * shape)
    ways = np.exp(gammaln(_TERMS + shape) - gammaln(_TERMS + 1) - gammaln(shape))
    chances = ways * (1 + odds) ** -shape * (odds / (1 + odds)) ** _TERMS
    return Law(chances, first + lump * _TERMS, sigma + 0 * _TERMS)


def unclipped_mean(clipped: Array, law_at: Callable[[Array], Law]) -> Array:
    """The mean intensity of complex speckle whose values, clipped at zero, have that mean."""
    mean = positive = np.maximum(clipped, 1e-300)
    for _ in range(8):
        mean = np.maximum(positive - law_at(mean).deficit, positive / 20)
    return np.where(clipped > 0, mean, clipped)


def _columns(*values: ArrayLike) -> list[Array]:
    return [np.asarray(value, float)[..., np.newaxis] for value in np.broadcast_arrays(*values)]
