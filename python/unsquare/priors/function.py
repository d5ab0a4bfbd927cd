"""A user's denoiser as a prior."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, standard_normal
from unsquare.priors.base import Denoiser, Prior, Signals
from unsquare.priors.spectrum import LearnedSpectrum


@dataclass(frozen=True)
class Function(Prior):
    """``function(noisy, variance)`` estimates x from x plus white noise of that variance.

    It is given one signal in the user's shape and units, turned so that its sum is positive. It
    is called twice an iteration, since its divergence is measured with a random probe.
    """

    function: Callable[[Array, float], ArrayLike]
    damping = 0.6

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"expected a function that denoises, but got {self.function!r}")

    def denoiser(self, signals: Signals, units: Array) -> Denoiser:
        probe = standard_normal(np.random.default_rng(0), signals.shape, signals.dtype).ravel()
        probe /= np.sqrt(np.mean(np.abs(probe) ** 2))

        def call(noisy: Array, variance: float, unit: complex) -> Array:
            given = (noisy * unit).reshape(signals.shape)
            result = np.asarray(self.function(given, variance * abs(unit) ** 2))
            if result.shape != signals.shape or not np.isfinite(result).all():
                raise ValueError(
                    f"expected the denoiser to return finite values of shape {signals.shape}"
                )
            return np.asarray((result.real if signals.real else result).ravel() / unit)

        def denoise(noisy: Array, variance: Array, out: Array, items: Array) -> Array:
            divergence = np.empty(len(noisy))
            for row, item in enumerate(items):
                unit = (units[item] * (np.sign(noisy[row].sum()).conj() or 1)).item()
                step = max(0.1 * float(variance[row]) ** 0.5, 100 * float(np.finfo(out.dtype).eps))
                out[row] = call(noisy[row], float(variance[row]), unit)
                moved = call(noisy[row] + step * probe, float(variance[row]), unit) - out[row]
                divergence[row] = np.mean((probe.conj() * moved).real) / step
            return divergence

        return denoise

    def subspace(self, signals: Signals) -> Callable[[Array], Array] | None:
        return LearnedSpectrum().subspace(signals) if len(signals.shape) <= 3 else None
