"""The numbers in files' names: their order, and whether one is missing."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from unsquare.files.stored import listed

# A fraction has one point: the parts of a time such as 12.30.05 are whole numbers.
_NUMBER = re.compile(r"([-−+]?(?:(?<!\d[.,])\d+[.,p]\d+(?![.,]?\d)|\d+)(?:e[-+]\d{1,3})?)")
_SUFFIXES = re.compile(r"(\.[a-z]+)*\.\w+$")
_PADDED = re.compile(r".0\d\d+")

Column = list[Decimal]


def in_order(names: Sequence[str], *, complete: bool) -> list[int]:
    """Their indices, sorted by their words and numbers. If ``complete``, they must be one run.

    A stray dark.tif or a missing frame would shift every later pattern to the wrong mask.
    """
    pieces = [_NUMBER.split(_SUFFIXES.sub("", name.lower())) for name in names]
    if complete:
        _require_one_run(names, pieces)
    # A number is read together with those that have the same words before them.
    places: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)
    for index, parts in enumerate(pieces):
        for at in range(1, len(parts), 2):
            follows_number = at > 1 and not parts[at - 1]  # As in a date, whose dash is no sign.
            places[*parts[:at:2]][index] = parts[at].lstrip("-") if follows_number else parts[at]
    glued: set[int] = set()
    for (*_, word), texts in places.items():
        if word[-1:].isalpha() and len({*texts.values()}) > 1 and min(texts.values()) >= "0":
            glued |= texts.keys()
    keys: list[list[Any]] = [[] for _ in names]
    every = []
    for (*_, word), texts in places.items():
        columns = _columns(word, [*texts.values()], glued=not glued.isdisjoint(texts))
        every += columns
        for index, *values in zip(texts, *columns, strict=True):
            keys[index] += word, values
    if complete:
        _require_all(every, names)
    return sorted(range(len(names)), key=lambda i: ([*keys[i], pieces[i][-1]], names[i]))


def _require_one_run(names: Sequence[str], pieces: list[list[str]]) -> None:
    endings = (name.lower().rpartition(".")[2][:3] for name in names)
    runs = {f"{'*'.join(parts[::2])}.{end}" for parts, end in zip(pieces, endings, strict=True)}
    if len(runs) > 1:
        raise ValueError(
            f"holds more than one numbered run ({listed(sorted(runs))}); "
            "choose with a glob, in quotes"
        )


def _columns(word: str, texts: list[str], *, glued: bool) -> list[Column]:
    """One place in the names. ``glued`` says that another has no dash between word and number."""
    signs = [-1 if text[0] in "-−" else 1 for text in texts]
    digits = [re.split("[.,p]", text.lstrip("-−+")) for text in texts]
    sizes = [Decimal(".".join(parts)) for parts in digits]
    if max(signs) < 0 and not _is_minus(word, texts, sizes, glued=glued):
        signs = [1] * len(signs)
    if min(signs) > 0 and _are_two_counters(digits):
        return [[*map(Decimal, column)] for column in zip(*digits, strict=True)]
    return [[sign * size for sign, size in zip(signs, sizes, strict=True)]]


def _is_minus(word: str, texts: list[str], sizes: Column, *, glued: bool) -> bool:
    """Of a dash that every name has: either z-5 is below zero, or frame-5 is the fifth."""
    if not re.search(r"([^\W_]|[)\]%°])$", word):  # Something else parts them already.
        return not any(text[1:].strip("0") == "" for text in texts)  # Nobody counts down to -0.
    if min(sizes) == 0 or len(set(sizes)) == 1:
        return False
    counter = any(map(_PADDED.fullmatch, texts))  # As in img-0001_ch2.
    axis, fraction = re.search(r"(^|[^a-z])d?[xyz]$", word), any(size % 1 for size in sizes)
    hints = sum(map(bool, (glued and not counter, axis, fraction)))
    if hints == 1:
        raise ValueError(
            f"has names such as {word}{texts[0]}, whose dash may be a minus sign; "
            f"write {word}_{texts[0]} if it is, and {word}_{texts[0][1:]} if it is not"
        )
    return hints > 1


def _are_two_counters(digits: list[list[str]]) -> bool:
    """Whether scan1.10 follows scan1.9."""
    if not all(len(parts) == 2 and parts[1].isdecimal() for parts in digits):
        return False
    pairs = {(whole, after) for whole, after in digits}
    if any((whole, f"{after}0") in pairs for whole, after in pairs):
        return True  # As fractions, 1.1 and 1.10 would be one number.
    counts = sorted({after for _, after in pairs}, key=lambda text: (len(text), text))
    steady = all(b == str(int(a) + 1).zfill(len(a)) for a, b in itertools.pairwise(counts))
    grid = len(pairs) == len({whole for whole, _ in pairs}) * len(counts)
    return steady and (grid or len(counts[0]) < len(counts[-1]))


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
