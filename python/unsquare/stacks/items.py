"""Finds the items in a stored array: which axes are a pattern's, and which mask each has."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare.files.stored import FileError, Index, Stored, blaming, boxes, require_room, sized

# Joining, transposing or mapping takes a second copy, so much is read in parts. Each may have to
# unpack the same compressed chunks again, so they are few.
_SLAB, _MOST_SLABS = 2**24, 16


@dataclass(frozen=True)
class Frames:
    """A stored array as a stack of frames."""

    stored: Stored
    stack_axes: Shape
    """The slowest first."""

    @property
    def counts(self) -> Shape:
        return tuple(self.stored.shape[axis] for axis in self.stack_axes)

    @property
    def shape(self) -> Shape:
        return tuple(n for i, n in enumerate(self.stored.shape) if i not in self.stack_axes)

    def read(self, *parts: slice) -> Array:
        """Slices of the stack axes, which come first in the result."""
        whole = (slice(None),) * (len(self.counts) - len(parts))
        spans = [range(n)[part] for n, part in zip(self.counts, parts + whole, strict=True)]
        shape, dtype = (*map(len, spans), *self.shape), self.stored.dtype.newbyteorder("=")
        slabs = min(math.prod(shape) * dtype.itemsize // _SLAB, _MOST_SLABS)
        if slabs < 2 or not spans:
            return self._read(*parts)
        with blaming(self.stored.label, "cannot be read: "):
            require_room(shape, dtype.itemsize)
        values, axis = np.empty(shape, dtype), int(np.argmax(shape[: len(spans)]))
        step = -(-shape[axis] // slabs)
        for first in range(0, shape[axis], step):
            rows = slice(first, first + step)
            cut = (span[rows] if i == axis else span for i, span in enumerate(spans))
            values[*(slice(None),) * axis, rows] = self._read(
                *(slice(s.start, s.stop) for s in cut)
            )
        return values

    def _read(self, *parts: slice) -> Array:
        chosen = dict(zip(self.stack_axes, parts, strict=False))
        index = tuple(chosen.get(axis, slice(None)) for axis in range(len(self.stored.shape)))
        return np.moveaxis(self.stored.read(index), self.stack_axes, range(len(self.stack_axes)))


def framings(stored: Stored, ndim: int, stack_axis: int | None) -> Iterator[Frames]:
    """The ways to see frames of ``ndim`` axes, the likelier first."""
    total = len(stored.shape)
    extra = total - ndim
    if extra <= 0:
        yield Frames(stored, ())
        return
    # MATLAB stores a vector as a row or a column.
    if stored.matlab and ndim == 1 and stored.shape[:-1] == (1,):
        yield Frames(stored, (0,))
    axis = (-1 if stored.matlab else 0) if stack_axis is None else stack_axis
    if not -total <= axis < total:
        raise FileError(f"{stored.label}: has {total} axes, so --stack-axis cannot be {axis}")
    axis %= total
    if axis >= ndim and (extra == 1 or stored.matlab or stack_axis is not None):
        # Axes after the frame's run as in MATLAB, the first fastest: H × W × L × B.
        yield Frames(stored, tuple(reversed(range(ndim, total))))
    others = [other for other in range(total) if other != axis]
    yield Frames(stored, (axis, *others[: extra - 1]))


def companion_framings(stored: Stored, ndim: int, stack_axis: int | None) -> list[Frames]:
    """Masks and the like may share the patterns' stack axis, or keep their format's own."""
    applies = stack_axis is not None and -len(stored.shape) <= stack_axis < len(stored.shape)
    shared = framings(stored, ndim, stack_axis) if applies else ()
    return [*shared, *framings(stored, ndim, None)]


class Items:
    """Frames in groups of ``n_masks``, each read as an array of ``item_shape``.

    A ``scan`` has positions in place of masks, and may be stored as a raster.
    """

    def __init__(
        self,
        frames: Frames,
        item_shape: Shape,
        n_masks: int,
        mask_slowest: bool,
        *,
        scan: bool = False,
    ) -> None:
        pages, by_mask = frames.stored.pages, 0 if mask_slowest else 1
        if pages and frames.stack_axes == (0, 1) and n_masks not in (1, frames.counts[by_mask]):
            frames = Frames(pages, (0,))  # A camera starts a new file wherever one is full.
        self.frames, self.item_shape = frames, item_shape
        self._n_masks, self._mask_slowest = n_masks, mask_slowest
        counts, masks = frames.counts, f"{n_masks} {'positions' if scan else 'masks'}"
        self.mask_axis: int | None = None
        if len(item_shape) == 1 and not frames.stored.matlab:
            self.batch: Shape = counts
        elif n_masks == 1 and math.prod(counts) == 1:
            self.batch = counts[:-1]
        elif len(counts) > 1 and counts[axis := 0 if mask_slowest else len(counts) - 1] == n_masks:
            self.mask_axis = axis
            self.batch = counts[:axis] + counts[axis + 1 :]
        elif n_masks == 1:
            self.batch = counts
        elif scan and math.prod(counts) == n_masks:
            self.batch = ()
        elif len(counts) > 1 and math.prod(counts[1:]) > 1:
            raise FileError(
                f"{frames.stored.label}: holds {sized(counts)} patterns, but there are {masks}; "
                "see --mask-slowest and --stack-axis"
            )
        elif math.prod(counts) % n_masks:
            raise FileError(
                f"{frames.stored.label}: holds {math.prod(counts)} patterns, "
                f"which is not a multiple of the {masks}"
            )
        else:
            self.batch = () if counts[0] == n_masks else (counts[0] // n_masks,)
        self.count = math.prod(self.batch)

    def read(self, span: range) -> Array:
        parts = [self._read_box(box) for box, _ in boxes(self.batch, span)]
        blocks = [np.ascontiguousarray(part).reshape(-1, *self.item_shape) for part in parts]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def _read_box(self, parts: Index) -> Array:
        """Those slices of the batch, with the masks after them."""
        if not parts:
            return self.frames.read()
        if self.mask_axis == 0:
            return np.moveaxis(self.frames.read(slice(None), *parts), 0, len(parts))
        if self.mask_axis is not None or self._n_masks == 1:
            return self.frames.read(*parts)
        first, stop = parts[0].start, parts[0].stop
        if self._mask_slowest:
            starts = range(0, self.count * self._n_masks, self.count)
            return np.stack([self.frames.read(slice(s + first, s + stop)) for s in starts], axis=1)
        return self.frames.read(slice(first * self._n_masks, stop * self._n_masks))
