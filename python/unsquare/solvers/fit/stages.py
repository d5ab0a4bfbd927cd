"""Descents in stages, between which the noise, the smoothing and the unknowns are renewed."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from unsquare.solvers.fit import limits
from unsquare.solvers.fit.descent import Descent, descend
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.findings import Findings, Request
from unsquare.solvers.fit.held_out import Misfit
from unsquare.solvers.fit.prior import Turns
from unsquare.solvers.fit.selection import reviewed
from unsquare.solvers.fit.state import Fit


@dataclass(frozen=True)
class Stages:
    experiment: Experiment
    request: Request
    slack: float = 1
    """How much less settled than usual a fit may be."""
    most_noise: float = math.inf
    """If the noise is known to be no more, a larger misfit is that of an unfinished fit."""

    def on(self, experiment: Experiment) -> "Stages":
        return replace(self, experiment=experiment)

    def stage(self, fit: Fit, steps: int) -> Descent:
        """One descent, after which the noise is estimated again."""
        descent = descend(self.experiment, fit, steps, self._least_fall(fit))
        noise = self.experiment.noise(descent.fit, descent.loss)
        return replace(descent, fit=replace(descent.fit, noise=noise))

    def settle(self, fit: Fit, most: int = limits.LONGEST) -> Findings:
        """Descend for at most so many steps. After each stage, take on what promises to help."""
        experiment, request = self.experiment, self.request
        # A fit with a smoothness has been through its short stages.
        first = limits.STAGES[2:] if fit.smoothness else limits.STAGES
        lengths = itertools.chain(first, itertools.repeat(limits.STAGES[-1]))
        fit = self._smoothed(fit, 0, settled=False)
        for stages, steps in enumerate(lengths, 1):
            descent = self.stage(fit, steps)
            fit, settled = descent.fit, descent.settled and descent.fit.noise > fit.noise / 2
            if fit.noise < self.exact_noise:
                return self.findings(fit, settled=True)
            renewed = self._smoothed(fit, stages, settled=settled)
            renewed = reviewed(experiment, renewed, request, None if settled else descent.fall)
            fit, settled = renewed, settled and renewed is fit
            most -= steps
            if settled or most <= 0 or not experiment.budget.allows(2 * limits.PATIENCE):
                break
        return self.findings(fit, settled=settled)

    def informed(self, plain: Findings) -> Findings:
        """With the prior, if that was asked for or predicts the held data better."""
        request, first = self.request, plain.misfit
        if request.prior is None or (plain.is_exact and not request.insists):
            return plain
        best, levels = plain, list[float]()
        least_gain = math.sqrt(self.slack) * limits.PRIOR_GAIN
        for misfit, variance in Turns(first, request.prior).run():
            levels.append(misfit.held)
            if best is plain or not best.misfit.surely_beats(misfit):
                best = replace(plain, misfit=misfit, plain=first, variance=variance)
            waited = 1 + len(levels) // 4
            earlier = min(levels[:-waited], default=np.inf)
            has_stalled = min(levels) > (1 - least_gain * waited) * earlier
            ended = has_stalled or min(levels) < request.tol**2
            if ended or not self.experiment.budget.allows(2 * limits.PATIENCE):
                break
        gain = best.misfit.gain_over(first)
        # Few values are held, and a prior that they cannot fault has nearly always helped.
        if first.surely_beats(best.misfit) and not request.insists:
            return plain
        return replace(best, settled=ended, contradicted=request.prior.confining and gain < -1)

    @property
    def exact_noise(self) -> float:
        return (self.request.tol / limits.EXACT) ** 2

    def findings(self, fit: Fit, *, settled: bool) -> Findings:
        misfit = Misfit(self.experiment, fit)
        return Findings(misfit, settled, is_exact=misfit.held <= self.request.tol**2)

    def _least_fall(self, fit: Fit) -> float:
        """A share of the noise that the unknowns take up, and of any misfit beyond shot noise."""
        experiment, noise = self.experiment, max(min(fit.noise, self.most_noise), self.exact_noise)
        unknowns = int(np.count_nonzero(experiment.view(fit))) * (1 if experiment.real else 2)
        unknowns += sum(it.size(fit) for it in experiment.unknowns if it.name in fit.free)
        shot = experiment.detector.shot / 4
        # A slight excess is more likely that of an unfinished fit, so it counts for less.
        excess = max(noise - shot, 0) if shot else 0
        beyond = excess * min(excess / limits.LARGE_MISFIT, 1) * experiment.count
        return self.slack * limits.SETTLED * max(min(unknowns, experiment.count) * noise, beyond)

    def _smoothed(self, fit: Fit, stages: int, *, settled: bool) -> Fit:
        if self.request.prior is None:
            return fit
        weight = self.experiment.smoothing.weight(self.experiment, fit, stages, settled=settled)
        return fit if weight == fit.smoothness else replace(fit, smoothness=weight)
