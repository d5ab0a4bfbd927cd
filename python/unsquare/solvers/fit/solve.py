"""The joint fit as a `Search`. Each item of a batch refines the instrument for itself."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.channels import Noiseless
from unsquare.data.batch import unit_rows
from unsquare.data.result import unsolved_fields
from unsquare.operators import Operator
from unsquare.priors import Support
from unsquare.solvers.block import solve_item
from unsquare.solvers.call import Call
from unsquare.solvers.driver import VERDICT, Fields, Search, has_converged, of_one_item
from unsquare.solvers.fit import limits
from unsquare.solvers.fit.evidence import evidence_of, refinements
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.findings import Findings, Request
from unsquare.solvers.fit.held_out import Misfit
from unsquare.solvers.fit.search import calibrate, search
from unsquare.solvers.fit.state import Fit
from unsquare.solvers.verdict.judge import judge
from unsquare.solvers.verdict.rings import unmeasured_rings


def fitted_fields(A: Operator, *, has_rings: bool) -> dict[str, Any]:
    """As `unsolved_fields`, for a joint fit."""
    fields = unsolved_fields(["background", "exposure"], A.pattern_count)
    return fields | (unmeasured_rings() if has_rings else {}) | {"operator": None}


class FitSearch(Search[Experiment]):
    def __init__(self, call: Call, kind: type[Experiment]) -> None:
        super().__init__(call, fitted_fields(call.A, has_rings=kind.has_rings))
        self._kind = kind
        self._views: dict[bool, Array | None] = {}
        plan = call.plan
        self._request = Request(*call.unknowns, plan.prior, call.insists, plan.tol)

    def parts(self) -> Iterator[Experiment]:
        return self._kind.each(self.call)

    def solve(self, part: Experiment, x0: Array | None) -> Fields:
        return self._calibrated(part, x0) if part.only_calibrates else self._fitted(part, x0)

    def shared(self) -> dict[str, Any]:
        """The field of view is what all the converged items share."""
        unconverged = self._views.get(False, self.call.A.field_of_view if not self._views else None)
        return {"field_of_view": self._views.get(True, unconverged)}

    def _fitted(self, experiment: Experiment, x0: Array | None) -> Fields:
        budget, stated = experiment.budget, self._started(experiment, x0)
        found = budget.within(
            lambda: search(experiment, stated, self._request),
            lambda latest: Findings(Misfit(experiment.owner(latest), latest), settled=False),
        )
        experiment, fit = found.experiment, found.fit
        verdict = judge(evidence_of(found, stated, noise_is_stated=self.call.channel is not None))
        residual, view = experiment.residual(found.misfit), experiment.field_of_view(fit)
        passes = int(budget.passes[0])
        if not verdict.converged and budget.allows(limits.TRIAL) and experiment.may_pass_messages:
            fields = self._as_stated(experiment, self.call.A, None, passes)
            if has_converged(fields)[0]:
                return fields
            passes = int(fields["passes"][0])
        shared = self._views.get(verdict.converged, view)
        self._views[verdict.converged] = None if view is None or shared is None else shared & view
        fields = experiment.refined(fit)
        if found.spread is not None and experiment.has_rings:
            fields |= {"agreement": found.spread.agreement, "resolution": found.spread.resolution}
        x, prior = experiment.signal(fit), self._request.prior
        if isinstance(prior, Support) and found.plain is not None:
            x = x * prior.support.ravel()  # The optics' own form of x has left it some rounding.
        return of_one_item(
            x=x,
            residual=residual,
            passes=passes,
            verdict=verdict,
            outliers=experiment.outliers,
            **fields,
        )

    def _calibrated(self, experiment: Experiment, x0: Array | None) -> Fields:
        """The general search gives the fit its start, and finishes with the refined instrument."""
        A, budget, third = experiment.A, experiment.budget, self.call.max_passes / 3
        rough = self._as_stated(experiment, A, x0, 0, min(limits.TRIAL, math.ceil(third)))
        budget.spend(rough["passes"])
        if not budget.allows(limits.LEAST_PASSES):
            return rough
        stated = self._started(experiment, rough["x"] if rough["x"].any() else None)
        with budget.part(budget.left - third):
            found = budget.within(
                lambda: calibrate(experiment, stated, self._request),
                lambda latest: Findings(Misfit(experiment, latest), settled=False),
            )
        x, refined = experiment.signal(found.fit)[np.newaxis], experiment.refined(found.fit)
        start = unit_rows(x, x.dtype) if x.any() and np.isfinite(x).all() else x0
        fields = self._as_stated(experiment, refined["operator"], start, int(budget.passes[0]))
        evidence = (verdict := fields[VERDICT][0]).evidence
        evidence = replace(evidence, notes=[*evidence.notes, *refinements(found, stated)])
        return fields | of_one_item(verdict=replace(verdict, evidence=evidence))

    def _started(self, experiment: Experiment, x0: Array | None) -> Fit:
        def report(passes: int, fit: Fit) -> None:
            self.batch.report(experiment.items, passes, lambda _: experiment.owner(fit).signal(fit))

        experiment.budget.latest = stated = experiment.stated(x0)
        experiment.budget.report = report if self.batch.watched else None
        return stated

    def _as_stated(
        self,
        experiment: Experiment,
        A: Operator,
        x0: Array | None,
        spent: int,
        most: float = math.inf,
    ) -> Fields:
        """By the general search, which holds the instrument as it is."""
        call = replace(self.call, A=A, asked_passes=int(min(spent + most, self.call.max_passes)))
        item = call.intensities.read(experiment.items, Noiseless())
        return solve_item(call, self.batch, item, x0, spent) | of_one_item(operator=A)
