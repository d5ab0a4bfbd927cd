"""How detectors mark the pixels that measure nothing."""

import math

import numpy as np

from unsquare._arrays import Array, DType

_LEAST_LEVELS = 15
"""No camera has fewer than four bits."""


def gap_value(dtype: DType) -> float:
    """What marks a gap in any array of that type."""
    return np.iinfo(dtype).max if dtype.kind in "iu" else np.nan


def least_mark(dtype: DType) -> float:
    """Values from here up are marks. In 32 unsigned bits, a bad pixel's −2 is just below a gap."""
    return gap_value(dtype) - (dtype.kind == "u" and dtype.itemsize >= 4)


def largest_marks(values: Array, saturation: float | None = None) -> Array | None:
    """Where an integer type has its largest value, unless the detector saturates there."""
    if values.dtype.kind not in "iu" or gap_value(values.dtype) == saturation:
        return None
    least = least_mark(values.dtype)
    return None if values.max() < least else np.asarray(values >= least)


def negative_marks(frames: Array, unknown: Array | None = None) -> Array | None:
    """For items × frames × pixels: the −1 and −2 with which counting detectors mark theirs.

    They are at the same pixels of every frame, and are the only negative values. What is left of
    noise once a dark frame is subtracted is neither. ``unknown`` values tell nothing.
    """
    if frames.dtype.kind not in "if" or frames.min() >= 0:
        return None
    known = np.isfinite(frames) if unknown is None else np.isfinite(frames) & ~unknown
    negative = (frames < 0) & known
    agreeing = np.where(negative.any(axis=1, keepdims=True), np.isin(frames, (-1, -2)), True)
    marks = negative & np.all(agreeing | ~known, axis=(1, 2), keepdims=True)
    return np.asarray(marks) if marks.any() else None


def clipping_level(y: Array) -> float:
    """The largest of a camera's levels if its values pile up there, or else infinity.

    y is flat. Hot pixels may be stuck at one level too, but nothing lies just under theirs.
    """
    top = float(np.fmax.reduce(y, initial=0))
    if not (_LEAST_LEVELS <= top < math.inf and top.is_integer()):
        return math.inf
    high = y[y >= top / 2]
    piled = np.count_nonzero(high == top)
    below = high[high < top]
    if piled > min(len(y) / 5, 2 * len(below)) or np.any(below % 1):
        return math.inf
    return top if piled > 8 + 3 * np.count_nonzero(below == below.max()) else math.inf
