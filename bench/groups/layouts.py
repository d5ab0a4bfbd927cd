"""What each of the core's own layouts gains over FFTW, on whole reconstructions."""

from collections.abc import Iterator
from functools import partial

import unsquare as us

from ..results import OURS, Figure, Row, timed
from ..run import Run
from ..signals import GOAL, Shape, complex_photo, diffraction, label, white

# A layout that gains less is not worth its code.
LEAST_GAIN = 1.15

# The shapes for each kind of stage that a layout has.
CASES = {
    "small radices": [(384, 384), (128, 128), (512, 512), (600, 800), (1024, 1024), (64, 64, 64)],
    "a prime's DFT matrix": [(272, 272), (451, 533)],
    "Bluestein's convolution": [(257, 257), (509, 509)],
    "one axis": [(4096,), (100_000,), (2**18,)],
}


def rows(run: Run) -> Iterator[Row]:
    for kind, shapes in CASES.items():
        for shape in run.few(shapes):
            yield row(run, kind, run.shape(*shape))


def row(run: Run, kind: str, shape: Shape) -> Row:
    x = complex_photo(shape) if len(shape) == 2 else white(shape)
    operators = {OURS: diffraction(shape), "fftw": diffraction(shape, transform="fftw")}
    y = us.measure(operators[OURS], x)
    calls = {name: partial(us.reconstruct, A, y) for name, A in operators.items()}
    error = max(us.relative_error(solve().x, x) for solve in calls.values())
    times = run.race(calls)

    layout = operators[OURS].engine(1, 1).layout()
    target = None if layout.startswith("FFTW") else LEAST_GAIN
    gain = Figure("gain over FFTW", times["fftw"] / times[OURS], at_least=target)
    case = f"{label(shape)}, {kind}"
    return timed(case, times, gain, Figure("error", error, at_most=GOAL), note=layout)
