"""The table and the ranking of its gaps, in Markdown."""

import math
from collections import defaultdict
from pathlib import Path

from . import plot
from .groups import GROUPS, STUDIES
from .results import FFT_LIMIT, MEMORY_LIMIT, ONE_THREAD, PEERS, Figure, Group, Row
from .timing import PATIENCE, ROUNDS

COLUMNS = (*PEERS, ONE_THREAD, FFT_LIMIT, MEMORY_LIMIT)

METHOD = f"""\
- **Times** are medians. Rivals take turns in one process, for {ROUNDS} rounds, or fewer once
  {PATIENCE:.0f} s have passed. Unless a row says otherwise there are four quaternary masks, single
  precision, two threads and no noise.
- **A peer's column** is its time over ours, and so is *one thread*. Each peer's answer is checked.
  NumPy and SciPy work in place. deepinv has no operator for several masks, so it is given torch's
  FFT. A peer's solver has its settings chosen with the truth in hand, and stops as its error passes
  1e-4, while we run at our defaults. Its notes give the iterations, the method with its memory or
  step, and the start with its power iterations.
- **The limits** are our time over theirs. The FFT limit is the core's own one-dimensional
  transforms, in cache and shared perfectly between two cores. The memory limit is moving the masks
  as stored, the weights, the input and the output once, at the rate in the table's first row.
- **Targets** are in brackets, and a figure that misses is bold. A peer's is 1 if none is shown.
"""


def number(value: float) -> str:
    if math.isinf(value):
        return "fails"
    return f"{value:,.0f}" if 1000 <= value < 1e7 else f"{value:.3g}".replace("e-0", "e-")


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{number(seconds * scale)} {unit}"


def target(figure: Figure) -> str:
    if figure.at_most is not None:
        return f"≤ {number(figure.at_most)}"
    return "" if figure.at_least is None else f"≥ {number(figure.at_least)}"


def cell(figure: Figure) -> str:
    text = f"**{number(figure.value)}**" if figure.missed else number(figure.value)
    implied = figure.name in PEERS and figure.at_least == 1
    return f"{text} ({target(figure)})" if target(figure) and not implied else text


def _details(row: Row, columns: tuple[str, ...]) -> str:
    named = [f"{f.name} {cell(f)}" for f in row.figures if f.name not in columns]
    return "; ".join(filter(None, [", ".join(named), row.note]))


def line(row: Row) -> str:
    """A row as it is shown while the run goes on."""
    return "; ".join(
        filter(None, [row.case, row.seconds and duration(row.seconds), _details(row, ())])
    )


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def table(groups: list[Group]) -> str:
    names = {figure.name for group in groups for row in group.rows for figure in row.figures}
    columns = tuple(name for name in COLUMNS if name in names)
    lines = []
    for group in groups:
        lines.append([f"**{(GROUPS | STUDIES)[group.name]}**", *[""] * (len(columns) + 2)])
        for row in group.rows:
            cells = {figure.name: cell(figure) for figure in row.figures}
            time = duration(row.seconds) if row.seconds else ""
            ratios = [cells.get(name, "") for name in columns]
            lines.append([row.case, time, *ratios, _details(row, columns)])
    return _markdown(["Case", "unsquare", *columns, "Also"], lines)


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
            cells = [group, name, case, number(figure.value), target(figure) or "none", short]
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
        plot.overview(usual).savefig(folder / "images/benchmark-results.png")
        pages["benchmark-results.md"] = [
            "# Benchmark results",
            _origin(usual),
            METHOD,
            "![Speed against each peer, and against the limits](images/benchmark-results.png)",
            table(usual),
            "## Gaps",
            "The factor by which each figure's worst row must improve to meet its target or limit.",
            ranking(usual),
        ]
    if studies := [group for group in groups if group.name in STUDIES]:
        page = pages["benchmark-studies.md"] = ["# Studies", _origin(studies), table(studies)]
        for group in studies:
            if group.name == "patterns":
                plot.patterns(group).savefig(folder / "images/error-against-patterns.png")
                page.append(f"![{STUDIES['patterns']}](images/error-against-patterns.png)")
    for name, parts in pages.items():
        (folder / name).write_text("\n\n".join(part.rstrip() for part in parts) + "\n", "utf-8")
    return [folder / name for name in pages]
