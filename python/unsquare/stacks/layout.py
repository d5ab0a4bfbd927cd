"""The options that say how to read a run's files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Layout:
    """What the numbers in the files mean, and how they are arranged."""

    amplitudes: bool = False
    """The patterns, a dark image and the saturation are |Ax|, and are squared."""
    stack_axis: int | None = None
    """By default the last in MATLAB files, and the first elsewhere."""
    color_axis: int | None = None
    """That of the stored patterns which holds colours; by default as a picture's file says."""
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
    plain: bool = False
    """Each pattern is a lone one, of a compact object behind no mask."""
    signal_shape: Sequence[int] | None = None
    """The shape of x under a matrix, whose columns are in row-major order."""
    precision: Literal["single", "double"] | None = None
    """By default, that of the masks or the matrix, and single for a scan."""
    transform: Literal["auto", "fftw"] | None = None
    """That of the `CodedDiffraction` which the masks make."""


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def refuse(options: object, names: Iterable[str], needed: str) -> None:
    """Those of the options must not have been given."""
    for name in sorted(names):
        if getattr(options, name):
            raise ValueError(f"{flag(name)} applies only to {needed}")
