"""One block of intensities, from the user's units to the solvers' and back."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unsquare._arrays import Array, working_dtype
from unsquare.backends import Cpu, column
from unsquare.channels import Channel
from unsquare.data.batch import fix_phase, unit_rows
from unsquare.data.intensities import Block
from unsquare.operators import Operator
from unsquare.operators.diversity import diversity
from unsquare.priors import Signals
from unsquare.solvers.attempts import solve
from unsquare.solvers.noise import Noise, given_noise, learned_noise
from unsquare.solvers.problem import Plan, Problem, Rows, Watch
from unsquare.solvers.verdict.judge import Verdict
from unsquare.solvers.verdict.messages import explain

Report = Callable[[Array, Array, Callable[[int], Array]], None]
"""report(items, passes, estimate) is told of each iteration; estimate(i) is the i-th item's x."""


@dataclass
class Solved(Rows):
    """A result's fields for a block."""

    x: Array
    converged: Array
    error_estimate: Array
    residual: Array
    passes: Array
    message: Array


@dataclass(frozen=True)
class Pipeline:
    A: Operator
    channel: Channel | None
    plan: Plan
    real: bool
    threads: int
    report: Report | None

    def run(self, block: Block, x0: Array | None) -> Solved:
        plain = self.plan.method == "auto" and self.plan.prior is None and self.channel is None
        quick = self.A.unprepared() if plain and len(block.items) == 1 else None
        if quick is None:
            return self._run_prepared(block, x0)
        # If a descent fits exactly, there is no need to factorise a matrix for G-VAMP.
        brief = self._briefly()
        solved = replace(brief, A=quick, plan=replace(brief.plan, method="lbfgs"))._run(block, x0)
        return self._finish(solved, block, x0, Pipeline._run_prepared)

    def _run_prepared(self, block: Block, x0: Array | None) -> Solved:
        if self.real or self.plan.method != "auto" or not self.A.conditioned()[0].is_real:
            return self._run(block, x0)
        # Under a real matrix a small imaginary part changes y only to second order, so a real
        # signal defeats the complex solvers. A short real solve recognises one.
        solved = replace(self._briefly(), real=True, report=None)._run(block, None)
        solved.x = solved.x.astype(working_dtype(self.A.dtype, real=False))
        solved.error_estimate = np.maximum(solved.error_estimate, np.sqrt(solved.residual))
        solved.message += " x is real and fits exactly: pass real=True if it is known to be real."
        return self._finish(solved, block, x0, Pipeline._run)

    def _briefly(self) -> "Pipeline":
        most = max(1, min(self.plan.max_passes // 4, 200))
        return replace(self, plan=replace(self.plan, max_passes=most))

    def _finish(
        self,
        solved: Solved,
        block: Block,
        x0: Array | None,
        run: Callable[["Pipeline", Block, Array | None], Solved],
    ) -> Solved:
        """Keep the exact fits of a shortcut, and ``run`` the other items afresh."""
        rest = np.flatnonzero(~(solved.converged & (solved.residual < max(self.plan.tol, 1e-5))))
        if len(rest) > 0:
            spent = solved.passes[rest]
            start = None if x0 is None else x0[rest]
            solved.put(rest, run(self._after(spent), block.take(rest), start))
            solved.passes[rest] += spent
        return solved

    def _after(self, spent: Array) -> "Pipeline":
        """With what is left of the budget."""
        left = max(1, self.plan.max_passes - int(spent.max()))
        return replace(self, plan=replace(self.plan, max_passes=left))

    def _run(self, block: Block, x0: Array | None) -> Solved:
        """Solve with the operator's better conditioned equivalent, if it has one."""
        inner, weights = self.A.conditioned()
        if weights is None:
            return self._solve(inner, block, self.channel, x0)
        solved = self._solve(inner, block.weighted(weights), None, x0)
        # Weighting raises the noise of dark rows, so an inexact fit is finished without it.
        rows = np.flatnonzero(solved.residual > 1e-3)
        original = Problem.of(self.A, self._signals(self.A), block)
        x = solved.x / column(original.units, solved.x)
        solved.residual = np.sqrt(original.gradient(x, np.empty_like(x))[0] / original.moments[0])
        if len(rows) > 0:
            again = self._after(solved.passes[rows])._solve(
                self.A, block.take(rows), self.channel, solved.x[rows] + 1e-30
            )
            solved.passes[rows] += again.passes
            again.passes = solved.passes[rows]
            better = again.converged | (
                ~solved.converged[rows] & (again.residual < solved.residual[rows])
            )
            solved.put(rows[better], again.take(better))
        return solved

    def _signals(self, A: Operator) -> Signals:
        return Signals(A.signal_shape, working_dtype(A.dtype, real=self.real), Cpu(self.threads))

    def _solve(
        self, A: Operator, block: Block, channel: Channel | None, x0: Array | None
    ) -> Solved:
        diversity(A, self.real)  # Now, while memory is free; the operator keeps the answer.
        whole = Problem.of(A, self._signals(A), block)
        if channel is not None:
            return self._solve_group(whole, block.items, given_noise(channel, whole.mean), x0)
        groups = learned_noise(whole)
        parts = [
            self._solve_group(
                whole.subset(rows), block.items[rows], noise, None if x0 is None else x0[rows]
            )
            for rows, noise in groups
        ]
        if len(parts) == 1:
            return parts[0]
        return Solved.join(parts).take(np.argsort(np.concatenate([rows for rows, _ in groups])))

    def _solve_group(
        self, problem: Problem, items: Array, noise: Noise, x0: Array | None
    ) -> Solved:
        start = None if x0 is None else unit_rows(x0, problem.signals.dtype)
        best, passes = solve(problem, noise, self.plan, start, self._watch(problem, items))
        x = best[0].x if len(best) == 1 else np.concatenate([item.x for item in best])
        messages = [
            explain(problem, row, item, passes[row], self.plan) for row, item in enumerate(best)
        ]
        return Solved(
            self._in_user_units(problem, np.arange(len(x)), x),
            np.array([item.verdict is Verdict.BELIEVED for item in best]),
            np.array([item.error for item in best]),
            np.array([item.residual for item in best]),
            passes,
            np.array(messages, object),
        )

    def _in_user_units(self, problem: Problem, rows: Array, x: Array) -> Array:
        scaled = problem.gram.lit(x) * column(problem.units[rows], x)
        fix_phase(scaled)
        return np.asarray(scaled, working_dtype(self.A.dtype, real=self.real))

    def _watch(self, problem: Problem, items: Array) -> Watch | None:
        if (report := self.report) is None:
            return None
        return lambda rows, x, passes: report(
            items[rows], passes, lambda i: self._in_user_units(problem, rows[[i]], x[[i]])
        )
