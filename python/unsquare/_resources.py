"""How many threads to use, and how much memory there is."""

import functools
import itertools
import math
import mmap
import os
import resource
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NoReturn, ParamSpec, TypeVar, cast

import numpy as np

from unsquare._options import as_integer
from unsquare.errors import TooLargeError

P = ParamSpec("P")
R = TypeVar("R")

# For a thread's stack, and for libraries that end the process if a small allocation fails.
_HEADROOM = 16 * 2**20
_BLAS_BUFFER = 32 * 2**20  # As NumPy's wheels are built.
_GROUPS, _ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_asked: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count(threads: int | None) -> int:
    """``threads``, or those of the call under way, ``UNSQUARE_THREADS`` or the usable cores."""
    if threads is None and (threads := _asked.get()) is None:
        setting = os.environ.get("UNSQUARE_THREADS")
        if not setting:
            affinity = getattr(os, "sched_getaffinity", None)
            return min([len(affinity(0)) if affinity else os.cpu_count() or 1, *_quotas()])
        if not setting.isdecimal():
            raise ValueError(f"UNSQUARE_THREADS must be a positive integer, not {setting!r}")
        threads = int(setting)
    return min(as_integer(threads, "threads"), 4096)


def keeps_to_threads(function: Callable[P, R]) -> Callable[P, R]:
    """Make its keyword ``threads`` hold for all that it calls, such as tests of an operator."""

    @functools.wraps(function)
    def kept(*args: P.args, **kwargs: P.kwargs) -> R:
        token = _asked.set(thread_count(cast(int | None, kwargs.get("threads"))))
        try:
            return function(*args, **kwargs)
        finally:
            _asked.reset(token)

    return kept


def _group_settings(*files: list[str]) -> Iterator[list[int]]:
    """The numbers in those files, for each control group that holds this process and has them."""
    for line in _GROUPS.read_text().splitlines() if _GROUPS.exists() else []:
        _, controllers, group = line.split(":", 2)
        for level, names in itertools.product((Path(group), *Path(group).parents), files):
            folder = _ROOT / controllers / level.relative_to("/")
            # A group without a limit has no such file, or "max" in it.
            with suppress(OSError, ValueError):
                yield [int(word) for name in names for word in (folder / name).read_text().split()]


@functools.cache
def _quotas() -> list[int]:
    """In cores, as containers and Slurm set them under either version of control groups."""
    settings = _group_settings(["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return [math.ceil(quota / period) for quota, period in settings if quota > 0]


@functools.cache
def installed_memory() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = _group_settings(["memory.max"], ["memory.limit_in_bytes"])
    return min([physical, *(limit for (limit,) in limits)])


def require_memory(size: int, what: str) -> None:
    """Refuse ``size`` bytes that cannot fit. Linux would grant them, then kill the process."""
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    limit = installed_memory() if cap == resource.RLIM_INFINITY else min(cap, installed_memory())
    if size > limit:
        _refuse(size, what, f"this process can have {_in_units(limit)}")
    if cap != resource.RLIM_INFINITY:
        # Only a request tells how much of a cap is left. Estimates run up to twice too high, and
        # here one that is let through wrongly does no worse than raise MemoryError.
        try:
            _allocate_for_blas()
            _request(size // 2 + _HEADROOM)
        except OSError:
            _refuse(size + _HEADROOM, what, f"too little is left of a cap of {_in_units(cap)}")


def _request(size: int) -> None:
    mmap.mmap(-1, size, mmap.MAP_PRIVATE, mmap.PROT_READ).close()


@functools.cache
def _allocate_for_blas() -> None:
    """Make OpenBLAS take its buffer while there is room. It ends the process if there is none."""
    _request(_BLAS_BUFFER + _HEADROOM)
    np.linalg.solve(np.eye(2), np.ones(2))


def _refuse(size: int, what: str, reason: str) -> NoReturn:
    raise TooLargeError(f"{what} would need about {_in_units(size)} of memory; {reason}") from None


def _in_units(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"
