"""Trials as rows: one for each kind, then one for each family and one for all, with the targets."""

import itertools
from collections.abc import Iterable, Iterator

from ..results import Figure, Row
from .kinds import Family
from .scoring import ESTIMATE_FACTORS, NEGLIGIBLE_ERROR, Trial

CONVERGED_TARGET = 0.97
ESTIMATE_TARGET = 0.9


def rows(trials: Iterable[Trial]) -> Iterator[Row]:
    """A kind's row comes as soon as its trials are over."""
    done = []
    for (family, kind), group in itertools.groupby(trials, lambda t: (t.family, t.kind)):
        members = list(group)
        done += members
        yield _row(f"{family}: {kind}", members, _estimates(members, family, None))
    for family in Family:
        if members := [t for t in done if t.family is family]:
            yield _row(f"{family}: all", members, _estimates(members, family, ESTIMATE_TARGET))
    yield _row("all kinds", done, [], CONVERGED_TARGET)


def _row(
    case: str, trials: list[Trial], estimates: list[Figure], converged_target: float | None = None
) -> Row:
    converged = [t for t in trials if t.score.converged]
    solved = [t for t in trials if t.solved]
    figures = [
        Figure("problems", len(trials)),
        Figure("converged", len(converged)),
        Figure("converged but wrong", sum(t.wrong for t in trials), at_most=0),
        Figure("solved", len(solved)),
        *_share("share of those converged", [t.score.converged for t in solved], converged_target),
        *estimates,
    ]
    if converged:
        coverage = min(t.score.coverage for t in converged)
        figures.append(Figure("least share of well-lit points in view", coverage))
    if raised := sum(t.raised for t in trials):
        figures.append(Figure("raised an exception", raised, at_most=0))
    return Row(case, sum(t.seconds for t in trials) / len(trials), figures)


def _estimates(trials: list[Trial], family: Family, target: float | None) -> list[Figure]:
    counted = [t for t in trials if t.estimate_counts]
    if not counted:
        return []
    name = f"estimates within a factor of {ESTIMATE_FACTORS[family]}:"
    large = [t for t in counted if t.error_matters]
    return [
        *_share(name, [t.well_estimated for t in counted], target),
        *_share(f"for errors above {NEGLIGIBLE_ERROR}:", [t.well_estimated for t in large], target),
    ]


def _share(name: str, successes: list[bool], target: float | None) -> list[Figure]:
    """No figure if there is nothing to count."""
    return [Figure(name, sum(successes) / len(successes), at_least=target)] if successes else []
