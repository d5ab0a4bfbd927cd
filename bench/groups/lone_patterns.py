"""Lone patterns: beside HIO in SciPy, the measured crystal, and verdicts on troubled patterns."""

import itertools
import statistics
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from tests import particles

import unsquare as us
from unsquare.backends import cpu
from unsquare.solvers.lone.schedule import Leg, Values

from ..hio import LEG, Hio, Settings
from ..results import OURS, Figure, Row, timed
from ..run import Run
from ..scans import measured
from ..signals import Shape, label

PHOTONS = {2: 1e8, 3: 1e9}
MOST_STEPS = {2: 2000, 3: 600}
SETTINGS = {2: Settings(0.9, 0.03), 3: Settings(0.7, 0.1)}
"""The best of beta in (0.7, 0.9) and share in (0.03, 0.05, 0.1, 0.15)."""
NEAR_LOWEST = 1.1


def rows(run: Run) -> Iterator[Row]:
    for shape in [(32, 32)] if run.quick else [(128, 128), (48, 48, 48)]:
        yield one_step(run, shape)
        yield finished_images(run, shape)
    if not run.quick and (file := measured("cdi-bragg")):
        y = file["intensities"][67:131, 94:158, 95:159]
        call = partial(us.reconstruct, us.CodedDiffraction.plain(y.shape, centered=True), y)
        result = call()
        figures = [
            Figure("residual", result.residual, at_most=0.11),
            Figure("passes", result.passes),
        ]
        yield Row(
            "the crystal, 64³", run.time(call), figures, "not converged" * (not result.converged)
        )
    for trouble in run.few(particles.TROUBLES):
        yield verdicts(trouble, [(2, 1)] if run.quick else [(2, 32), (3, 8)])


def problem(shape: Shape, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    x = particles.particle("balls", shape, rng)
    return x, particles.pattern(x, PHOTONS[len(shape)], rng), particles.beamstop(shape, 2.5)


def one_step(run: Run, shape: Shape) -> Row:
    """No public call makes just one step, so this reaches into the core. It takes two starts."""
    _, y, valid = problem(shape, 0)
    hio, y = Hio(y, valid), (y / y.mean()).astype(np.float32)
    engine = cpu.reflections(y * valid, np.where(valid, y, np.inf), np.ones_like(y))
    supports = np.array([hio.box] * 2, np.float32)
    legs = np.array([Leg(5 * LEG, 0.7, values=Values.NONNEGATIVE)], float)
    times = run.race(
        {
            OURS: partial(engine.run, supports + 0j, supports, legs, 2),
            "SciPy": partial(hio.step, supports[0], hio.box, 0.7),
        }
    )
    times[OURS] /= 2 * 5 * LEG
    return timed(f"{label(shape)}, a step", times, at_least={"SciPy": 5})


def finished_images(run: Run, shape: Shape) -> Row:
    A, found = us.CodedDiffraction.plain(shape), []
    for seed in range(1 if run.quick else 10):
        x, y, valid = problem(shape, seed)
        call = partial(us.reconstruct, A, y, valid=valid)
        result = call()
        error, seconds = particles.error(result.x, x), run.time(call)
        steps = LEG if run.quick else MOST_STEPS[len(shape)]
        theirs, lowest = hio_reaches(Hio(y, valid), SETTINGS[len(shape)], steps, x, error)
        found.append((seconds, theirs / seconds, error, lowest, result.converged and error <= 0.05))
    seconds, ratio, error, lowest, good = zip(*found, strict=True)
    figures = [
        Figure("SciPy", statistics.median(ratio), at_least=10),
        Figure("error", statistics.median(error)),
        Figure("SciPy's error", statistics.median(lowest)),
        Figure("share within 0.05", statistics.mean(map(float, good)), at_least=0.9),
    ]
    return Row(f"{label(shape)}, a particle behind a beamstop", statistics.median(seconds), figures)


def hio_reaches(
    hio: Hio, settings: Settings, steps: int, x: np.ndarray, error: float
) -> tuple[float, float]:
    """The seconds to that error or to near its lowest, and that. The truth says when to stop."""
    course, seconds, start = [], 0.0, time.perf_counter()
    for finished in itertools.islice(hio.legs(settings, 0), steps // LEG):
        stepped = time.perf_counter()
        image = finished()
        seconds += stepped - start
        course.append((seconds + time.perf_counter() - stepped, particles.error(image, x)))
        start = time.perf_counter()
    lowest = min(found for _, found in course)
    return next(at for at, found in course if found <= max(error, NEAR_LOWEST * lowest)), lowest


def verdicts(trouble: str, counts: list[tuple[int, int]]) -> Row:
    ratios, tried, start = [], 0, time.perf_counter()
    for axes, count in counts:
        for seed in range(200, 200 + count):
            x, y, valid = particles.drawn(trouble, seed, axes)
            result = us.reconstruct(us.CodedDiffraction.plain(y.shape), y, valid=valid)
            tried += 1
            if result.converged:
                ratios.append(particles.error(result.x, x) / result.error_estimate)
    figures = [
        Figure("converged", len(ratios)),
        Figure("beyond twice the estimate", sum(ratio > 2 for ratio in ratios)),
        Figure("worst error over estimate", max(ratios, default=0)),
    ]
    return Row(f"{tried} patterns, trouble: {trouble}", time.perf_counter() - start, figures)
