"""CSV: one table of numbers, with whatever people write above and beside it."""

import csv
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from unsquare._resources import require_memory
from unsquare.files.stored import Contents, in_memory

_MEMORY_FOR_EACH_BYTE = 8
# A spreadsheet's #N/A is no comment, and R's NA is no word.
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|%|//)|[\s,;|\"]*$")
_WORD = re.compile(
    r"(?!(n/?a|null|none)$)[^\W\d]|[\[(]\D|\ufffd|$"
    r"|\d+([-/.])\d\d?\2\d{2,4}(?=[ T]|$)|\d\d?:\d\d"  # Dates and times are labels too.
    r"|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}(?= |$)"
    r"|[-=_*]{4}",  # So is the rule under a header.
    re.IGNORECASE,
)
_ROW = re.compile(r'[\s,;|"(]*[-+−.\d]')
_TWO_NAMES = re.compile(r"[#%/ ]+[^\W\d][^,]*,[^\W\d][^,]*")
_DECIMAL_COMMA = re.compile(r"\s*[+−-]?\d+,\d+([eE][+-]?\d+)?\s*")
_THOUSANDS = re.compile(r"\s*[+−-]?[1-9]\d{0,2},\d{3}\s*")


class _Lines:
    """Those that are neither blank nor comments, by their numbers."""

    def __init__(self, text: str) -> None:
        # The sign in 1 + 2i is no column.
        every = enumerate(re.sub(r" ([+−-]) (?=\S+[ij]\b)", r"\1", text).splitlines(), 1)
        self.text: dict[int, str] = {}
        self.comments: dict[int, str] = {}
        for number, line in every:
            if _COMMENT.match(line):
                self.comments[number] = line
            else:
                self.text[number] = line.partition(" # ")[0]
        if not self.text:
            raise ValueError("it is empty")
        rows = [*itertools.islice(filter(_ROW.match, reversed(self.text.values())), 2)]
        sample = "".join(line.strip() for line in rows or [self.text[max(self.text)]])
        # In this order, a decimal comma is never taken for a further column.
        self.delimiter = next((mark for mark in ";\t|," if mark in sample), " ")

    def padded(self, number: int) -> list[str]:
        """With any blank cells at its end."""
        reader = csv.reader([self.text[number]], delimiter=self.delimiter, skipinitialspace=True)
        return [*map(str.strip, next(reader))]

    def cells(self, number: int) -> list[str]:
        return _trimmed(self.padded(number))

    def above(self, number: int) -> Iterator[list[str]]:
        """The cells of what may be names and units, which may be comments and parted otherwise."""
        every = self.text | self.comments
        for near in sorted((n for n in every if n < number and every[n].strip()), reverse=True)[:3]:
            line = re.sub(r"^\s*(#(L )?|%|//)\s*", "", every[near])
            mark = next((mark for mark in ";\t|," if mark in line), None)
            # Between spaces, a unit in brackets belongs to the name before it.
            yield line.split(mark) if mark else re.split(r"\s+(?![\s(\[])", line.strip())

    def kinds(self, number: int) -> str:
        """For each cell: n for a number, w for a word or a blank, and ? for anything else."""
        return "".join(map(_kind, self.cells(number)))


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _kind(cell: str) -> str:
    return "n" if _number(cell.replace(",", ".")) is not None else "w" if _WORD.match(cell) else "?"


def open_csv(path: Path, resources: ExitStack) -> Contents:
    size = path.stat().st_size
    require_memory(_MEMORY_FOR_EACH_BYTE * size, f"{size:,} bytes of text")
    lines = _Lines((data := path.read_bytes()).decode(json.detect_encoding(data), "replace"))
    header, numbers = _header_and_rows(lines)
    # A column that has a word in every row names the rows.
    last = lines.kinds(numbers[-1])
    labels = {i for i, kind in enumerate(last) if kind == "w" and "n" in last}
    for cells in map(lines.cells, numbers if labels else ()):
        labels = {i for i in labels if i < len(cells) and _kind(cells[i]) == "w"}
    columns = [i for i in range(len(last)) if i not in labels]
    # NumPy writes its header as a comment.
    two_names = len(header) == 2 or _TWO_NAMES.fullmatch(lines.comments.get(numbers[0] - 1, ""))
    commas, rows = _has_decimal_commas(lines, numbers, two_names=bool(two_names)), []
    for number in numbers:
        if len(cells := lines.cells(number)) != len(last):
            raise ValueError(f"line {number} has {len(cells)} values, but the last has {len(last)}")
        values = [_number(cells[i].replace(",", ".") if commas else cells[i]) for i in columns]
        if None in values:
            raise ValueError(
                f"line {number} has {cells[columns[values.index(None)]][:40]!r}, which is not a "
                "number; use no units or thousands separators, and NaN for a gap"
            )
        rows.append(np.array(values))
    table = np.array(rows)
    # pandas and R number the rows, in a column with no name. R may not even leave room for one.
    quoted = lines.text[numbers[0]].startswith('"1"') and len(header) == len(last) - 1
    unnamed = (header[:1] == [""] or quoted) and columns[0] == 0 and len(columns) > 1
    if unnamed and table[0, 0] in (0, 1) and np.all(np.diff(table[:, 0]) == 1):
        table, columns = table[:, 1:], columns[1:]
    table = np.atleast_1d(table.squeeze())
    stored = in_memory(table if table.imag.any() else table.real)
    above = ([""] * quoted + cells for cells in lines.above(numbers[0]))
    width = len(lines.padded(numbers[0])) if lines.delimiter != " " else None
    fitting = (cells for cells in above if _heads(cells, len(last), width))
    headings = tuple(tuple(cells[i] for i in columns) for cells in fitting)
    return {"": lambda: replace(stored, headings=headings)}


def _heads(cells: list[str], count: int, width: int | None) -> bool:
    """Whether a line is of names or units, for rows of ``count`` values in ``width`` cells.

    A last column may have a name and no values, or values and no unit. But spreadsheets fill up
    notes such as "step, 5 um" with blank cells too.
    """
    found = len(_trimmed(cells))
    note = found < count and re.search(r"\d", "".join(cells))
    return found == count or (len(cells) == width and not note)


def _header_and_rows(lines: _Lines) -> tuple[list[str], list[int]]:
    """A line that might be a row with a mistake in it is taken for one, and so gets an error."""
    numbers = list(lines.text)
    last = lines.kinds(numbers[-1])
    top = next(i for i, number in enumerate(numbers) if lines.kinds(number) == last)
    for above in reversed(numbers[: top if "n" in last else 0]):
        kinds, cells = lines.kinds(above), lines.cells(above)
        # Spaces part the words of any title, and pandas may name its columns 0, 1, 2.
        prose = lines.delimiter == " " and kinds[0] == "w" and kinds.count("n") != len(last)
        unnamed = cells[:1] == [""] and lines.cells(numbers[top])[0] == "0"
        wider = len(kinds) != len(last) and lines.delimiter != " "
        # A row with a note after it, or above a last row that was cut short, is no title.
        row = kinds.startswith(last)
        if unnamed or (not row and (prose or ("w" in kinds and ("n" not in kinds or wider)))):
            return cells, numbers[top:]
        top -= 1
    return [], numbers[top:]


def _has_decimal_commas(lines: _Lines, numbers: list[int], *, two_names: bool) -> bool:
    texts, other = {number: lines.text[number] for number in numbers}, "two numbers"
    found = [(number, text) for number, text in texts.items() if "," in text]
    doubtful = not two_names and len(texts) > 1  # A lone column, or two of whole numbers.
    if lines.delimiter != "," or not all(_DECIMAL_COMMA.fullmatch(text) for _, text in found):
        found = [(n, text) for n, text in found if lines.delimiter != "," or '"' in text]
        found = [(n, cell) for n, _ in found for cell in lines.cells(n) if "," in cell]
        other = "thousands"
        thousands = all(_THOUSANDS.fullmatch(cell) for _, cell in found)
        cells = (cell for n, text in texts.items() if "." in text for cell in lines.cells(n))
        doubtful = thousands or any("." in cell and not _WORD.match(cell) for cell in cells)
    found = [(number, cell) for number, cell in found if not _WORD.match(cell)]
    # A cell with commas of any other kind is no number either way, and gets its own error.
    if found and doubtful and all(_DECIMAL_COMMA.fullmatch(cell) for _, cell in found):
        raise ValueError(
            f"line {found[0][0]} has {found[0][1].strip()[:40]!r}, which may be one number with a "
            f"decimal comma, or {other}; use decimal points, and a header or semicolons for columns"
        )
    return bool(found)


def _number(cell: str) -> complex | None:
    try:
        return float(cell)
    except ValueError:
        # MATLAB writes 1 - 2i, and NumPy has written (1+-2j).
        spelling = re.sub(r"\s*([+-])\s*", r"\1", cell.replace("−", "-")).replace("+-", "-")
        spelling = re.sub(r"i(?=\)?\s*$)", "j", spelling)
    try:
        # complex() would read a spreadsheet's negative (1.5) as positive, and a header's j as 1j.
        return complex(spelling) if re.search(r"\Sj", spelling) else float(spelling)
    except ValueError:
        return None
