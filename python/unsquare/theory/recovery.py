"""The errors of message passing and of the best estimator, after Maillard et al.

Errors are mean squared errors for each entry, up to the global phase, for an x of unit variance.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from unsquare._arrays import Array
from unsquare._options import as_integer, as_number
from unsquare._resources import require_memory
from unsquare.channels import Channel
from unsquare.theory import fixed_points
from unsquare.theory.matrices import EnsembleLike
from unsquare.theory.model import (
    Model,
    PriorLike,
    Values,
    build_model,
    real_values,
    shaped,
)
from unsquare.theory.output_error import BOTTOM, TOP
from unsquare.theory.panels import bisect


@dataclass(frozen=True, eq=False)
class FixedPoint:
    mse: Values
    overlap: Values
    """The squared overlap, 1 − mse."""
    variance: Values
    """V, the variance of the message to z."""


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The last axis of each field counts steps, from the start at index zero."""

    mse: Array
    overlap: Array
    snr: Array
    """μ_t: the iterate is μ_t x + √μ_t · noise."""


@dataclass(frozen=True)
class ExactRecoveryThresholds:
    information: float
    """Above this δ the data determine x, or as much of it as A's rank allows."""
    algorithmic: float
    """Above this δ, G-VAMP finds it."""


def state_evolution(
    delta: ArrayLike,
    channel: Channel | None = None,
    *,
    field: str = "complex",
    ensemble: EnsembleLike = "gaussian",
    prior: PriorLike = "gaussian",
    mean_intensity: float = 1.0,
) -> FixedPoint:
    """Where G-VAMP settles, from a start that knows almost nothing of x."""
    model = build_model(channel, field, ensemble, mean_intensity, prior)
    deltas = model.stacked(delta)
    points = [fixed_points.stable_points(model, one, first_only=True)[0] for one in deltas.ravel()]
    errors = np.array(
        [fixed_points.mse_at(model, *pair) for pair in zip(deltas.ravel(), points, strict=True)]
    )
    return FixedPoint(*(shaped(part, deltas) for part in (errors, 1 - errors, expit(points))))


def mmse(
    delta: ArrayLike,
    channel: Channel | None = None,
    *,
    field: str = "complex",
    ensemble: EnsembleLike = "gaussian",
    prior: PriorLike = "gaussian",
    mean_intensity: float = 1.0,
) -> Values:
    """The least error of any estimator: that of the fixed point with the largest potential."""
    model = build_model(channel, field, ensemble, mean_intensity, prior)
    deltas = model.stacked(delta)
    return shaped([_least_error(model, one) for one in deltas.ravel()], deltas)


def replica_potential(
    variance: ArrayLike,
    delta: ArrayLike,
    channel: Channel | None = None,
    *,
    field: str = "complex",
    ensemble: EnsembleLike = "gaussian",
    prior: PriorLike = "gaussian",
    mean_intensity: float = 1.0,
) -> Values:
    """The free entropy Φ(V) − Φ(1) for each unknown. ``variance`` and ``delta`` broadcast."""
    model = build_model(channel, field, ensemble, mean_intensity, prior)
    logits = np.minimum(logit(_as_variance(variance)), 2 * TOP)
    deltas, logits = np.broadcast_arrays(model.stacked(delta, strictly_above=True), logits)
    return shaped(fixed_points.potential(model, deltas, logits), deltas)


def channel_error(
    variance: ArrayLike,
    channel: Channel | None = None,
    *,
    field: str = "complex",
    mean_intensity: float = 1.0,
) -> Values:
    """err(V): the mean of Var[z | y, ω] when z ~ N(ω, V), in units of E|z|²."""
    output = build_model(channel, field, mean_intensity=mean_intensity).output
    variances = np.minimum(_as_variance(variance), 1 - 1e-12)
    return shaped([output.integrate(one)[0] for one in variances.ravel()], variances)


def amp_state_evolution(
    delta: ArrayLike,
    channel: Channel | None = None,
    *,
    snr: float,
    steps: int,
    field: str = "complex",
    prior: PriorLike = "gaussian",
    mean_intensity: float = 1.0,
) -> Trajectory:
    """AMP step by step for a Gaussian A, from μ₀ = ``snr``: Mondelli and Montanari's (124), (125).

    V_t = mmse(μ_t) and μ_{t+1} = δ (V_t − err(V_t)) / V_t².
    """
    if not 0 <= (snr := as_number(snr, "snr")) < math.inf:
        raise ValueError(f"expected a finite snr that is not negative, but got {snr}")
    steps = 0 if as_number(steps, "steps") == 0 else as_integer(steps, "steps")
    model = build_model(channel, field, "gaussian", mean_intensity, prior)
    deltas = model.stacked(delta)
    require_memory((steps + 1) * (128 + 40 * deltas.size), f"{steps:,} steps")
    history = [np.full(deltas.shape, snr)]
    for _ in range(steps):
        variance = np.clip(model.prior.mmse(history[-1], model.signal_beta), 1e-100, 1 - 1e-16)
        gain = model.output.gain(logit(variance))
        history.append(np.where(history[-1] > 0, deltas * gain / (1 + gain) / variance, 0.0))
    snrs = np.stack(history, axis=-1)
    errors = model.prior.mmse(snrs, model.signal_beta)
    return Trajectory(errors, 1 - errors, snrs)


def exact_recovery_thresholds(
    *,
    field: str = "complex",
    ensemble: EnsembleLike = "gaussian",
    prior: PriorLike = "gaussian",
) -> ExactRecoveryThresholds:
    """The δ at which noiseless data determine x, and that at which G-VAMP recovers it."""
    model = build_model(None, field, ensemble, prior=prior)
    algorithmic = least = max(_determining_delta(model), model.ensemble.least_delta)
    # The coarse grid's answer leaves few points of the fine one that still stall.
    for count in (51, 2001):
        algorithmic = _end_of_stalls(model, np.linspace(TOP, BOTTOM, count), algorithmic)
    return ExactRecoveryThresholds(model.unstacked(least), model.unstacked(algorithmic))


def _end_of_stalls(model: Model, logits: Array, least: float) -> float:
    """The first δ, from ``least`` up, at which G-VAMP makes progress at each of these logit V."""

    def never_stalls(delta: Array) -> Array:
        nonlocal logits
        stalls = fixed_points.state(model, delta, logits).progress <= 0
        if stalls.any():
            logits = logits[stalls]  # The search moves up, where only these can still stall.
        return np.asarray(not stalls.any())

    low = enough = np.asarray(least)
    while not never_stalls(enough):
        enough = 2 * enough
    return least if enough == low else float(bisect(never_stalls, low, enough, steps=28))


def _determining_delta(model: Model) -> float:
    """Without noise, Φ runs as (δ − this) log(1/V) near V = 0: one y for each real unknown."""
    return model.law.beta * min(model.ensemble.rank, model.prior.fraction)


def _least_error(model: Model, delta: Array) -> float:
    # A square matrix of full rank fits any signs, so there the threshold itself is too few.
    square = model.prior.fraction >= model.ensemble.rank and delta <= model.ensemble.least_delta
    if model.law.noiseless and delta >= _determining_delta(model) and not square:
        sparse_enough = model.prior.fraction < model.ensemble.rank
        return 0.0 if sparse_enough else fixed_points.mse_at(model, delta, -math.inf)
    points = fixed_points.stable_points(model, delta)
    best = 0
    if len(points) > 1:
        best = int(fixed_points.potential(model, delta, np.clip(points, BOTTOM, 2 * TOP)).argmax())
    return fixed_points.mse_at(model, delta, points[best])


def _as_variance(variance: ArrayLike) -> Array:
    values = real_values(variance, "variance")
    wrong = ~((values >= 1e-12) & (values <= 1))
    if wrong.any():
        raise ValueError(f"expected a variance from 1e-12 to 1, but got {values[wrong][0]:g}")
    return values
