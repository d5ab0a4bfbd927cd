"""Where the solvers start."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unsquare._arrays import Array
from unsquare.operators.data_matrix import DataMatrices
from unsquare.priors import Prior
from unsquare.solvers.problem import Problem
from unsquare.solvers.spectral.eigen import Eigenpairs, Eigensolver

Map = Callable[[Array], Array]

_SUBSPACE_PASSES = 5
# A start with this much squared overlap has found the signal.
_ANCHORING = 0.25


@dataclass
class Start:
    x: Array  # Scaled to be the mean of x given the start.
    variance: Array  # Of z about Ax.
    passes: Array
    anchored: Array | bool = False  # Its eigenvalue has shown that it holds much of the signal.


def spectral_start(
    problem: Problem, prior: Prior | None, entropy: int, *, most: int, thorough: bool = False
) -> Start:
    """The top eigenvector in the prior's subspace if it stands out there, and else the paper's."""
    project = prior.subspace(problem.signals) if prior and not thorough else None
    if project is None:
        x, passes, overlap = problem.zeros(), np.zeros(len(problem), int), np.zeros(len(problem))
    else:
        x, passes, overlap = _search_subspace(problem, project, entropy, max(1, most // 2))
    anchored = overlap > _ANCHORING
    rest = np.flatnonzero(~anchored)
    if len(rest) > 0:
        part = problem.subset(rest)
        found, whiten = random_rows(part, entropy), problem.gram.whiten
        offset, tol, limit = (0.1, 0.03, 200) if thorough else (0.5, 0.15, 60)
        passes[rest] += (
            _DataMatrix(part, offset)
            .top(found, whiten, whiten, tol, max(1, min(limit, most)))
            .passes
        )
        x[rest], overlap[rest] = whiten(found), 0.6
    leave_real_axis(problem, x, entropy)
    start = scaled_start(problem, x, 1 - np.minimum(overlap, 0.7), passes)
    return replace(start, anchored=anchored)


def _search_subspace(
    problem: Problem, project: Map, entropy: int, most: int
) -> tuple[Array, Array, Array]:
    """Starts in that space, their passes, and their squared overlaps with the signals."""
    n, d = problem.A.shape
    # Dividing by uneven light keeps x smooth only if the light is.
    level = problem.gram.whiten if problem.gram.smooth else lambda v: v
    matrix = _DataMatrix(problem, 1.0)

    # Most images hold much of a constant, and then one step of the power iteration is enough.
    constant = np.ones((len(problem), d), problem.signals.dtype)
    image = np.empty_like(constant)
    matrix.apply(level, level, constant, image)
    overlap = matrix.overlap(problem.backend.dots(constant, image) / d, edge=3 / np.sqrt(n))
    x, passes = project(image), np.ones(len(problem), int)
    del constant, image

    rows = np.flatnonzero(overlap <= _ANCHORING)
    if len(rows) > 0 and most > 1:
        part = problem.subset(rows)
        matrix = matrix if part is problem else _DataMatrix(part, 1.0)
        found = random_rows(part, entropy)
        size = problem.backend.dots(found, found)
        found = project(found)
        share = problem.backend.dots(found, found) / size
        pairs = matrix.top(
            found, level, lambda v: project(level(v)), 0, min(_SUBSPACE_PASSES, most - 1)
        )
        edge = 2 * np.sqrt(share / problem.nominal_oversampling)
        x[rows], overlap[rows] = found, matrix.overlap(pairs.value, edge)
        passes[rows] += pairs.passes
    return level(x), passes, overlap


def leave_real_axis(problem: Problem, x: Array, entropy: int) -> None:
    """Under a real matrix, every iterate from a real start would be real."""
    if problem.A.is_real and not problem.signals.real:
        other = problem.gram.whiten(random_rows(problem, entropy + 1))
        share = 0.3 * np.sqrt(_power(problem, x) / _power(problem, other))
        problem.backend.combine(x, (1, x), (share, other))


def given_start(problem: Problem, x: Array) -> Start:
    """A start of any scale, whose quality is measured with one pass."""
    start = scaled_start(problem, x, np.zeros(len(x)), np.ones(len(x), int))
    misfit = problem.gradient(start.x, np.empty_like(x))[0]
    return scaled_start(problem, x, np.clip(2 * misfit, 1e-10, 0.8), start.passes)


def scaled_start(problem: Problem, x: Array, variance: Array, passes: Array) -> Start:
    power = _power(problem, x)
    problem.backend.combine(x, (np.sqrt((1 - variance) / np.where(power > 0, power, 1)), x))
    return Start(x, variance, passes)


def _power(problem: Problem, x: Array) -> Array:
    """The mean of |Ax|²."""
    image = problem.gram.multiply(x, problem.backend)
    return np.asarray(problem.backend.dots(x, image) / x.shape[1])


def random_rows(problem: Problem, entropy: int) -> Array:
    """One random signal, for every item alike."""
    parts = 1 if problem.signals.real else 2
    bits = np.random.default_rng(entropy).bytes(parts * problem.A.shape[1])
    row = np.frombuffer(bits, np.int8).astype(problem.y.dtype) + 0.5
    return np.tile(row.view(problem.signals.dtype), (len(problem), 1))


class _DataMatrix:
    """Aᴴ diag(T) A for T(y) = (y − 1)/(y + offset), less its mean."""

    def __init__(self, problem: Problem, offset: float) -> None:
        self._problem = problem
        sums = problem.backend.start_sums(problem.y, offset)
        positive, second, centre, square = sums / problem.count
        rule = problem.backend.start_rule(problem.y, offset, centre)
        self._matrices = DataMatrices(problem.A, rule, problem.scale)
        self._spread = np.sqrt(np.maximum(square - centre**2, 0))
        # The eigenvalue of a perfect overlap, if E[|z|² | y] is linear in y.
        contrast = 2 if problem.real_field else 1
        # Σ weights · (y + offset) is known, because each raw weight is −(1 + offset)/(y + offset).
        covariance = -(1 + offset) - centre * (positive + offset)
        self._slope = np.maximum(covariance * contrast / np.maximum(second - 1, contrast), 1e-9)

    def apply(self, before: Map, after: Map, v: Array, out: Array) -> None:
        """out = after(D · before(v))."""
        self._matrices.apply(before(v), out, self._problem.backend)
        if (mapped := after(out)) is not out:
            out[:] = mapped

    def top(self, x: Array, before: Map, after: Map, tol: float, max_passes: int) -> Eigenpairs:
        """Turn x into the top eigenvectors of that map."""
        product = partial(self.apply, before, after)
        return Eigensolver(self._problem.backend, tol, max_passes).lanczos_of(product, x)

    def overlap(self, value: Array, edge: Array | float) -> Array:
        """The squared overlap that a Rayleigh quotient shows, if it is twice what chance gives.

        ``edge`` is the most that chance gives, in standard deviations of T.
        """
        value = value / self._problem.delta
        return np.where(value > 2 * edge * self._spread, value / self._slope, 0)
