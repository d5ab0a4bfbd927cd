"""How detectors mark the pixels that measure nothing."""

import numpy as np

from unsquare._arrays import Array, DType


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
