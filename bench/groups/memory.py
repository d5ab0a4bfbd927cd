"""How far a job raises the resident memory of a fresh process, building the operator included."""

import ctypes
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import unsquare as us

from ..results import Figure, Row
from ..run import Run
from ..signals import Shape, complex_photo, diffraction, label

JOBS = {
    "D_n·v": lambda A, x, y: us.data_matrix(A, y).forward(x),
    "`spectral`": lambda A, x, y: us.spectral(A, y, tol=0.5),
    "`reconstruct`": lambda A, x, y: us.reconstruct(A, y),
}

# The job, the side, the masks and the target: for a product, twice the masks plus the intensities.
CASES = [
    ("`reconstruct`", 512, "quaternary", 40),
    ("`reconstruct`", 2048, "quaternary", 40),
    ("`spectral`", 2048, "quaternary", None),
    ("D_n·v", 2048, "quaternary", 20),
    ("D_n·v", 2048, "phase", 20),
]


def rows(run: Run) -> Iterator[Row]:
    for job, side, kind, target in run.few(CASES):
        shape = run.shape(side, side)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            peak = pool.submit(bytes_a_measurement, job, shape, kind).result()
        figure = Figure("bytes a measurement", peak, at_most=target)
        yield Row(f"{job}, {label(shape)}, {kind} masks", None, [figure])


def resident(name: str) -> int:
    status = Path("/proc/self/status").read_text().split()
    return 1024 * int(status[status.index(name) + 1])


def bytes_a_measurement(job: str, shape: Shape, kind: str) -> float:
    masks = np.array(diffraction(shape, kind=kind).masks)
    x = complex_photo(shape)
    y = us.measure(us.CodedDiffraction(masks), x)
    ctypes.CDLL(None).malloc_trim(0)  # Or the job would reuse what the preparation freed.
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS:")
    JOBS[job](us.CodedDiffraction(masks), x, y)
    return (resident("VmHWM:") - before) / y.size
