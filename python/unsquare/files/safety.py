"""Writing so that no input is lost and no half-written file bears the final name."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from unsquare.files.stored import FileError, blaming


def check_output(path: Path, inputs: Iterable[Path], *, replace: bool) -> None:
    if not path.parent.is_dir():
        raise FileError(f"{path}: {path.parent} is not a folder")
    if not path.exists():
        return
    if not path.is_file():
        raise FileError(f"{path}: is not a file")
    if any(path.samefile(source) for source in inputs):
        raise FileError(f"{path}: is an input, and is never replaced; choose another output")
    if not replace:
        raise FileError(f"{path}: exists; pass --force to replace it")


@contextmanager
def atomically(path: Path, folder: Path | None = None) -> Iterator[Path]:
    """Yield a scratch name, in ``folder`` or beside ``path``, that becomes ``path`` on success."""
    scratch = (folder or path.parent) / f".unsquare-{os.urandom(8).hex()}.tmp"
    try:
        with blaming(path, "cannot be written: "):
            yield scratch
            # Without this a power cut can leave the new name on an empty file.
            with scratch.open("rb") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def reserve(path: Path, size: int) -> None:
    """Fail now if ``size`` bytes do not fit. HDF5 cannot close a file after a failed write."""
    with path.open("wb") as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
