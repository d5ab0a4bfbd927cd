"""An array that stays in its file until a part of it is read."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, TypeAlias

import numpy as np

from unsquare._arrays import Array, DType, Shape
from unsquare._resources import require_memory

Index: TypeAlias = tuple[slice, ...]
Fetch: TypeAlias = Callable[[Index], Array]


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
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise FileError(f"{label}: {doing}{' '.join(cause.split())}") from error


@dataclass(frozen=True)
class Stored:
    """The axes are in the order in which the program that wrote the file shows them."""

    shape: Shape
    dtype: DType
    fetch: Fetch
    """Takes a slice for each axis."""
    label: str = ""
    name: str = ""
    """Its name within the file."""
    paths: tuple[Path, ...] = ()
    """Every file that holds a part of the array."""
    matlab: bool = False

    def read(self, index: Index | None = None) -> Array:
        """The slices, or else everything, in the machine's byte order."""
        index = index or (slice(None),) * len(self.shape)
        sizes = [len(range(size)[part]) for size, part in zip(self.shape, index, strict=True)]
        with blaming(self.label, "cannot be read: "):
            require_memory(math.prod(sizes) * self.dtype.itemsize, f"an array of {sized(sizes)}")
            return np.asarray(self.fetch(index), self.dtype.newbyteorder("="))


Contents: TypeAlias = dict[str, Callable[[], Stored]]
"""What a reader finds in a file: for each array's name, a function that opens it."""


def sized(shape: Shape | list[int]) -> str:
    return " × ".join(map(str, shape)) or "1"


def in_memory(array: Array) -> Stored:
    return Stored(array.shape, array.dtype, array.__getitem__)


def mapped(
    file: Path | IO[bytes], offset: int, shape: Shape, dtype: DType, order: Literal["C", "F"] = "C"
) -> Fetch:
    """Raw values. A map that stayed open would keep all that it had read in resident memory."""
    return lambda index: np.array(np.memmap(file, dtype, "r", offset, shape, order)[index])


def paged(read_page: Callable[[int], Array], lead: Shape) -> Fetch:
    """Pages that are read whole, numbered along the leading axes."""
    numbers = np.arange(math.prod(lead)).reshape(lead)

    def fetch(index: Index) -> Array:
        wanted = numbers[index[: len(lead)]]
        pages = np.stack([read_page(int(page))[index[len(lead) :]] for page in wanted.flat])
        return pages.reshape(wanted.shape + pages.shape[1:])

    return fetch


def require_length(present: int, declared: int) -> None:
    if present < declared:
        raise ValueError(f"it is truncated: {declared:,} bytes are declared, {present:,} present")
