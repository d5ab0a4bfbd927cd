"""What a result tells its user: the likely cause of a failure, and what no intensities can show."""

from dataclasses import replace

import numpy as np

from unsquare._arrays import Array, working_dtype
from unsquare.compare import relative_error
from unsquare.solvers.attempts import solve
from unsquare.solvers.noise import Noise
from unsquare.solvers.problem import Plan, Problem
from unsquare.solvers.verdict.judge import Candidate, Verdict

_TRIAL_PASSES = 150


def explain(problem: Problem, row: int, best: Candidate, passes: int, plan: Plan) -> str:
    if best.verdict is Verdict.BELIEVED:
        text = f"Converged in {passes} passes, to an estimated error of {best.error:.2g}."
    else:
        text = "Not recovered: " + _cause(problem.subset([row]), best, passes, plan)
    return " ".join([text, *_notes(problem, row, best)])


def _cause(problem: Problem, best: Candidate, passes: int, plan: Plan) -> str:
    if best.verdict is Verdict.DULL:
        squared = _trial(_squared(problem), plan)
        if squared.verdict is Verdict.BELIEVED and squared.residual < 0.7 * best.residual:
            return "y seems to hold amplitudes |Ax|, not intensities, since y² fits. Pass y**2."
        return (
            "y has less contrast than any |Ax|². It may hold a background (try background='auto') "
            "or amplitudes (pass y**2), be clipped (give saturation=), come from a few bright "
            "points, or be mere noise."
        )
    if best.verdict is Verdict.SPLIT:
        return (
            f"x falls into {problem.pieces} parts that no measurement joins, so each "
            "has a phase of its own. Add a mask or rows that overlap them."
        )
    if best.verdict is Verdict.POINTS:
        return (
            "x seems to be a few bright points, whose place the patterns hardly show. Add masks, "
            "or dim those points."
        )
    if best.verdict is Verdict.STRAINED:
        return "the data contradict the prior: x seems to be negative, or outside its support."
    if best.verdict is Verdict.COMPLEX:
        return "x seems to be complex, since an imaginary part would fit better. Drop real=True."
    if best.verdict is Verdict.UNSETTLED or (
        passes >= plan.max_passes - 2 and plan.max_passes < 100
    ):
        return f"the estimate was still changing after {passes} passes. Raise max_passes."
    if problem.signals.real and not best.exact and not (plan.prior and plan.prior.real):
        signals = replace(problem.signals, dtype=working_dtype(problem.signals.dtype, real=False))
        free = _trial(replace(problem, signals=signals), plan)
        # Its distance from its own conjugate is twice its imaginary part.
        if (
            free.verdict is Verdict.BELIEVED
            and relative_error(free.x.conj(), free.x) > 3 * free.error
        ):
            return "x seems to be complex, since the data can be solved without real=True."

    spare = float(problem.redundancy[0])
    needed = problem.delta / spare
    amount = f"δ = {problem.delta:.3g} measurements an unknown, against a threshold of {needed:.3g}"
    if problem.oversampling < problem.nominal_oversampling:
        amount += " for measurements that repeat each other as these do"
    if spare <= 1.15:
        return (
            f"too few measurements: {amount}. Add some, or use real=True or a prior if one applies."
        )
    if best.verdict is Verdict.AMBIGUOUS:
        return (
            f"different signals fit the data equally well ({amount}). Add different masks or rows."
        )
    if best.verdict is Verdict.UNCONFIRMED:
        return (
            f"the best fit (residual {best.residual:.2g}) may be a local minimum, since no other "
            f"start led to it ({amount}). Check that the masks belong to these patterns, "
            "or pass x0."
        )
    return (
        f"no signal explains the data well (residual {best.residual:.2g}; {amount}). Either the "
        "noise is too strong, or the masks do not belong to these patterns: check their order and "
        "orientation, and that of the patterns."
    )


def _squared(problem: Problem) -> Problem:
    y = np.square(problem.y)
    y /= np.nanmean(y)
    return replace(problem, y=y)


def _trial(problem: Problem, plan: Plan) -> Candidate:
    """A short solve of a variant of the problem."""
    trial = replace(plan, method="auto", max_passes=min(plan.max_passes, _TRIAL_PASSES), tol=1e-3)
    return solve(problem, Noise("noiseless", np.zeros(1)), trial, None, None)[0][0]


def _notes(problem: Problem, row: int, best: Candidate) -> list[str]:
    n, d = problem.A.shape
    notes = []
    if problem.count[row] < n:
        notes.append(f"{n - problem.count[row]} of {n} measurements were left out as not valid.")
    if saturated := problem.saturated_count[row]:
        notes.append(f"{saturated} measurements are saturated, and were used as lower bounds.")
    if problem.gram.lit_share < 1:
        dark = round(d * (1 - problem.gram.lit_share))
        notes.append(
            f"{dark} of {d} unknowns are not lit by any measurement, alone or in combination; "
            "that part of x is returned as zero."
        )
    if best.verdict is not Verdict.BELIEVED:
        return notes
    if problem.A.is_real and not problem.signals.real:
        notes.append("A is real, so the conjugate of x fits the data as well as x does.")
    if best.pointlike:
        notes.append("x is a very few points, which may fit the data as well in another place.")
    if problem.A.spatial and _alternates(best.x.reshape(problem.signals.shape)):
        notes.append(
            "x changes sign from point to point, as it does if the patterns have their zero "
            "frequency in the middle and the operator does not, or the reverse: check centered=."
        )
    return notes


def _alternates(x: Array) -> bool:
    """Whether neighbours along the last axis have opposite signs, in a sample of lines."""
    lines = x.reshape(-1, x.shape[-1])
    lines = lines[:: len(lines) // 16 + 1, :4096]
    power = (lines * lines.conj()).real.sum()
    return lines.size >= 64 and bool(
        (lines[:, 1:] * lines[:, :-1].conj()).real.sum() < -0.6 * power
    )
