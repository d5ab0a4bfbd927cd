"""What one more pass shows of a method's estimates."""

from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare._statistics import participation, realness, sample_step
from unsquare.solvers.methods.base import Step
from unsquare.solvers.problem import Problem
from unsquare.solvers.verdict import limits
from unsquare.solvers.verdict.case import Candidate
from unsquare.solvers.verdict.error import theory_error
from unsquare.solvers.verdict.held_out import overfit

_SAMPLE = 256


def examine(problem: Problem, form: Problem, step: Step, marks: dict[str, Any]) -> list[Candidate]:
    """``step`` comes from a ``form`` of the problem, and the candidates are the problem's own."""
    x, prior = step.x, problem.plan.prior
    gradient = np.empty_like(x) if prior is not None and prior.confining else None
    loss, power, fourth, peak = _misfit(form, x, gradient)
    if (lost := ~np.isfinite(fourth)).any():
        x[lost], loss[lost], power[lost], fourth[lost] = 0, form.moments[0][lost], 0, 0
    residual = np.sqrt(loss / form.moments[0])
    exact = residual <= np.clip(3 * problem.plan.tol, 1e-5, limits.EXACT)

    points, scatter = _points(form, x), form.scatter
    contrast = (fourth / np.maximum(power, 1e-15) ** 2 - 1) * form.parts / 2
    covered = (limits.CONTRAST[0] < contrast) & (contrast < limits.CONTRAST[1] + scatter)
    covered &= (points >= limits.FEW_POINTS) & (exact | (form is problem)) & form.is_random
    if (gaps := form.count < form.A.shape[0]).any() and covered.any():
        covered &= ~gaps | form.A.has_full_rows
    if form.has_conjugates:
        covered &= realness(problem.backend.get(x)) < limits.NEARLY_REAL * np.minimum(contrast, 1)
    # A bright field that is added to all the others hides their phase, and any misfit with it.
    lively = np.where(covered & np.isinf(points), np.minimum(contrast, 1), 1)
    chance = lively * (limits.CHANCE_AMONG_CONJUGATES if form.has_conjugates else limits.CHANCE)

    # A first-moment bound: about ε^−unknowns signals each fit with a chance of ε^intensities.
    unknowns = step.freedom * form.parts * form.A.shape[0]
    checks = form.redundancy * form.gram.lit_share / (step.freedom * form.oversampling) - 1
    evidence = checks * np.log(chance / np.maximum(residual, 1e-12)) - 6 / unknowns
    evidence *= checks * unknowns >= np.where(exact, 1, limits.FEWEST_SPARE)
    # Measurements that repeat others rule out no signal, but they do average the noise.
    fitted = unknowns / form.repeats
    kept = 1 - fitted / (form.count - form.saturated_count)
    informed = ~np.isnan(step.variance)
    variance = np.where(informed, step.variance, form.parts * loss / np.maximum(kept, 1e-3))

    # An undeclared background b takes the contrast of y down by (1 − b)², and adds b/2 to x.
    suspect = (residual > max(limits.SUSPECT, 3 * problem.plan.tol)) & form.noise.is_native
    background = 1 - np.sqrt(np.maximum(form.contrast, 0) / (contrast + 1e-15))
    shortfall = np.abs(np.sqrt(power) - 1) - scatter / 6
    confined = suspect & informed
    compact = informed & _is_compact(form, x, step.error)
    placed = covered & ~compact  # Theory leaves no doubt of where it lies.
    fields = {
        "informed": informed,
        "settled": (step.settled | (exact & ~covered)) & ~lost,
        "residual": residual,
        "peak": peak,
        "exact": exact,
        "close": residual < chance / 2,
        "evidence": evidence,
        "fitted": fitted,
        "spare": form.count - form.saturated_count - fitted,
        "variance": variance,
        "excess": np.where(informed, step.excess, variance),
        "held_out": np.nan,
        "covered": covered,
        "error": np.fmin(
            theory_error(form, step, variance) / np.minimum(lively + scatter / 2, 1) ** 0.5, 2**0.5
        ),
        "bias": suspect * covered * np.maximum(shortfall, 0.7 * np.minimum(background, residual)),
        "contrast": contrast,
        "points": points,
        "compact": compact,
        "favoured": prior.share_expected(form.signals, x) * ~placed
        if prior and not placed.all()
        else 0,
        "misread": problem.A.misread(problem.backend.get(x)),
        "imaginary": _wants_imaginary_part(form, x, suspect & covered),
        "strained": gradient is not None
        and confined.any()
        and confined & _strains(form, x, gradient, loss),
    }
    if form is not problem:
        problem.backend.combine(x, (form.units / problem.units, x))
        whole, _, _, fields["peak"] = _misfit(problem, x, None)
        fields["residual"] = np.sqrt(whole / problem.moments[0])
        fields["held_out"] = overfit(problem, form, whole, loss) * kept
        fields["exact"] = exact & (fields["residual"] < 3 * limits.EXACT)
    columns = {
        name: values.tolist() if isinstance(values, np.ndarray) else [values] * len(x)
        for name, values in (fields | marks).items()
    }
    return [
        Candidate(x[row : row + 1], **dict(zip(columns, values, strict=True)))
        for row, values in enumerate(zip(*columns.values(), strict=True))
    ]


def _misfit(
    problem: Problem, x: Array, gradient: Array | None
) -> tuple[Array, Array, Array, Array]:
    """`Problem.gradient`, and the misfits' 16-norm over their root mean square."""
    loss, power, fourth, peak = problem.gradient(x, gradient, "amplitude and peak")
    return loss, power, fourth, (peak * problem.count) ** (1 / 16) / np.sqrt(loss)


def _points(problem: Problem, x: Array) -> Array:
    """A sample shows whether ordinary points hold the power, which saves counting."""
    if (view := problem.A.field_of_view) is not None:
        x = np.ascontiguousarray(x[:, view.ravel()])
    thin, points = _ordinary_share(problem, x) < limits.THIN, np.full(len(x), np.inf)
    points[thin] = participation(problem.backend.get(x[thin]))
    return points


def _is_compact(problem: Problem, x: Array, error: Array) -> Array | bool:
    prior = problem.plan.prior
    if not (prior and prior.adaptive) or problem.is_tall.all():
        return False
    lit = x if problem.A.relative_light is None else problem.gram.whiten(problem.times_gram(x))
    # Masks of uneven modulus leave x partly empty too, which one exact, complex pattern feels.
    speckled = problem.gram.diagonal and not problem.gram.smooth and problem.oversampling < 1.5
    empty = _ordinary_share(problem, lit) < limits.COMPACT
    return np.asarray(~problem.is_tall & (empty | (speckled & (error < limits.SPECKLED_ERROR))))


def _ordinary_share(problem: Problem, x: Array) -> Array:
    """Of the power, what is left if no point has more than twice the mean."""
    mean = problem.backend.dots(x, x)[:, np.newaxis] / x.shape[1] + 1e-30
    sample = np.abs(problem.backend.get(x[:, :: sample_step(x.shape[1], _SAMPLE)])) ** 2
    return np.asarray(np.minimum(sample / mean, 2).mean(axis=1))


def _wants_imaginary_part(problem: Problem, x: Array, asked: Array) -> Array | bool:
    """Whether the misfit of a real x pulls it off the real axis harder than noise would."""
    if not (problem.real and not problem.A.is_real and asked.any()):
        return False
    gradient = np.empty(x.shape, problem.A.dtype)
    with problem.budget.part(1):
        problem.budget.paying = asked
        loss = problem.gradient(x.astype(gradient.dtype), gradient)[0]
    return np.asarray(asked & _beyond_noise(problem, np.ascontiguousarray(gradient.imag), loss))


def _strains(problem: Problem, x: Array, gradient: Array, loss: Array) -> Array:
    """The same for a pull in any direction but that of x, which noise on intensities biases."""
    dots, image = problem.backend.dots, problem.times_gram(x)
    along = dots(x, gradient) / np.maximum(dots(x, image), 1e-30)
    problem.backend.combine(gradient, (1, gradient), (-along, image))
    return _beyond_noise(problem, gradient, loss)


def _beyond_noise(problem: Problem, gradient: Array, loss: Array) -> Array:
    """Whether more of the misfit could be removed by a step than if that misfit were noise."""
    pull = problem.gram.whiten(gradient)
    removable = problem.backend.dots(pull, pull) / (loss * problem.count * problem.delta)
    return np.asarray(removable * problem.oversampling > limits.PULL + 6 / np.sqrt(pull.shape[1]))
