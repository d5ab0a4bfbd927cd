"""How many threads to use, and how much memory there is."""

import functools
import mmap
import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from unsquare._options import as_integer
from unsquare.errors import TooLargeError

# For a thread's stack, and for libraries that end the process if a small allocation fails.
_HEADROOM = 16 * 2**20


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
    return min(as_integer(threads, "threads"), 4096)


def _group_limits(groups: Path, root: Path) -> Iterator[int]:
    """The memory limits of this process's control groups, as containers and Slurm set them."""
    for line in groups.read_text().splitlines() if groups.exists() else []:
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # Version 1 or 2.
        for level in (Path(group), *Path(group).parents):
            # A group without a limit has no such file, or "max" in it.
            with suppress(OSError, ValueError):
                yield int((root / controllers / level.relative_to("/") / name).read_text())


@functools.cache
def installed_memory() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *_group_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))])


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
            mmap.mmap(-1, size // 2 + _HEADROOM, mmap.MAP_PRIVATE, mmap.PROT_READ).close()
        except OSError:
            _refuse(size + _HEADROOM, what, f"too little is left of a cap of {_in_units(cap)}")


def _refuse(size: int, what: str, reason: str) -> NoReturn:
    raise TooLargeError(f"{what} would need about {_in_units(size)} of memory; {reason}") from None


def _in_units(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"
