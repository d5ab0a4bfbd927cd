"""The gradient descent of Maillard et al. on Σ (|z|² − y)², at the norm that y implies."""

import math
from collections.abc import Iterator

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.problem import Problem


def barzilai_borwein(problem: Problem, x: Array) -> Iterator[float]:
    """Its step |⟨Δx, Δg⟩| / ‖Δg‖² may raise the loss, so x holds the best point so far."""
    combine, dots = problem.backend.combine, problem.backend.dots
    at, move, gradient, before = x.copy(), np.zeros_like(x), np.empty_like(x), np.empty_like(x)
    least, step = math.inf, 0.1 / problem.delta
    # Gaps or saturation leave the norm unknown to within the accuracy sought.
    whole = problem.count[0] == problem.A.shape[0] and not problem.saturated_count[0]
    while 0 < step < math.inf:
        loss = problem.gradient(at, gradient, "intensity")[0, 0]
        if loss < least:
            x[:], least = at, loss
        yield least
        if move.any():
            change_size = combine(before, (1, gradient), (-1, before))[0]
            step = abs(dots(move, before)[0]) / change_size
        move[:] = at
        combine(at, (1, at), (-step, gradient))
        if whole:
            combine(at, ((dots(at, problem.times_gram(at)) / x.shape[1]) ** -0.5, at))
        combine(move, (1, at), (-1, move))
        gradient, before = before, gradient
