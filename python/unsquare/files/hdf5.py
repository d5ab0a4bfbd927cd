"""HDF5, and the formats built on it: NeXus, CXI and MATLAB v7.3."""

import functools
import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare._extras import require
from unsquare.files.stored import Contents, Index, Stored, require_room, sized

_COMPLEX_PARTS = [("real", "imag"), ("re", "im"), ("r", "i")]
# HDF5 reads what was never written as zeros, so a few bytes can declare any array.
_MOST_UNWRITTEN = 2**28
_MOST_NESTED = 8


def open_hdf5(path: Path, resources: ExitStack, *, matlab: bool = False) -> Contents:
    h5py = require("h5py", "files")
    require("hdf5plugin", "files")  # Registers the detectors' filters: bitshuffle, LZ4 and others.
    file = resources.enter_context(h5py.File(path, "r", rdcc_nbytes=2**25))
    links: list[str] = []
    file.visit_links(links.append)
    opener = functools.cache(lambda dataset: functools.partial(_dataset, dataset, matlab))

    class Datasets(Contents):
        def __missing__(self, name: str) -> Any:
            return opener(file[name])  # A path through a linked group, which is not visited.

    contents = Datasets()
    for name in links:
        target = file.get(name)
        if target is None:
            contents[name] = functools.partial(_broken_link, file.get(name, getlink=True))
        elif isinstance(target, h5py.Dataset) and _holds_numbers(target) and name[0] != "#":
            contents[name] = opener(target)
    return contents


def _holds_numbers(dataset: Any) -> bool:
    numbers = dataset.dtype.kind in "biufc" or dataset.dtype.names in _COMPLEX_PARTS
    # MATLAB stores text and objects as integers, and an empty array as its shape.
    marked = "MATLAB_empty" in dataset.attrs or "MATLAB_object_decode" in dataset.attrs
    disguised = marked or dataset.attrs.get("MATLAB_class") == b"char"
    return bool(numbers and dataset.size and not disguised)


def _broken_link(link: Any) -> Stored:
    raise ValueError(f"its link to {getattr(link, 'filename', link.path)} is broken")


def _dataset(dataset: Any, matlab: bool) -> Stored:
    if not hasattr(dataset, "shape"):
        raise ValueError(f"it is a group, which holds {', '.join(dataset)}")
    if not _holds_numbers(dataset):
        raise ValueError("it is empty, or holds something other than numbers")
    matlab = matlab or "MATLAB_class" in dataset.attrs
    parts = dataset.dtype.names if dataset.dtype.names in _COMPLEX_PARTS else None
    dtype = np.result_type(dataset.dtype[0], np.complex64) if parts else dataset.dtype
    written = _written(dataset)
    unwritten = dataset.size - written
    if not written or unwritten > max(written, _MOST_UNWRITTEN // dtype.itemsize):
        raise ValueError(
            f"it declares {sized(dataset.shape)} values, but only {written:,} were written"
        )
    if dataset.id.get_create_plist().get_nfilters():  # A compressed chunk is unpacked whole.
        require_room(dataset.chunks, dataset.dtype.itemsize, "a chunk")

    def fetch(index: Index) -> Array:
        values: Array = dataset[index[::-1]].T if matlab else dataset[index]
        return values[parts[0]] + 1j * values[parts[1]] if parts else values

    shape = dataset.shape[::-1] if matlab else dataset.shape
    return Stored(shape, dtype, fetch, paths=_files(dataset), matlab=matlab)


def _written(dataset: Any) -> int:
    if dataset.is_virtual:
        return sum(_span(source.vspace, dataset) for source in dataset.virtual_sources())
    if dataset.chunks:
        return int(dataset.id.get_num_chunks() * math.prod(dataset.chunks))
    return int(dataset.id.get_storage_size() // dataset.dtype.itemsize)


def _span(selection: Any, dataset: Any) -> int:
    try:
        return int(selection.get_select_npoints())
    except RuntimeError:  # An unlimited selection, whose extent HDF5 takes from its sources.
        return int(dataset.size)


def _files(dataset: Any, depth: int = 0) -> tuple[Path, ...]:
    """Every file that holds some of the values, through links and virtual datasets."""
    if depth > _MOST_NESTED:
        raise ValueError("it is a virtual dataset whose sources lead back to itself")
    own = Path(dataset.file.filename)
    paths = [own, *(Path(name) for name, _, _ in dataset.external or [])]
    sources = dataset.virtual_sources() if dataset.is_virtual else []
    for name, inner in sorted({(source.file_name, source.dset_name) for source in sources}):
        if "%" in name + inner:  # It stands for as many files as exist.
            paths += (
                sorted(own.parent.glob(Path(name).name.replace("%b", "*"))) if name != "." else []
            )
            continue
        # HDF5 tries these places, and silently gives the fill value if all fail.
        places = (
            [own] if name == "." else [own.parent / name, Path(name), own.parent / Path(name).name]
        )
        if not (found := [place for place in places if place.exists()]):
            raise ValueError(f"it is a virtual dataset whose source {name} is missing")
        with require("h5py", "files").File(found[0], "r") as file:
            if not hasattr(source := file.get(inner), "shape"):
                raise ValueError(
                    f"it is a virtual dataset whose source {found[0]}:{inner} is missing"
                )
            paths += [found[0], *_files(source, depth + 1)]
    return tuple(dict.fromkeys(paths))
