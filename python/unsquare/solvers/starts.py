"""Where the solvers start."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from unsquare._arrays import Array
from unsquare.operators.data_matrix import DataMatrices
from unsquare.solvers.problem import Problem
from unsquare.solvers.spectral.eigen import Eigensolver

Map = Callable[[Array], Array]

# Turns make up for a rougher start sooner than two more passes of Lanczos's method would.
_SUBSPACE_PASSES, _QUICK_SUBSPACE_PASSES = 5, 3
# A start with this much squared overlap has found the signal.
_ANCHORING = 0.25


@dataclass
class Start:
    x: Array  # Scaled to be the mean of x given the start.
    variance: Array  # Of z about Ax.
    anchored: Array | bool = False  # Its eigenvalue has shown that it holds much of the signal.


def spectral_start(
    problem: Problem, *, thorough: bool = False, within: Array | None = None
) -> Start:
    """The top eigenvector in the prior's subspace if it stands out there, and else the paper's.

    ``within`` confines a thorough search to those points.
    """
    thorough |= within is not None
    most = max(1, int(problem.budget.left.min()) // 2)
    if thorough:
        x, overlap = problem.zeros(), np.zeros(len(problem))
    else:
        x, overlap = _search_subspace(problem)
    anchored = overlap > _ANCHORING
    rest = np.flatnonzero(~anchored)
    if len(rest) > 0:
        part = problem.subset(rest)
        found = random_rows(part, 2 * thorough)
        whiten: Map = problem.gram.whiten
        offset, tol, limit = (0.1, 0.03, 200) if thorough else (0.5, 0.15, 60)
        if within is not None:
            whiten = lambda v: problem.gram.whiten(v * within) * within  # noqa: E731
        _Weighted(part, offset).top(found, whiten, whiten, tol, min(limit, most))
        x[rest], overlap[rest] = whiten(found), 0.6
    return _start_at(problem, x, 1 - np.minimum(overlap, 0.7), anchored)


def quick_start(problem: Problem) -> Start:
    """For message passing in turn with patterns to spare, which needs little of a start.

    It is a constant, or else the top eigenvector in the prior's subspace, if that stands out. Else
    it is a random signal, which the turns leave sooner than Lanczos's method would.
    """
    x, overlap = _search_subspace(problem, quick=True)
    anchored = overlap > _ANCHORING
    if len(rest := np.flatnonzero(~anchored)) > 0:
        x[rest], overlap[rest] = problem.gram.whiten(random_rows(problem)[rest]), 0.3
    return _start_at(problem, x, 1 - np.minimum(overlap, 0.7), anchored)


def _search_subspace(problem: Problem, *, quick: bool = False) -> tuple[Array, Array]:
    """Starts in the prior's subspace, if it has one, and their squared overlaps with the signals.

    Unless it is ``quick``, a constant that will do gets one step of the power iteration.
    """
    (n, d), prior = problem.A.shape, problem.plan.prior
    if (project := prior.subspace(problem.signals) if prior else None) is None:
        return problem.zeros(), np.zeros(len(problem))
    most = max(1, int(problem.budget.left.min()) // 4)
    # Dividing by uneven light keeps x smooth only if the light is.
    level = problem.gram.whiten if problem.gram.smooth else lambda v: v
    matrix = _Weighted(problem, 1.0)

    # Most images hold much of a constant.
    x = np.ones((len(problem), d), problem.signals.dtype)
    image = None if quick else np.empty_like(x)
    overlap = matrix.overlap(matrix.quotient(level(x), image) / d, edge=3 / np.sqrt(n))
    if image is not None:
        x = project(level(image))
    del image

    rows = np.flatnonzero(overlap <= _ANCHORING)
    if len(rows) > 0 and most > 1:
        part = problem.subset(rows)
        matrix = matrix if part is problem else _Weighted(part, 1.0)
        found = random_rows(part)
        size = problem.backend.dots(found, found)
        found = project(found)
        share = problem.backend.dots(found, found) / size
        passes = min(_QUICK_SUBSPACE_PASSES if quick else _SUBSPACE_PASSES, most - 1)
        values = matrix.top(found, level, lambda v: project(level(v)), 0, passes)
        edge = 2 * np.sqrt(share / problem.nominal_oversampling)
        x[rows], overlap[rows] = found, matrix.overlap(values, edge)
    return level(x), overlap


def fresh_start(problem: Problem, turn: int) -> Start:
    """First the paper's, found with more care, and then random ones."""
    if turn == 1:
        return spectral_start(problem, thorough=True)
    return _start_at(problem, problem.gram.whiten(random_rows(problem, 2 * turn)), 0.9)


def constant_start(problem: Problem, turn: int = 0) -> Start:
    """Most images hold much of a constant. Each turn after the first roughens it anew."""
    return _start_at(problem, 1 + min(turn, 1) / 400 * random_rows(problem, 2 * turn), 0)


def _start_at(
    problem: Problem, x: Array, variance: Array | float, anchored: Array | bool = False
) -> Start:
    if problem.has_conjugates:  # Every iterate from a real start would be real.
        other = problem.gram.whiten(random_rows(problem, 1))
        share = 0.3 * np.sqrt(_power(problem, x) / _power(problem, other))
        problem.backend.combine(x, (1, x), (share, other))
    return Start(*_scaled(problem, x, np.full(len(x), variance)), anchored)


def exact_start(problem: Problem, x: Array) -> Start:
    """For a descent, which needs no variance."""
    return Start(x.astype(problem.signals.dtype), np.zeros(len(x)))


def given_start(problem: Problem, x: Array) -> Start:
    """A start of any scale, whose quality is measured with one pass."""
    if problem.real and x.dtype.kind == "c":  # Turned as near to the real axis as it will go.
        x = (x * np.exp(-0.5j * np.angle(np.sum(x * x, axis=1, keepdims=True)))).real
    x, _ = _scaled(problem, x.astype(problem.signals.dtype), np.zeros(len(x)))
    misfit = problem.gradient(x, None)[0]
    return Start(*_scaled(problem, x, np.clip(2 * misfit, 1e-10, 0.8)))


def _scaled(problem: Problem, x: Array, variance: Array) -> tuple[Array, Array]:
    power = _power(problem, x)
    problem.backend.combine(x, (np.sqrt((1 - variance) / np.where(power > 0, power, 1)), x))
    return x, variance


def _power(problem: Problem, x: Array) -> Array:
    """The mean of |Ax|²."""
    return np.asarray(problem.backend.dots(x, problem.times_gram(x)) / x.shape[1])


def random_rows(problem: Problem, turn: int = 0) -> Array:
    """One random signal, for every item alike."""
    parts = 1 if problem.real else 2
    bits = np.random.default_rng(problem.plan.entropy + turn).bytes(parts * problem.A.shape[1])
    row = np.frombuffer(bits, np.int8).astype(problem.y.dtype) + 0.5
    return problem.backend.put(np.tile(row.view(problem.signals.dtype), (len(problem), 1)))


class _Weighted:
    """The data matrices of T(y) = (y − 1)/(y + offset), less its mean."""

    def __init__(self, problem: Problem, offset: float) -> None:
        self._problem = problem
        positive, second, centre, square = (
            problem.moments
            if offset == 1
            else problem.backend.start_sums(problem.y, offset) / problem.count
        )
        rule = problem.backend.start_rule(problem.y, offset, centre)
        self._matrices = DataMatrices(problem.A, rule, problem.scale)
        self._spread = np.sqrt(np.maximum(square - centre**2, 0))
        # The eigenvalue of a perfect overlap, if E[|z|² | y] is linear in y.
        contrast = 2 if problem.real_field else 1
        # Σ weights · (y + offset) is known, because each raw weight is −(1 + offset)/(y + offset).
        covariance = -(1 + offset) - centre * (positive + offset)
        self._slope = np.maximum(covariance * contrast / np.maximum(second - 1, contrast), 1e-9)

    def quotient(self, v: Array, out: Array | None) -> Array:
        """vᴴDv for each row. Dv goes into ``out``, if there is one."""
        return np.asarray(self._problem.run_pass(self._matrices.rule, v, out)[0])

    def apply(self, before: Map, after: Map, v: Array, out: Array) -> None:
        """out = after(D · before(v))."""
        self._matrices.apply(before(v), out, self._problem.backend)
        if (mapped := after(out)) is not out:
            out[:] = mapped

    def top(self, x: Array, before: Map, after: Map, tol: float, max_passes: int) -> Array:
        """Turn x into the top eigenvectors of that map. Returns the eigenvalues."""
        product = partial(self.apply, before, after)
        pairs = Eigensolver(self._problem.backend, tol, max_passes).lanczos_of(product, x)
        self._problem.budget.spend(pairs.passes)
        return pairs.value

    def overlap(self, value: Array, edge: Array | float) -> Array:
        """The squared overlap that a Rayleigh quotient shows, if it is twice what chance gives.

        ``edge`` is the most that chance gives, in standard deviations of T.
        """
        value = value / self._problem.delta
        return np.where(value > 2 * edge * self._spread, value / self._slope, 0)
