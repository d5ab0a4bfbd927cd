"""A folder or a glob of pictures, as one array."""

import glob
import itertools
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare._extras import require
from unsquare.files.stored import FileError, Index, Stored, listed, sized

PICTURES = (".tif", ".tiff", ".png")


def open_folder(place: Path, open_file: Callable[[Path, ExitStack], Stored]) -> Stored:
    """The files along a new first axis or, if their numbers of pages differ, all their pages."""
    pictures: dict[Path, Stored] = {}
    seen: set[Path] = set()
    paths = _pictures(place)
    for path in paths:
        if path.resolve() in seen:
            continue
        with ExitStack() as resources:
            pictures[path] = picture = open_file(path, resources)
        # Each file of an OME set opens as the whole set.
        seen |= {part.resolve() for part in picture.paths} - {path.resolve()}
        _require_alike(picture, pictures[paths[0]])

    def read(number: int, index: Index) -> Array:
        with ExitStack() as resources:
            picture = open_file(files[number], resources)
            if len(index) == len(picture.shape):
                return picture.read(index)
            return picture.read(index[1:])[np.newaxis]

    def joined(lengths: Sequence[int], shape: Shape) -> Stored:
        starts = np.array([0, *itertools.accumulate(lengths)])

        def fetch(index: Index) -> Array:
            first, stop, _ = index[0].indices(starts[-1])
            parts = []
            for number in np.flatnonzero((starts[:-1] < stop) & (starts[1:] > first)).tolist():
                pages = slice(max(first - starts[number], 0), stop - starts[number])
                parts.append(read(number, (pages, *index[1:])))
            return np.concatenate(parts)

        dtype = pictures[paths[0]].dtype.newbyteorder("=")
        sources = (*paths, *sorted(seen - {path.resolve() for path in paths}))
        return Stored((int(starts[-1]), *shape), dtype, fetch, str(place), paths=sources)

    files, shapes = list(pictures), [picture.shape for picture in pictures.values()]
    by_file = joined([1] * len(files), shapes[0])
    if {len(shape) for shape in shapes} - {2, 3}:
        return by_file
    by_page = joined([shape[0] if len(shape) == 3 else 1 for shape in shapes], shapes[0][-2:])
    if len(set(shapes)) > 1:
        return by_page
    return replace(by_file, pages=by_page) if len(shapes[0]) == 3 else by_file


def _require_alike(picture: Stored, first: Stored) -> None:
    """All but the number of pages must agree."""
    shapes = [one.shape[len(one.shape) == 3 :] for one in (picture, first)]
    types = [one.dtype.newbyteorder("=") for one in (picture, first)]
    if shapes[0] != shapes[1] or types[0] != types[1]:
        raise FileError(
            f"{picture.label}: is {sized(picture.shape)} of {types[0]}, "
            f"but {Path(first.label).name} is {sized(first.shape)} of {types[1]}"
        )


def _pictures(place: Path) -> list[Path]:
    """In natural order."""
    found = list(place.iterdir() if place.is_dir() else map(Path, glob.glob(str(place))))  # noqa: PTH207
    paths = [path for path in found if path.suffix.lower() in PICTURES and path.name[0] != "."]
    if not paths:
        cause = "holds no TIFF or PNG files" if found or place.is_dir() else "no such file"
        raise FileError(f"{place}: {cause}")
    if place.is_dir():
        _require_one_run(place, paths)
    natsort = require("natsort", "files")
    return list(natsort.natsorted(paths, alg=natsort.ns.PATH | natsort.ns.IGNORECASE))


def _require_one_run(folder: Path, paths: list[Path]) -> None:
    """A stray dark.tif or a missing frame would shift every later pattern to the wrong mask."""
    runs = {re.sub(r"\d+", "*", path.stem.lower()) + path.suffix.lower()[:4] for path in paths}
    if len(runs) > 1:
        raise FileError(
            f"{folder}: holds more than one numbered run ({listed(sorted(runs))}); "
            "choose with a glob, in quotes"
        )
    numbers = [re.findall(r"\d+", path.stem) for path in paths]
    if all(len(found) == 1 for found in numbers):
        run = np.sort([int(number) for (number,) in numbers])
        steps = np.diff(run)
        if not steps.all():
            raise FileError(f"{folder}: has two frames numbered {run[steps.argmin()]}")
        if len(uneven := np.flatnonzero(steps > steps.min(initial=2**62))) > 0:
            raise FileError(
                f"{folder}: has no frames between {run[uneven[0]]} and {run[uneven[0] + 1]}; "
                "if that is meant, choose the files with a glob, in quotes"
            )
