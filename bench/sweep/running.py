"""Solving and scoring problems, one or many."""

import itertools
import multiprocessing
import os
import time
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import unsquare as us

from .kinds import KINDS, build
from .scoring import Score, Trial, score


def trial(kind: str, seed: int) -> Trial:
    problem = build(kind, seed)
    start = time.process_time()
    try:
        with warnings.catch_warnings(action="ignore", category=us.ConvergenceWarning):
            result = problem.solve()
    except Exception as error:  # It is counted, and must not cost the rest of a long run.
        scored = Score(repr(error))
    else:
        scored = score(problem, result)
    seconds = time.process_time() - start
    return Trial(kind, seed, KINDS[kind].family, problem.ambiguity, seconds, scored)


def trials(kinds: Iterable[str], seeds: Iterable[int], processes: int = 1) -> Iterator[Trial]:
    """Kind by kind, on one thread a process, so that their number changes no result."""
    pairs = itertools.product(kinds, seeds)
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
    try:
        with patch.dict(os.environ, UNSQUARE_THREADS="1", OPENBLAS_NUM_THREADS="1"):
            pending = [pool.submit(trial, *pair) for pair in pairs]
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)
