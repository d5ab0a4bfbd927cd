"""Writing so that no input is lost and no half-written file bears the final name."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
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
def atomically(path: Path, folder: Path | None = None, like: Path | None = None) -> Iterator[Path]:
    """Yield a scratch name, in ``folder`` or beside ``path``, that becomes ``path`` on success.

    It is open to nobody to whom the file that it replaces, or else ``like``, was not.
    """
    scratch = (folder or path.parent) / f".unsquare-{os.urandom(8).hex()}.tmp"
    model = next((old for old in (path, like) if old is not None and old.exists()), None)
    try:
        with blaming(path, "cannot be written: "):
            scratch.touch(0o666 if model is None else 0o600)
            yield scratch
            # Without this a power cut can leave the new name on an empty file.
            with scratch.open("rb") as file:
                os.fsync(file.fileno())
            if model is not None:
                _copy_access(model, scratch)
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _copy_access(model: Path, path: Path) -> None:
    with suppress(PermissionError):  # Some file systems have no permissions to copy.
        shutil.copystat(model, path)  # With the access list.
        os.utime(path)
        try:
            os.chown(path, model.stat().st_uid if os.geteuid() == 0 else -1, model.stat().st_gid)
        except OSError:
            path.chmod(path.stat().st_mode & ~0o070)  # Those rights were another group's.


def reserve(path: Path, size: int) -> None:
    """Fail now if ``size`` bytes do not fit. HDF5 cannot close a file after a failed write."""
    with path.open("wb") as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
