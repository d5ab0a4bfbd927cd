"""The one ordered list of attempts, and the search that makes them until the judge is content."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare._resources import require_memory
from unsquare.channels import Noiseless
from unsquare.solvers import forms, starts
from unsquare.solvers.methods import METHODS
from unsquare.solvers.methods.base import Descent, Method, run
from unsquare.solvers.methods.denoised import denoised
from unsquare.solvers.methods.gvamp import gvamp, takes_turns
from unsquare.solvers.methods.pace import AMPLE
from unsquare.solvers.problem import Problem
from unsquare.solvers.verdict import limits, standing
from unsquare.solvers.verdict.assess import assess
from unsquare.solvers.verdict.case import Assessment, Candidate, Case
from unsquare.solvers.verdict.error import finisher, refit_spread, sign_reversed
from unsquare.solvers.verdict.examine import examine
from unsquare.solvers.verdict.held_out import without_some

_SHARE = 400
_LBFGS = METHODS["lbfgs"]


@dataclass(frozen=True)
class Attempt:
    """A form of the problem, a start and its name, a method, and a share of the passes."""

    form: Problem
    start: Callable[[Problem], starts.Start]
    origin: str
    method: Method
    share: int = _SHARE
    marks: dict[str, Any] = field(default_factory=dict)  # Further fields of its candidates.

    def make(self, problem: Problem, kept: int = 0) -> list[Candidate]:
        """Passes are kept back to examine them, and ``kept`` more."""
        start, budget = self.start(self.form), self.form.budget
        kept += 1 + self.form.real + (self.form is not problem)
        with budget.part(np.minimum(self.share, budget.left - kept)):
            step = run(self.method, self.form, start)
        marks = {"origin": self.origin, "anchored": start.anchored} | self.marks
        return examine(problem, self.form, step, marks)


def search(problem: Problem, x0: Array | None) -> list[tuple[Case, Assessment]]:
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
    return [(case, _read_as_complex(case, _follow_up(case))) for case in cases]


def _follow_up(case: Case) -> Assessment:
    assessment = assess(case)
    if assessment.objection is None:
        return assessment
    # A named method gets only a second opinion, and only on a fit that is worth one.
    if case.problem.plan.method != "auto" and not standing.is_sound(case, assessment.best):
        return assessment
    case.problem, case.row = case.problem.subset(np.array([case.row])), 0
    n, d = case.problem.A.shape
    require_memory((20 * n + 60 * d) * case.problem.y.itemsize, "the checks of a reconstruction")
    for opening in case.candidates:
        case.read_misfit(opening)
    stages = list(FOLLOW_UP)
    while stages:
        stage, before = stages.pop(0), assessment.best
        for attempt in itertools.takewhile(lambda _: case.has_passes, stage(case, assessment.best)):
            if attempt.origin in forms.READINGS:
                (case.readings[attempt.origin],) = attempt.make(attempt.form)
            else:
                case.add(attempt.make(case.problem, kept=1)[0])
        assessment = assess(case)
        if assessment.objection is None or assessment.objection.final:
            break
        if stage is _look_alikes and assessment.best is not before:
            stages.insert(0, stage)  # One of them fits better, so its own are tried.
    return _with_prior(case, assessment)


def _read_as_complex(case: Case, assessment: Assessment) -> Assessment:
    """A real x that is believed in spite of a misfit is set beside a complex one."""
    is_doubted = assessment.objection is None and assessment.excess > limits.WRONG_MODEL
    if not (is_doubted and case.problem.real and case.has_passes) or case.readings:
        return assessment
    case.problem, case.row = case.problem.subset(np.array([case.row])), 0
    for attempt in _read_otherwise(case, assessment.best):
        if attempt.origin == "complex":
            (case.readings["complex"],) = attempt.make(attempt.form)
    return assess(case)


def _with_prior(case: Case, assessment: Assessment) -> Assessment:
    """A fit that message passing has not improved on is at least denoised."""
    problem, best = case.problem, assessment.best
    bare = not (assessment.objection or assessment.shown.informed or best.exact)
    if not (bare and problem.plan.method == "auto" and problem.plan.prior and case.has_passes):
        return assessment
    method = partial(denoised, error=min(best.error, assessment.error), variance=best.variance)
    start = partial(starts.exact_start, x=best.x)
    (case.denoised,) = Attempt(problem, start, best.origin, method).make(problem)
    return assess(case)


Opening = Iterator[tuple[list[Case], Problem, Attempt]]
"""Some items, the problem that is theirs, and an attempt on it."""


def _opening(problem: Problem, cases: list[Case], x0: Array | None) -> tuple[Problem, Attempt]:
    part = problem.subset(rows := np.array([case.row for case in cases]))
    if x0 is None:
        return part, Attempt(part, starts.spectral_start, "spectral", gvamp)
    return part, Attempt(part, partial(starts.given_start, x=x0[rows]), "x0", gvamp)


def _real_signal(problem: Problem, cases: list[Case], x0: Array | None) -> Opening:
    """Under a real matrix a small imaginary part changes y only to second order, so a real signal
    defeats the complex solvers. A short real solve finds one, if y is exact and may be real.
    """
    most = min(_SHARE // 2, int(problem.budget.left.min()) // 4)
    if problem.plan.method == "auto" and problem.has_conjugates and most >= 5:
        contrast, scatter = problem.contrast, 2 * problem.scatter
        plain = (limits.CONTRAST[0] < contrast) & (contrast < np.minimum(1 + scatter, 2 - scatter))
        if cases := [c for c in cases if not (plain[c.row] or c.detector.is_evident)]:
            real, attempt = _opening(forms.with_signals(problem, real=True), cases, None)
            yield cases, real, replace(attempt, form=forms.with_even_rows(real), share=most)


def _quick_descent(problem: Problem, cases: list[Case], x0: Array | None) -> Opening:
    """L-BFGS takes one pass a step, where G-VAMP would take ten, or need a factorisation."""
    plain = problem.plan.method == "auto" and problem.plan.prior is None
    if plain and len(problem) == 1 and problem.noise.kind is Noiseless:
        rough, attempt = _opening(replace(problem, rough=True), cases, x0)
        if rough.gram.costly and rough.redundancy[0] >= 1.75 and rough.A.is_random:
            most = min(_SHARE, int(rough.budget.left[0]) // 2)
            yield cases, rough, replace(attempt, method=_LBFGS, share=most)


def _main_attempt(problem: Problem, cases: list[Case], x0: Array | None) -> Opening:
    """The method that the user named, with every pass; or else G-VAMP."""
    named, prior = METHODS.get(problem.plan.method), problem.plan.prior
    large = problem.A.shape[1] >= limits.LARGE
    for chosen in [[case] for case in cases] if isinstance(named, Descent) else [cases]:
        part, attempt = _opening(problem, chosen, x0)
        form, most = forms.with_even_rows(part), int(part.budget.left.max())
        if x0 is None and named in (None, gvamp) and _needs_no_start(form):
            attempt = replace(attempt, start=starts.quick_start)
        if named is None and form.A.is_random:
            most = 2 * _SHARE
        elif named is None and form.is_tall.all() and (prior is None or prior.learned):
            # Least squares comes next, and suits a large problem of this kind better.
            form, most = without_some(form), min(most // 4, _SHARE // (4 if large else 1))
            if prior is not None and prior.for_search is not prior:
                form = replace(form, plan=replace(form.plan, prior=prior.for_search))
        elif named is None:
            most = min(most // 2, 2 * _SHARE)
        yield chosen, part, replace(attempt, form=form, method=named or gvamp, share=most)


def _needs_no_start(problem: Problem) -> bool:
    """Whether message passing in turn finds a signal that it is told nothing of."""
    prior = problem.plan.prior
    plain = takes_turns(problem) and problem.is_random and (prior is None or prior.learned)
    return plain and bool(problem.redundancy.min() >= AMPLE)


def _all_at_once(problem: Problem, cases: list[Case], x0: Array | None) -> Opening:
    """Near a threshold, the damped steps of one group may find what the turns have missed."""
    named = METHODS.get(problem.plan.method)
    if named is None and takes_turns(problem) and problem.is_random:
        cases = [c for c in cases if c.has_passes and not _is_promising(c, c.candidates[-1])]
        if cases:
            part, attempt = _opening(problem, cases, x0)
            method, form = partial(gvamp, in_turn=False), forms.with_even_rows(part)
            yield cases, part, replace(attempt, form=form, method=method, share=2 * _SHARE)


def _is_promising(case: Case, c: Candidate) -> bool:
    return c.error < limits.FITTED_ERROR and standing.is_plausible(case, c)


def _further_starts(case: Case, first: Candidate) -> Iterator[Attempt]:
    """Until there is a fit that is more than a local minimum. A third of the passes are kept."""
    budget, d = case.problem.budget, case.problem.A.shape[1]
    # A large random problem does the same again, unless least squares can do what G-VAMP could not.
    hopeless = not case.is_tall or (case.problem.noise.kind is not Noiseless and first.covered)
    if hopeless and d >= limits.LARGE and not standing.is_plausible(case, first):
        return
    # Small problems have spurious minima that several starts find, and passes there are cheap.
    least = 2 if d >= limits.LARGE else 4 if d >= 200 else 6 if d >= 2 * limits.TINY else 16
    kept = budget.left[0] // 3
    for tried, attempt in enumerate(itertools.islice(_starts(case, first), 5 * least + 1)):
        best = standing.best_of(case)
        sure = best.covered and best.evidence > limits.SIGNIFICANT and d >= limits.TINY / 4
        enough = (sure or tried >= least - best.covered) and standing.is_sound(case, best)
        if (enough and standing.is_confirmed(case, best)) or budget.left[0] < kept:
            return
        yield attempt


def _starts(case: Case, first: Candidate) -> Iterator[Attempt]:
    form = forms.with_even_rows(case.problem)
    descending = case.is_tall and not standing.rests_on_prior(case, first)
    # Masks that are not white mislead the spectral start, but let a constant one find an image.
    white = first.covered or (form.A.is_random and first.points < np.inf)
    if structured := descending and not white:
        form = without_some(form)
        yield Attempt(form, starts.constant_start, "constant", _LBFGS)
    if descending and not first.exact and first.residual < limits.CHANCE:
        yield _continued(first, form, _LBFGS)
    for turn in itertools.count(1):
        start, name = partial(starts.fresh_start, turn=turn), f"fresh {turn}"
        if structured and turn % 2 == 0:
            yield Attempt(
                form, partial(starts.constant_start, turn=turn), f"constant {turn}", _LBFGS
            )
        elif structured or (descending and turn % 2 == 0):
            yield Attempt(form, start, name, _LBFGS, _SHARE // (1 + structured))
        else:
            yield Attempt(form, start, name, partial(gvamp, damping=0.5, in_turn=False))


def _continued(c: Candidate, form: Problem, method: Method, **marks: Any) -> Attempt:
    start = starts.exact_start if isinstance(method, Descent) else starts.given_start
    share = max(_SHARE, int(form.budget.left[0]) // 8)
    return Attempt(form, partial(start, x=c.x), c.origin, method, share, marks)


def _finish(case: Case, best: Candidate) -> Iterator[Attempt]:
    """Take the best fit to its end on all the data, and two others if they come near it."""
    if best.exact or not (
        standing.is_plausible(case, best) and standing.needs_measuring(case, best)
    ):
        return
    near = [
        c for c in case.candidates if c is not best and c.residual < limits.NEAR * best.residual
    ]
    if case.problem.A.conditioned()[1] is not None and not standing.is_confirmed(case, best):
        # With even rows a faint pattern's noise counts in full, so such fits are further apart.
        near = [c for c in case.candidates if c is not best and standing.is_sound(case, c)]
    method, done = finisher(case, best), len(case.candidates)
    for c in [best, *sorted(near, key=lambda c: c.residual)]:
        finished = case.candidates[done:]
        if len(finished) < 3 and all(case.distance(c.x, f.x) > 2 * f.error for f in finished):
            # The last gains are in the loosest directions, where the refits measure what is left.
            marks = {"settled": True} if c.settled else {}
            marks |= {"polished": True, "confirmed": standing.is_confirmed(case, c)}
            yield _continued(c, case.problem, method, held_out=c.held_out, **marks)


def _look_alikes(case: Case, best: Candidate) -> Iterator[Attempt]:
    """Start from each signal elsewhere that fits nearly as well as the best one does."""
    if not (standing.is_plausible(case, best) and standing.needs_rivals(case, best)):
        return
    problem, method = case.problem, finisher(case, best)
    marks = {"polished": best.polished, "held_out": best.held_out}
    slack = 0.1 if best.points < np.inf or problem.real else 0.01
    others = problem.A.look_alikes(problem.backend.get(best.x).reshape(problem.signals.shape))
    for name, other in itertools.chain(others, sign_reversed(case, best)):
        if not case.has_passes:
            return
        start = starts.given_start(problem, problem.backend.put(other.reshape(1, -1)))
        far = case.distance(start.x, best.x) > 2 * min(best.error, 0.1) + limits.SAME
        if far and np.sqrt(start.variance[0] / 2) < limits.APART * best.residual + slack:
            yield _continued(replace(best, x=start.x), problem, method, resemblance=name, **marks)
    if best.points < limits.MOVABLE_POINTS:
        # Wherever else those points would fit, the data matrix has another top eigenvector.
        dim, name = np.abs(best.x) < np.abs(best.x).max() / 10, "its bright points elsewhere"
        start_there = partial(starts.spectral_start, within=dim)
        yield Attempt(problem, start_there, "elsewhere", gvamp, marks={"resemblance": name})
        yield _continued(case.candidates[-1], problem, method, resemblance=name, **marks)
    case.rivalled = best.x if case.has_passes else None


def _measure(case: Case, best: Candidate) -> Iterator[Attempt]:
    """Kick the best fit. With noise, message passing may then improve on least squares."""
    problem, plausible = case.problem, standing.is_plausible(case, best)
    if plausible and standing.needs_measuring(case, best) and standing.is_confirmed(case, best):
        best.spread = refit_spread(case, best)
    informative = problem.plan.prior is not None or problem.noise.kind is not Noiseless
    mild = best.spread is not None and best.spread.error < limits.MOST_WEAKNESS * best.error
    if informative and mild and problem.plan.method == "auto" and not (best.exact or best.informed):
        yield replace(_continued(best, problem, gvamp), share=_SHARE // 4)


def _read_otherwise(case: Case, best: Candidate) -> Iterator[Attempt]:
    """Nothing has converged, so see whether the data were misdescribed."""
    for name, read in forms.READINGS.items() if best.residual > limits.SUSPECT else ():
        if (form := read(case.problem)) is not None and form.redundancy[0] > 1:
            if form.A.is_random:
                yield Attempt(form, starts.spectral_start, name, gvamp, 150)
            else:
                yield Attempt(form, starts.constant_start, name, _LBFGS, 150)


OPENING = [_real_signal, _quick_descent, _main_attempt, _all_at_once]
FOLLOW_UP = [_further_starts, _finish, _look_alikes, _measure, _read_otherwise]
