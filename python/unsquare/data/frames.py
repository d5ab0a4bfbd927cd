"""The frames of one scan. They stay where they lie, in their own type, and the core reads them."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from unsquare._arrays import Array, DType
from unsquare._resources import require_memory
from unsquare.backends import cpu
from unsquare.data.gaps import least_mark, negative_marks

_NATIVE = [np.dtype(code) for code in ("u1", "u2", "i2", "u4", "i4", "i8", "f4", "f8")]
_BLOCK = 2**18
_SAMPLED = 8


class Frames:
    """``valid`` and ``dark`` broadcast against y, which is K × h × w. Saturated values are gaps."""

    def __init__(
        self, y: Array, valid: Array | None, dark: Array | None, saturation: float, precision: DType
    ) -> None:
        self.precision, self.corrected, shape = precision, dark is not None, y.shape[1:]
        # In single precision, the last few values of 32 bits round to the largest.
        self._ceiling = float(np.fmin(least_mark(y.dtype), saturation))
        sample = np.unique(np.linspace(0, len(y) - 1, _SAMPLED).astype(int))
        marks = negative_marks(y[sample].reshape(1, len(sample), -1))
        good = np.ones(shape, bool) if marks is None else ~marks[0].any(axis=0).reshape(shape)
        if valid is not None and _is_shared(valid):
            good, valid = good & valid[0], None
        if dark is not None and not _is_shared(dark):
            require_memory(2 * y.size * precision.itemsize, "the frames less their backgrounds")
            y = np.where(y < self._ceiling, np.subtract(y, dark, dtype=precision), np.nan)
            dark, self._ceiling = None, math.inf
        if not (y.dtype in _NATIVE and y.flags.c_contiguous and y.flags.aligned):
            require_memory(y.size * precision.itemsize, "a contiguous copy of the frames")
        self._y = np.require(y, y.dtype if y.dtype in _NATIVE else precision, ["C", "A"])
        self._valid = None if valid is None else np.require(valid, bool, ["C", "A"])
        self._dark = np.where(good, 0 if dark is None else dark[0], np.nan).astype(precision)
        self._survey()

    def _survey(self) -> None:
        """Each frame's count of values and their mean, and the mean pattern."""
        good, dark = np.isfinite(self._dark).ravel(), np.nan_to_num(self._dark).ravel()
        totals, self.counts = np.zeros((2, len(self._y)))
        pattern, seen = np.zeros((2, len(good)))
        weights, step = good.astype(self.precision), max(1, _BLOCK // len(good))
        for first in range(0, len(self._y), step):
            rows = slice(first, first + step)
            raw = self._y[rows].reshape(-1, len(good))
            plain = self._valid is None and raw.dtype.kind != "f" and raw.max() < self._ceiling
            if plain:
                values = raw.astype(self.precision)
                totals[rows] = np.einsum("ij,j", values, weights) - dark.sum(dtype=float)
                pattern += values.sum(axis=0) - len(raw) * dark
                self.counts[rows], seen = good.sum(), seen + len(raw) * good
            else:
                values = self.read(rows).reshape(raw.shape)
                known = ~np.isnan(values)
                values[~known] = 0
                totals[rows], self.counts[rows] = values.sum(axis=1, dtype=float), known.sum(axis=1)
                pattern, seen = pattern + values.sum(axis=0), seen + known.sum(axis=0)
        self.mean = float(totals.sum() / max(self.counts.sum(), 1))
        unit = self.mean if self.has_light else 1
        self.levels = totals / np.maximum(self.counts, 1) / unit
        """Each frame's mean. It and all that follows are in units of the mean of all."""
        self.pattern = np.where(seen > 0, pattern / np.maximum(seen, 1) / unit, np.nan)
        self.pattern = self.pattern.reshape(self._dark.shape)

    @property
    def has_light(self) -> bool:
        return 0 < self.mean < math.inf

    def read(self, rows: Any) -> Array:
        """A new array in the user's units, with NaN for gaps."""
        raw = self._y[rows]
        with np.errstate(invalid="ignore", over="ignore"):
            values = np.subtract(raw, self._dark, dtype=self.precision)
        known = (raw < self._ceiling) & np.isfinite(values)
        values[~(known if self._valid is None else known & self._valid[rows])] = np.nan
        return np.asarray(values)

    @cached_property
    def sampled(self) -> Array:
        """The values of a few frames, with no gaps."""
        lit = np.flatnonzero(self.levels > 0)
        values = self.read(lit[:: -(-len(lit) // _SAMPLED)]).ravel() / self.mean
        return np.asarray(values[~np.isnan(values)])

    def recording(self, background: float, floor: float = 0, lift: float = 0) -> Any:
        """For the core. A ``floor`` of zero asks for the amplitude loss, and else for Poisson's."""
        return cpu.recording(
            self._y, self._valid, self._dark, self._ceiling, 1 / self.mean, background, floor, lift
        )


def _is_shared(values: Array) -> bool:
    return len(values) == 1 or values.strides[0] == 0
