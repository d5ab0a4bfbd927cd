"""What one more pass shows of how estimates fit their data."""

from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array
from unsquare.operators import CodedDiffraction
from unsquare.solvers.problem import Problem


@dataclass(frozen=True)
class Fit:
    """Each field has a row for each item."""

    residual: Array
    speckled: Array  # The fields look Gaussian, as the theory of random operators assumes.
    dull: Array  # The data have less contrast than speckle, which no noise can cause.
    imaginary: Array  # A real x is pulled off the real axis.
    strained: Array  # x is pulled out of the set that its prior confines it to.
    faint: Array  # The share of the norm of x outside its few brightest points, if they rule.
    bias: Array  # How far out the norm of x may be, from the power and contrast of its fields.

    @classmethod
    def of(cls, problem: Problem, x: Array, *, is_intensity: bool, confined: bool) -> "Fit":
        """``is_intensity`` says that y is |z|² plus noise, and not some other measurement."""
        gradient = np.empty_like(x)
        loss, power, fourth = problem.gradient(x, gradient)
        positive, second = problem.moments
        residual = np.sqrt(loss / positive)

        # Speckle has a variance of its mean squared, or twice that for a real field.
        speckle = 2 if problem.real_field else 1
        scatter = 3 * np.sqrt(8 * speckle / problem.count)
        contrast = (fourth / np.maximum(power, 1e-15) ** 2 - 1) / speckle
        measured = np.maximum(second - 1, 0) / speckle
        diverse = problem.oversampling == problem.nominal_oversampling

        suspect = (residual > 1e-2) & is_intensity
        # An undeclared background b takes the contrast down by (1 − b)², and adds b/2 to x.
        background = 1 - np.sqrt(measured / np.maximum(contrast, 1e-15))
        shortfall = np.abs(np.sqrt(power) - 1) - scatter / 6
        return cls(
            residual,
            speckled=(contrast < 1.3 + scatter) & diverse,
            dull=suspect & (measured < 0.8 - scatter / 2) & (problem.saturated_count == 0),
            imaginary=_wants_imaginary_part(problem, x, suspect),
            strained=_strains(problem, x, gradient, loss) & is_intensity
            if confined
            else np.zeros(len(x), bool),
            faint=_faint_share(problem, x, contrast < 0.85 + scatter),
            bias=np.where(
                suspect, np.maximum(shortfall, 0.7 * np.minimum(background, residual)), 0
            ),
        )


def _faint_share(problem: Problem, x: Array, flat: Array) -> Array:
    """Behind masks, a few points give patterns that are ``flat``, and hardly show their place."""
    share = np.ones(len(x))
    if isinstance(problem.A, CodedDiffraction) and flat.any():
        power = np.abs(x[flat]).astype(float) ** 2
        faint = max(0, x.shape[1] - (3 if x.shape[1] >= 32 else 2))
        rest = np.partition(power, faint)[:, :faint].sum(axis=1)
        share[flat] = np.sqrt(rest / np.maximum(power.sum(axis=1), 1e-30))
    return share


def _wants_imaginary_part(problem: Problem, x: Array, inexact: Array) -> Array:
    """Whether the misfit of a real x pulls it off the real axis harder than noise would."""
    if not (problem.signals.real and not problem.A.is_real and inexact.any()):
        return np.zeros(len(x), bool)
    gradient = np.empty(x.shape, problem.A.dtype)
    loss = problem.gradient(x.astype(gradient.dtype), gradient)[0]
    return np.asarray(inexact & _beyond_noise(problem, np.ascontiguousarray(gradient.imag), loss))


def _strains(problem: Problem, x: Array, gradient: Array, loss: Array) -> Array:
    """The same for a pull in any direction but that of x, which noise on intensities biases."""
    image = problem.gram.multiply(x, problem.backend)
    along = problem.backend.dots(x, gradient) / np.maximum(problem.backend.dots(x, image), 1e-30)
    problem.backend.combine(gradient, (1, gradient), (-along, image))
    return _beyond_noise(problem, gradient, loss)


def _beyond_noise(problem: Problem, gradient: Array, loss: Array) -> Array:
    """Whether more of the misfit could be removed by a step than if that misfit were noise."""
    pull = problem.gram.whiten(gradient)
    removable = problem.backend.dots(pull, pull) / (loss * problem.count * problem.delta)
    return np.asarray(removable * problem.oversampling > 1.5 + 6 / np.sqrt(gradient.shape[1]))


def least_squares_error(problem: Problem, x: Array, residual: Array) -> Array:
    """The Cramér–Rao bound of a random operator, for the noise that the residual implies."""
    spare = np.maximum(problem.redundancy - 1, 1e-9)
    noise = residual**2 * (1 + 1 / spare)  # On each amplitude; the fit has absorbed part of it.
    gain = problem.gram.mean(lambda value: 1 / value) / (
        problem.redundancy * problem.gram.lit_share
    )
    variance = noise * gain * (1 if problem.real_field else 2 + 1 / spare)
    size = problem.backend.dots(x, x) / x.shape[1]
    return np.asarray(np.sqrt(variance / np.clip(size - variance, size / 2 + 1e-30, None)))
