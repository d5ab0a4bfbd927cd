"""From a clear sample to a finished fit, with each unknown that the data support."""

import math
from dataclasses import replace

import numpy as np

from unsquare.solvers.fit import error, limits
from unsquare.solvers.fit.descent import descend
from unsquare.solvers.fit.experiment import Experiment, Offer, Remedy
from unsquare.solvers.fit.findings import Findings, Request
from unsquare.solvers.fit.gauge import distance
from unsquare.solvers.fit.held_out import Misfit
from unsquare.solvers.fit.selection import with_first_unknowns
from unsquare.solvers.fit.stages import Stages
from unsquare.solvers.fit.state import OBJECT, Fit
from unsquare.solvers.verdict.evidence import Objection
from unsquare.solvers.verdict.limits import BETTER_READING


def search(experiment: Experiment, start: Fit, request: Request) -> Findings:
    """The fit, with its prior and its error."""
    budget, is_judged = experiment.budget, experiment.watched.held.size > 0
    with budget.part(budget.left * (1 - limits.KEPT_BACK if is_judged else 1)):
        found = calibrate(experiment, start, request)
        found = _by_conventions(found)
        if found.refusal is None:
            found = Stages(found.experiment, request).informed(found)
    budget.show(found.fit)
    if not (found.settled and found.predicts) or found.refusal is not None:
        return found
    with budget.aside():
        found = replace(found, spread=error.measured(found, request))
        found = replace(found, beats_blank=_beats_blank(found))
        return replace(found, is_complex=experiment.real and _is_complex(found))


def calibrate(experiment: Experiment, stated: Fit, request: Request, slack: float = 1) -> Findings:
    """The best fit of the object and the instrument, with no prior but the smoothing."""
    start = with_first_unknowns(experiment, stated, request)
    if not experiment.watched.held.size:
        return Stages(experiment, request).settle(experiment.opening(start))
    is_chosen = False
    if (middle := experiment.middle()) is not None:
        with experiment.budget.aside():
            part = _by_conventions(calibrate(middle, middle.stated(), request, limits.ROUGH))
        if is_chosen := part.predicts:
            start, slack = experiment.extended(part.fit, start), limits.ROUGH
            shared = (it.name for it in experiment.unknowns if it.is_shared)
            request = replace(request, decided=frozenset(shared))
    found = _first_look(Stages(experiment, request, slack), start)
    for remedy in found.experiment.remedies(request.allowed):
        found = _remedied(found, remedy, request)
        if found.refusal is not None:
            return found
    stages = Stages(found.experiment, request, slack)
    found = _finished(found, stages)
    if is_chosen or not found.predicts:
        return found
    return _pruned(_enlarged(found, stages), stated, stages)


def _first_look(stages: Stages, start: Fit, steps: int = limits.FIRST_LOOK) -> Findings:
    """A short fit, which goes on without any outliers that it shows."""
    experiment = stages.experiment.without_spikes()
    found = stages.on(experiment).settle(experiment.opening(start), steps)
    for _ in range(limits.MOST_TRIES):
        if not experiment.budget.allows(2 * limits.TRIAL) or found.is_exact:
            break
        if (cleaner := found.experiment.screened(found.misfit)) is None:
            break
        # A fit that they have bent may have found a wrong minimum.
        change = Misfit(cleaner, found.fit).fitted / found.misfit.fitted
        is_bent = abs(change - 1) > limits.SLIGHT or not found.predicts
        fit = cleaner.opening(start) if is_bent else found.fit
        found = stages.on(cleaner).settle(fit, steps)
    return found


def _finished(found: Findings, stages: Stages) -> Findings:
    """What is still moving after the longest descent shows in the error."""
    if found.settled:
        return found
    longer = stages.settle(found.fit)
    has_time = found.experiment.budget.allows(limits.TRIAL)
    return replace(longer, rival=found.rival, settled=longer.settled or has_time)


def _remedied(found: Findings, remedy: Remedy, request: Request) -> Findings:
    if found.is_exact or not found.experiment.budget.allows(limits.TRIAL):
        return found
    with found.experiment.budget.aside():
        offer = remedy(found)
        if isinstance(offer, Objection):
            return replace(found, refusal=offer)
        return found if offer is None else _better(found, offer, request)


def _better(first: Findings, offer: Offer, request: Request) -> Findings:
    """That or a fit from another start, whichever is better."""
    experiment = offer.experiment or first.experiment
    stages = Stages(experiment, request)
    if offer.experiment is None:
        second = stages.settle(experiment.opening(offer.start), limits.TRIAL)
    else:
        second = _first_look(stages, offer.start, limits.TRIAL)
    # Few held values lie near a local fault, so unless they are sure the others decide.
    is_lower = second.fit.noise < first.fit.noise and not first.misfit.surely_beats(second.misfit)
    if offer.experiment is not None:  # A larger model always fits better what it has seen.
        is_lower = is_lower and second.misfit.held < first.misfit.held
    has_won = is_lower or second.misfit.surely_beats(first.misfit)
    best, other = (second, first) if has_won else (first, second)
    margin = limits.RIVAL * best.misfit.systematic + limits.DECISIVE / experiment.count
    if offer.experiment is None and other.fit.noise < (1 + margin) * best.fit.noise:
        view = experiment.view(best.fit)
        return replace(best, rival=distance(experiment, best.fit, other.fit, view))
    return best


def _enlarged(found: Findings, stages: Stages) -> Findings:
    """With each larger model that is proposed and pays. The fit has settled, so any gain is its."""
    experiment = found.experiment
    for unknown in (it for it in experiment.unknowns if it.option in stages.request.allowed):
        gain, before = math.inf, found
        while gain > limits.RICH and not found.is_exact and experiment.budget.allows(limits.TRIAL):
            with experiment.budget.aside():
                if (proposed := unknown.proposal(experiment, found.fit)) is None:
                    break
                descent = stages.stage(proposed, limits.STAGES[1])
            trial = Misfit(experiment, descent.fit)
            gain = 1 - trial.fitted / found.misfit.fitted
            pays = gain >= limits.EARLY_GAIN and trial.gain_over(found.misfit) > 0
            if not (pays or (unknown.tests_itself and not found.misfit.surely_beats(trial))):
                break
            found = replace(found, misfit=trial, settled=descent.settled)
        # The middle of a scan only chooses the instrument, which the whole goes on to fit.
        if found is not before and stages.slack == 1:
            found = _finished(found, stages)
    return found


def _pruned(found: Findings, stated: Fit, stages: Stages) -> Findings:
    """What was stated stands, unless refining it predicts the held data better."""
    experiment, request = found.experiment, stages.request
    for unknown in experiment.unknowns:
        needed = {
            name for it in experiment.unknowns if it.name in found.fit.free for name in it.needs
        }
        if unknown.name not in found.fit.free - request.required - needed:
            continue
        # A score has vouched for the others, and beside a misfit they can do little harm.
        if found.systematic > 0 and not unknown.is_free_at_first:
            continue
        if (restored := unknown.restored(experiment, found.fit, stated)) is None:
            continue
        with experiment.budget.aside():
            descent = stages.stage(restored, limits.STAGES[0])
            if (
                Misfit(experiment, descent.fit).held
                > limits.LOST * found.misfit.held + request.tol**2
            ):
                continue
            if not (descent.settled or descent.fit.noise < stages.exact_noise):
                descent = stages.stage(
                    descent.fit, limits.LONGEST if found.is_exact else limits.STAGES[2]
                )
        other = stages.findings(descent.fit, settled=found.settled)
        if other.is_exact or not found.misfit.surely_beats(other.misfit):
            found = replace(other, rival=found.rival)
    return found


def _by_conventions(found: Findings) -> Findings:
    experiment, fit, conventions = found.experiment, found.fit, []
    for unknown in (it for it in experiment.unknowns if it.name in found.fit.free):
        conventions.append(unknown.by_convention(experiment, fit))
        fit = conventions[-1].fit
    misfit = found.misfit if fit is found.fit else Misfit(experiment, fit)
    return replace(found, misfit=misfit, conventions=tuple(conventions))


def _beats_blank(found: Findings) -> bool:
    """A fit to mere noise has some contrast too, and a rehearsal takes that for the truth."""
    experiment, fit = found.experiment, found.fit
    if found.is_exact:
        return True
    image = experiment.image(fit)
    blank = np.full_like(image, image[experiment.view(fit)].mean())
    own, other = found.misfit, fit.with_values({OBJECT: experiment.object_of(blank, fit)})
    plain = Misfit(experiment, other)
    is_borne_out = plain.held - own.held > limits.BORNE_OUT * abs(plain.fitted - own.fitted)
    return is_borne_out or own.surely_beats(plain)


def _is_complex(found: Findings) -> bool:
    """Whether an imaginary part of x predicts the held data much better."""
    if found.is_exact:
        return False
    real = found.plain or found.misfit
    experiment, x = replace(real.experiment, real=False), real.fit[OBJECT]
    # The slope of a real x may lead nowhere else, so it is nudged.
    nudge = math.sqrt(real.held) * experiment.rng.standard_normal(x.shape, x.real.dtype)
    start = real.fit.with_values({OBJECT: x * (1 + 1j * nudge)})
    free = descend(experiment, start, limits.STAGES[1]).fit
    return Misfit(experiment, free).held < BETTER_READING * real.held
