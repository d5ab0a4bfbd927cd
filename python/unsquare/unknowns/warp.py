"""How much each pattern of a bench is magnified and turned on the camera."""

import math

import numpy as np

from unsquare._arrays import Array
from unsquare.optics.pixels import Pixels
from unsquare.optics.planes import WARP
from unsquare.solvers.fit.charts import Chart, Linear, beyond
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.state import Fit, Slopes
from unsquare.solvers.fit.unknown import Promise
from unsquare.unknowns.flaw import CameraFlaw


class Warp(CameraFlaw):
    name = WARP
    part_of = "magnification"
    cost = 4

    def __init__(self, rows: Array, levers: Array) -> None:
        """Those frames may change. ``levers`` has as columns the magnifications that are left to x.

        A curved wavefront magnifies each frame in proportion to its distance.
        """
        self._rows, self._levers = rows, levers

    def charts(self, optics: Experiment, fit: Fit) -> list[Chart]:
        rows = self._rows
        if not len(rows):
            return []
        pixels = Pixels.of(optics, fit)
        stiffness = _frame_sums(pixels.weights * pixels.warped() ** 2) / pixels.share
        scales = (stiffness[rows] + 1e-30) ** -0.5
        own = beyond(self._levers[rows], scales[:, 0])

        def apart(u: Array) -> Array:
            return np.column_stack([own(u[:, 0]), u[:, 1]])

        def change(u: Array) -> Array:
            (warps := np.zeros(fit[WARP].shape))[rows] = scales * apart(u.reshape(-1, 2))
            return warps

        def adjoint(slope: Array) -> Array:
            return apart(scales * slope[rows]).ravel()

        return [Linear(WARP, 2 * len(rows), change, adjoint)]

    def promise(self, optics: Experiment, fit: Fit, slopes: Slopes) -> Promise:
        changes = (pixels := Pixels.of(optics, fit)).warped()
        stiffness = _frame_sums(pixels.weights * changes**2) + 1e-30
        gains = (_frame_sums(pixels.slopes * changes) ** 2 / stiffness)[self._rows]
        return pixels.promise(float(gains.sum()), gains.size)

    def spreading(self, optics: Experiment, fit: Fit) -> Array:
        """A magnification in proportion to the distance, by eight points at the rim. Its sign is
        that by which the loss falls."""
        changes = (pixels := Pixels.of(optics, fit)).warped()
        distances = fit["distance"] - fit["distance"][0]
        slope = distances @ _frame_sums(pixels.slopes * changes)[:, 0]
        rim = max(pixels.amplitudes.shape[1:]) * optics.binning / 2
        warps = np.zeros(fit[WARP].shape)
        warps[self._rows, 0] = distances[self._rows] * math.copysign(8 / rim, -slope)
        return np.asarray(warps / (np.abs(distances).max() + 1e-30))

    def words(self, optics: Experiment, fit: Fit, stated: Fit) -> str:
        scale, turn = np.abs(fit[WARP]).max(axis=0)
        return (
            f"the patterns' size (by up to {scale:.1%}) and turn ({math.degrees(turn):.1f} degrees)"
        )


def _frame_sums(values: Array) -> Array:
    return np.asarray(values.sum(axis=(2, 3), dtype=float).T)
