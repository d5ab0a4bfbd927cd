"""A bench's true error against its estimate, under faults that the model can and cannot express."""

import itertools
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from tests import benches

import unsquare as us

from ..results import Figure, Row
from ..run import Run

SEEDS = range(1000, 1020)
"""Kept for this study: tune the solver on others."""
WORDS = {
    "none": "no fault",
    "distance": "distances up to 5% off",
    "shifts": "frames that have moved",
    "exposure": "uneven exposures",
    "response": "a modulator's wrong response",
    "crop": "a camera that crops",
    "binning": "a camera that bins, and eight patterns",
    "few": "two patterns",
    "close": "planes close together",
    "fill": "not told: a fill of 85%",
    "integrating": "not told: pixels that integrate",
    "edges": "not told: a sample that does not repeat",
    "blur": "not told: a camera that blurs",
    "flicker": "not told: a beam whose shape flickers",
    "stray": "stray light",
    "swapped": "two patterns swapped",
    "held wrong": "distances up to 1% off, and held",
}


def rows(run: Run) -> Iterator[Row]:
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for fault in run.few(list(WORDS)):
            cases = itertools.product([fault], [False, True], run.few(list(SEEDS)))
            converged, error, estimate = np.transpose(
                list(pool.map(outcome, *zip(*cases, strict=True)))
            )
            ratios = (error / estimate)[converged > 0]
            figures = [
                Figure("problems", len(error)),
                Figure("converged", len(ratios)),
                Figure("wrong", int(np.sum(converged * (error > 2 * estimate + 1e-3))), at_most=0),
            ]
            if len(ratios):
                figures.append(Figure("median error over its estimate", float(np.median(ratios))))
            yield Row(WORDS[fault], None, figures)


def outcome(fault: str, masked: bool, seed: int) -> tuple[bool, float, float]:
    """What takes light from every pattern alike only scales x, and that is no error."""
    warnings.simplefilter("ignore", us.ConvergenceWarning)
    case = benches.problem(fault, masked, seed)
    result = us.reconstruct(case.A, case.y, threads=1, **case.options)
    error = benches.error(result, case.x, any_factor=fault in benches.FOREIGN)
    return result.converged, error, result.error_estimate
