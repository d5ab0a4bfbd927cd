"""Wirtinger flow (Candès, Li and Soltanolkotabi 2015): gradient descent on Σ (|z|² − y)²."""

from collections.abc import Iterator

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.problem import Problem


def wirtinger(problem: Problem, x: Array) -> Iterator[float]:
    """Its step grows while the loss falls and is cut when it does not, so it needs no schedule."""
    gradient, trial, trial_gradient = (np.empty_like(x) for _ in range(3))
    loss, step = problem.gradient(x, gradient, "intensity")[0, 0], 0.1 / problem.delta
    yield loss
    while step > 1e-12:
        problem.backend.combine(trial, (1, x), (-step, gradient))
        trial_loss = problem.gradient(trial, trial_gradient, "intensity")[0, 0]
        if trial_loss < loss:
            x[:], loss, step = trial, trial_loss, 1.1 * step
            gradient, trial_gradient = trial_gradient, gradient
        else:
            step /= 2
        yield loss
