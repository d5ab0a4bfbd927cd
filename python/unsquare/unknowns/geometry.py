"""A rotation, stretch or shear of a whole scan. The object follows it, so data hardly show it."""

import math
from collections.abc import Iterator

import numpy as np
import scipy

from unsquare.optics.windows import WindowOptics
from unsquare.solvers.fit.gauge import image_slopes
from unsquare.solvers.fit.state import OBJECT, Fit
from unsquare.solvers.fit.unknown import Direction, Gauge
from unsquare.unknowns.collective import Collective


class Geometry(Collective):
    name, part_of, moves = "geometry", "positions", "positions"
    early_gain = 0.75  # With its `give`. A probe that has not settled makes it promise a third.

    def gauge(self, fit: Fit) -> Gauge:
        return Gauge.RAMP | Gauge.SHIFT

    def words(self, optics: WindowOptics, fit: Fit, stated: Fit) -> str:
        """The linear map from the stated positions to the refined ones."""
        before, after = (one["positions"][optics.used] for one in (stated, fit))
        before, moves = before - before.mean(axis=0), after - before
        # A scan along one line shows nothing of the map across it.
        ridge = len(before) * np.eye(2)
        change = np.linalg.solve(before.T @ before + ridge, before.T @ (moves - moves.mean(axis=0)))
        turn = math.degrees(math.atan2(change[0, 1] - change[1, 0], 2 + np.trace(change)))
        scale = math.sqrt(abs(np.linalg.det(np.eye(2) + change))) - 1
        shear = math.hypot(change[0, 0] - change[1, 1], change[0, 1] + change[1, 0]) / 2
        return (
            f"the scan as a whole (turned by {turn:.1f} degrees, scaled by {scale:+.1%} and "
            f"sheared by {shear:.1%})"
        )

    def slow_directions(self, optics: WindowOptics, fit: Fit) -> Iterator[Direction]:
        """Each moves the outermost frames by a point."""
        frames, points = optics.scan_coordinates(fit)
        for axis, slope in enumerate(image_slopes(fit[OBJECT])):
            for of_frames, of_points in zip(frames, points, strict=True):
                moves = np.outer(of_frames, np.eye(2)[axis])
                yield {"positions": moves, OBJECT: -slope * of_points}
        if {self.name, "probe"} <= fit.free:
            yield from _aberrations(fit)


def _aberrations(fit: Fit) -> Iterator[Direction]:
    """Defocus and astigmatism, which magnify the shadow of x as a stretch of the scan does."""
    spectra = scipy.fft.fft2(modes := fit["probe"])
    down, across = np.ix_(*map(np.fft.fftfreq, modes.shape[1:]))
    for form in down**2, down * across, across**2:
        yield {"probe": scipy.fft.ifft2(spectra * (10j * form).astype(modes.dtype))}
