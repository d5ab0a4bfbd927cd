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
    if noise.stated is None or noise.is_native:
        return sums
    # That pass only made ω. A second one, which leaves ω alone, applies the posterior.
    moduli = np.hypot(*np.split(message, 3, axis=1)[:2])
    means, falls = problem.y.copy(), np.empty(len(problem))
    for row, (y, mean) in enumerate(zip(problem.y, problem.mean, strict=True)):
        valid, unit = ~np.isnan(y), np.sqrt(mean)
        if problem.saturated is not None:
            valid &= problem.saturated[row] == 0
        modulus, variance = noise.stated.posterior(
            y[valid] * mean,
            moduli[row, valid] * unit,
            step[-1][row] * mean,
            real=problem.real_field,
        )
        means[row, valid], falls[row] = modulus / unit, np.sum(step[-1][row] - variance / mean)
    zero = np.zeros(len(problem))
    return np.asarray(run(means, [zero, zero + 1, zero, *step[3:]]) + np.outer([1, 0, 0], falls))
