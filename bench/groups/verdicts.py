"""How often the verdict is wrong: an error above 2 · `error_estimate` + 1e-3, called converged."""

from collections.abc import Iterator

import numpy as np

from ..results import Figure, Row
from ..run import Run
from ..verdicts import DOUBTFUL, SOLVABLE, trial


def rows(run: Run) -> Iterator[Row]:
    seeds = range(2000, 2002 if run.quick else 2040)
    for title, kinds, share in [("solvable", SOLVABLE, 0.98), ("doubtful", DOUBTFUL, None)]:
        everything = []
        for kind in run.few(list(kinds)):
            outcomes = [trial(kind, seed) for seed in seeds]
            everything += outcomes
            yield counted(f"{title}: {kind}", outcomes, None)
        yield counted(f"{title}: all", everything, share)


def counted(case: str, outcomes: list[tuple[bool, bool]], share: float | None) -> Row:
    converged, wrong = np.sum(outcomes, axis=0).tolist()
    figures = [
        Figure("problems", len(outcomes)),
        Figure("converged", converged, at_least=share and share * len(outcomes)),
        Figure("converged but wrong", wrong, at_most=0),
    ]
    return Row(case, None, figures)
