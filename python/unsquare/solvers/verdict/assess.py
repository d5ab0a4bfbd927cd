"""Which candidate of the general search is best, its error, and any objection. It takes no pass."""

import math
from dataclasses import replace

import numpy as np

from unsquare.solvers.verdict import limits, standing
from unsquare.solvers.verdict.case import Assessment, Candidate, Case, Spread
from unsquare.solvers.verdict.error import widening
from unsquare.solvers.verdict.objections import OBJECTIONS


def assess(case: Case) -> Assessment:
    best = standing.best_of(case)
    assessment = Assessment(best, best, best.error)
    if not best.exact and (best.spread is None or best.informed):
        _by_theory(case, assessment)
    if best.spread is not None:
        _by_measurement(case, assessment, best.spread)
    for rival in standing.rivals(case, best) if len(case.candidates) > 1 else ():
        distance = case.distance(rival.x, best.x)
        if distance > (2 if rival.resemblance else 3) * assessment.error + limits.SAME:
            assessment.rival = rival
        elif distance > limits.APART * assessment.error:
            assessment.error = distance
    if case.problem.plan.method != "auto" and assessment.shown is not (own := case.candidates[0]):
        assessment.error = math.hypot(assessment.error, case.distance(own.x, assessment.shown.x))
        assessment.shown = own

    raised = (objects(case, assessment) for objects in OBJECTIONS)
    assessment.objection = objection = next(filter(None, raised), None)
    # An estimate assumes a true fit, unless it is that of message passing with a model that holds.
    if objection is not None and not standing.is_modelled(case, best):
        assessment.objection = replace(objection, bounded=False)
    if case.denoised is not None:
        _prefer_denoised(case, assessment, case.denoised)
    if case.taken_as_real:  # A small imaginary part would show only to second order.
        assessment.error = max(assessment.error, math.sqrt(best.residual))
    return assessment


def _by_theory(case: Case, assessment: Assessment) -> None:
    best, checks = assessment.best, max(assessment.best.spare, 1)
    # Learned noise, or the theory of a small problem, is only as certain as the checks are many.
    if not standing.follows_theory(case, best):
        assessment.error *= max(math.sqrt(1 + 8 / checks), widening(best.fitted, checks))
    elif case.problem.A.shape[1] < limits.LARGE:
        assessment.error *= math.sqrt(1 + 8 / max(checks, 2))
    variance, share = standing.unexplained(case, best)
    if share and case.detector.known:
        _add_systematic(assessment, share, math.sqrt(variance / share))
    else:
        assessment.error = max(assessment.error, limits.UNVOUCHED * math.sqrt(variance))
    # A posterior mean lacks the power of its error; any other bias adds to that error.
    bias = max(best.bias - min(assessment.error, 0.7) ** 2 / 2, 0)
    assessment.error = math.hypot(assessment.error, bias)


def _by_measurement(case: Case, assessment: Assessment, spread: Spread) -> None:
    best, measured = assessment.best, spread.error
    if best.exact or best.informed or measured == math.inf:
        assessment.error = measured if best.exact else max(assessment.error, measured)
        return
    assessment.error, last = measured, case.candidates[-1]
    # If message passing has done better, it differs from least squares by a part of the latter's
    # error, and fits no worse than the truth would.
    if last.informed and last.settled and _fits_as_truth(case, last, best):
        distance, own = case.distance(last.x, best.x), last.error * max(measured / best.error, 1)
        if distance < measured:
            least = math.sqrt(measured**2 - distance**2) / limits.WEAK
            assessment.shown, assessment.error = last, min(max(own, least), measured)
    second_order = _second_order(case, assessment.shown, measured)
    # Among shallow minima a refit stays in its own, and only another start shows how far they lie.
    repeat = min(standing.agreements(case, best), default=0) / limits.APART
    assessment.error = max(assessment.error * spread.widening, second_order, repeat)
    # Noise averages over all the intensities that each unknown has. Nothing else need.
    unaveraged = measured * math.sqrt(1 + max(best.spare, 0) / best.fitted)
    _add_systematic(assessment, best.systematic, unaveraged)


def _prefer_denoised(case: Case, assessment: Assessment, c: Candidate) -> None:
    """Unless it has moved by more than the error, or fits worse than the truth would."""
    moved = case.distance(c.x, assessment.best.x)
    if moved < assessment.error and _fits_as_truth(case, c, assessment.best):
        # What was taken away is error, as far as the denoiser's own account bears that out.
        gained = min(
            moved**2, max(min(assessment.best.error, assessment.error) ** 2 - c.error**2, 0)
        )
        assessment.shown, assessment.error = (
            c,
            math.sqrt(assessment.error**2 - gained / limits.WEAK**2),
        )


def _fits_as_truth(case: Case, c: Candidate, best: Candidate) -> bool:
    return c.residual < limits.NEAR * math.sqrt(best.variance / case.problem.parts)


def _second_order(case: Case, shown: Candidate, error: float) -> float:
    """Near a pair of equal points, or a real x under a real A, a change shows only to second order.

    A fit then strays by the root of the noise, and seems firmly measured where it ends.
    """
    x, reach, distance = case.seen(shown.x), math.sqrt(error), float(np.inf)
    if shown.points < limits.PAIR and len(x) > 1:
        second, first = np.sort(np.abs(x))[-2:].tolist()
        distance = (first - second) / (first + second)
    if case.problem.has_conjugates:
        distance = min(distance, math.sqrt(max(1 - float(abs(x @ x) / np.vdot(x, x).real), 0) / 2))
    return max(distance, reach / 2) if distance < reach else 0


def _add_systematic(assessment: Assessment, share: float, unaveraged: float) -> None:
    """``share`` of the misfit is no noise. If none were, the error would be ``unaveraged``."""
    assessment.excess, assessment.systematic = (
        share,
        max(unaveraged, assessment.error) * math.sqrt(share),
    )
    assessment.error = math.hypot(assessment.error * math.sqrt(1 - share), assessment.systematic)
