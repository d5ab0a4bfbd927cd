"""How far out a bench's fit may be: it is kicked, and fitted again to data with a fresh misfit."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unsquare._arrays import Array
from unsquare.backends import cpu
from unsquare.solvers.benches import limits, metric
from unsquare.solvers.benches.bench import Bench, Fit
from unsquare.solvers.benches.misfit import Misfit

_TILES = 2
_ORDERS = np.arange(-6, 7)


class Spread(NamedTuple):
    squared: float
    """The relative error, squared."""
    kept: float
    """The share of the kick that the refit has not undone."""


def shaken(misfit: Misfit) -> Bench:
    """The model's patterns plus the misfit, at its size before the fit and with new signs.

    A sign holds over a large tile of one frame, so a misfit that varies slowly still does. That
    matters, since a slow phase makes much of it.
    """
    bench = misfit.bench
    assert bench.near is not None
    count, *sides = bench.near.measurement_shape
    signs = bench.rng.choice(np.array([-1, 1], bench.y.dtype), (count, _TILES, _TILES))
    for axis, n in enumerate(sides, 1):
        signs = signs.take((np.arange(n) + bench.rng.integers(n)) % n * _TILES // n, axis)
    signs = bench.engine.pack(signs.reshape(1, -1), 0, bench.backend.threads)
    y = np.sqrt(np.maximum(bench.whole, 0))
    y -= misfit.amplitudes
    if bench.saturated is not None:
        y *= bench.saturated == 0
    y -= np.nanmean(y[0, ::7])  # The root of a count is low, which is no misfit.
    y *= signs
    y *= misfit.inflation
    y[0, bench.held] /= misfit.inflation**2
    y += misfit.amplitudes
    np.square(y, out=y)
    if bench.saturated is not None:
        np.copyto(y, bench.whole, where=bench.saturated > 0)
    return replace(bench, whole=y, y=np.where(np.isnan(bench.y), bench.y, y))


def kicked(bench: Bench, fit: Fit) -> Fit:
    """With a slow phase, and x's own detail from elsewhere, turned between phase and modulus."""
    x, real = fit.x, bench.light.dtype
    detail = np.roll(x, np.floor_divide(x.shape, 3), (0, 1))[::-1, ::-1] - x.mean()
    base = x + limits.KICK * (1 if bench.real else 1j) * detail
    weights = bench.rng.standard_normal((len(_ORDERS),) * 2) * (not bench.real)
    weights *= (squares := np.add.outer(_ORDERS**2, _ORDERS**2)) / (squares + 1e-9) ** 1.75
    weights *= limits.KICK * math.sqrt(x.size) / (np.linalg.norm(weights) or 1)
    down, across = (metric.waves(_ORDERS, n, real) for n in x.shape)
    turning = cpu.unknown(base, bench.light, down, across, None, 0, bench.backend.threads)
    turning.compose(
        np.r_[np.zeros(2 * x.size, real), weights.ravel().astype(real)], x := np.empty_like(x)
    )
    return replace(fit, x=x)


def spread(fit: Fit, kicked: Fit, refit: Fit, view: Array, variance: float) -> Spread:
    """``variance`` is what a prior leaves open of each point. A refit shows only some of that."""
    kick, change = (_difference(fit, other, view) for other in (kicked, refit))
    unseen = limits.UNSEEN_BIAS * variance / (np.mean(np.abs(fit.x[view]) ** 2) + 1e-30)
    kept = np.sum(change * kick.conj()).real / (np.sum(np.abs(kick) ** 2) + 1e-30)
    return Spread(float(np.sum(np.abs(change) ** 2) + unseen), float(kept))


def distance(fit: Fit, other: Fit, view: Array) -> float:
    return math.sqrt(np.sum(np.abs(_difference(fit, other, view)) ** 2))


def _difference(fit: Fit, other: Fit, view: Array) -> Array:
    """Over the view and relative to the first, after the best phase that no pattern shows."""
    a, b = (one.x[view] * math.sqrt(one.power) for one in (fit, other))
    if "positions" in fit.learned:  # They trade with a ramp.
        for at in np.nonzero(view):
            turns, at = b * a.conj(), at - np.average(at, weights=np.abs(a) ** 2 + 1e-30)
            turns *= np.sign(turns.sum()).conj()
            b = b * np.exp(
                -1j * at * np.sum(at * turns.imag) / (np.sum(at**2 * np.abs(turns)) + 1e-30)
            )
    b *= np.sign(np.sum(a * b.conj()))
    return np.asarray((b - a) / math.sqrt(np.sum(np.abs(a) ** 2) + 1e-30))
