"""The operator that masks or a matrix describe, and the items that it makes of the patterns."""

import math
from typing import Any

import numpy as np

from unsquare._arrays import Array, Shape, working_dtype
from unsquare._options import require_choice
from unsquare.files.stored import FileError, Stored, blaming, require_room, sized
from unsquare.operators import CodedDiffraction, Dense, Operator
from unsquare.operators.diffraction import TRANSFORMS
from unsquare.operators.windows import Windowed
from unsquare.stacks.items import Frames, Items, companion_framings, framings
from unsquare.stacks.layout import Layout, refuse

# The least that a solve takes. Checked before reading, which can take minutes to unpack a file.
_MEMORY_FOR_EACH_MEASUREMENT = 24
FOR_MASKS = ["phase_masks", "grey_range", "ndim", "padded", "transform"]


def from_masks(stored: Stored, patterns: Stored, layout: Layout) -> tuple[Operator, Items]:
    """The operator is not centred."""
    refuse(layout, ["signal_shape"], "a matrix")
    # In a folder of stacks, each file is one mask if the patterns could be such volumes.
    volumes = layout.padded or stored.shape[1:] == patterns.shape[-3:]
    if stored.pages is not None and (layout.ndim or 2 + volumes) == 2:
        stored = stored.pages
    ndim = layout.ndim or (len(stored.shape) - (len(stored.shape) > 2))
    if not 1 <= ndim <= 3 or len(stored.shape) not in (ndim, ndim + 1):
        raise FileError(f"{stored.label}: is {sized(stored.shape)}, not a stack of masks")
    choices = companion_framings(stored, ndim, layout.stack_axis)
    seen = list(framings(patterns, ndim, layout.stack_axis))
    masks = next((frames for frames in choices if _fit(frames, seen, layout)), choices[0])
    pattern, n_masks = seen[0].shape if layout.padded else masks.shape, math.prod(masks.counts)
    items = find_items(
        patterns, layout, (n_masks, *pattern), n_masks, stored.label, ", --padded or --ndim"
    )
    transform = "auto" if layout.transform is None else layout.transform
    require_choice(transform, TRANSFORMS, "transform")
    with blaming(stored.label):
        values = in_precision(transmissions(masks.read(), layout), layout)
        A = CodedDiffraction(values, ndim=ndim, pattern_shape=pattern, transform=transform)
        _ = A.unit_scale  # Refuses masks that are all zero.
    return A, items


def without_masks(patterns: Stored, layout: Layout) -> tuple[Operator, Items]:
    """A lone pattern for each item. The operator is not centred."""
    refuse(layout, ["phase_masks", "grey_range", "padded"], "masks")
    refuse(layout, ["signal_shape"], "a matrix")
    shape = next(framings(patterns, layout.ndim or 2, layout.stack_axis)).shape
    items = find_items(patterns, layout, (1, *shape), 1, "--plain")
    with blaming(patterns.label):
        dtype = in_precision(np.ones(1, np.complex64), layout).dtype
        A = CodedDiffraction.plain(shape, dtype=dtype)
    return A.replace(transform=layout.transform) if layout.transform else A, items


def from_matrix(stored: Stored, patterns: Stored, layout: Layout) -> tuple[Operator, Items]:
    refuse(layout, FOR_MASKS, "masks")
    if len(stored.shape) != 2:
        raise FileError(f"{stored.label}: is {sized(stored.shape)}, not a matrix")
    items = find_items(patterns, layout, stored.shape[:1], 1, stored.label)
    with blaming(stored.label):
        entry = working_dtype(stored.dtype, real=stored.dtype.kind != "c")
        require_room(stored.shape, entry.itemsize, "a matrix")
        matrix = np.ascontiguousarray(in_precision(stored.read(), layout))
        A = Dense(matrix, signal_shape=layout.signal_shape)
        _ = A.unit_scale
    return A, items


def from_operator(A: Operator, patterns: Stored, layout: Layout) -> tuple[Operator, Items]:
    refuse(layout, FOR_MASKS, "masks")
    refuse(layout, ["signal_shape", "precision"], "a matrix")
    shape, scan = A.measurement_shape, isinstance(A, Windowed)
    return A, find_items(patterns, layout, shape, A.pattern_count, "the operator", scan=scan)


def _fit(masks: Frames, patterns: list[Frames], layout: Layout) -> bool:
    """Whether this way of seeing the masks goes with one of those ways of seeing the patterns."""
    if not layout.padded:
        return any(frames.shape == masks.shape for frames in patterns)
    likeliest, n_masks = patterns[0], math.prod(masks.counts)
    try:
        Items(likeliest, (n_masks, *likeliest.shape), n_masks, layout.mask_slowest)
    except FileError:
        return False
    return all(m <= p for m, p in zip(masks.shape, likeliest.shape, strict=False))


def transmissions(values: Array, layout: Layout) -> Array:
    if not layout.phase_masks and layout.grey_range is None:
        return values
    if values.dtype.kind == "c":
        raise ValueError("is complex, so it holds neither phases nor grey levels")
    phases = values.astype(np.float64)
    with np.errstate(all="ignore"):  # The operator refuses what is not finite.
        if layout.grey_range is not None:
            zero, turn = layout.grey_range
            if layout.phase_masks or zero == turn:
                raise ValueError("--grey-range needs two different levels, and no --phase-masks")
            phases = (phases - zero) * (2 * np.pi / (turn - zero))
        return np.asarray(np.exp(1j * phases), working_dtype(values.dtype, real=False))


def in_precision(values: Array, layout: Layout) -> Array:
    if layout.precision is None:
        return values
    require_choice(layout.precision, ("single", "double"), "precision")
    precision: Any = {"single": np.float32, "double": np.float64}[layout.precision]
    return values.astype(working_dtype(precision, real=values.dtype.kind != "c"), copy=False)


def find_items(
    stored: Stored,
    layout: Layout,
    item_shape: Shape,
    n_masks: int,
    owner: str,
    options: str = "",
    *,
    scan: bool = False,
) -> Items:
    """``owner`` is what calls for that shape, and ``options`` may explain a mismatch."""
    pattern, axis = item_shape[len(item_shape) > 1 :], layout.stack_axis
    choices = list(framings(stored, len(pattern), axis))
    fitting = [frames for frames in choices if frames.shape == pattern]
    # A matrix's rows may be a camera's pixels. MATLAB would number those the other way.
    if len(item_shape) == 1 and not stored.matlab and len(stored.shape) > 2:
        fitting += [f for f in framings(stored, 2, axis) if (math.prod(f.shape),) == pattern]
    if not fitting:
        raise FileError(
            f"{stored.label}: has shape {stored.shape}, with patterns of "
            f"{sized(choices[0].shape)}, but {owner} calls for {sized(pattern)}; "
            f"see --stack-axis{options}"
        )
    with blaming(stored.label):
        each = stored.dtype.itemsize if scan else _MEMORY_FOR_EACH_MEASUREMENT
        require_room(item_shape, each, "an item")
    return Items(fitting[0], item_shape, n_masks, layout.mask_slowest, scan=scan)
