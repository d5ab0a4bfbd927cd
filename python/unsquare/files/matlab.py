"""MATLAB files, of three formats. The field ``data.y`` is named ``data/y``, as v7.3 stores it."""

import functools
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unsquare._arrays import Shape
from unsquare.files.hdf5 import open_hdf5
from unsquare.files.matlab5 import Variables
from unsquare.files.stored import Contents, Stored, in_memory, require_room


def open_matlab(path: Path, resources: ExitStack) -> Contents:
    import scipy.io

    file: Any = resources.enter_context(path.open("rb"))  # The stubs allow only names.
    generation = scipy.io.matlab.matfile_version(file)[0]
    if generation == 2:
        return open_hdf5(path, resources, matlab=True)
    if generation == 1:
        return Variables(file)

    def load_v4(name: str, shape: Shape) -> Stored:
        require_room(shape, 2 * 8)
        variable = scipy.io.loadmat(file, variable_names=[name])[name]
        values = variable.toarray() if hasattr(variable, "toarray") else variable
        doubles = values.astype(np.result_type(values, float), copy=False)
        return replace(in_memory(doubles), matlab=True)

    return {
        name: functools.partial(load_v4, name, shape)
        for name, shape, kind in scipy.io.whosmat(file)
        if kind != "char"
    }
