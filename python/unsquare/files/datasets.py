"""One HDF5 dataset. The library reads whatever it cannot find as zeros, so that is checked."""

import functools
import glob
import itertools
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from unsquare._arrays import Array, DType, Shape
from unsquare._extras import require
from unsquare._resources import require_memory
from unsquare.data.gaps import gap_value, largest_marks
from unsquare.errors import TooLargeError
from unsquare.files.selections import (
    as_index,
    blocks,
    overlap,
    part_of,
    points,
    selection,
)
from unsquare.files.stored import Fetch, Index, Stored, require_length, require_room, sized

_COMPLEX_PARTS = [("real", "imag"), ("re", "im"), ("r", "i")]
_MOST_UNWRITTEN = 2**28  # Or a few bytes could declare any array.
_MOST_NESTED = 8
_CACHE, _LARGEST_CACHE = 2**25, 2**29


def open_file(path: Path, resources: ExitStack) -> Any:
    require("hdf5plugin", "files")  # Registers the detectors' filters: bitshuffle, LZ4 and others.
    opened = functools.partial(require("h5py", "files").File, path, "r", rdcc_nbytes=_CACHE)
    try:
        return resources.enter_context(opened())
    except OSError as error:
        if "SWMR" not in str(error) and "already open for write" not in str(error):
            raise
        return resources.enter_context(opened(swmr=True))


def follow(group: Any, name: bytes, resources: ExitStack) -> Any:
    try:
        return group[name]
    except KeyError:
        # The library does not say why a link to another file failed, nor try it as SWMR.
        if isinstance(link := group.id.links.get_val(name), bytes):
            raise ValueError(f"its link to {os.fsdecode(link)} is broken") from None
        place = _locate(os.fsdecode(link[0]), Path(group.file.filename), "HDF5_EXT_PREFIX")
        return open_file(place, resources)[link[1]]


def _locate(name: str, owner: Path, variable: str) -> Path:
    """In the library's own order of search."""
    prefixes = os.environ.get(variable, "").replace("${ORIGIN}", str(owner.parent)).split(":")
    folders = [*map(Path, filter(None, prefixes)), owner.parent, Path(), owner.resolve().parent]
    absolute = Path(name).is_absolute()
    places = [Path(name)] * absolute + [
        f / (Path(name).name if absolute else name) for f in folders
    ]
    if (found := owner if name == "." else next(filter(Path.is_file, places), None)) is None:
        raise ValueError(f"its source {name} is missing")
    return found


def with_cache(dataset: Any) -> Any:
    """Opened anew, if its compressed chunks span more frames than the file's cache holds.

    Otherwise each would be unpacked again for every few frames that are read.
    """
    if dataset.ndim < 3 or not dataset.id.get_create_plist().get_nfilters():
        return dataset
    count = math.prod(_grid(dataset)[1:].tolist())
    size = count * math.prod(dataset.chunks) * dataset.dtype.itemsize
    if dataset.chunks[0] == 1 or not _CACHE < size <= _LARGEST_CACHE:
        return dataset
    with suppress(TooLargeError):
        require_memory(4 * size, "a cache")
        h5py, access = require("h5py", "files"), dataset.id.get_access_plist()
        # The library's hash rounds each axis up to a power of two, and rivals for a slot evict.
        access.set_chunk_cache(2**dataset.ndim * count + 1, size, 1)
        file, name = dataset.file, h5py.h5i.get_name(dataset.id)
        dataset.id.close()  # The first to open a dataset sets its cache.
        dataset = h5py.Dataset(h5py.h5d.open(file.id, name, access), readonly=True)
    return dataset


def _grid(dataset: Any) -> Array:
    """How many chunks lie along each axis."""
    return np.asarray(-(-np.array(dataset.shape) // dataset.chunks))


def holds_numbers(handle: Any) -> bool:
    """Of a dataset's ``id``, which answers several times as fast as the dataset does."""
    h5py, dtype, shape = require("h5py", "files"), handle.dtype, handle.shape
    if shape is None or not (dtype.kind in "biufc" or dtype.names in _COMPLEX_PARTS):
        return False
    # MATLAB stores text and objects as integers, and an empty array as its shape.
    has = functools.partial(h5py.h5a.exists, handle)
    text = has(b"MATLAB_class") and h5py.Dataset(handle).attrs["MATLAB_class"] == b"char"
    if text or has(b"MATLAB_empty") or has(b"MATLAB_object_decode"):
        return False
    return bool(all(shape) or h5py.Dataset(handle).is_virtual)


def open_dataset(dataset: Any, *, matlab: bool = False, depth: int = 0) -> Stored:
    if not holds_numbers(dataset.id):
        raise ValueError("it is empty, or holds something other than numbers")
    if dataset.is_virtual:
        return _Virtual(dataset, depth).stored
    matlab, dtype = matlab or "MATLAB_class" in dataset.attrs, _dtype(dataset)
    paths, unwritten = (Path(dataset.file.filename), *_raw_files(dataset)), _unwritten(dataset)
    if dataset.id.get_create_plist().get_nfilters():  # A compressed chunk is unpacked whole.
        require_room(dataset.chunks, dataset.dtype.itemsize, "a chunk")
    # A lone frame, such as a mask, is often written only where it is not zero.
    hollow = unwritten is not None and dataset.ndim > 2

    def fetch(index: Index) -> Array:
        index = index[::-1] if matlab else index
        values = _values(dataset, index)
        if hollow and unwritten is not None:
            axes = zip(dataset.shape, index, dataset.chunks, strict=True)
            chunks = np.ix_(*(np.arange(n)[part] // size for n, part, size in axes))
            values[unwritten[chunks]] = gap_value(dtype)
        return values.T if matlab else values

    shape, live = dataset.shape[::-1] if matlab else dataset.shape, dataset.file.swmr_mode
    return Stored(shape, dtype, fetch, paths=paths, matlab=matlab, live=live, hollow=hollow)


def _dtype(dataset: Any) -> DType:
    """The only compounds that hold numbers are complex."""
    dtype: DType = dataset.dtype
    return np.result_type(dtype[0], np.complex64) if dtype.names else dtype


def _values(dataset: Any, index: Index) -> Array:
    values, parts = np.asarray(dataset[index]), dataset.dtype.names
    return values[parts[0]] + 1j * values[parts[1]] if parts else values


def _require_most(dataset: Any, written: int) -> None:
    if not written or dataset.size - written > max(
        written, _MOST_UNWRITTEN // dataset.dtype.itemsize
    ):
        raise ValueError(
            f"it declares {sized(dataset.shape)} values, but only {written:,} were written"
        )


def _unwritten(dataset: Any) -> Array | None:
    """For each chunk, whether it is missing; None if none is."""
    if not dataset.chunks:
        _require_most(dataset, dataset.size * bool(dataset.id.get_storage_size()))
        return None
    grid, count = _grid(dataset), dataset.id.get_num_chunks()
    _require_most(dataset, count * math.prod(dataset.chunks))
    if count == math.prod(grid.tolist()) and not dataset.file.swmr_mode:
        return None
    # Under SWMR the library does not check the file's length.
    missing, length = np.ones(grid, bool), Path(dataset.file.filename).stat().st_size

    def note(chunk: Any) -> None:
        if np.all((place := np.floor_divide(chunk.chunk_offset, dataset.chunks)) < grid):
            missing[tuple(place)] = chunk.byte_offset + chunk.size > length

    dataset.id.chunk_iter(note)
    return missing if missing.any() else None


def _raw_files(dataset: Any) -> Iterator[Path]:
    left = dataset.nbytes
    for name, offset, size in dataset.external or []:
        path = Path(os.fsdecode(dataset.id.get_access_plist().get_efile_prefix()), name)
        if left > 0:
            require_length(path.stat().st_size, offset + min(size, left), f"its source {name}")
            yield path
        left -= size


@dataclass
class _Source:
    """A dataset that a virtual one draws on, as it was when that was opened."""

    path: Path
    name: str
    shape: Shape = ()
    nested: Stored | None = None

    @contextmanager
    def opened(self) -> Iterator[Any]:
        try:
            with ExitStack() as resources:
                yield follow(open_file(self.path, resources), self.name.encode(), resources)
        except (OSError, KeyError, RuntimeError, ValueError) as error:
            raise ValueError(f"in its source {self.path}:{self.name}, {error}") from error


class _Virtual:
    """Put together here, a source at a time. The library keeps every source open, gives zeros for
    those that it cannot open, and converts their marks for gaps into counts.
    """

    def __init__(self, dataset: Any, depth: int) -> None:
        if depth > _MOST_NESTED:
            raise ValueError("it is a virtual dataset whose sources lead back to itself")
        own, self._shape, self._dtype = Path(dataset.file.filename), dataset.shape, _dtype(dataset)
        paths, live, mapped, found = {own: None}, False, 0, []
        for (file, name), pairs in _mappings_by_source(dataset).items():
            source = _Source(_locate(file, own, "HDF5_VDS_PREFIX"), name)
            with source.opened() as target:
                stored = open_dataset(target, depth=depth + 1)
                source.shape, source.nested = target.shape, stored if target.is_virtual else None
                unwritten = None if target.is_virtual else _unwritten(target)
                for order, there, here in pairs:
                    places = points(here, self._shape)
                    mapped += _require_held(target, unwritten, points(there, source.shape), places)
                    if all(map(len, places)):
                        ends = [(axis[0], axis[-1]) for axis in places]
                        found.append((order, ends, (source, there, here)))
            paths |= dict.fromkeys(stored.paths)
            live |= stored.live
        _require_most(dataset, mapped)
        found.sort(key=itemgetter(0))  # Where mappings overlap, the later one holds.
        _, bounds, self._mappings = zip(*found, strict=True)
        self._lowest, self._highest = np.reshape(bounds, (len(found), len(self._shape), 2)).T
        self._fill = 0 if dataset.dtype.names else dataset.fillvalue
        marked, unmarked = (functools.partial(self._fetch, gaps=gaps) for gaps in (True, False))
        self.stored = Stored(
            self._shape, self._dtype, marked, paths=tuple(paths), live=live, unmarked=unmarked
        )

    def _fetch(self, index: Index, *, gaps: bool) -> Array:
        gaps = gaps and self._dtype.kind != "b"
        wanted = [range(n)[part] for n, part in zip(self._shape, index, strict=True)]
        blank = gap_value(self._dtype) if gaps else self._fill
        values = np.full([*map(len, wanted)], blank, self._dtype)
        touched = np.ones(len(self._mappings), bool)
        for span, lowest, highest in zip(wanted, self._lowest, self._highest, strict=True):
            touched &= (lowest < span.stop) & (highest >= span.start)
        needed = (self._mappings[number] for number in np.flatnonzero(touched))
        for source, mappings in itertools.groupby(needed, itemgetter(0)):
            with source.opened() as target:
                read: Fetch = functools.partial(_values, target)
                if source.nested and source.nested.unmarked:
                    read = source.nested.fetch if gaps else source.nested.unmarked
                for _, there, here in mappings:
                    axes = points(here, self._shape)
                    kept, places = overlap(axes, wanted)
                    if all(sizes := [*map(len, places)]):
                        block = part_of(read, points(there, source.shape), [*map(len, axes)], kept)
                        block = _converted(block, self._dtype) if gaps else block
                        values[as_index(places)] = block.reshape(sizes)
        return values


def _mappings_by_source(dataset: Any) -> dict[tuple[str, str], list[Any]]:
    """For each file and dataset: a mapping's number, and its selections there and here."""
    found, folder = defaultdict(list), Path(dataset.file.filename).parent
    for order, (here, file, name, there) in enumerate(dataset.virtual_sources()):
        if "%b" not in (file + name).replace("%%", ""):
            found[_filled(file), _filled(name)].append((order, selection(there), selection(here)))
            continue
        # The names number the blocks. The library ends them at the first missing file, though
        # more may follow.
        numbered = re.compile(_filled(re.escape(file), r"\d+"))
        similar = glob.glob(_filled(glob.escape(file), "*"), root_dir=folder)  # noqa: PTH207
        files = sum(bool(numbered.fullmatch(path)) for path in similar) if "%b" in file else 0
        for number, block in enumerate(blocks(here, dataset.shape, at_least=files)):
            names = _filled(file, str(number)), _filled(name, str(number))
            found[names].append((order, selection(there), block))
    return found


def _filled(text: str, block: str = "") -> str:
    return "%".join(part.replace("%b", block) for part in text.split("%%"))


def _require_held(
    source: Any, unwritten: Array | None, there: list[Array], here: list[Array]
) -> int:
    """How many values are mapped, once they are known to be in the source."""
    held, needed = math.prod(map(len, there)), math.prod(map(len, here))
    if held != needed:
        raise ValueError(f"it holds {held:,} of the {needed:,} values mapped to it")
    if unwritten is not None:
        chunks = (np.unique(axis // n) for axis, n in zip(there, source.chunks, strict=True))
        if unwritten[np.ix_(*chunks)].any():
            raise ValueError("a part of it was never written")
    return held


def _converted(block: Array, dtype: Any) -> Array:
    """A source's marks for gaps, and whole numbers that do not fit, become gaps of the new type."""
    values = block.astype(dtype, copy=False)
    if values.dtype != block.dtype and block.dtype.kind in "iu":
        marks, lost = largest_marks(block), (values != block) & (dtype.kind in "iu")
        values[lost if marks is None else lost | marks] = gap_value(dtype)
    return values
