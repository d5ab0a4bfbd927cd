"""The formats that results are written in. Each takes a chunk of items at a time."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from unsquare._arrays import Array, DType, Shape
from unsquare._extras import require
from unsquare.files.npy import write_header
from unsquare.files.stored import FileError, blaming, boxes, require_room, sized
from unsquare.output.figures import as_picture
from unsquare.output.kinds import Kind
from unsquare.output.safety import reserve

_MOST_PICTURED = 16

Fields = Mapping[str, Array]
"""Each field of a result, for a run of items."""


@dataclass(frozen=True)
class Results:
    """A stack's results, too large to hold at once. ``dtype`` has each field of one item."""

    kind: Kind
    batch: Shape
    dtype: DType
    chunks: Iterator[Fields]
    size: int
    """In bytes, with four for each character of a message, which covers HDF5's own records."""
    settings: Mapping[str, Any]
    inputs: Mapping[str, Any]
    shared: Mapping[str, Array]
    """The arrays that serve every item."""
    colors: int
    """If more than one, the batch's last axis holds the colours of a picture."""

    @property
    def x_shape(self) -> Shape:
        return self.batch + self.dtype["x"].shape


Writer = Callable[[Path, Results], None]


def choose_writer(path: Path, count: int, signal_shape: Shape) -> Writer:
    """Refuses now, before any work, what could not be written afterwards."""
    if path.suffix.lower() not in _WRITERS:
        raise FileError(f"{path}: unknown output format; expected one of {', '.join(_WRITERS)}")
    writer, library = _WRITERS[path.suffix.lower()]
    require(library, "files")
    if writer is _write_png and (len(signal_shape) != 2 or count > _MOST_PICTURED):
        raise FileError(
            f"{path}: a PNG holds up to {_MOST_PICTURED} 2-D images, not {count} of "
            f"{sized(signal_shape)}; write .h5, .npy or .tif"
        )
    return writer


def holds_verdicts(path: Path) -> bool:
    """Whether its format has more than x."""
    return _WRITERS[path.suffix.lower()][0] is _write_hdf5


def read_result(path: Path, kind: Kind) -> dict[str, Any] | None:
    """A result's verdicts, scores, ``settings`` and ``inputs``; or None if it is not in HDF5."""
    fields = ["converged", kind.score, "message"]
    if not holds_verdicts(path):
        return None
    with blaming(path, "cannot be read: "), require("h5py", "files").File(path, "r") as file:
        if file.attrs.get("format") != kind.format:
            raise ValueError(f"it is not a result of unsquare {kind.command}")
        if (version := file.attrs["format_version"]) > kind.format_version:
            raise ValueError(f"its format, version {version}, needs a newer unsquare")
        for name in ("settings", "inputs", *fields):
            require_room(file[name].shape, file[name].dtype.itemsize)
        found = {name: json.loads(file[name][()]) for name in ("settings", "inputs")}
        for name in fields:
            dataset = file[name].asstr() if file[name].dtype.kind == "O" else file[name]
            found[name] = np.ravel(dataset[()])
        return found


def _write_hdf5(path: Path, results: Results) -> None:
    from unsquare import __version__

    h5py, kind = require("h5py", "files"), results.kind
    texts = {"settings": json.dumps(results.settings), "inputs": json.dumps(results.inputs)}
    reserve(path, results.size + sum(map(len, texts.values())) + 2**15)
    with h5py.File(path, "w") as file:
        file.attrs.update(format=kind.format, format_version=kind.format_version)
        file.attrs.update(kind.attributes, version=__version__)
        if (centered := results.settings["centered"]) is not None:
            file.attrs["centered"] = centered
        if results.colors > 1:
            file.attrs["color_axis"] = len(results.batch) - 1
        file.update({**texts, **results.shared})
        datasets = {}
        for name in results.dtype.names or ():
            field = results.dtype[name]
            entry = h5py.string_dtype() if field.hasobject else field.base
            datasets[name] = file.create_dataset(name, results.batch + field.shape, entry)
        first = 0
        for chunk in results.chunks:
            span = range(first, first := first + len(chunk["x"]))
            for box, rows in boxes(results.batch, span):
                sizes = [part.stop - part.start for part in box]
                for name, dataset in datasets.items():
                    values = chunk[name][rows].astype(dataset.dtype, copy=False)
                    dataset[box] = values.reshape((*sizes, *values.shape[1:]))


def _append_x(file: IO[bytes], results: Results) -> None:
    for chunk in results.chunks:
        file.write(np.ascontiguousarray(chunk["x"]).data)


def _write_npy(path: Path, results: Results) -> None:
    with path.open("wb") as file:
        write_header(file, results.x_shape, results.dtype["x"].base)
        _append_x(file, results)


def _write_tiff(path: Path, results: Results) -> None:
    field = results.dtype["x"]
    rgb = results.colors == 3 and field.ndim == 2 and field.base.kind == "f"
    offset, _ = require("tifffile", "files").imwrite(
        path,
        shape=(1, *field.shape) if len(results.x_shape) == 1 else results.x_shape,
        dtype=field.base,
        photometric="rgb" if rgb else "minisblack",
        planarconfig="separate" if rgb else None,
        bigtiff=math.prod(results.batch) * (field.itemsize + 1024) > 2**31,
        returnoffset=True,
    )
    with path.open("r+b") as file:
        file.seek(offset)
        _append_x(file, results)


def _write_png(path: Path, results: Results) -> None:
    """A row for each picture: the amplitude, and the phase as hue with zero at cyan."""
    pillow = require("PIL.Image", "files")
    x = np.concatenate([chunk["x"] for chunk in results.chunks])
    planes = 3 if results.colors == 3 else 1
    x = np.concatenate(x.reshape(-1, planes, *x.shape[1:]), axis=1)
    total = x.sum(axis=0)
    hue = np.dstack([np.angle(total) / (2 * np.pi) + 0.5, np.ones(total.shape), total != 0])
    phase = pillow.frombytes(
        "HSV", total.shape[::-1], np.round(255 * hue).astype(np.uint8).tobytes()
    )
    pillow.fromarray(
        np.hstack(
            [as_picture(np.abs(x) / (np.abs(x).max() or 1)), np.asarray(phase.convert("RGB"))]
        )
    ).save(path, "PNG")


_WRITERS: dict[str, tuple[Writer, str]] = {
    ".h5": (_write_hdf5, "h5py"),
    ".hdf5": (_write_hdf5, "h5py"),
    ".npy": (_write_npy, "numpy"),
    ".tif": (_write_tiff, "tifffile"),
    ".tiff": (_write_tiff, "tifffile"),
    ".png": (_write_png, "PIL.Image"),
}
