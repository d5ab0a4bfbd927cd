"""L-BFGS with backtracking, in the metric of AᴴA where that is known."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from unsquare._arrays import Array
from unsquare.backends import Backend
from unsquare.operators.gram import Gram
from unsquare.solvers.budget import Budget

_MEMORY = 6
_DIM = 30


class Objective(Protocol):
    """What it asks of a `Problem` of one item."""

    @property
    def backend(self) -> Backend: ...
    @property
    def gram(self) -> Gram: ...
    @property
    def budget(self) -> Budget: ...
    @property
    def delta(self) -> float: ...
    @property
    def count(self) -> Array: ...
    def gradient(self, x: Array, out: Array, loss_name: str, /) -> Array: ...


def lbfgs(
    problem: Objective, x: Array, loss_name: str = "amplitude", least_promise: float = 0
) -> Iterator[float]:
    """Moves x, and yields the loss there. It ends once a step promises less than the least."""
    combine, gram = problem.backend.combine, problem.gram

    def dot(a: Array, b: Array) -> float:
        return float(problem.backend.dots(a, b)[0])

    def evaluate(at: Array) -> tuple[float, Array]:
        gradient = np.empty_like(at)
        return problem.gradient(at, gradient, loss_name)[0, 0], gradient

    # Each entry is a step, the change that it made to the gradient, and their product.
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    loss, raw = evaluate(x)
    yield loss
    stiffness, trial, floor = problem.delta, np.empty_like(x), math.inf
    whiten = gram.whitening(0)
    gradient = whiten(raw)
    while True:
        # Where the light is not far above the misfit, a step in the metric of AᴴA would fit noise.
        if _DIM * loss < floor / 10 and gram.eigenvalues[0] < min(floor, 0.01):
            floor, stiffness = _DIM * loss * (gram.eigenvalues[0] < _DIM * loss), problem.delta
            whiten = gram.whitening(floor)
            gradient = whiten(raw)
            history.clear()

        direction, weights = -gradient, []
        for step, change, curvature in reversed(history):
            weights.append(dot(step, direction) / curvature)
            combine(direction, (1, direction), (-weights[-1], change))
        combine(direction, (1 / stiffness, direction))
        for step, change, curvature in history:
            weight = weights.pop() - dot(change, direction) / curvature
            combine(direction, (1, direction), (weight, step))

        slope, move = 2 * dot(gradient, direction) / problem.count[0], whiten(direction)
        if abs(slope) < 2 * least_promise:
            return
        for length in 0.3 ** np.arange(max(1, int(min(8, problem.budget.left[0])))):
            combine(trial, (1, x), (length, move))
            new_loss, new_raw = evaluate(trial)
            if new_loss < loss + min(0, 1e-4 * length * slope):
                break
        else:
            yield loss
            if not history:
                return  # Not even the gradient leads down: this is the level of rounding.
            history.clear()
            continue

        new_gradient = whiten(new_raw)
        combine(direction, (length, direction))
        change_size = combine(gradient, (1, new_gradient), (-1, gradient))[0]
        curvature = dot(direction, gradient)
        if 0 < curvature < math.inf and change_size > 0:
            history.append((direction, gradient, curvature))
            stiffness = change_size / curvature
        x[:], loss, raw, gradient = trial, new_loss, new_raw, new_gradient
        yield loss
