"""Patterns in colour: each colour is an item, and those of one picture follow each other."""

import copy
from dataclasses import replace
from typing import Protocol

import numpy as np

from unsquare._arrays import Array
from unsquare._options import as_number
from unsquare.files.stored import Colors, FileError, Index, Stored, sized
from unsquare.stacks.items import Frames, Items

# With more, a file's channels are likelier to be frames that a program has labelled so.
_MOST_CHANNELS = 4


class Source(Protocol):
    def read(self, span: range) -> Array: ...


def with_color_axis(stored: Stored, axis: object) -> Stored:
    """As the user or else an array beside it says, if either does."""
    if axis is None and (said := stored.sibling("color_axis")) is not None:
        axis = said.read().flat[0]
    if axis is None:
        return stored
    total = len(stored.shape)
    if (number := as_number(axis, "--color-axis")) not in range(-total, total) or total < 2:
        raise FileError(
            f"{stored.label}: is {sized(stored.shape)}, so --color-axis cannot be {axis}"
        )
    return replace(stored, colors=Colors(int(number) % total, stored.shape[int(number)]))


def planes(stored: Stored) -> list[Stored]:
    """An array for each colour."""
    assert stored.colors is not None
    axis = stored.colors.axis

    def plane(color: int) -> Stored:
        def fetch(index: Index) -> Array:
            index += (slice(None),) * (axis - len(index))
            return stored.read((*index[:axis], slice(color, color + 1), *index[axis:])).squeeze(
                axis
            )

        shape = stored.shape[:axis] + stored.shape[axis + 1 :]
        return replace(stored, shape=shape, fetch=fetch, colors=None, pages=None, unmarked=None)

    return [plane(color) for color in range(stored.colors.count)]


def may_be_colors(stored: Stored) -> bool:
    return stored.colors is not None and (
        stored.colors.certain or stored.colors.count <= _MOST_CHANNELS
    )


def channels_are_last(items: Items) -> bool:
    """Whether the channels of a file that was read as any other are its items' last axis."""
    frames = items.frames
    if frames.stored.colors is None or len(frames.counts) - len(items.batch) > 1 or not items.batch:
        return False
    axes = [axis for i, axis in enumerate(frames.stack_axes) if i != items.mask_axis]
    return axes[-1] == frames.stored.colors.axis and items.batch[-1] == frames.stored.colors.count


class Interleaved:
    """The items of several sources in turn."""

    def __init__(self, sources: list[Source]) -> None:
        self._sources = sources

    def read(self, span: range) -> Array:
        count = len(self._sources)
        pictures = range(span.start // count, -(-span.stop // count))
        values = np.stack([source.read(pictures) for source in self._sources], axis=1)
        return values.reshape(-1, *values.shape[2:])[span.start % count :][: len(span)]


class Repeated:
    """One array for every item."""

    def __init__(self, values: Array) -> None:
        self._values = values

    def read(self, span: range) -> Array:
        return np.broadcast_to(self._values, (len(span), *self._values.shape))


class ColorItems(Items):
    """``first`` has the items of the first of those planes."""

    def __init__(self, first: Items, planes: list[Stored]) -> None:
        vars(self).update(vars(first))
        self.first, self.batch, self.count = (
            first,
            (*first.batch, len(planes)),
            first.count * len(planes),
        )
        each = [copy.copy(first) for _ in planes]
        for items, plane in zip(each, planes, strict=True):
            items.frames = Frames(plane, first.frames.stack_axes)
        self._all = Interleaved([*each])

    def read(self, span: range) -> Array:
        return self._all.read(span)
