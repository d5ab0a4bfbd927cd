"""Named arrays in one file, as ``simulate`` writes them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from unsquare._arrays import Array
from unsquare._extras import require
from unsquare.files.stored import FileError
from unsquare.output.safety import atomically, reserve


def write_container(path: Path, arrays: Mapping[str, Array]) -> None:
    suffix = path.suffix.lower()
    if suffix not in (".h5", ".hdf5", ".npz", *[".cxi"] * ("cxi_version" in arrays)):
        raise FileError(
            f"{path}: unknown output format; expected .h5, .hdf5, .npz or, for a scan, .cxi"
        )
    with atomically(path) as scratch:
        if suffix == ".npz":
            with scratch.open("wb") as archive:
                np.savez(archive, **arrays)  # type: ignore[arg-type]
            return
        reserve(scratch, sum(array.nbytes for array in arrays.values()) + 2**15)
        with require("h5py", "files").File(scratch, "w") as file:
            file.attrs.update(format="unsquare patterns", format_version=1)
            file.update(arrays)
