"""Opens a run's files, and finds the instrument and the items that they describe."""

from contextlib import ExitStack, suppress

from unsquare._arrays import Array
from unsquare.files.cxi import beside
from unsquare.files.opening import Source, open_array
from unsquare.files.stored import FileError, Stored
from unsquare.operators import CodedDiffraction, NearField, Operator, OperatorLike, as_operator
from unsquare.operators.windows import Windowed
from unsquare.stacks import colors
from unsquare.stacks.benches.setup import BenchSetup, from_distances, is_bench
from unsquare.stacks.companions import Companions
from unsquare.stacks.instrument import (
    find_items,
    from_masks,
    from_matrix,
    from_operator,
    without_masks,
)
from unsquare.stacks.items import Items
from unsquare.stacks.layout import Layout, refuse
from unsquare.stacks.optics import Optics
from unsquare.stacks.scans.setup import Setup, for_operator, from_positions, is_scan
from unsquare.stacks.watch import Watch


class Inputs:
    """``A`` and ``patterns``, and the ``companions`` that go with them.

    With ``masks_or_matrix``, files of any other instrument are refused.
    """

    A: Operator
    patterns: Items

    def __init__(
        self,
        patterns: Source,
        layout: Layout,
        optics: Optics,
        resources: ExitStack,
        *,
        masks: Source | None,
        matrix: Source | None,
        operator: "OperatorLike | None" = None,
        positions: Source | None = None,
        probe: Source | None = None,
        masks_or_matrix: bool = False,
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
        self.layout, self.optics, self._resources = layout, optics, resources
        self.scan: Setup | None = None
        self.bench: BenchSetup | None = None
        self.opened: dict[str, Stored] = {}
        self._beside: dict[str, Stored] = {}
        self._watches: dict[str, Watch] = {}
        self._given = None if operator is None else as_operator(operator)
        self._guess = isinstance(probe, str) and probe == "guess"
        self._masks_or_matrix = masks_or_matrix

        stored = self._open(patterns, "intensities")
        if stored.dtype.kind == "c":
            raise FileError(f"{stored.label}: is complex, but patterns must be real")
        sources = {
            "masks": masks,
            "matrix": matrix,
            "positions": positions,
            "probe": None if self._guess else probe,
        }
        for role, source in sources.items():
            if source is not None:
                self._open(source, role)
        if len(self.opened) == 1 and not (self.is_users or scanned or layout.plain):
            siblings = ((role, stored.sibling(role)) for role in ("masks", "matrix"))
            self.opened |= next(({role: found} for role, found in siblings if found), {})
        self.colors = self._describe_in_color(colors.with_color_axis(stored, layout.color_axis))
        """How many items in a row are the colours of one picture."""
        if self.setup is None:
            shares = {"share_probe"} if isinstance(self.A, CodedDiffraction) else set()
            refuse(
                optics, vars(optics).keys() - shares, "a scan, or to the near field at a --distance"
            )
        large = self.setup is not None
        self.companions = Companions(
            self.A, self.patterns, layout, self._open, self._beside, large=large
        )

    @property
    def is_users(self) -> bool:
        """Whether the operator was given as it is."""
        return self._given is not None

    @property
    def setup(self) -> Setup | BenchSetup | None:
        return self.scan or self.bench

    @property
    def other_reading(self) -> str | None:
        """If another axis of the patterns could count the masks, the option that says so."""
        items, counted = self.patterns, self.A.counted or "patterns of an item"
        frames, count = items.frames, self.A.pattern_count
        if items.mask_axis is None or count == 1 or self.layout.mask_slowest:
            return None
        stored, axis = frames.stored, frames.stack_axes[items.mask_axis]
        if stored.colors and stored.colors.axis == axis and colors.may_be_colors(stored):
            with suppress(FileError):
                find_items(colors.planes(stored)[0], self.layout, items.item_shape, count, "")
                return (
                    f"The {count} channels were taken for the {counted}. "
                    f"If they are colours, run again with --color-axis {axis}."
                )
        if frames.counts[0] != count:
            return None
        return (
            f"Axis {axis} was taken for the {counted}. "
            f"If that is axis {frames.stack_axes[0]}, run again with --mask-slowest."
        )

    def read(self, span: range) -> dict[str, Array]:
        """``y``, and the other arguments of `reconstruct` that differ from item to item."""
        arrays = self.companions.read(span)
        if self.scan is not None and self.scan.positions is not None:
            arrays["positions"] = self.scan.positions[[item // self.colors for item in span]]
        return arrays

    def require_unchanged(self, *, last: bool) -> None:
        """Arrays that all the items share were read at the start, so their files may change."""
        for role in ("intensities", *self.companions.streamed_roles):
            self._watches[role].check(last=last)

    def _open(self, source: Source | Stored, role: str) -> Stored:
        self.opened[role] = (
            source if isinstance(source, Stored) else open_array(source, self._resources, role)
        )
        self._watches[role] = Watch(self.opened[role])
        return self.opened[role]

    def _describe_in_color(self, stored: Stored) -> int:
        """A hyperstack's channels are colours unless they fit as masks or as items already.

        So are a pixel's samples, if the user says that the frames are stacked along them.
        """
        if stored.colors is None or not colors.may_be_colors(stored):
            self._describe(stored)
            return 1
        axis = stored.colors.axis
        stacked = self.layout.stack_axis in (axis, axis - len(stored.shape))
        if not stored.colors.certain or (stacked and self.layout.color_axis is None):
            with suppress(FileError):
                self._describe(stored)
                return stored.colors.count if colors.channels_are_last(self.patterns) else 1
        self._describe(colors.planes(stored)[0])
        self.patterns = colors.ColorItems(self.patterns, stored)
        return stored.colors.count

    def _describe(self, stored: Stored) -> None:
        """Make the operator that the options and the files stand for."""
        opened, layout, optics = self.opened, self.layout, self.optics
        alone = len(opened) == 1 and not layout.plain
        if self._given is not None:
            self.A, self.patterns = from_operator(self._given, stored, layout)
            if isinstance(self.A, Windowed):
                self.scan = for_operator(optics)
            elif isinstance(self.A, NearField):
                refuse(optics, vars(optics).keys() - {"share_probe"}, "files, not to an operator")
                self.bench = BenchSetup(self.A)
        elif "matrix" in opened:
            self.A, self.patterns = from_matrix(opened["matrix"], stored, layout)
        elif self._guess or opened.keys() & {"positions", "probe"} or (alone and is_scan(stored)):
            self._allow("a scan")
            named = {role: opened.get(role) for role in ("positions", "probe")}
            self.A, self.patterns, self.scan = from_positions(
                stored, layout, optics, self._resources, **named, guess=self._guess
            )
            self._beside = self.scan.detector
        elif layout.plain or (alone and (said := stored.sibling("plain")) and said.read().all()):
            self._allow("a lone pattern")
            self.A, self.patterns = without_masks(stored, layout)
            self._find_beside("valid", "bad_pixels", "dark")
        elif is_bench(stored, masks := opened.get("masks"), optics):
            self._allow("the near field, with a distance")
            self.A, self.patterns, self.bench = from_distances(stored, masks, layout, optics)
            self._find_beside("valid", "bad_pixels", "dark", "flat")
        elif masks is not None:
            self.A, self.patterns = from_masks(masks, stored, layout)
            if isinstance(self.A, CodedDiffraction) and self.A.is_plain:
                self._allow("a lone pattern, since its one mask is a constant")
        elif self._masks_or_matrix:
            raise FileError(f"{stored.label}: has no masks beside it; give --masks or --matrix")
        else:
            raise FileError(
                f"{stored.label}: has no masks beside it; give --masks or --matrix, --positions "
                "for a scan, --distance for holograms, or --plain for a lone pattern"
            )

    def _allow(self, instrument: str) -> None:
        """Refuse an instrument that is neither masks nor a matrix, if only those are taken."""
        if self._masks_or_matrix:
            raise FileError(
                f"{self.opened['intensities'].label}: is of {instrument}, but this command takes "
                "only masks in the far field or a matrix; use unsquare reconstruct"
            )

    def _find_beside(self, *roles: str) -> None:
        found = {role: beside(self.opened["intensities"], role) for role in roles}
        self._beside = {role: stored for role, stored in found.items() if stored is not None}
