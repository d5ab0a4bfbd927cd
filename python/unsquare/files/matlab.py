"""MATLAB files: v4 to v7 through SciPy, and v7.3, which is HDF5."""

import functools
import math
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unsquare._arrays import Shape
from unsquare._resources import require_memory
from unsquare.files.hdf5 import open_hdf5
from unsquare.files.stored import Contents, Stored, in_memory, sized

_TYPES = {"double": "float64", "sparse": "float64", "single": "float32", "logical": "bool"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def open_matlab(path: Path, resources: ExitStack) -> Contents:
    import scipy.io

    file: Any = resources.enter_context(path.open("rb"))  # The stubs allow only names.
    if scipy.io.matlab.matfile_version(file)[0] == 2:
        return open_hdf5(path, resources, matlab=True)

    def load(name: str, shape: Shape, kind: str) -> Stored:
        dtype = np.dtype(_TYPES[kind])
        require_memory(2 * math.prod(shape) * dtype.itemsize, f"an array of {sized(shape)}")
        variable = scipy.io.loadmat(file, variable_names=[name])[name]
        values = variable.toarray() if hasattr(variable, "toarray") else variable
        # MATLAB stores whole doubles as small integers, whose largest value would read as a gap.
        # loadmat's own mat_dtype=True would drop imaginary parts.
        if values.dtype.kind != "c":
            values = values.astype(dtype, copy=False)
        return replace(in_memory(values), matlab=True)

    return {
        name: functools.partial(load, name, shape, kind)
        for name, shape, kind in scipy.io.whosmat(file)
        if kind in _TYPES
    }
