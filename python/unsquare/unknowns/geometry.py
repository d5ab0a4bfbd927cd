"""A rotation, stretch or shear of a whole scan. The object follows it, so data hardly show it."""

from collections.abc import Iterator

import numpy as np

from unsquare.optics.windows import WindowOptics
from unsquare.solvers.fit.gauge import image_slopes
from unsquare.solvers.fit.slow_directions import slow_promise
from unsquare.solvers.fit.state import OBJECT, Fit, Slopes
from unsquare.solvers.fit.unknown import Direction, Gauge, Promise, Unknown


class Geometry(Unknown[WindowOptics]):
    name = "geometry"
    waits = True
    part_of = "positions"

    def review(self, fit: Fit) -> tuple[str, ...]:
        return () if self.name in fit.free else ("positions",)

    def promise(self, optics: WindowOptics, fit: Fit, slopes: Slopes) -> Promise:
        """The object has settled, so its own slope is only that of the smoothing."""
        settled = {"positions": slopes["positions"], OBJECT: np.zeros_like(fit[OBJECT])}
        return slow_promise(optics, fit, list(self.slow_directions(optics, fit)), settled)

    def gauge(self, fit: Fit) -> Gauge:
        return Gauge.RAMP | Gauge.SHIFT

    def restored(self, optics: WindowOptics, fit: Fit, stated: Fit) -> Fit | None:
        return None

    def words(self, optics: WindowOptics, fit: Fit, stated: Fit) -> str:
        return "" if "positions" in fit.free else "the positions as a whole"

    def slow_directions(self, optics: WindowOptics, fit: Fit) -> Iterator[Direction]:
        """Each moves the outermost frames by a point."""
        frames, points = optics.scan_coordinates(fit)
        for axis, slope in enumerate(image_slopes(fit[OBJECT])):
            for of_frames, of_points in zip(frames, points, strict=True):
                moves = np.outer(of_frames, np.eye(2)[axis])
                yield {"positions": moves, OBJECT: -slope * of_points}
