"""The general search's objections to an estimate. The first that holds goes to the judge."""

import math
from collections.abc import Callable
from dataclasses import replace

from unsquare.data.reasons import Reason
from unsquare.solvers.verdict import limits, messages, standing
from unsquare.solvers.verdict.case import Assessment, Case
from unsquare.solvers.verdict.evidence import Objection
from unsquare.solvers.verdict.judge import COMPLEX


def misdescribed(case: Case, assessment: Assessment) -> Objection | None:
    best = assessment.best
    if best.misread and not case.problem.A.centering_stated and standing.is_plausible(case, best):
        return messages.CENTRED
    for name, other in case.readings.items():
        # By the noise that each implies, since a complex x has twice the numbers to fit with.
        scatter = 4 / math.sqrt(max(min(other.spare, best.spare), 1))
        better = other.variance * (1 + scatter) < limits.BETTER_READING * best.variance
        if better and other.evidence > limits.LOCAL_MINIMUM:
            return messages.READINGS[name]
    if best.settled and best.strained:
        return replace(messages.STRAINED, final=standing.is_plausible(case, best))
    return COMPLEX if best.imaginary else None


def implausible(case: Case, assessment: Assessment) -> Objection | None:
    if standing.is_plausible(case, assessment.best):
        return None
    return replace(messages.no_fit(case, assessment.best), bounded=True, final=False)


def ambiguous(case: Case, assessment: Assessment) -> Objection | None:
    best, rival = assessment.best, assessment.rival
    if rival is not None:
        return messages.ambiguous(case, best.x, rival.x, rival.resemblance or best.resemblance)
    if best.spread and assessment.error >= limits.FITTED_ERROR > 2 * assessment.systematic:
        moved = best.x + best.spread.move
        return replace(messages.ambiguous(case, best.x, moved, None), final=True)
    return None


def unsettled(case: Case, assessment: Assessment) -> Objection | None:
    if assessment.best.settled and assessment.shown.settled:
        return None
    return replace(messages.short(case, "was still changing"), bounded=True)


def wrong_model(case: Case, assessment: Assessment) -> Objection | None:
    best, excess = assessment.best, assessment.excess
    if best.bias and messages.is_dull(case):
        return messages.DULL
    movable = excess > limits.WRONG_MODEL or case.problem.A.may_hide_places
    if best.points < limits.MOVABLE_POINTS and movable:
        return messages.POINTS
    stated = case.problem.noise.stated is not None and case.detector.known
    too_much = assessment.systematic > limits.SYSTEMATIC_ERROR[best.covered]
    # Message passing builds on a stated noise, so it bears less beyond it than other searches.
    if too_much or (stated and excess > limits.WRONG_MODEL):
        return messages.wrong_model(case, assessment)
    return None


def unconfirmed(case: Case, assessment: Assessment) -> Objection | None:
    best, shown = assessment.best, assessment.shown
    if not standing.is_confirmed(case, best):
        return messages.unconfirmed(case, best)
    if shown is not best and case.problem.plan.method != "auto":
        reach = 2 * max(shown.error, best.spread.error if best.spread else 0) + 1e-3
        if case.distance(shown.x, best.x) > reach and not shown.exact:
            return messages.OUTDONE
    unmeasured = best.spread is None and standing.needs_measuring(case, best)
    if unmeasured or standing.needs_rivals(case, best):
        return messages.short(case, "had not been checked")
    return None


def too_large(case: Case, assessment: Assessment) -> Objection | None:
    best, error = assessment.best, assessment.error
    if error < limits.FITTED_ERROR:
        return None
    if error < limits.MODELLED_ERROR and standing.is_modelled(case, best):
        return None
    objection = messages.no_fit(case, best)
    reason = Reason.TOO_UNCERTAIN if objection.reason == Reason.NO_FIT else objection.reason
    return replace(objection, reason=reason, bounded=True, final=False)


OBJECTIONS: list[Callable[[Case, Assessment], Objection | None]] = [
    misdescribed,
    implausible,
    ambiguous,
    unsettled,
    wrong_model,
    unconfirmed,
    too_large,
]
