"""From ``PATH``, ``PATH:NAME``, a folder or a glob to one stored array."""

import itertools
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from numpy.typing import ArrayLike

from unsquare._arrays import Array, numeric
from unsquare.files.cxi import places
from unsquare.files.folders import matches, open_folder
from unsquare.files.hdf5 import HDF5, open_hdf5
from unsquare.files.matlab import open_matlab
from unsquare.files.npy import open_npy, open_npz
from unsquare.files.pictures import open_cbf, open_edf, open_picture
from unsquare.files.stored import Contents, FileError, Opener, Stored, blaming, in_memory, listed
from unsquare.files.text import open_csv
from unsquare.files.tiff import open_tiff

FileName: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = FileName | ArrayLike

READERS: dict[str, Callable[[Path, ExitStack], Contents]] = {
    ".npy": open_npy,
    ".npz": open_npz,
    **dict.fromkeys(HDF5, open_hdf5),
    ".mat": open_matlab,
    ".tif": open_tiff,
    ".tiff": open_tiff,
    ".png": open_picture,
    ".bmp": open_picture,
    ".cbf": open_cbf,
    ".edf": open_edf,
    **dict.fromkeys([".csv", ".tsv", ".txt"], open_csv),
}
_GREY = "masks", "matrix", "support", "probe"
# Where NeXus, Eiger and CXI files keep these.
_USUAL = {
    **dict.fromkeys(["intensities", "array"], ("entry/data/data", "entry/data", *places("data"))),
    "positions": places("translation"),
    "bad_pixels": (
        "entry/instrument/detector/pixel_mask",
        "entry/instrument/detector/detectorSpecific/pixel_mask",
        *places("bad_pixels"),
    ),
}


def read_array(source: FileName) -> Array:
    """The whole array in a file, a folder or a glob. MATLAB's axes keep MATLAB's order."""
    with ExitStack() as resources:
        return open_array(source, resources).read()


def open_array(source: Source, resources: ExitStack, role: str = "array") -> Stored:
    """Open until ``resources`` closes. Among several arrays, that named ``role`` is the default."""
    if not isinstance(source, str | os.PathLike):
        return replace(in_memory(numeric(source, role)), label=role)
    path, name = _split_name(source)
    name = name.replace(".", "/") if path.suffix.lower() == ".mat" else name

    def open_file(path: Path, alone: bool, resources: ExitStack) -> Stored:
        contents = _contents(path, resources, alone)
        return _open(path, contents, name or _default_name(path, contents, role), role)

    if path.is_file():
        return open_file(path, False, resources)
    return replace(open_folder(path, open_file, resources), name=name)


def _split_name(source: FileName) -> tuple[Path, str]:
    """``PATH:NAME`` as its parts. Either may have colons of its own."""
    text = os.fspath(source)
    if not text:
        raise FileError("expected the name of a file, but got an empty one")
    cuts = [len(text), *(i for i in reversed(range(1, len(text))) if text[i] == ":")]
    for there, cut in itertools.product((Path.is_file, matches), cuts):
        if there(path := Path(text[:cut])):
            return path, text[cut + 1 :].lstrip("/")
    return Path(text), ""


def _contents(path: Path, resources: ExitStack, alone: bool) -> Contents:
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise FileError(f"{path}: unknown format; expected one of {', '.join(READERS)}")
    with blaming(path, "cannot be read: "):
        return (
            open_tiff(path, resources, alone=alone)
            if reader is open_tiff
            else reader(path, resources)
        )


def _default_name(path: Path, contents: Contents, role: str) -> str:
    if found := [name for name in (role, "") if name in contents]:
        return found[0]
    named = [name for name in contents if name.rpartition("/")[2] == role]
    named = named or [name for name in _USUAL.get(role, ()) if name in contents][:1] or [*contents]
    # Links give one array several names.
    if len({id(contents[name]) for name in named}) == 1:
        return named[0]
    if not contents:
        raise FileError(f"{path}: holds no array of numbers")
    raise FileError(f"{path}: holds several arrays; give {path}:NAME with {_choices(contents)}")


def _choices(contents: Contents) -> str:
    names = sorted(contents, key=lambda name: not name.endswith("data"))
    return f"one of {listed([repr(name) for name in names])}"


def _find(path: Path, contents: Contents, name: str) -> Opener | None:
    with blaming(path, "cannot be read: "), suppress(KeyError):
        return contents[name]
    return None


def _open(path: Path, contents: Contents, name: str, role: str) -> Stored:
    if (opener := _find(path, contents, name)) is None:
        advice = "leave the name out" if "" in contents else f"choose {_choices(contents)}"
        advice = advice if contents else "it has no array of numbers"
        raise FileError(f"{path}: holds no array named {name!r}; {advice}")
    label = f"{path}:{name}" if name and len(contents) > 1 else str(path)
    with blaming(label, "cannot be read: "):
        stored = opener()
    if stored.dtype.kind not in "biufc":
        raise FileError(f"{label}: holds {stored.dtype}, not numbers")
    if 0 in stored.shape:
        raise FileError(f"{label}: is empty")
    if stored.colors and stored.colors.certain and role in _GREY:
        raise FileError(f"{label}: is in colour, but {role} must be grey")
    if stored.hollow and role != "intensities":
        raise FileError(f"{label}: declares frames that were never written")
    if stored.unmarked and role not in ("intensities", "dark", "flat", "array"):
        stored = replace(stored, fetch=stored.unmarked)  # Only a detector's frames have gaps.

    def sibling(role: str) -> Stored | None:
        found = [key for key in (f"{name.rpartition('/')[0]}/{role}", role) if key in contents]
        return _open(path, contents, found[0], role) if found else None

    paths = tuple(dict.fromkeys([path, *stored.paths]))
    pages = stored.pages and replace(stored.pages, label=label)
    return replace(stored, label=label, name=name, paths=paths, pages=pages, sibling=sibling)
