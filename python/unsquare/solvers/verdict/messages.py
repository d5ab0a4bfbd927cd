"""What a result tells its user: the cause of a failure, and what no intensities can show."""

from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array
from unsquare.operators.external import adjoint_fault
from unsquare.solvers.verdict import limits
from unsquare.solvers.verdict.case import Candidate, Case, Verdict

CENTRED = (
    "the patterns seem to have their zero frequency in the middle, which makes x change sign from "
    "point to point. Pass centered=True to the operator, or centered=False if x is really so."
)
READINGS = {
    "amplitudes": "y seems to hold amplitudes |Ax|, not intensities, since y² fits. Pass y**2.",
    "complex": "x seems to be complex, since an imaginary part would fit better. Drop real=True.",
}
DULL = (
    "y has less contrast than the speckle of this operator. It may hold a background (try "
    "background='auto'), be clipped (give saturation=), come from one bright point, or be noise."
)
STRAINED = "the data contradict the prior: x seems to be negative, or outside its support."
POINTS = "x seems to be a few bright points, whose place the data hardly show. Dim those points."
OUTDONE = "this method stopped in a local minimum, since another start fits better."
_SPIKY = "a few values of y far outshine the rest. If they are hot pixels, mark them with valid=."
_AMBIGUOUS = "different signals fit the data equally well{}. Add measurements of another kind."


@dataclass(frozen=True)
class Account:
    """A message, but for the counts that are known only once an item is done with."""

    failure: str | None
    error: float
    notes: list[str]
    missing: int  # Of the measurements, outliers included.
    total: int
    remarks: list[str]

    def told(self, passes: int, outliers: int) -> str:
        success = f"Converged in {passes} passes, to an estimated error of {self.error:.2g}."
        lines = [success if self.failure is None else f"Not recovered: {self.failure}", *self.notes]
        if outliers:
            which = "measurement was" if outliers == 1 else "measurements were"
            lines.append(f"{outliers} {which} left out as hot pixels, cosmic rays or glare.")
        if (invalid := self.missing - outliers) > 0:
            lines.append(f"{invalid} of {self.total} measurements were left out as not valid.")
        return " ".join(lines + self.remarks)


def explain(case: Case, verdict: Verdict) -> Account:
    problem, row, (n, d) = case.problem, case.row, case.problem.A.shape
    notes, remarks = [], []
    if verdict.reason is None:
        if verdict.excess > limits.WRONG_MODEL:
            notes.append(f"That allows for this: {wrong_model(case, verdict)}")
        if verdict.shown.misread:
            notes.append("x changes sign from point to point, as it would if centered= were wrong.")
        if problem.has_conjugates:
            notes.append("A is real, so the conjugate of x fits the data as well as x does.")
    elif problem.count[row] < n / 4:
        remarks.append("A detector's mask is the opposite of valid; the command has --bad-pixels.")
    if problem.saturated is not None and (saturated := problem.saturated_count[row]):
        remarks.append(f"{saturated} measurements are saturated, and were used as lower bounds.")
    if (view := problem.A.field_of_view) is not None:
        dark = d - np.count_nonzero(view)
        remarks.append(f"{dark} of {d} unknowns are not lit, or hardly, and not in field_of_view.")
    if case.taken_as_real:
        remarks.append("x is real and fits exactly: pass real=True if it is known to be real.")
    failure = None if verdict.reason is None else verdict.reason.words
    if failure and (fault := adjoint_fault(problem.A)):
        failure = f"{fault}. As it stands, {failure}"
    return Account(failure, verdict.error, notes, n - problem.count[row], n, remarks)


def short(case: Case, state: str) -> str:
    passes = case.problem.budget.spent[case.row]
    return f"the estimate {state} after {passes} passes. Raise max_passes."


def no_fit(case: Case, best: Candidate) -> str:
    problem, A = case.problem, case.problem.A
    if not case.has_passes and problem.budget.spent[case.row] < 100:
        return short(case, "was still changing")
    if problem.count[case.row] == problem.saturated_count[case.row]:
        return "every measurement is saturated."
    if A.data_look_misread(A.from_packed(problem.y[[case.row]], problem.backend)):
        return CENTRED
    if A.is_random and problem.moments[1][case.row] > limits.SPIKY * (1 + max(best.contrast, 1)):
        return _SPIKY
    if few := _too_few(case) or DULL * is_dull(case):
        return few
    lost = "" if A.is_random else " Or no start was near enough, and x0 would help."
    fit = f"no signal explains the data well (residual {best.residual:.2g}; {_amount(case)})"
    return f"{fit}. Either the noise is too strong, or {A.mismatch_words}.{lost}"


def ambiguous(case: Case, x: Array, other: Array, resemblance: str | None) -> str:
    if resemblance:
        return _AMBIGUOUS.format(f", such as {resemblance}")
    x, other = case.seen(x), case.seen(other)
    other, what = other * np.sign(np.vdot(other, x)), "some of the detail of x is not determined"
    turned = np.linalg.norm(np.abs(other) - np.abs(x)) < 0.55 * np.linalg.norm(other - x)
    if turned and not (case.problem.A.is_random and len(x) < limits.TINY):
        what = "x has parts that no measurement joins, or hardly, so the phase between them is free"
    few = case.redundancy < 1 or case.redundancy * case.problem.repeats <= limits.DETERMINED
    few &= not (case.problem.plan.prior and case.problem.plan.prior.confining)
    return _too_few(case) if few else _AMBIGUOUS.format(f": {what}")


def unconfirmed(case: Case, best: Candidate) -> str:
    fit = f"the best fit (residual {best.residual:.2g}) may be a local minimum"
    text = (
        f"{fit}, since no other start led to it. Pass x0; or else {case.problem.A.mismatch_words}."
    )
    few = _too_few(case) if case.problem.repeats == 1 or case.redundancy < 0.9 else ""
    return few or (POINTS if best.points < limits.MOVABLE_POINTS else text)


def is_dull(case: Case) -> bool:
    problem, row = case.problem, case.row
    fields = min(max(c.contrast for c in case.candidates), 1)
    dull = problem.contrast[row] < limits.DULL * fields - problem.scatter[row] / 2
    plain = problem.noise.is_native and not problem.saturated_count[row]
    return bool(dull and plain and problem.A.is_random)


def wrong_model(case: Case, verdict: Verdict) -> str:
    problem = case.problem
    noise = "any noise that y shows" if problem.noise.stated is None else "the stated noise"
    real = "an imaginary part of x, " * (problem.real and not problem.A.is_real)
    cause = "the model is wrong" + ", or the fit has stopped short" * (not verdict.best.covered)
    return (
        f"{verdict.excess:.0%} of the misfit is beyond {noise}, so {cause}. State the true noise, "
        f"or look for {real}drift, a background, unequal exposures or a flaw in the operator."
    )


def _amount(case: Case) -> str:
    problem, needed = case.problem, case.problem.delta / max(case.redundancy, 1e-9)
    text = f"δ = {problem.delta:.3g} measurements an unknown, against a threshold of {needed:.3g}"
    return text + " for measurements that repeat each other as these do" * (problem.repeats > 1)


def _too_few(case: Case) -> str:
    """Empty if there are enough."""
    remedy = "Add some, or use real=True or a prior if one applies."
    return f"too few measurements: {_amount(case)}. {remedy}" * (
        case.redundancy <= limits.DETERMINED
    )
