"""The arrays that go with the patterns: dark and flat frames, validity, exposures and starts."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, TypeVar

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare.data.calibration import is_auto
from unsquare.data.gaps import largest_marks, negative_marks
from unsquare.files.opening import Source
from unsquare.files.stored import FileError, Stored, blaming
from unsquare.operators import Operator
from unsquare.priors import Support
from unsquare.stacks import colors
from unsquare.stacks.flat import flattened
from unsquare.stacks.items import Frames, Items, companion_framings
from unsquare.stacks.layout import Layout, flag
from unsquare.stacks.settings import CommonSettings

_VALIDITY = {"valid", "bad_pixels"}
Role = Literal["dark", "flat", "valid", "bad_pixels"]
AnySettings = TypeVar("AnySettings", bound=CommonSettings)


class Companions:
    """``beside`` has those that are stored with the patterns. ``large`` ones keep A's precision."""

    def __init__(
        self,
        A: Operator,
        patterns: Items,
        layout: Layout,
        opener: Callable[[Source | Stored, str], Stored],
        beside: dict[str, Stored],
        *,
        large: bool,
    ) -> None:
        self._A, self._patterns, self._layout = A, patterns, layout
        self._open, self._beside = opener, beside
        self._precision = A.real_dtype if large else np.dtype(float)
        self._shared: dict[str, Array] = {}
        self._streamed: dict[str, colors.Source] = {}
        self._saturation: float | None = None
        # With a flat field: its name, and the saturation and the background as intensities.
        self._flat: tuple[str, float | None, float] | None = None

    @property
    def streamed_roles(self) -> list[str]:
        return ["dark" if name == "background" else name for name in self._streamed]

    def add(
        self,
        settings: AnySettings,
        *,
        dark: Source | Stored | None,
        valid: Source | None,
        bad_pixels: Source | None,
        flat: Source | None,
        exposure: Source | None,
        x0: Source | None,
    ) -> AnySettings:
        """The settings that every chunk shares. Arrays that differ by item stay here."""
        A, stored, background = self._A, self._beside, settings.background
        self._saturation = settings.saturation
        if dark is not None and background is not None:
            raise ValueError("expected a dark image or a background, not both")
        if background is not None and np.ndim(background) > 0:
            dark, background = background, None
        elif dark is None and background is None:
            dark = stored.get("dark")
        given: dict[Role, Any] = {"valid": valid, "bad_pixels": bad_pixels, "flat": flat}
        given = {role: stored.get(role) if one is None else one for role, one in given.items()}
        given = {"dark": dark, **given}
        opened = {
            role: self._add_frames(one, role) for role, one in given.items() if one is not None
        }
        shared: dict[str, Any] = {}
        for name, source, shape in (
            ("exposure", exposure, (A.pattern_count,)),
            ("x0", x0, A.signal_shape),
        ):
            if isinstance(source, float | int | None) or is_auto(source):
                shared[name] = source
            else:
                self._add_item_array(self._open(source, name), name, shape)
        saturation = self._as_intensity(settings.saturation, "saturation")
        background = self._as_intensity(background, "background")
        if "flat" in opened:
            known: Any = 0 if is_auto(background) else background or 0
            self._flat, saturation = (opened["flat"].label, saturation, known), None
        shared |= {"saturation": saturation, "background": background}
        shared |= _with_one_validity({n: v for n, v in self._shared.items() if n != "flat"})
        return replace(settings, **shared)

    def support(self, source: Source, prior: object) -> Support:
        """The prior that a file of the support makes, together with the given ``prior``."""
        if prior not in ("auto", "nonnegative"):
            raise ValueError("a support goes with no prior but nonnegative")
        stored = self._open(source, "support")
        self._add_item_array(stored, "support", self._A.signal_shape, shared=True)
        with blaming(stored.label):
            return Support(self._shared.pop("support"), nonnegative=prior == "nonnegative")

    def read(self, span: range) -> dict[str, Array]:
        sources = {"y": self._patterns} | self._streamed
        arrays = {name: self._converted(name, items.read(span)) for name, items in sources.items()}
        if self._flat is not None:
            (label, saturation, level), given = self._flat, self._shared | arrays
            with blaming(label):
                arrays["y"] = flattened(
                    arrays["y"], given["flat"], given.get("background", level), saturation
                )
            arrays.pop("flat", None)
        shared = self._shared.keys() & _VALIDITY if arrays.keys() & _VALIDITY else ()
        return _with_one_validity(arrays | {name: self._shared[name] for name in shared})

    def _as_intensity(self, level: Any, name: str) -> Any:
        if not self._layout.amplitudes or level is None or is_auto(level):
            return level
        if (amplitude := float(level)) < 0:
            raise ValueError(f"the {name} of amplitudes cannot be negative, but is {amplitude:g}")
        return amplitude**2

    def _add_frames(self, source: Source | Stored, role: Role) -> Stored:
        stored, patterns = self._open(source, role), self._patterns
        name = "background" if role == "dark" else role
        if stored.dtype.kind == "c":
            raise FileError(f"{stored.label}: is complex, but {flag(role)} must be real")
        if (
            isinstance(patterns, colors.ColorItems)
            and stored.colors
            and stored.colors.count == patterns.batch[-1]
        ):
            each = [
                self._frames(plane, role, patterns.first.count) for plane in colors.planes(stored)
            ]
            whole = self._A.measurement_shape
            sources = [
                colors.Repeated(np.broadcast_to(one, whole)) if isinstance(one, np.ndarray) else one
                for one in each
            ]
            self._streamed[name] = colors.Interleaved([*sources])
        elif isinstance(found := self._frames(stored, role, patterns.count), Items):
            self._streamed[name] = found
        else:
            self._shared[name] = self._converted(name, found)
        return stored

    def _frames(self, stored: Stored, role: Role, items: int) -> Array | Items:
        """One frame, or one for each mask, item or pattern. Other darks or flats are averaged."""
        frames = self._framed(stored, self._patterns.frames.shape)
        count, slowest = math.prod(frames.counts), self._layout.mask_slowest
        n_masks, shape = self._A.pattern_count, self._A.measurement_shape
        # An axis of length one where the masks would be says that each item has its own.
        lone_mask = len(frames.counts) > 1 and frames.counts[slowest - 1] == 1
        if lone_mask and 1 < count == items and n_masks > 1:
            return Items(frames, (1, *shape[1:]), 1, slowest)
        if count in (1, n_masks):
            return frames.read().reshape(shape[count < n_masks :])
        if count == items * n_masks:
            return Items(frames, shape, n_masks, slowest)
        if role in _VALIDITY:
            raise FileError(
                f"{stored.label}: holds {count} frames, not one, one a mask or one a pattern"
            )
        each = Items(frames, shape[n_masks > 1 :], 1, mask_slowest=False)
        total, seen = np.zeros((2, *each.item_shape))
        for index in range(count):
            frame = self._converted(role, each.read(range(index, index + 1)))[0]
            total += np.where(np.isfinite(frame), frame, 0)
            seen += np.isfinite(frame)
        # As it would be stored, since it is converted again.
        return np.asarray(
            np.where(seen > 0, total / np.maximum(seen, 1), np.nan)
            ** (0.5 if self._layout.amplitudes else 1)
        )

    def _add_item_array(
        self, stored: Stored, name: str, shape: Shape, *, shared: bool = False
    ) -> None:
        """An array of ``shape`` for all the items or, unless ``shared``, one for each."""
        frames = self._framed(
            stored, shape, by_mask=name == "exposure" and self._layout.mask_slowest
        )
        count, items = math.prod(frames.counts), self._patterns.count
        if count == 1:
            self._shared[name] = frames.read().reshape(shape)
        elif count == items and not shared:
            self._streamed[name] = Items(frames, shape, 1, mask_slowest=False)
        else:
            allowed = "one" if shared else f"one or {items}"
            raise FileError(f"{frames.stored.label}: holds {count} arrays, not {allowed}")

    def _converted(self, name: str, values: Array) -> Array:
        if name in _VALIDITY:
            return np.asarray(np.abs(values) > 0 if name == "valid" else values == 0)
        squared = self._layout.amplitudes
        if name in ("exposure", "x0") or (name == "y" and not (squared or self._flat)):
            return values
        converted = np.array(values, self._precision if name == "y" else float, order="C")
        # Marks for gaps would not survive the conversion.
        if (marks := largest_marks(values, self._saturation if name == "y" else None)) is not None:
            converted[marks] = np.nan
        if name == "y":
            frames = converted.reshape(len(values), self._A.pattern_count, -1)
            if (marks := negative_marks(frames)) is not None:
                frames[marks] = np.nan
        return np.square(converted, out=converted) if squared else converted

    def _framed(self, stored: Stored, shape: Shape, *, by_mask: bool = False) -> Frames:
        """``by_mask`` says that the array's own axis, one of masks, should be its slowest."""
        axis = (0 if stored.matlab else -1) if by_mask else self._layout.stack_axis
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
