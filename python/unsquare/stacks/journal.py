"""The folder ``OUT.partial``, which holds a run's finished chunks until the output is written.

HDF5 and TIFF files do not survive a kill in the middle of a write, so each chunk is a file of its
own that is renamed into place. ``run.json`` says whose chunks they are.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from unsquare._arrays import Array, DType
from unsquare.files.npy import write_header
from unsquare.files.results import Fields
from unsquare.files.safety import atomically
from unsquare.files.stored import FileError, blaming

_VERSION = 1


class Journal:
    def __init__(self, output: Path) -> None:
        self.output = output
        self.folder = output.with_name(output.name + ".partial")
        self._header = self.folder / "run.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. On leaving, a journal with no finished chunk is removed."""
        with blaming(self.folder, "cannot be made: "):
            self.folder.mkdir(exist_ok=True)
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
            if header["journal_version"] > _VERSION:
                raise ValueError("it needs a newer unsquare")
        return header

    def begin(self, header: dict[str, Any]) -> None:
        self.clear()
        with atomically(self._header) as scratch:
            scratch.write_text(json.dumps({"journal_version": _VERSION, **header}))

    def clear(self) -> None:
        # The header goes first: without it the chunks count for nothing.
        for pattern in (self._header.name, "*-*.chunk", ".unsquare-*.tmp"):
            self._remove(pattern)

    def drop_scratch(self) -> None:
        self._remove(".unsquare-*.tmp")

    def checksums(self) -> dict[int, int]:
        """For each finished chunk, its first item and the checksum of what it was solved from."""
        paths = self.folder.glob("*-*.chunk") if self._header.exists() else ()
        return {int(first): int(sum_) for first, sum_ in (p.stem.split("-") for p in paths)}

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.glob("*-*.chunk"))

    def save(self, first: int, checksum: int, records: Array) -> None:
        with atomically(self._path(first, checksum)) as scratch, scratch.open("wb") as file:
            for name in records.dtype.names or ():
                values = records[name].astype(str) if name == "message" else records[name]
                write_header(file, values.shape, values.dtype)
                file.write(np.ascontiguousarray(values).data)

    def load(self, first: int, checksum: int, dtype: DType) -> Fields:
        path = self._path(first, checksum)
        with blaming(path, "is damaged; delete it and resume: "), path.open("rb") as file:
            return {name: np.lib.format.read_array(file) for name in dtype.names or ()}

    def _path(self, first: int, checksum: int) -> Path:
        return self.folder / f"{first:09d}-{checksum}.chunk"

    def _remove(self, pattern: str) -> None:
        for path in self.folder.glob(pattern):
            path.unlink()
