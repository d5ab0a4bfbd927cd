"""HDF5, and the formats built on it: NeXus, CXI, Eiger's and MATLAB v7.3."""

import functools
import itertools
import os
import re
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unsquare._extras import require
from unsquare.files.datasets import follow, holds_numbers, open_dataset, open_file, with_cache
from unsquare.files.joining import joined
from unsquare.files.stored import Contents, Opener, Stored

HDF5 = (".h5", ".hdf5", ".hdf", ".nxs", ".nx", ".cxi")
_FRAMES = (b"entry/data/data", b"entry_1/data_1/data")  # Of NeXus and CXI.
_DATA = (b"data", b"intensities")
_EIGER_PART = re.compile(r"data_\d{6}")


def open_hdf5(path: Path, resources: ExitStack, *, matlab: bool = False) -> Contents:
    file = open_file(path, resources)
    links: list[bytes] = []
    file.id.links.visit(links.append)
    with suppress(Exception):  # A linked group is not visited, and may be broken.
        links += [name for name in _FRAMES if name not in links and name in file]

    def opener(name: str) -> Opener:
        return functools.partial(_array, file, name, resources, matlab)

    class Datasets(Contents):
        def __missing__(self, name: str) -> Opener:
            if name.encode(errors="surrogateescape") not in file:
                raise KeyError(name)
            return opener(name)  # A group, or a path through a linked one, which is not visited.

    contents, places, survey = Datasets(), dict[object, Opener](), _Survey(file)
    for link in links:
        name = link.decode(errors="surrogateescape")
        if _EIGER_PART.fullmatch(name.rpartition("/")[2]):
            group = name.rpartition("/")[0]
            contents[group] = places.setdefault(group, opener(group))
        elif name[0] != "#" and (place := survey.place(link)):
            contents[name] = places.setdefault(place, opener(name))  # Links give it several names.
    return contents


class _Survey:
    """A beamline's file has thousands of datasets, so little is asked of each."""

    def __init__(self, file: Any) -> None:
        self._h5py, self._file = require("h5py", "files"), file
        self._resolved = functools.cache(lambda name: Path(os.fsdecode(name)).resolve())
        self._sparse = set[bytes]()

    def place(self, link: bytes) -> object:
        """Where its numbers are, if it has any. What cannot be opened is in no other's way."""
        h5py, place, (group, _, name) = self._h5py, None, link.rpartition(b"/")
        if group in self._sparse:  # A group is visited before its members.
            return None
        with suppress(Exception), ExitStack() as resources:
            # The data may be what a broken link has lost, so no neighbour may stand in for it.
            kind = self._file.id.links.get_info(link).type
            place = link if kind == h5py.h5l.TYPE_EXTERNAL or name in _DATA else None
            if kind == h5py.h5l.TYPE_HARD:
                target = h5py.h5o.open(self._file.id, link)
            else:
                target = follow(self._file, link, resources).id
            if h5py.h5a.exists(target, b"MATLAB_sparse"):
                self._sparse.add(link)
                return link
            where = self._resolved(h5py.h5f.get_name(target)), h5py.h5o.get_info(target).addr
            return isinstance(target, h5py.h5d.DatasetID) and holds_numbers(target) and where
        return place


def _unit(dataset: Any) -> str:
    with suppress(Exception):  # A damaged attribute is in no array's way.
        unit = np.ravel(dataset.attrs["units"])[0]
        return unit.decode() if isinstance(unit, bytes) else str(unit)
    return ""


def _array(file: Any, name: str, resources: ExitStack, matlab: bool) -> Stored:
    target = follow(file, name.encode(errors="surrogateescape") or b"/", resources)
    if hasattr(target, "shape"):
        target = with_cache(target)
        return replace(open_dataset(target, matlab=matlab), unit=_unit(target))
    if "MATLAB_sparse" in target.attrs:
        raise ValueError("it is a sparse matrix; save it full, or with -v7")
    if not (parts := sorted(part for part in target if _EIGER_PART.fullmatch(str(part)))):
        raise ValueError(f"it is a group, which holds {', '.join(map(str, target))}")
    for before, after in itertools.pairwise(parts):
        if int(after[-6:]) != int(before[-6:]) + 1:
            raise ValueError(f"it has no frames between {before} and {after}")
    return joined(
        len(parts),
        lambda i, held: open_dataset(follow(target, parts[i].encode(), held)),
        resources,
        stack=False,
    )
