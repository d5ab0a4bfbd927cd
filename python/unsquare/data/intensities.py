"""Checks a user's intensities and hands them out a few items at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, batch_shape, numeric, real_numeric, with_mask
from unsquare._options import as_level
from unsquare.channels import Channel, Noiseless
from unsquare.data.frames import Frames
from unsquare.data.gaps import clipping_level, largest_marks, negative_marks
from unsquare.data.rows import Rows
from unsquare.operators import Operator


@dataclass(frozen=True)
class Block(Rows):
    """Items that can be solved, one in each row."""

    items: Array  # Their flat indices in the batch.
    y: Array  # In the user's units and type, with zero where not valid. Never written to.
    valid: Array | None  # None if all are.
    mean: Array  # E|z|² of each.
    saturated: Array | None  # Where y is only a lower bound.

    def without(self, dropped: Array | None, channel: Channel) -> "Block":
        """With those measurements not valid."""
        if dropped is None or not dropped.any():
            return self
        valid = ~dropped if self.valid is None else self.valid & ~dropped
        y = np.where(valid, self.y, 0)
        new = y.sum(axis=1, dtype=float) / np.count_nonzero(valid, axis=1)
        mean = np.where(new > 0, channel.mean_intensity(new), self.mean)
        saturated = None if self.saturated is None else self.saturated & valid
        return replace(self, y=y, valid=valid, mean=mean, saturated=saturated)

    @property
    def has_ordinary_units(self) -> bool:
        """Whether single precision holds each mean and its reciprocal."""
        return bool(self.mean.min() > 1e-30 and self.mean.max() < 1e30)

    def normalised(self, precision: np.dtype[np.floating]) -> Array:
        """A new array of y / E|z|², which any units survive."""
        out = np.empty(self.y.shape, precision)
        factor = (1 / self.mean)[:, np.newaxis].astype(
            precision if self.has_ordinary_units else float
        )
        np.multiply(self.y, factor, out=out, casting="same_kind")
        return out

    def expected(self, A: Operator, channel: Channel) -> Array:
        """A new array of E[|z|² | y] / E|z|², which is one where y is not valid."""
        m = self.normalised(A.real_dtype)
        if not isinstance(channel, Noiseless):
            for row, mean in enumerate(self.mean.tolist()):
                kept = slice(None) if self.valid is None else self.valid[row]
                y = self.y[row][kept].astype(np.float64)
                m[row][kept] = channel.expected_intensity(y, mean, real=A.is_real) / mean
        if self.valid is not None:
            m[~self.valid] = 1
        return m


class Intensities:
    """A batch of intensities. It is never copied or cast whole, so a memory map streams.

    What is read is (y − background) / exposure, wherever y is valid.
    """

    def __init__(
        self,
        A: Operator,
        y: ArrayLike,
        valid: ArrayLike | None,
        *,
        saturation: float | None = None,
        background: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> None:
        self._y, masked = with_mask(y, "y")
        if self._y.dtype.kind == "c":
            raise ValueError(f"expected real intensities |Ax|² as y, but got {self._y.dtype}")
        flat = self._y.shape == A.shape[:1]
        item_shape = A.shape[:1] if flat else A.measurement_shape
        if item_shape[0] == 1 and self._y.shape == item_shape[1:] != ():
            item_shape = item_shape[1:]  # A single pattern needs no axis of masks.
        self.batch = batch_shape(self._y, item_shape, "y", A.counted)
        self.count = math.prod(self.batch)
        self.unusable: dict[int, str] = {}

        self._valid = None if valid is None else _as_valid(valid, self._y.shape)
        if masked is not None:
            self._valid = ~masked if self._valid is None else ~masked & self._valid
        self._saturation = math.inf if saturation is None else as_level(saturation, "saturation")
        self._background = (
            None if background is None else _spread(background, self._y.shape, "background")
        )
        self._exposure, self._patterns = None, A.pattern_count
        if exposure is not None:
            self._exposure = _spread(exposure, (*self.batch, A.pattern_count), "exposure")
            if not np.all((self._exposure > 0) & np.isfinite(self._exposure)):
                raise ValueError("expected a positive, finite exposure for each pattern")

    def blocks(
        self, size: int, channel: Channel, along: int | None = None, *, finds_clipping: bool = False
    ) -> Iterator[Block]:
        """Yield the usable items, and note in `unusable` why the others are not.

        A block is that many items in order, or else all those ``along`` one axis of the batch.
        ``finds_clipping``, for blocks of one, looks for a saturation if none was stated.
        """
        order = np.arange(self.count)
        if along is not None:
            order, size = (
                np.moveaxis(order.reshape(self.batch), along, -1).ravel(),
                self.batch[along],
            )
        for first in range(0, self.count, size):
            block = self.read(order[first : first + size], channel, finds_clipping=finds_clipping)
            usable = (block.mean > 0) & np.isfinite(block.mean)
            for row in np.flatnonzero(~usable):
                self.unusable[int(block.items[row])] = _why_unusable(block, int(row))
            if usable.any():
                yield block if usable.all() else block.take(usable)
        self.require_some_usable()

    def frames(self, item: int, A: Operator) -> Frames:
        """One item of a scan, not copied. Its exposures are left to the model."""
        place, shape = np.unravel_index(item, self.batch), A.measurement_shape
        y, valid, dark = (
            None if values is None else values[place].reshape(shape)
            for values in (self._y, self._valid, self._background)
        )
        assert y is not None
        return Frames(y, valid, dark, self._saturation, A.real_dtype)

    def require_some_usable(self) -> None:
        if len(self.unusable) == self.count:
            raise ValueError(f"expected intensities with a positive mean, but {self.unusable[0]}")

    def exposures(self, items: Array) -> Array:
        if self._exposure is None:
            return np.ones((len(items), self._patterns))
        return self._rows(self._exposure, items)

    def read(self, items: Array, channel: Channel, *, finds_clipping: bool = False) -> Block:
        y = self._rows(self._y, items)
        tests = [] if self._valid is None else [self._rows(self._valid, items)]
        if (marks := largest_marks(y, self._saturation)) is not None:
            tests.append(~marks)
        if not y.min() >= 0 and (marks := self._negative_marks(y, tests)) is not None:
            tests.append(~marks)
        saturated, level = None, self._saturation
        if finds_clipping and level == math.inf:
            level = clipping_level(y[np.logical_and.reduce(tests)] if tests else y[0])
        if level < math.inf:
            if y.dtype.kind == "f":
                tests.append(np.isfinite(y))
            saturated = np.logical_and.reduce([y >= level, *tests])
            y = np.where(saturated, level, y)
        with np.errstate(invalid="ignore", over="ignore"):
            if self._background is not None:
                y = np.subtract(y, self._rows(self._background, items), dtype=np.float64)
            if self._exposure is not None:
                exposure = self.exposures(items)[:, :, np.newaxis]
                y = (y.reshape(*exposure.shape[:2], -1) / exposure).reshape(y.shape)
            totals = np.einsum("ij->i", y, dtype=np.float64, casting="same_kind")
        if not np.isfinite(totals).all():
            tests.append(np.isfinite(y))
        valid, counts = None, np.full(len(y), y.shape[1])
        if tests:
            valid = np.logical_and.reduce(tests)
            y = np.where(valid, y, 0)
            saturated = None if saturated is None else saturated & valid
            totals, counts = y.sum(axis=1, dtype=np.float64), np.count_nonzero(valid, axis=1)
        mean = np.where(counts > 0, channel.mean_intensity(totals / np.maximum(counts, 1)), 0)
        return Block(items, y, valid, mean, saturated)

    def _negative_marks(self, y: Array, tests: list[Array]) -> Array | None:
        frames = y.reshape(len(y), self._patterns, -1)
        unknown = ~np.logical_and.reduce(tests).reshape(frames.shape) if tests else None
        marks = negative_marks(frames, unknown)
        if marks is not None and self._patterns == 1:  # The other frames are then other items.
            ends = np.array([self._rows(self._y, np.array([i])) for i in (0, self.count - 1)])
            marks &= np.all((ends < 0) | ~np.isfinite(ends), axis=0)
        return None if marks is None or not marks.any() else marks.reshape(y.shape)

    def _rows(self, array: Array, items: Array) -> Array:
        if len(self.batch) > 1:
            return array[np.unravel_index(items, self.batch)].reshape(len(items), -1)
        stack = array if self.batch else array[np.newaxis]
        return stack[items[0] : items[-1] + 1].reshape(len(items), -1)


def _as_valid(valid: ArrayLike, shape: tuple[int, ...]) -> Array:
    array = numeric(valid, "valid")
    if array.dtype != bool and not np.all((array == 0) | (array == 1)):
        raise ValueError("expected valid to be boolean, with False for measurements to ignore")
    return _spread(array.astype(bool, copy=False), shape, "valid")


def _spread(values: ArrayLike, shape: tuple[int, ...], name: str) -> Array:
    array = real_numeric(values, name)
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(
            f"expected {name} to broadcast to {shape}, but got {array.shape}"
        ) from None


def _why_unusable(block: Block, row: int) -> str:
    if block.valid is not None and not block.valid[row].any():
        return "y has no valid, finite value"
    return f"the mean of y is {block.mean[row]:.3g}" if block.y[row].any() else "y is all zero"
