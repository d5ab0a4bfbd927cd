"""The spectral method on the sample photo: passes, time, memory, and manners under load."""

import os
import signal
import subprocess
import sys
import threading
import time

from timing import describe_machine, header, once, peak_memory, race, row, size  # isort: split

import numpy as np

import unsquare as us
from unsquare.photos import sample_photo


def problem(n_masks=4, shape=(820, 1280)):
    x = sample_photo(*shape)[1]
    A = us.CodedDiffraction.random(x.shape, n_masks, seed=0)
    return A, x, us.measure(A, x)


def solvers(n_masks):
    A, x, y = problem(n_masks)
    paper = us.preprocess.floored()
    cells = []
    for options in [
        {"preprocess": paper, "method": "power", "shift": 100},
        {"preprocess": paper},
        {},
    ]:
        start = time.perf_counter()
        result = us.spectral(A, y, **options)
        seconds = time.perf_counter() - start
        cells.append(f"{us.squared_overlap(result.x, x):.4f}, {result.passes}, {seconds:.2f} s")
    row(str(n_masks), *cells)


def from_masks(job, kind, side):
    """The operator's construction, and then one product or a few passes of `spectral`."""
    masks = np.array(us.CodedDiffraction.random((side, side), 4, kind=kind, seed=0).masks)
    y = np.random.default_rng(0).standard_exponential(masks.shape, np.float32)
    jobs = {
        "product": lambda: us.data_matrix(us.CodedDiffraction(masks), y).forward(masks[0]),
        "spectral": lambda: us.spectral(us.CodedDiffraction(masks), y, max_passes=10),
    }
    return jobs[job], y.size


def beside_a_busy_process(shape):
    A, _, y = problem(shape=shape)
    calls = {
        threads: lambda threads=threads: us.spectral(A, y, threads=threads) for threads in (1, 2)
    }
    quiet = race(calls, seconds=0.2)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        loaded = race(calls, seconds=0.2)
        busy.kill()
    row(size(shape), f"{quiet[1] / quiet[2]:.2f}", f"{loaded[2] / loaded[1]:.2f}")


def seconds_to_interrupt():
    A, _, y = problem()
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()

    def solve():
        try:
            us.spectral(A, y, method="power", shift=100)
        except KeyboardInterrupt:
            return

    return once(solve) - 1


def main():
    describe_machine()
    header("L", "Paper's T and iteration", "Paper's T, Lanczos", "Default")
    for n_masks in (4, 6, 12):
        solvers(n_masks)

    header("Bytes a measurement", "Product", "`spectral`")
    for kind, side in [("quaternary", 1280), ("quaternary", 4096), ("phase", 4096)]:
        peaks = [peak_memory(from_masks, job, kind, side) for job in ("product", "spectral")]
        row(f"{side}², {kind}", *(f"{peak:.1f}" for peak in peaks))

    header("Solve", "One thread / two", "Two threads / one, beside a busy process")
    for shape in [(128, 128), (256, 256), (512, 512), (820, 1280)]:
        beside_a_busy_process(shape)
    print(f"\nCtrl-C stops a solve in {seconds_to_interrupt():.2f} s")


if __name__ == "__main__":
    main()
