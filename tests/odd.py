"""Arrays and options in every form that NumPy allows, and what a clear refusal is."""

import re
from fractions import Fraction
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

import unsquare as us

REAL_TYPES = ["?", "u1", "i1", ">u2", "i4", "u8", ">i8", "e", "f", ">f4", "d", ">f8", "g"]
COMPLEX_TYPES = ["F", ">c8", "D", ">c16", "G"]


def _backwards(array):
    return np.flip(np.flip(array).copy())


def _gapped(array):
    return np.stack([array, array], axis=-1, dtype=array.dtype)[..., 1]


def _unaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def _record_field(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def _broadcast(array):
    return np.broadcast_to(array[:1], array.shape) if array.ndim else array


def _read_only(array):
    return np.broadcast_to(array, array.shape)


LAYOUTS = [np.array, lambda a: np.array(a, order="F"), _backwards, _gapped, _unaligned]
LAYOUTS += [_record_field, _broadcast]
WRAPPERS = [np.asarray, _read_only, np.ma.asanyarray, np.ndarray.tolist]


@st.composite
def disguises(draw, array):
    """Roughly these values in some type, layout and container, and exactly those, plainly."""
    dtype = np.dtype(draw(st.sampled_from(REAL_TYPES + COMPLEX_TYPES * (array.dtype.kind == "c"))))
    values = array if dtype.kind == "c" else np.abs(array) if dtype.kind == "u" else array.real
    laid_out = np.asarray(draw(st.sampled_from(LAYOUTS))(np.asarray(values).astype(dtype)))
    plain = np.array(laid_out, complex if dtype.kind == "c" else float, order="C")
    return draw(st.sampled_from(WRAPPERS))(laid_out), plain


def equivalents(value):
    """Other ways to write an option."""
    if isinstance(value, bool):
        return [np.bool_(value), int(value)]
    if isinstance(value, int):
        return [np.uint8(value), np.int8(value), np.uint64(value)]
    if isinstance(value, float):
        return [np.float16(value), np.longdouble(value), np.array(value), Fraction(value)]
    if isinstance(value, tuple):
        return [list(value), np.array(value, np.uint8)]
    return [np.str_(value)] if isinstance(value, str) else []


def nonsense(value):
    """What must be refused in place of this array or option."""
    anywhere = ["text", {"a": 1}, [[1.5], [1, 2]]]
    if isinstance(value, np.ndarray):
        masked = np.ma.array(value, mask=True)
        spoilt = [value.astype(str), value.astype(object), np.zeros(value.shape, "m8[s]")]
        return [*anywhere, *spoilt, masked, [masked]]
    if isinstance(value, bool):
        return [*anywhere, "False", 2, np.ones(2, bool)]
    if isinstance(value, int):
        return [*anywhere, "3", 2.5, -1, np.nan]
    if isinstance(value, float):
        return [*anywhere, "0.5", 1j, np.nan, np.ones(2)]
    if isinstance(value, tuple):
        return [*anywhere, (), (0, *value[1:]), (-1, *value[1:]), (2.5, *value[1:]), [value]]
    return [*anywhere, 3, np.ones(2)]


def extremes(value):
    """What may be refused, and must otherwise give a finite answer."""
    if isinstance(value, np.ndarray):
        resized = [value[np.newaxis][:0], value[..., np.newaxis], value.T, value.ravel()[0]]
        return [*resized, value.ravel(), np.resize(value, value.size + 1), value * 0, -1.0 * value]
    if isinstance(value, float):
        return [0.0, -1.0, 1e-300, 1e300, np.inf, -np.inf]
    return [0, 1, 2**62, 10**30] if type(value) is int else []


def assert_clear(error, *names):
    """The library itself raised it, and it has one of these words, if any are given."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    source = Path(last.tb_frame.f_code.co_filename)
    line = source.read_text().splitlines()[last.tb_lineno - 1] if source.is_file() else ""
    if not (source.is_relative_to(Path(us.__file__).parent) and line.lstrip().startswith("raise")):
        raise AssertionError("this error is an accident, not a refusal") from error
    assert not names or re.search(rf"\b({'|'.join(names)})\b", str(error)), error
