"""Several stored arrays as one."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare.files.stored import FileError, Index, Stored, sized

_MOST_HELD = 32

OpenPart = Callable[[int, ExitStack], Stored]


class _Reader:
    """Opening a file walks all its pages, so one stays open until its last has been read."""

    def __init__(self, part: OpenPart, lengths: list[int], resources: ExitStack) -> None:
        self._part, self._lengths, self._most = part, lengths, _MOST_HELD
        self._held: dict[int, tuple[Stored, ExitStack]] = {}
        resources.callback(self._close)

    def read(self, number: int, index: Index) -> Array:
        """A part of one frame takes the last slices alone."""
        one, opened = self._held.pop(number, None) or (None, ExitStack())
        with opened:
            one = one or self._part(number, opened)
            values = one.read(index := index[len(index) - len(one.shape) :])
            length = self._lengths[number]
            if length > 1 and index[0].indices(length)[1] < length and len(self._held) < self._most:
                self._held[number] = one, opened.pop_all()
        return values

    def _close(self) -> None:
        self._most = 0
        while self._held:
            self._held.popitem()[1][1].close()


def joined(count: int, part: OpenPart, resources: ExitStack, *, stack: bool) -> Stored:
    """The parts' frames in one run or, if they are alike and ``stack``, the parts along a new axis.

    A part is open only while it is being read, and little is kept of it.
    """
    lengths: list[int] = []
    paths: dict[Path, None] = {}
    first: Stored | None = None
    live = hollow = False
    for number in range(count):
        with ExitStack() as opened:
            one = part(number, opened)
        first = first or one
        if _kind(one) != _kind(first):
            raise FileError(f"{one.label}: is {_kind(one)}, but {first.label} is {_kind(first)}")
        lengths.append(one.shape[0] if _has_pages(one) else 1)
        paths |= dict.fromkeys(one.paths)
        live, hollow = live or one.live, hollow or one.hollow
    assert first is not None
    reader = _Reader(part, lengths, resources)

    def run(lengths: list[int], shape: Shape) -> Stored:
        starts = np.cumsum([0, *lengths])

        def fetch(index: Index) -> Array:
            begin, end, _ = index[0].indices(starts[-1])
            sizes = (len(range(n)[cut]) for n, cut in zip(shape, index[1:], strict=True))
            values = np.empty((end - begin, *sizes), first.dtype.newbyteorder("="))
            for number in range(starts.searchsorted(begin, "right") - 1, starts.searchsorted(end)):
                # Never beyond the length that it had, since a SWMR writer may have added to it.
                start = starts[number]
                low, high = max(begin, start), min(end, starts[number + 1])
                rows = values[low - begin : high - begin]
                block = reader.read(number, (slice(low - start, high - start), *index[1:]))
                rows[:] = block.reshape(rows.shape)
            return values

        whole = Stored((int(starts[-1]), *shape), first.dtype, fetch, paths=tuple(paths))
        moved = len(whole.shape) - len(first.shape)
        colors = first.colors and replace(first.colors, axis=first.colors.axis + moved)
        # Channels that were run together are mere frames.
        colors = colors if colors and colors.axis else None
        return replace(whole, colors=colors, live=live, hollow=hollow)

    frames = run(lengths, first.shape[_has_pages(first) :])
    if not stack or len(set(lengths)) > 1 or not _has_pages(first):
        return frames
    return replace(run([1] * count, first.shape), pages=frames if len(first.shape) == 3 else None)


def _has_pages(one: Stored) -> bool:
    return len(one.shape) > 2 + bool(one.colors and one.colors.certain)


def _kind(one: Stored) -> str:
    return f"{sized(one.shape[_has_pages(one) :])} of {one.dtype.newbyteorder('=')}"
