"""Starting up, and the commands on one small input."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ..launch import command, python
from ..results import Figure, Row
from ..run import Run
from ..signals import complex_photo, label


def rows(run: Run) -> Iterator[Row]:
    starts = {
        "floor": partial(python, "-c", "import numpy, scipy.sparse.linalg"),
        "`import unsquare`": partial(python, "-c", "import unsquare"),
        "`unsquare --help`": partial(python, "-m", "unsquare", "--help"),
    }
    times = run.race(starts)
    floor = times.pop("floor")
    for name, seconds in times.items():
        figure = Figure("over importing NumPy and SciPy's solvers", seconds / floor, at_most=1.2)
        yield Row(name, seconds, [figure])

    with tempfile.TemporaryDirectory() as scratch:
        folder, shape = Path(scratch), run.shape(512, 512)
        np.save(folder / "x.npy", complex_photo(shape))
        lines = [
            (f", {label(shape)}", "simulate", folder / "x.npy", "-o", folder / "y.h5", "--force"),
            (f", {label(shape)}", "reconstruct", folder / "y.h5", "-o", folder / "x.h5", "--force"),
            ("", "thresholds"),
            ("", "demo", "-o", folder / "demo.png"),
        ]
        for size, *words in run.few(lines):
            yield Row(f"`unsquare {words[0]}`{size}", run.time(partial(command, *words)))
