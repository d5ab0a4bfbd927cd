"""The error from few patterns or few photons, and whether `error_estimate` tells it."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import unsquare as us

from ..results import Figure, Row
from ..run import Run
from ..signals import GOAL, complex_photo, diffraction, photo, white
from ..timing import once

# The last target is 5% above the Cramér–Rao bound.
CASES = [
    ("white, complex", white, 3, None, GOAL),
    ("white, real", partial(white, dtype=np.float32), 2, None, GOAL),
    ("`camera`", photo, 1, None, 0.0005),
    ("complex image", complex_photo, 1, None, 0.018),
    ("complex image", complex_photo, 2, None, 0.0001),
    ("`camera`", photo, 1, 10, 0.069),
    ("`camera`", photo, 4, 1, 0.083),
    ("white, complex", white, 4, 100, 1.05 * 0.0612),
]


def rows(run: Run) -> Iterator[Row]:
    for name, signal, n_masks, photons, target in [CASES[0], CASES[-1]] if run.quick else CASES:
        yield row(name, signal(run.shape(512, 512)), n_masks, photons, target)


def row(name: str, x: np.ndarray, n_masks: int, photons: int | None, target: float) -> Row:
    A = diffraction(x.shape, n_masks)
    noise = photons and us.PoissonNoise(float(np.mean(np.abs(x) ** 2)) / photons)
    solve = partial(us.reconstruct, A, us.measure(A, x, noise, seed=1), real=np.isrealobj(x))
    results = []
    seconds = once(lambda: results.append(solve(noise=noise)))
    error = us.relative_error(results[0].x, x)
    figures = [Figure("error", error, at_most=target), Figure("passes", results[0].passes)]
    if error > 1e-3:
        off = abs(results[0].error_estimate / error - 1)
        figures.append(Figure("`error_estimate` off by", off, at_most=0.25))
    if noise:
        learned = us.relative_error(solve().x, x) / error
        figures.append(Figure("error with noise learned over given", learned, at_most=1.15))
    light = f", {photons} photon{'s' * (photons > 1)}" if photons else ""
    return Row(f"{name}, L = {n_masks}{light}", seconds, figures)
