"""The options that say how to read a run's files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Layout:
    """What the numbers in the files mean, and how they are arranged."""

    amplitudes: bool = False
    """The patterns, a dark image and the saturation are |Ax|, and are squared."""
    stack_axis: int | None = None
    """By default the last in MATLAB files, and the first elsewhere."""
    mask_slowest: bool = False
    """The patterns hold every item's first mask, then every item's second."""
    phase_masks: bool = False
    """The masks are phases in radians."""
    grey_range: tuple[float, float] | None = None
    """The masks are an SLM's grey levels, and these two give phases of 0 and 2π."""
    ndim: int | None = None
    """The number of axes of x; by default a 2-D array is one mask."""
    padded: bool = False
    """The patterns are larger than the masks."""
    signal_shape: Sequence[int] | None = None
    """The shape of x under a matrix, whose columns are in row-major order."""
    precision: Literal["single", "double"] | None = None
    """By default, that of the masks or the matrix."""
    transform: Literal["auto", "fftw"] | None = None
    """That of the `CodedDiffraction` which the masks make."""
