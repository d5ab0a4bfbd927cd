"""Checks and conversions for the arrays that users pass in."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None

_PIECE = 2**15
_TYPES: dict[tuple[bool, bool], DType] = {
    (True, True): np.dtype(np.float32),
    (True, False): np.dtype(np.complex64),
    (False, True): np.dtype(np.float64),
    (False, False): np.dtype(np.complex128),
}


def with_mask(values: object, name: str, *, empty: bool = False) -> tuple[Array, Array | None]:
    """``values`` as an array of numbers, not copied if it is one, and where it is masked."""
    try:
        # Only numpy.ma keeps the masks of the arrays in a list.
        given = np.ma.asanyarray(values) if isinstance(values, list | tuple) else values
        array = np.asarray(given)
    except ValueError as error:
        raise ValueError(f"{name} must be an array of one shape: {error}") from None
    if array.dtype.kind not in "biufc":
        found = type(values).__name__ if array.ndim == 0 else array.dtype
        raise ValueError(f"{name} must hold numbers, not {found}")
    if array.size == 0 and not empty:
        raise ValueError(f"{name} must not be empty, but has shape {array.shape}")
    if isinstance(given, np.ma.MaskedArray) and np.ma.is_masked(given):
        return array, np.asarray(given.mask)
    return array, None


def numeric(values: object, name: str, *, empty: bool = False) -> Array:
    """``values`` as an array of numbers, not copied if it is one."""
    array, mask = with_mask(values, name, empty=empty)
    if mask is not None:
        raise ValueError(f"{name} must have no masked values: fill them with .filled()")
    return array


def real_numeric(values: ArrayLike, name: str, *, empty: bool = False) -> Array:
    array = numeric(values, name, empty=empty)
    if array.dtype.kind == "c":
        raise ValueError(f"expected real {name}, but got {array.dtype}")
    return array


def require_finite(array: Array, name: str) -> None:
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite in {array.dtype}, but holds NaN or infinity")


def batch_shape(array: Array, item_shape: Shape, name: str, counted: str = "") -> Shape:
    """The leading axes of an array whose last ones must be ``item_shape``.

    ``counted`` is what the first of those counts.
    """
    if array.shape[-len(item_shape) :] != item_shape:
        hint = ""
        if array.shape[: len(item_shape)] == item_shape:
            hint = "; batch axes, such as colour, come first (see numpy.moveaxis)"
        elif counted and array.shape[1 - len(item_shape) :] == item_shape[1:] != ():
            hint = f"; there must be one pattern for each of the {item_shape[0]} {counted}"
        raise ValueError(
            f"expected {name} of shape {item_shape}, after any batch axes, "
            f"but got {array.shape}{hint}"
        )
    return array.shape[: -len(item_shape)]


def working_dtype(dtype: DTypeLike, *, real: bool) -> DType:
    """The real or complex type, single or double, that holds the precision of ``dtype``."""
    single = np.dtype(dtype).char in "?bBhHefF"
    return _TYPES[single, real]


def as_rows(array: Array, length: int, precision: DType) -> Array:
    """Contiguous rows of that length and precision, which are real if ``array`` is."""
    dtype = working_dtype(precision, real=array.dtype.kind != "c")
    rows = np.ascontiguousarray(array, dtype).reshape(-1, length)
    return rows if rows.flags.aligned else rows.copy()


def in_pieces(*arrays: Array) -> Iterator[list[Array]]:
    """Matching flat slices, whose temporaries stay in cache. C-contiguous arrays give views."""
    flat = [array.reshape(-1) for array in arrays]
    for first in range(0, len(flat[0]), _PIECE):
        yield [array[first : first + _PIECE] for array in flat]


def rescaled(rows: Array) -> tuple[Array, Array]:
    """Rows whose squares cannot overflow or vanish in double precision, and their divisors."""
    rows = rows.astype(np.result_type(rows, np.float64), copy=False)
    # A power of two, so that dividing rounds nothing.
    exponents = np.frexp(np.abs(rows).max(axis=-1, keepdims=True))[1]
    sizes = np.ldexp(1.0, np.clip(exponents, -1000, 1000))
    return (rows / sizes).astype(
        working_dtype(float, real=rows.dtype.kind != "c"), copy=False
    ), sizes


def standard_normal(rng: np.random.Generator, shape: Shape, dtype: DType) -> Array:
    """Real or complex Gaussian entries whose parts have variance one."""
    parts = 2 if dtype.kind == "c" else 1
    values: Array = rng.standard_normal(parts * math.prod(shape), working_dtype(dtype, real=True))
    return values.view(dtype).reshape(shape)


def clip(values: Array, least: float, most: float) -> Array:
    """``np.clip``, whose checks take longer than a pass over a small signal."""
    return np.minimum(np.maximum(values, least), most)
