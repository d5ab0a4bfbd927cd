"""Alternating projections: give Ax the measured amplitudes, then fit x to that."""

from collections.abc import Iterator

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.problem import Problem


def projections(problem: Problem, x: Array) -> Iterator[float]:
    gradient, delta = np.empty_like(x), np.array([problem.delta])
    while True:
        loss, step = problem.gradient(x, gradient)[0, 0], problem.zeros()
        problem.solve_gram(1e-7 * delta, delta, gradient, step)
        problem.backend.combine(x, (1, x), (-1, step))
        yield loss
