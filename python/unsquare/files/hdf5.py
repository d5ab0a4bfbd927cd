"""HDF5, and the formats built on it: NeXus, CXI, Eiger's and MATLAB v7.3."""

import functools
import re
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from unsquare._extras import require
from unsquare.files.datasets import follow, holds_numbers, open_dataset, open_file
from unsquare.files.joining import joined
from unsquare.files.numbering import in_order
from unsquare.files.stored import Contents, Opener, Stored

HDF5 = (".h5", ".hdf5", ".hdf", ".nxs", ".nx", ".cxi")
_EIGER_PART = re.compile(r"data_\d{6}")


def open_hdf5(path: Path, resources: ExitStack, *, matlab: bool = False) -> Contents:
    file = open_file(path, resources)
    links: list[bytes] = []
    file.id.links.visit(links.append)

    def opener(name: str) -> Opener:
        return functools.partial(_array, file, name, resources, matlab)

    class Datasets(Contents):
        def __missing__(self, name: str) -> Opener:
            if name.encode(errors="surrogateescape") not in file:
                raise KeyError(name)
            return opener(name)  # A group, or a path through a linked one, which is not visited.

    contents, places = Datasets(), dict[object, Opener]()
    for link in links:
        name = link.decode(errors="surrogateescape")
        if _EIGER_PART.fullmatch(name.rpartition("/")[2]):
            group = name.rpartition("/")[0]
            contents[group] = places.setdefault(group, opener(group))
        elif name[0] != "#" and (place := _place(file, link)):
            contents[name] = places.setdefault(place, opener(name))  # Links give it several names.
    return contents


def _place(file: Any, link: bytes) -> object:
    """Where its numbers are, if it has any. What cannot be opened is in no other's way."""
    h5py, place = require("h5py", "files"), None
    with suppress(Exception), ExitStack() as resources:
        # The data may be what a broken link has lost, so no neighbour may stand in for it.
        place = link if file.id.links.get_info(link).type == h5py.h5l.TYPE_EXTERNAL else None
        target = follow(file, link, resources)
        if "MATLAB_sparse" in target.parent.attrs or "MATLAB_sparse" in target.attrs:
            return "MATLAB_sparse" in target.attrs and link
        where = Path(target.file.filename).resolve(), h5py.h5o.get_info(target.id).addr
        return isinstance(target, h5py.Dataset) and holds_numbers(target) and where
    return place


def _array(file: Any, name: str, resources: ExitStack, matlab: bool) -> Stored:
    target = follow(file, name.encode(errors="surrogateescape") or b"/", resources)
    if hasattr(target, "shape"):
        return open_dataset(target, matlab=matlab)
    if "MATLAB_sparse" in target.attrs:
        raise ValueError("it is a sparse matrix; save it full, or with -v7")
    if not (parts := [part for part in target if _EIGER_PART.fullmatch(str(part))]):
        raise ValueError(f"it is a group, which holds {', '.join(map(str, target))}")
    parts = [parts[index] for index in in_order(parts, complete=True)]
    return joined(
        len(parts),
        lambda i, held: open_dataset(follow(target, parts[i].encode(), held)),
        stack=False,
    )
