"""A probe that travels during a frame, as the modes that have the same light."""

import numpy as np
import scipy

from unsquare._arrays import Array

TRAVEL = "travel"
"""The variance of the probe's place during a frame, in points², along the scan's lines."""
COPIES = 3
# Gauss and Legendre's rule for an even spread with a variance of one.
_PLACES, _WEIGHTS = np.sqrt(9 / 5) * np.array([0, -1, 1]), np.array([8, 5, 5]) / 18
_LEAST = 1e-3


def line_of(places: Array) -> Array | None:
    """The direction in which a scan mostly steps, or None if it has none, as a spiral has not."""
    steps = np.diff(places, axis=0)
    steps /= np.hypot(*steps.T)[:, np.newaxis] + 1e-30
    shares, directions = np.linalg.eigh(steps.T @ steps)
    return np.asarray(directions[:, 1]) if shares[1] > 4 * shares[0] else None


class Smear:
    def __init__(self, modes: Array, line: Array, variance: float) -> None:
        down, across = np.ix_(*map(np.fft.fftfreq, modes.shape[1:]))
        self._reach = np.sqrt(max(variance, _LEAST))
        turns = np.multiply.outer(_PLACES, line[0] * down + line[1] * across)[:, np.newaxis]
        self._rates = (-2j * np.pi * turns).astype(modes.dtype)
        factors = np.exp(self._rates * self._reach) * np.sqrt(_WEIGHTS).reshape(-1, 1, 1, 1)
        self._factors = factors.astype(modes.dtype)
        self._spectra = self._factors * scipy.fft.fft2(modes, norm="ortho")

    @property
    def modes(self) -> Array:
        copies = scipy.fft.ifft2(self._spectra, norm="ortho")
        return np.asarray(copies.reshape(-1, *copies.shape[2:]))

    def pull_back(self, slope: Array) -> tuple[Array, float]:
        """From the slope by `modes` to those by the probe's own, and by the variance."""
        spectra = scipy.fft.fft2(slope.reshape(self._spectra.shape), norm="ortho")
        by_reach = np.sum(spectra.conj() * self._rates * self._spectra).real
        by_modes = scipy.fft.ifft2(np.sum(spectra * self._factors.conj(), axis=0), norm="ortho")
        return by_modes, float(by_reach / (2 * self._reach))
