"""CSV: a small matrix or vector, of numbers only."""

import csv
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from unsquare._arrays import Array
from unsquare._resources import require_memory
from unsquare.files.stored import Contents, in_memory

_MEMORY_FOR_EACH_BYTE = 8
_ONE_NUMBER = re.compile(r"\s*[+−-]?\d+,\d+([eE][+-]?\d+)?\s*|[^,]*")


def open_csv(path: Path, resources: ExitStack) -> Contents:
    size = path.stat().st_size
    require_memory(_MEMORY_FOR_EACH_BYTE * size, f"{size:,} bytes of text")
    # Lines that start with # are NumPy's comments.
    text = re.sub(r"(?m)^#( .*)?$", "", path.read_text("utf-8-sig"))
    # In this order, a decimal comma is an error and never a further column.
    delimiter = next((mark for mark in ";\t," if mark in text), " ")
    # The sign in 1 + 2i is no column.
    lines = re.sub(r" ([+−-]) (?=\S+[ij])", r"\1", text).splitlines()
    if delimiter == ",":
        _refuse_column_with_decimal_commas(lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[Array] = []
    for cells in reader:
        while cells and not cells[-1].strip():
            cells.pop()
        if not cells:
            continue
        rows.append(np.array([_number(cell, reader.line_num) for cell in cells]))
        if len(cells) != len(rows[0]):
            raise ValueError(
                f"line {reader.line_num} has {len(cells)} values, but the first has {len(rows[0])}"
            )
    table = np.atleast_1d(np.array(rows).squeeze())
    return {"": lambda: in_memory(table if table.imag.any() else table.real)}


def _refuse_column_with_decimal_commas(lines: list[str]) -> None:
    """Nothing tells it from two columns of whole numbers."""
    if all(map(_ONE_NUMBER.fullmatch, lines)) and sum(map(bool, lines)) > 1:
        number, line = next((i, line) for i, line in enumerate(lines, 1) if "," in line)
        raise ValueError(
            f"line {number} has {line.strip()[:40]!r}, which may be one number with a decimal "
            "comma or two numbers; use decimal points, or semicolons between columns"
        )


def _number(cell: str, line: int) -> complex:
    try:
        return float(cell)
    except ValueError:
        # MATLAB writes 1 - 2i, and NumPy has written (1+-2j).
        spelling = re.sub(r"\s*([+-])\s*", r"\1", cell.replace("−", "-")).replace("+-", "-")
        spelling = re.sub(r"i(?=\)?\s*$)", "j", spelling)
    try:
        # complex() would read a spreadsheet's negative (1.5) as positive.
        return complex(spelling) if "j" in spelling else float(spelling)
    except ValueError:
        raise ValueError(
            f"line {line} has {cell[:40]!r}, which is not a number; "
            "use decimal points, no thousands separators, no header or labels, and NaN for a gap"
        ) from None
