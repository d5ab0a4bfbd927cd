"""The one place that decides whether an estimate can be believed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from unsquare._arrays import Array
from unsquare._vectors import dots
from unsquare.compare import relative_error
from unsquare.solvers.noise import Noise
from unsquare.solvers.problem import Outcome, Problem

# The relative residual that the best fit to unrelated intensities stays below.
_CHANCE = 0.3
# From this many unknowns on, message passing follows its theory closely.
LARGE = 1000


class Verdict(Enum):
    BELIEVED = auto()
    UNSETTLED = auto()
    UNCERTAIN = auto()
    UNCONFIRMED = auto()
    AMBIGUOUS = auto()
    DULL = auto()
    COMPLEX = auto()
    SPLIT = auto()


@dataclass
class Candidate:
    """An estimate of one item, with what one more pass shows of it."""

    x: Array
    method: str
    settled: bool
    error: float
    residual: float
    exact: bool
    """It fits to within rounding or the tolerance."""
    evidence: float
    """How unlikely a fit this good is by chance, in nats for each unknown."""
    significant: bool
    """Too many intensities fit too well for a local minimum, whose evidence is near 0.4."""
    speckled: bool
    """Its fields look Gaussian, as the theory behind `error` and `significant` assumes."""
    modelled: bool
    """Message passing has accounted for the misfit."""
    objection: Verdict | None
    """A reason to doubt it that no further attempt can remove."""
    verdict: Verdict = Verdict.UNCONFIRMED
    origin: object = field(default_factory=object)
    """Shared by candidates that come from one start."""

    @property
    def informative(self) -> bool:
        """It explains the data, and holds more of the signal than of anything else."""
        if self.modelled:
            return self.error < 0.707
        return self.evidence > 0.7 and self.error < 0.5

    @property
    def sound(self) -> bool:
        return self.settled and self.informative


def examine(
    problem: Problem,
    outcome: Outcome,
    noise: Noise,
    method: str,
    tol: float,
    *,
    own_start: bool = True,
    anchored: Array | bool = False,
) -> list[Candidate]:
    """One pass over each item, and a verdict on it alone."""
    finite = np.isfinite(outcome.x.sum(axis=1))
    outcome.x[~finite] = 0
    loss, power, fourth = problem.gradient(outcome.x, np.empty_like(outcome.x))
    positive, second = problem.moments
    residual = np.sqrt(loss / positive)
    exact = residual <= max(3 * tol, 1e-5)

    # Speckle has a variance of its mean squared, or twice that for a real field.
    speckle = 2 if problem.real_field else 1
    scatter = 3 * np.sqrt(8 * speckle / problem.count)
    contrast = (fourth / np.maximum(power, 1e-15) ** 2 - 1) / speckle
    speckled = (contrast < 1.3 + scatter) & (problem.oversampling == problem.nominal_oversampling)
    is_intensity = noise.channel is None  # A user's channel may measure anything.
    # No noise can lower that contrast.
    dull = (
        ((second - 1) / speckle < 0.8 - scatter / 2)
        & (residual > 1e-2)
        & (problem.saturated_count == 0)
        & is_intensity
    )
    imaginary = _wants_imaginary_part(problem, outcome.x, (residual > 1e-2) & is_intensity)

    # A first-moment bound: about ε^−fitted signals each fit with a chance of ε^intensities.
    spare = problem.redundancy * problem.gram.lit_share / (outcome.freedom * problem.oversampling)
    unknowns = outcome.freedom * problem.threshold * problem.A.shape[0]
    surprise = (spare - 1) * np.log(_CHANCE / np.maximum(residual, 1e-12))
    evidence = np.where(spare > 1.02, surprise - 6 / unknowns, 0)
    # With a handful of unknowns, anything can happen.
    significant = (evidence > 1.3) & (problem.A.shape[1] >= np.where(exact, 8, 32))

    # Noise that had to be learned may be a local minimum in disguise, unless the start was sure.
    close = (residual < _CHANCE / 2) | (noise.name != "noiseless")
    large = problem.A.shape[1] >= LARGE
    modelled = (outcome.unexplained < 0.1) & close
    modelled = modelled | (anchored & close) if large else modelled & (spare > 1.02)

    passing = ~np.isnan(outcome.error)
    error = np.where(passing, outcome.error, _least_squares_error(problem, outcome.x, residual))
    # Learned noise is only as certain as the spare intensities are many.
    error *= np.sqrt(1 + np.where(modelled, 0, 8 / np.maximum((spare - 1) * unknowns, 1)))
    # The power of the fields is known, so an estimate that lacks some is at least that far out.
    shortfall = np.abs(np.sqrt(power) - 1) - np.minimum(error, 0.7) ** 2 / 2 - scatter / 6
    error = np.fmin(
        np.hypot(error, np.where(exact | (not is_intensity), 0, np.maximum(shortfall, 0))), 2**0.5
    )
    split = np.full(len(problem), problem.A.count_pieces() > 1)
    objections = {Verdict.SPLIT: split, Verdict.DULL: dull, Verdict.COMPLEX: imaginary}
    candidates = []
    for row in range(len(problem)):
        candidate = Candidate(
            outcome.x[row : row + 1],
            method,
            bool(outcome.settled[row] and finite[row]),
            float(error[row]) if finite[row] else 2**0.5,
            float(residual[row]),
            bool(exact[row]),
            float(evidence[row]),
            bool(significant[row]),
            bool(speckled[row]),
            bool(modelled[row]),
            next((verdict for verdict, holds in objections.items() if holds[row]), None),
        )
        # Message passing predicts each field without its own intensity, so it cannot overfit.
        # But an overfitted x0 can hold it there, if few intensities are spare.
        honest = candidate.modelled and large and (own_start or problem.redundancy[row] > 1.15)
        trusted = candidate.speckled and (candidate.significant or honest)
        candidate.verdict = _verdict(candidate, confirmed=trusted)
        candidates.append(candidate)
    return candidates


def compare(problem: Problem, candidates: Sequence[Candidate]) -> Candidate:
    """The best of several attempts on one item, believed if another, independent, one agrees."""
    fitting = problem.redundancy[0] > 1
    best = min(candidates, key=lambda c: c.residual if fitting else c.error + (not c.settled))
    if fitting and not best.exact:
        best = next(
            c
            for c in candidates
            if c.residual <= 1.005 * best.residual and (c is best or _agree(problem, c, best))
        )
    # With noise, message passing has used the prior and the likelihood, and least squares has not.
    for other in [] if best.exact else candidates:
        informed = other.method == "gvamp" and other.sound and other.speckled
        if informed and (_agree(problem, other, best) or not best.sound):
            best = other
            break
    others = [other for other in candidates if other is not best]
    rivals = [
        gap
        for other in others
        if (other.exact or (other.method == best.method and other.residual < 1.03 * best.residual))
        and (gap := distance(problem, other.x, best.x)) > 3 * best.error + 1e-2
    ]
    if rivals and best.sound:
        best.verdict = Verdict.AMBIGUOUS
        return best
    repeated = any(
        other.origin is not best.origin and _agree(problem, other, best) for other in others
    )
    unrivalled = best.exact and len(others) >= 2
    best.verdict = _verdict(
        best, confirmed=repeated or (best.significant and (best.speckled or unrivalled))
    )
    return best


def _agree(problem: Problem, a: Candidate, b: Candidate) -> bool:
    reach = max(1.5 * min(a.error, b.error) + max(a.error, b.error) / 2, 1e-3)
    return a.sound and b.sound and distance(problem, a.x, b.x) <= reach


def distance(problem: Problem, a: Array, b: Array) -> float:
    """‖a − b‖ / ‖b‖, up to what no intensities can show."""
    a, b = problem.gram.lit(a), problem.gram.lit(b)
    if not b.any():
        return 2**0.5
    forms = [a, a.conj()] if problem.A.is_real and not problem.signals.real else [a]
    return float(min(relative_error(form, b) for form in forms))


def _verdict(candidate: Candidate, *, confirmed: bool) -> Verdict:
    if candidate.objection is not None:
        return candidate.objection
    if not candidate.informative:
        return Verdict.UNCERTAIN
    if not candidate.settled:
        return Verdict.UNSETTLED
    return Verdict.BELIEVED if confirmed else Verdict.UNCONFIRMED


def _wants_imaginary_part(problem: Problem, x: Array, inexact: Array) -> Array:
    """Whether the misfit of a real x pulls it off the real axis harder than noise would."""
    if not (problem.signals.real and not problem.A.is_real and inexact.any()):
        return np.zeros(len(x), bool)
    gradient = np.empty(x.shape, problem.A.dtype)
    loss = problem.gradient(x.astype(gradient.dtype), gradient)[0] * problem.count
    pull = problem.gram.whiten(np.ascontiguousarray(gradient.imag))
    ratio = (
        2
        * dots(pull, pull, problem.threads)
        / loss
        * problem.oversampling
        / problem.nominal_oversampling
    )
    return np.asarray(inexact & (ratio > 1.5 + 6 / np.sqrt(x.shape[1])))


def _least_squares_error(problem: Problem, x: Array, residual: Array) -> Array:
    """The Cramér–Rao bound of a random operator, for the noise that the residual implies."""
    spare = np.maximum(problem.redundancy - 1, 1e-9)
    noise = residual**2 * (1 + 1 / spare)  # On each amplitude; the fit has absorbed part of it.
    gain = problem.gram.mean(lambda value: 1 / value) / (
        problem.redundancy * problem.gram.lit_share
    )
    variance = noise * gain * (1 if problem.real_field else 2 + 1 / spare)
    size = dots(x, x, problem.threads) / x.shape[1]
    return np.asarray(np.sqrt(variance / np.clip(size - variance, size / 2 + 1e-30, None)))
