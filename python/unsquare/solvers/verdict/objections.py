"""The reasons not to believe an estimate. The first that holds is the one that the user is told."""

import math
from collections.abc import Callable

from unsquare.solvers.verdict import limits, messages, standing
from unsquare.solvers.verdict.case import Case, Reason, Verdict


def misdescribed(case: Case, verdict: Verdict) -> Reason | None:
    best = verdict.best
    if best.misread and not case.problem.A.centering_stated and standing.is_plausible(case, best):
        return Reason(messages.CENTRED, final=True)
    for name, other in case.readings.items():
        # By the noise that each implies, since a complex x has twice the numbers to fit with.
        scatter = 4 / math.sqrt(max(min(other.spare, best.spare), 1))
        better = other.variance * (1 + scatter) < limits.BETTER_READING * best.variance
        if better and other.evidence > limits.LOCAL_MINIMUM:
            return Reason(messages.READINGS[name], final=True)
    if best.settled and best.strained:
        return Reason(messages.STRAINED, final=standing.is_plausible(case, best))
    return Reason(messages.READINGS["complex"], final=True) if best.imaginary else None


def implausible(case: Case, verdict: Verdict) -> Reason | None:
    plausible = standing.is_plausible(case, verdict.best)
    return None if plausible else Reason(messages.no_fit(case, verdict.best), bounded=True)


def ambiguous(case: Case, verdict: Verdict) -> Reason | None:
    best, rival = verdict.best, verdict.rival
    if rival is not None:
        name = rival.resemblance or best.resemblance
        return Reason(messages.ambiguous(case, best.x, rival.x, name))
    if best.spread and verdict.error >= limits.FITTED_ERROR > 2 * verdict.systematic:
        return Reason(messages.ambiguous(case, best.x, best.x + best.spread.move, None), final=True)
    return None


def unsettled(case: Case, verdict: Verdict) -> Reason | None:
    settled = verdict.best.settled and verdict.shown.settled
    return None if settled else Reason(messages.short(case, "was still changing"), bounded=True)


def wrong_model(case: Case, verdict: Verdict) -> Reason | None:
    best, beyond = verdict.best, verdict.excess > limits.WRONG_MODEL
    if best.bias and messages.is_dull(case):
        return Reason(messages.DULL)
    if best.points < limits.MOVABLE_POINTS and (beyond or case.problem.A.may_hide_places):
        return Reason(messages.POINTS)
    stated = beyond and case.problem.noise.stated is not None and case.detector.known
    if stated or verdict.systematic > limits.SYSTEMATIC_ERROR[best.covered]:
        return Reason(messages.wrong_model(case, verdict))
    return None


def unconfirmed(case: Case, verdict: Verdict) -> Reason | None:
    best, shown = verdict.best, verdict.shown
    if not standing.is_confirmed(case, best):
        return Reason(messages.unconfirmed(case, best))
    if shown is not best and case.problem.plan.method != "auto":
        reach = 2 * max(shown.error, best.spread.error if best.spread else 0) + 1e-3
        if case.distance(shown.x, best.x) > reach and not shown.exact:
            return Reason(messages.OUTDONE, final=True)
    unmeasured = best.spread is None and standing.needs_measuring(case, best)
    if unmeasured or standing.needs_rivals(case, best):
        return Reason(messages.short(case, "had not been checked"))
    return None


def too_large(case: Case, verdict: Verdict) -> Reason | None:
    if verdict.error < limits.FITTED_ERROR:
        return None
    faint = verdict.error < limits.MODELLED_ERROR and standing.is_modelled(case, verdict.best)
    return None if faint else Reason(messages.no_fit(case, verdict.best), bounded=True)


OBJECTIONS: list[Callable[[Case, Verdict], Reason | None]] = [
    misdescribed,
    implausible,
    ambiguous,
    unsettled,
    wrong_model,
    unconfirmed,
    too_large,
]
