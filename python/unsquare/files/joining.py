"""Several stored arrays as one."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare.files.stored import FileError, Index, Stored, sized


def joined(count: int, part: Callable[[int, ExitStack], Stored], *, stack: bool) -> Stored:
    """The parts' frames in one run or, if they are alike and ``stack``, the parts along a new axis.

    A part is open only while it is read, and little is kept of it.
    """
    lengths: list[int] = []
    paths: dict[Path, None] = {}
    first: Stored | None = None
    for number in range(count):
        with ExitStack() as resources:
            one = part(number, resources)
        first = first or one
        if _kind(one) != _kind(first):
            raise FileError(f"{one.label}: is {_kind(one)}, but {first.label} is {_kind(first)}")
        lengths.append(one.shape[0] if _has_pages(one) else 1)
        paths |= dict.fromkeys(one.paths)
        first = replace(first, live=first.live or one.live, hollow=first.hollow or one.hollow)
    assert first is not None

    def run(lengths: list[int], shape: Shape) -> Stored:
        starts = np.cumsum([0, *lengths])

        def fetch(index: Index) -> Array:
            begin, end, _ = index[0].indices(starts[-1])
            blocks = []
            for number in range(starts.searchsorted(begin, "right") - 1, starts.searchsorted(end)):
                # Never beyond the length that it had, since a SWMR writer may have added to it.
                rows = slice(
                    max(begin - starts[number], 0), min(end - starts[number], lengths[number])
                )
                with ExitStack() as resources:
                    one = part(number, resources)
                    whole = len(one.shape) == len(shape)
                    blocks.append(
                        one.read(index[1:])[None] if whole else one.read((rows, *index[1:]))
                    )
            return np.concatenate(blocks)

        whole = Stored((int(starts[-1]), *shape), first.dtype, fetch, paths=tuple(paths))
        moved = len(whole.shape) - len(first.shape)
        colors = first.colors and replace(first.colors, axis=first.colors.axis + moved)
        # Channels that were run together are mere frames.
        colors = colors if colors and colors.axis else None
        return replace(whole, colors=colors, live=first.live, hollow=first.hollow)

    frames = run(lengths, first.shape[_has_pages(first) :])
    if not stack or len(set(lengths)) > 1 or not _has_pages(first):
        return frames
    return replace(run([1] * count, first.shape), pages=frames if len(first.shape) == 3 else None)


def _has_pages(one: Stored) -> bool:
    return len(one.shape) > 2 + bool(one.colors and one.colors.certain)


def _kind(one: Stored) -> str:
    return f"{sized(one.shape[_has_pages(one) :])} of {one.dtype.newbyteorder('=')}"
