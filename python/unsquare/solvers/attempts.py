"""The first attempt on a block of items, and a rescue for those that it fails."""

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.methods.amp import amp
from unsquare.solvers.methods.descent import METHODS
from unsquare.solvers.methods.gvamp import gvamp
from unsquare.solvers.noise import Noise
from unsquare.solvers.problem import Plan, Problem, Watch
from unsquare.solvers.rescue import ATTEMPT_PASSES, Item, later_watch
from unsquare.solvers.starts import (
    given_start,
    spectral_start,
)
from unsquare.solvers.verdict.judge import Candidate, Verdict, examine

METHOD_NAMES = ["auto", "gvamp", "amp", *METHODS]


def solve(
    problem: Problem, noise: Noise, plan: Plan, x0: Array | None, watch: Watch | None
) -> tuple[list[Candidate], Array]:
    """Each item's best estimate with its verdict, and the passes that it took."""
    if x0 is None:
        start = spectral_start(problem, plan.prior, plan.entropy, most=plan.max_passes // 2)
    else:
        start = given_start(problem, x0)
    passes = start.passes + 1

    def alone(row: int) -> Item:
        rows = np.array([row])
        return Item(problem.subset(rows), noise.subset(rows), plan, int(passes[row]), watch, rows)

    if _descent_is_cheaper(problem, noise, plan):
        item = alone(0)
        quick = item.descend(start.x.copy(), limit=min(item.left // 2, ATTEMPT_PASSES))
        passes[0] = item.passes
        if quick.exact and quick.verdict is Verdict.BELIEVED:
            return [quick], passes

    candidates: list[Candidate] = []
    budget, told = plan.max_passes - passes, later_watch(watch, np.arange(len(problem)), passes - 1)
    if plan.method in ("auto", "gvamp"):
        limit = np.minimum(budget, 2 * ATTEMPT_PASSES) if plan.method == "auto" else budget
        outcome = gvamp(
            problem,
            start.x,
            start.variance,
            noise,
            plan.prior,
            tol=plan.tol,
            max_passes=limit,
            watch=told,
        )
        candidates = examine(
            problem, outcome, noise, "gvamp", plan, own_start=x0 is None, anchored=start.anchored
        )
        passes += outcome.passes
    elif plan.method == "amp":
        outcome = amp(problem, start.x, noise, plan.tol, budget, told)
        candidates = examine(problem, outcome, noise, "amp", plan)
        passes += outcome.passes
    for row in range(len(problem)):
        if candidates[row:] and candidates[row].verdict is Verdict.BELIEVED:
            continue
        item = alone(row)
        if plan.method in METHODS:
            candidates.append(item.descend(start.x[[row]], plan.method, plan.max_passes))
        if candidates[row].verdict is not Verdict.BELIEVED:
            candidates[row] = item.rescue(candidates[row])
        passes[row] = item.passes
        best = candidates[row]
        # An estimate assumes a true fit, unless it is that of G-VAMP with a model that holds.
        own = best.modelled and best.verdict in (Verdict.UNSETTLED, Verdict.UNCERTAIN)
        if best.verdict is not Verdict.BELIEVED and not own:
            best.error = max(best.error, 1.0)
    return candidates, passes


def _descent_is_cheaper(problem: Problem, noise: Noise, plan: Plan) -> bool:
    """Whether L-BFGS may well reach an exact fit, in one pass a step where G-VAMP takes ten."""
    plain = plan.method == "auto" and plan.prior is None and noise.name == "noiseless"
    return plain and len(problem) == 1 and problem.gram.costly and problem.redundancy[0] >= 1.75
