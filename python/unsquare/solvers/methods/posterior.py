"""The measurements' half of an iteration of message passing."""

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.problem import Problem


def posterior_pass(
    problem: Problem, message: Array, signal: Array, out: Array, step: list[Array]
) -> Array:
    """Update ω by ``step`` (push, keep, keep_gain, reach, variance) and take its posterior.

    Returns the sums of how far the variance fell, of |ẑ − ω|², and of (ẑ − ω) · ω.
    """
    noise = problem.noise

    def run(y: Array, step: list[Array]) -> Array:
        steps = np.array([*step, noise.level]).T
        rule = problem.backend.message_rule(
            noise.kind.rule, y, message, steps, problem.real_field, problem.saturated
        )
        return problem.run_pass(rule, signal, out)

    sums = run(problem.y, step)
    if noise.is_native:
        return sums
    # That pass only made ω. A second one, which leaves ω alone, applies the posterior.
    moduli = np.hypot(*np.split(message, 3, axis=1)[:2])
    y = problem.y if problem.saturated is None else np.where(problem.saturated, np.nan, problem.y)
    means, falls = noise.posterior(y, moduli, step[-1], problem.mean, real=problem.real_field)
    np.copyto(means, problem.y, where=np.isnan(y))
    zero = np.zeros(len(problem))
    return np.asarray(run(means, [zero, zero + 1, zero, *step[3:]]) + np.outer([1, 0, 0], falls))
