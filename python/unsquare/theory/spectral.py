"""What the spectral method achieves as d grows, for any T and any ensemble.

An eigenvector of Aᴴ diag(T) A with eigenvalue Q is a fixed point of linear message passing. Let s
be the precision of its message to z, g = E 1/(s − T), H = 1 / ((s − T) g) and P = 1/g − s; then
⟨λR⟩ = δg fixes Q. The bulk ends where an iteration multiplies noise by one, and an outlier lies
where it multiplies the signal by one. For Gaussian matrices this is Lemma 2 of Mondelli and
Montanari, and for orthogonal ones the result of Dudeja, Bakhshizadeh, Ma and Maleki.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array
from unsquare.channels import Channel
from unsquare.preprocess import Preprocess
from unsquare.theory.ensembles import Ensemble
from unsquare.theory.matrices import EnsembleLike
from unsquare.theory.model import Values, build_model, shaped
from unsquare.theory.optimal import OptimalPreprocess
from unsquare.theory.panels import bisect
from unsquare.theory.weights import Weights, law_of_weights

# The range of log((s − sup T) / scale).
_NEAREST, _FARTHEST = -25.0, 16.0


@dataclass(frozen=True, eq=False)
class SpectralPrediction:
    overlap: Values
    """The squared overlap of the top eigenvector with x."""
    eigenvalue: Values
    """The top eigenvalue of D_n, on the scale of `data_matrix`."""
    second_eigenvalue: Values
    """The edge of the bulk. Below the threshold, it equals the first."""


@dataclass(frozen=True, eq=False)
class LampPrediction:
    """What `lamp_prediction` expects of M_LAMP, for each δ."""

    overlap: Values
    """The squared overlap of the dominant eigenvector with x."""
    eigenvalue: Values
    """The signal's eigenvalue θ, which leaves the bulk when it passes one."""


class _Iteration(NamedTuple):
    eigenvalue: Array
    beyond_bulk: Array
    signal_gain: Array
    overlap: Array
    """Meaningful where the signal's gain is one."""


def spectral_prediction(
    preprocess: Preprocess,
    delta: ArrayLike,
    channel: Channel | None = None,
    *,
    field: str = "complex",
    ensemble: EnsembleLike = "gaussian",
    mean_intensity: float = 1.0,
) -> SpectralPrediction:
    """The overlap and top two eigenvalues for T = ``preprocess``, a function of y / mean(y)."""
    model = build_model(channel, field, ensemble, mean_intensity)
    deltas = model.stacked(delta, strictly_above=True)
    weights = law_of_weights(preprocess, model.law)
    results = []
    for part in np.array_split(deltas.ravel(), -(-deltas.size // 32)):  # To stay in cache.
        results.append(_predict(weights, model.ensemble, part))
    return SpectralPrediction(*(shaped(values, deltas) for values in np.hstack(results)))


def predicted_overlap(
    preprocess: Preprocess,
    delta: ArrayLike,
    channel: Channel | None = None,
    *,
    field: str = "complex",
    ensemble: EnsembleLike = "gaussian",
    mean_intensity: float = 1.0,
) -> Values:
    """The squared overlap of the spectral estimate with x, as d grows."""
    return spectral_prediction(
        preprocess, delta, channel, field=field, ensemble=ensemble, mean_intensity=mean_intensity
    ).overlap


def preprocess_threshold(
    preprocess: Preprocess,
    channel: Channel | None = None,
    *,
    field: str = "complex",
    ensemble: EnsembleLike = "gaussian",
    mean_intensity: float = 1.0,
) -> float:
    """The least δ at which this T gives an overlap, or infinity if none does up to 10⁶."""
    model = build_model(channel, field, ensemble, mean_intensity)
    weights = law_of_weights(preprocess, model.law)
    least = model.ensemble.least_delta
    excess = np.geomspace(1e-6, 1e6, 25)
    for _ in range(6):
        deltas = least + excess
        edge = _bulk_edge(weights, model.ensemble, deltas)
        informative = _iterate(weights, model.ensemble, deltas, edge).signal_gain > 1
        if not informative.any():
            return math.inf
        first = informative.argmax()
        if first == 0:
            break
        excess = np.geomspace(excess[first - 1], excess[first], 13)
    return model.unstacked(deltas[first])


def lamp_prediction(
    delta: ArrayLike,
    channel: Channel | None = None,
    *,
    field: str = "complex",
    ensemble: EnsembleLike = "gaussian",
    mean_intensity: float = 1.0,
) -> LampPrediction:
    """The overlap of M_LAMP's dominant eigenvector, and the signal's eigenvalue θ.

    θ = (⟨λ²⟩/δ − 1) / δ_u leaves the bulk when it passes one. The estimate is then the spectral
    one for T_θ, at s = 1.
    """
    model = build_model(channel, field, ensemble, mean_intensity)
    deltas = model.stacked(delta, strictly_above=True)
    slope, offset = model.ensemble.spread()
    thetas = (slope * deltas + offset - 1) / model.law.gaussian_threshold
    _, probability, m = model.law.rule
    overlaps = np.zeros(deltas.size)
    for index in np.flatnonzero(thetas > 1):
        t = OptimalPreprocess(model.law, thetas.flat[index], -math.inf).of_intensity(m)
        weights = Weights(t, probability, m, supremum=1.0, scale=1.0)
        at_one = _iterate(weights, model.ensemble, deltas.ravel()[[index]], np.array([-math.inf]))
        overlaps[index] = at_one.overlap[0]
    return LampPrediction(shaped(overlaps, deltas), shaped(thetas, deltas))


def _predict(weights: Weights, ensemble: Ensemble, delta: Array) -> Array:
    edge = _bulk_edge(weights, ensemble, delta)
    outlier = bisect(
        lambda place: _iterate(weights, ensemble, delta, place).signal_gain <= 1,
        edge,
        np.full_like(delta, _FARTHEST),
        steps=36,
    )
    bulk, top = (_iterate(weights, ensemble, delta, place) for place in (edge, outlier))
    # A null space puts eigenvalues at zero, which hide any negative ones.
    least = np.where((ensemble.rank < 1) | (delta < 1), 0.0, -np.inf)
    informative = (bulk.signal_gain > 1) & (top.eigenvalue > least)
    second = np.maximum(bulk.eigenvalue, least)
    return np.where(
        informative,
        [np.clip(top.overlap, 0, 1), top.eigenvalue, second],
        [np.zeros_like(delta), second, second],
    )


def _bulk_edge(weights: Weights, ensemble: Ensemble, delta: Array) -> Array:
    return bisect(
        lambda place: _iterate(weights, ensemble, delta, place).beyond_bulk,
        np.full_like(delta, _NEAREST),
        np.full_like(delta, _FARTHEST),
        steps=36,
    )


def _iterate(weights: Weights, ensemble: Ensemble, delta: Array, place: Array) -> _Iteration:
    """One round of message passing at s = sup T + scale · exp(place)."""
    t, probability, m, supremum, scale = weights
    inverse = 1 / (scale * np.exp(place)[:, np.newaxis] + (supremum - t))
    g = inverse @ probability
    p = -(inverse @ (probability * t)) / g
    excess = inverse * (t + p[:, np.newaxis])  # H − 1, without the cancellation at large s.
    signal = excess @ (probability * m)
    excess *= excess
    noise, signal_power = excess @ probability, excess @ (probability * m)
    with np.errstate(divide="ignore", invalid="ignore"):
        moments = ensemble.resolvent(delta, p, delta * g)
        # What the linear step multiplies the signal, and the power of the noise, by.
        linear_signal = moments.l2_r / (delta * g) - 1
        linear_noise = moments.l2_r2 / (delta * g**2) - 1
        # The noise that it makes out of the signal, as the singular values differ.
        leak = moments.l3_r2 / (delta * g**2) - (linear_signal + 1) ** 2
        # The noise in the channel's message at the fixed point, over its squared signal.
        variance = (signal_power / signal**2 - 1 + noise * leak) / (1 - noise * linear_noise)
        overlap = (delta * g) ** 2 / (moments.l2_r2 + variance * moments.l_r2)
        beyond_bulk = (moments.l_r2 > 0) & (noise * linear_noise < 1)
    return _Iteration(moments.q / delta, beyond_bulk, signal * linear_signal, overlap)
