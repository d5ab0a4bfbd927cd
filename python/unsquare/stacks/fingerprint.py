"""Describes a run's inputs and settings in JSON, so that a change in them shows."""

import hashlib
import types
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from unsquare._arrays import Array, standard_normal
from unsquare.files.stored import Stored
from unsquare.operators import CodedDiffraction, Dense, Operator
from unsquare.operators.instrument import Instrument


def describe(value: object) -> Any:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.generic):
        return describe(value.item())
    if isinstance(value, np.dtype):
        return value.name
    if isinstance(value, np.ndarray):
        return {"shape": list(value.shape), "sha256": _digest(np.ascontiguousarray(value).data)}
    if isinstance(value, Mapping):
        return {str(name): describe(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [describe(part) for part in value]
    if isinstance(value, Stored):
        stamps = [(stat.st_size, stat.st_mtime_ns) for stat in (p.stat() for p in value.paths)]
        return {
            "array": value.name,
            "shape": list(value.shape),
            "stamp": _digest(str(stamps).encode()),
        }
    if isinstance(value, Operator):
        return describe(_entries(value))
    if isinstance(value, types.FunctionType):
        return {"function": value.__qualname__, "sha256": _digest(value.__code__.co_code)}
    public = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
    return {"type": type(value).__name__, **describe(public)}


def checksum(arrays: Mapping[str, Array]) -> int:
    total = 0
    for values in arrays.values():
        total = zlib.crc32(np.ascontiguousarray(values).data, total)
    return total


def _entries(A: Operator) -> object:
    if isinstance(A, CodedDiffraction):
        return A.masks
    if isinstance(A, Instrument):
        return A.arguments() | A.camera_marks
    if isinstance(A, Dense):
        return A.matrix
    return A.forward(standard_normal(np.random.default_rng(0), A.signal_shape, A.dtype), threads=1)


def _digest(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()
