"""The operator that positions and a probe describe, and the scans that it makes of the frames."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare.files.cxi import beside
from unsquare.files.joining import joined
from unsquare.files.opening import open_array
from unsquare.files.stored import FileError, Stored, blaming, sized
from unsquare.operators import Ptychography
from unsquare.operators.ptychography import covering_shape
from unsquare.stacks.instrument import FOR_MASKS, find_items, in_precision
from unsquare.stacks.items import Items, companion_framings, framings
from unsquare.stacks.layout import Layout, refuse
from unsquare.stacks.optics import FOR_BENCHES, Optics
from unsquare.stacks.scans.geometry import Geometry, find_geometry
from unsquare.stacks.scans.positions import read_positions, stored_positions


@dataclass(frozen=True)
class Setup:
    """What is known of a run's scans beside their operator."""

    options: Optics
    geometry: Geometry
    guessed: bool = False
    """The operator's probe only stands in for a guess."""
    positions: Array | None = None
    """B × K × 2, if each scan has its own."""
    detector: dict[str, Stored] = field(default_factory=dict)
    """Whichever of ``dark``, ``valid`` and ``bad_pixels`` are stored with the frames."""
    reading: str | None = None
    """How the files were understood, in words."""

    def remedy(self, message: str) -> str | None:
        """What to try on the command line after that verdict."""
        if not self.reading or not message.startswith("Not recovered") or "max_passes" in message:
            return None
        far = self.geometry.propagation is None and self.geometry.pixel is not None
        near = "If these are near-field frames, give --focus." if far else None
        return self.options.remedy(message) or near


def is_scan(frames: Stored) -> bool:
    with ExitStack() as resources:
        return stored_positions(_member(frames, 0, resources)) is not None


def for_operator(options: Optics) -> Setup:
    """An operator's lengths may be in any unit, so only ``pixel`` gives its scale."""
    unused = [name for name in vars(options) if name not in ("pixel", "share_probe")]
    refuse(options, unused, "positions, not to an operator")
    return Setup(options, Geometry(None if options.pixel is None else np.full(2, options.pixel)))


def from_positions(
    frames: Stored,
    layout: Layout,
    options: Optics,
    resources: ExitStack,
    *,
    positions: Stored | None,
    probe: Stored | None,
    guess: bool,
) -> tuple[Ptychography, Items, Setup]:
    """What is not given is looked for beside the frames. The centring is left unstated."""
    refuse(options, FOR_BENCHES, "holograms and masks in the near field")
    refuse(layout, FOR_MASKS, "masks")
    refuse(layout, ["signal_shape"], "a matrix")
    if len(frames.shape) < 3:
        raise FileError(f"{frames.label}: is {sized(frames.shape)}, not a scan's stack of frames")
    shape, first = next(framings(frames, 2, layout.stack_axis)).shape, _member(frames, 0, resources)
    geometry = find_geometry(first, shape, options)
    table = positions or stored_positions(first)
    if table is None:
        raise FileError(f"{frames.label}: has no positions beside it; give --positions")
    pairs, unit = read_positions(table, shape, geometry, options)
    if positions is None and len(frames.members) > 1:
        numbers = range(len(frames.members))
        pairs = np.array([_of_member(frames, i, pairs, geometry, options) for i in numbers])
    pairs = pairs.reshape(-1, *pairs.shape[-2:])
    count = pairs.shape[1]
    items = find_items(frames, layout, (count, *shape), count, table.label, scan=True)
    if len(pairs) not in (1, items.count):
        raise FileError(
            f"{table.label}: holds the positions of {len(pairs)} scans, not of 1 or {items.count}"
        )
    probe = None if guess else probe or beside(first, "probe")
    modes = np.ones(shape) if probe is None else _read_probe(probe, shape, layout)
    modes = in_precision(
        modes.astype(complex), replace(layout, precision=layout.precision or "single")
    )
    span = np.ptp(pairs, axis=1).max(axis=0)
    size = covering_shape(span, shape)
    with blaming((probe or table).label):
        A = Ptychography(modes, pairs[0], propagation=geometry.propagation, shape=size)
        A = A if probe is None else _with_blur(A, probe)
    found = {
        role: _of_each(frames, first, role, items, resources)
        for role in ("dark", "valid", "bad_pixels")
    }
    detector = {role: stored for role, stored in found.items() if stored is not None}
    field_kind = "far" if geometry.propagation is None else "near"
    pixel = "" if geometry.pixel is None else f" of {_in_nanometres(geometry.pixel)}"
    reading = (
        f"Read {count} {field_kind}-field frames of {sized(shape)}, at positions in {unit} that "
        f"span {sized([round(n) for n in span])} pixels{pixel}. "
        + ("The probe is guessed." if probe is None else f"The probe starts as {probe.label}.")
    )
    own = pairs if len(pairs) > 1 else None
    return A, items, Setup(options, geometry, probe is None, own, detector, reading)


def _with_blur(A: Ptychography, probe: Stored) -> Ptychography:
    """A result's probe fits its frames only with the blur that was learned beside it."""
    if (stored := probe.sibling("blur")) is None or math.prod(stored.shape) != 3:
        return A
    shares = stored.read().ravel()
    return A.seen_through(blur=shares) if np.isfinite(shares).all() else A


def _in_nanometres(pixel: Array) -> str:
    return " × ".join(dict.fromkeys(f"{length * 1e9:.4g}" for length in pixel)) + " nm"


def _read_probe(stored: Stored, shape: Shape, layout: Layout) -> Array:
    """A series' result fills up its modes with zeros, which are dropped."""
    for modes in companion_framings(stored, 2, layout.stack_axis):
        if modes.shape == shape and max(modes.counts, default=1) == math.prod(modes.counts):
            values = modes.read().reshape(-1, *shape)
            return values[values.any(axis=(1, 2))] if values.any() else values
    raise FileError(
        f"{stored.label}: is {sized(stored.shape)}, not a probe of {sized(shape)} or its modes; "
        "give another --probe, or --probe guess"
    )


def _member(frames: Stored, number: int, resources: ExitStack) -> Stored:
    """The frames of one file of a glob or a folder, which knows what is beside them."""
    if not frames.members:
        return frames
    path = frames.members[number]
    return open_array(f"{path}:{frames.name}" if frames.name else path, resources, "intensities")


def _of_member(
    frames: Stored, number: int, like: Array, geometry: Geometry, options: Optics
) -> Array:
    """The positions of a file that is one scan of a series."""
    with ExitStack() as resources:
        one = _member(frames, number, resources)
        shape, table = one.shape[-2:], stored_positions(one)
        if table is None:
            fault = "has no positions"
        elif not (own := find_geometry(one, shape, options)).agrees_with(geometry):
            fault = "has another geometry than the first file"
        elif one.shape[:-2] != like.shape[:1]:
            fault = f"has {sized(one.shape[:-2])} frames for the first file's {len(like)} positions"
        elif (pairs := read_positions(table, shape, own, options)[0]).shape != like.shape:
            fault = f"has {len(pairs)} positions for {len(like)} frames"
        else:
            return pairs
    raise FileError(f"{frames.members[number]}: {fault}, so it needs a run of its own")


def _of_each(
    frames: Stored, first: Stored, role: str, items: Items, resources: ExitStack
) -> Stored | None:
    """A dark frame or a mask. Where each scan is a file, each has its own."""
    found = beside(first, role)
    if found is None or not 1 < len(frames.members) == items.count:
        return found

    def part(number: int, resources: ExitStack) -> Stored:
        if (stored := beside(_member(frames, number, resources), role)) is None:
            raise FileError(f"{frames.members[number]}: lacks the first file's {found.name}")
        return replace(stored, shape=(1, *stored.shape), fetch=lambda i: stored.read(i[1:])[None])

    each = replace(
        joined(items.count, part, resources, stack=False), label=found.label, name=found.name
    )
    if len(found.shape) > 2:
        return each
    return replace(
        each,
        shape=(items.count, 1, *found.shape),
        fetch=lambda index: each.read((index[0], *index[2:]))[:, np.newaxis],
    )
