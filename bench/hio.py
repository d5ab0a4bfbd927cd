"""Hybrid input-output with shrink-wrap, as a user would write it in SciPy, for a real object."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

LEG = 20


class Settings(NamedTuple):
    beta: float
    share: float
    """Of the blurred estimate's peak, above which lies the support."""


class Hio:
    """It is told that x is not negative, and lies in a box of half the array."""

    def __init__(self, y: np.ndarray, valid: np.ndarray, workers: int = 2) -> None:
        self.amplitudes, self.gaps = np.sqrt(y, dtype=np.float32), np.nonzero(~valid)
        self.options = {"norm": "ortho", "workers": workers}
        self.box = np.zeros(y.shape, bool)
        self.box[tuple(slice(n // 4, 3 * n // 4) for n in y.shape)] = True

    def project(self, u: np.ndarray) -> np.ndarray:
        z = fft.fftn(u.astype(np.complex64), overwrite_x=True, **self.options)
        ratio = self.amplitudes / (np.abs(z) + np.float32(1e-12))
        ratio[self.gaps] = 1
        z *= ratio
        return fft.ifftn(z, overwrite_x=True, **self.options).real

    def step(self, u: np.ndarray, support: np.ndarray, beta: float) -> tuple[np.ndarray, ...]:
        p = self.project(u)
        return np.where(support & (p > 0), p, u - beta * p if beta else 0), p

    def legs(self, settings: Settings, seed: int) -> Iterator[Callable[[], np.ndarray]]:
        """After each leg, what a leg of error reduction would make of it."""
        support, blur = self.box, 2.5
        u = np.random.default_rng(seed).random(support.shape, np.float32) * support
        while True:
            for _ in range(LEG):
                u, p = self.step(u, support, settings.beta)
            blurred = ndimage.gaussian_filter(np.abs(p), blur, truncate=3)
            support, blur = blurred > settings.share * blurred.max(), max(0.9 * blur, 0.7)

            def finished(x: np.ndarray = p, support: np.ndarray = support) -> np.ndarray:
                for _ in range(LEG):
                    x = self.step(x, support, 0)[0]
                return x

            yield finished
