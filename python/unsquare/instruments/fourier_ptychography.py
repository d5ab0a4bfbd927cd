"""Fourier ptychography: a scan of the sample's spectrum by a pupil."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from unsquare._arrays import Array
from unsquare.instruments.axes import (
    Axes,
    Trial,
    amplitude_misfits,
    chance_misfits,
    frames_to_hold,
    misread,
)
from unsquare.operators import FourierPtychography
from unsquare.operators.windows import REST
from unsquare.optics.sensor import GLOW, PIXELS
from unsquare.optics.variation import TotalVariation
from unsquare.optics.windows import MARGIN, MOST_KEPT, WindowOptics
from unsquare.solvers.fit.descent import descend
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
from unsquare.unknowns.exposure import Lamps
from unsquare.unknowns.positions import Positions
from unsquare.unknowns.pupil import Pupil, StoredPupil

_TRIAL_FRAMES, _TRIAL_STEPS = 50, 10
_PATCH_SIDE, _PATCH_RADIUS = 48, 8
"""In points: the least side of a rehearsal's frames, and the least radius of their pupil."""
_INSIDE = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]


@dataclass(frozen=True, kw_only=True)
class Microscope(WindowOptics):
    A: FourierPtychography

    smoothing: ClassVar[Smoothing[Any]] = TotalVariation(is_of_canvas=False)
    stored: ClassVar[Sequence[Stored]] = StoredPupil("pupil"), Stored("sines"), StoredBlur("blur")

    @property
    def unknowns(self) -> Sequence[Unknown[Any]]:
        background = Background(float(self.frames.levels[self.used].min()) / 2)
        lamps = Lamps(self.used, self.stated_exposure)
        return Pupil(), Positions(self.groups), lamps, background, *camera_flaws()

    # The starts

    def stated(self, x0: Array | None = None) -> Fit:
        """The frame that is lit most nearly head-on is a blurred picture of the amplitude."""
        A, times = self.A, self.A.upsampling
        modes = A.modes.astype(complex) / np.abs(A.modes).max() / times
        fit = self.values_of(
            self.on_canvas(np.zeros(A.canvas_shape, A.dtype)),
            modes.astype(A.dtype),
            self.places + MARGIN,
        )
        first = self.used[[np.argmin(np.hypot(*(self.places[self.used] - A.head_on).T))]]
        picture = np.nan_to_num(
            self.frames.read(first)[0] / self.frames.mean, nan=self.frames.levels[first[0]]
        )
        image = np.kron(
            np.sqrt(np.maximum(picture, 0) / fit["exposure"][first]), np.ones((times, times))
        )
        if x0 is not None:
            image = x0.reshape(A.signal_shape) * np.linalg.norm(image)
        return fit.with_values({OBJECT: self.object_of(image.astype(A.dtype), fit)})

    def opening(self, start: Fit) -> Fit:
        """The object alone. Beside so rough a one, the pupil's rim would go astray."""
        if not start.free:
            return start
        return descend(self, start.holding(*start.free), _TRIAL_STEPS).fit.freeing(*start.free)

    def remedies(self, allowed: Collection[str]) -> Sequence[Remedy]:
        return [self._other_axes]

    def _other_axes(self, found: Findings) -> Objection | None:
        """Bright frames fit fairly well under any reading, so every doubt calls for a trial."""
        if not found.misfit.is_suspect(0) or len(self.used) < 4:
            return None
        rows, held = frames_to_hold(self, self.A.head_on, _TRIAL_FRAMES)
        # Dark-field frames tell most of the axes.
        weights = 1 / (chance_misfits(self, held, np.ones(self.A.pattern_shape)) + 1e-30)

        def run(axes: Axes) -> Trial:
            # A step across is worth another angle than one down.
            offsets = axes.read((self.places - self.A.head_on) / self.A.pattern_shape)
            read = replace(
                self.on_frames(rows), places=self.A.head_on + offsets * self.A.pattern_shape
            )
            start = replace(read.stated(), noise=0)
            fit = descend(read.on_frames(np.setdiff1d(rows, held)), start, _TRIAL_STEPS).fit
            return Trial(axes, fit, amplitude_misfits(read, fit, held) * weights)

        # The opposite axes give the conjugate of x under a clear pupil, so half need no trial.
        own, *others = (run(axes) for axes in Axes.every() if axes.signs[0] > 0)
        best = min(others, key=lambda trial: trial.misfit)
        if not best.beats(own, len(held)):
            return None
        both = sorted([best, run(best.axes.opposite)], key=lambda trial: trial.misfit)
        return misread(self.A, [trial.axes for trial in both])

    def rehearsal(self, misfit: Misfit) -> Rehearsal:
        """From the head-on frame, as the real fit began."""
        patch, truth = self._patch(misfit.fit)
        again = patch.rehearsed(truth, 1)
        start = truth.with_values({OBJECT: again.stated()[OBJECT]})
        return Rehearsal(again, truth, start, patch.view(truth), MOST_KEPT)

    def _patch(self, fit: Fit) -> tuple[Self, Fit]:
        """The refined microscope with its camera cut down to the middle, and the fit there."""
        whole = self.A.refined(fit["pupil"], fit["positions"] - MARGIN)
        frame, times = whole.pattern_shape, whole.upsampling
        # A smaller camera samples the pupil more coarsely.
        radius = math.sqrt(np.count_nonzero(whole.pupil) / math.pi)
        shrink = max(_PATCH_SIDE / min(frame), _PATCH_RADIUS / radius)
        if shrink > 0.75:
            return replace(self, places=fit["positions"] - MARGIN), fit
        sides = [round(n * shrink) for n in frame]
        window = [slice((n - m) // 2, (n + m) // 2) for n, m in zip(frame, sides, strict=True)]
        nearest = (
            np.round((np.arange(m) - m // 2) * n / m).astype(int) + n // 2
            for n, m in zip(frame, sides, strict=True)
        )
        A = whole.replace(pattern_shape=sides, pupil=whole.pupil[np.ix_(*nearest)])
        frames = self.frames.cropped(*window)
        patch = replace(self, A=A, frames=frames, places=A.places, held=self.held[:0])
        canvas = self.on_canvas(np.zeros(A.canvas_shape, A.dtype))
        truth = fit.with_values({OBJECT: canvas, "pupil": A.modes, "positions": A.places + MARGIN})
        stray = {name: np.broadcast_to(fit[name], frame)[*window] for name in (GLOW, PIXELS)}
        truth = truth.with_values(stray)
        image = self.image(fit)[tuple(slice(times * at.start, times * at.stop) for at in window)]
        return patch, truth.with_values({OBJECT: patch.object_of(image, truth)})

    # The passes

    def shifts_exactly(self, fit: Fit) -> bool:
        return self.is_bright(fit) or self.moves_frames(fit)

    def table(self, fit: Fit, rows: Array, steps: int | None) -> Array:
        """A spectrum is too rough to interpolate, so the pupil alone is moved."""
        table = super().table(fit, rows, steps)
        table[:, REST] = 0
        return table

    def band(self, fit: Fit) -> Array:
        """The frequencies of x that some frame passes. A prior must not invent the others."""

        def make() -> Array:
            from scipy.ndimage import binary_dilation

            passes = (self.beam(fit) > 0).astype(self.A.real_dtype)
            passed = binary_dilation(self.overlaps(fit, weighted=False).scatter(passes) > 0)
            return np.asarray(passed & self.on_canvas(self.A.spectrum_mask))

        return self.kept("band", fit, make)

    def stiffness(self, fit: Fit, name: str) -> Array:
        found = super().stiffness(fit, name)
        return np.where(self.band(fit), found, np.inf) if name == OBJECT else found

    def featureless(self, places: Array) -> Array:
        return np.asarray(
            self.frames.levels[self.watched_rows[places // math.prod(self.A.pattern_shape)]]
        )

    # The result

    def image(self, fit: Fit) -> Array:
        return self.A.from_canvas(fit[OBJECT][_INSIDE])

    def object_of(self, image: Array, fit: Fit) -> Array:
        return np.asarray(self.on_canvas(self.A.to_canvas(image)) * self.band(fit))

    def view(self, fit: Fit) -> Array:
        return np.ones(self.A.signal_shape, bool)

    def field_of_view(self, fit: Fit) -> None:
        return None

    def usual_light(self, fit: Fit) -> float:
        return float(self.light(fit)[self.band(fit)].mean())

    @property
    def advice(self) -> str:
        return "Use lamps that lie closer together."


experiment_for.register(FourierPtychography, lambda _: Microscope)
