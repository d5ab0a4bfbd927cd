"""Patterns in colour: each colour is an item, and those of one picture follow each other."""

import copy
from collections.abc import Callable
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


def _colors_last(stored: Stored) -> Stored:
    """Without any transparency."""
    assert stored.colors is not None
    axis, count = stored.colors.axis, stored.colors.count

    def fetch(index: Index) -> Array:
        *others, chosen = index
        wanted = *others[:axis], slice(*chosen.indices(count)[:2]), *others[axis:]
        return np.moveaxis(stored.read(wanted), axis, -1)

    shape = *stored.shape[:axis], *stored.shape[axis + 1 :], count
    return Stored(shape, stored.dtype, fetch, label=stored.label)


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
        def pictures(span: range) -> Array:
            return np.stack([source.read(span) for source in self._sources], axis=1)

        return _by_color(pictures, span, len(self._sources))


def _by_color(pictures: Callable[[range], Array], span: range, count: int) -> Array:
    """Those items, of pictures whose second axis has so many colours."""
    values = np.ascontiguousarray(pictures(range(span.start // count, -(-span.stop // count))))
    return values.reshape(-1, *values.shape[2:])[span.start % count :][: len(span)]


class Repeated:
    """One array for every item."""

    def __init__(self, values: Array) -> None:
        self._values = values

    def read(self, span: range) -> Array:
        return np.broadcast_to(self._values, (len(span), *self._values.shape))


class ColorItems(Items):
    """``first`` has the items of the first plane of ``stored``.

    The colours are read together, as a last axis of each frame, since a file packs them together.
    """

    def __init__(self, first: Items, stored: Stored) -> None:
        assert stored.colors is not None
        vars(self).update(vars(first))
        count = stored.colors.count
        self.first, self.batch, self.count = first, (*first.batch, count), first.count * count
        self._pictures = copy.copy(first)
        self._pictures.frames = Frames(_colors_last(stored), first.frames.stack_axes)
        self._pictures.item_shape = (*first.item_shape, count)

    def read(self, span: range) -> Array:
        return _by_color(lambda s: np.moveaxis(self._pictures.read(s), -1, 1), span, self.batch[-1])
