"""Each format read in chunks, as a run reads it, against one call to its library."""

import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import fabio.cbfimage
import fabio.edfimage
import h5py
import hdf5plugin
import numpy as np
import scipy.io
import tifffile
from PIL import Image

import unsquare as us

from ..results import OURS, Figure, Row
from ..run import Run
from ..signals import label
from ..timing import once

_PARTS, _CHUNK = 4, 16


class Format(NamedTuple):
    suffix: str
    write: Callable[[Path, np.ndarray], object]
    read: Callable[[Path], np.ndarray]
    dtype: type = np.uint16

    def in_folder(self, files: int | None = None) -> "Format":
        """So many stacks, or else a file for each frame."""

        def write(folder: Path, y: np.ndarray) -> None:
            folder.mkdir()
            for number, part in enumerate(np.split(y, files) if files else y):
                self.write(folder / f"{number:06d}{self.suffix}", part)

        def read(folder: Path) -> np.ndarray:
            return np.stack([self.read(path) for path in sorted(folder.iterdir())])

        return Format("", write, read, self.dtype)


def write_hdf5(path: Path, y: np.ndarray, name: str = "entry/data/data", **filters: object) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset(name, data=y, chunks=(1, *y.shape[1:]) if filters else None, **filters)


def read_hdf5(path: Path, name: str = "entry/data/data") -> np.ndarray:
    with h5py.File(path) as file:
        return file[name][()]


def write_parts(path: Path, y: np.ndarray) -> Iterator[tuple[Path, np.ndarray]]:
    for number, part in enumerate(np.split(y, _PARTS), 1):
        write_hdf5(name := path.with_stem(f"part{number}"), part, **hdf5plugin.Bitshuffle())
        yield name, part


def write_eiger(path: Path, y: np.ndarray) -> None:
    with h5py.File(path, "w") as file:
        for number, (name, _) in enumerate(write_parts(path, y), 1):
            file[f"entry/data/data_{number:06d}"] = h5py.ExternalLink(name, "entry/data/data")


def read_eiger(path: Path) -> np.ndarray:
    with h5py.File(path) as file:
        return np.concatenate([part[()] for part in file["entry/data"].values()])


def write_virtual(path: Path, y: np.ndarray) -> None:
    layout = h5py.VirtualLayout(y.shape, y.dtype)
    for number, (name, part) in enumerate(write_parts(path, y)):
        rows = slice(number * len(part), (number + 1) * len(part))
        layout[rows] = h5py.VirtualSource(name, "entry/data/data", part.shape)
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("entry/data/data", layout)


def write_cxi(path: Path, y: np.ndarray) -> None:
    """With a motor's reading in a dataset of its own for each frame, as some beamlines log them."""
    write_hdf5(path, y, "entry_1/data_1/data", compression="lzf")
    with h5py.File(path, "a") as file:
        file.update({f"entry_1/log/motor_{number}": 0.5 for number in range(len(y))})


def write_edf(path: Path, y: np.ndarray) -> None:
    first, *others = y.reshape(-1, *y.shape[-2:])
    image = fabio.edfimage.EdfImage(first)
    for frame in others:
        image.append_frame(data=frame)
    image.write(path)


def read_edf(path: Path) -> np.ndarray:
    with fabio.edfimage.EdfImage().read(path) as image:
        return np.stack([frame.data for frame in image.frames()]).squeeze()


def picture(suffix: str, dtype: type) -> Format:
    def read(path: Path) -> np.ndarray:
        with Image.open(path) as image:
            return np.asarray(image)

    return Format(suffix, lambda path, y: Image.fromarray(y).save(path), read, dtype)


def tiff(suffix: str = ".tif", **options: object) -> Format:
    write = partial(tifffile.imwrite, photometric="minisblack", **options)
    return Format(suffix, write, partial(tifffile.imread, maxworkers=1))


NPY, EDF = Format(".npy", np.save, np.load), Format(".edf", write_edf, read_edf)
DEFLATED = tiff(compression="zlib", compressionargs={"level": 1})
CBF = Format(
    ".cbf",
    lambda path, y: fabio.cbfimage.CbfImage(y).write(path),
    lambda path: fabio.cbfimage.CbfImage().read(path).data,
    np.int32,
)
FORMATS = {
    "`.npy`": NPY,
    "HDF5": Format(".h5", write_hdf5, read_hdf5),
    "HDF5 with gzip": Format(".h5", partial(write_hdf5, compression=1), read_hdf5),
    "an Eiger run": Format(".h5", write_eiger, read_eiger),
    "a virtual dataset": Format(".h5", write_virtual, read_hdf5),
    "CXI with a log": Format(".cxi", write_cxi, partial(read_hdf5, name="entry_1/data_1/data")),
    "MATLAB v7": Format(
        ".mat",
        lambda path, y: scipy.io.savemat(path, {"y": y}),
        lambda path: scipy.io.loadmat(path)["y"],
    ),
    "TIFF": tiff(),
    "TIFF with deflate": DEFLATED,
    "OME-TIFF": tiff(".ome.tif", metadata={"axes": "TYX"}),
    "EDF": EDF,
    "a folder of two TIFF stacks with deflate": DEFLATED.in_folder(2),
    "a folder of TIFF": tiff().in_folder(),
    "a folder of PNG": picture(".png", np.uint16).in_folder(),
    "a folder of BMP": picture(".bmp", np.uint8).in_folder(),
    "a folder of CBF": CBF.in_folder(),
    "a folder of EDF": EDF.in_folder(),
    "a folder of `.npy`": NPY.in_folder(),
}
CSV = Format(
    ".csv", partial(np.savetxt, fmt="%g", delimiter=","), partial(np.loadtxt, delimiter=","), float
)


def rows(run: Run) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for count, side in [(_PARTS, 16)] if run.quick else [(400, 64), (_PARTS, 1024)]:
        y = rng.poisson(3, (count, side, side))
        for name, kind in FORMATS.items():
            yield row(run, f"{count} frames of {side}², {name}", kind, y)
    for shape in run.few([run.shape(20_000, 2), run.shape(512, 512)]):
        yield row(run, f"a table of {label(shape)}, CSV", CSV, rng.poisson(300, shape) / 8)


def in_chunks(path: Path) -> list[np.ndarray]:
    with ExitStack() as resources:
        stored = us.files.open_array(path, resources)
        stored = stored.pages or stored
        if len(stored.shape) < 3:
            return [stored.read()]
        firsts = range(0, stored.shape[0], _CHUNK)
        return [stored.read(np.s_[first : first + _CHUNK, :, :]) for first in firsts]


def row(run: Run, case: str, kind: Format, y: np.ndarray) -> Row:
    """The least of a few times, since `Run.race` would spend longer on each of so many rows."""
    with tempfile.TemporaryDirectory() as folder:
        kind.write(path := Path(folder, f"y{kind.suffix}"), y.astype(kind.dtype))
        calls = {OURS: partial(in_chunks, path), "library": partial(kind.read, path)}
        times = dict.fromkeys(calls, math.inf)
        for name, call in calls.items():
            if not np.array_equal(np.concatenate(call()).ravel(), y.ravel()):
                raise AssertionError(f"{case}: {name} does not read what was written")
        for name in [*calls] * (1 if run.quick else 3):
            times[name] = min(times[name], once(calls[name]))
    figures = [
        Figure("over the library", times[OURS] / times["library"]),
        Figure("seconds more", times[OURS] - times["library"], at_most=0.25),
    ]
    return Row(case, times[OURS], figures)
