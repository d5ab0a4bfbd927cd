"""A scan's positions, from a table or a CXI file to the rows and columns of x."""

import itertools
import re

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare.files.cxi import beside, probe_offsets
from unsquare.files.stored import FileError, Stored, sized
from unsquare.files.units import METRES, scale_of, unit_named
from unsquare.operators.ptychography import LEAST_SPAN
from unsquare.stacks.optics import Optics
from unsquare.stacks.scans.geometry import Geometry

# Beside x and y, a name for the columns and that for the rows.
_OTHER_NAMES = {
    "horizontal": "vertical",
    "h": "v",
    "col": "row",
    "cols": "rows",
    "column": "row",
    "columns": "rows",
}
_FARTHEST = 20  # In windows, from one position to the nearest. No mere lack of overlap is so wide.


def stored_positions(frames: Stored) -> Stored | None:
    return beside(frames, "positions") or beside(frames, "translation")


def read_positions(
    stored: Stored, shape: Shape, geometry: Geometry, options: Optics
) -> tuple[Array, str]:
    """K × 2 or B × K × 2 in pixels, and the unit they were in. ``shape`` is that of a frame."""
    if stored.dtype.kind == "c":
        raise FileError(f"{stored.label}: is complex, but positions must be real")
    stated = options.position_unit
    if stored.name.rpartition("/")[2] == "translation":
        pairs, units = probe_offsets(stored), ["m", "m"]
    else:
        pairs, units = _from_table(stored)
    if not (known := np.isfinite(pairs).all(axis=-1)).all():
        raise FileError(f"{stored.label}: position {np.argmin(known)} is not finite")
    if stated is None and stored.unit:
        scale_of(stored, METRES | {"px": 1})  # Refuses any other.
        stated = unit_named(stored.unit)
    if not (span := float(np.ptp(pairs, axis=-2).max())):
        raise FileError(f"{stored.label}: has only one position, so it is no scan")
    usual = next(filter(None, units), "m" if span < LEAST_SPAN else "px")
    units = [stated or unit or usual for unit in units]
    order, signs = list(options.axes.order), options.axes.signs
    pairs, units = pairs[..., order] * signs, [units[i] for i in order]
    for axis in (axis for axis, unit in enumerate(units) if unit != "px"):
        if geometry.pixel is None:
            raise FileError(
                f"{stored.label}: has positions that span {span:.3g}, read as {units[axis]}, but "
                f"the size of x's pixels is not known; give --pixel, or {geometry.missing}"
            )
        pairs[..., axis] *= METRES[units[axis]] / geometry.pixel[axis]
    _require_plausible(stored, pairs.reshape(-1, *pairs.shape[-2:])[0], shape, units[0])
    return pairs, units[0]


def _from_table(stored: Stored) -> tuple[Array, list[str]]:
    """The rows and the columns, and any unit that the header gives for each."""
    table = stored.read().astype(float)
    columns = _named_columns(stored) if table.ndim == 2 else None
    if columns is None:
        table = table.T if table.ndim == 2 and len(table) == 2 < table.shape[1] else table
        if table.ndim < 2 or table.shape[-1] != 2:
            raise FileError(
                f"{stored.label}: is {sized(stored.shape)}, but positions are K × 2, the row and "
                "then the column, or a table whose header names x and y"
            )
        columns = [0, 1]
    words = ([w for line in stored.headings for w in _words(line[i])] for i in columns)
    # A lone A is more often a label than an ångström.
    units = ([unit_named(word) for word in found if word != "a"] for found in words)
    return table[..., columns], [next((u for u in us if u in (*METRES, "px")), "") for us in units]


def _named_columns(stored: Stored) -> list[int] | None:
    """Where a table has x and y too, its rows and columns only number a raster."""
    for partner in (lambda word: word.replace("x", "y"), _OTHER_NAMES.get):
        for line in stored.headings:
            cells = list(enumerate(map(_words, line)))
            pairs = {
                (row, column)
                for (row, down), (column, across) in itertools.permutations(cells, 2)
                if any(partner(word) != word and partner(word) in down for word in across)
            }
            if len(pairs) > 1:
                found = ", ".join(repr(line[i]) for i in sorted(set().union(*pairs)))
                raise FileError(f"{stored.label}: any of {found} may be the positions; keep two")
            if pairs:
                return list(pairs.pop())
    return None


def _words(heading: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[XY])", " ", heading).lower())


def _require_plausible(stored: Stored, pairs: Array, shape: Shape, unit: str) -> None:
    from scipy.spatial import KDTree

    distinct, span = np.unique(pairs, axis=0), np.ptp(pairs, axis=0).max()
    if not LEAST_SPAN <= span < 1e12:
        fault = f"span {span:.3g} pixels"
    elif (step := np.median(KDTree(distinct).query(distinct, [2])[0])) > _FARTHEST * max(shape):
        fault = f"are {step:.3g} pixels apart, with frames of {sized(shape)}"
    else:
        return
    raise FileError(
        f"{stored.label}: read as {unit}, the positions {fault}; "
        "check --position-unit and the geometry"
    )
