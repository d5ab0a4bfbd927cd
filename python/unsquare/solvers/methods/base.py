"""The one loop that runs every method: it stops, reports, and drops the items that are done."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array
from unsquare.data.rows import Rows
from unsquare.solvers.problem import Problem
from unsquare.solvers.starts import Start

_PATIENCE = 20


@dataclass
class Step(Rows):
    """Where a method has got to. Only message passing knows more than x."""

    x: Array
    settled: Array
    error: Array  # Its own estimate of the relative error, or NaN.
    freedom: Array  # How many numbers it has fitted, for each real number in z.
    variance: Array  # Of each z, as its own intensity shows it.
    excess: Array  # The part of that which the channel does not account for.
    doubt: Array  # The prior's variance of x, in any direction that A does not see.

    @classmethod
    def at(cls, problem: Problem, x: Array, settled: Array) -> "Step":
        """Of a fit of every unknown."""
        freedom = np.full(len(x), problem.gram.lit_share / problem.oversampling)
        unknown = np.full((3, len(x)), np.nan)
        return cls(x, settled, unknown[0], freedom, unknown[1], unknown[2], np.ones(len(x)))


Steps = Generator[Step, tuple[Problem, Array] | None, None]
"""If items are dropped, a method is sent what is left of its problem, and which rows those were."""
Method = Callable[[Problem, Start], Steps]


def run(method: Method, problem: Problem, start: Start) -> Step:
    """Iterate until each item has settled or spent its budget. The start is overwritten."""
    count, rows = len(problem), np.arange(len(problem))
    running, outcome = np.ones(count, bool), None
    steps, remainder = method(problem, start), None
    while True:
        step, remainder = steps.send(remainder), None
        if problem.report is not None:
            _report(problem, np.flatnonzero(running), step.x)
        stopping = running & (step.settled | (problem.budget.left <= 0))
        if not stopping.any():
            continue
        if np.count_nonzero(stopping) == count:
            return step
        outcome = outcome or step.take(np.arange(count))
        outcome.put(rows[stopping], step.take(stopping))
        problem.budget.paying = running = running & ~stopping
        if not running.any():
            return outcome
        # Dropping rows copies the others, so finished ones idle until there are a few.
        if running.mean() <= 0.75:
            kept = np.flatnonzero(running)
            problem, rows, running = problem.subset(kept), rows[kept], running[kept]
            remainder = problem, kept


def _report(problem: Problem, rows: Array, x: Array) -> None:
    assert problem.report is not None
    problem.report(
        problem.budget.rows[rows],
        problem.budget.passes[rows],
        lambda i: problem.in_user_units(rows[[i]], x[rows[[i]]]),
    )


@dataclass(frozen=True)
class Descent:
    """A method for one item at a time, which cannot diverge.

    It has settled when the root of its loss is well below tol, or has stopped falling.
    """

    losses: Callable[[Problem, Array], Iterator[float]]
    """Moves x in place, and yields the loss there. It ends if it can go no lower."""
    least_fall: float = 2e-3

    def __call__(self, problem: Problem, start: Start) -> Steps:
        step = Step.at(problem, start.x, np.zeros(1, bool))
        recent: deque[float] = deque(maxlen=_PATIENCE)
        for loss in self.losses(problem, start.x):
            recent.append(loss)
            level = len(recent) == _PATIENCE and recent[0] - loss <= self.least_fall * loss
            step.settled[0] = level or loss <= (problem.plan.tol / 4) ** 2
            yield step
        step.settled[0] = True
        yield step
