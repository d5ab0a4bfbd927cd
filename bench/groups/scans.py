"""Ptychography: beside cdtools and pty-chi, the cost of a pass, and growth with the frames."""

import ctypes
import math
import statistics
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

import unsquare as us
from unsquare.optics.sweeps import swept

from ..peers.base import Prediction
from ..results import OURS, Figure, Row
from ..run import Run
from ..scans import FarField, as_scan, measured, simulated, star
from ..signals import diffraction, label
from ..solves import product_call
from ..timing import ROUNDS
from .memory import resident

GOAL = 0.095
NEAR_LOWEST = 1.005
MOST_PASSES = 60
NAMES = {"cdtools": "cdtools", "ptychi": "pty-chi"}


class Point(NamedTuple):
    """Where a peer stands after a pass."""

    passes: int
    seconds: float
    residual: float

    def __str__(self) -> str:
        return f"{self.residual:.4f} in {self.passes} passes and {self.seconds:.1f} s"


def rows(run: Run) -> Iterator[Row]:
    found = None if run.quick else star()
    scan = found or (simulated(8, 8, 32) if run.quick else simulated(12, 12))
    name = f"{'the star' if found else 'simulated'}, {frames(scan.y)}"
    three = scan.with_three_modes()
    yield from against_peers(run, name, scan, three)
    yield one_pass(run, f"{name}, one mode", scan)
    yield one_pass(run, f"{name}, three modes", three)
    if not run.quick:
        yield from other_geometries(run)
    yield from growth([(5, 4), (10, 20)] if run.quick else [(20, 20), (50, 80)])


def frames(y: np.ndarray) -> str:
    return f"{len(y)} frames of {label(y.shape[1:])}"


def solve(scan: FarField, **options: object) -> us.Result:
    return us.reconstruct(scan.operator(), scan.y, valid=scan.valid, **options)


def outcome(result: us.Result) -> list[Figure]:
    return [Figure("passes", result.passes), Figure("residual", result.residual)]


def default_call(run: Run, name: str, call: Callable[[], us.Result]) -> Row:
    result = call()
    note = "" if result.converged else "not converged"
    return Row(f"{name}, the default call", run.time(call), outcome(result), note)


def against_peers(run: Run, name: str, scan: FarField, three: FarField) -> Iterator[Row]:
    rough = to_goal(run, name, three)
    whole = default_call(run, name, partial(solve, scan))
    for key in run.scan_peers:
        peer, who = import_module(f"bench.peers.{key}"), NAMES[key]
        # A first pass loads much of torch.
        next(peer.passes(simulated(4, 4).with_three_modes(), peer.QUICKEST))
        course = list(follow(peer.passes(three, peer.LOWEST), three))
        lowest = np.nanmin([point.residual for point in course])
        level = first_below(course, NEAR_LOWEST * lowest)
        note = f"{who}: {level}, lowest {lowest:.4f} in {len(course)} passes, {peer.LOWEST}"
        whole = beside(whole, who, level, 5, note)
        if peer.QUICKEST == peer.LOWEST:
            quick = first_below(course, GOAL)
        else:
            quick = median_to_goal(partial(peer.passes, three, peer.QUICKEST), three)
        rough = beside(rough, who, quick, 20, f"{who}: {quick or 'never'}, {peer.QUICKEST}")
    yield rough
    yield whole


def to_goal(run: Run, name: str, scan: FarField) -> Row:
    """With the fewest passes that reach it."""
    for passes in range(1, MOST_PASSES + 1):
        call = partial(solve, scan, refine=("probe", "positions", "exposure"), max_passes=passes)
        if (result := call()).residual <= GOAL:
            break
    figures = [Figure("passes", result.passes), Figure("residual", result.residual, at_most=GOAL)]
    return Row(f"{name}, three modes, to a residual of {GOAL}", run.time(call), figures)


def follow(passes: Iterator[Prediction], scan: FarField) -> Iterator[Point]:
    """The clock runs while a peer sets up and solves, and stops while its residual is found."""
    seconds, start = 0.0, time.perf_counter()
    for count, predict in enumerate(passes, 1):
        seconds += time.perf_counter() - start
        yield Point(count, seconds, scan.residual(predict()))
        start = time.perf_counter()


def first_below(course: Iterable[Point], residual: float) -> Point | None:
    return next((point for point in course if point.residual <= residual), None)


def median_to_goal(start: Callable[[], Iterator[Prediction]], scan: FarField) -> Point | None:
    points = []
    for _ in range(ROUNDS):
        if (point := first_below(follow(start(), scan), GOAL)) is None:
            return None
        points.append(point)
    return points[0]._replace(seconds=statistics.median(point.seconds for point in points))


def beside(row: Row, who: str, point: Point | None, target: float, note: str) -> Row:
    figure = Figure(who, point.seconds / row.seconds if point else math.inf, at_least=target)
    notes = "; ".join(filter(None, [row.note, note]))
    return replace(row, figures=[*row.figures, figure], note=notes)


def one_pass(run: Run, name: str, data: FarField) -> Row:
    """No public call makes just one pass, so this reaches into the solver."""
    A = data.operator()
    scan = as_scan(A, data.y, data.valid, threads=2)
    fit = replace(swept(scan, scan.stated().freeing("probe"), 2), noise=0.01)
    masks = diffraction(A.pattern_shape, len(data.y) * len(A.modes), kind="phase")
    times = run.race(
        {
            OURS: partial(scan.evaluator(fit), fit, ["probe"]),
            "product": product_call(masks, np.ones(masks.shape[0], np.float32)),
        }
    )
    figure = Figure("products", times[OURS] / times["product"], at_most=1.5)
    return Row(f"{name}, a pass with its gradients", times[OURS], [figure])


def other_geometries(run: Run) -> Iterator[Row]:
    def near(file: dict[str, np.ndarray]) -> us.Result:
        lengths = {name: float(file[name]) for name in ("wavelength", "pixel")}
        space = us.FreeSpace(float(file["distance"]), **lengths)
        A = us.Ptychography(file["probe"], file["positions"], propagation=space)
        return us.reconstruct(A, file["intensities"], valid=file["valid"])

    def fourier(file: dict[str, np.ndarray]) -> us.Result:
        y, optics = file["intensities"], {n: float(file[n]) for n in ("wavelength", "pixel", "na")}
        return us.reconstruct(us.FourierPtychography(y.shape[1:], file["sines"], **optics), y)

    for name, stem, call in [
        ("the near field", "nearfield-p25", near),
        ("the blood smear", "fpm-bloodsmear-green", fourier),
    ]:
        if file := measured(stem):
            yield default_call(run, f"{name}, {frames(file['intensities'])}", partial(call, file))


def growth(grids: list[tuple[int, int]]) -> Iterator[Row]:
    found = []
    for grid in grids:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            found.append(pool.submit(in_fresh_process, grid).result())
    small, large = found
    ratio = Figure("times as long as a tenth of the frames", large.seconds / small.seconds)
    yield small
    yield replace(large, figures=[*large.figures, ratio])


def in_fresh_process(grid: tuple[int, int]) -> Row:
    warnings.simplefilter("ignore", us.ConvergenceWarning)
    solve(simulated(6, 6, 32))  # It makes the solver's imports.
    scan = simulated(*grid)
    ctypes.CDLL(None).malloc_trim(0)  # Or the job would reuse what the preparation freed.
    Path("/proc/self/clear_refs").write_text("5")
    before, start = resident("VmRSS:"), time.perf_counter()
    result = solve(scan)
    seconds, peak = time.perf_counter() - start, resident("VmHWM:") - before
    memory = [
        Figure("MB beyond the frames", peak / 1e6),
        Figure("objects and probes", peak / (result.x.nbytes + scan.probe.nbytes)),
    ]
    case = f"simulated, {frames(scan.y)}, the default call in a fresh process"
    return Row(case, seconds, outcome(result) + memory, "" if result.converged else "not converged")
