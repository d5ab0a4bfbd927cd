"""How many threads to use, and how much memory there is."""

import functools
import operator
import os
import resource
from pathlib import Path

from unsquare.errors import TooLargeError


def thread_count(threads: int | None) -> int:
    """``threads``, or else ``UNSQUARE_THREADS``, or else every core that this process may use."""
    if threads is None:
        setting = os.environ.get("UNSQUARE_THREADS")
        if not setting:
            affinity = getattr(os, "sched_getaffinity", None)
            return len(affinity(0)) if affinity else os.cpu_count() or 1
        if not setting.isdecimal():
            raise ValueError(f"UNSQUARE_THREADS must be a positive integer, not {setting!r}")
        threads = int(setting)
    if operator.index(threads) < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    return min(threads, 4096)


@functools.cache
def _installed_memory() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    container = Path("/sys/fs/cgroup/memory.max")
    limit = container.read_text().strip() if container.exists() else ""
    return min(physical, int(limit)) if limit.isdecimal() else physical


def require_memory(size: int, what: str) -> None:
    """Refuse ``size`` bytes that cannot fit. Linux would grant them, then kill the process."""
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    limit = _installed_memory() if cap == resource.RLIM_INFINITY else min(cap, _installed_memory())
    if size > limit:
        raise TooLargeError(
            f"{what} would need about {size / 2**30:,.1f} GiB of memory; "
            f"this process can have {limit / 2**30:,.1f} GiB"
        )
