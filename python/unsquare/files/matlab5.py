"""MATLAB's v5 to v7 files, after chapter 1 of MathWorks' "MAT-File Format".

SciPy's reader cannot list or size a struct's fields without loading them all, forgets their
classes, and crashes the interpreter on a damaged type code.
"""

import functools
import math
import os
import zlib
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

import numpy as np

from unsquare._arrays import Array, DType, Shape
from unsquare.files.stored import Contents, Opener, Stored, require_length, require_room

_MATRIX, _COMPRESSED = 14, 15
_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8"}
_TYPES |= {12: "i8", 13: "u8", 16: "u1"}
_STRUCT, _SPARSE = 2, 5
_CLASSES = dict(enumerate(["f8", "f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], 5))
_COMPLEX, _LOGICAL = 0x800, 0x200
_BLOCK = 2**20


class _Cursor:
    """Reads forwards through one variable, inflating it if it is compressed."""

    def __init__(self, file: IO[bytes], order: str, start: int, *, compressed: bool) -> None:
        self._file, self._order, self._offset = file, order, start
        self._inflater = zlib.decompressobj() if compressed else None
        self.position = 0

    def tag(self) -> tuple[int, int, int]:
        """The next element's type, its size, and where the one after it starts."""
        word = self._word()
        if word >> 16:  # Up to four bytes share the tag.
            return word & 0xFFFF, word >> 16, self.position + 4
        size = self._word()
        return word, size, self.position + size + -size % 8

    def numbers(self, most: int = _BLOCK) -> Array:
        kind, size, end = self.tag()
        if kind not in _TYPES or size > most * np.dtype(_TYPES[kind]).itemsize:
            raise ValueError(f"it is damaged: an element has type {kind} and {size:,} bytes")
        values = self._read(size).view(self._order + _TYPES[kind])
        self.skip_to(end)
        return values

    def skip_to(self, position: int) -> None:
        if position < self.position:
            raise ValueError("it is damaged: an element overruns the one that holds it")
        if self._inflater is None:
            self._offset += position - self.position
            self.position = position
        while self.position < position and self._next(position - self.position):
            pass

    def verify(self) -> None:
        """zlib's checksum is at the end."""
        while self._inflater is not None and self._next(_BLOCK):
            pass

    def _word(self) -> int:
        return int(self._read(4).view(self._order + "u4")[0])

    def _read(self, size: int) -> Array:
        data, done = np.empty(size, np.uint8), 0
        while done < size and (part := self._next(size - done)):
            data.data[done : done + len(part)] = part
            done += len(part)
        require_length(done, size)
        return data

    def _next(self, most: int) -> bytes:
        """Some bytes, or none at the end."""
        most, part = min(most, _BLOCK), b""
        if self._inflater is None:
            part = self._raw(most)
        while self._inflater is not None and not part and not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._raw(2**16)
            part = self._inflater.decompress(packed, most)
            if not packed and not part:
                raise ValueError("it is truncated")
        self.position += len(part)
        return part

    def _raw(self, most: int) -> bytes:
        data = os.pread(self._file.fileno(), most, self._offset)
        self._offset += len(data)
        return data


class _Header(NamedTuple):
    end: int
    flags: int = 0
    shape: Shape = (0,)
    name: str = ""

    @property
    def kind(self) -> int:
        return self.flags & 0xFF

    @property
    def holds_numbers(self) -> bool:
        return self.kind in _CLASSES and min(self.shape) > 0

    @property
    def is_one_struct(self) -> bool:
        return self.kind == _STRUCT and set(self.shape) == {1}

    @property
    def dtype(self) -> DType:
        """That of its class. Whole doubles are stored as integers, whose largest reads as a gap."""
        real = np.dtype(bool if self.flags & _LOGICAL else _CLASSES[self.kind])
        return np.result_type(real, np.complex64) if self.flags & _COMPLEX else real


_Rewind = Callable[[], _Cursor]


class Variables(Contents):
    """Listing a struct's fields inflates it, so that waits until one is asked for."""

    def __init__(self, file: IO[bytes]) -> None:
        self._structs: dict[str, _Rewind] = {}
        for rewind in _variables(file):
            header = _header(cursor := rewind())
            if header.is_one_struct:
                self._structs[header.name] = rewind
            elif header.holds_numbers and header.name:  # That with no name is MATLAB's own.
                self[header.name] = functools.partial(_open, rewind, cursor.position, header)
        for name in [] if self else list(self._structs):
            self._add_fields(name)

    def __missing__(self, name: str) -> Opener:
        self._add_fields(name.partition("/")[0])
        return self[name]

    def _add_fields(self, struct: str) -> None:
        rewind = self._structs.pop(struct)
        _header(cursor := rewind())
        for name, header in _fields(cursor, struct):
            self[name] = functools.partial(_open, rewind, cursor.position, header)


def _variables(file: IO[bytes]) -> Iterator[_Rewind]:
    order = "<" if os.pread(file.fileno(), 2, 126) == b"IM" else ">"
    start, length = 128, os.fstat(file.fileno()).st_size
    while start < length:
        kind, size, _ = _Cursor(file, order, start, compressed=False).tag()
        require_length(length, start + 8 + size)
        compressed = kind == _COMPRESSED
        yield functools.partial(_Cursor, file, order, start + 8 * compressed, compressed=compressed)
        start += 8 + size


def _header(cursor: _Cursor) -> _Header:
    kind, size, end = cursor.tag()
    if kind != _MATRIX:
        raise ValueError(f"it is damaged: a variable has type {kind}")
    flags = int(cursor.numbers()[0]) if size else 0
    if flags & 0xFF not in (_STRUCT, *_CLASSES):
        return _Header(end)
    shape = tuple(cursor.numbers().tolist())
    return _Header(end, flags, shape, cursor.numbers().tobytes().decode("latin1"))


def _fields(cursor: _Cursor, struct: str) -> Iterator[tuple[str, _Header]]:
    """Each array of numbers at any depth, with the cursor at its values."""
    width, names = int(cursor.numbers()[0]), cursor.numbers().tobytes().decode("latin1")
    for first in range(0, len(names), width or 1):
        name = struct + "/" + names[first : first + width].partition("\0")[0]
        header = _header(cursor)
        if header.is_one_struct:
            yield from _fields(cursor, name)
        elif header.holds_numbers:
            yield name, header
        cursor.skip_to(header.end)


def _open(rewind: _Rewind, position: int, header: _Header) -> Stored:
    require_room(header.shape, 2 * header.dtype.itemsize)

    @functools.cache
    def load() -> Array:
        cursor = rewind()
        cursor.skip_to(position)
        array = (_sparse if header.kind == _SPARSE else _dense)(cursor, header)
        cursor.verify()
        return array

    return Stored(header.shape, header.dtype, lambda index: load()[index], matlab=True)


def _values(cursor: _Cursor, header: _Header, most: int) -> Array:
    values = cursor.numbers(most).astype(header.dtype, copy=False)
    if header.flags & _COMPLEX:
        values.imag = cursor.numbers(most)
    return values


def _dense(cursor: _Cursor, header: _Header) -> Array:
    return _values(cursor, header, math.prod(header.shape)).reshape(header.shape, order="F")


def _sparse(cursor: _Cursor, header: _Header) -> Array:
    most = math.prod(header.shape) + _BLOCK  # MATLAB may have set aside more than it uses.
    rows, starts = cursor.numbers(most), cursor.numbers(most)
    count = int(starts[-1])
    if starts[0] or (starts[1:] < starts[:-1]).any() or count > len(rows):
        raise ValueError("it is damaged: a sparse matrix's columns are out of order")
    columns = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    array = np.zeros(header.shape, header.dtype)
    # MATLAB gives the bytes of a logical one the type of doubles.
    values = True if header.flags & _LOGICAL else _values(cursor, header, most)[:count]
    array[rows[:count].astype(np.uint32), columns] = values
    return array
