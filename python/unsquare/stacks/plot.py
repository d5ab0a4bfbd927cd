"""A figure of one item's image, residual and convergence."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.channels import Noiseless
from unsquare.data.calibration import is_auto
from unsquare.measurement import measure
from unsquare.output.figures import as_picture, new_figure, save_figure
from unsquare.output.results import Fields
from unsquare.stacks.chunks import ChunkSolver
from unsquare.stacks.trace import Trace


def draw(
    path: Path,
    solver: ChunkSolver,
    item: dict[str, Array],
    records: Fields,
    trace: Trace,
    number: int,
    residuals: Array,
    converged: Array,
) -> None:
    """``item`` and ``records`` are those of the picture that has item ``number``."""
    record = {name: values[trace.row] for name, values in records.items()}
    A, measured = solver.operator(record) or solver.A, _amplitudes(solver, item, record, trace.row)
    rms = np.sqrt(np.nanmean(measured**2))

    def misfit(x: Array) -> Array:
        return np.asarray((np.sqrt(measure(A, x)) - measured) / rms)

    history = [(one.passes, np.sqrt(np.nanmean(misfit(one.x) ** 2))) for one in trace.iterates]
    x = record["x"]
    figure = titled_figure(record, number)
    image, phase, residual, pattern, convergence, stack = figure.subplots(2, 3).flat
    show_signal(image, phase, records["x"], trace.row)
    first = (0,) * (len(A.measurement_shape) > 1)
    error = misfit(x)
    limit = np.nanmax(np.abs(error)) or 1
    title = "Residual, (|Ax| − √y) / rms √y"
    show(residual, error[first], title, cmap="coolwarm", vmin=-limit, vmax=limit)
    show(pattern, measured[first], "First pattern, √y", cmap="gray")
    convergence.semilogy(*np.reshape(history, (-1, 2)).T, ".-")
    convergence.set(title="Convergence", xlabel="Passes", ylabel="Residual")
    draw_every_item(stack, residuals, converged)
    save_figure(figure, path, dpi=100)


def show_signal(image: Any, phase: Any, colors: Array, row: int) -> None:
    """Draw x, which is one row among the ``colors`` of a picture, and its phase or its values."""
    x = colors[row]
    if x.dtype.kind == "c":
        show(image, np.abs(x), "Amplitude of x", cmap="gray")
        widest = max(np.quantile(np.abs(np.angle(x)), 0.98), 0.05)
        colours = {"cmap": "twilight_shifted", "vmin": -widest, "vmax": widest}
        show(phase, np.angle(x), "Phase of x, radians", **colours)
    else:
        show(image, x, "x", cmap="gray")
        phase.hist(x.ravel(), 64)
        phase.set(title="Values of x", ylabel="Points")
    if len(colors) == 3 and x.ndim == 2:
        image.images[0].colorbar.remove()
        image.imshow(as_picture(np.abs(colors) / (np.abs(colors).max() or 1)))


def titled_figure(record: Any, number: int) -> Any:
    figure = new_figure((13, 7.5))
    figure.get_layout_engine().set(w_pad=0.2)  # Or square images push their labels off the edge.
    verdict = "converged" if record["converged"] else "did not converge"
    figure.suptitle(
        f"Item {number} {verdict}: residual {record['residual']:.2g}, "
        f"estimated error {record['error_estimate']:.2g}"
    )
    return figure


def draw_every_item(
    stack: Any, scores: Array, converged: Array, name: str = "Residual", scale: str = "log"
) -> None:
    for chosen, style, label in ((converged, ".", "converged"), (~converged, "rx", "did not")):
        stack.plot(np.flatnonzero(chosen), scores[chosen], style, label=f"{chosen.sum()} {label}")
    stack.set(title="Every item", xlabel="Item", ylabel=name, yscale=scale)
    stack.locator_params(axis="x", integer=True, min_n_ticks=1)
    stack.legend()


def _amplitudes(solver: ChunkSolver, item: dict[str, Array], record: Any, row: int) -> Array:
    """√y after the detector's corrections, with NaN where y is not used."""
    given = vars(solver.settings) | item
    background, exposure = (
        _learned(record, name) if given[name] is None or is_auto(given[name]) else given[name]
        for name in ("background", "exposure")
    )
    settings = replace(
        solver.settings, valid=given["valid"], background=background, exposure=exposure
    )
    intensities = settings.intensities(solver.A, item["y"])
    block = next(block for block in intensities.blocks(1, Noiseless()) if block.items[0] == row)
    y = np.where(True if block.valid is None else block.valid, np.maximum(block.y, 0), np.nan)
    return np.asarray(np.sqrt(y)).reshape(solver.A.measurement_shape)


def _learned(record: Any, name: str) -> Array | None:
    return record[name] if name in record and np.isfinite(record[name]).all() else None


def show(axes: Any, values: Array, title: str, **colours: Any) -> None:
    """A line, an image, or the middle plane of a volume."""
    axes.set_title(title)
    if values.ndim == 1:
        axes.plot(values, linewidth=0.8)
        return
    plane = values[tuple(size // 2 for size in values.shape[:-2])]
    axes.figure.colorbar(axes.imshow(plane, **colours), ax=axes, shrink=0.85)
