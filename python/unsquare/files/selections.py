"""The regions that an HDF5 virtual dataset maps, as indices along each axis."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare._extras import require
from unsquare.files.stored import Fetch

Selection: TypeAlias = list[Any] | None
"""For each axis a start, step, count and block size, or else the indices. None is everything."""


def selection(space: Any) -> Selection:
    """h5py visits each of its live objects whenever it closes a file, so none is kept."""
    if space.get_select_type() == require("h5py", "files").h5s.SEL_ALL:
        return None
    if space.is_regular_hyperslab():
        return list(zip(*space.get_regular_hyperslab(), strict=True))
    spans = np.moveaxis(space.get_select_hyper_blocklist(), -1, 0).astype(int)
    axes = [np.unique(np.concatenate([np.arange(a, b + 1) for a, b in axis])) for axis in spans]
    if math.prod(map(len, axes)) != space.get_select_npoints():
        raise ValueError("it is a virtual dataset that maps a region which is no rectangle")
    return axes


def blocks(space: Any, shape: Shape, at_least: int) -> Iterator[Selection]:
    """Each block of a selection that has no end along one axis."""
    axes = list(zip(*space.get_regular_hyperslab(), strict=True))
    endless = space.get_regular_hyperslab()[2].index(require("h5py", "files").h5s.UNLIMITED)
    start, step, _, size = axes[endless]
    for first in range(start, max(shape[endless], start + step * at_least), step):
        yield [*axes[:endless], (first, step, 1, size), *axes[endless + 1 :]]


def points(chosen: Selection, shape: Shape) -> list[Array]:
    """The indices that lie within ``shape``."""
    found = []
    for axis, n in zip(chosen or [(0, 1, 1, n) for n in shape], shape, strict=True):
        indices = _spelled_out(*axis, most=n) if isinstance(axis, tuple) else np.asarray(axis)
        found.append(indices[indices < n])
    return found


def _spelled_out(start: int, step: int, count: int, size: int, *, most: int) -> Array:
    """The count or the size may be unlimited."""
    firsts = start + step * np.arange(min(count, most))
    return np.add.outer(firsts, np.arange(min(size, most))).ravel()


def overlap(axes: list[Array], box: list[range]) -> tuple[list[slice], list[Array]]:
    """Which of the indices lie in the box, and where in it."""
    pairs = list(zip(axes, box, strict=True))
    kept = [slice(*axis.searchsorted([span.start, span.stop])) for axis, span in pairs]
    return kept, [axis[part] - span.start for (axis, span), part in zip(pairs, kept, strict=True)]


def as_index(axes: list[Array]) -> Any:
    """Slices where they will do, since those are much quicker."""
    whole = all(axis[-1] - axis[0] + 1 == len(axis) for axis in axes)
    return tuple(slice(axis[0], axis[-1] + 1) for axis in axes) if whole else np.ix_(*axes)


def part_of(read: Fetch, there: list[Array], sizes: list[int], kept: list[slice]) -> Array:
    """The values at ``there``, laid out as ``sizes`` and cut to ``kept``, reading little else."""
    lengths = [len(axis) for axis in there]
    if [n for n in lengths if n > 1] == [n for n in sizes if n > 1]:
        cuts = (part for part, n in zip(kept, sizes, strict=True) if n > 1)
        return _gather(read, [axis[next(cuts)] if len(axis) > 1 else axis for axis in there])
    # The axes differ, as when a run of frames is shown as a raster. Only row-major order is shared.
    box, first, last = _stretch([p.start for p in kept], [p.stop - 1 for p in kept], sizes)
    first_there, last_there = np.transpose(np.unravel_index([first, last], lengths))
    cover, begin, _ = _stretch(first_there, last_there, lengths)
    flat = _gather(read, [axis[span] for axis, span in zip(there, cover, strict=True)]).ravel()
    block = flat[first - begin : last + 1 - begin].reshape([*map(len, box)])
    pairs = zip(kept, box, strict=True)
    return block[
        tuple(slice(part.start - span.start, part.stop - span.start) for part, span in pairs)
    ]


def _stretch(
    first: Sequence[int], last: Sequence[int], sizes: list[int]
) -> tuple[list[range], int, int]:
    """The least box that holds both points and is one stretch in row-major order, and its ends."""
    box = list[range]()
    for a, b, n in zip(first, last, sizes, strict=True):
        box.append(range(n) if any(len(span) > 1 for span in box) else range(a, b + 1))
    begin, end = np.ravel_multi_index([(span[0], span[-1]) for span in box], sizes)
    return box, int(begin), int(end)


def _gather(read: Fetch, axes: list[Array]) -> Array:
    box = read(tuple(slice(axis[0], axis[-1] + 1) for axis in axes))
    return np.asarray(box[as_index([axis - axis[0] for axis in axes])])
