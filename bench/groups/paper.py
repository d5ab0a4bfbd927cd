"""The paper's T and iteration on the sample photo, against Lanczos."""

from collections.abc import Iterator

import numpy as np

import unsquare as us
from unsquare.photos import sample_photo

from ..results import Figure, Row
from ..run import Run
from ..signals import diffraction
from ..timing import once

OVERLAPS = [(4, 0.755), (6, 0.88), (12, 0.96)]


def rows(run: Run) -> Iterator[Row]:
    x, T = sample_photo(*run.shape(820, 1280))[1], us.preprocess.floored()
    for n_masks, expected in run.few(OVERLAPS):
        A, case = diffraction(x.shape, n_masks), f"L = {n_masks}"
        power = {"preprocess": T, "method": "power", "shift": 100}
        yield (paper := row(f"{case}, the paper's T and iteration", A, x, expected - 0.02, **power))
        overlap, passes = (figure.value for figure in paper.figures)
        yield row(f"{case}, its T, Lanczos", A, x, overlap - 0.005, passes / 30, preprocess=T)
        yield row(f"{case}, default", A, x)


def row(
    case: str,
    A: us.Operator,
    x: np.ndarray,
    least_overlap: float | None = None,
    most_passes: float | None = None,
    **options: object,
) -> Row:
    y, results = us.measure(A, x), []
    seconds = once(lambda: results.append(us.spectral(A, y, **options)))
    overlap = Figure("squared overlap", us.squared_overlap(results[0].x, x), at_least=least_overlap)
    return Row(case, seconds, [overlap, Figure("passes", results[0].passes, at_most=most_passes)])
