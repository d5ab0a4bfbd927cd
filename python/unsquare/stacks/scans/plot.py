"""A figure of one scan: its image, its instrument as refined, and its resolution."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare._extras import require
from unsquare.operators import Ptychography
from unsquare.operators.windows import intensity
from unsquare.output.figures import save_figure
from unsquare.stacks.plot import draw_every_item, show, titled_figure
from unsquare.stacks.scans.setup import Setup
from unsquare.stacks.scans.solver import OWN_VIEW, ScanChunkSolver

_UNITS = {-12: "pm", -9: "nm", -6: "µm", -3: "mm", 0: "m"}


def draw_scan(
    path: Path,
    solver: ScanChunkSolver,
    record: Any,
    number: int,
    setup: Setup,
    residuals: Array,
    converged: Array,
) -> None:
    A, refined, pixel = solver.A, solver.operator(record), setup.geometry.pixel
    assert refined is not None
    figure = titled_figure(record, number)
    amplitude, phase, lens, moves, rings, last = figure.subplots(2, 3).flat
    x, is_probe = record["x"], isinstance(A, Ptychography)
    view = record[OWN_VIEW] if is_probe and record[OWN_VIEW].any() else np.ones(x.shape, bool)
    box = np.ix_(*(np.arange(found.min(), found.max() + 1) for found in view.nonzero()))
    aspect = 1 if pixel is None else pixel[0] / pixel[1]
    # About the mean, so that a phase near ±π is not cut in two.
    angle = np.angle(x * (np.sign(x[view].sum()).conj() or 1))
    for axes, values, title in ((amplitude, abs(x), "Amplitude"), (phase, angle, "Phase, radians")):
        low, high = np.quantile(values[view], [0.002, 0.998])
        colours = "gray" if axes is amplitude else "twilight" if high - low > 6 else "viridis"
        shown = np.where(view, values, np.nan)[box]
        show(axes, shown, title, cmap=colours, vmin=low, vmax=high, aspect=aspect)
        _scale_bar(axes, shown.shape[1], pixel)
    if is_probe:
        powers = [intensity(mode[np.newaxis]).sum() for mode in refined.modes]
        share = f": {max(powers) / sum(powers):.0%}, first of {len(powers)} modes"
        strongest = refined.modes[np.argmax(powers)]
        _show_complex(lens, strongest, "Probe" + share * (len(powers) > 1), aspect)
        _scale_bar(lens, A.pattern_shape[1], pixel)
    else:
        _show_complex(lens, record["pupil"], "Pupil", 1)
    given = A.places if setup.positions is None else setup.positions[number] - record["origin"]
    _draw_corrections(moves, given, refined.places - given)
    _draw_agreement(rings, record["agreement"], float(record["resolution"]), pixel)
    if len(residuals) > 1:
        draw_every_item(last, residuals, converged)
    else:
        _draw_exposures(last, record["exposure"])
    save_figure(figure, path, dpi=100)


def _show_complex(axes: Any, values: Array, title: str, aspect: float) -> None:
    hue, size = np.angle(values) / (2 * np.pi) + 0.5, np.abs(values)
    colours = np.dstack([hue, np.full(hue.shape, 0.8), size / size.max()])
    axes.imshow(require("matplotlib.colors", "demo").hsv_to_rgb(colours), aspect=aspect)
    axes.set(title=title, xlabel="Amplitude as brightness, phase as hue")


def _scale_bar(axes: Any, width: int, pixel: Array | None) -> None:
    if pixel is None:
        return
    most = width * pixel[1] / 3
    decade = 10.0 ** math.floor(math.log10(most))
    length = max(step * decade for step in (1, 2, 5) if step == 1 or step * decade <= most)
    bar = require("mpl_toolkits.axes_grid1.anchored_artists", "demo").AnchoredSizeBar
    size = {"size_vertical": width / 100, "pad": 0.3, "sep": 3}
    axes.add_artist(
        bar(axes.transData, length / pixel[1], _in_words(length), "lower right", **size)
    )
    axes.set(xticks=[], yticks=[])


def _in_words(metres: float) -> str:
    power = min(max(3 * math.floor(math.log10(metres * 1.001) / 3), min(_UNITS)), 0)
    return f"{metres / 10.0**power:.3g} {_UNITS[power]}"


def _draw_corrections(axes: Any, given: Array, moves: Array) -> None:
    moves = moves - moves.mean(axis=0)
    axes.plot(*given.T[::-1], ".", color="0.6", markersize=2)
    axes.set(title="Positions: not changed", xlabel="Column", ylabel="Row", aspect="equal")
    axes.invert_yaxis()
    if (size := math.sqrt(np.mean(np.sum(moves**2, axis=1)))) > 1e-6:
        step = np.ptp(given, axis=0).max() / math.sqrt(len(given))
        times = max(1, round(0.6 * step / size))
        arrows = {"angles": "xy", "scale_units": "xy", "scale": 1 / times, "color": "C3"}
        axes.quiver(*given.T[::-1], *moves.T[::-1], **arrows)
        axes.set_title(f"Corrections: {size:.2g} px rms" + f", drawn {times}×" * (times > 1))


def _draw_agreement(axes: Any, agreement: Array, resolution: float, pixel: Array | None) -> None:
    axes.plot((np.arange(len(agreement)) + 0.5) / (2 * len(agreement)), agreement, ".-")
    axes.set(xlim=(0, 0.51), ylim=(-0.1, 1.05), title="Resolution: not measured")
    axes.set(xlabel="Cycles a pixel", ylabel="Ring correlation of two halves")
    if math.isfinite(resolution):
        axes.axvline(0.5 / resolution, color="C3", linestyle="--")
        length = "" if pixel is None else f", {_in_words(resolution * pixel.max())}"
        axes.set_title(f"Resolution (half-period): {resolution:.2g} px{length}")


def _draw_exposures(axes: Any, exposure: Array) -> None:
    learned = not np.isnan(exposure).all()
    axes.plot(exposure if learned else np.ones(len(exposure)), ".", markersize=3)
    axes.set(title="Exposures" + ": not changed" * (not learned), xlabel="Frame")
