"""The general search's evidence in words: the cause of a failure, and what no intensities show."""

import math
from dataclasses import replace

import numpy as np

from unsquare._arrays import Array
from unsquare.data.reasons import Reason
from unsquare.operators.external import adjoint_fault
from unsquare.solvers.verdict import limits
from unsquare.solvers.verdict.case import Assessment, Candidate, Case
from unsquare.solvers.verdict.evidence import Evidence, Objection, Tally, own_contrast
from unsquare.solvers.verdict.judge import COMPLEX

CENTRED = Objection(
    Reason.WRONG_CENTERING,
    "the patterns seem to have their zero frequency in the middle, which makes x change sign from "
    "point to point. Pass centered=True to the operator, or centered=False if x is really so.",
    final=True,
)
READINGS = {
    "amplitudes": Objection(
        Reason.AMPLITUDES,
        "y seems to hold amplitudes |Ax|, not intensities, since y² fits. Pass y**2.",
        final=True,
    ),
    "complex": COMPLEX,
}
DULL = Objection(
    Reason.LOW_CONTRAST,
    "y has less contrast than the speckle of this operator. It may hold a background (try "
    "background='auto'), be clipped (give saturation=), come from one bright point, or be noise.",
)
STRAINED = Objection(
    Reason.PRIOR_CONTRADICTED,
    "the data contradict the prior: x seems to be negative, or outside its support.",
)
POINTS = Objection(
    Reason.AMBIGUOUS,
    "x seems to be a few bright points, whose place the data hardly show. Dim those points.",
)
OUTDONE = Objection(
    Reason.LOCAL_MINIMUM,
    "this method stopped in a local minimum, since another start fits better.",
    final=True,
)
_SPIKY = Objection(
    Reason.OUTLIERS,
    "a few values of y far outshine the rest. If they are hot pixels, mark them with valid=.",
)
_AMBIGUOUS = "different signals fit the data equally well{}. Add measurements of another kind."


def evidence_of(case: Case, assessment: Assessment) -> Evidence:
    """What the judge is told of a case that the search is done with."""
    problem, row, (n, d) = case.problem, case.row, case.problem.A.shape
    findings, notes, objection, shown = [], [], assessment.objection, assessment.shown
    if objection is None and assessment.excess > limits.WRONG_MODEL:
        findings.append(f"That allows for this: {wrong_model(case, assessment).words}")
    if shown.misread:
        findings.append("x changes sign from point to point, as it would if centered= were wrong.")
    if problem.has_conjugates:
        findings.append("A is real, so the conjugate of x fits the data as well as x does.")
    if (view := problem.A.field_of_view) is not None:
        dark = d - np.count_nonzero(view)
        notes.append(f"{dark} of {d} unknowns are not lit, or hardly, and not in field_of_view.")
    if case.taken_as_real:
        notes.append("x is real and fits exactly: pass real=True if it is known to be real.")
    if objection is not None and (fault := adjoint_fault(problem.A)):
        objection = replace(objection, words=f"{fault}. As it stands, {objection.words}")
    saturated = 0 if problem.saturated is None else int(problem.saturated_count[row])
    noise = math.sqrt(max(assessment.error**2 - assessment.systematic**2, 0))
    return Evidence(
        assessment.error,
        own_contrast(case.seen(shown.x), 0 if shown.informed else noise),
        Tally(n, n - int(problem.count[row]), saturated),
        [] if objection is None else [objection],
        findings=findings,
        notes=notes,
    )


def short(case: Case, state: str) -> Objection:
    passes = case.problem.budget.passes[case.row]
    words = f"the estimate {state} after {passes} passes. Raise max_passes."
    return Objection(Reason.OUT_OF_PASSES, words)


def no_fit(case: Case, best: Candidate) -> Objection:
    problem, A = case.problem, case.problem.A
    if not case.has_passes and problem.budget.spent[case.row] < 100:
        return short(case, "was still changing")
    if problem.count[case.row] == problem.saturated_count[case.row]:
        return Objection(Reason.SATURATED, "every measurement is saturated.")
    if A.data_look_misread(A.from_packed(problem.y[[case.row]], problem.backend)):
        return CENTRED
    if A.is_random and problem.moments[1][case.row] > limits.SPIKY * (1 + max(best.contrast, 1)):
        return _SPIKY
    if case.redundancy <= limits.DETERMINED:
        return _too_few(case)
    if is_dull(case):
        return DULL
    lost = "" if A.is_random else " Or no start was near enough, and x0 would help."
    fit = f"no signal explains the data well (residual {best.residual:.2g}; {_amount(case)})"
    words = f"{fit}. Either the noise is too strong, or {A.mismatch_words}.{lost}"
    return Objection(Reason.NO_FIT, words)


def ambiguous(case: Case, x: Array, other: Array, resemblance: str | None) -> Objection:
    if resemblance:
        return Objection(Reason.AMBIGUOUS, _AMBIGUOUS.format(f", such as {resemblance}"))
    x, other = case.seen(x), case.seen(other)
    other, what = other * np.sign(np.vdot(other, x)), "some of the detail of x is not determined"
    turned = np.linalg.norm(np.abs(other) - np.abs(x)) < 0.55 * np.linalg.norm(other - x)
    if turned and not (case.problem.A.is_random and len(x) < limits.TINY):
        what = "x has parts that no measurement joins, or hardly, so the phase between them is free"
    few = case.redundancy < 1 or case.redundancy * case.problem.repeats <= limits.DETERMINED
    few &= not (case.problem.plan.prior and case.problem.plan.prior.confining)
    return _too_few(case) if few else Objection(Reason.AMBIGUOUS, _AMBIGUOUS.format(f": {what}"))


def unconfirmed(case: Case, best: Candidate) -> Objection:
    if case.redundancy <= limits.DETERMINED and (
        case.problem.repeats == 1 or case.redundancy < 0.9
    ):
        return _too_few(case)
    if best.points < limits.MOVABLE_POINTS:
        return POINTS
    return Objection(
        Reason.LOCAL_MINIMUM,
        f"the best fit (residual {best.residual:.2g}) may be a local minimum, since no other start "
        f"led to it. Pass x0; or else {case.problem.A.mismatch_words}.",
    )


def is_dull(case: Case) -> bool:
    problem, row = case.problem, case.row
    fields = min(max(c.contrast for c in case.candidates), 1)
    dull = problem.contrast[row] < limits.DULL * fields - problem.scatter[row] / 2
    plain = problem.noise.is_native and not problem.saturated_count[row]
    return bool(dull and plain and problem.A.is_random)


def wrong_model(case: Case, assessment: Assessment) -> Objection:
    problem = case.problem
    noise = "any noise that y shows" if problem.noise.stated is None else "the stated noise"
    real = "an imaginary part of x, " * (problem.real and not problem.A.is_real)
    cause = "the model is wrong" + ", or the fit has stopped short" * (not assessment.best.covered)
    return Objection(
        Reason.WRONG_MODEL,
        f"{assessment.excess:.0%} of the misfit is beyond {noise}, so {cause}. State the true "
        f"noise, or look for {real}drift, a background, unequal exposures or a flaw in the "
        "operator.",
    )


def _amount(case: Case) -> str:
    problem, needed = case.problem, case.problem.delta / max(case.redundancy, 1e-9)
    text = f"δ = {problem.delta:.3g} measurements an unknown, against a threshold of {needed:.3g}"
    return text + " for measurements that repeat each other as these do" * (problem.repeats > 1)


def _too_few(case: Case) -> Objection:
    remedy = "Add some, or use real=True or a prior if one applies."
    return Objection(
        Reason.TOO_FEW_MEASUREMENTS, f"too few measurements: {_amount(case)}. {remedy}"
    )
