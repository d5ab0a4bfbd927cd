"""A bench's passes: a few whole planes, each behind its mask, which the threads share."""

from abc import abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.operators.near_field import DISTANCE, EXPOSURE, NO_RESPONSE, SHIFT
from unsquare.optics.sensor import PERFECT, flaws_of, slopes_by_flaws, stated_camera
from unsquare.optics.whole import WholeOptics
from unsquare.solvers.fit.experiment import Evaluate
from unsquare.solvers.fit.state import OBJECT, Fit, Slopes

# What the core sums over each frame: slopes and stiffnesses for the columns of the table, and more.
_BY_TABLE, _TABLE_STIFFNESS = slice(4), slice(4, 8)
_BY_BACKGROUND, _BY_WARP, _BY_RESPONSE = 8, slice(9, 11), slice(11, None)
_COLUMNS: dict[str, int | slice] = {"distance": DISTANCE, "positions": SHIFT, "exposure": EXPOSURE}
MOST_WAVES = 2**21

WARP = "warps"
"""For each frame, a w by which its pixel p, as row + i · column from the middle, sees p (1 + w)."""
WAVES = "waves"
"""A slope that belongs to no value: that by mask · x, for each of the first few frames."""


@dataclass(frozen=True, kw_only=True)
class PlaneOptics(WholeOptics):
    """Its values are x, each frame's distance, shift, exposure and warp, a response, and a camera.

    Distances are in wavelengths.
    """

    @property
    @abstractmethod
    def table(self) -> Array:
        """The core's, as it was stated."""

    @property
    def plane(self) -> float:
        """How far behind the sample the object lies."""
        return 0

    def values_of(self, x: Array) -> dict[str, Any]:
        columns = {name: self.table[:, column] for name, column in _COLUMNS.items()}
        camera = {WARP: np.zeros((len(self.table), 2))} | stated_camera(self.A)
        return {OBJECT: x, **columns, **camera, "response": None}

    def power(self, fit: Fit) -> float:
        response = 1 if fit["response"] is None else fit["response"].power
        return float(fit["exposure"][self.is_lit].mean() * response)

    def evaluator(self, origin: Fit) -> Evaluate:
        return self._evaluate

    def _evaluate(self, fit: Fit, names: Collection[str]) -> tuple[float, Slopes]:
        self.budget.claim(1)
        x, (engine, table, weights) = fit[OBJECT], self._arrangement(fit)
        loss_name = "poisson" if self.counts_photons(fit) else "amplitude"
        rule = self.backend.gradient_rule(loss_name, self.fitted, self.saturated)
        gradient, has_table = np.empty_like(x), not _COLUMNS.keys().isdisjoint(names)
        frames = min(len(table), max(1, MOST_WAVES // x.size))
        waves = np.empty((frames, x.size), x.dtype) if WAVES in names else None
        # The core sums the slope of a background only if there is some.
        level = max(fit["background"], 1e-9) if "background" in names else fit["background"]
        arrays = x.reshape(1, -1), gradient.reshape(1, -1), table, weights
        flaws, warps = self._camera(fit, names)
        level, of_flaws = (level, None) if flaws is None else (0, np.zeros_like(flaws))
        losses, sums = engine.gradient(
            rule, *arrays, level, has_table, waves, self.backend.threads, flaws, of_flaws, warps
        )
        if has_table:
            self._memo["stiffness"] = sums[:, _TABLE_STIFFNESS]
        slopes = {name: sums[:, _BY_TABLE][:, column] / 2 for name, column in _COLUMNS.items()}
        return float(losses[:, 0].sum()), slopes | {
            OBJECT: gradient,
            "exposure": slopes["exposure"] / fit["exposure"],
            "background": sums[:, _BY_BACKGROUND].sum() / 2,
            "response": sums[:, _BY_RESPONSE].sum(axis=0).view(complex),
            WAVES: waves,
            WARP: sums[:, _BY_WARP] / 2,
            **slopes_by_flaws(of_flaws, self.light.shape, self.binning),
        }

    def amplitudes(self, fit: Fit) -> Array:
        self.budget.claim(1)
        engine, table, weights = self._arrangement(fit)
        arrays, (flaws, warps) = (fit[OBJECT].reshape(1, -1), table, weights), self._camera(fit)
        level = fit["background"] if flaws is None else 0
        return np.asarray(engine.amplitudes(*arrays, level, self.backend.threads, flaws, warps)[0])

    def _camera(self, fit: Fit, names: Collection[str] = ()) -> tuple[Array | None, Array | None]:
        """Its flaws and its warps, each None if the core can do without."""
        if not (WARP in names or fit[WARP].any()):
            return flaws_of(fit, self.light.shape, names, self.binning), None
        return flaws_of(fit, self.light.shape, PERFECT, self.binning), fit[WARP] @ [1, 1j]

    def _arrangement(self, fit: Fit) -> tuple[Any, Array, Any]:
        table = np.column_stack([fit["distance"] - self.plane, fit["positions"], fit["exposure"]])
        if (response := fit["response"]) is None:
            return self.engine, table, NO_RESPONSE
        return response.engine, table, response.weights.tolist()

    def stiffness(self, fit: Fit, name: str) -> Array:
        if name == "background":
            return np.asarray(self.count / 4)
        if name not in _COLUMNS:
            return super().stiffness(fit, name)
        if "stiffness" not in self._memo:  # It changes little, so any pass that sums it will do.
            self._evaluate(fit, [name])
        return np.asarray(self._memo["stiffness"][:, _COLUMNS[name]])
