"""Notices an input that is rewritten during a run, whose output would mix the old and the new."""

import time
from pathlib import Path

from unsquare.files.stored import FileError, Stored, blaming

_PATIENCE = 50  # So a folder of many files spends at most a fiftieth of the run being looked at.


class Watch:
    def __init__(self, stored: Stored) -> None:
        # A SWMR writer only appends, and what it adds is not read.
        self._paths = () if stored.live else stored.paths
        self._stamps = list(map(_stamp, self._paths))
        self._due = 0.0

    def check(self, *, last: bool) -> None:
        began = time.monotonic()
        if last or began >= self._due:
            for path, stamp in zip(self._paths, self._stamps, strict=True):
                if _stamp(path) != stamp:
                    raise FileError(
                        f"{path}: changed during the run, so no output was written; "
                        "once it is finished, start again with --force, or pass --resume "
                        "if only its owner, permissions or links changed"
                    )
            self._due = began + _PATIENCE * (time.monotonic() - began)


def _stamp(path: Path) -> int:
    with blaming(path, "went missing during the run: "):
        status = path.stat()
    # A copy can keep the date of modification, but not that of the last change.
    return hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
