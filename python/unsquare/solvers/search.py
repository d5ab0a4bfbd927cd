"""The one ordered list of attempts, and the search that makes them until the judge is content."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.channels import Noiseless
from unsquare.solvers import forms, starts
from unsquare.solvers.methods import METHODS
from unsquare.solvers.methods.base import Descent, Method, run
from unsquare.solvers.methods.gvamp import gvamp
from unsquare.solvers.problem import Problem
from unsquare.solvers.verdict import limits, standing
from unsquare.solvers.verdict.case import Candidate, Case, Verdict
from unsquare.solvers.verdict.error import finisher, refit_spread, sign_reversed
from unsquare.solvers.verdict.examine import examine
from unsquare.solvers.verdict.held_out import without_some
from unsquare.solvers.verdict.judge import judge

_SHARE = 400
_LBFGS = METHODS["lbfgs"]


@dataclass(frozen=True)
class Attempt:
    """A form of the problem, a start, a method, and a share of the passes."""

    form: Problem
    start: Callable[[Problem], starts.Start]
    method: Method
    share: int = _SHARE
    marks: dict[str, Any] = field(default_factory=dict)  # Fields for its candidates.

    def make(self, problem: Problem) -> list[Candidate]:
        start, budget = self.start(self.form), self.form.budget
        with budget.part(np.minimum(self.share, budget.left - 1 - (self.form is not problem))):
            step = run(self.method, self.form, start)
        return examine(problem, self.form, step, anchored=start.anchored, **self.marks)


def search(problem: Problem, x0: Array | None) -> list[tuple[Case, Verdict]]:
    """The items open together, and those that this does not settle go on one by one."""
    cases = [Case(problem, row) for row in range(len(problem))]
    for opening in OPENING:
        waiting = [case for case in cases if not any(c.exact for c in case.candidates)]
        for chosen, owner, attempt in opening(problem, waiting, x0) if waiting else ():
            for row, (case, found) in enumerate(zip(chosen, attempt.make(owner), strict=True)):
                if owner.signals == problem.signals:
                    case.candidates.append(found)
                elif found.exact and found.evidence > limits.SIGNIFICANT:
                    case.problem, case.row, case.candidates = owner, row, [found]
                    case.taken_as_real = True
    return [(case, _follow_up(case)) for case in cases]


def _follow_up(case: Case) -> Verdict:
    verdict = judge(case)
    # A named method gets only a second opinion, and only on a fit that is worth one.
    worthy = verdict.best.settled and standing.is_plausible(case, verdict.best)
    if verdict.reason is None or not (worthy or case.problem.plan.method == "auto"):
        return verdict
    case.problem, case.row = case.problem.subset(np.array([case.row])), 0
    for stage in FOLLOW_UP:
        if verdict.reason is not None and verdict.reason.final:
            break
        for attempt in stage(case, verdict):
            if case.problem.budget.left[0] < 20:
                break
            if reading := attempt.marks.get("origin") in forms.READINGS:
                case.readings[attempt.marks["origin"]] = attempt.make(attempt.form)[0]
            if not reading:
                case.add(attempt.make(case.problem)[0])
        verdict = judge(case)
    return verdict


Opening = Iterator[tuple[list[Case], Problem, Attempt]]
"""Some items, the problem that is theirs, and an attempt on it."""


def _opening(problem: Problem, cases: list[Case], x0: Array | None) -> tuple[Problem, Attempt]:
    rows = np.array([case.row for case in cases])
    part = problem.subset(rows)
    if x0 is None:
        return part, Attempt(part, starts.spectral_start, gvamp, marks={"origin": "spectral"})
    return part, Attempt(
        part, partial(starts.given_start, x=x0[rows]), gvamp, marks={"origin": "x0"}
    )


def _real_signal(problem: Problem, cases: list[Case], x0: Array | None) -> Opening:
    """Under a real matrix a small imaginary part changes y only to second order, so a real signal
    defeats the complex solvers. A short real solve finds one, if y is exact and may be real.
    """
    most = min(_SHARE // 2, int(problem.budget.left.min()) // 4)
    if problem.plan.method == "auto" and problem.has_conjugates and most >= 5:
        contrast, scatter = problem.moments[1] - 1, 20 / np.sqrt(problem.count)
        unclear = (contrast > np.minimum(1 + scatter, 2 - scatter)) | (
            contrast < limits.CONTRAST[0]
        )
        if cases := [c for c in cases if unclear[c.row] and not c.detector.is_evident]:
            real, attempt = _opening(forms.with_signals(problem, real=True), cases, None)
            yield cases, real, replace(attempt, form=forms.with_even_rows(real), share=most)


def _quick_descent(problem: Problem, cases: list[Case], x0: Array | None) -> Opening:
    """L-BFGS takes one pass a step, where G-VAMP would take ten, or need a factorisation."""
    plain = problem.plan.method == "auto" and problem.plan.prior is None
    if plain and len(problem) == 1 and problem.noise.kind is Noiseless:
        rough, attempt = _opening(replace(problem, rough=True), cases, x0)
        if rough.gram.costly and rough.redundancy[0] >= 1.75 and rough.A.is_random:
            most = min(_SHARE, rough.budget.left[0] // 2)
            yield cases, rough, replace(attempt, method=_LBFGS, share=most)


def _main_attempt(problem: Problem, cases: list[Case], x0: Array | None) -> Opening:
    """The method that the user named, with every pass; or else G-VAMP."""
    named = METHODS.get(problem.plan.method)
    for chosen in [[case] for case in cases] if isinstance(named, Descent) else [cases]:
        part, attempt = _opening(problem, chosen, x0)
        form, most = forms.with_even_rows(part), int(part.budget.left.max())
        if named is None and form.A.is_random:
            most = 2 * _SHARE
        elif (
            named is None
            and form.is_tall.all()
            and (form.plan.prior is None or form.plan.prior.learned)
        ):
            form, most = without_some(form), min(most // 4, _SHARE // 4)
        elif named is None:
            most = min(most // 2, 2 * _SHARE)
        yield chosen, part, replace(attempt, form=form, method=named or gvamp, share=most)


def _further_starts(case: Case, verdict: Verdict) -> Iterator[Attempt]:
    """Until there is a fit that is more than a local minimum. A third of the passes are kept."""
    problem, first, d = case.problem, verdict.best, case.problem.A.shape[1]
    # A large random problem does the same again, unless least squares can do what G-VAMP could not.
    hopeless = not case.is_tall or (problem.noise.kind is not Noiseless and first.covered)
    if verdict.reason is None or (
        hopeless and d >= limits.LARGE and not standing.is_plausible(case, first)
    ):
        return
    # Small problems have spurious minima that several starts find, and passes there are cheap.
    least = 2 if d >= limits.LARGE else 4 if d >= 200 else 6 if d >= 2 * limits.TINY else 16
    kept = problem.budget.left[0] // 3
    for tried, attempt in enumerate(_starts(case, first)):
        best = standing.best_of(case)
        sure = best.covered and best.evidence > limits.SIGNIFICANT and d >= limits.TINY / 4
        enough = sure or tried >= least - best.covered
        sound = enough and best.settled and standing.is_plausible(case, best)
        if (
            (sound and standing.is_confirmed(case, best))
            or tried > 5 * least
            or problem.budget.left[0] < kept
        ):
            return
        yield attempt


def _starts(case: Case, first: Candidate) -> Iterator[Attempt]:
    form = forms.with_even_rows(case.problem)
    descending = case.is_tall and not standing.rests_on_prior(case, first)
    # Masks that are not white mislead the spectral start, but let a constant one find an image.
    structured = (
        descending and not first.covered and not (form.A.is_random and first.points < np.inf)
    )
    if structured:
        form = without_some(form)
        yield Attempt(form, starts.constant_start, _LBFGS, marks={"origin": "constant"})
    if descending and not first.exact and first.residual < limits.CHANCE:
        yield _continued(first, form, _LBFGS)
    for turn in itertools.count(1):
        start = partial(starts.random_start, turn=turn)
        if turn == 1:
            start = partial(starts.spectral_start, thorough=True)
        if structured and turn % 2 == 0:
            start = partial(starts.constant_start, turn=turn)
            yield Attempt(form, start, _LBFGS, marks={"origin": f"constant {turn}"})
        elif structured or (descending and turn % 2 == 0):
            yield Attempt(
                form, start, _LBFGS, _SHARE // (1 + structured), {"origin": f"fresh {turn}"}
            )
        else:
            yield Attempt(
                form, start, partial(gvamp, damping=0.5), marks={"origin": f"fresh {turn}"}
            )


def _continued(c: Candidate, form: Problem, method: Method, **marks: Any) -> Attempt:
    start = starts.exact_start if isinstance(method, Descent) else starts.given_start
    return Attempt(form, partial(start, x=c.x), method, marks={"origin": c.origin} | marks)


def _finish(case: Case, verdict: Verdict) -> Iterator[Attempt]:
    """Take the best fit to its end on all the data, and two others if they come near it."""
    best, done = verdict.best, len(case.candidates)
    if best.exact or not (
        standing.is_plausible(case, best) and standing.needs_measuring(case, best)
    ):
        return
    method = finisher(case, best)
    near = [c for c in case.candidates if c is not best and c.residual < 1.1 * best.residual]
    for c in [best, *sorted(near, key=lambda c: c.residual)]:
        finished = case.candidates[done:]
        if len(finished) < 3 and all(case.distance(c.x, f.x) > 2 * f.error for f in finished):
            # The last gains are in the loosest directions, where the refits measure what is left.
            marks = {"polished": True, "held_out": c.held_out} | (
                {"settled": True} if c.settled else {}
            )
            yield _continued(c, case.problem, method, **marks)


def _look_alikes(case: Case, verdict: Verdict) -> Iterator[Attempt]:
    """Start from each signal elsewhere that fits nearly as well as the best one does."""
    problem, best = case.problem, verdict.best
    if not (standing.is_plausible(case, best) and standing.needs_rivals(case, best)):
        return
    others = problem.A.look_alikes(problem.backend.get(best.x).reshape(problem.signals.shape))
    for name, other in itertools.chain(others, sign_reversed(case, best)):
        if problem.budget.left[0] < 20:
            return
        turn = np.exp(-0.5j * np.angle(np.sum(other * other)))
        x = np.ascontiguousarray(
            (other * turn).real if problem.signals.real else other, best.x.dtype
        )
        start = starts.given_start(problem, problem.backend.put(x.reshape(1, -1)))
        slack = 0.1 if best.points < np.inf or problem.signals.real else 0.01
        far = case.distance(start.x, best.x) > 2 * min(best.error, 0.1) + 1e-2
        if far and np.sqrt(start.variance[0] / 2) < 1.3 * best.residual + slack:
            marks = {"polished": best.polished, "resemblance": name, "held_out": best.held_out}
            yield _continued(replace(best, x=start.x), problem, finisher(case, best), **marks)
    if best.points < limits.MOVABLE_POINTS:
        # Wherever else those points would fit, the data matrix has another top eigenvector.
        dim = np.abs(best.x) < np.abs(best.x).max() / 10
        marks = {"origin": "elsewhere", "resemblance": "its bright points in another place"}
        elsewhere = Attempt(problem, partial(starts.spectral_start, within=dim), gvamp, marks=marks)
        yield elsewhere
        yield _continued(
            case.candidates[-1], problem, finisher(case, best), polished=best.polished, **marks
        )
    case.rivalled = best.x if problem.budget.left[0] >= 20 else None


def _measure(case: Case, verdict: Verdict) -> Iterator[Attempt]:
    """Kick the best fit. With noise, message passing may then improve on least squares."""
    problem, best = case.problem, verdict.best
    real_fit = standing.is_plausible(case, best) and standing.is_confirmed(case, best)
    if not (real_fit and standing.needs_measuring(case, best)):
        return
    best.spread = refit_spread(case, best)
    informative = problem.plan.prior is not None or problem.noise.kind is not Noiseless
    mild = best.spread is not None and best.spread.error < limits.MOST_WEAKNESS * best.error
    if informative and mild and problem.plan.method == "auto" and not (best.exact or best.informed):
        yield replace(_continued(best, problem, gvamp), share=_SHARE // 4)


def _read_otherwise(case: Case, verdict: Verdict) -> Iterator[Attempt]:
    """Nothing has converged, so see whether the data were misdescribed."""
    for name, read in forms.READINGS.items():
        form = read(case.problem) if verdict.reason and verdict.best.residual > 1e-2 else None
        if form is not None and form.redundancy[0] > 1:
            random = form.A.is_random
            start = starts.spectral_start if random else starts.constant_start
            yield Attempt(form, start, gvamp if random else _LBFGS, 150, {"origin": name})


OPENING = [_real_signal, _quick_descent, _main_attempt]
# A look-alike may fit better, and then its own are tried.
FOLLOW_UP = [_further_starts, _finish, _look_alikes, _look_alikes, _measure, _read_otherwise]
