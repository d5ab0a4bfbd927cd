"""MATLAB files: v7.3 as HDF5, and earlier ones through SciPy in a child process.

The field ``data.y`` is named ``data/y``, as v7.3 stores it.
"""

import functools
import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from unsquare._arrays import Shape
from unsquare._resources import installed_memory
from unsquare.files.hdf5 import open_hdf5
from unsquare.files.stored import Contents, Opener, Stored, in_memory, require_length, require_room

_SCRIPT = Path(__file__).with_name("matlab_child.py")


class _Child:
    def __init__(self, path: Path) -> None:
        # multiprocessing would run the user's script again, and refuses to in a Dask worker.
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", _SCRIPT, path, str(installed_memory())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )

    def ask(self, *request: str) -> Any:
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), json.dumps(request).encode() + b"\n")
        if not (line := self._process.stdout.readline()):
            status = self._process.wait()
            cause = signal.strsignal(-status) if status < 0 else f"status {status}"
            raise ValueError(f"SciPy's reader stopped ({cause}); it may be damaged or too large")
        if "error" in (reply := json.loads(line)):
            raise ValueError(reply["error"])
        return reply["answer"]

    def load(self, name: str, shape: Shape, dtype: str) -> Stored:
        require_room(shape, 2 * np.dtype(dtype).itemsize)
        shape, dtype = self.ask("array", name)
        try:
            array = np.empty(shape, dtype, order="F")
            require_length(self._process.stdout.readinto(array.T), array.nbytes)
        except BaseException:
            self.end()  # Or the unread values would pass for the next answer.
            raise
        return replace(in_memory(array), matlab=True)

    def end(self) -> None:
        with self._process:
            self._process.kill()


class _Variables(Contents):
    """Listing a struct's fields loads it, so that waits until one is asked for."""

    def __init__(self, child: _Child) -> None:
        self._child = child
        arrays, self._structs = child.ask("variables")
        self._add(arrays)
        for struct in [] if arrays else self._structs:
            self._add(child.ask("fields", struct))

    def __missing__(self, name: str) -> Opener:
        if (struct := name.partition("/")[0]) in self._structs:
            self._add(self._child.ask("fields", struct))
        if name not in self:
            raise KeyError(name)
        return self[name]

    def _add(self, arrays: dict[str, tuple[Shape, str]]) -> None:
        for name, (shape, dtype) in arrays.items():
            self[name] = functools.partial(self._child.load, name, shape, dtype)


# The inputs of a run that are in one file share a child.
_children: WeakKeyDictionary[ExitStack, dict[Path, _Child]] = WeakKeyDictionary()


def open_matlab(path: Path, resources: ExitStack) -> Contents:
    import scipy.io

    with path.open("rb") as file:
        if file.read(19) == b"# Created by Octave":
            raise ValueError("it is in Octave's own format; save it with -v7")
    if scipy.io.matlab.matfile_version(str(path))[0] == 2:
        return open_hdf5(path, resources, matlab=True)
    children = _children.setdefault(resources, {})
    if (place := path.resolve()) not in children:
        children[place] = _Child(place)
        resources.callback(end_children, resources)
    return _Variables(children[place])


def end_children(resources: ExitStack) -> None:
    """The arrays that are open stay readable, but their siblings can no longer be opened."""
    for child in _children.pop(resources, {}).values():
        child.end()
