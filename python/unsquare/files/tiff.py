"""TIFF, of one page or many."""

import functools
import logging
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare._extras import require
from unsquare.files.stored import Contents, Index, Stored, mapped, require_length, require_room

_MEMORY_FOR_EACH_PAGE = 256
# Newer versions of tifffile log these as warnings, and return one page in place of the stack.
_DAMAGE = re.compile("corrupted file|series raised|failed to reshape|axes do not match")


def open_tiff(path: Path, resources: ExitStack) -> Contents:
    with _refusing_damage():
        file = resources.enter_context(require("tifffile", "files").TiffFile(path))
        len(file.pages)  # Follows the chain of pages to its end.
        if file.ome_metadata:
            _require_room_for_planes(file.ome_metadata)
        series = file.series
        if len(series) > 1 and len({(part.shape, part.dtype) for part in series}) == 1:
            # Each call that appends to a file starts a series.
            pages = [page for part in series for page in part]
            return {"": lambda: _pages(pages, (len(series), *series[0].shape))}
    return {str(i): functools.partial(_series, path, part) for i, part in enumerate(series)}


def _require_room_for_planes(ome: str) -> None:
    """tifffile sets out a place for every plane that OME's metadata declares."""
    for pixels in ElementTree.fromstring(ome).iterfind(".//{*}Pixels"):
        counts = [int(pixels.get(f"Size{axis}", 1)) for axis in "CTZ"]
        require_room(counts, _MEMORY_FOR_EACH_PAGE, "a list of pages")


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """tifffile only logs a broken chain of pages, and goes on with those that it found."""
    faults: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR or _DAMAGE.search(record.getMessage()):
            faults.append(record.getMessage().rpartition("> ")[2])
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(note)
    try:
        yield
    finally:
        logger.removeFilter(note)
    if faults:
        raise ValueError(f"it is truncated or damaged ({faults[0]})")


def _series(path: Path, series: Any) -> Stored:
    if series.dataoffset is None or series.is_multifile:
        return _pages(list(series), series.shape)
    require_length(path.stat().st_size, series.dataoffset + series.nbytes)
    dtype = series.dtype.newbyteorder(series.parent.byteorder)
    return Stored(series.shape, dtype, mapped(path, series.dataoffset, series.shape, dtype))


def _pages(pages: Sequence[Any], shape: Shape) -> Stored:
    if any(page is None for page in pages):
        raise ValueError("some of the pages that it declares are missing")
    for page in pages:
        end = np.add(page.dataoffsets, page.databytecounts).max()
        require_length(page.parent.filehandle.size, int(end))
    require_length(sum(page.nbytes for page in pages), math.prod(shape) * pages[0].dtype.itemsize)
    split = next(i for i in range(len(shape) + 1) if math.prod(shape[:i]) == len(pages))
    require_room(shape[split:], pages[0].dtype.itemsize, "a page")
    numbers = np.arange(len(pages)).reshape(shape[:split])

    def fetch(index: Index) -> Array:
        wanted = numbers[index[:split]]
        parts = [_read(pages[int(i)]).reshape(shape[split:])[index[split:]] for i in wanted.flat]
        return np.stack(parts).reshape(wanted.shape + parts[0].shape)

    paths = sorted({Path(page.parent.filehandle.path) for page in pages})
    return Stored(shape, pages[0].dtype, fetch, paths=tuple(paths))


def _read(page: Any) -> Array:
    with ExitStack() as cleanup:
        if (handle := page.parent.filehandle).closed:  # As the other files of an OME set are.
            handle.open()
            cleanup.callback(handle.close)
        return np.asarray(page.asarray())
