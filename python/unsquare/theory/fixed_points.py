"""The fixed points of G-VAMP's state evolution, and the replica potential that ranks them.

V is the variance of the message to z. At a fixed point the linear step agrees with the channel,
⟨λR⟩ = δ err(V) at P = 1/err(V) − 1/V, and with the prior, ⟨R⟩ = mmse(μ) at μ = P⟨λR⟩ / ⟨R⟩.
The first fixes R for each V, so the fixed points are the roots of the second in V alone. That
is exact where the iteration would crawl, next to a threshold.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from unsquare._arrays import Array
from unsquare.theory.model import Model
from unsquare.theory.output_error import BOTTOM, TOP
from unsquare.theory.panels import bisect

LOGITS = np.linspace(TOP, BOTTOM, 501)


class State(NamedTuple):
    """The linear step, given logit V and the channel's gain k = PV."""

    p: Array
    h: Array
    precision: Array
    snr: Array
    progress: Array
    """1 − mmse(μ) / ⟨R⟩: positive where the iteration lowers V."""


def state(model: Model, delta: Array, logit: Array, gain: Array | None = None) -> State:
    gain = model.output.gain(logit) if gain is None else gain
    variance = expit(logit)
    p, h = np.asarray(gain / variance), np.asarray(delta * variance / (1 + gain))
    precision = model.ensemble.precision(delta, p, h)
    snr = p * h * precision
    return State(p, h, precision, snr, 1 - precision * model.prior.mmse(snr, model.signal_beta))


def stable_points(model: Model, delta: Array, *, first_only: bool = False) -> Array:
    """logit V at each stable fixed point, worst first; +∞ is V = 1 and −∞ is V = 0."""
    # Beyond the ends, the iteration is made to point inwards.
    falls = np.r_[True, state(model, delta, LOGITS).progress > 0, False]
    points = []
    for index in np.flatnonzero(falls[:-1] & ~falls[1:])[: 1 if first_only else None]:
        if index in (0, len(LOGITS)):
            points.append(-np.inf if index else np.inf)
            continue

        def progress(logit: float) -> float:
            return float(state(model, delta, np.asarray(logit)).progress)

        ends = LOGITS[index], LOGITS[index - 1]
        # Rounding can differ between one point and many when the root is on the grid.
        crosses = progress(ends[0]) * progress(ends[1]) < 0
        points.append(brentq(progress, *ends, xtol=1e-14) if crosses else ends[0])
    return np.array(points)


def mse_at(model: Model, delta: Array, logit: float) -> float:
    if np.isinf(logit):
        return 1.0 if logit > 0 else _error_given_z(model)
    return float(model.prior.mmse(state(model, delta, np.asarray(logit)).snr, model.signal_beta))


def potential(model: Model, delta: Array, logit: Array) -> Array:
    """Φ(V) − Φ(1) for each unknown, with P and the prior's messages at their saddle point."""
    log_gain = bisect(
        lambda log_gain: state(model, delta, logit, np.exp(log_gain)).progress > 0,
        np.full(np.broadcast(delta, logit).shape, -40.0),
        np.asarray(32.0),
    )
    gain = np.exp(log_gain)
    p, h, _, snr, _ = state(model, delta, logit, gain)
    value: Array = (
        delta * (model.output.log_evidence(logit) + np.log1p(gain))
        - model.prior.information(snr, model.signal_beta)
        - model.ensemble.log_determinant(delta, p, h)
    )
    return model.signal_beta / 2 * value


def _error_given_z(model: Model) -> float:
    """G-VAMP's error when Ax is known exactly: the first root of μ mmse(μ) = rank."""
    if model.ensemble.rank == 1:
        return 0.0

    def surplus(snr: Array) -> Array:
        return snr * model.prior.mmse(snr, model.signal_beta) >= model.ensemble.rank

    grid = np.geomspace(1e-9, 1e12, 2000)
    first = surplus(grid).argmax()
    if not first:
        return 0.0
    return float(model.ensemble.rank / bisect(surplus, grid[first - 1], grid[first]))
