"""Methods that descend a loss, on one item at a time. None of them can diverge."""

import math
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.problem import Outcome, Problem, Watch

Steps = Iterator[tuple[float, int]]
"""A method moves x in place. It yields the loss at x and the passes that the step took."""
Method = Callable[[Problem, Array], Steps]

_MEMORY = 6
_PATIENCE = 20


def descend(
    method: Method,
    problem: Problem,
    x: Array,
    *,
    tol: float,
    max_passes: int,
    watch: Watch | None = None,
) -> Outcome:
    """Run a method until the root of its loss is well below tol, or has stopped falling."""
    losses: deque[float] = deque(maxlen=_PATIENCE)
    passes, settled = 0, True
    for loss, cost in method(problem, x):
        passes += cost
        losses.append(loss)
        if watch is not None:
            watch(np.zeros(1, int), x, np.array([passes]))
        if loss <= (tol / 4) ** 2 or (len(losses) == _PATIENCE and losses[0] - loss <= 2e-3 * loss):
            break
        if passes >= max_passes:
            settled = False
            break
    freedom = np.array([problem.gram.lit_share / problem.oversampling])
    return Outcome(
        x, np.full(1, np.nan), np.array([settled]), np.array([passes]), freedom, np.ones(1)
    )


def _unmix(problem: Problem, gradient: Array, floor: float) -> tuple[Array, int]:
    """(AᴴA)⁻¹ gradient, with ``floor`` of their mean added to the eigenvalues; and the passes."""
    out = np.zeros_like(gradient)
    q, p = np.array([floor * problem.delta]), np.array([problem.delta])
    return out, int(problem.gram.solve(q, p, gradient, out, problem.backend)[0])


def projections(problem: Problem, x: Array) -> Steps:
    """Alternating projections: give Ax the measured amplitudes, then fit x to that."""
    gradient = np.empty_like(x)
    while True:
        loss = problem.gradient(x, gradient)[0, 0]
        step, passes = _unmix(problem, gradient, 1e-7)
        problem.backend.combine(x, (1, x), (-1, step))
        yield loss, 1 + passes


def wirtinger(problem: Problem, x: Array) -> Steps:
    """Wirtinger flow (Candès, Li and Soltanolkotabi 2015): gradient descent on Σ (|z|² − y)².

    Its step grows while the loss falls and is cut when it does not, so it needs no schedule.
    """
    gradient, trial, trial_gradient = (np.empty_like(x) for _ in range(3))
    loss, step = problem.gradient(x, gradient, "intensity")[0, 0], 0.1 / problem.delta
    yield loss, 1
    while step > 1e-12:
        problem.backend.combine(trial, (1, x), (-step, gradient))
        trial_loss = problem.gradient(trial, trial_gradient, "intensity")[0, 0]
        if trial_loss < loss:
            x[:], loss, step = trial, trial_loss, 1.1 * step
            gradient, trial_gradient = trial_gradient, gradient
        else:
            step /= 2
        yield loss, 1


def barzilai_borwein(problem: Problem, x: Array) -> Steps:
    """The gradient descent of Maillard et al. on Σ (|z|² − y)², at the norm that y implies.

    Its step |⟨Δx, Δg⟩| / ‖Δg‖² may raise the loss, so x holds the best point so far.
    """
    at, move = x.copy(), np.zeros_like(x)
    gradient, before = np.empty_like(x), np.empty_like(x)
    least, step = math.inf, 0.1 / problem.delta
    # Gaps or saturation leave the norm unknown to within the accuracy sought.
    whole = problem.count[0] == problem.A.shape[0] and not problem.saturated_count[0]
    while 0 < step < math.inf:
        loss = problem.gradient(at, gradient, "intensity")[0, 0]
        if loss < least:
            x[:], least = at, loss
        yield least, 1
        if move.any():
            change_size = problem.backend.combine(before, (1, gradient), (-1, before))[0]
            step = abs(problem.backend.dots(move, before)[0]) / change_size
        move[:] = at
        problem.backend.combine(at, (1, at), (-step, gradient))
        if whole:
            power = (
                problem.backend.dots(at, problem.gram.multiply(at, problem.backend)) / x.shape[1]
            )
            problem.backend.combine(at, (power**-0.5, at))
        problem.backend.combine(move, (1, at), (-1, move))
        gradient, before = before, gradient


def lbfgs(problem: Problem, x: Array, loss_name: str = "amplitude") -> Steps:
    """L-BFGS with backtracking, in the metric of AᴴA where that is known."""
    gram = problem.gram

    def dot(a: Array, b: Array) -> float:
        return float(problem.backend.dots(a, b)[0])

    def evaluate(at: Array) -> tuple[float, Array]:
        gradient = np.empty_like(at)
        return problem.gradient(at, gradient, loss_name)[0, 0], gram.whiten(gradient)

    # Each entry is a step, the change that it made to the gradient, and their product.
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    loss, gradient = evaluate(x)
    yield loss, 1
    stiffness, trial = problem.delta, np.empty_like(x)
    while True:
        direction, weights = -gradient, []
        for step, change, curvature in reversed(history):
            weights.append(dot(step, direction) / curvature)
            problem.backend.combine(direction, (1, direction), (-weights[-1], change))
        problem.backend.combine(direction, (1 / stiffness, direction))
        for step, change, curvature in history:
            weight = weights.pop() - dot(change, direction) / curvature
            problem.backend.combine(direction, (1, direction), (weight, step))

        slope, move = 2 * dot(gradient, direction) / problem.count[0], gram.whiten(direction)
        for passes in range(1, 9):
            length = 0.3 ** (passes - 1)
            problem.backend.combine(trial, (1, x), (length, move))
            new_loss, new_gradient = evaluate(trial)
            if new_loss < loss + min(0, 1e-4 * length * slope):
                break
        else:
            yield loss, passes
            if not history:
                return  # Not even the gradient leads down: this is the level of rounding.
            history.clear()
            continue

        problem.backend.combine(direction, (length, direction))
        change_size = problem.backend.combine(gradient, (1, new_gradient), (-1, gradient))[0]
        curvature = dot(direction, gradient)
        if 0 < curvature < math.inf and change_size > 0:
            history.append((direction, gradient, curvature))
            stiffness = change_size / curvature
        x[:], loss, gradient = trial, new_loss, new_gradient
        yield loss, passes


METHODS: dict[str, Method] = {
    "lbfgs": lbfgs,
    "lbfgs-poisson": lambda problem, x: lbfgs(problem, x, "poisson"),
    "wirtinger": wirtinger,
    "projections": projections,
    "gradient": barzilai_borwein,
}
