"""The plots."""

import io
from itertools import cycle, groupby
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import LogLocator, NullFormatter
from PIL import Image

from .groups import GROUPS
from .results import FFT_LIMIT, MEMORY_LIMIT, PEERS, Group, Row

# Okabe and Ito's colours, each with a marker of its own.
STYLES = {
    "NumPy": ("#0072B2", "o"),
    "SciPy": ("#009E73", "s"),
    "solvephase": ("#D55E00", "^"),
    "deepinv": ("#CC79A7", "D"),
    FFT_LIMIT: ("#000000", "x"),
    MEMORY_LIMIT: ("#E69F00", "P"),
}


def save(canvas: Canvas, path: Path) -> None:
    """With a palette, which takes a third of the bytes."""
    canvas.savefig(drawn := io.BytesIO())
    with Image.open(drawn) as picture:
        picture.convert("RGB").quantize(96, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def overview(groups: list[Group]) -> Canvas:
    """The rows that have a peer: default products on the left with their limits, and solves."""
    products, others = [], []
    for group in groups:
        rows = [row for row in group.rows if any(f.name in PEERS for f in row.figures)]
        if group.name == "product":
            products = [row for row in rows if "fftw" not in row.case]
        elif rows and group.name != "operators":
            others += [Row(GROUPS[group.name].partition(":")[0], None), *rows]
    height = 1.6 + 0.21 * max(len(products), len(others))
    canvas = Canvas(figsize=(12, height), dpi=100, layout="constrained")
    left, limits, right = canvas.subplots(1, 3, width_ratios=[2, 1, 2])
    _ratios(left, products, PEERS, "One product D_n·v", "peer's time over ours")
    _ratios(limits, products, (FFT_LIMIT, MEMORY_LIMIT), "Its limits", "our time over the limit")
    _ratios(right, others, PEERS, "Solvers", "peer's time over ours")
    limits.set_yticklabels([])
    handles = {}
    for axes in left, right, limits:
        handles |= {name: h for h, name in zip(*axes.get_legend_handles_labels(), strict=True)}
    canvas.legend(handles.values(), handles, loc="outside upper center", ncols=7, frameon=False)
    return canvas


def _ratios(axes: Axes, rows: list[Row], names: tuple[str, ...], title: str, unit: str) -> None:
    axes.set(xscale="log", title=title, xlabel=unit, ylim=(len(rows) - 0.5, -1))
    axes.axvline(1, color="0.3", linewidth=1)
    for place, row in enumerate(rows):
        for figure in row.figures:
            if figure.name in names:
                colour, marker = STYLES[figure.name]
                axes.plot(
                    figure.value, place, marker, color=colour, markersize=5, label=figure.name
                )
    axes.set_yticks(range(len(rows)), [row.case.replace("`", "") for row in rows], fontsize=8)
    for text, row in zip(axes.get_yticklabels(), rows, strict=True):
        text.set_fontweight("normal" if row.figures else "bold")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)


def patterns(group: Group) -> Canvas:
    canvas = Canvas(figsize=(9, 4), dpi=100, layout="constrained")
    panels = canvas.subplots(1, 2, sharey=True)
    for axes, (case, rows) in zip(panels, groupby(group.rows, lambda row: row.case), strict=True):
        for row, (colour, marker) in zip(rows, cycle(STYLES.values())):
            counts = [figure.name.strip("L =:") for figure in row.figures]
            errors = np.fmin([figure.value for figure in row.figures], 2)
            axes.semilogy(counts, errors, color=colour, marker=marker, label=row.note)
        axes.set(title=case, xlabel="patterns L")
        axes.grid(alpha=0.25)
    panels[0].set_ylabel("relative error, capped at 2")
    canvas.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    return canvas
