"""Opens a run's files, and checks that they describe one problem."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from unsquare._arrays import Array, Shape, working_dtype
from unsquare.files.opening import Source, open_array, open_sibling
from unsquare.files.stored import FileError, Stored, blaming, sized
from unsquare.operators import CodedDiffraction, Dense, Operator, OperatorLike, as_operator
from unsquare.stacks.items import Frames, Items, companion_framings, framings


@dataclass(frozen=True)
class Layout:
    """What the numbers in the files mean, and how they are arranged."""

    amplitudes: bool = False
    """The patterns, a dark image and the saturation are |Ax|, and are squared."""
    stack_axis: int | None = None
    """By default the last in MATLAB files, and the first elsewhere."""
    mask_slowest: bool = False
    """The patterns hold every item's first mask, then every item's second."""
    phase_masks: bool = False
    """The masks are phases in radians."""
    grey_range: tuple[float, float] | None = None
    """The masks are an SLM's grey levels, and these two give phases of 0 and 2π."""
    ndim: int | None = None
    """The number of axes of x; by default a 2-D array is one mask."""
    padded: bool = False
    """The patterns are larger than the masks."""
    signal_shape: Sequence[int] | None = None
    """The shape of x under a matrix, whose columns are in row-major order."""
    precision: Literal["single", "double"] | None = None
    """By default, that of the masks or the matrix."""


class Inputs:
    """``A`` and ``patterns``, and the arrays that go with them."""

    A: Operator
    patterns: Items

    def __init__(self, patterns: Source, layout: Layout, resources: ExitStack) -> None:
        self.layout = layout
        self.shared: dict[str, Array] = {}
        """Arguments of `reconstruct` that are the same for every item."""
        self.opened: dict[str, Stored] = {}
        self._streamed: dict[str, Items] = {}
        self._source, self._resources = patterns, resources
        self._stored = self.open(patterns, "intensities")
        if self._stored.dtype.kind == "c":
            raise FileError(f"{self._stored.label}: is complex, but patterns must be real")

    def open(self, source: Source, role: str) -> Stored:
        self.opened[role] = open_array(source, self._resources, role)
        return self.opened[role]

    def stored_centering(self) -> bool | None:
        flag = open_sibling(self._source, self._resources, "centered")
        if flag is not None and math.prod(flag.shape) != 1:
            raise FileError(f"{flag.label}: is {sized(flag.shape)}, not one true or false value")
        return None if flag is None else bool(flag.read().item())

    def set_operator(
        self, masks: Source | None, matrix: Source | None, operator: "OperatorLike | None"
    ) -> None:
        """Masks give an operator that is not centred."""
        if sum(given is not None for given in (masks, matrix, operator)) > 1:
            raise ValueError("expected only one of masks, matrix and operator")
        if operator is not None:
            self.A = as_operator(operator)
        elif masks is not None or matrix is not None:
            self.open(*((masks, "masks") if masks is not None else (matrix, "matrix")))  # type: ignore[arg-type]
        else:
            self._open_sibling_operator()
        if "masks" in self.opened:
            self._set_masks(self.opened["masks"])
            return
        self._refuse(["phase_masks", "grey_range", "ndim", "padded"], "masks")
        if "matrix" in self.opened:
            self._set_matrix(self.opened["matrix"])
        else:
            self._refuse(["signal_shape", "precision"], "a matrix")
            self._find_patterns(self.A.measurement_shape, self.A.pattern_count, "the operator")

    def add_detector_array(self, source: Source, role: Literal["dark", "valid"]) -> None:
        """One frame, or one for each mask, item or pattern. Other dark frames are averaged."""
        stored = self.open(source, role)
        name = "background" if role == "dark" else role
        if stored.dtype.kind == "c":
            raise FileError(f"{stored.label}: is complex, but --{role} must be real")
        frames = self._companion(stored, self.patterns.frames.shape)
        count, n_masks = math.prod(frames.counts), self.A.pattern_count
        # An axis of length one where the masks would be says that each item has its own.
        lone_mask = len(frames.counts) > 1 and frames.counts[self.layout.mask_slowest - 1] == 1
        if lone_mask and 1 < count == self.patterns.count and n_masks > 1:
            each_item = (1, *self.A.measurement_shape[1:])
            self._streamed[name] = Items(frames, each_item, 1, self.layout.mask_slowest)
        elif count in (1, n_masks):
            shape = self.A.measurement_shape[count < n_masks :]
            self.shared[name] = self._converted(name, frames.read()).reshape(shape)
        elif count == self.patterns.count * n_masks:
            self._streamed[name] = Items(
                frames, self.A.measurement_shape, n_masks, self.layout.mask_slowest
            )
        elif role == "dark":
            each = Items(frames, self.A.measurement_shape[n_masks > 1 :], 1, mask_slowest=False)
            total, seen = np.zeros((2, *each.item_shape))
            for index in range(count):
                dark = self._converted(name, each.read(range(index, index + 1)))[0]
                total += np.where(np.isfinite(dark), dark, 0)
                seen += np.isfinite(dark)
            self.shared[name] = np.where(seen > 0, total / np.maximum(seen, 1), np.nan)
        else:
            raise FileError(
                f"{stored.label}: holds {count} frames, not one, one a mask or one a pattern"
            )

    def add_item_array(
        self, source: Source, name: str, shape: Shape, *, shared: bool = False
    ) -> None:
        """An array of ``shape`` for all the items or, unless ``shared``, one for each."""
        stored = self.open(source, name)
        frames = self._companion(
            stored, shape, by_mask=name == "exposure" and self.layout.mask_slowest
        )
        count = math.prod(frames.counts)
        if count == 1:
            self.shared[name] = frames.read().reshape(shape)
        elif count == self.patterns.count and not shared:
            self._streamed[name] = Items(frames, shape, 1, mask_slowest=False)
        else:
            allowed = "one" if shared else f"one or {self.patterns.count}"
            raise FileError(f"{frames.stored.label}: holds {count} arrays, not {allowed}")

    def read(self, span: range) -> dict[str, Array]:
        """``y``, and the other arguments of `reconstruct` that differ from item to item."""
        sources = {"y": self.patterns} | self._streamed
        return {name: self._converted(name, items.read(span)) for name, items in sources.items()}

    def _converted(self, name: str, values: Array) -> Array:
        if name == "valid":
            return np.asarray(np.abs(values) > 0)
        squared = self.layout.amplitudes and name in ("y", "background")
        if not squared and name != "background":
            return values
        converted = np.array(values, np.float64)
        if values.dtype.kind in "iu":
            converted[values == np.iinfo(values.dtype).max] = np.nan  # Detector gaps stay gaps.
        return converted**2 if squared else converted

    def _refuse(self, names: list[str], needed: str) -> None:
        for name in names:
            if getattr(self.layout, name):
                raise ValueError(f"--{name.replace('_', '-')} applies only to {needed}")

    def _open_sibling_operator(self) -> None:
        for role in ("masks", "matrix"):
            if (stored := open_sibling(self._source, self._resources, role)) is not None:
                self.opened[role] = stored
                return
        raise FileError(f"{self._stored.label}: has no masks beside it; give --masks or --matrix")

    def _set_masks(self, stored: Stored) -> None:
        self._refuse(["signal_shape"], "a matrix")
        ndim = self.layout.ndim or (len(stored.shape) - (len(stored.shape) > 2))
        if not 1 <= ndim <= 3 or len(stored.shape) not in (ndim, ndim + 1):
            raise FileError(f"{stored.label}: is {sized(stored.shape)}, not a stack of masks")
        choices = companion_framings(stored, ndim, self.layout.stack_axis)
        seen = [frames.shape for frames in framings(self._stored, ndim, self.layout.stack_axis)]
        if self.layout.padded:
            patterns = math.prod(self._stored.shape) // math.prod(seen[0])
            choices = [f for f in choices if patterns % math.prod(f.counts) == 0] or choices
        masks = next((frames for frames in choices if frames.shape in seen), choices[0])
        pattern, n_masks = seen[0] if self.layout.padded else masks.shape, math.prod(masks.counts)
        self._find_patterns((n_masks, *pattern), n_masks, stored.label, pattern)
        with blaming(stored.label):
            values = self._in_precision(self._transmissions(masks.read()))
            self.A = CodedDiffraction(values, ndim=ndim, pattern_shape=pattern)
            _ = self.A.unit_scale  # Refuses masks that are all zero.

    def _transmissions(self, values: Array) -> Array:
        if not self.layout.phase_masks and self.layout.grey_range is None:
            return values
        if values.dtype.kind == "c":
            raise ValueError("is complex, so it holds neither phases nor grey levels")
        phases = values.astype(np.float64)
        if self.layout.grey_range is not None:
            zero, turn = self.layout.grey_range
            if self.layout.phase_masks or zero == turn:
                raise ValueError("--grey-range needs two different levels, and no --phase-masks")
            phases = (phases - zero) * (2 * np.pi / (turn - zero))
        with np.errstate(invalid="ignore"):
            return np.asarray(np.exp(1j * phases), working_dtype(values.dtype, real=False))

    def _set_matrix(self, stored: Stored) -> None:
        if len(stored.shape) != 2:
            raise FileError(f"{stored.label}: is {sized(stored.shape)}, not a matrix")
        self._find_patterns(stored.shape[:1], 1, stored.label)
        with blaming(stored.label):
            matrix = np.ascontiguousarray(self._in_precision(stored.read()))
            self.A = Dense(matrix, signal_shape=self.layout.signal_shape)
            _ = self.A.unit_scale

    def _in_precision(self, values: Array) -> Array:
        if self.layout.precision is None:
            return values
        precision: Any = {"single": np.float32, "double": np.float64}[self.layout.precision]
        return values.astype(working_dtype(precision, real=values.dtype.kind != "c"), copy=False)

    def _find_patterns(
        self, item_shape: Shape, n_masks: int, owner: str, pattern: Shape | None = None
    ) -> None:
        pattern = pattern or item_shape[len(item_shape) > 1 :]
        stored, axis = self._stored, self.layout.stack_axis
        choices = list(framings(stored, len(pattern), axis))
        fitting = [frames for frames in choices if frames.shape == pattern]
        # A matrix's rows may be a camera's pixels. MATLAB would number those the other way.
        if len(item_shape) == 1 and not stored.matlab and len(stored.shape) > 2:
            fitting += [f for f in framings(stored, 2, axis) if (math.prod(f.shape),) == pattern]
        if not fitting:
            padding = ", --padded or --ndim" if "masks" in self.opened else ""
            raise FileError(
                f"{stored.label}: has shape {stored.shape}, with patterns of "
                f"{sized(choices[0].shape)}, but {owner} calls for {sized(pattern)}; "
                f"see --stack-axis{padding}"
            )
        self.patterns = Items(fitting[0], item_shape, n_masks, self.layout.mask_slowest)

    def _companion(self, stored: Stored, shape: Shape, *, by_mask: bool = False) -> Frames:
        """``by_mask`` says that the array's own axis, one of masks, should be its slowest."""
        axis = (0 if stored.matlab else -1) if by_mask else self.layout.stack_axis
        for frames in companion_framings(stored, len(shape), axis):
            if frames.shape == shape:
                return frames
        raise FileError(f"{stored.label}: has shape {stored.shape}, but {shape} is needed")
