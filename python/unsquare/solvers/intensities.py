"""Checks a user's intensities and hands them out a few items at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, batch_shape, numeric
from unsquare.channels import Channel
from unsquare.operators import Operator


@dataclass(frozen=True)
class Block:
    """Items that can be solved, one in each row."""

    items: Array  # Their flat indices in the batch.
    y: Array  # In the user's units and type, with zero where not valid. Never written to.
    valid: Array | None  # None if all are.
    mean: Array  # E|z|² of each.

    def normalised(self, precision: np.dtype[np.floating]) -> Array:
        """A new array of y / E|z|², which any units survive."""
        out = np.empty(self.y.shape, precision)
        extreme = not np.all((self.mean > 1e-30) & (self.mean < 1e30))
        factor = (1 / self.mean)[:, np.newaxis].astype(np.float64 if extreme else precision)
        np.multiply(self.y, factor, out=out, casting="same_kind")
        return out


class Intensities:
    """A batch of intensities. It is never copied or cast whole, so a memory map streams."""

    def __init__(self, A: Operator, y: ArrayLike, valid: ArrayLike | None) -> None:
        self._y = numeric(y, "y")
        if self._y.dtype.kind == "c":
            raise ValueError(f"expected real intensities |Ax|² as y, but got {self._y.dtype}")
        flat = self._y.shape == A.shape[:1]
        self._item_shape = A.shape[:1] if flat else A.measurement_shape
        if self._item_shape[0] == 1 and self._y.shape == self._item_shape[1:] != ():
            self._item_shape = self._item_shape[1:]  # A single pattern needs no axis of masks.
        self.batch = batch_shape(self._y, self._item_shape, "y")
        self.count = math.prod(self.batch)
        self._valid = None if valid is None else _as_valid(valid, self._y.shape)
        self.unusable: dict[int, str] = {}

    def blocks(self, size: int, channel: Channel) -> Iterator[Block]:
        """Yield the usable items, and note in `unusable` why the others are not."""
        for first in range(0, self.count, size):
            items = np.arange(first, min(first + size, self.count))
            y, valid, totals = self._read(items)
            counts = (
                np.full(len(y), y.shape[1]) if valid is None else np.count_nonzero(valid, axis=1)
            )
            mean = np.broadcast_to(channel.mean_intensity(totals / np.maximum(counts, 1)), len(y))
            usable = (counts > 0) & (mean > 0) & np.isfinite(mean)
            for row in np.flatnonzero(~usable):
                self.unusable[first + int(row)] = _why_unusable(y[row], counts[row], mean[row])
            if usable.all():
                yield Block(items, y, valid, mean)
            elif usable.any():
                kept = None if valid is None else valid[usable]
                yield Block(items[usable], y[usable], kept, mean[usable])
        if len(self.unusable) == self.count:
            raise ValueError(f"expected intensities with a positive mean, but {self.unusable[0]}")

    def _read(self, items: Array) -> tuple[Array, Array | None, Array]:
        """The items' rows, which of their values count, and the sum of those."""
        y = self._rows(self._y, items)
        valid = None if self._valid is None else self._rows(self._valid, items)
        with np.errstate(invalid="ignore", over="ignore"):
            totals = np.einsum("ij->i", y, dtype=np.float64, casting="same_kind")
        # Detectors store their gaps as NaN or as the largest integer.
        sound = None
        if y.dtype.kind in "iu" and y.max() == np.iinfo(y.dtype).max:
            sound = y != np.iinfo(y.dtype).max
        elif not np.isfinite(totals).all():
            sound = np.isfinite(y)
        if sound is not None:
            valid = sound if valid is None else valid & sound
        if valid is None:
            return y, None, totals
        y = np.where(valid, y, 0)
        return y, valid, y.sum(axis=1, dtype=np.float64)

    def _rows(self, array: Array, items: Array) -> Array:
        if len(self.batch) > 1:
            return array[np.unravel_index(items, self.batch)].reshape(len(items), -1)
        stack = array if self.batch else array[np.newaxis]
        return stack[items[0] : items[-1] + 1].reshape(len(items), -1)


def _as_valid(valid: ArrayLike, shape: tuple[int, ...]) -> Array:
    array = numeric(valid, "valid")
    if array.dtype != bool and not np.all((array == 0) | (array == 1)):
        raise ValueError("expected valid to be boolean, with False for measurements to ignore")
    try:
        return np.broadcast_to(array.astype(bool, copy=False), shape)
    except ValueError:
        raise ValueError(
            f"expected valid to broadcast to the shape {shape} of y, but got {array.shape}"
        ) from None


def _why_unusable(y: Array, count: int, mean: float) -> str:
    if count == 0:
        return "y has no valid, finite value"
    return f"the mean of y is {mean:.3g}" if y.any() else "y is all zero"
