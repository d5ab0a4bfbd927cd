"""A beam whose direction drifts steadily during a scan, which slides the patterns."""

import math
from collections.abc import Iterator

import numpy as np

from unsquare.optics.windows import TILT, WindowOptics
from unsquare.solvers.fit.state import OBJECT, Fit
from unsquare.solvers.fit.unknown import Direction
from unsquare.unknowns.collective import Collective


class Tilt(Collective):
    name, part_of, moves = TILT, "probe", TILT
    waits, needs = True, ("probe",)
    least_gain = 0.005  # Bright scans that are not quite finished promise up to a fifth of this.

    def slow_directions(self, optics: WindowOptics, fit: Fit) -> Iterator[Direction]:
        """Each slides the last pattern by a pixel from the first.

        A curved phase in x tilts the beam too. It makes up for all but the part that has a curl.
        """
        canvas, modes, rows = fit[OBJECT], fit["probe"], optics.used
        frame, times = np.array(modes.shape[1:]), optics.times
        middles = fit["positions"] + frame / 2
        centre = middles[rows].mean(axis=0)
        places = middles[rows] - centre
        rates = np.linalg.solve(places.T @ places + len(rows) * np.eye(2), times[rows] @ places)
        for unit in np.eye(2) / frame:
            curvature = (np.outer(unit, rates) + np.outer(rates, unit)) / 2
            direction = {TILT: np.outer(times, unit)}
            for name, middle, sign in (OBJECT, centre, -1), ("probe", frame / 2, 1):
                down, across = np.ix_(*map(np.arange, fit[name].shape[-2:]))
                down, across = down - middle[0], across - middle[1]
                form = curvature[0, 0] * down**2 + 2 * curvature[0, 1] * down * across
                form = form + curvature[1, 1] * across**2
                direction[name] = fit[name] * (sign * 1j * math.pi * form).astype(canvas.dtype)
            yield direction

    def words(self, optics: WindowOptics, fit: Fit, stated: Fit) -> str:
        slide = np.hypot(*np.ptp(fit[TILT], axis=0) * optics.A.pattern_shape)
        return f"a drift of the beam's direction ({slide:.2g} pixels of the far field)"
