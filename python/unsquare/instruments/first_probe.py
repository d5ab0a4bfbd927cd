"""Quick fits to the middle of a scan, which choose among probes and among readings of the axes."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np
import scipy

from unsquare._arrays import Array
from unsquare.instruments.axes import (
    Axes,
    Trial,
    amplitude_misfits,
    chance_misfits,
    frames_to_hold,
    misread,
)
from unsquare.optics.sweeps import swept
from unsquare.solvers.fit.experiment import Offer
from unsquare.solvers.fit.findings import Findings
from unsquare.solvers.fit.state import OBJECT
from unsquare.solvers.verdict.evidence import Objection
from unsquare.unknowns.modes import orthogonal

if TYPE_CHECKING:
    from unsquare.instruments.ptychography import Scan

_DOUBTFUL = 0.25
"""If more goes unpredicted, the trials are run. Measured scans leave less, even with one mode."""
_FRAMES, _SWEEPS = 100, 2
# The root-mean-square radii that are tried for a probe, as shares of its window.
_RADII = np.array([0.02, 0.04, 0.065, 0.09, 0.12, 0.15, 0.185, 0.225, 0.27, 0.32])


def other_probe(found: Findings, *, refines: bool) -> Offer | Objection | None:
    """For a fit that predicts poorly: a probe that beats the given one, or the axes that do."""
    scan = cast("Scan", found.experiment)
    if found.misfit.unpredicted <= _DOUBTFUL or len(scan.used) < 4:
        return None
    trials, is_far = Trials(scan), scan.A.is_far
    given = [
        trials.run(orthogonal(scan.stated()["probe"])[:1], axes, refines=refines)
        for axes in Axes.every()
    ]
    # In the far field, a twin probe reads the opposite axes just as well.
    distinct = (axes for axes in Axes.every() if axes.signs[0] > 0 or not is_far)
    guessed = [trials.guess(axes) for axes in distinct] if refines else []
    own = min(given[:1] + guessed[:1], key=lambda trial: trial.misfit)
    best = min(given + guessed, key=lambda trial: trial.misfit)
    if best.axes == Axes() or not best.beats(own, trials.chance):
        return None if own is given[0] else Offer(scan.under(own.fit["probe"]).freeing("probe"))
    both = [trial for trial in given if trial.axes in (best.axes, best.axes.opposite)]
    readings = sorted(both, key=lambda trial: trial.misfit) if is_far else [best]
    return misread(scan.A, [trial.axes for trial in readings])


class Trials:
    def __init__(self, scan: "Scan") -> None:
        rows, held = frames_to_hold(scan, np.median(scan.places[scan.used], axis=0), _FRAMES)
        self._pattern, self._part = filled(scan.frames.pattern), scan.subset(rows)
        self._held = np.searchsorted(rows, held)
        self.chance = float(chance_misfits(scan, held, self._pattern).sum())

    def run(self, modes: Array, axes: Axes, *, refines: bool = True) -> Trial:
        from scipy.ndimage import gaussian_filter

        part, places = self._part, axes.read(self._part.places)
        places -= np.floor(places.min(axis=0))
        shape = np.ceil(places.max(axis=0)).astype(int) + part.A.pattern_shape
        fitted = np.setdiff1d(part.used, self._held)
        # Every trial meets the frames in one order.
        part = replace(
            part,
            places=places,
            cropped_shape=tuple(shape),
            used=fitted,
            rng=np.random.default_rng(0),
        )
        start = part.under(modes)
        fit = swept(part, start.freeing("probe") if refines else start, _SWEEPS)
        # With no prior, faint detail may be mostly noise, which a blur removes.
        blurred = fit.with_values({OBJECT: gaussian_filter(fit[OBJECT], 1.5)})
        misfits = (amplitude_misfits(part, one, self._held) for one in (fit, blurred))
        return Trial(axes, fit, min(misfits, key=np.sum))

    def guess(self, axes: Axes) -> Trial:
        """The best fit from the root of the mean pattern, which a far field needs to defocus."""
        A, pattern = self._part.A, self._pattern
        if A.propagation is not None:
            transfer = A.propagation.transfer(A.pattern_shape)[0]
            probe = scipy.fft.ifft2(scipy.fft.fft2(np.sqrt(pattern)) * transfer.conj())
            return self.run(probe[np.newaxis].astype(A.dtype), axes)
        pattern = np.fft.ifftshift(pattern) if A.centered else pattern
        waves = np.ix_(*map(np.fft.fftfreq, pattern.shape))
        # A flat background would make the beam seem wider than it is.
        beam = np.maximum(pattern - np.median(pattern), 0) + 1e-9 * pattern
        squares = sum((f - np.sum(f * beam) / beam.sum()) ** 2 for f in waves)
        spread = math.sqrt(np.sum(squares * beam) / beam.sum()) + 1e-9

        def at(radius: float) -> Trial:
            curve = np.exp(1j * np.pi * radius * min(pattern.shape) / spread * squares)
            probe = np.fft.fftshift(scipy.fft.ifft2(np.sqrt(pattern) * curve))
            return self.run(probe[np.newaxis].astype(A.dtype), axes)

        radii = np.r_[-_RADII[::-1], 0, _RADII]
        found = [at(radius) for radius in radii]
        best = int(np.argmin([trial.misfit for trial in found]))
        around = radii[[max(best - 1, 0), min(best + 1, len(radii) - 1)]]
        return min(
            found[best], *map(at, (around + radii[best]) / 2), key=lambda trial: trial.misfit
        )


def filled(pattern: Array) -> Array:
    """With each gap, such as a beamstop, taken from the nearest pixel that was measured."""
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(np.isnan(pattern), return_distances=False, return_indices=True)
    return np.asarray(np.maximum(pattern[tuple(nearest)], 0))
