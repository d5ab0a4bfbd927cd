"""Could x be otherwise? By theory where that holds, and else by kicking x and fitting again."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from unsquare._arrays import Array
from unsquare._statistics import dimension, fisher_quantile
from unsquare.operators.look_alikes import plausible_change
from unsquare.solvers.forms import with_signals
from unsquare.solvers.methods.base import Descent, Method, Step, run
from unsquare.solvers.methods.gvamp import gvamp
from unsquare.solvers.methods.lbfgs import lbfgs
from unsquare.solvers.problem import Problem
from unsquare.solvers.starts import exact_start, given_start
from unsquare.solvers.verdict import limits
from unsquare.solvers.verdict.case import Candidate, Case, Spread
from unsquare.solvers.verdict.standing import needs_measuring, rests_on_prior

_REFIT_PASSES = 400
_REFIT_TOL = 4e-5


def theory_error(problem: Problem, step: Step, variance: Array) -> Array:
    """The method's own, or else the Cramér–Rao bound of a random operator at that noise."""
    view, error = problem.A.field_of_view, step.error
    if np.isnan(error).any():
        x, gain = (
            step.x if view is None else step.x * view.ravel(),
            problem.noise_gain / problem.redundancy,
        )
        spare = np.maximum(problem.redundancy - 1, 1e-9)
        lost = variance * gain * (1 if problem.real_field else 1 + 0.5 / spare)
        size = problem.backend.dots(x, x) / x.shape[1]
        bound = np.sqrt(lost / np.maximum(size - lost, size / 2 + 1e-30))
        error = np.where(np.isnan(error), bound, error)
    return np.asarray(np.sqrt(error**2 + problem.blind_share * step.doubt))


def widening(directions: float, checks: float) -> float:
    """For an error that lies in so many directions, and is known from so many checks."""
    return max(1.0, math.sqrt(fisher_quantile(directions, checks, limits.RARE)) / 2)


def finisher(case: Case, best: Candidate) -> Method:
    """Least squares has finished once a run of steps gains less than half a unit of χ²."""
    checkable = case.is_tall and needs_measuring(case, best) and not rests_on_prior(case, best)
    if best.informed and not checkable:
        return gvamp
    return Descent(lbfgs, min(2e-3, 0.5 / max(best.spare, 1)))


def refit_spread(case: Case, best: Candidate) -> Spread | None:
    """Kick x and fit again, to exact data and then to noisier ones. None if the passes run out."""
    problem, method = case.problem, finisher(case, best)
    noisy = isinstance(method, Descent) and not best.exact
    refit = _Refit(case, best.x, _quietly(problem, _REFIT_TOL), method)
    if best.compact and best.covered and not isinstance(method, Descent):
        # Kicks along the loosest direction would only teach the prior to expect them.
        if (move := refit()) is None:
            return None
        return Spread(math.hypot(best.error, limits.REGAINED * move.size), 1, move.change)
    first, loosest = (_denoised(case, best, problem) if noisy else refit).loosest()
    if not (first and loosest):
        return None
    if loosest.kept > limits.LOOSE:
        return Spread(math.inf, 1, loosest.change)
    if not noisy:
        errors = [move.size * min(1, best.residual / move.residual) for move in (first, loosest)]
        return Spread(max(errors), 1, loosest.change)

    # The data keep their own noise, or what was fitted to it would pin x where nothing else does.
    measured, quiet = np.sqrt(np.maximum(problem.y, 0)), refit.data
    fit = problem.A.to_packed(problem.amplitudes(best.x), 0, problem.backend)
    misfit, bias = measured - fit, case.detector.amplitude_bias(fit**2).astype(fit.dtype)
    if problem.saturated is not None:
        misfit[(problem.saturated > 0) & (misfit < 0)] = 0
    draws: list[Array] = []
    squares, needed = [], 1
    while len(draws) < needed:
        signs = refit.rng.choice(np.array([-1, 1], misfit.dtype), misfit.shape)
        fresh = np.maximum(limits.FRESH_NOISE * signs * misfit, -measured)
        refit.data = replace(quiet, y=(measured + fresh) ** 2)
        if (move := refit()) is None:
            break
        # The share of the fresh noise that the refit took up, the fit took of the data's own.
        taken = max(min(move.gain / np.nanmean(fresh**2), 0.9), 1 / (1 + best.spare / best.fitted))
        draws.append(case.seen(move.change))
        squares.append((move.size / limits.FRESH_NOISE) ** 2 / max(1 - taken, 1e-3))
        error, directions = math.sqrt(np.mean(squares)), dimension(draws)
        weak = max(error, loosest.size) > limits.WEAK * best.error
        if weak or best.fitted < limits.LARGE / 4:
            needed = 4 if directions > 20 else 8
    if len(draws) < min(needed, 2):
        return None
    checks = 1 / (1 / (directions * len(draws)) + 1 / max(best.spare, 1))
    error *= 1 + (weak or not 0.5 < best.contrast < 2) * limits.CURVATURE * error
    # Noise moves every dark amplitude the same way, which no random sign imitates.
    if np.mean(bias**2) > limits.UNEXPLAINED * best.residual**2:
        refit.data = replace(quiet, y=(measured + limits.FRESH_NOISE * bias) ** 2)
        if (move := refit(strength=0)) is None:
            return None
        error = math.hypot(error, move.size / limits.FRESH_NOISE)
    return Spread(error, widening(directions, checks) if needed > 1 else 1, loosest.change)


@dataclass(frozen=True)
class _Move:
    change: Array
    size: float  # Relative to x.
    kept: float  # The share of the kick that is still there.
    residual: float
    gain: float  # How much lower its loss is than that of x.


@dataclass
class _Refit:
    case: Case
    x: Array
    data: Problem
    method: Method
    size: float = limits.KICK

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.data.plan.entropy)

    def loosest(self) -> tuple[_Move | None, _Move | None]:
        """The first move, and the last of a power iteration: each kick is along the move before."""
        first = move = self()
        for _ in range(4):
            last, move = move, move and self(move.change)
            if not (last and move) or move.kept > limits.LOOSE or move.size < 1.5 * last.size:
                break
        return first, move

    def __call__(self, direction: Array | None = None, strength: float = 1) -> _Move | None:
        seen, x, data, budget = self.case.seen, self.x, self.data, self.data.budget
        if not self.case.has_passes or self.size < limits.KICK / 8:
            return None
        kick = plausible_change(self.rng, data.A, x, strength * self.size, direction)
        start = exact_start if isinstance(self.method, Descent) else given_start
        with budget.part(np.clip(_REFIT_PASSES, budget.left // 12, budget.left // 2)):
            step = run(self.method, data, start(data, x + kick))
        before, after = (data.gradient(at, np.empty_like(x))[0, 0] for at in (x, step.x))
        change = step.x * (np.sign(np.vdot(seen(step.x), seen(x))) or 1) - x
        size = float(np.linalg.norm(seen(change)) / (np.linalg.norm(seen(x)) + 1e-30))
        worse = after > max(before * (1 + 0.5 * (start is given_start)), (4 * data.plan.tol) ** 2)
        if step.settled[0] and worse and size > limits.LOOSE * self.size / 2:
            self.size /= 2  # It has fallen into another minimum.
            return self(direction, strength)
        kept = np.vdot(seen(kick), seen(change)).real / (np.linalg.norm(seen(kick)) ** 2 + 1e-30)
        return _Move(change, size, float(kept), math.sqrt(after + 1e-300), before - after)


def _denoised(case: Case, best: Candidate, form: Problem) -> _Refit:
    """Refits to the exact intensities of x without its noise, which would join empty regions.

    They stop where the true data could no longer tell them from x.
    """
    usual = np.sqrt(np.mean(np.abs(case.seen(best.x)) ** 2))
    noise = limits.EMPTY * min(best.error, 0.1) * usual * (1.4 if best.x.dtype.kind == "f" else 1)
    x = (best.x * (np.abs(best.x) > noise)).astype(form.signals.dtype)
    y = form.A.to_packed(form.amplitudes(x) ** 2, 0, form.backend) + 0 * form.y
    unseen = math.sqrt(limits.RIVAL_CHI_SQUARE * best.variance / form.parts / form.count[0])
    data = _quietly(replace(form, y=y, saturated=None), max(4 * unseen, _REFIT_TOL))
    return _Refit(case, x, data, Descent(lbfgs))


def sign_reversed(case: Case, best: Candidate) -> Iterator[tuple[str, Array]]:
    """A part of a real x that nothing joins to the rest may have either sign.

    No small kick shows that, but a complex x would turn there.
    """
    if case.problem.real and not best.covered and case.has_passes:
        move = _denoised(case, best, with_signals(case.problem, real=False)).loosest()[1]
        if move and move.kept > limits.LOOSE:
            turn = move.change.imag * best.x
            yield "x with the sign of one part reversed", np.where(turn < 0, -best.x, best.x)


def _quietly(problem: Problem, tol: float) -> Problem:
    return replace(problem, plan=replace(problem.plan, tol=max(problem.plan.tol, tol)), report=None)
