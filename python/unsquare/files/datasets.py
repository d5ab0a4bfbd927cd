"""One HDF5 dataset. The library reads whatever it cannot find as zeros, so that is checked."""

import functools
import glob
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare._extras import require
from unsquare.data.gaps import gap_value, largest_marks
from unsquare.files.stored import Index, Stored, require_length, require_room, sized

_COMPLEX_PARTS = [("real", "imag"), ("re", "im"), ("r", "i")]
_MOST_UNWRITTEN = 2**28  # Or a few bytes could declare any array.
_MOST_NESTED = 8


def open_file(path: Path, resources: ExitStack) -> Any:
    require("hdf5plugin", "files")  # Registers the detectors' filters: bitshuffle, LZ4 and others.
    opened = functools.partial(require("h5py", "files").File, path, "r", rdcc_nbytes=2**25)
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


def holds_numbers(dataset: Any) -> bool:
    numbers = dataset.dtype.kind in "biufc" or dataset.dtype.names in _COMPLEX_PARTS
    # MATLAB stores text and objects as integers, and an empty array as its shape.
    marked = "MATLAB_empty" in dataset.attrs or "MATLAB_object_decode" in dataset.attrs
    disguised = marked or dataset.attrs.get("MATLAB_class") == b"char"
    return bool(numbers and (dataset.size or dataset.is_virtual) and not disguised)


def open_dataset(dataset: Any, *, matlab: bool = False, depth: int = 0) -> Stored:
    if not holds_numbers(dataset):
        raise ValueError("it is empty, or holds something other than numbers")
    if dataset.is_virtual:
        return _Virtual(dataset, depth).stored()
    matlab = matlab or "MATLAB_class" in dataset.attrs
    parts = dataset.dtype.names if dataset.dtype.names in _COMPLEX_PARTS else None
    dtype = np.result_type(dataset.dtype[0], np.complex64) if parts else dataset.dtype
    paths, unwritten = (Path(dataset.file.filename), *_raw_files(dataset)), _unwritten(dataset)
    if dataset.id.get_create_plist().get_nfilters():  # A compressed chunk is unpacked whole.
        require_room(dataset.chunks, dataset.dtype.itemsize, "a chunk")
    # A lone frame, such as a mask, is often written only where it is not zero.
    hollow = unwritten is not None and dataset.ndim > 2

    def fetch(index: Index) -> Array:
        index = index[::-1] if matlab else index
        values: Array = dataset[index]
        values = values[parts[0]] + 1j * values[parts[1]] if parts else values
        if hollow and unwritten is not None:
            chunks = zip(dataset.shape, index, dataset.chunks, strict=True)
            values[unwritten[np.ix_(*(np.arange(n)[i] // c for n, i, c in chunks))]] = gap_value(
                dtype
            )
        return values.T if matlab else values

    shape, live = dataset.shape[::-1] if matlab else dataset.shape, dataset.file.swmr_mode
    return Stored(shape, dtype, fetch, paths=paths, matlab=matlab, live=live, hollow=hollow)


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
    grid, count = -(-np.array(dataset.shape) // dataset.chunks), dataset.id.get_num_chunks()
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


class _Virtual:
    """Put together here, a source at a time. The library keeps every source open, gives zeros for
    those that it cannot open, and converts their marks for gaps into counts.
    """

    def __init__(self, dataset: Any, depth: int) -> None:
        if depth > _MOST_NESTED:
            raise ValueError("it is a virtual dataset whose sources lead back to itself")
        self._dataset, self._depth, self._shape = dataset, depth, dataset.shape
        self._own = Path(dataset.file.filename)
        self._sources = list(self._expanded())

    def stored(self) -> Stored:
        paths, live, bounds, mapped = {self._own: None}, False, [], 0
        dtype = self._dataset.dtype
        for source in self._sources:
            with ExitStack() as resources:
                dataset, stored, there, here = self._open(source, resources)
                if (unwritten := None if dataset.is_virtual else _unwritten(dataset)) is not None:
                    chunks = (np.unique(i // c) for i, c in zip(there, dataset.chunks, strict=True))
                    if unwritten[np.ix_(*chunks)].any():
                        raise ValueError(f"a part of its source {source[0]} was never written")
            paths |= dict.fromkeys(stored.paths)
            live, mapped = live or stored.live, mapped + math.prod(map(len, here))
            dtype = np.result_type(dtype[0], np.complex64) if dtype.names else dtype
            bounds.append([(i[0], i[-1]) for i in here])
        _require_most(self._dataset, mapped)
        fetch = functools.partial(self._fetch, np.array(bounds), dtype)
        return Stored(self._shape, dtype, fetch, paths=tuple(paths), live=live)

    def _expanded(self) -> Iterator[tuple[Path, str, Any, Any, int | None]]:
        """File, dataset, selections there and here, and the block if the names number those."""
        for vspace, file, inner, space in self._dataset.virtual_sources():
            blocks: Any = [None]
            if "%b" in (file + inner).replace("%%", ""):
                starts, steps, counts, _ = vspace.get_regular_hyperslab()
                axis = counts.index(require("h5py", "files").h5s.UNLIMITED)
                blocks = range(len(range(starts[axis], self._shape[axis], steps[axis])))
                # The library ends the series at its first missing file, though more follow.
                there = glob.glob(_filled(glob.escape(file), "[0-9]*"), root_dir=self._own.parent)  # noqa: PTH207
                blocks = range(max(len(blocks), len(there) * ("%b" in file)))
            for block in blocks:
                path = _locate(_filled(file, block), self._own, "HDF5_VDS_PREFIX")
                yield path, _filled(inner, block), space, vspace, block

    def _open(
        self, source: Any, resources: ExitStack
    ) -> tuple[Any, Stored, list[Array], list[Array]]:
        path, inner, space, vspace, block = source
        try:
            dataset = follow(open_file(path, resources), inner.encode(), resources)
            stored = open_dataset(dataset, depth=self._depth + 1)
        except (OSError, KeyError, RuntimeError, ValueError) as error:
            raise ValueError(f"in its source {path}:{inner}, {error}") from error
        there, here = _points(space, dataset.shape), _points(vspace, self._shape, block)
        held, needed = (math.prod(map(len, points)) for points in (there, here))
        if held != needed:
            raise ValueError(
                f"its source {path} holds {held:,} of the {needed:,} values mapped to it"
            )
        return dataset, stored, there, here

    def _fetch(self, bounds: Array, dtype: Any, index: Index) -> Array:
        first, stop = np.array(
            [part.indices(n)[:2] for part, n in zip(index, self._shape, strict=True)]
        ).T
        values = np.full(stop - first, dtype.kind != "b" and gap_value(dtype), dtype)
        for number in np.flatnonzero(
            np.all((bounds[..., 0] < stop) & (bounds[..., 1] >= first), axis=1)
        ):
            with ExitStack() as resources:
                _, stored, there, here = self._open(self._sources[number], resources)
                inside = [(i >= a) & (i < b) for i, a, b in zip(here, first, stop, strict=True)]
                if not all(kept.any() for kept in inside):
                    continue
                # Axes that are more than one point long usually match, and then a part will do.
                if [len(i) for i in there if len(i) > 1] == [len(i) for i in here if len(i) > 1]:
                    cuts = (kept for kept in inside if len(kept) > 1)
                    block = _gather(stored, [i[next(cuts)] if len(i) > 1 else i for i in there])
                else:
                    block = _gather(stored, there).reshape([*map(len, here)])[np.ix_(*inside)]
            places = [i[kept] - a for i, kept, a in zip(here, inside, first, strict=True)]
            values[_index(places)] = _converted(block, dtype).reshape([*map(len, places)])
        return values


def _filled(text: str, block: object) -> str:
    return "%".join(part.replace("%b", str(block)) for part in text.split("%%"))


def _points(space: Any, shape: Shape, block: int | None = None) -> list[Array]:
    """For each axis, the indices within ``shape`` that are selected, or those of one ``block``."""
    h5s = require("h5py", "files").h5s
    if space.get_select_type() == h5s.SEL_ALL:
        return [np.arange(n) for n in shape]
    if not space.is_regular_hyperslab():
        spans = np.moveaxis(space.get_select_hyper_blocklist(), -1, 0).astype(int)
        points = [
            np.unique(np.concatenate([np.arange(a, b + 1) for a, b in axis])) for axis in spans
        ]
        if math.prod(map(len, points)) != space.get_select_npoints():
            raise ValueError("it is a virtual dataset that maps a region which is no rectangle")
    else:
        points = []
        for n, start, step, count, size in zip(shape, *space.get_regular_hyperslab(), strict=True):
            blocks = np.arange(min(count, n)) if block is None or count != h5s.UNLIMITED else block
            points.append(np.add.outer(start + step * blocks, np.arange(min(size, n))).ravel())
    return [i[i < n] for i, n in zip(points, shape, strict=True)]


def _index(points: list[Array]) -> Any:
    """Slices where they will do, since those are much quicker."""
    whole = all(i[-1] - i[0] + 1 == len(i) for i in points)
    return tuple(slice(i[0], i[-1] + 1) for i in points) if whole else np.ix_(*points)


def _gather(stored: Stored, points: list[Array]) -> Array:
    box = stored.read(tuple(slice(i[0], i[-1] + 1) for i in points))
    return np.asarray(box[_index([i - i[0] for i in points])])


def _converted(block: Array, dtype: Any) -> Array:
    """A source's marks for gaps, and whole numbers that do not fit, become gaps of the new type."""
    values = block.astype(dtype, copy=False)
    if values.dtype != block.dtype and block.dtype.kind in "iu" and dtype.kind != "b":
        marks, lost = largest_marks(block), (values != block) & (dtype.kind in "iu")
        values[lost if marks is None else lost | marks] = gap_value(dtype)
    return values
