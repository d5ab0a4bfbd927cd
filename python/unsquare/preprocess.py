"""Pre-processing functions T for the spectral method, each of y / mean(y).

Equation numbers are those of Mondelli and Montanari, arXiv:1708.05932.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, real_numeric, working_dtype
from unsquare._options import as_flag, as_level, as_number

Preprocess = Callable[[Array], ArrayLike]


@dataclass(frozen=True)
class Rational:
    """T(y) = max((y₊ − 1) / (y₊ + offset), floor), with y₊ = max(y, 0)."""

    offset: float
    floor: float = -math.inf

    def __call__(self, y: ArrayLike) -> Array:
        positive = np.maximum(_intensities(y), 0.0)
        with np.errstate(divide="ignore", over="ignore"):
            weights: Array = np.maximum((positive - 1) / (positive + self.offset), self.floor)
        return weights


@dataclass(frozen=True)
class Subset:
    """T(y) = 1 if y > threshold, else 0."""

    threshold: float

    def __call__(self, y: ArrayLike) -> Array:
        y = _intensities(y)
        weights: Array = (y > self.threshold).astype(y.dtype)
        return weights


@dataclass(frozen=True)
class Trimming:
    """T(y) = y if y ≤ threshold, else 0."""

    threshold: float

    def __call__(self, y: ArrayLike) -> Array:
        y = _intensities(y)
        return np.where(y <= self.threshold, y, 0.0)


def optimal(
    delta: float | None = None, *, real: bool = False, floor: float = -math.inf
) -> Rational:
    """T*_δ(y) = (y₊ − 1) / (y₊ + √(δ/δ_u) − 1), equations (25) and (48).

    δ_u is 1, or ½ if ``real`` (the matrix and the signal both). The paper's experiments set
    ``delta`` just above δ_u whatever the number of measurements; the default is its 1.001 δ_u.
    """
    threshold = 0.5 if as_flag(real, "real") else 1.0
    ratio = 1.001 if delta is None else as_number(delta, "delta") / threshold
    if not 1 < ratio < math.inf:
        raise ValueError(f"expected a delta above the threshold {threshold}, but got {delta}")
    return Rational(math.sqrt(ratio) - 1, _as_floor(floor))


def positive_part(delta: float | None = None, *, real: bool = False) -> Rational:
    """max(T*_δ, 0), equation (138), whose data matrix has no negative eigenvalues."""
    return optimal(delta, real=real, floor=0.0)


def floored(delta: float | None = None, *, real: bool = False, floor: float = -40.0) -> Rational:
    """max(T*_δ, floor), equation (143). The defaults are the paper's for photographs."""
    return optimal(delta, real=real, floor=floor)


def inverse(*, floor: float = -40.0) -> Rational:
    """T*(y) = 1 − 1/y of Maillard et al., with a floor since it is unbounded at zero."""
    return Rational(0.0, _as_floor(floor))


def mild() -> Rational:
    """(y₊ − 1) / (y₊ + 0.1): nearly the overlap of T*, in far fewer passes. The default."""
    return Rational(0.1)


def subset(threshold: float = 2.0) -> Subset:
    """The indicator of y > threshold, equation (139)."""
    return Subset(as_level(threshold, "threshold"))


def trimming(threshold: float = 9.0) -> Trimming:
    """y, or zero above the threshold: the truncated spectral method, equation (140)."""
    return Trimming(as_level(threshold, "threshold"))


def plain() -> Trimming:
    """T(y) = y, as in Wirtinger flow."""
    return Trimming(math.inf)


def _as_floor(floor: float) -> float:
    if (floor := as_level(floor, "floor")) >= 1:
        raise ValueError(f"expected a floor below 1, which T never reaches, but got {floor}")
    return floor


def _intensities(y: ArrayLike) -> Array:
    values = real_numeric(y, "y", empty=True)
    return values.astype(working_dtype(values.dtype, real=True), copy=False)
