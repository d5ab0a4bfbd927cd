"""The hardware and libraries, and the rate at which memory can be read."""

import os
import platform
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import numpy as np

import unsquare as us

from .timing import once


def describe(peers: Iterable[str]) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    names = ["numpy", "scipy", *({"cdtools": "cdtools-py"}.get(name, name) for name in peers)]
    names += ["torch"] if {"deepinv", "cdtools-py", "ptychi"} & {*names} else []
    return (
        f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()} "
        f"({us.INSTRUCTION_SET}); Python {platform.python_version()}, unsquare {us.__version__}, "
        + ", ".join(f"{name} {version(name)}" for name in names)
    )


def bandwidth(size: int) -> float:
    """Bytes a second, at best, when two threads each read half of ``size`` bytes."""
    halves = np.ones((2, size // 8), np.float32)
    with ThreadPoolExecutor(2) as pool:
        return size / min(once(lambda: list(pool.map(np.max, halves))) for _ in range(9))
