"""TIFF, of one page or many, as the picture that its tags describe."""

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare._extras import require
from unsquare.files.joining import joined
from unsquare.files.pictures import is_grey, only_grey
from unsquare.files.stored import (
    Colors,
    Contents,
    Index,
    Stored,
    mapped,
    refusing_damage,
    require_length,
    require_room,
)

_MEMORY_FOR_EACH_PAGE = 256
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _YCBCR = 0, 1, 2, 3, 6


def open_tiff(path: Path, resources: ExitStack, *, alone: bool = False) -> Contents:
    """``alone`` leaves out the other files of an OME set."""
    with refusing_damage("tifffile"):
        flags = {"is_ome": False, "is_mmstack": False} if alone else {}
        opened = functools.partial(require("tifffile", "files").TiffFile, path, **flags)
        file = resources.enter_context(opened())
        len(file.pages)  # Follows the chain of pages to its end.
        if file.ome_metadata:
            _require_room_for_planes(file.ome_metadata)
        try:
            series = file.series
        except RuntimeError:  # It samples a few pages, and expects the others to be like them.
            series = (file := resources.enter_context(opened(is_uniform=False))).series
        if pages := _loose_pages(file):
            return {"": lambda: _pages(pages, (len(pages), *pages[0].shape))}
    parts: Contents = {
        str(i): functools.cache(functools.partial(_series, path, part))
        for i, part in enumerate(series)
    }
    full = [i for i, part in enumerate(series) if not part.keyframe.is_reduced]
    kinds = {(series[i].shape[series[i].ndim > 2 :], series[i].dtype) for i in full}
    if len(series) > 1 and len(kinds) == 1:
        # Each call that appends to a file starts a series, and so does a thumbnail.
        blocks = [parts[str(i)] for i in full]
        whole = functools.partial(
            joined, len(blocks), lambda i, _: blocks[i](), resources, stack=True
        )
        parts[""] = whole if len(blocks) > 1 else blocks[0]
    return parts


def _loose_pages(file: Any) -> list[Any]:
    """The pages that are like the first, if the series leave some out or change their order."""
    series, first = file.series, file.pages.first
    # Without a description, tifffile sorts pages into series by how they are encoded.
    regrouped = len(series) > 1 and series[0].kind == "generic"
    counted = sum(_count(level) for part in series for level in part.levels)
    if not regrouped and len(file.pages) <= counted:
        return []
    every = [page.aspage() for page in file.pages]
    if regrouped:
        full = [page for page in every if not page.is_reduced]
        return full if len(full) > 1 and len({(p.shape, p.dtype) for p in full}) == 1 else []
    pages = [p for p in every if (p.shape, p.dtype) == (first.shape, first.dtype)]
    counted = sum(_count(part) for part in series if part.keyframe.shape == first.shape)
    return pages if len(pages) > counted else []


def _require_room_for_planes(ome: str) -> None:
    """tifffile sets out a place for every plane that OME's metadata declares."""
    for pixels in ElementTree.fromstring(ome).iterfind(".//{*}Pixels"):
        counts = [int(pixels.get(f"Size{axis}", 1)) for axis in "CTZ"]
        require_room(counts, _MEMORY_FOR_EACH_PAGE, "a list of pages")


def _count(series: Any) -> int:
    return int(series.size // series.keyframe.size)


def _series(path: Path, series: Any) -> Stored:
    if series.dataoffset is None or series.is_multifile:
        return _with_channels(_pages(list(series), series.shape), series)
    require_length(path.stat().st_size, series.dataoffset + series.nbytes)
    key, dtype = series.keyframe, series.dtype.newbyteorder(series.parent.byteorder)
    if key.photometric == _BLACK_IS_ZERO and _turn(key) == 1 and key.samplesperpixel == 1:
        fetch = mapped(path, series.dataoffset, series.shape, dtype)
        return _with_channels(Stored(series.shape, dtype, fetch), series)
    count = _count(series)
    rows = mapped(path, series.dataoffset, (count, *key.shape), dtype)
    stored = _pictures(count, lambda i: (rows((slice(i, i + 1),))[0], key), key, series.shape)
    return _with_channels(stored, series)


def _with_channels(stored: Stored, series: Any) -> Stored:
    if stored.colors or "C" not in series.axes or len(stored.shape) != len(series.axes):
        return stored
    axis = series.axes.index("C")
    return replace(stored, colors=Colors(axis, stored.shape[axis], certain=False))


def _pages(pages: Sequence[Any], shape: Shape) -> Stored:
    if any(page is None for page in pages):
        raise ValueError("some of the pages that it declares are missing")
    for page in pages:
        end = np.add(page.dataoffsets, page.databytecounts).max()
        require_length(page.parent.filehandle.size, int(end))
    require_length(sum(page.nbytes for page in pages), math.prod(shape) * pages[0].dtype.itemsize)

    def read(number: int) -> tuple[Array, Any]:
        page = pages[number]
        with ExitStack() as cleanup:
            if (handle := page.parent.filehandle).closed:  # As the other files of an OME set are.
                handle.open()
                cleanup.callback(handle.close)
            if page.is_virtual:
                return page.asarray(), page.keyframe
            # By its own tags, where tifffile would go by those of the first.
            key, own = page.keyframe, page.aspage()
            if (own.shape, own.dtype) != (key.shape, key.dtype):
                raise ValueError(f"its page {number} differs from the first in shape or type")
            return own.asarray(), own

    paths = sorted({Path(page.parent.filehandle.path) for page in pages})
    return replace(_pictures(len(pages), read, pages[0].keyframe, shape), paths=tuple(paths))


def _pictures(
    count: int, read: Callable[[int], tuple[Array, Any]], key: Any, shape: Shape
) -> Stored:
    """``read`` gives a page's values and its tags, and ``key`` has those of the first."""
    split = next(i for i in range(len(shape) + 1) if math.prod(shape[:i]) == count)
    require_room(shape[split:], key.dtype.itemsize, "a page")
    numbers, frame, dtype = np.arange(count).reshape(shape[:split]), shape[split:], key.dtype
    # tifffile itself stores any three or four frames as the planes of a colour picture.
    samples = key.samplesperpixel > 1 and not (key.parent.is_shaped and key.axes[0] == "S")
    # A run in colour may begin with a black frame.
    grey = samples and all(_is_grey(*read(i)) for i in {0, count // 2, count - 1})
    if grey or _turn(key) > 4 or key.photometric == _PALETTE:
        first = _picture(*read(0), grey)
        frame, dtype = first.shape, first.dtype

    def fetch(index: Index) -> Array:
        wanted = numbers[index[:split]]
        parts = [_picture(*read(int(i)), grey).reshape(frame)[index[split:]] for i in wanted.flat]
        return np.stack(parts).reshape(wanted.shape + parts[0].shape)

    rgb = samples and not grey and key.photometric in (_RGB, _YCBCR) and len(frame) == 3
    colors = Colors(split + key.axes.index("S"), 3) if rgb else None
    return Stored((*shape[:split], *frame), dtype, fetch, colors=colors)


def _turn(page: Any) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _is_grey(values: Array, page: Any) -> bool:
    if page.photometric <= _BLACK_IS_ZERO:  # A second sample may be transparency.
        return page.samplesperpixel == 2 and any(page.extrasamples)
    return is_grey(np.moveaxis(values, page.axes.index("S"), -1))


def _picture(values: Array, page: Any, grey: bool) -> Array:
    """Upright, and with larger values for more light."""
    axes, turn = page.axes.replace("S", "") if grey else page.axes, _turn(page)
    if grey:
        colours = np.moveaxis(values, page.axes.index("S"), -1)
        values = only_grey(colours[..., : 1 if page.photometric <= _BLACK_IS_ZERO else 3])
    # ImageJ's palette is only how it shows the values. Some programs use 8 of an entry's 16 bits.
    if page.photometric == _PALETTE and not page.parent.is_imagej:
        shift = 8 * (page.bitspersample <= 8 and page.colormap.max() > 255)
        values = only_grey((page.colormap.T >> shift)[values.astype(int)])
        values = values.astype(np.uint8 if page.bitspersample <= 8 else np.uint16)
    elif page.photometric == _WHITE_IS_ZERO and values.dtype.kind in "bu":
        values = values ^ values.dtype.type(2**page.bitspersample - 1)
    rows, columns = axes.index("Y"), axes.index("X")
    flipped = (rows,) * (turn in (3, 4, 7, 8)) + (columns,) * (turn in (2, 3, 6, 7))
    return np.asarray(np.flip(values.swapaxes(rows, columns) if turn > 4 else values, flipped))
