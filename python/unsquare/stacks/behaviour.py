"""What a user's own prior or channel does to a fixed trial.

Its settings may lie in a closure, a global, a private attribute or a network's weights, and no
description of the object finds them all.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from unsquare._arrays import Array, standard_normal, working_dtype
from unsquare.backends import Cpu
from unsquare.channels import Channel
from unsquare.data.gaps import largest_marks
from unsquare.operators import Operator
from unsquare.priors import Function, Prior, Signals, as_prior
from unsquare.stacks.settings import Settings

_PROJECTIONS = 4
_ROUNDING = 1e-4  # Of the size of a response. Another machine may give it other last digits.
_CHANCE = 5  # Times the difference between two trials, for code that draws random numbers.


def responses(A: Operator, settings: Settings, item: Callable[[], Array]) -> dict[str, Any]:
    """``item`` reads some intensities, which give the trial its units."""
    found, channel = {}, settings.noise
    prior = as_prior(settings.prior, A.signal_shape, spatial=A.spatial)
    if prior is not None and (isinstance(prior, Function) or _is_foreign(prior)):
        level = _typical(item())[1]
        dtype = working_dtype(A.dtype, real=bool(settings.real or prior.real))
        units = np.array([np.sqrt(level * A.shape[0] / A.squared_norm)])
        signals = Signals(A.signal_shape, dtype, Cpu(1))
        found["prior"] = _summary(lambda: _denoised(prior, signals, units))
    if isinstance(channel, Channel) and _is_foreign(channel):
        seen, level = _typical(item())
        amplitudes = np.sqrt(level) * np.geomspace(0.05, 4, 64)
        found["noise"] = _summary(
            lambda: _weights(channel.log_likelihood(seen[:, None], amplitudes))
        )
    return found


def differ(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    apart = np.linalg.norm(np.subtract(earlier["response"], now["response"]))
    return bool(apart > earlier["margin"] + now["margin"])


def _is_foreign(value: object) -> bool:
    return not type(value).__module__.startswith("unsquare.")


def _typical(y: Array) -> tuple[Array, float]:
    """A few values from faint to bright, and their mean size."""
    marks = largest_marks(y)
    usable = y[np.isfinite(y) if marks is None else ~marks].astype(float)
    if not usable.any():
        return np.ones(1), 1
    return np.quantile(usable, np.linspace(0, 1, 64), method="lower"), np.abs(usable).mean()


def _denoised(prior: Prior, signals: Signals, units: Array) -> Array:
    """What it takes away from a signal with smooth parts, edges and peaks, at three noises."""
    rng, denoise = np.random.default_rng(0), prior.denoiser(signals, units)
    ramps = sum(np.ix_(*(np.linspace(0, 1, n) ** 2 for n in signals.shape)), np.zeros(()))
    x = (0.5 + (5 * ramps) % 1 + 3 * (rng.random(signals.shape) < 0.02)).reshape(1, -1)
    removed = []
    for variance in (0.5, 1e-2, 1e-4):
        noisy = (x + variance**0.5 * standard_normal(rng, x.shape, signals.dtype)).astype(
            signals.dtype
        )
        out = np.empty_like(noisy)
        denoise(noisy.copy(), np.array([variance]), out, np.zeros(1, int))
        removed.append((noisy - out) / variance**0.5)
    return np.array([np.real(removed), np.imag(removed)])


def _weights(log_likelihood: Array) -> Array:
    return np.asarray(np.arcsinh(np.clip(np.nan_to_num(log_likelihood), -1e6, 1e6)))


def _summary(respond: Callable[[], Array]) -> dict[str, Any]:
    with np.errstate(all="ignore"):
        first, second = (np.nan_to_num(respond()).astype(float).ravel() for _ in range(2))
    rng = np.random.default_rng(0)
    response = [float(first @ rng.standard_normal(len(first))) for _ in range(_PROJECTIONS)]
    margin = _ROUNDING * np.linalg.norm(first) + _CHANCE / 2 * np.linalg.norm(first - second)
    return {"response": response, "margin": float(margin)}
