"""A bench's passes: a few whole planes, each behind its mask, which the threads share."""

from abc import abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.operators.near_field import DISTANCE, EXPOSURE, NO_RESPONSE, SHIFT
from unsquare.optics.whole import WholeOptics
from unsquare.solvers.fit.experiment import Evaluate
from unsquare.solvers.fit.state import OBJECT, Fit, Slopes

# What the core sums over each frame: slopes and stiffnesses for the columns of the table, and more.
_BY_TABLE, _TABLE_STIFFNESS = slice(4), slice(4, 8)
_BY_BACKGROUND, _BY_RESPONSE = 8, slice(9, None)
_COLUMNS: dict[str, int | slice] = {"distance": DISTANCE, "positions": SHIFT, "exposure": EXPOSURE}
MOST_WAVES = 2**21

WAVES = "waves"
"""A slope that belongs to no value: that by mask · x, for each of the first few frames."""


@dataclass(frozen=True, kw_only=True)
class PlaneOptics(WholeOptics):
    """Its values are x, each frame's distance, shift and exposure, a level, and a response.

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
        return {OBJECT: x, **columns, "background": 0.0, "response": None}

    def power(self, fit: Fit) -> float:
        response = 1 if fit["response"] is None else fit["response"].power
        return float(fit["exposure"][self.is_lit].mean() * response)

    def evaluator(self, origin: Fit) -> Evaluate:
        return self._evaluate

    def _evaluate(self, fit: Fit, names: Collection[str]) -> tuple[float, Slopes]:
        self.budget.claim(1)
        x, (engine, table, weights) = fit[OBJECT], self._arrangement(fit)
        rule = self.backend.gradient_rule(self.loss_name, self.fitted, self.saturated)
        gradient, has_table = np.empty_like(x), not _COLUMNS.keys().isdisjoint(names)
        frames = min(len(table), max(1, MOST_WAVES // x.size))
        waves = np.empty((frames, x.size), x.dtype) if WAVES in names else None
        # The core sums the slope of a background only if there is some.
        background = max(fit["background"], 1e-9) if "background" in names else fit["background"]
        arrays = x.reshape(1, -1), gradient.reshape(1, -1), table, weights
        losses, sums = engine.gradient(
            rule, *arrays, background, has_table, waves, self.backend.threads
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
        }

    def amplitudes(self, fit: Fit) -> Array:
        self.budget.claim(1)
        engine, table, weights = self._arrangement(fit)
        arrays = fit[OBJECT].reshape(1, -1), table, weights
        return np.asarray(engine.amplitudes(*arrays, fit["background"], self.backend.threads)[0])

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
