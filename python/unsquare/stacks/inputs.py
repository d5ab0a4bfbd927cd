"""Opens a run's files, and checks that they describe one problem."""

import math
from contextlib import ExitStack
from typing import Any, Literal

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare.data.calibration import is_auto
from unsquare.data.gaps import largest_marks, negative_marks
from unsquare.files.cxi import beside
from unsquare.files.opening import Source, open_array
from unsquare.files.stored import FileError, Stored, blaming
from unsquare.operators import CodedDiffraction, NearField, Operator, OperatorLike, as_operator
from unsquare.operators.windows import Windowed
from unsquare.priors import Support
from unsquare.stacks.benches.setup import BenchSetup, from_distances, is_bench
from unsquare.stacks.flat import flattened
from unsquare.stacks.instrument import from_masks, from_matrix, from_operator, without_masks
from unsquare.stacks.items import Frames, Items, companion_framings
from unsquare.stacks.layout import Layout, flag, refuse
from unsquare.stacks.optics import Optics
from unsquare.stacks.scans.setup import Setup, for_operator, from_positions, is_scan
from unsquare.stacks.watch import Watch

_VALIDITY = {"valid", "bad_pixels"}


class Inputs:
    """``A`` and ``patterns``, and the arrays that go with them."""

    def __init__(
        self,
        patterns: Source,
        layout: Layout,
        resources: ExitStack,
        *,
        masks: Source | None,
        matrix: Source | None,
        operator: "OperatorLike | None",
        positions: Source | None,
        probe: Source | None,
        optics: Optics,
    ) -> None:
        scanned = positions is not None or probe is not None
        if (
            sum(given is not None for given in (masks, matrix, operator)) + scanned + layout.plain
            > 1
        ):
            raise ValueError(
                "expected only one of masks, matrix, operator and plain, or else positions and a "
                "probe"
            )
        self.is_users = operator is not None
        """Whether the operator was given as it is."""
        self.scan: Setup | None = None
        self.bench: BenchSetup | None = None
        self.layout, self.optics, self._resources = layout, optics, resources
        self.opened: dict[str, Stored] = {}
        self._beside: dict[str, Stored] = {}
        self._shared: dict[str, Array] = {}
        self._streamed: dict[str, Items] = {}
        self._watches: dict[str, Watch] = {}
        self._saturation: float | None = None
        # For a flat field: the saturation and the background, as intensities.
        self._bound: float | None = None
        self._level: float = 0
        stored = self._open(patterns, "intensities")
        if stored.dtype.kind == "c":
            raise FileError(f"{stored.label}: is complex, but patterns must be real")
        if operator is not None:
            self._take(as_operator(operator))
        elif masks is not None:
            self._open(masks, "masks")
        elif matrix is not None:
            self._open(matrix, "matrix")
        elif not (scanned or layout.plain):
            siblings = ((role, stored.sibling(role)) for role in ("masks", "matrix"))
            self.opened |= next(({role: found} for role, found in siblings if found), {})
        if operator is None:
            self._describe(positions, probe)
        if self.scan is None and self.bench is None:
            shares = ["share_probe"] * (
                "masks" in self.opened or isinstance(self.A, CodedDiffraction)
            )
            refuse(
                optics, vars(optics).keys() - shares, "a scan, or to the near field at a --distance"
            )

    def _take(self, A: Operator) -> None:
        self.A, self.patterns = from_operator(A, self.opened["intensities"], self.layout)
        if isinstance(A, Windowed):
            self.scan = for_operator(self.optics)
        elif isinstance(A, NearField):
            refuse(
                self.optics, vars(self.optics).keys() - {"share_probe"}, "files, not to an operator"
            )
            self.bench = BenchSetup(A)

    def _describe(self, positions: Source | None, probe: Source | None) -> None:
        """Make the operator that the options and the files stand for."""
        stored, masks, layout = self.opened["intensities"], self.opened.get("masks"), self.layout
        alone = len(self.opened) == 1 and not layout.plain
        if "matrix" in self.opened:
            self.A, self.patterns = from_matrix(self.opened["matrix"], stored, layout)
        elif positions is not None or probe is not None or (alone and is_scan(stored)):
            guess = isinstance(probe, str) and probe == "guess"
            self.A, self.patterns, self.scan = from_positions(
                stored,
                layout,
                self.optics,
                self._resources,
                positions=None if positions is None else self._open(positions, "positions"),
                probe=None if probe is None or guess else self._open(probe, "probe"),
                guess=guess,
            )
            self._beside = self.scan.detector
        elif layout.plain or (alone and (said := stored.sibling("plain")) and said.read().all()):
            self.A, self.patterns = without_masks(stored, layout)
            self._find_beside("valid", "bad_pixels", "dark")
        elif is_bench(stored, masks, self.optics):
            self.A, self.patterns, self.bench = from_distances(stored, masks, layout, self.optics)
            self._find_beside("valid", "bad_pixels", "dark", "flat")
        elif masks is not None:
            self.A, self.patterns = from_masks(masks, stored, layout)
        else:
            raise FileError(
                f"{stored.label}: has no masks beside it; give --masks or --matrix, --positions "
                "for a scan, --distance for holograms, or --plain for a lone pattern"
            )

    def _find_beside(self, *roles: str) -> None:
        found = {role: beside(self.opened["intensities"], role) for role in roles}
        self._beside = {role: stored for role, stored in found.items() if stored is not None}

    def add_arrays(
        self,
        options: dict[str, Any],
        *,
        dark: Source | Stored | None,
        bad_pixels: Source | Stored | None,
        flat: Source | Stored | None,
        support: Source | None,
    ) -> dict[str, Any]:
        """The options that every chunk shares. Arrays that differ by item stay here."""
        A, options = self.A, dict(options)
        self._saturation = options["saturation"]
        stored = self._beside
        if dark is None and options["background"] is None:
            dark = stored.get("dark")
        if options["valid"] is None:
            options["valid"] = stored.get("valid")
        bad_pixels = stored.get("bad_pixels") if bad_pixels is None else bad_pixels
        if dark is not None:
            if options["background"] is not None:
                raise ValueError("expected a dark image or a background, not both")
            self._add_detector_array(dark, "dark")
        elif np.ndim(options["background"]) > 0:
            self._add_detector_array(options.pop("background"), "dark")
        if options["valid"] is not None:
            self._add_detector_array(options.pop("valid"), "valid")
        if bad_pixels is not None:
            self._add_detector_array(bad_pixels, "bad_pixels")
        if (flat := stored.get("flat") if flat is None else flat) is not None:
            self._add_detector_array(flat, "flat")
        for name, shape in (("exposure", (A.pattern_count,)), ("x0", A.signal_shape)):
            if not isinstance(options[name], float | int | None) and not is_auto(options[name]):
                self._add_item_array(options.pop(name), name, shape)
        if support is not None:
            if options["prior"] not in ("auto", "nonnegative"):
                raise ValueError("a support goes with no prior but nonnegative")
            self._add_item_array(support, "support", A.signal_shape, shared=True)
            with blaming(self.opened["support"].label):
                positive = options["prior"] == "nonnegative"
                options["prior"] = Support(self._shared.pop("support"), nonnegative=positive)
        for name in ("saturation", "background") if self.layout.amplitudes else ():
            if options.get(name) is not None and not is_auto(options[name]):
                if (level := float(options[name])) < 0:
                    raise ValueError(
                        f"the {name} of amplitudes cannot be negative, but is {level:g}"
                    )
                options[name] = level**2
        shared = {name: values for name, values in self._shared.items() if name != "flat"}
        if flat is not None:
            self._bound, options["saturation"] = options["saturation"], None
            self._level = 0 if is_auto(flat_level := options.get("background")) else flat_level or 0
        return options | _with_one_validity(shared)

    def read(self, span: range) -> dict[str, Array]:
        """``y``, and the other arguments of `reconstruct` that differ from item to item."""
        sources = {"y": self.patterns} | self._streamed
        arrays = {name: self._converted(name, items.read(span)) for name, items in sources.items()}
        if "flat" in self.opened:
            given = self._shared | arrays
            dark = given.get("background", self._level)
            with blaming(self.opened["flat"].label):
                arrays["y"] = flattened(arrays["y"], given["flat"], dark, self._bound)
            arrays.pop("flat", None)
        if self.scan is not None and self.scan.positions is not None:
            arrays["positions"] = self.scan.positions[span.start : span.stop]
        shared = self._shared.keys() & _VALIDITY if arrays.keys() & _VALIDITY else ()
        return _with_one_validity(arrays | {name: self._shared[name] for name in shared})

    @property
    def setup(self) -> Setup | BenchSetup | None:
        return self.scan or self.bench

    def require_unchanged(self, *, last: bool) -> None:
        """Arrays that all the items share were read at the start, so their files may change."""
        for name in ("intensities", *self._streamed):
            self._watches["dark" if name == "background" else name].check(last=last)

    def _open(self, source: Source | Stored, role: str) -> Stored:
        self.opened[role] = (
            source if isinstance(source, Stored) else open_array(source, self._resources, role)
        )
        self._watches[role] = Watch(self.opened[role])
        return self.opened[role]

    def _add_detector_array(
        self, source: Source | Stored, role: Literal["dark", "flat", "valid", "bad_pixels"]
    ) -> None:
        """One frame, or one for each mask, item or pattern. Other dark or flat ones are averaged."""
        stored = self._open(source, role)
        name = "background" if role == "dark" else role
        if stored.dtype.kind == "c":
            raise FileError(f"{stored.label}: is complex, but {flag(role)} must be real")
        frames = self._companion(stored, self.patterns.frames.shape)
        count, n_masks = math.prod(frames.counts), self.A.pattern_count
        # An axis of length one where the masks would be says that each item has its own.
        lone_mask = len(frames.counts) > 1 and frames.counts[self.layout.mask_slowest - 1] == 1
        if lone_mask and 1 < count == self.patterns.count and n_masks > 1:
            each_item = (1, *self.A.measurement_shape[1:])
            self._streamed[name] = Items(frames, each_item, 1, self.layout.mask_slowest)
        elif count in (1, n_masks):
            shape = self.A.measurement_shape[count < n_masks :]
            self._shared[name] = self._converted(name, frames.read()).reshape(shape)
        elif count == self.patterns.count * n_masks:
            self._streamed[name] = Items(
                frames, self.A.measurement_shape, n_masks, self.layout.mask_slowest
            )
        elif role in ("dark", "flat"):
            each = Items(frames, self.A.measurement_shape[n_masks > 1 :], 1, mask_slowest=False)
            total, seen = np.zeros((2, *each.item_shape))
            for index in range(count):
                dark = self._converted(name, each.read(range(index, index + 1)))[0]
                total += np.where(np.isfinite(dark), dark, 0)
                seen += np.isfinite(dark)
            self._shared[name] = np.where(seen > 0, total / np.maximum(seen, 1), np.nan)
        else:
            raise FileError(
                f"{stored.label}: holds {count} frames, not one, one a mask or one a pattern"
            )

    def _add_item_array(
        self, source: Source, name: str, shape: Shape, *, shared: bool = False
    ) -> None:
        """An array of ``shape`` for all the items or, unless ``shared``, one for each."""
        stored = self._open(source, name)
        frames = self._companion(
            stored, shape, by_mask=name == "exposure" and self.layout.mask_slowest
        )
        count = math.prod(frames.counts)
        if count == 1:
            self._shared[name] = frames.read().reshape(shape)
        elif count == self.patterns.count and not shared:
            self._streamed[name] = Items(frames, shape, 1, mask_slowest=False)
        else:
            allowed = "one" if shared else f"one or {self.patterns.count}"
            raise FileError(f"{frames.stored.label}: holds {count} arrays, not {allowed}")

    def _converted(self, name: str, values: Array) -> Array:
        if name in _VALIDITY:
            return np.asarray(np.abs(values) > 0 if name == "valid" else values == 0)
        squared = self.layout.amplitudes and name in ("y", "background", "flat")
        if not (
            squared or name in ("background", "flat") or (name == "y" and "flat" in self.opened)
        ):
            return values
        # A scan may fill much of the memory.
        precision = self.A.real_dtype if (self.scan or self.bench) and name == "y" else np.float64
        converted = np.array(values, precision, order="C")
        # Marks for gaps would not survive the conversion.
        if (marks := largest_marks(values, self._saturation if name == "y" else None)) is not None:
            converted[marks] = np.nan
        if name == "y":
            frames = converted.reshape(len(values), self.A.pattern_count, -1)
            if (marks := negative_marks(frames)) is not None:
                frames[marks] = np.nan
        return np.square(converted, out=converted) if squared else converted

    def _companion(self, stored: Stored, shape: Shape, *, by_mask: bool = False) -> Frames:
        """``by_mask`` says that the array's own axis, one of masks, should be its slowest."""
        axis = (0 if stored.matlab else -1) if by_mask else self.layout.stack_axis
        for frames in companion_framings(stored, len(shape), axis):
            if frames.shape == shape:
                return frames
        raise FileError(f"{stored.label}: has shape {stored.shape}, but {shape} is needed")


def _with_one_validity(arrays: dict[str, Array]) -> dict[str, Array]:
    if "bad_pixels" not in arrays:
        return arrays
    merged = arrays | {"valid": arrays["bad_pixels"] & arrays.get("valid", True)}
    del merged["bad_pixels"]
    return merged
