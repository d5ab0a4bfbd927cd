"""Checks for the options that users pass in. Each error names the option."""

import math
import numbers
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from unsquare._arrays import Array, DType, Seed, Shape, working_dtype


def as_integer(value: object, name: str) -> int:
    """A positive one."""
    number = _unboxed(value)
    if not isinstance(number, int):
        raise TypeError(f"expected an integer as {name}, but got {value!r}")
    if number < 1:
        raise ValueError(f"expected a positive integer as {name}, but got {value}")
    if number >= 2**63:
        raise ValueError(f"expected {name} below 2**63, but got {value}")
    return number


def as_number(value: object, name: str) -> float:
    """One real number, whose range the caller checks."""
    number = _unboxed(value)
    if not isinstance(number, numbers.Real):
        raise TypeError(f"expected one real number as {name}, but got {value!r}")
    return float(number)


def as_level(value: object, name: str) -> float:
    """Any real number that can be compared with, infinity included."""
    if math.isnan(number := as_number(value, name)):
        raise ValueError(f"expected one real number as {name}, but got NaN")
    return number


def require_positive(value: object, name: str) -> float:
    if not 0 < (number := as_number(value, name)) < math.inf:
        raise ValueError(f"expected a positive, finite {name}, but got {value}")
    return number


def as_flag(value: object, name: str) -> bool:
    # Not bool(value), for which "no" is true.
    if not isinstance(flag := _unboxed(value), int) or flag not in (0, 1):
        raise TypeError(f"expected True or False as {name}, but got {value!r}")
    return bool(flag)


def require_choice(value: object, choices: Collection[str], name: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"expected a {name} among {list(choices)}, but got {value!r}")


def require_function(value: object, name: str) -> None:
    if value is not None and not callable(value):
        raise TypeError(f"expected a function as {name}, but got {value!r}")


def as_shape(shape: int | Sequence[int], name: str) -> Shape:
    sizes = np.atleast_1d(np.asarray(shape, dtype=object))
    if len(sizes) == 0:
        raise ValueError(f"expected one or more sizes as {name}, but got {shape}")
    return tuple(as_integer(size, f"a size in {name}") for size in sizes)


def as_precision(dtype: DTypeLike, *, real: bool) -> DType:
    """`working_dtype` for a user's ``dtype`` and ``real``."""
    try:
        kind = np.dtype(dtype).kind
    except (TypeError, ValueError, SyntaxError):
        kind = "V"
    if kind not in "biufc":
        raise TypeError(f"expected a type of numbers as dtype, but got {dtype!r}")
    return working_dtype(dtype, real=as_flag(real, "real"))


def as_generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"expected None, an integer of zero or more or a Generator as seed, but got {seed!r}"
        ) from None


def checked_weights(preprocess: Callable[[Array], Any], y: Array) -> Array:
    """What a user's function makes of y."""
    weights = np.asarray(preprocess(y))
    if weights.shape != y.shape or weights.dtype.kind not in "biuf":
        raise ValueError(
            f"expected preprocess to return real values of shape {y.shape}, "
            f"but got {weights.dtype} of shape {weights.shape}"
        )
    largest = np.abs(weights.astype(np.result_type(weights, 1.0))).max()
    if not largest < 1e10:
        raise ValueError(
            "expected preprocess to return finite values below 1e10; "
            "bound it where y is zero, as us.preprocess.floored() does"
        )
    if largest < 1e-10:
        raise ValueError("preprocess is zero for every measurement; it is given y / mean(y)")
    return weights


def _unboxed(value: object) -> Any:
    return value.item() if isinstance(value, np.generic | np.ndarray) and value.ndim == 0 else value
