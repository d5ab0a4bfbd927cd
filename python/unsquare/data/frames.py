"""The frames of one scan. They stay where they lie, in their own type, and the core reads them."""

import copy
import math
from typing import Any, Self

import numpy as np

from unsquare._arrays import Array, DType
from unsquare._resources import require_memory
from unsquare.backends import cpu
from unsquare.data.gaps import clipping_level, gap_value, least_mark, negative_marks

_NATIVE = [np.dtype(code) for code in ("u1", "u2", "i2", "u4", "i4", "i8", "f4", "f8")]
_BLOCK = 2**18
_SAMPLED = 8


class Frames:
    """``valid`` and ``dark`` broadcast against y, which is K × h × w.

    A value from ``saturation`` up stands for that level, as a lower bound.
    """

    def __init__(
        self, y: Array, valid: Array | None, dark: Array | None, saturation: float, precision: DType
    ) -> None:
        self.precision, self.corrected, shape = precision, dark is not None, y.shape[1:]
        # In single precision, the last few values of 32 bits round to the largest.
        has_marks = y.dtype.kind in "iu" and gap_value(y.dtype) != saturation
        self._ceiling = float(least_mark(y.dtype)) if has_marks else math.inf
        sample = np.unique(np.linspace(0, len(y) - 1, _SAMPLED).astype(int))
        marks = negative_marks(y[sample].reshape(1, len(sample), -1))
        good = np.ones(shape, bool) if marks is None else ~marks[0].any(axis=0).reshape(shape)
        if valid is not None and _is_shared(valid):
            good, valid = good & valid[0], None
        if saturation == math.inf:
            values = y[sample][:, good]
            level = clipping_level(values[values < self._ceiling])
            saturation = (
                level if level < math.inf and _is_top(y, good, level, self._ceiling) else saturation
            )
        self._saturation = saturation
        self._own_dark = None
        if dark is not None and not _is_shared(dark):
            require_memory(y.size * precision.itemsize, "a background for each frame")
            self._own_dark, dark = np.require(dark, precision, ["C", "A"]), None
        if not (y.dtype in _NATIVE and y.flags.c_contiguous and y.flags.aligned):
            require_memory(y.size * precision.itemsize, "a contiguous copy of the frames")
        self._y = np.require(y, y.dtype if y.dtype in _NATIVE else precision, ["C", "A"])
        self._valid = None if valid is None else np.require(valid, bool, ["C", "A"])
        self._as_given = np.where(good, 0 if dark is None else dark[0], np.nan).astype(precision)
        self._dark = self._as_given
        self.dropped = np.zeros(0, np.int64)
        """The flat places of single values that have been left out, in order."""
        self._survey()

    def without(self, pixels: Array, values: Array) -> Self:
        """The frames as they were given, less those pixels of each and those flat places."""
        other = copy.copy(self)
        other._dark = np.where(pixels, np.nan, self._as_given).astype(self.precision)
        other.dropped = np.unique(values).astype(np.int64)
        other._survey()
        return other

    def subset(self, rows: Array) -> Self:
        """A copy of those frames, which are in order. It keeps the mean of all as its unit."""
        other, (frames, pixels) = copy.copy(self), np.divmod(self.dropped, self._dark.size)
        other._y = self._y[rows]
        other._valid, other._own_dark = (
            None if values is None else values[rows] for values in (self._valid, self._own_dark)
        )
        other.dropped = (np.searchsorted(rows, frames) * self._dark.size + pixels)[
            np.isin(frames, rows)
        ]
        other._survey(self.mean)
        return other

    def cropped(self, rows: slice, columns: slice) -> Self:
        """A copy of that part of each frame, with no single value dropped and the same unit."""
        other = copy.copy(self)
        for name in ("_y", "_valid", "_own_dark", "_dark", "_as_given"):
            if (values := getattr(self, name)) is not None:
                setattr(other, name, np.ascontiguousarray(values[..., rows, columns]))
        other.dropped = self.dropped[:0]
        other._survey(self.mean)
        return other

    def like(self, y: Array) -> Self:
        """Other frames with the same gaps and saturation. y is in units of the mean."""
        other, darks = copy.copy(self), 0 if self._own_dark is None else self._own_dark
        other._y = y * self.precision.type(self.mean) + np.nan_to_num(self._dark) + darks
        other._y[~(self._y < self._ceiling)] = np.nan
        other._ceiling = math.inf
        other._survey(self.mean)
        return other

    @property
    def dropped_pixels(self) -> Array:
        """Those that `without` has left out of every frame."""
        return np.asarray(np.isnan(self._dark) & ~np.isnan(self._as_given))

    def _survey(self, mean: float | None = None) -> None:
        """Each frame's count of values and their mean, and the mean pattern."""
        good, dark = np.isfinite(self._dark).ravel(), np.nan_to_num(self._dark).ravel()
        totals, self.counts = np.zeros((2, len(self._y)))
        pattern, seen, self.saturated_count = np.zeros(len(good)), np.zeros(len(good)), 0
        weights, step = good.astype(self.precision), max(1, _BLOCK // len(good))
        is_whole = self._valid is None and self._own_dark is None and not len(self.dropped)
        for first in range(0, len(self._y), step):
            rows = slice(first, first + step)
            raw = self._y[rows].reshape(-1, len(good))
            if (
                is_whole
                and raw.min() > -math.inf
                and raw.max() < min(self._ceiling, self._saturation)
            ):
                values = raw.astype(self.precision, copy=False)
                totals[rows] = np.einsum("ij,j", values, weights) - dark.sum(dtype=float)
                pattern += values.sum(axis=0) - len(raw) * dark
                self.counts[rows], seen = good.sum(), seen + len(raw) * good
            else:
                values = self.read(np.arange(len(self._y))[rows]).reshape(raw.shape)
                known = ~np.isnan(values)
                values[~known] = 0
                totals[rows], self.counts[rows] = values.sum(axis=1, dtype=float), known.sum(axis=1)
                pattern, seen = pattern + values.sum(axis=0), seen + known.sum(axis=0)
                self.saturated_count += int(np.count_nonzero(known & (raw >= self._saturation)))
        self.mean = mean or float(totals.sum() / max(self.counts.sum(), 1))
        unit = self.mean if self.has_light else 1
        self.levels = totals / np.maximum(self.counts, 1) / unit
        """Each frame's mean. It and all that follows are in units of the mean of all."""
        self.pattern = np.where(seen > 0, pattern / np.maximum(seen, 1) / unit, np.nan)
        self.pattern = self.pattern.reshape(self._dark.shape)

    @property
    def has_light(self) -> bool:
        return 0 < self.mean < math.inf

    def read(self, rows: Array, *, as_given: bool = False) -> Array:
        """A new array of those frames in the user's units, with NaN for gaps."""
        raw = self._y[rows]
        bounded = raw if self._saturation == math.inf else np.minimum(raw, self._saturation)
        with np.errstate(invalid="ignore", over="ignore"):
            dark = self._as_given if as_given else self._dark
            values = np.subtract(bounded, dark, dtype=self.precision)
            if self._own_dark is not None:
                values -= self._own_dark[rows]
        known = (raw < self._ceiling) & np.isfinite(values)
        values[~(known if self._valid is None else known & self._valid[rows])] = np.nan
        if len(self.dropped) and not as_given:
            frames, pixels = np.divmod(self.dropped, self._dark.size)
            for row in np.flatnonzero(np.isin(rows, frames)):
                values[row].flat[pixels[frames == rows[row]]] = np.nan
        return np.asarray(values)

    def saturated(self, rows: Array) -> Array | None:
        """Where the values of those frames are only bounds; None if no frame has any."""
        return np.asarray(self._y[rows] >= self._saturation) if self.saturated_count else None

    def sampled(self) -> Array:
        """The values of a few frames over their mean, with no gaps."""
        lit = np.flatnonzero(self.levels > 0)
        values = self.read(lit[:: -(-len(lit) // _SAMPLED)]).ravel() / self.mean
        return np.asarray(values[~np.isnan(values)])

    def recording(
        self,
        dropped: Array,
        background: float,
        poisson: tuple[float, float],
        flaws: Array | None,
        of_flaws: Array | None,
    ) -> Any:
        """The core's view. ``poisson`` is that loss's floor and lift, or zeros for amplitudes."""
        arrays = self._y, self._valid, dropped, self._dark, self._own_dark
        levels = self._ceiling, self._saturation
        return cpu.recording(*arrays, levels, 1 / self.mean, background, poisson, flaws, of_flaws)


def _is_top(y: Array, good: Array, level: float, ceiling: float) -> bool:
    """Whether no frame has a value above that level."""
    return not any(np.any((frame > level) & (frame < ceiling) & good) for frame in y)


def _is_shared(values: Array) -> bool:
    return len(values) == 1 or values.strides[0] == 0
