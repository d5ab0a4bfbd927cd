"""A scan's true error, against its estimate and against a fit by the amplitude loss alone."""

import itertools
import math
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import fields, replace
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
from tests import scans

import unsquare as us
from unsquare.instruments.ptychography import Scan
from unsquare.solvers.fit.descent import descend
from unsquare.solvers.fit.state import Fit

from ..results import Figure, Row
from ..run import Run
from ..scans import as_scan

SEEDS = range(1000, 1006)
"""Kept for this study: tune the solver on others."""
FAULTS = {"defocus": {}, "positions": {"jitter": 1}, "mode": {"second": 0.1}}
SIZES = {"side": 64, "count": 14, "step": 9, "rough": 3}


class Outcome(NamedTuple):
    converged: bool
    error: float
    over_estimate: float
    over_amplitude: float


def rows(run: Run) -> Iterator[Row]:
    every, sizes = [], {} if run.quick else SIZES
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for power in run.few([3, 4, 5, 6, 7]):
            cases = itertools.product([10.0**power], run.few(list(FAULTS)), run.few(list(SEEDS)))
            found = list(pool.map(outcome, *zip(*cases, strict=True), itertools.repeat(sizes)))
            every += found
            ratio = float(np.median([one.over_amplitude for one in found]))
            gain = Figure(
                "median error over the amplitude loss's", ratio, at_most=0.8 if power < 7 else 1
            )
            error = Figure("median error", float(np.median([one.error for one in found])))
            yield Row(f"1e{power} photons a frame", None, [error, gain, *estimates(found)])
    yield Row("all", None, estimates(every))


def estimates(found: list[Outcome]) -> list[Figure]:
    ratios = np.array([one.over_estimate for one in found if one.converged] or [math.nan])
    return [
        Figure("scans", len(found)),
        Figure("converged", sum(one.converged for one in found)),
        Figure("largest error over its estimate", float(ratios.max()), at_most=2),
        Figure("share above half of it", float(np.mean(ratios >= 0.5)), at_least=0.8),
    ]


def outcome(photons: float, fault: str, seed: int, sizes: dict[str, int]) -> Outcome:
    warnings.simplefilter("ignore", us.ConvergenceWarning)
    positions, y, x, probe = scans.scan(photons, seed=seed, **sizes, **FAULTS[fault])
    guess = scans.beam(len(probe), defocus=1.05, coma=0).astype(np.complex64)
    A = us.Ptychography(guess, positions, centered=False)
    result = us.reconstruct(A, y, threads=1)
    error = scans.error(result, x)
    if fault == "mode":
        A = A.replace(probe=np.array(scans.with_second(guess, 0.02), np.complex64))
    plain = replace(result, x=amplitude_fit(A, y, positions=fault == "positions"))
    return Outcome(
        result.converged, error, error / result.error_estimate, error / scans.error(plain, x)
    )


class AmplitudeScan(Scan):
    """A scan whose loss is that of the amplitudes, however noisy its frames."""

    def counts_photons(self, fit: Fit) -> bool:
        return False


def amplitude_fit(A: us.Ptychography, y: np.ndarray, *, positions: bool) -> np.ndarray:
    """The same sweeps and a hundred steps, told what to refine. No public call has no prior."""
    usual = as_scan(A, y, None, threads=1)
    scan = AmplitudeScan(**{it.name: getattr(usual, it.name) for it in fields(usual) if it.init})
    fit = descend(scan, scan.opening(scan.stated().freeing("probe")), 20).fit
    for _ in range(4):
        fit = descend(scan, fit.freeing("positions") if positions else fit, 20).fit
    return scan.image(fit)
