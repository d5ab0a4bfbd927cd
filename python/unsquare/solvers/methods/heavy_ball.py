"""Polyak's heavy ball, which ends G-VAMP's work on exact data at about half the cost a pass.

Near x the amplitude loss is a parabola. In the metric of AᴴA its Hessian is the product of two
projections: on the radial parts of the fields, a share p of their real numbers, and on the range of
A, a share q. For a random A its eigenvalues fill (√(p(1 − q)) ± √(q(1 − p)))² (Wachter 1980), so

    x ← x − gradient / (p(1 − q)) + b (x − the x before),   b = q(1 − p) / (p(1 − q))

needs no search, and takes √b off the error each time, as G-VAMP does once its prior is of no use.
"""

from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np

from unsquare._arrays import Array
from unsquare.channels import Noiseless
from unsquare.data.rows import Rows
from unsquare.solvers.methods.base import Step, Steps
from unsquare.solvers.methods.gvamp import gvamp
from unsquare.solvers.problem import Problem
from unsquare.solvers.starts import Start
from unsquare.solvers.verdict import limits

# The error below which the loss is a parabola, and the largest b at which no prior is needed.
_NEAR, _MOST_MOMENTUM = 0.04, 0.55
# G-VAMP goes on until its error falls at the ball's rate, within this share. Before that its prior
# still helps, or its estimate of the error is not yet steady.
_LEVEL = 0.2
# A loss that falls behind its course by this factor has met noise, or an A that is not random.
_BEHIND = 3

Remainder = tuple[Problem, Array] | None
Rolling = Generator[Step, Remainder, Remainder]


def gvamp_then_heavy_ball(problem: Problem, start: Start) -> Steps:
    """If the data turn out not to be exact, G-VAMP goes on from where it was."""
    steps, remainder = gvamp(problem, start), None
    hopeful, earlier = _applies(problem), None
    while True:
        step = steps.send(remainder)
        if (remainder := (yield step)) is not None:
            problem, step, earlier = remainder[0], step.take(remainder[1]), None
        if hopeful and earlier is not None and _is_time(problem, step, earlier):
            hopeful, remainder = False, (yield from _roll(problem, step, earlier.x, remainder))
        near = hopeful and step.error.max() < _NEAR
        earlier = replace(step, x=step.x.copy()) if near else None


def _applies(problem: Problem) -> bool:
    prior, exact = problem.plan.prior, 0 < problem.plan.tol < limits.EXACT / 2
    plain = problem.noise.kind is Noiseless and problem.saturated is None
    if not (exact and plain and (prior is None or prior.learned) and problem.is_random):
        return False
    large = problem.A.shape[1] >= limits.LARGE
    free = large and not (problem.real_field or problem.has_conjugates or problem.gram.costly)
    return free and problem.gram.lit_share == 1 and _tuning(problem)[1].max() < _MOST_MOMENTUM


def _tuning(problem: Problem) -> tuple[Array, Array]:
    """The length of the step, and b."""
    p, q = problem.count / (2 * problem.A.shape[0]), min(1 / problem.oversampling, 0.9)
    return 1 / (p * (1 - q)), q * (1 - p) / (p * (1 - q))


def _is_time(problem: Problem, step: Step, earlier: Step) -> bool:
    rate = np.sqrt(_tuning(problem)[1])
    needed = np.log(problem.plan.tol / step.error) / np.log(rate)
    level = np.abs(step.error / (rate * earlier.error) - 1) < _LEVEL
    return bool(np.all(level & (needed + 5 < problem.budget.left)) and needed.max() > 2)


@dataclass
class _Ball(Rows):
    rows: Array  # Among those that G-VAMP has.
    x: Array
    before: Array
    gradient: Array
    length: Array
    momentum: Array
    error: Array  # Of x.
    loss: Array  # Of the x before.
    ceiling: Array
    rolling: Array


def _roll(problem: Problem, last: Step, before: Array, remainder: Remainder) -> Rolling:
    """Until each row has settled or fallen behind. Returns what G-VAMP is to be sent."""
    backend, count, x = problem.backend, len(problem), last.x
    rows = np.arange(count) if remainder is None else remainder[1]
    unknown = np.full(count, np.inf)
    # G-VAMP's last move goes on, less what it did to the norm.
    backend.combine(before, (backend.dots(x, x) / backend.dots(x, before), before))
    vectors = x.copy(), before, np.empty_like(x)
    s = _Ball(rows, *vectors, *_tuning(problem), last.error, unknown, unknown, np.ones(count, bool))
    step = Step.at(problem, s.x, ~s.rolling)
    while s.rolling.any():
        loss, power, _ = problem.gradient(s.x, s.gradient)
        # Along x itself the curvature is one, beyond those eigenvalues, so that part gets its own.
        outward = backend.dots(s.x, s.gradient) / (power * problem.count)
        a, b, pull = s.length, s.momentum, problem.gram.inverse(s.gradient, backend)
        terms = (1 + b + (a - 1) * outward, s.x), (-a / problem.delta, pull), (-b, s.before)
        backend.combine(s.before, *terms)
        s.x, s.before = s.before, s.x

        # G-VAMP knew the error, which from then on falls as the root of the loss does.
        fall = np.where(s.loss < np.inf, loss / s.loss, b)
        s.error = s.error * np.sqrt(fall)
        step.x, step.error = s.x, s.error
        step.settled = s.rolling & (s.error < problem.plan.tol)
        s.rolling &= (loss < s.ceiling) & ~step.settled
        s.loss, s.ceiling = loss, np.minimum(s.ceiling, _BEHIND * loss) * b**0.9
        if (left := (yield step)) is not None:
            problem, s, step = left[0], s.take(left[1]), step.take(left[1])
            remainder = problem, s.rows
    return remainder
