"""Approximate message passing: equations (123) and (126) to (128) of Mondelli and Montanari.

In terms of the estimate x = V s and the posterior mean ẑ = E[z | y, ω, V], a step is

    ω = Ax − (1 − V) (ẑ − ω) / (δg)                 the Onsager term, of the step before
    r = x + Aᴴ(ẑ − ω) / (δg)                        the signal, plus white noise of variance τ
    V ← τ / (1 + τ),    x ← (1 − V) r               the Gaussian prior

where g = 1 − ∂ẑ/∂ω. The paper takes g and τ from state evolution. Here they are measured, which
has the same limit for a Gaussian A, the only kind for which the Onsager term is exact.
"""

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.noise import Noise
from unsquare.solvers.problem import Outcome, Problem, Watch

# Below about this V, the iteration needs two safeguards at any finite d.
_NEAR = 0.15
# The channels' posterior variances do not follow V further down.
_LEAST = 1e-14


def amp(
    problem: Problem, start: Array, noise: Noise, tol: float, max_passes: Array, watch: Watch | None
) -> Outcome:
    """Iterate from ``start``, whose scale does not matter."""
    count, n = len(problem), problem.A.shape[0]
    x, move = start.copy(), problem.zeros()
    variance = _calibrate(problem, x)
    message = problem.zeros(3 * problem.y.shape[1], real=True)
    # The pass returns Aᴴ(ω + reach · (ẑ − ω)), in which this reach leaves no trace of ω alone.
    reach = np.full(count, float(np.finfo(x.dtype).eps) ** -2)
    onsager, damping = np.zeros(count), _damping(problem)
    passes, settled, running = np.ones(count, int), np.zeros(count, bool), max_passes > 1
    while running.any():
        step = [np.ones(count), np.zeros(count), -onsager, reach, variance]
        fall, moved, _ = noise.posterior_pass(problem, message, x, move, step) / (n * variance)
        passes += running

        # g is also `moved`, the mean of |ẑ − ω|² / V. That form keeps a weak signal, and the
        # derivative itself keeps V from running away from the true error once that is small.
        near = 1 / (1 + (variance / _NEAR) ** 2)
        moved = np.maximum(moved, 1e-12)
        derivative = np.maximum(fall, np.minimum(moved, 1) / 4)
        g = moved * (derivative / moved) ** near
        tau = variance * moved / (problem.nominal_oversampling * g**2)
        problem.backend.combine(move, (1 / (problem.delta * g * reach), move))

        # Along x itself r − x averages τx, and near a fit it overshoots any departure from that.
        # Halving the departure, which vanishes as d grows, keeps the norm of x from oscillating.
        overshoot = near / 2 * (problem.backend.dots(move, x) / problem.backend.dots(x, x) - tau)
        shrink = 1 / (1 + tau)
        terms = (shrink, move), (shrink * (1 - overshoot) - 1, x)
        change = problem.backend.combine(move, *terms) / x.shape[1]
        problem.backend.combine(x, (1, x), (damping * running, move))
        variance = np.where(running, np.maximum(tau * shrink, _LEAST), variance)
        onsager = running * shrink / (problem.nominal_oversampling * g)
        if watch is not None:
            watch(np.flatnonzero(running), x[running], passes[running])

        settled |= running & ((tau <= (tol / 4) ** 2) | (change <= 1e-4 * tau * shrink**2))
        running &= ~settled & np.isfinite(change) & (passes < max_passes)
    # V is the error only for a Gaussian A, so the verdict is left to estimate it from the fit.
    freedom = np.full(count, problem.gram.lit_share / problem.oversampling)
    return Outcome(x, np.full(count, np.nan), settled, passes, freedom, np.ones(count))


def _damping(problem: Problem) -> float:
    """One, unless AᴴA has eigenvalues beyond a Gaussian matrix's, along which AMP would diverge."""
    edge = (1 + problem.nominal_oversampling**-0.5) ** 2
    excess = problem.gram.eigenvalues[-1] / edge
    return 1.0 if excess < 1.05 else float(0.8 / excess)


def _calibrate(problem: Problem, x: Array) -> Array:
    """Scale x to be the mean of the signal given x, and return the variance left. Takes one pass.

    The squared overlap is the slope of y against |Ax|², if x was found without A.
    """
    loss, power, fourth = problem.gradient(x, np.empty_like(x), "intensity")
    y = np.nan_to_num(problem.y)  # Negative values count, or noise would bias the slope.
    mean, second = y.sum(axis=1) / problem.count, problem.backend.dots(y, y) / problem.count
    covariance = (fourth + second) / 2 - loss - mean * power
    overlap = np.clip(np.nan_to_num(covariance * power / (fourth - power**2)), 0.01, 0.99)
    problem.backend.combine(x, (np.sqrt(overlap / power), x))
    return np.asarray(1 - overlap)
