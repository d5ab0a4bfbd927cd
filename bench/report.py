"""The results as two pages of Markdown, and their gaps for the terminal."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from . import plot
from .groups import GROUPS, STUDIES
from .peers.tuning import NEAR_LOWEST
from .results import MEMORY_LIMIT, PEERS, Figure, Group, Row
from .timing import PATIENCE, ROUNDS

RIVALS = (*PEERS, "cdtools", "pty-chi")

METHOD = f"""\
- **Times** are medians. Rivals take turns in one process, for {ROUNDS} rounds, or fewer once
  {PATIENCE:.0f} s have passed. Unless a row says otherwise there are four quaternary masks, single
  precision, two threads and no noise.
- **A peer's column** is its time over ours, and so is *one thread*. Each peer's answer is checked.
  NumPy and SciPy work in place. deepinv has no operator for several masks, so it is given torch's
  FFT.
- **A peer's solver** has its settings chosen with the truth in hand, and stops as its error passes
  1e-4, or with noise as it comes within {NEAR_LOWEST - 1:.0%} of its own lowest, while we run at
  our defaults. `25 × lbfgs(1) from weighted(60)` is 25 iterations of L-BFGS
  with a memory of one, from the start of that name after 60 power iterations. `GD(1.9)` is gradient
  descent with that step.
- **The limits** are our time over theirs. The FFT limit is the core's own one-dimensional
  transforms, in cache and shared perfectly between two cores. The memory limit is moving the masks
  as stored, the weights, the input and the output once, at the rate at which two threads read.
"""


class Headline(NamedTuple):
    """The rows of a group whose case matches, as the range of their times and of these figures."""

    task: str
    group: str
    cases: str
    figures: tuple[str, ...] = ()
    counts: bool = False
    """Whether the figures are added up instead, and the time is left out."""
    peer: str = ""
    """What the peer runs, where the rows' notes do not say."""


PROJECTIONS = "alternating projections, to near their own lowest error"
NOISY_ERRORS = ("error", "SciPy's error", "solvephase's error")
HEADLINES = [
    Headline("A 512² complex image, 1,000 photons a pixel", "noisy", "^512²", NOISY_ERRORS),
    Headline("Other photos, 30 to 10,000 photons a pixel", "noisy", "^(?!512²)"),
    Headline("A 512² complex image from four exact patterns", "image", "^512², complex image$"),
    Headline("A 512² white signal from four patterns", "image", "^512², white signal$"),
    Headline("Other photos from four patterns", "image", "`"),
    Headline("A 64² complex image", "image", "^64², complex image$"),
    Headline("One solve on a new Gaussian matrix", "methods", "from a Gaussian matrix"),
    Headline("One product D_n·v on a square of 256² or more", "product", r"^\d{3,}²$"),
    Headline("A real 512² photo from one pattern", "accuracy", "^`camera`, L = 1$", ("error",)),
    Headline("A measured X-ray scan, to a given residual", "scans", "to a res", ("residual",)),
    Headline("The same by default", "scans", "^the star.*default call", ("residual",)),
    Headline(
        "Four holograms of 512²",
        "benches",
        "holograms of 512², the default",
        ("error",),
        peer=PROJECTIONS,
    ),
    Headline(
        "Eight masks of 512² on a bench",
        "benches",
        "masks of 512², the default",
        ("error",),
        peer=PROJECTIONS,
    ),
    Headline(
        "A lone pattern of 128²",
        "lone_patterns",
        "^128², a particle",
        ("error",),
        peer="hybrid input-output, tuned",
    ),
    Headline("The paper's eigenvector by its iteration", "paper", "^L = 4, the paper", ("passes",)),
    Headline("The same by Lanczos", "paper", "^L = 4, its T", ("passes",)),
    Headline(
        "Verdicts on seeded problems",
        "verdicts",
        "^all kinds$",
        ("problems", "converged", "converged but wrong"),
        counts=True,
    ),
    Headline(
        "Verdicts on benches", "bench_errors", "", ("problems", "converged", "wrong"), counts=True
    ),
]


def number(value: float) -> str:
    if math.isinf(value):
        return "fails"
    return f"{value:,.0f}" if 1000 <= value < 1e7 else f"{value:.3g}".replace("e-0", "e-")


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{number(seconds * scale)} {unit}"


def _ratio(value: float) -> str:
    return number(value) + "x" * math.isfinite(value)


def _value(figure: Figure) -> str:
    return (_ratio if figure.name in RIVALS else number)(figure.value)


def _target(figure: Figure) -> str:
    if figure.at_most is not None:
        return f"≤ {number(figure.at_most)}"
    return "" if figure.at_least is None else f"≥ {number(figure.at_least)}"


def _joined(parts: Iterable[str | None], between: str = "; ") -> str:
    return between.join(filter(None, parts))


def line(row: Row) -> str:
    """A row as it is shown while the run goes on, with each target that it misses."""
    named = (
        f"{f.name} {_value(f)}" + (f" (misses {_target(f)})" if f.missed else "")
        for f in row.figures
    )
    return _joined([row.case, row.seconds and duration(row.seconds), ", ".join(named), row.note])


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _span(values: list[float], show: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys([show(min(values)), show(max(values))])) if values else ""


def _values(rows: list[Row], name: str) -> list[float]:
    return [figure.value for row in rows for figure in row.figures if figure.name == name]


def _settings(rows: list[Row], peer: str, otherwise: str) -> str:
    """What the rows' notes say of that peer, without the iterations, which vary."""
    said = rf"(?:^|; ){re.escape(peer)}: (?:\d+ × )?([^;]*)"
    found = dict.fromkeys(words for row in rows for words in re.findall(said, row.note))
    return f" ({' or '.join(found) or otherwise})" if found or otherwise else ""


def headlines(groups: list[Group]) -> str:
    """Those that the stored rows bear on."""
    stored, lines = {group.name: group.rows for group in groups}, []
    for one in HEADLINES:
        if rows := [row for row in stored.get(one.group, []) if re.search(one.cases, row.case)]:
            ours = [] if one.counts else [_span([row.seconds for row in rows], duration)]
            for name in one.figures:
                values = _values(rows, name)
                ours.append(f"{name} {_span([sum(values)] if one.counts else values, number)}")
            peers = [
                f"{_span(ratios, _ratio)} {peer}{_settings(rows, peer, one.peer)}"
                for peer in RIVALS
                if (ratios := _values(rows, peer))
            ]
            lines.append([one.task, _joined([", ".join(ours), *peers], "<br>")])
    return _markdown(["Task", "Result, and each peer's time over ours"], lines) if lines else ""


def _cells(row: Row) -> dict[str, str]:
    time = {"Time": duration(row.seconds)} if row.seconds else {}
    return time | {figure.name: _value(figure) for figure in row.figures}


def _alike(rows: list[Row]) -> list[list[Row]]:
    """Each row joins the earlier ones with most of its figures. Rows with peers stay apart."""
    kinds: list[tuple[set[str], list[Row]]] = []
    for row in rows:
        names = set(_cells(row))
        shares = [
            len(names & first)
            / len(names | first)
            * (names.isdisjoint(RIVALS) == first.isdisjoint(RIVALS))
            for first, _ in kinds
        ]
        if max(shares, default=0) >= 0.6:
            kinds[shares.index(max(shares))][1].append(row)
        else:
            kinds.append((names, [row]))
    return [part for _, members in kinds for part in _parted(members)]


def _parted(rows: list[Row]) -> list[list[Row]]:
    """If most rows have a figure that is in no column, they are parted by which."""
    columns, parts = _columns(rows), defaultdict(list)
    for row in rows:
        parts[next((name for name in _cells(row) if name not in columns), None)].append(row)
    return [rows] if 2 * len(parts.get(None, [])) >= len(rows) else list(parts.values())


def _columns(rows: list[Row]) -> list[str]:
    """What most of the rows have."""
    counts = Counter(name for row in rows for name in _cells(row))
    return [name for name, count in counts.items() if 2 * count > len(rows)]


def _rest(row: Row, columns: Iterable[str] = ()) -> str:
    named = (f"{f.name} {_value(f)}" for f in row.figures if f.name not in columns)
    return _joined([", ".join(named), row.note])


def _table(rows: list[Row]) -> str:
    """What only a few rows have is said beside their case."""
    columns = _columns(rows)
    header = ["Case", *(name.rstrip(":") for name in columns)]
    notes = [_rest(row, columns) for row in rows]
    lines = [[row.case, *(_cells(row).get(name, "") for name in columns)] for row in rows]
    if 2 * sum(map(bool, notes)) > len(rows):
        noted = [[*cells, note] for cells, note in zip(lines, notes, strict=True)]
        return _markdown([*header, "Notes"], noted)
    for cells, note in zip(lines, notes, strict=True):
        cells[0] += f" ({note})" if note else ""
    return _markdown(header, lines)


def section(group: Group) -> list[str]:
    """A table for each kind of row, and a list of the rows that are of no kind."""
    kinds = _alike(group.rows)
    odd = (rows[0] for rows in kinds if len(rows) == 1)
    listed = (
        f"- {row.case}: {_joined([row.seconds and duration(row.seconds), _rest(row)])}\n"
        for row in odd
    )
    tables = [_table(rows) for rows in kinds if len(rows) > 1]
    return [f"## {(GROUPS | STUDIES)[group.name]}", *tables, "".join(listed)]


def ranking(groups: list[Group]) -> str:
    """The worst row for each kind of figure that misses its target, or is a distance to a limit."""
    kinds = defaultdict(list)
    for group in groups:
        for row in group.rows:
            for figure in row.figures:
                gap = figure.value if figure.name == MEMORY_LIMIT else figure.gap
                if gap is not None:
                    kinds[group.name, figure.name].append((gap, row.case, figure))
    lines = []
    for (group, name), found in kinds.items():
        gap, case, figure = max(found, key=lambda entry: entry[0])
        if gap > 1:
            short = f"{sum(entry[0] > 1 for entry in found)} of {len(found)}"
            cells = [group, name, case, number(figure.value), _target(figure) or "none", short]
            lines.append((gap, cells))
    header = ["Gap", "Group", "Figure", "Worst case", "Measured", "Target", "Rows short"]
    return _markdown(header, [[number(gap), *cells] for gap, cells in sorted(lines, reverse=True)])


def _origin(groups: list[Group]) -> str:
    settings = defaultdict(list)
    for group in groups:
        settings[group.setting].append(group)
    return "\n\n".join(
        f"Written by `scripts/bench {' '.join(group.name for group in made)}`,\n"
        f"in {sum(group.seconds for group in made) / 60:.1f} minutes, on {setting}."
        for setting, made in settings.items()
    )


def write(groups: list[Group], folder: Path) -> list[Path]:
    """A page for the usual groups and one for the studies, with their plots in ``images``."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    pages = {}
    if usual := [group for group in groups if group.name in GROUPS]:
        plot.save(plot.overview(usual), folder / "images/benchmark-results.png")
        pages["benchmark-results.md"] = [
            "# Benchmark results",
            headlines(groups),
            "![Speed against each peer, and against the limits](images/benchmark-results.png)",
            "## Method",
            _origin(usual),
            METHOD,
            *(part for group in usual for part in section(group)),
        ]
    if studies := [group for group in groups if group.name in STUDIES]:
        page = pages["benchmark-studies.md"] = ["# Studies", _origin(studies)]
        for group in studies:
            page += section(group)
            if group.name == "patterns":
                plot.save(plot.patterns(group), folder / "images/error-against-patterns.png")
                page.append(f"![{STUDIES['patterns']}](images/error-against-patterns.png)")
    for name, parts in pages.items():
        (folder / name).write_text(_joined(map(str.rstrip, parts), "\n\n") + "\n", "utf-8")
    return [folder / name for name in pages]
