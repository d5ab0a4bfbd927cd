"""Matplotlib figures in files. A name with no extension gets a PNG."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare._extras import require
from unsquare.files.stored import FileError
from unsquare.output.safety import atomically, check_output


def new_figure(inches: tuple[float, float] | None = None) -> Any:
    return require("matplotlib.figure", "demo").Figure(inches, layout="constrained")


def check_figure(path: Path, inputs: Iterable[Path] = (), *, replace: bool = True) -> None:
    """Refuses now, before any work, what could not be saved afterwards."""
    canvas = require("matplotlib.backend_bases", "demo").FigureCanvasBase
    if _format(path) not in canvas.get_supported_filetypes():
        raise FileError(f"{path}: unknown format for a figure; try .png, .jpg, .pdf or .svg")
    check_output(path, inputs, replace=replace)


def save_figure(figure: Any, path: Path, *, dpi: int) -> None:
    with atomically(path) as scratch:
        figure.savefig(scratch, dpi=dpi, format=_format(path))


def _format(path: Path) -> str:
    return path.suffix[1:].lower() or "png"


def as_picture(planes: Array) -> Array:
    """One plane or three, from zero to one, as rows of pixels of 8-bit red, green and blue."""
    rgb = np.broadcast_to(planes, (3, *planes.shape[1:]))
    levels: Array = np.round(255 * np.clip(rgb, 0, 1)).astype(np.uint8)
    return np.moveaxis(levels, 0, -1)
