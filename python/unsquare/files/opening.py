"""From ``PATH``, ``PATH:NAME``, a folder or a glob to one stored array."""

import glob
import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, numeric
from unsquare._extras import require
from unsquare.files.hdf5 import open_hdf5
from unsquare.files.matlab import open_matlab
from unsquare.files.npy import open_npy, open_npz
from unsquare.files.png import open_png
from unsquare.files.stored import Contents, FileError, Stored, blaming, in_memory, paged, sized
from unsquare.files.text import open_csv
from unsquare.files.tiff import open_tiff

FileName: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = FileName | ArrayLike

READERS: dict[str, Callable[[Path, ExitStack], Contents]] = {
    ".npy": open_npy,
    ".npz": open_npz,
    **dict.fromkeys([".h5", ".hdf5", ".hdf", ".nxs", ".nx", ".cxi"], open_hdf5),
    ".mat": open_matlab,
    ".tif": open_tiff,
    ".tiff": open_tiff,
    ".png": open_png,
    **dict.fromkeys([".csv", ".tsv", ".txt"], open_csv),
}
PICTURES = (".tif", ".tiff", ".png")
_MOST_LISTED = 40


def read_array(source: FileName) -> Array:
    """The whole array in a file, a folder or a glob. MATLAB's axes keep MATLAB's order."""
    with ExitStack() as resources:
        return open_array(source, resources).read()


def open_array(source: Source, resources: ExitStack, role: str = "array") -> Stored:
    """Open until ``resources`` closes. Among several arrays, that named ``role`` is the default."""
    if not isinstance(source, str | os.PathLike):
        return replace(in_memory(numeric(source, role)), label=role)
    path, name = split_name(source)
    if not path.is_file():
        return _open_pictures(path)
    contents = _contents(path, resources)
    return _open(path, contents, name or _default_name(path, contents, role))


def open_sibling(source: Source, resources: ExitStack, role: str) -> Stored | None:
    """The array named ``role`` in the same file and group as ``source``, if there is one."""
    if not isinstance(source, str | os.PathLike):
        return None
    path, name = split_name(source)
    if not path.is_file():
        return None
    contents = _contents(path, resources)
    group = (name or _default_name(path, contents, "intensities")).rpartition("/")[0]
    found = [key for key in (f"{group}/{role}", role) if key in contents]
    return _open(path, contents, found[0]) if found else None


def split_name(source: FileName) -> tuple[Path, str]:
    """``PATH:NAME`` as its parts. Either may have colons of its own."""
    text = os.fspath(source)
    if not text:
        raise FileError("expected the name of a file, but got an empty one")
    for cut in [len(text), *(i for i in reversed(range(len(text))) if text[i] == ":")]:
        if (path := Path(text[:cut])).is_file():
            return path, text[cut + 1 :].lstrip("/")
    return Path(text), ""


def _contents(path: Path, resources: ExitStack) -> Contents:
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise FileError(f"{path}: unknown format; expected one of {', '.join(READERS)}")
    with blaming(path, "cannot be read: "):
        return reader(path, resources)


def _default_name(path: Path, contents: Contents, role: str) -> str:
    if role in contents:
        return role
    named = [name for name in contents if name.rpartition("/")[2] == role] or list(contents)
    # Links give one array several names.
    if len({id(contents[name]) for name in named}) == 1:
        return named[0]
    if not contents:
        raise FileError(f"{path}: holds no array of numbers")
    raise FileError(f"{path}: holds several arrays; give {path}:NAME with {_choices(contents)}")


def _choices(contents: Contents) -> str:
    names = sorted(contents, key=lambda name: not name.endswith("data"))
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return f"one of {', '.join(map(repr, names[:_MOST_LISTED]))}{more}"


def _open(path: Path, contents: Contents, name: str) -> Stored:
    try:
        opener = contents[name]
    except KeyError:
        advice = "leave the name out" if "" in contents else f"choose {_choices(contents)}"
        raise FileError(f"{path}: holds no array named {name!r}; {advice}") from None
    label = f"{path}:{name}" if len(contents) > 1 else str(path)
    with blaming(label, "cannot be read: "):
        stored = opener()
    if stored.dtype.kind not in "biufc":
        raise FileError(f"{label}: holds {stored.dtype}, not numbers")
    if 0 in stored.shape:
        raise FileError(f"{label}: is empty")
    return replace(
        stored, label=label, name=name, paths=tuple(dict.fromkeys([path, *stored.paths]))
    )


def _open_pictures(place: Path) -> Stored:
    """The files of a folder or a glob, in natural order along a new first axis."""
    paths = _pictures(place)
    layouts = []
    for path in paths:
        with ExitStack() as resources:
            picture = open_array(path, resources)
        layouts.append((picture.shape, picture.dtype.newbyteorder("=")))
        if layouts[-1] != layouts[0]:
            raise FileError(
                f"{path}: is {sized(picture.shape)} of {layouts[-1][1]}, "
                f"but {paths[0].name} is {sized(layouts[0][0])} of {layouts[0][1]}"
            )
    shape, dtype = layouts[0]
    fetch = paged(lambda page: read_array(paths[page]), (len(paths),))
    return Stored((len(paths), *shape), np.dtype(dtype), fetch, str(place), paths=tuple(paths))


def _pictures(place: Path) -> list[Path]:
    found = list(place.iterdir() if place.is_dir() else map(Path, glob.glob(str(place))))  # noqa: PTH207
    paths = [path for path in found if path.suffix.lower() in PICTURES and path.name[0] != "."]
    if not paths:
        cause = "holds no TIFF or PNG files" if found or place.is_dir() else "no such file"
        raise FileError(f"{place}: {cause}")
    # A stray dark.tif would shift every later pattern to the wrong mask.
    runs = sorted(
        {re.sub(r"\d+", "*", path.stem.lower()) + path.suffix.lower()[:4] for path in paths}
    )
    if place.is_dir() and len(runs) > 1:
        raise FileError(
            f"{place}: holds more than one numbered run ({', '.join(runs[:_MOST_LISTED])}); "
            "choose with a glob, in quotes"
        )
    numbers = [re.findall(r"\d+", path.stem) for path in paths]
    if place.is_dir() and all(len(found) == 1 for found in numbers):
        # So would a missing frame.
        run = np.sort([int(number) for (number,) in numbers])
        steps = np.diff(run)
        if len(uneven := np.flatnonzero(steps > steps.min(initial=2**62))) > 0:
            raise FileError(
                f"{place}: has no frames between {run[uneven[0]]} and {run[uneven[0] + 1]}; "
                "if that is meant, choose the files with a glob, in quotes"
            )
    natsort = require("natsort", "files")
    return list(natsort.natsorted(paths, alg=natsort.ns.PATH | natsort.ns.IGNORECASE))
