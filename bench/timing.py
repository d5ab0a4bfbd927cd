"""Timing and tables for the benchmarks."""

import os
import platform
import statistics
import time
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
