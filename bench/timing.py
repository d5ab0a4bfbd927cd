"""Timing and tables for the benchmarks."""

import ctypes
import os
import platform
import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

# Where these are set they force slow BLAS kernels on NumPy. They are read when it is imported.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)


def once(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def race(calls, rounds=5, seconds=0.06, pause=0.0):
    """The median time of each call. They take turns, so a busy spell slows them all alike.

    ``pause`` lets the threads of one library stop spinning before the next has its turn.
    """
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(pause)
            turn = [once(call)]
            while sum(turn) < seconds:
                turn.append(once(call))
            times[name].append(statistics.median(turn))
    return {name: statistics.median(values) for name, values in times.items()}


def peak_memory(prepare, *arguments):
    """How far a job raises a fresh process's resident memory, in bytes for each unit of its size.

    ``prepare(*arguments)`` returns the job and that size. Linux only.
    """
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_peak_memory, prepare, arguments).result()


def _peak_memory(prepare, arguments):
    def resident(name):
        status = Path("/proc/self/status").read_text().split()
        return 1024 * int(status[status.index(name) + 1])

    job, units = prepare(*arguments)
    ctypes.CDLL(None).malloc_trim(0)  # Or the job would reuse what the preparation freed.
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS:")
    with warnings.catch_warnings(action="ignore"):
        job()
    return (resident("VmHWM:") - before) / units


def header(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def size(shape):
    return " × ".join(map(str, shape))


def describe_machine():
    import numpy
    import scipy

    import unsquare

    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    print(
        f"{names[0] if names else platform.processor()}, {os.cpu_count()} cores, "
        f"{unsquare.INSTRUCTION_SET}; NumPy {numpy.__version__}, SciPy {scipy.__version__}"
    )
