"""The one place that decides whether an estimate can be believed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np

from unsquare._arrays import Array
from unsquare.compare import relative_error
from unsquare.operators import CodedDiffraction
from unsquare.priors import Sparse, Support
from unsquare.solvers.noise import Noise
from unsquare.solvers.problem import Outcome, Plan, Problem
from unsquare.solvers.verdict.fit import Fit, least_squares_error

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
    POINTS = auto()
    STRAINED = auto()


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
    pointlike: bool
    """It is next to nothing outside a very few points."""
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
    plan: Plan,
    *,
    own_start: bool = True,
    anchored: Array | bool = False,
) -> list[Candidate]:
    """One pass over each item, and a verdict on it alone."""
    finite = np.isfinite(outcome.x.sum(axis=1))
    outcome.x[~finite] = 0
    fit = Fit.of(
        problem,
        outcome.x,
        is_intensity=noise.channel is None,
        confined=isinstance(plan.prior, Support),
    )
    residual = fit.residual
    exact = residual <= max(3 * plan.tol, 1e-5)

    # A first-moment bound: about ε^−fitted signals each fit with a chance of ε^intensities.
    spare = problem.redundancy * problem.gram.lit_share / (outcome.freedom * problem.oversampling)
    unknowns = outcome.freedom * problem.threshold * problem.A.shape[0]
    surprise = (spare - 1) * np.log(_CHANCE / np.maximum(residual, 1e-12))
    # Among a handful of spare intensities, noise cannot be told from a local minimum.
    checks = (spare - 1) * unknowns
    evidence = np.where((spare > 1.02) & (exact | (checks >= 12)), surprise - 6 / unknowns, 0)
    # With a handful of unknowns, anything can happen.
    significant = (evidence > 1.3) & (problem.A.shape[1] >= np.where(exact, 8, 32))

    # Noise that had to be learned may be a local minimum in disguise, unless the start was sure.
    close = (residual < _CHANCE / 2) | (noise.name != "noiseless")
    large = problem.A.shape[1] >= LARGE
    predicted = (outcome.unexplained < 0.1) & close
    if large:
        modelled = predicted | (anchored & close)
    else:
        # Without noise, a small problem that stops short of a fit has as likely lost its way.
        modelled = predicted & (spare > 1.02) & (anchored | exact | (noise.name != "noiseless"))
    # A faint estimate rests on the theory alone, which is frail near its threshold or with bounds.
    firm = (problem.redundancy > 1.15) & (problem.saturated_count == 0)
    modelled &= firm | (outcome.error < 0.5)

    least_squares = least_squares_error(problem, outcome.x, residual)
    error = np.where(np.isnan(outcome.error), least_squares, outcome.error)
    # Learned noise, or the theory of a small problem, is only as certain as the checks are many.
    error *= np.sqrt(1 + np.where(modelled & large, 0, 8 / np.maximum(checks, 1)))
    # A posterior mean lacks the power of its error; any other bias adds to that error.
    bias = np.maximum(fit.bias - np.minimum(error, 0.7) ** 2 / 2, 0)
    error = np.fmin(np.hypot(error, bias), 2**0.5)
    # One pattern shows neither where mask · x lies nor which way up, and sparsity tells neither.
    A, sparse = problem.A, isinstance(plan.prior, Sparse) and not problem.signals.real
    blind = sparse and isinstance(A, CodedDiffraction) and A.pattern_count == 1
    objections = {
        Verdict.AMBIGUOUS: np.full(len(problem), blind),
        Verdict.SPLIT: np.full(len(problem), problem.pieces > 1),
        Verdict.DULL: fit.dull,
        Verdict.COMPLEX: fit.imaginary,
        Verdict.STRAINED: fit.strained & (residual > 1e-3) & outcome.settled & ~exact,
        # Only the faint rest of x tells where its bright points lie, so that rest must fit well.
        Verdict.POINTS: (fit.faint < 0.5) & (residual > 0.1 * fit.faint) & (residual < 1) & ~exact,
    }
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
            bool(fit.speckled[row]),
            bool(modelled[row]),
            bool(fit.faint[row] < 1e-3),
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

    def farthest(margin: float) -> float:
        """How far away there is an exact fit, or one whose residual is within that factor."""
        rivals = (
            other
            for other in others
            if other.exact
            or (other.method == best.method and other.residual < margin * best.residual)
        )
        return max((distance(problem, other.x, best.x) for other in rivals), default=0)

    if best.sound and farthest(1.03) > 3 * best.error + 1e-2:
        best.verdict = Verdict.AMBIGUOUS
        return best
    # A fit whose likelihood is within a few nats of the best one's could as well be the truth.
    spare = problem.count[0] * (1 - 1 / problem.redundancy[0])
    best = replace(best, error=max(best.error, farthest(np.exp(3 / max(spare, 6)))))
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
