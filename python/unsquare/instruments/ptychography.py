"""Ptychography in the far and the near field."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare.data.frames import Frames
from unsquare.data.reasons import Reason
from unsquare.instruments.axes import Axes
from unsquare.instruments.first_probe import filled, other_probe
from unsquare.operators import Ptychography
from unsquare.operators.light import well_lit
from unsquare.operators.ptychography import DIM, LEAST_SPAN
from unsquare.operators.windows import Windowed, intensity
from unsquare.optics import slow_phase
from unsquare.optics.sensor import PERFECT
from unsquare.optics.smear import TRAVEL
from unsquare.optics.sweeps import swept
from unsquare.optics.variation import TotalVariation
from unsquare.optics.windows import MARGIN, MOST_KEPT, TILT, WindowOptics, innermost
from unsquare.solvers.fit.charts import Waves
from unsquare.solvers.fit.experiment import Rehearsal, Remedy, experiment_for
from unsquare.solvers.fit.findings import Findings
from unsquare.solvers.fit.held_out import Misfit
from unsquare.solvers.fit.smoothing import Smoothing
from unsquare.solvers.fit.state import OBJECT, Fit
from unsquare.solvers.fit.stored import Stored
from unsquare.solvers.fit.unknown import Unknown
from unsquare.solvers.verdict.evidence import Objection
from unsquare.unknowns.background import Background
from unsquare.unknowns.blur import StoredBlur
from unsquare.unknowns.camera import camera_flaws
from unsquare.unknowns.exposure import Drift, ScanExposure, traded
from unsquare.unknowns.geometry import Geometry
from unsquare.unknowns.modes import Modes, StoredModes, orthogonal
from unsquare.unknowns.positions import Positions, StoredPositions
from unsquare.unknowns.probe import Probe, likeness
from unsquare.unknowns.tilt import Tilt
from unsquare.unknowns.travel import Travel

_BLANK = 0.05
"""Of its eight neighbours' light. Only an opaque edge darkens a frame so much more than them."""
_PART_FRAMES, _PART_VALUES = 64, 2**20
"""So many frames, and measurements, are enough to choose an instrument by."""
_REHEARSED_FRAMES = 48
"""So many, with half of those measurements, are enough to measure the error."""
_ASTRAY = 3
"""In points. Measured scans move by under two; fits in a wrong minimum by more than three."""
_INSIDE = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]


@dataclass(frozen=True, kw_only=True)
class Scan(WindowOptics):
    A: Ptychography
    cropped_shape: Shape | None = None
    """That of x, if the scan is a part of the operator's."""

    smoothing: ClassVar[Smoothing[Any]] = TotalVariation(is_of_canvas=True)
    stored: ClassVar[Sequence[Stored]] = (
        StoredModes(),
        StoredPositions("positions", "origin"),
        StoredBlur("blur"),
    )

    @classmethod
    def lit_frames(cls, A: Windowed, frames: Frames) -> Array:
        span, levels = np.ptp(A.places, axis=0).max(), frames.levels
        if len(A.places) > 1 and span < LEAST_SPAN:
            raise ValueError(f"expected positions in pixels of x, but they span only {span:.3g}")
        doubtful, is_lit = np.flatnonzero(levels < _BLANK * levels.max()), levels > 0
        if len(doubtful) and len(levels) > 8:
            from scipy.spatial import KDTree

            around = KDTree(A.places).query(A.places[doubtful], 9)[1]
            is_lit[doubtful] = levels[doubtful] >= _BLANK * np.quantile(levels[around], 0.6, axis=1)
        return np.flatnonzero(is_lit & (frames.counts > 0))

    @property
    def unknowns(self) -> Sequence[Unknown[Any]]:
        darkest = min(np.nanquantile(self.frames.pattern, 0.1), self.frames.levels[self.used].min())
        background = Background(max(float(darkest), 0) / 2)
        return (
            Probe(),
            Drift(),
            Modes(),
            self._positions,
            Geometry(),
            Tilt(),
            *([] if self.line is None else [Travel(self.line)]),
            ScanExposure(self.used),
            background,
            *camera_flaws(),
        )

    @property
    def _positions(self) -> Positions:
        return Positions(self.groups)

    # The starts

    def stated(self, x0: Array | None = None) -> Fit:
        return self.under(self.A.modes, x0)

    def under(self, probe: Array, x0: Array | None = None) -> Fit:
        """That x or a clear one, under a probe that is as bright as the frames."""
        shape, modes = self.cropped_shape or self.A.signal_shape, probe.astype(complex)
        fit = self.values_of(
            np.ones(np.add(shape, 2 * MARGIN), self.A.dtype), probe, self.places + MARGIN
        )
        brightness = self.frames.levels[self.used].sum() / fit["exposure"][self.used].sum()
        modes *= math.sqrt(brightness / intensity(modes).mean())
        fit = fit.with_values({"probe": modes.astype(self.A.dtype)})
        if x0 is None:
            return fit
        canvas = np.pad(x0.reshape(shape), MARGIN, "edge")
        size = math.sqrt(np.average(np.abs(canvas) ** 2, weights=self.light(fit)))
        if not size > 1e-3 * math.sqrt(np.mean(np.abs(canvas) ** 2)):
            raise ValueError("expected an x0 that is not all but zero where the probe falls")
        return fit.with_values({OBJECT: (canvas / size).astype(self.A.dtype)})

    def opening(self, start: Fit) -> Fit:
        fit = swept(self, start)
        return replace(fit, noise=self.noise(fit, 0)) if self.budget.allows(2) else fit

    def remedies(self, allowed: Collection[str]) -> Sequence[Remedy]:
        return [partial(other_probe, refines="probe" in allowed)]

    def middle(self) -> Self | None:
        count = max(_PART_FRAMES, _PART_VALUES // math.prod(self.A.pattern_shape))
        if len(self.used) < 2.5 * count:
            return None
        return self.cropped(self.used[innermost(self.places[self.used], count)])[0].holding_out()

    def cropped(self, rows: Array) -> tuple[Self, Array]:
        """Those frames on just the part of x that they need, and the corner of that part."""
        corner = np.floor(self.places[rows].min(axis=0)).astype(int)
        shape = np.ceil(self.places[rows].max(axis=0)).astype(int) + self.A.pattern_shape - corner
        part = self.subset(rows)
        return replace(
            part, places=part.places - corner, cropped_shape=tuple(shape.tolist())
        ), corner

    def extended(self, part: Fit, start: Fit) -> Fit:
        probe = self.under(part["probe"])["probe"]
        fit = start.with_values({name: part[name] for name in (*PERFECT, "background", TRAVEL)})
        fit = fit.with_values({"probe": probe})
        return replace(fit, free=part.free, noise=part.noise, smoothness=part.smoothness)

    def rehearsal(self, misfit: Misfit) -> Rehearsal:
        """From a clear object. A part of a large scan gets the light that the whole has there."""
        fit, size = misfit.fit, math.prod(self.A.pattern_shape)
        count = max(_REHEARSED_FRAMES, _PART_VALUES // 2 // size)
        rows = self.used[innermost(fit["positions"][self.used], count)]
        part, corner = replace(self, places=fit["positions"] - MARGIN).cropped(rows)
        clear = part.under(fit["probe"])
        lines = (first + np.arange(n) for first, n in zip(corner, clear[OBJECT].shape, strict=True))
        at = np.ix_(*(np.clip(i, 0, n - 1) for i, n in zip(lines, fit[OBJECT].shape, strict=True)))
        values = {name: fit[name][rows] for name in ("exposure", TILT)}
        values |= {"positions": clear["positions"]}
        truth = fit.with_values(values | {OBJECT: fit[OBJECT][at]})
        view = part.view(truth) & self.on_canvas(self.view(fit))[at][_INSIDE]
        view = view if view.any() else part.view(truth)
        share = part.light(truth)[_INSIDE][view].sum() / self.light(fit)[at][_INSIDE][view].sum()
        level = math.sqrt(np.mean(np.abs(part.image(truth)[view]) ** 2))
        start = truth.with_values({OBJECT: clear[OBJECT] * level})
        return Rehearsal(part.rehearsed(truth, min(float(share), 1)), truth, start, view, MOST_KEPT)

    # The passes

    def shifts_exactly(self, fit: Fit) -> bool:
        """Only a true shift has a true slope, unless the far field forgives it."""
        return self.is_bright(fit) or (self.moves_frames(fit) and not self.A.is_far)

    def stiffness(self, fit: Fit, name: str) -> Array:
        """A frame on a plain part of the object is held back, or noise would carry it off."""
        found = super().stiffness(fit, name)
        return found + found[self.used].mean() / 2 if name == "positions" else found

    @property
    def starts_at_middle(self) -> bool:
        return self.A.is_far and not self.A.centered

    def slow_waves(self, fit: Fit) -> Waves:
        space, power = self.A.propagation, self.light(fit) * intensity(fit[OBJECT][np.newaxis])
        fresnel = 0 if space is None else space.spread(abs(np.mean(space.distance)))
        return slow_phase.under_probe(power, fit["probe"], fresnel)

    # The result

    def image(self, fit: Fit) -> Array:
        return np.asarray(fit[OBJECT][_INSIDE])

    def object_of(self, image: Array, fit: Fit) -> Array:
        canvas: Array = fit[OBJECT].copy()
        canvas[_INSIDE] = image
        return canvas

    def view(self, fit: Fit) -> Array:
        def make() -> Array:
            light = self.light(fit)[_INSIDE]
            return (
                well_lit(light, DIM) if 0 < light.max() < math.inf else np.ones(light.shape, bool)
            )

        return self.kept("view", fit, make)

    def field_of_view(self, fit: Fit) -> Array:
        return self.view(fit)

    def usual_light(self, fit: Fit) -> float:
        return float(self.light(fit)[_INSIDE][self.view(fit)].mean())

    def unit(self, fit: Fit) -> float:
        """A refined probe carries the units of y."""
        return 1 if "probe" in fit.free else super().unit(fit)

    # The verdict

    def blind_spot(self, fit: Fit) -> tuple[float, str]:
        words = "Much of it is a slow change of the modulus that may be one of the exposures."
        return traded(self, fit) if "exposure" in fit.free else 0, words

    @property
    def advice(self) -> str:
        return "Scan in smaller steps."

    def mismatch(self, fit: Fit) -> str:
        probe = "" if "probe" in fit.free else "the probe is wrong, "
        return (
            f"{self.A.mismatch_words}. Or {probe}there is too little light, or nothing in the beam."
        )

    def objections(self, found: Findings) -> Iterator[Objection]:
        A, fit = self.A, found.fit
        is_doubted = A.is_far and not (found.predicts and A.centering_stated) and len(self.held) > 0
        if is_doubted and (looks := looks_centred(self.frames.pattern)) != A.centered:
            where = "in the middle" if looks else "at the corners"
            words = f"the frames seem to have their zero frequency {where}. Pass centered={looks}."
            yield Objection(Reason.WRONG_CENTERING, words)
        yield from super().objections(found)
        if (share := self.count / 2 / np.count_nonzero(self.view(fit))) < 1:
            yield Objection(
                Reason.TOO_FEW_MEASUREMENTS,
                f"the frames have only {share:.2g} valid values for each number of x, so its fine "
                "detail is not measured. Use more of the detector, or crop the frames to the valid "
                "part, which makes the pixels of x larger.",
            )
        if found.spread is None:
            return
        if A.is_far and "probe" in fit.free and _is_twin(A.modes, fit["probe"]):
            yield Objection(
                Reason.WRONG_ORIENTATION,
                "the probe has turned into the twin of the given one. Either the positions have "
                f"the wrong orientation, and fit with {Axes().opposite.words('positions')}, or "
                "its defocus has the wrong sign.",
            )
        if (moved := self._positions.moved(fit, self.places)) > _ASTRAY and found.is_suspect:
            yield Objection(
                Reason.LOCAL_MINIMUM,
                f"the positions have moved by {moved:.2g} points and still do not fit, so the fit "
                "has probably gone astray. Check their scale, or give a better probe.",
            )
        if (parts := self._parts(fit)) > 1:
            words = (
                f"the scan is in {parts} parts that do not overlap, so each has a phase of its own."
            )
            yield Objection(Reason.AMBIGUOUS, words)

    def _parts(self, fit: Fit) -> int:
        from scipy.ndimage import label

        light, view = self.light(fit)[_INSIDE], self.view(fit)
        sizes = np.bincount(label(light > 0.1 * light[view].min())[0][view])
        return int(np.count_nonzero(sizes > 0.01 * sizes.sum()))


def looks_centred(pattern: Array) -> bool:
    """Whether the light of a far field is nearer the middle of its frame than the corners."""
    waves = np.ix_(*(np.cos(2 * np.pi * np.arange(n) / n) for n in pattern.shape))
    return bool(np.sum(filled(pattern) * sum(waves)) < 0)


def _is_twin(given: Array, refined: Array) -> bool:
    """Whether a probe is clearly more like the given one turned half round and conjugated."""
    first, second = (orthogonal(modes)[0] for modes in (given / np.abs(given).max(), refined))
    return likeness(first[::-1, ::-1].conj(), second) > max(0.5, likeness(first, second) + 0.1)


experiment_for.register(Ptychography, lambda _: Scan)
