"""The posterior of a field z ~ N(ω, V) given y, for any likelihood of its amplitude."""

from collections.abc import Callable

import numpy as np

from unsquare._arrays import Array

LogLikelihood = Callable[[Array, Array], Array]

_CHUNK = 4096
_SEARCH_POINTS = 32
_NEGLIGIBLE = 30  # A weight e^30 times below the largest.


def phase_average(kappa: Array, *, real: bool) -> tuple[Array, Array]:
    """E cos θ under the weight exp(κ cos θ), and the log of that weight's mean less κ."""
    if real:
        return np.tanh(kappa), np.log1p(np.exp(-2 * kappa)) - np.log(2)
    from scipy.special import i0e, i1e

    scaled = i0e(kappa)
    return i1e(kappa) / scaled, np.log(scaled)


def posterior_moments(
    log_likelihood: LogLikelihood, y: Array, modulus: Array, variance: Array | float, *, real: bool
) -> tuple[Array, Array]:
    """|E[z | y]| and Var[z | y], where |ω| = modulus. The mean points along ω."""
    arrays = np.broadcast_arrays(y, modulus, variance)
    columns = [np.asarray(array, np.float64).reshape(-1, 1) for array in arrays]
    moments = np.empty((2, len(columns[0])))
    for first in range(0, len(columns[0]), _CHUNK):
        chunk = slice(first, first + _CHUNK)
        y_part, a, v = (column[chunk] for column in columns)
        moments[:, chunk] = _moments(log_likelihood, y_part, a, v, real)
    return moments[0].reshape(arrays[0].shape), moments[1].reshape(arrays[0].shape)


def _moments(
    log_likelihood: LogLikelihood, y: Array, a: Array, v: Array, real: bool
) -> tuple[Array, Array]:
    beta = 1 if real else 2

    def weigh(r: Array) -> tuple[Array, Array]:
        """The log posterior of the amplitude r less its maximum, and E cos θ given r."""
        cosine, log_mean = phase_average(beta * r * a / v, real=real)
        with np.errstate(divide="ignore", invalid="ignore"):
            prior = (beta - 1) * np.log(r) - beta * (r - a) ** 2 / (2 * v) + log_mean
            log_weight = np.maximum(log_likelihood(y, r), -1e300) + prior
        if np.isnan(log_weight).any():
            raise ValueError("the channel's log_likelihood returned NaN")
        return log_weight - log_weight.max(axis=1, keepdims=True), cosine

    # Zoom in on the amplitudes that matter, or widen if they reach the end of the range.
    low = np.zeros_like(a)
    high = np.maximum(a + 9 * np.sqrt(v), 1.5 * np.sqrt(np.maximum(y, 0)))
    midpoints = (np.arange(_SEARCH_POINTS) + 0.5) / _SEARCH_POINTS
    for _ in range(24):
        kept = weigh(low + (high - low) * midpoints)[0] > -_NEGLIGIBLE
        first = kept.argmax(axis=1, keepdims=True)
        last = _SEARCH_POINTS - 1 - kept[:, ::-1].argmax(axis=1, keepdims=True)
        spacing = (high - low) / _SEARCH_POINTS
        open_ended = (last == _SEARCH_POINTS - 1) & (low == 0)
        high = np.where(open_ended, 2 * high, low + (last + 1.5) * spacing)
        low = np.maximum(low + (first - 0.5) * spacing, 0)
        if np.all((last - first >= _SEARCH_POINTS // 4) & ~open_ended):
            break

    nodes, weights = np.polynomial.legendre.leggauss(48)
    r = low + (high - low) * (nodes + 1) / 2
    log_weight, cosine = weigh(r)
    weight = weights * np.exp(log_weight)
    weight /= weight.sum(axis=1, keepdims=True)
    mean = (weight * r * cosine).sum(axis=1, keepdims=True)
    spread = (r * cosine - mean) ** 2 + r**2 * (1 - cosine**2)
    return mean[:, 0], (weight * spread).sum(axis=1)
