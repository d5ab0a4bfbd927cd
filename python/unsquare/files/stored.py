"""An array that stays in its file until a part of it is read."""

import logging
import math
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, TypeAlias

import numpy as np

from unsquare._arrays import Array, DType, Shape
from unsquare._resources import require_memory

Index: TypeAlias = tuple[slice, ...]
Fetch: TypeAlias = Callable[[Index], Array]

_MOST_LISTED = 40
# Newer versions of tifffile log these as warnings, and return one page in place of the stack.
_DAMAGE = re.compile("corrupted file|series raised|failed to reshape|axes do not match")


class FileError(ValueError):
    """A file cannot be used. The message is one line that names the file and the cause."""


@contextmanager
def blaming(label: object, doing: str = "") -> Iterator[None]:
    """Turn whatever a format's library raises into a `FileError`."""
    try:
        yield
    except (FileError, ImportError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or one_line(error)
        raise FileError(f"{label}: {doing}{cause}") from error


@contextmanager
def refusing_damage(library: str) -> Iterator[None]:
    """tifffile and FabIO only log damage, and go on with what they have found."""
    faults, thread = list[str](), threading.get_ident()

    def note(record: logging.LogRecord) -> bool:
        serious = record.levelno >= logging.ERROR or _DAMAGE.search(record.getMessage())
        if serious and record.thread == thread:
            faults.append(record.getMessage().rpartition("> ")[2])
        return record.thread != thread

    logging.getLogger(library).addFilter(note)
    try:
        yield
    finally:
        logging.getLogger(library).removeFilter(note)
    if faults:
        raise ValueError(f"it is truncated or damaged ({faults[0]})")


def one_line(error: Exception) -> str:
    unnamed = "there is not enough memory" if isinstance(error, MemoryError) else repr(error)
    return " ".join(str(error).splitlines()) or unnamed


@dataclass(frozen=True)
class Colors:
    """The first so many along that axis. Any after them are transparency."""

    axis: int
    count: int
    certain: bool = True
    """False for a hyperstack's channels, which is also what some programs call any frames."""


@dataclass(frozen=True)
class Stored:
    """The axes are in the order in which the program that wrote the file shows them."""

    shape: Shape
    dtype: DType
    fetch: Fetch
    """Takes a slice, with no step, for each axis."""
    label: str = ""
    name: str = ""
    """Its name within the file."""
    paths: tuple[Path, ...] = ()
    """Every file that holds a part of the array."""
    colors: Colors | None = None
    matlab: bool = False
    live: bool = False
    """A SWMR writer may still append to it."""
    hollow: bool = False
    """Some of its frames were never written, and are read as gaps."""
    unmarked: Fetch | None = None
    """For a virtual dataset, what HDF5 itself gives where ``fetch`` gives gaps."""
    pages: "Stored | None" = None
    """For files or blocks with several pages each, all the pages as one run."""
    members: tuple[Path, ...] = ()
    """For a folder or a glob of arrays, its files in order."""
    unit: str = ""
    """As its file names it."""
    headings: tuple[tuple[str, ...], ...] = ()
    """For a table, each line just above it that has a cell for each column, the nearest first."""
    sibling: Callable[[str], "Stored | None"] = lambda name: None
    """Opens the array of that name in the same file and group, if there is one."""

    def read(self, index: Index | None = None) -> Array:
        """The slices, or else everything, in the machine's byte order."""
        index = index or (slice(None),) * len(self.shape)
        sizes = [len(range(size)[part]) for size, part in zip(self.shape, index, strict=True)]
        with blaming(self.label, "cannot be read: "):
            require_room(sizes, self.dtype.itemsize)
            return np.asarray(self.fetch(index), self.dtype.newbyteorder("="))


Opener: TypeAlias = Callable[[], Stored]
Contents: TypeAlias = dict[str, Opener]
"""What a reader finds in a file: for each array's name, a function that opens it."""


def boxes(shape: Shape, span: range) -> Iterator[tuple[Index, slice]]:
    """A stretch of row-major order as a few boxes, each with the part of the stretch that it is."""
    strides, at = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))], span.start
    while at < span.stop:
        corner, sizes = [at // step % n for step, n in zip(strides, shape, strict=True)], []
        for first, step, n in zip(corner, strides, shape, strict=True):
            sizes.append(1 if at % step else max(1, min(n - first, (span.stop - at) // step)))
        box = tuple(slice(first, first + size) for first, size in zip(corner, sizes, strict=True))
        yield box, slice(at - span.start, at - span.start + math.prod(sizes))
        at += math.prod(sizes)


def sized(shape: Sequence[int]) -> str:
    return " × ".join(map(str, shape)) or "1"


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def in_memory(array: Array) -> Stored:
    return Stored(array.shape, array.dtype, array.__getitem__)


def mapped(
    file: Path | IO[bytes], offset: int, shape: Shape, dtype: DType, order: Literal["C", "F"] = "C"
) -> Fetch:
    """Raw values. A map that stayed open would keep all that it had read in resident memory."""
    if order == "F":
        transposed = mapped(file, offset, shape[::-1], dtype)
        return lambda index: transposed(index[::-1]).T
    rows, *row = shape or (1,)

    def fetch(index: Index) -> Array:
        # Only the rows that are wanted, since a map counts against a cap on the address space.
        first, stop, _ = (index[0] if index else slice(None)).indices(rows)
        start = offset + first * math.prod(row) * dtype.itemsize
        block = np.memmap(file, dtype, "r", start, (stop - first, *row))
        return np.array(block[:, *index[1:]] if shape else block[0])

    return fetch


def require_room(shape: Sequence[int], each: int, what: str = "an array") -> None:
    """Refuse ``each`` bytes for every value, if that is more than the process can have."""
    require_memory(math.prod(shape) * each, f"{what} of {sized(shape)}")


def require_length(present: int, declared: int, what: str = "it") -> None:
    if present < declared:
        raise ValueError(
            f"{what} is truncated: {declared:,} bytes are declared, {present:,} present"
        )
