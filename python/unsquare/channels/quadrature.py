"""The posterior of a field z ~ N(ω, V) given y, for any likelihood of its amplitude."""

import functools
from collections.abc import Callable

import numpy as np

from unsquare._arrays import Array

LogLikelihood = Callable[[Array, Array], Array]

_CHUNK = 512  # So few that the values at all their nodes stay in cache.
_ROOTS, _RULE = np.polynomial.legendre.leggauss(32)
_NODES = (_ROOTS + 1) / 2
_MARKS = np.r_[-3, _NODES, 4]  # The nodes, between the places to which a window widens.
_NEGLIGIBLE = 20  # A weight e^20 times below the largest.
_ROUNDS = 30
_TABLE_STEPS = 4096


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
    y, a, v = (np.asarray(array, np.float64).ravel() for array in arrays)
    deviation = np.sqrt(v if real else v / 2)
    # Most posteriors lie within their prior. The others move their windows until they fill them.
    windows = np.stack([np.maximum(a - 7.5 * deviation, 0), a + 7.5 * deviation])
    moments, pending = np.empty((2, len(y))), np.ones(len(y), bool)
    for turn in range(_ROUNDS):
        if len(indices := np.flatnonzero(pending)) == 0:
            break
        for first in range(0, len(indices), _CHUNK):
            at = indices[first : first + _CHUNK]
            low, high = windows[:, at]
            r = low + (high - low) * _NODES[:, np.newaxis]
            log_weight, found = _log_weight(log_likelihood, y[at], r, a[at], deviation[at])
            windows[:, at], filled = _next_window(low, high, log_weight > -_NEGLIGIBLE)
            if not found.all():
                # A likelihood that is zero at every node is narrow or far away: close in on √y.
                lost = at[~found]
                root = np.sqrt(np.maximum(y[lost], 0))
                reach = (root + a[lost] + 7.5 * deviation[lost]) / 3**turn
                windows[:, lost] = np.maximum(root - reach, 0), root + reach
            done = (filled & found) | (turn == _ROUNDS - 1)
            if not done.all():
                at, r, log_weight = at[done], r.compress(done, 1), log_weight.compress(done, 1)
            moments[:, at] = _moments(r, log_weight, a[at] / deviation[at] ** 2, real)
            pending[at] = False
    return moments[0].reshape(arrays[0].shape), moments[1].reshape(arrays[0].shape)


def _log_weight(
    log_likelihood: LogLikelihood, y: Array, r: Array, a: Array, deviation: Array
) -> tuple[Array, Array]:
    """log p(y | r) − (r − a)²/2σ² less each column's maximum, and whether that is finite."""
    log_weight = r - a
    log_weight *= log_weight
    log_weight *= -0.5 / deviation**2
    with np.errstate(divide="ignore", invalid="ignore"):
        log_weight += log_likelihood(y[np.newaxis], r)
    top = log_weight.max(axis=0)
    if not np.all(top < np.inf):
        raise ValueError("the channel's log_likelihood returned NaN or +inf")
    found = top > -np.inf
    log_weight[:, ~found] = 0
    log_weight -= np.where(found, top, 0)
    return log_weight, found


def _next_window(low: Array, high: Array, kept: Array) -> tuple[Array, Array]:
    """Zoom in on the nodes kept, or widen past an end that they reach; and if neither is needed."""
    start, stop = _MARKS[kept.argmax(axis=0)], _MARKS[-1 - kept[::-1].argmax(axis=0)]
    window = np.maximum(low + (high - low) * np.stack([start, stop]), 0)
    closed = ~kept[-1] & (~kept[0] | (low == 0))
    return window, closed & (window[1] - window[0] > 0.7 * (high - low))


def _moments(r: Array, log_weight: Array, stiffness: Array, real: bool) -> tuple[Array, Array]:
    """Integrate over the nodes r, at each of which the phase has the concentration κ."""
    kappa = r * stiffness
    weight = np.exp(log_weight)
    if real:
        other_sign = np.exp(-2 * kappa)
        mass = 1 + other_sign
        doubt = 2 * other_sign / mass
    else:
        mass, doubt = _bessel_terms(kappa)
        weight *= r
    weight *= mass
    total = _RULE @ weight
    # With the doubt 1 − E cos θ at hand, a small variance needs no subtraction of large terms.
    lost = r * doubt
    along = r - lost
    mean = _RULE @ (weight * along) / total
    spread = (along - mean) ** 2 + lost * (r + along)
    return mean, _RULE @ (weight * spread) / total


def _bessel_terms(kappa: Array) -> tuple[Array, Array]:
    """I₀(κ) e^−κ and 1 − I₁(κ)/I₀(κ), to 1e-7, from a table in u = 4/(4 + κ)."""
    u = 4 / (4 + kappa)
    place = u * _TABLE_STEPS
    index = place.astype(np.intp)
    mass, doubt = (
        intercepts.take(index) + slopes.take(index) * place
        for intercepts, slopes in _bessel_table()
    )
    return mass * np.sqrt(u), doubt * u


@functools.cache
def _bessel_table() -> list[tuple[Array, Array]]:
    # Divided by √u and by u, both stay smooth up to an infinite κ.
    u = np.maximum(np.linspace(0, 1, _TABLE_STEPS + 1), 1e-7)
    cosine, log_mass = phase_average(4 / u - 4, real=False)
    lines = []
    for values in (np.exp(log_mass) / np.sqrt(u), (1 - cosine) / u):
        slopes = np.diff(values, append=values[-1])
        lines.append((values - slopes * np.arange(len(u)), slopes))
    return lines
