"""One result against the truth."""

import math
from dataclasses import dataclass

import numpy as np

import unsquare as us

from .kinds import Family
from .problems import Problem

SOLVED_BELOW = 0.1
NEGLIGIBLE_ERROR = 1e-3
WELL_LIT = 0.5
"""The least share of the light that the average photon finds on its point."""

ESTIMATE_FACTORS = {Family.RANDOM: 1.25, Family.STRUCTURED: 2}
"""How far, either way, an estimate may be from the true error when the model is right."""


@dataclass(frozen=True)
class Score:
    """The defaults are those of a call that raised an exception."""

    message: str
    converged: bool = False
    error: float = math.inf
    estimate: float = math.inf
    passes: int = 0
    coverage: float = 0
    """The share of the well-lit points that lie in the field of view."""


@dataclass(frozen=True)
class Trial:
    kind: str
    seed: int
    family: Family
    ambiguity: str
    seconds: float
    score: Score

    @property
    def raised(self) -> bool:
        return self.score == Score(self.score.message)

    @property
    def wrong(self) -> bool:
        score = self.score
        return score.converged and not score.error <= 2 * score.estimate + NEGLIGIBLE_ERROR

    @property
    def solved(self) -> bool:
        solvable = self.family is not Family.WRONG_MODEL and not self.ambiguity
        return solvable and self.score.error < SOLVED_BELOW

    @property
    def estimate_counts(self) -> bool:
        return self.score.converged and self.family in ESTIMATE_FACTORS

    @property
    def error_matters(self) -> bool:
        return self.score.error > NEGLIGIBLE_ERROR

    @property
    def well_estimated(self) -> bool:
        factor, error = ESTIMATE_FACTORS[self.family], self.score.error
        return error / factor <= self.score.estimate <= error * factor

    @property
    def failure(self) -> str:
        """The worst thing to be said of it, if any."""
        if self.raised:
            return "raised"
        if self.wrong:
            return "wrong"
        if self.solved and not self.score.converged:
            return "refused"
        if self.estimate_counts and not self.well_estimated:
            return "misestimated" if self.error_matters else "misestimated-negligible"
        return ""


def score(problem: Problem, result: us.Result) -> Score:
    light = problem.light
    x = np.reshape(result.x, light.shape)
    well_lit = light >= WELL_LIT * np.average(light, weights=light)
    # A release that has no field of view returns zero at the points that it deems unlit.
    view = getattr(result, "field_of_view", well_lit | (x != 0))
    view = np.full(light.shape, True) if view is None else np.reshape(view, light.shape)
    return Score(
        str(result.message),
        bool(result.converged),
        min(_error(x[view], answer[view]) for answer in problem.right_answers),
        float(result.error_estimate),
        int(result.passes),
        float(view[well_lit].mean()),
    )


def _error(x: np.ndarray, truth: np.ndarray) -> float:
    """After the best global phase, and with no freedom of scale."""
    if not (truth.any() and np.isfinite(x).all()):
        return math.inf
    turned = x.astype(complex) * np.exp(1j * np.angle(np.vdot(x, truth)))
    return float(np.linalg.norm(turned - truth) / np.linalg.norm(truth))
