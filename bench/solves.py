"""One row for one solve, beside the peers' quickest ways to the same image."""

import math
from collections.abc import Callable

import numpy as np

import unsquare as us

from .peers.base import Recipe
from .peers.tuning import tune
from .results import ONE_THREAD, OURS, Figure, Row, timed
from .run import Run
from .signals import GOAL
from .timing import Call


def from_masks(masks: np.ndarray, y: np.ndarray, **options: object) -> us.Result:
    """The default call, with the making of its operator."""
    return us.reconstruct(us.CodedDiffraction(masks, ndim=masks.ndim - 1), y, **options)


def product_call(A: us.Operator, y: np.ndarray) -> Call:
    D, v = us.data_matrix(A, y), np.ones(A.signal_shape, A.dtype)
    return lambda: D.forward(v)


def solve_row(
    run: Run,
    case: str,
    solve: Callable[..., us.Result],
    x: np.ndarray,
    *,
    goal: float | None = GOAL,
    product: Call | None = None,
    one_thread: bool = False,
    recipes: dict[str, list[list[Recipe]]] | None = None,
    at_least: dict[str, float] | None = None,
) -> Row:
    """``product`` is one D_n·v on the same operator, as the unit for the cost of a pass."""
    result = solve()
    tuned = {name: tune(stages, x) for name, stages in (recipes or {}).items()}
    finishers = {name: found for name, found in tuned.items() if found}
    answers: dict[str, np.ndarray] = {}
    calls = {OURS: solve} | {
        name: lambda name=name: answers.update({name: finishers[name]()}) for name in finishers
    }
    if one_thread:
        calls[ONE_THREAD] = lambda: solve(threads=1)
    if product:
        calls["product"] = product
    times = dict.fromkeys(tuned, math.inf) | run.race(calls)
    for name, answer in answers.items():
        if not us.relative_error(answer, x) < GOAL:
            raise AssertionError(f"{name} misses the goal when timed, on {case}")

    figures = [
        Figure("error", us.relative_error(result.x, x), at_most=goal),
        Figure("passes", result.passes),
    ]
    if product:
        figures.append(Figure("products a pass", times[OURS] / result.passes / times["product"]))
    note = "; ".join(f"{name}: {found}" for name, found in finishers.items())
    return timed(case, times, *figures, at_least=at_least, note=note)
