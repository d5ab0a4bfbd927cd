"""NumPy's ``.npy`` and ``.npz``. Object arrays, which are pickles, are never read."""

import functools
import math
import shutil
import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Literal

from numpy.lib import format as npy

from unsquare._arrays import Array, DType, Shape
from unsquare.files.stored import Contents, Fetch, Stored, mapped, require_length

_LARGEST_LOADED = 2**27


def open_npy(path: Path, resources: ExitStack) -> Contents:
    with path.open("rb") as file:
        shape, dtype, order = _header(file, path.stat().st_size)
        fetch = mapped(path, file.tell(), shape, dtype, order)
    return {"": lambda: Stored(shape, dtype, fetch)}


def open_npz(path: Path, resources: ExitStack) -> Contents:
    archive = resources.enter_context(zipfile.ZipFile(path))
    return {
        member.filename.removesuffix(".npy"): functools.partial(_member, archive, member, resources)
        for member in archive.infolist()
        if member.filename.endswith(".npy")
    }


def write_header(file: IO[bytes], shape: Shape, dtype: DType) -> None:
    """Begin a ``.npy`` file whose values the caller appends."""
    header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(file, header)


def _header(file: IO[bytes], length: int) -> tuple[Shape, DType, Literal["C", "F"]]:
    first_version = npy.read_magic(file) == (1, 0)
    read = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    shape, fortran, dtype = read(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, not numbers")
    require_length(length, file.tell() + math.prod(shape) * dtype.itemsize)
    return shape, dtype, "F" if fortran else "C"


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, resources: ExitStack) -> Stored:
    with archive.open(member) as file:
        shape, dtype, order = _header(file, member.file_size)
        offset = file.tell()

    @functools.cache
    def unpacked() -> Fetch:
        with archive.open(member) as file:
            if member.file_size <= _LARGEST_LOADED:
                array: Array = npy.read_array(file, allow_pickle=False)
                return array.__getitem__
            # A zip member has no random access.
            if member.file_size > shutil.disk_usage(tempfile.gettempdir()).free:
                raise ValueError(f"no room to unpack {member.file_size:,} bytes; set TMPDIR")
            copy = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(file, copy)
            copy.flush()
            return mapped(copy, offset, shape, dtype, order)

    return Stored(shape, dtype, lambda index: unpacked()(index))
