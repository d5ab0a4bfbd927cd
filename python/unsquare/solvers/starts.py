"""Where the solvers start."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unsquare import _core
from unsquare._arrays import Array
from unsquare._vectors import column, combine, dots
from unsquare.priors import Prior
from unsquare.solvers.eigen import Eigenpairs, top_eigenvectors_of
from unsquare.solvers.problem import Problem

Map = Callable[[Array], Array]

_SUBSPACE_PASSES = 5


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
    threads = problem.threads
    passes, overlap = np.zeros(len(problem), int), np.zeros(len(problem))
    x = random_rows(problem, entropy)
    project = prior.subspace(problem.signals) if prior and not thorough else None
    if project is not None:
        size = dots(x, x, threads)
        x = project(x)
        share = dots(x, x, threads) / size
        matrix = _DataMatrix(problem, 1.0)
        # Dividing by uneven light keeps x smooth only if the light is.
        level = problem.gram.whiten if problem.gram.smooth else lambda v: v
        most_there = max(1, min(_SUBSPACE_PASSES, most // 2))
        pairs = matrix.top(x, level, lambda v: project(level(v)), 0, most_there)
        x, value = level(x), pairs.value / problem.delta
        spread, slope = matrix.spread, matrix.slope
        del matrix
        # The eigenvalue grows with the squared overlap, from the edge of the bulk.
        edge = 2 * spread * np.sqrt(share / problem.nominal_oversampling)
        passes, overlap = pairs.passes, np.where(value > 2 * edge, value / slope, 0)
    anchored = overlap > 0.25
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
    if problem.A.is_real and not problem.signals.real:
        # The eigenvector is real, and so would every iterate be.
        other = problem.gram.whiten(random_rows(problem, entropy + 1))
        combine(
            x,
            (1, x),
            (0.3 * np.sqrt(_power(problem, x) / _power(problem, other)), other),
            threads=threads,
        )
    start = scaled_start(problem, x, 1 - np.minimum(overlap, 0.7), passes)
    return replace(start, anchored=anchored)


def given_start(problem: Problem, x: Array) -> Start:
    """A start of any scale, whose quality is measured with one pass."""
    start = scaled_start(problem, x, np.zeros(len(x)), np.ones(len(x), int))
    misfit = problem.gradient(start.x, np.empty_like(x))[0]
    return scaled_start(problem, x, np.clip(2 * misfit, 1e-10, 0.8), start.passes)


def scaled_start(problem: Problem, x: Array, variance: Array, passes: Array) -> Start:
    power = _power(problem, x)
    combine(
        x, (np.sqrt((1 - variance) / np.where(power > 0, power, 1)), x), threads=problem.threads
    )
    return Start(x, variance, passes)


def _power(problem: Problem, x: Array) -> Array:
    """The mean of |Ax|²."""
    image = problem.gram.multiply(x, problem.threads)
    return np.asarray(dots(x, image, problem.threads) / x.shape[1])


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
        positive, second = problem.moments
        threads, count = problem.threads, problem.count
        missing = np.isnan(problem.y) if np.any(count < problem.y.shape[1]) else slice(0)
        weights = np.fmax(problem.y, 0)
        weights += offset
        np.divide(-1 - offset, weights, out=weights)
        weights[missing] = 0
        centre = weights.sum(axis=1) / count
        weights -= column(centre, weights)
        weights[missing] = 0
        self._rule = _core.weights_rule(weights)
        self.spread = np.sqrt(dots(weights, weights, threads) / count)
        # The eigenvalue of a perfect overlap, if E[|z|² | y] is linear in y.
        contrast = 2 if problem.real_field else 1
        # Σ weights · (y + offset) is known, because each raw weight is −(1 + offset)/(y + offset).
        covariance = -(1 + offset) - centre * (positive + offset)
        self.slope = np.maximum(covariance * contrast / np.maximum(second - 1, contrast), 1e-9)

    def top(self, x: Array, before: Map, after: Map, tol: float, max_passes: int) -> Eigenpairs:
        """Turn x into the top eigenvectors of v ↦ after(D · before(v))."""

        def product(v: Array, out: Array) -> None:
            self._problem.run_pass(self._rule, before(v), out)
            if (mapped := after(out)) is not out:
                out[:] = mapped

        return top_eigenvectors_of(product, x, tol, max_passes, self._problem.threads)
