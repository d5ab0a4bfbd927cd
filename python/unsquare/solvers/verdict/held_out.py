"""Does a fit predict data that it has not seen?"""

from dataclasses import replace

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.problem import Problem
from unsquare.solvers.verdict import limits


def without_some(problem: Problem) -> Problem:
    """With a few measurements left out, or as it is if none can be spared."""
    A, spare = problem.A, 1 - 1 / (problem.redundancy * problem.repeats)
    share = np.minimum(limits.HELD_SHARE, spare / 8)
    share *= share * problem.count >= limits.FEWEST_HELD
    if not share.any():
        return problem
    lots = A.draw_lots(np.random.default_rng(problem.plan.entropy))
    gaps = np.where(lots < share[:, np.newaxis], np.nan, A.real_dtype.type(0))
    y = problem.y + A.to_packed(gaps, 0, problem.backend)
    return replace(problem, y=y, count=np.count_nonzero(~np.isnan(y), axis=1))


def overfit(problem: Problem, form: Problem, whole: Array, seen: Array) -> Array:
    """The misfit of what ``form`` leaves out over that of the rest, or NaN, from the mean losses.

    A fit that keeps the share k of the noise's variance in its misfit should score 1/k.
    """
    held = problem.count - form.count
    unseen = (whole * problem.count - seen * form.count) / np.where(held > 0, held, np.nan)
    return np.asarray(
        np.sqrt(np.maximum(unseen, 0) / seen) if form.A is problem.A else held * np.nan
    )
