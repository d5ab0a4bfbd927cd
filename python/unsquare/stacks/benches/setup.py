"""The near field that distances and masks describe, and the items that it makes of the patterns."""

import math
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array
from unsquare.files.stored import FileError, Stored, blaming, require_room, sized
from unsquare.files.units import METRES, scale_of
from unsquare.operators import FreeSpace, NearField
from unsquare.stacks.instrument import find_items, in_precision, transmissions
from unsquare.stacks.items import Items, companion_framings, framings
from unsquare.stacks.layout import Layout, flag, refuse
from unsquare.stacks.optics import FOR_SCANS, Optics
from unsquare.stacks.scans.geometry import stored_length, wavelength_of


@dataclass(frozen=True)
class BenchSetup:
    A: NearField
    reading: str | None = None
    """How the files were understood, in words."""

    def remedy(self, message: str) -> str | None:
        """What to try on the command line after that verdict."""
        if not (self.reading and "fit badly at their edges" in message):
            return None
        A, seen = self.A, min(self.A.field_shape[1:])
        reach = A.propagation.spread(np.abs(A.distances).max()) / 4
        margin = 8 * math.ceil(max(min(reach, seen / 2), min(A.signal_shape) - seen) / 8)
        return f"To enlarge the grid, run again with --margin {margin}."


def is_bench(patterns: Stored, masks: Stored | None, optics: Optics) -> bool:
    """A far field's file may note its distance too, so with masks only ``distances`` will do."""
    asked = optics.wavelength or optics.energy or optics.pixel or optics.detector_pixel
    names = ["distances"] + ["distance"] * bool(masks is None or asked)
    return optics.distance is not None or any(map(patterns.sibling, names))


def from_distances(
    patterns: Stored, masks: Stored | None, layout: Layout, optics: Optics
) -> tuple[NearField, Items, BenchSetup]:
    """What is not given is looked for beside the patterns."""
    refuse(optics, FOR_SCANS, "a scan")
    refuse(layout, ["ndim", "transform"], "masks in the far field")
    refuse(layout, ["signal_shape"], "a matrix")
    if len(patterns.shape) < 2:
        raise FileError(f"{patterns.label}: is {sized(patterns.shape)}, not a camera's frames")
    binning = optics.binning or int(_stored_binning(patterns))
    space = _space(patterns, optics, binning)
    pixels = next(framings(patterns, 2, layout.stack_axis)).shape
    grid, values = np.multiply(pixels, binning), None
    if masks is None:
        refuse(layout, ["phase_masks", "grey_range", "padded"], "masks")
    else:
        if len((masks := masks.pages or masks).shape) not in (2, 3):
            raise FileError(f"{masks.label}: is {sized(masks.shape)}, not a stack of masks")
        choices = companion_framings(masks, 2, layout.stack_axis)
        frames = next((one for one in choices if one.shape == tuple(grid)), choices[0])
        with blaming(masks.label):
            values = in_precision(transmissions(frames.read(), layout), layout)
        grid = np.maximum(grid, frames.shape)
    shape = [int(n) + 2 * (optics.margin or 0) for n in grid]
    with blaming((masks or patterns).label):
        if values is not None:
            values = _in_the_middle(values, shape)
        dtype = {"double": np.complex128, "single": np.complex64}.get(layout.precision or "")
        A = NearField(
            shape, space, masks=values, pattern_shape=pixels, binning=binning, dtype=dtype
        )
    count, owner = A.pattern_count, "the camera"
    if (
        masks is None
        and (found := math.prod(next(framings(patterns, 2, layout.stack_axis)).counts)) % count
    ):
        raise FileError(
            f"{patterns.label}: holds {found} patterns, but there are {count} distances"
        )
    items = find_items(patterns, layout, A.measurement_shape, count, owner)
    near, far = (_in_words(z) for z in (A.distances.min(), A.distances.max()))
    noun = "hologram" if masks is None else "masked pattern"
    reading = (
        f"Read {count} {noun}{'s' * (count > 1)} of {sized(pixels)} "
        f"an item, at {near if near == far else f'{near} to {far}'} in light of "
        f"{_in_words(space.wavelength)}. x has {sized(shape)} pixels of {_in_words(space.pixel)}."
    )
    return A, items, BenchSetup(A, reading)


def _space(patterns: Stored, optics: Optics, binning: int) -> FreeSpace:
    distances: object = optics.distance
    if distances is None:
        stored = patterns.sibling("distances") or patterns.sibling("distance")
        assert stored is not None
        distances = np.squeeze(stored.read() * (scale_of(stored, METRES) or 1))
    pixel: object = optics.pixel
    if pixel is None and optics.detector_pixel is None:
        pixel = stored_length(patterns, "pixel")
    if pixel is None and (
        pitch := optics.detector_pixel or stored_length(patterns, "detector_pixel")
    ):
        pixel = float(pitch) / binning
    lengths = {"wavelength": wavelength_of(patterns, optics), "pixel": pixel}
    if missing := [flag(name) for name, value in lengths.items() if value is None]:
        raise FileError(f"{patterns.label}: a distance also needs {' and '.join(missing)}")
    if float(lengths["wavelength"]) > 0.1:  # type: ignore[arg-type]
        raise ValueError("expected a unit on --wavelength, as in 633nm: a bare number is in metres")
    return FreeSpace(distances, **{name: float(value) for name, value in lengths.items()})  # type: ignore[arg-type]


def _stored_binning(patterns: Stored) -> float:
    if (stored := patterns.sibling("binning")) is None:
        return 1
    values = np.unique(stored.read())
    if len(values) > 1 or not 1 <= values[0].real == np.round(values[0].real) < 2**24:
        raise FileError(f"{stored.label}: is not one whole number of one or more; give --binning")
    return float(values[0].real)


def _in_the_middle(masks: Array, shape: list[int]) -> Array:
    """No light passes outside the modulator."""
    spare = np.subtract(shape, masks.shape[-2:])
    sides = [(0, 0)] * (masks.ndim - 2) + [(n // 2, n - n // 2) for n in spare.tolist()]
    require_room((*masks.shape[:-2], *shape), masks.itemsize, "a stack of masks")
    return np.pad(masks, sides)


def _in_words(length: float) -> str:
    unit = next((u for u in ("m", "mm", "um") if abs(length) >= METRES[u]), "nm") if length else "m"
    return f"{length / METRES[unit]:.4g} {unit}"
