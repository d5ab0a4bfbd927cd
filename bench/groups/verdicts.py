"""Whether the verdict can be believed, over the problems of `bench.sweep`."""

from collections.abc import Iterator

from ..results import Row
from ..run import Run
from ..sweep import KINDS, summary, trials

SEEDS = range(400_000, 400_100)
"""Kept for this study: tune the solver on others, or its problems are no longer fresh."""


def rows(run: Run) -> Iterator[Row]:
    seeds = range(2) if run.quick else SEEDS
    return summary.rows(trials(run.few(list(KINDS)), seeds, processes=2))
