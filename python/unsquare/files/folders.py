"""A folder or a glob of files, as one array."""

import functools
import glob
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from unsquare.files.hdf5 import HDF5
from unsquare.files.joining import joined
from unsquare.files.numbering import in_order
from unsquare.files.stored import FileError, Stored, blaming

PICTURES = (".tif", ".tiff", ".png")
# The first of these that is there holds the frames. Those after it may be notes or results.
_KINDS = [PICTURES, (".cbf", ".edf"), (".bmp",), HDF5, (".npy",)]

OpenFile = Callable[[Path, bool, ExitStack], Stored]
"""open_file(path, whether to leave out the other files of its OME set, resources)"""


def open_folder(place: Path, open_file: OpenFile, resources: ExitStack) -> Stored:
    files = frames_in(place)
    if not files:
        cause = "holds no frames in a known format" if matches(place) or place.is_dir() else ""
        raise FileError(f"{place}: {cause or 'no such file'}")
    with blaming(place):
        names = [path.name if place.is_dir() else str(path) for path in files]
        files = [files[index] for index in in_order(names, complete=place.is_dir())]
    pictures = files[0].suffix.lower() in PICTURES
    files, alone = _sets(files, open_file, whole=place.is_dir()) if pictures else (files, False)

    def part(number: int, resources: ExitStack) -> Stored:
        stored = open_file(files[number], alone, resources)
        others = set() if pictures else {path.resolve() for path in stored.paths[1:]}
        if others and (twice := others & matched()):
            raise FileError(f"{files[number]}: repeats the frames of {min(twice).name}; name one")
        return stored

    matched = functools.cache(lambda: {path.resolve() for path in files})
    stored = joined(len(files), part, resources, stack=pictures)
    pages = stored.pages and replace(stored.pages, label=str(place))
    return replace(stored, label=str(place), pages=pages, members=() if pictures else tuple(files))


def matches(place: Path) -> list[Path]:
    if place.is_dir():
        return list(place.iterdir())
    # Brackets stand for themselves in a folder that exists, and wherever they match nothing else.
    folder = next(filter(Path.is_dir, place.parents), Path())
    pattern = str(place.relative_to(folder))
    found = (glob.glob(text, root_dir=folder) for text in (pattern, pattern.replace("[", "[[]")))  # noqa: PTH207
    return [folder / name for name in next(filter(None, found), [])]


def frames_in(place: Path, *more: Path) -> list[Path]:
    found = [path for path in (*matches(place), *more) if path.name[0] != "."]
    return next(filter(None, ([p for p in found if p.suffix.lower() in k] for k in _KINDS)), [])


def _sets(files: list[Path], open_file: OpenFile, *, whole: bool) -> tuple[list[Path], bool]:
    """Each file of an OME set opens as the whole set, unless a glob chooses among them."""
    unseen, firsts = {path.resolve() for path in files}, list[Path]()
    for path in (path for path in files if path.resolve() in unseen):
        held = set()
        with ExitStack() as resources, suppress(*[FileError][whole:]):
            held = {part.resolve() for part in open_file(path, False, resources).paths}
        if len(held) == 1 and not firsts and ".ome" not in path.name.lower():
            return files, False
        if not (whole or (held and held <= unseen)):
            return files, True
        firsts.append(path)
        unseen -= held
    return firsts, False
