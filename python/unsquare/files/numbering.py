"""The numbers in files' names: their order, and whether one is missing."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from unsquare.files.stored import listed

# A fraction has one point: the parts of a time such as 12.30.05 are whole numbers.
_NUMBER = re.compile(r"([-−+]?(?:(?<!\d[.,])\d+[.,p]\d+(?![.,]?\d)|\d+)(?:e[-+]\d{1,3})?)")
_SUFFIXES = re.compile(r"(\.[a-z]\w*)+$")

Column = list[Decimal]


def in_order(names: Sequence[str], *, complete: bool) -> list[int]:
    """Their indices, sorted by their words and numbers. If ``complete``, they must be one run.

    A stray dark.tif or a missing frame would shift every later pattern to the wrong mask.
    """
    runs: dict[tuple[str, ...], dict[int, list[str]]] = defaultdict(dict)
    for index, name in enumerate(names):
        parts = _NUMBER.split(_SUFFIXES.sub("", name.lower()))
        runs[(*parts[::2], name.lower().rpartition(".")[2][:3])][index] = parts[1::2]
    if complete and len(runs) > 1:
        found = listed(sorted(f"{'*'.join(words[:-1])}.{words[-1]}" for words in runs))
        raise ValueError(
            f"holds more than one numbered run ({found}); choose with a glob, in quotes"
        )
    keys: dict[int, list[Any]] = {index: [] for index in range(len(names))}
    for words, members in runs.items():
        fields = list(zip(words, zip(*members.values(), strict=True), strict=False))
        glued = any(w[-1:].isalpha() and len({*t}) > 1 and min(t) >= "0" for w, t in fields)
        # Between two numbers, as in a date, a dash is no sign.
        fields[1:] = [(w, t if w else tuple(s.lstrip("-") for s in t)) for w, t in fields[1:]]
        numbers = [list(_columns(word, texts, glued)) for word, texts in fields]
        for row, index in enumerate(members):
            values = [[column[row] for column in columns] for columns in numbers]
            keys[index] += itertools.chain(*itertools.zip_longest(words[:-1], values, fillvalue=[]))
        if complete:
            _require_all([*itertools.chain(*numbers)], names)
    return sorted(keys, key=lambda index: (keys[index], names[index]))


def _columns(word: str, texts: Sequence[str], glued: bool) -> Iterator[Column]:
    """One place in the names. ``glued`` says that another has no dash between word and number."""
    signs = [-1 if text[0] in "-−" else 1 for text in texts]
    digits = [re.split("[.,p]", text.lstrip("-−+")) for text in texts]
    sizes = [Decimal(".".join(parts)) for parts in digits]
    if max(signs) < 0 and word[-1:].isalpha():
        # Either z-5 is below zero, or frame-5 has a dash.
        hints = glued, re.search(r"(^|[^a-z])d?[xyz]$", word), any(size % 1 for size in sizes)
        doubt = sum(map(bool, hints)) if min(sizes) > 0 and len(set(sizes)) > 1 else 0
        if doubt == 1:
            raise ValueError(
                f"has names such as {word}{texts[0]}, whose dash may be a minus sign; "
                f"write {word}_{texts[0]} if it is, and {word}_{texts[0][1:]} if it is not"
            )
        signs = signs if doubt else [1] * len(signs)
    # The 10 of scan1.10 follows the 9 of scan1.9, and counts as they do.
    after = sorted({parts[-1] for parts in digits}, key=lambda text: (len(text), text))
    counted = all(len(parts) == 2 and parts[1].isdecimal() for parts in digits) and min(signs) > 0
    if counted and all(b == str(int(a) + 1).zfill(len(a)) for a, b in itertools.pairwise(after)):
        wholes, pairs = {parts[0] for parts in digits}, len(set(texts))
        if pairs == len(wholes) * len(after) or len(after[0]) < len(after[-1]):
            yield from ([Decimal(parts[place]) for parts in digits] for place in (0, 1))
            return
    yield [sign * size for sign, size in zip(signs, sizes, strict=True)]


def _require_all(columns: list[Column], names: Sequence[str]) -> None:
    """One evenly spaced number must tell the files apart, or several that fill a grid."""
    grid: list[Column] = []
    places, fault = 1, ""
    for column in columns:
        values = sorted(set(column))
        steps = [b - a for a, b in itertools.pairwise(values)]
        if steps and 2 * max(steps) >= 3 * min(steps):
            at = steps.index(max(steps))
            fault = fault or f"has no frames between {values[at]} and {values[at + 1]}"
        elif len(values) == len(names):
            return
        elif len(set(zip(*grid, column, strict=True))) > max(len(set(zip(*grid, strict=True))), 1):
            grid, places = [*grid, column], places * len(values)
    if len(rows := set(zip(*grid, strict=True))) == places == len(names) or len(names) == 1:
        return
    if not fault and len(rows) < places:
        every = itertools.product(*(sorted(set(column)) for column in grid))
        fault = (
            f"has no frame numbered {listed([*map(str, next(r for r in every if r not in rows))])}"
        )
    if not fault:
        twice = next(
            (a for a, b in itertools.pairwise(sorted(zip(*columns, strict=True))) if a == b), ()
        )
        fault = f"has two frames numbered {listed([*map(str, twice)]) or 'alike'}"
    raise ValueError(f"{fault}; if that is meant, choose the files with a glob, in quotes")
