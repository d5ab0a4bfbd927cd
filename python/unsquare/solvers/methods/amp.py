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
from unsquare.solvers.methods.base import Step, Steps
from unsquare.solvers.methods.posterior import Posteriors
from unsquare.solvers.problem import Problem
from unsquare.solvers.starts import Start

# Below about this V, the iteration needs two safeguards at any finite d.
_NEAR = 0.15
# The channels' posterior variances do not follow V further down.
_LEAST = 1e-14


def amp(problem: Problem, start: Start) -> Steps:
    """The scale of the start does not matter."""
    combine, dots, n = problem.backend.combine, problem.backend.dots, problem.A.shape[0]
    x, move, damping = start.x, problem.zeros(), _damping(problem)
    variance, onsager = _calibrate(problem, x), np.zeros(len(x))
    message = problem.zeros(3 * problem.y.shape[1], real=True)
    posteriors = Posteriors(problem)
    while True:
        # With no echo, the pass returns Aᴴ(ẑ − ω).
        scalars = posteriors.scalars
        scalars["push"], scalars["keep"], scalars["keep_gain"] = 1, 0, -onsager
        scalars["echo"], scalars["reach"], scalars["assumed"] = 0, 1, variance
        fall, moved, _ = posteriors.run_pass(message, x, move) / (n * variance)

        # g is also `moved`, the mean of |ẑ − ω|² / V. That form keeps a weak signal, and the
        # derivative itself keeps V from running away from the true error once that is small.
        near = 1 / (1 + (variance / _NEAR) ** 2)
        moved = np.maximum(moved, 1e-12)
        derivative = np.maximum(fall, np.minimum(moved, 1) / 4)
        g = moved * (derivative / moved) ** near
        tau = variance * moved / (problem.nominal_oversampling * g**2)
        combine(move, (1 / (problem.delta * g), move))

        # Along x itself r − x averages τx, and near a fit it overshoots any departure from that.
        # Halving the departure, which vanishes as d grows, keeps the norm of x from oscillating.
        overshoot = near / 2 * (dots(move, x) / dots(x, x) - tau)
        shrink = 1 / (1 + tau)
        change = combine(move, (shrink, move), (shrink * (1 - overshoot) - 1, x)) / x.shape[1]
        combine(x, (1, x), (damping, move))
        variance = np.maximum(tau * shrink, _LEAST)
        onsager = shrink / (problem.nominal_oversampling * g)

        settled = (tau <= (problem.plan.tol / 4) ** 2) | ~(change > 1e-4 * tau * shrink**2)
        # V is the error only for a Gaussian A, so the verdict is left to estimate it from the fit.
        if left := (yield Step.at(problem, x, settled)):
            problem, rows = left
            posteriors.keep(problem, rows)
            x, move, message = x[rows], move[rows], message[rows]
            variance, onsager = variance[rows], onsager[rows]


def _damping(problem: Problem) -> float:
    """One, unless AᴴA has eigenvalues beyond a Gaussian matrix's, along which AMP would diverge."""
    edge = (1 + problem.nominal_oversampling**-0.5) ** 2
    excess = problem.gram.eigenvalues[-1] / edge
    return 1.0 if excess < 1.05 else float(0.8 / excess)


def _calibrate(problem: Problem, x: Array) -> Array:
    """Scale x to be the mean of the signal given x, and return the variance left. Takes one pass.

    The squared overlap is the slope of y against |Ax|², if x was found without A.
    """
    loss, power, fourth = problem.gradient(x, None, "intensity")
    y = np.nan_to_num(problem.y)  # Negative values count, or noise would bias the slope.
    mean, second = y.sum(axis=1) / problem.count, problem.backend.dots(y, y) / problem.count
    covariance = (fourth + second) / 2 - loss - mean * power
    overlap = np.clip(np.nan_to_num(covariance * power / (fourth - power**2)), 0.01, 0.99)
    problem.backend.combine(x, (np.sqrt(overlap / power), x))
    return np.asarray(1 - overlap)
