"""CSV: a small matrix or vector, of numbers only."""

import csv
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from unsquare.files.stored import Contents, in_memory


def open_csv(path: Path, resources: ExitStack) -> Contents:
    # Lines that start with # are NumPy's comments.
    text = re.sub(r"(?m)^#( .*)?$", "", path.read_text("utf-8-sig"))
    # In this order, a decimal comma is an error and never a further column.
    delimiter = next((mark for mark in ";\t," if mark in text), " ")
    lines = csv.reader(text.splitlines(), delimiter=delimiter, skipinitialspace=True)
    rows: list[list[complex]] = []
    for cells in lines:
        while cells and not cells[-1].strip():
            cells.pop()
        if not cells:
            continue
        rows.append([_number(cell, lines.line_num) for cell in cells])
        if len(cells) != len(rows[0]):
            raise ValueError(
                f"line {lines.line_num} has {len(cells)} values, but the first has {len(rows[0])}"
            )
    table = np.atleast_1d(np.array(rows).squeeze())
    return {"": lambda: in_memory(table if table.imag.any() else table.real)}


def _number(cell: str, line: int) -> complex:
    # MATLAB writes 1 - 2i, and NumPy has written (1+-2j).
    spelling = re.sub(r"\s*([+-])\s*", r"\1", cell.replace("−", "-")).replace("+-", "-")
    spelling = re.sub(r"i(?=\)?\s*$)", "j", spelling)
    try:
        # complex() would read a spreadsheet's negative (1.5) as positive.
        return complex(spelling) if "j" in spelling else float(spelling)
    except ValueError:
        raise ValueError(
            f"line {line} has {cell[:40]!r}, which is not a number; "
            "use decimal points, and no header or labels"
        ) from None
