"""One block of intensities, from the user's units to the solvers' and back."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unsquare._arrays import Array, working_dtype
from unsquare.backends import Backend
from unsquare.channels import Channel, PoissonNoise
from unsquare.channels.learn import Noise, learned_noise
from unsquare.data.intensities import Block
from unsquare.operators import Operator
from unsquare.priors import Signals
from unsquare.solvers.budget import Budget
from unsquare.solvers.problem import Plan, Problem, Report
from unsquare.solvers.search import search
from unsquare.solvers.verdict.case import Candidate
from unsquare.solvers.verdict.messages import explain


@dataclass(frozen=True)
class Solver:
    A: Operator
    plan: Plan
    stated: Channel | None
    real: bool
    max_passes: int
    backend: Backend
    report: Report | None = None

    @property
    def operator(self) -> Operator:
        """A, or its better conditioned equivalent if that has the same intensities."""
        inner, weights = self.A.conditioned()
        return inner if weights is None else self.A

    @property
    def likelihood(self) -> Channel | None:
        """The stated channel, unless corrections have left values that are no longer counts."""
        return (
            None if self.plan.corrected and isinstance(self.stated, PoissonNoise) else self.stated
        )

    def solve(
        self, block: Block, x0: Array | None, spent: int = 0, most: float = math.inf
    ) -> dict[str, Any]:
        """The fields of a `Result` for each item, which has already ``spent`` some passes."""
        A, count = self.operator, len(block.items)
        signals = Signals(A.signal_shape, working_dtype(A.dtype, real=self.real), self.backend)
        budget = Budget.of(count, spent + int(min(self.max_passes, most)))
        budget.spend(spent)
        whole = Problem.of(A, signals, self.plan, budget, block)
        if (report := self.report) is not None:
            whole = replace(whole, report=lambda rows, *state: report(block.items[rows], *state))
        if self.likelihood is None:
            groups = learned_noise(self.backend.get(whole.y), whole.real_field)
        else:
            groups = [(np.arange(count), Noise.given(self.likelihood, whole.mean))]

        found: dict[int, Any] = {}
        for rows, noise in groups:
            problem = replace(whole.subset(rows), noise=replace(noise, stated=self.stated))
            found.update(zip(rows, search(problem, None if x0 is None else x0[rows]), strict=True))
        cases, verdicts = zip(*(found[row] for row in range(count)), strict=True)
        x = [_tamed(A, verdict.shown) for verdict in verdicts]
        rows = x[0] if count == 1 else np.concatenate(x)
        return {
            "x": whole.in_user_units(
                np.arange(count), rows.astype(signals.dtype, copy=False)
            ).astype(working_dtype(self.A.dtype, real=self.real), copy=False),
            "error_estimate": [verdict.error for verdict in verdicts],
            "residual": [verdict.shown.residual for verdict in verdicts],
            "passes": budget.spent,
            "converged": [verdict.reason is None for verdict in verdicts],
            "message": list(map(explain, cases, verdicts, budget.spent.tolist())),
        }


def _tamed(A: Operator, c: Candidate) -> Array:
    """Outside the field of view a fit is amplified noise, which must not outshine the rest."""
    if A.field_of_view is None or c.exact:
        return c.x
    size = np.abs(c.x)
    return np.asarray(c.x * np.minimum(1, size[0, A.field_of_view.ravel()].max() / (size + 1e-30)))
