"""Further attempts on an item whose first estimate cannot be believed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from unsquare._arrays import Array, standard_normal
from unsquare.compare import squared_overlap
from unsquare.solvers.methods.descent import METHODS, descend
from unsquare.solvers.methods.gvamp import gvamp
from unsquare.solvers.noise import Noise
from unsquare.solvers.problem import Outcome, Plan, Problem, Watch
from unsquare.solvers.starts import (
    Start,
    leave_real_axis,
    random_rows,
    scaled_start,
    spectral_start,
)
from unsquare.solvers.verdict.judge import LARGE, Candidate, Verdict, compare, distance, examine

# The most passes that one of several attempts may take.
ATTEMPT_PASSES = 400


def later_watch(watch: Watch | None, rows: Array, passes: Array) -> Watch | None:
    """A watch for a later stage, on some of the rows."""
    if watch is None:
        return None
    return lambda some, x, more: watch(rows[some], x, passes[some] + more)


@dataclass
class Item:
    """Attempts on one item, within one budget of passes."""

    problem: Problem
    noise: Noise
    plan: Plan
    passes: int
    watch: Watch | None
    rows: Array

    @property
    def left(self) -> int:
        return self.plan.max_passes - self.passes

    def rescue(self, first: Candidate) -> Candidate:
        """Look for a better estimate or, if the user chose the method, for a second opinion."""
        problem, automatic = self.problem, self.plan.method == "auto"
        unknowns = problem.A.shape[1]
        # A large problem does the same again, unless least squares can do what G-VAMP could not.
        hopeless = problem.redundancy[0] <= 1 or (self.noise.name != "noiseless" and first.speckled)
        if first.verdict is not Verdict.UNCONFIRMED and (
            not automatic or (hopeless and unknowns >= LARGE)
        ):
            return first
        if first.verdict in (Verdict.SPLIT, Verdict.AMBIGUOUS):
            return first
        candidates, best = [first], first
        # Small problems have spurious minima that several starts find, and passes there are cheap.
        least = 2 if unknowns >= LARGE else 4 if unknowns >= 200 else 16
        for candidate in self._attempts(first):
            candidates.append(candidate)
            best = compare(problem, candidates)
            certain = best.significant or len(candidates) >= least
            if best.verdict is not Verdict.UNCONFIRMED and best.sound and certain:
                break
            if self.left <= 2 or len(candidates) >= 5 * least:
                if best.verdict is Verdict.BELIEVED and not certain:
                    best.verdict = Verdict.UNCONFIRMED
                break
        if best.verdict is Verdict.BELIEVED and not best.speckled:
            self._measure_error(best)
        if automatic or best.x is first.x:
            return best
        if (
            best.verdict is Verdict.BELIEVED
            and distance(problem, first.x, best.x) <= 2 * first.error + 1e-3
        ):
            first.verdict, first.error = Verdict.BELIEVED, max(first.error, best.error)
        return first

    def _attempts(self, first: Candidate) -> Iterator[Candidate]:
        problem, plan = self.problem, self.plan
        if self.left <= 2:
            return
        fitting = problem.redundancy[0] > 1
        # Uneven masks mislead the spectral start, but let a constant one find an image.
        constant = problem.zeros() + 1
        if (
            fitting
            and not first.speckled
            and (not first.sound or squared_overlap(first.x, constant) > 0.1)
        ):
            yield self.descend(self._scaled(constant).x)
        if fitting and plan.method == "auto" and not first.exact and first.residual < 0.3:
            yield self.descend(first.x.copy(), after=first)
        for turn in range(1, 1000):
            entropy = plan.entropy + 2 * turn
            if turn == 1:
                fresh = spectral_start(
                    problem, plan.prior, entropy, most=self.left // 2, thorough=True
                )
            else:
                fresh = self._scaled(problem.gram.whiten(random_rows(problem, entropy)), 0.9)
            self.passes += int(fresh.passes[0])
            if fitting and (turn % 2 == 0 or not (first.speckled or first.exact)):
                yield self.descend(fresh.x)
                continue
            outcome = gvamp(
                problem,
                fresh.x,
                fresh.variance,
                self.noise,
                plan.prior,
                tol=plan.tol,
                damping=0.5,
                max_passes=np.array([min(self.left - 1, ATTEMPT_PASSES)]),
                watch=self._watch(),
            )
            yield self._examine(outcome, "gvamp")

    def descend(
        self,
        x: Array,
        method: str = "lbfgs",
        limit: int = ATTEMPT_PASSES,
        after: Candidate | None = None,
    ) -> Candidate:
        """``after`` is the candidate that this one continues, and so cannot confirm."""
        outcome = descend(
            METHODS[method],
            self.problem,
            x,
            tol=self.plan.tol,
            max_passes=min(self.left - 1, limit),
            watch=self._watch(),
        )
        candidate = self._examine(outcome, method)
        candidate.origin = after.origin if after else candidate.origin
        return candidate

    def _measure_error(self, best: Candidate) -> None:
        """Where theory does not apply, add the residual's worth of noise to the fit and refit."""
        problem = self.problem
        size = max(best.residual * np.sqrt(1 + 1 / max(problem.redundancy[0] - 1, 0.01)), 1e-12)
        # Far above rounding, and scaled back afterwards.
        level = max(size, 1e-3)
        fields = problem.A.forward_rows(best.x, problem.threads) * problem.scale
        noise = standard_normal(
            np.random.default_rng(self.plan.entropy), fields.shape, problem.y.dtype
        )
        y = (np.abs(fields) + float(level) * noise) ** 2
        packed = problem.A.engine(1, 1).pack(y, np.nan, problem.threads) + 0 * problem.y
        again = descend(
            METHODS["lbfgs"],
            replace(problem, y=packed),
            best.x.copy(),
            tol=0,
            max_passes=min(self.left, 100),
        )
        self.passes += int(again.passes[0])
        best.error = max(best.error, float(distance(problem, again.x, best.x) * size / level))
        if not best.sound:
            best.verdict = Verdict.UNCERTAIN

    def _scaled(self, x: Array, variance: float = 0.0) -> Start:
        leave_real_axis(self.problem, x, self.plan.entropy)
        return scaled_start(self.problem, x, np.array([variance]), np.zeros(1, int))

    def _watch(self) -> Watch | None:
        return later_watch(self.watch, self.rows, np.array([self.passes]))

    def _examine(self, outcome: Outcome, method: str) -> Candidate:
        self.passes += int(outcome.passes[0]) + 1
        return examine(self.problem, outcome, self.noise, method, self.plan)[0]
