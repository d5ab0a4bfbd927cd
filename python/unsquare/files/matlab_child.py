"""A script that reads one MATLAB file with SciPy, which a damaged file can crash.

Each request is a line of JSON. So is each answer, which an array's bytes may follow. Importing
unsquare would only slow the start.
"""

import functools
import json
import resource
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

_TYPES = {"double": "f8", "sparse": "f8", "single": "f4", "logical": "bool"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


@functools.cache
def _variables(path: str) -> dict[str, tuple[Any, str]]:
    found = []
    try:
        found = scipy.io.whosmat(path)
    except TypeError:  # An object, such as a string or a table, has no shape and stops whosmat.
        # SciPy 1.13 has this only under its private name.
        from scipy.io.matlab._mio5 import varmats_from_mat

        with Path(path).open("rb") as file:
            for _, part in varmats_from_mat(file):
                with suppress(TypeError):
                    found += scipy.io.whosmat(part)  # type: ignore[arg-type]
    return {
        name: (list(map(int, shape)), kind)
        for name, shape, kind in found
        if 0 not in shape and name != "__function_workspace__"
    }


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The arrays of numbers, at any depth of single structs."""
    if type(value) is not np.ndarray and not hasattr(value, "toarray"):
        return
    if value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _leaves(f"{name}/{field}", value[field].item())
    elif value.dtype.kind in "biufc" and 0 not in value.shape:
        yield name, value


@functools.lru_cache(maxsize=2)
def _load(path: str, variable: str, *, as_classes: bool = False) -> dict[str, Any]:
    loaded = scipy.io.loadmat(path, variable_names=[variable], mat_dtype=as_classes)
    return dict(_leaves(variable, loaded[variable]))


def _array(path: str, name: str) -> Any:
    """MATLAB stores whole doubles as small integers, whose largest value would read as a gap."""
    variable = name.partition("/")[0]
    values, kind = _load(path, variable)[name], _variables(path)[variable][1]
    sparse = hasattr(values, "toarray")
    if kind != "struct":
        _load.cache_clear()
    elif not sparse:  # mat_dtype drops imaginary parts, so it cannot serve for every field.
        return _load(path, variable, as_classes=True)[name] if values.dtype.kind in "iu" else values
    real = _TYPES.get(kind, "f8")
    dtype = np.result_type(real, np.complex64) if values.dtype.kind == "c" else real
    if not sparse:
        return values.astype(dtype, copy=False)
    values = values.tocsc()
    values.check_format()  # toarray trusts the indices.
    return values.astype(dtype).toarray(order="F")


def _answer(path: str, request: str, name: str = "") -> tuple[Any, Any]:
    if request == "variables":
        found = _variables(path).items()
        arrays = {name: (shape, _TYPES[kind]) for name, (shape, kind) in found if kind in _TYPES}
        structs = [name for name, (shape, kind) in found if (kind, {*shape}) == ("struct", {1})]
        return (arrays, structs), b""
    if request == "fields":
        return {key: (a.shape, a.dtype.str) for key, a in _load(path, name).items()}, b""
    array = _array(path, name)
    return (array.shape, array.dtype.str), array.ravel("F").view(np.uint8)


def _serve(path: str, memory: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # A lower limit is in force.
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    warnings.filterwarnings("error", ".*may be corrupt|Unreadable variable")
    for line in sys.stdin:
        try:
            answer, values = _answer(path, *json.loads(line))
            reply = {"answer": answer}
        except MemoryError:
            reply, values = {"error": "it declares more than fits in memory"}, b""
        except Exception as error:
            reply, values = {"error": f"it is truncated or damaged ({error})"}, b""
        sys.stdout.buffer.writelines([json.dumps(reply).encode(), b"\n", values])
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]))
