"""One scan as the solver sees it, a fit to it, and the passes between the two.

Intensities are in units of their mean, and a fit's canvas has a margin on every side.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from unsquare._arrays import Array
from unsquare.backends import Backend
from unsquare.channels.detector import Detector
from unsquare.data.frames import Frames
from unsquare.operators.windows import (
    EXPOSURE,
    INDEX,
    SHIFT,
    Overlaps,
    Windowed,
    frame_table,
    intensity,
)
from unsquare.solvers.joint import Meter

# What the core sums over each frame.
LOSS, POWER, COUNT, BY_EXPOSURE, BY_BACKGROUND, BACKGROUND_STIFFNESS = range(6)
BY_REST, BY_SHIFT = slice(6, 8), slice(8, 10)

MARGIN = 8
# Frames in a batch; steps of the object and the probe; and floors under the light on each. Long
# steps find the way, and short ones then shed the noise of the batches.
_SWEEPS = [
    (4, 1.3, 1.0, 0.4, 0.1),
    (8, 1.4, 1.0, 0.6, 0.1),
    (8, 0.9, 0.5, 0.7, 0.1),
    (8, 0.4, 0.2, 0.7, 0.1),
]
_QUARTERS = 4
_FLOOR = 0.1  # Photons. It bounds the Poisson loss's curvature in the dark.


@dataclass(frozen=True)
class Fit:
    canvas: Array
    modes: Array
    places: Array
    exposure: Array
    background: float = 0.0
    learned: frozenset[str] = frozenset()
    """What a descent moves beside the canvas. A pupil is "probe" here."""
    noise: float = 0.0
    """What one photon adds to y, or would if all the misfit were shot noise."""
    poisson: bool = False
    smoothness: float = 0.0
    """The weight of the total variation, over the noise, for an object of unit size."""
    exact: bool = False
    """Whether the probe is shifted for each frame, which doubles the cost."""
    drifts: bool = False
    """Whether exposures may have a trend across the scan, which could stand in for one in x."""

    def learning(self, *names: str) -> Self:
        return replace(self, learned=self.learned | {*names})


@dataclass(frozen=True)
class Scan:
    A: Windowed
    frames: Frames
    detector: Detector
    backend: Backend
    meter: Meter
    rng: np.random.Generator
    used: Array = field(repr=False)
    """The frames that are not blank."""

    def image(self, canvas: Array) -> Array:
        """What should be smooth, on a grid that `canvas_of` takes back."""
        return (
            self.A.from_canvas(canvas[MARGIN:-MARGIN, MARGIN:-MARGIN])
            if self.A.is_spectral
            else canvas
        )

    def canvas_of(self, image: Array) -> Array:
        return np.pad(self.A.to_canvas(image), MARGIN) if self.A.is_spectral else image

    def x(self, fit: Fit) -> Array:
        return self.A.from_canvas(fit.canvas[MARGIN:-MARGIN, MARGIN:-MARGIN])

    def overlaps(self, fit: Fit, rows: Array) -> Overlaps:
        return Overlaps(
            fit.places[rows], fit.exposure[rows], self.A.pattern_shape, fit.canvas.shape
        )

    def band(self, fit: Fit) -> Array:
        """The frequencies of x that some frame passes. A prior must not invent the others."""
        from scipy.ndimage import binary_dilation

        passed = (
            self.overlaps(fit, self.used).scatter(intensity(fit.modes) > 0)
            > 0.01 * fit.exposure.min()
        )
        point = np.eye(1, self.A.shape[1], dtype=self.A.dtype).reshape(self.A.signal_shape)
        return np.asarray(binary_dilation(passed) & (self.canvas_of(point) != 0))

    def in_band(self, canvas: Array, fit: Fit) -> Array:
        """A spectrum is cut to the `band`, and any other canvas is left as it is."""
        return canvas * self.band(fit) if self.A.is_spectral else canvas

    def table(self, fit: Fit, rows: Array, steps: int | None) -> Array:
        room = np.subtract(fit.canvas.shape, self.A.pattern_shape) - 1
        table = frame_table(fit.places, rows, 1, room, steps)
        table[:, EXPOSURE] = fit.exposure[table[:, INDEX].astype(int)]
        return table

    def usual_table(self, fit: Fit, rows: Array) -> Array:
        return self.table(fit, rows, None if fit.exact else _QUARTERS)

    def run(
        self, fit: Fit, table: Array, of_canvas: Array | None = None, of_modes: Array | None = None
    ) -> Array:
        """The sums of each row of the table, and the gradients that are asked for."""
        self.meter.spent += len(table) / len(fit.places)
        # Read noise is as much as the shot noise of that much more light.
        poisson = (
            (_FLOOR * fit.noise + 1e-7, self.detector.read**2 / fit.noise) if fit.poisson else ()
        )
        data = self.frames.recording(fit.background, *poisson)
        arrays = fit.canvas, fit.modes, table, data, of_canvas, of_modes
        return np.asarray(self.A.native.gradient(*arrays, self.backend.threads))

    def sums(self, fit: Fit, rows: Array, **changes: Any) -> Array:
        """For those frames, which are sorted, under the fit with some fields changed."""
        table = self.usual_table(fit := replace(fit, **changes), rows)
        return np.asarray(self.run(fit, table)[np.argsort(table[:, INDEX])])

    def residual(self, fit: Fit, rows: Array) -> float:
        sums = self.sums(fit, rows, poisson=False).sum(axis=0)
        return math.sqrt(sums[LOSS] / sums[POWER])

    def start(self, modes: Array, places: Array, rows: Array, exposure: Array) -> Fit:
        """A clear object under that probe, on a canvas that holds those frames."""
        A, dtype = self.A, self.A.dtype
        modes = modes / np.abs(modes).max()
        brightness = self.frames.levels[rows] / exposure[rows]
        if self.A.is_spectral:
            # The frame that is lit most nearly head-on is a blurred picture of the amplitude.
            first = rows[
                np.argmin(np.hypot(*(2 * places[rows] + A.pattern_shape - A.canvas_shape).T))
            ]
            picture = np.nan_to_num(
                self.frames.read(first) / self.frames.mean, nan=brightness.max()
            )
            times = np.floor_divide(A.signal_shape, A.pattern_shape)
            image = np.kron(np.sqrt(np.maximum(picture, 0) / exposure[first]), np.ones(times))
            canvas = self.canvas_of(image.astype(dtype))
            fit = Fit(
                canvas, (modes / times[0]).astype(dtype), places + MARGIN, exposure, exact=True
            )
            return replace(fit, canvas=self.in_band(canvas, fit))
        modes = modes * math.sqrt(brightness.mean() / intensity(modes).mean())
        whole = places is A.places
        places = places + MARGIN - (0 if whole else np.floor(places[rows].min(axis=0)))
        size = (
            np.add(A.canvas_shape, MARGIN)
            if whole
            else np.ceil(places[rows].max(axis=0)) + A.pattern_shape
        )
        canvas = np.ones((size + MARGIN).astype(int), dtype)
        return Fit(canvas, modes.astype(dtype), places, exposure)

    def sweep(self, fit: Fit, rows: Array, times: int | None = None, *, told: bool = True) -> Fit:
        """Passes of small batches, which find a rough fit much sooner than whole gradients do."""
        # One frame with a spectrum's bright peak at the pupil's edge would undo the rest.
        if self.A.is_spectral:
            return fit
        fit = replace(fit, canvas=fit.canvas.copy(), modes=fit.modes.copy())
        data = self.frames.recording(fit.background)
        for batch, step, probe_step, *floors in _SWEEPS[:times]:
            steps = step, probe_step * ("probe" in fit.learned), *floors
            if not self.meter.allows(share := len(rows) / len(fit.places)):
                break
            table = self.table(fit, self.rng.permutation(rows), 1)
            table[:, SHIFT] = 0
            self.A.native.sweep(
                fit.canvas, fit.modes, table, data, batch, steps, self.backend.threads
            )
            self.meter.spent += share
            if told:
                self.meter.tell(fit)
        return fit


def innermost(places: Array, count: int) -> Array:
    """The numbers of so many from the middle of a scan, in their own order."""
    return np.sort(np.argsort(np.hypot(*(places - np.median(places, axis=0)).T))[:count])


def middle_of(scan: Scan, fit: Fit, count: int) -> tuple[Fit, Array]:
    """So many frames from the middle of the scan, and the fit on just the canvas that they need."""
    rows = scan.used[innermost(fit.places[scan.used], count)]
    first = np.maximum(fit.places[rows].min(axis=0).astype(int) - MARGIN, 0)
    last = fit.places[rows].max(axis=0).astype(int) + scan.A.pattern_shape + MARGIN
    canvas = fit.canvas[first[0] : last[0], first[1] : last[1]].copy()
    return replace(fit, canvas=canvas, places=fit.places - first), rows
