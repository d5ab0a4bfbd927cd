"""The folder ``OUT.partial``, which holds a run's finished chunks until the output is written.

HDF5 and TIFF files do not survive a kill in the middle of a write, so each chunk is a file of its
own that is renamed into place. ``run.json`` says whose chunks they are. A chunk ends with a CRC
of its name and its bytes, except in a journal of version 1. Version 3 names the subcommand
that wrote it, which in the earlier ones is ``reconstruct``. The items' reasons come last in a
chunk, where a release that has none passes them over.
"""

import fcntl
import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from unsquare._arrays import Array, DType, Shape
from unsquare.data.reasons import Reason
from unsquare.data.result import LATER_FIELDS
from unsquare.files.npy import write_header
from unsquare.files.stored import FileError, blaming
from unsquare.output.kinds import RECONSTRUCTION, Kind
from unsquare.output.results import Fields
from unsquare.output.safety import atomically

_VERSION = 3


class Journal:
    def __init__(self, output: Path, kind: Kind = RECONSTRUCTION) -> None:
        self.output, self.kind = output, kind
        self.folder = output.with_name(output.name + ".partial")
        self._header = self.folder / "run.json"
        self._version = _VERSION

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. On leaving, a journal with no finished chunk is removed."""
        with blaming(self.folder, "cannot be made: "):
            # An output that is there already may be private.
            self.folder.mkdir(0o700 if self.output.exists() else 0o777, exist_ok=True)
            handle = os.open(self.folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FileError(f"{self.output}: another run is writing it") from None
            except OSError:
                pass  # Some network file systems have no locks.
            try:
                yield
            finally:
                if not self.checksums():
                    self.clear()
                    with suppress(OSError):  # Files that are not ours stay.
                        self.folder.rmdir()
        finally:
            os.close(handle)

    def header(self) -> dict[str, Any] | None:
        """That of an interrupted run, if one has finished any chunk."""
        if not self.checksums():
            return None
        with blaming(self._header, "cannot be read: "):
            header: dict[str, Any] = json.loads(self._header.read_text())
            self._version = header["journal_version"]
            if self._version > _VERSION:
                raise ValueError("it needs a newer unsquare")
        if (command := header.get("command", RECONSTRUCTION.command)) != self.kind.command:
            raise FileError(
                f"{self.folder}: holds an interrupted run of unsquare {command}; "
                "go on with that, or start again with --force in place of --resume"
            )
        return header

    def begin(self, header: dict[str, Any]) -> None:
        self.clear()
        # A release that knows only reconstruct then resumes its runs, and refuses all others.
        label: dict[str, Any] = {"journal_version": 2}
        if self.kind != RECONSTRUCTION:
            label = {"journal_version": _VERSION, "command": self.kind.command}
        with atomically(self._header) as scratch:
            scratch.write_text(json.dumps(label | header))

    def clear(self) -> None:
        # The header goes first: without it the chunks count for nothing.
        for pattern in (self._header.name, "*-*.chunk", ".unsquare-*.tmp"):
            self._remove(pattern)

    def drop_scratch(self) -> None:
        self._remove(".unsquare-*.tmp")

    def checksums(self) -> dict[int, int]:
        """For each finished chunk, its first item and the checksum of what it was solved from."""
        paths = self.folder.glob("*-*.chunk") if self._header.exists() else ()
        names = (re.fullmatch(r"(\d+)-(\d+)", path.stem) for path in paths)
        return {int(name[1]): int(name[2]) for name in names if name}

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.glob("*-*.chunk"))

    def save(self, first: int, checksum: int, records: Array) -> None:
        path, file = self._path(first, checksum), io.BytesIO()
        for name in _stored_order(records.dtype):
            values = records[name]
            if values.dtype.hasobject:
                values = np.array([text or "" for text in values], str)
            write_header(file, values.shape, values.dtype)
            file.write(np.ascontiguousarray(values).data)
        file.write(_seal(path, file.getbuffer()))
        with atomically(path) as scratch:
            scratch.write_bytes(file.getbuffer())

    def load(self, first: int, checksum: int, dtype: DType) -> Fields:
        path = self._path(first, checksum)
        with blaming(path, "is damaged, and --resume will solve it again: "):
            file = io.BytesIO(data := path.read_bytes())
            sealed = data[-4:] == _seal(path, memoryview(data)[:-4])
            if sealed or self._version == 1:
                fields: dict[str, Array] = {}
                end = len(data) - 4 if sealed else len(data)
                for name in _stored_order(dtype):
                    if name in LATER_FIELDS and file.tell() == end:
                        fields[name] = _unrecorded(name, fields["converged"], dtype[name].shape)
                    else:
                        fields[name] = np.lib.format.read_array(file)
                if sealed or not file.read():
                    return fields
            raise ValueError("its checksum is wrong")

    def drop(self, first: int, checksum: int) -> None:
        self._path(first, checksum).unlink()

    def _path(self, first: int, checksum: int) -> Path:
        return self.folder / f"{first:09d}-{checksum}.chunk"

    def _remove(self, pattern: str) -> None:
        for path in self.folder.glob(pattern):
            path.unlink()


def _stored_order(dtype: DType) -> list[str]:
    return sorted(dtype.names or (), key=lambda name: name in LATER_FIELDS)


def _unrecorded(name: str, converged: Array, shape: Shape) -> Array:
    """The value of a field in a chunk of a release that did not have it."""
    if name == "reason":
        return np.where(converged, "", Reason.UNRECORDED.value)
    return np.full(converged.shape + shape, np.nan)


def _seal(path: Path, data: memoryview) -> bytes:
    return zlib.crc32(data, zlib.crc32(path.name.encode())).to_bytes(4)
