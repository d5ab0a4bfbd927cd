"""Lets a Dask worker reuse a solve's temporary arrays.

Dask starts workers with ``MALLOC_TRIM_THRESHOLD_`` set, under which glibc maps every array above
128 KiB afresh. The page faults then take a fifth of a worker's time. See mallopt(3).
"""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """The limits to which glibc would rise by itself."""
    if _trimming():
        _set_thresholds(trim=2**26, mmap=2**25)


def release_freed_memory() -> None:
    """Back to the settings that the process started with."""
    if trim := _trimming():
        _set_thresholds(trim=trim, mmap=2**17)
        ctypes.CDLL(None).malloc_trim(0)


def _trimming() -> int:
    """The threshold that Dask set, or zero where there is none or the user has tuned more."""
    setting = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    applies = platform.libc_ver()[0] == "glibc" and "MALLOC_MMAP_THRESHOLD_" not in os.environ
    return int(setting) if applies and setting.isdecimal() else 0


def _set_thresholds(*, trim: int, mmap: int) -> None:
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, trim)
    libc.mallopt(_M_MMAP_THRESHOLD, mmap)
