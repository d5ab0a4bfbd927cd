"""Any prior's denoiser D and the data, taking turns until they agree (ADMM).

They agree where message passing would: x = D(r; v), with r = x − ∇loss / pull.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from unsquare._arrays import Array, working_dtype
from unsquare.backends import Backend
from unsquare.priors import Prior, Signals

_FIRST_LESSONS = 3


@dataclass(frozen=True)
class Anchor:
    """A prior's message: the loss gains pull · ‖x − at‖²."""

    at: Array
    pull: float


class Data(Protocol):
    """Their side. ``fitted`` is the share of x that the prior leaves to them."""

    def pull(self, fitted: float) -> float:
        """How stiff the loss is at a point, once its neighbours have given way."""

    def variance(self, fitted: float) -> float:
        """Of the noise in r."""

    def nearest(self, start: Array, anchor: Anchor) -> Array:
        """A few steps down the loss, under that anchor."""


@dataclass(frozen=True)
class Turns:
    prior: Prior
    lit: Array
    """Where it is false, x is no part of the picture that a prior could learn from."""
    unit: float
    """What takes x to the user's units."""
    real: bool
    backend: Backend

    def run(
        self, data: Data, x: Array, gradient: Array, fitted: float
    ) -> Iterator[tuple[Array, float]]:
        """From x and the loss's gradient there, yields each denoised x and its variance."""
        lines = (np.flatnonzero(self.lit.any(axis=1 - axis)) for axis in (0, 1))
        box = tuple(slice(at[0], at[-1] + 1) if self.prior.learned else slice(None) for at in lines)
        size = float(np.sqrt(np.mean(np.abs(x[box]) ** 2))) or 1
        signals = Signals(x[box].shape, working_dtype(x.dtype, real=self.real), self.backend)
        denoise = self.prior.denoiser(signals, np.array([self.unit * size]))
        pull = data.pull(fitted)
        lag = (gradient.real if self.real else gradient) / -pull
        for turn in itertools.count():
            noisy, variance = x + lag, data.variance(fitted)
            rows = ((noisy.real if self.real else noisy)[box] / size).reshape(1, -1)
            out, noise = np.empty_like(rows), np.array([max(variance / size**2, 1e-14)])
            for _ in range(_FIRST_LESSONS if self.prior.learned and not turn else 1):
                fitted = float(np.clip(denoise(rows, noise, out, np.zeros(1, int))[0], 0, 1))
            denoised = noisy.copy()
            np.multiply(out.reshape(signals.shape), size, out=denoised[box])
            yield denoised, fitted * variance
            last, pull = pull, data.pull(fitted)
            lag = (noisy - denoised) * (last / pull)
            x = data.nearest(denoised, Anchor(denoised - lag, pull))
