"""What a modulator really transmits, as a function of what it was asked to show."""

from dataclasses import replace
from typing import Any

import numpy as np

from unsquare.optics.planes import WAVES, PlaneOptics
from unsquare.solvers.fit.charts import Chart, Linear
from unsquare.solvers.fit.state import OBJECT, Fit, Slopes
from unsquare.solvers.fit.stored import Stored
from unsquare.solvers.fit.unknown import Promise, Unknown
from unsquare.unknowns.modulator import TERMS, Modulator, responding


class ModulatorResponse(Unknown[PlaneOptics]):
    name = "response"

    def __init__(self, modulator: Modulator) -> None:
        self._modulator = modulator

    def charts(self, optics: PlaneOptics, fit: Fit) -> list[Chart]:
        x = fit[OBJECT]
        changes = self._modulator.changes(fit[self.name].wrap, x)[0]
        return [
            Linear(
                self.name,
                2 * changes.shape[1],
                lambda u: changes @ u.view(x.dtype),
                lambda slope: np.asarray(slope @ changes.conj(), x.dtype).view(x.real.dtype),
                lambda response, change: replace(response, weights=response.weights + change),
            )
        ]

    def review(self, fit: Fit) -> tuple[str, ...]:
        """The place where a phase wraps is found again whenever the misfit has halved."""
        return (
            (WAVES,) if self.name not in fit.free or fit.noise < fit[self.name].misfit / 2 else ()
        )

    def promise(self, optics: PlaneOptics, fit: Fit, slopes: Slopes) -> Promise:
        if not self._modulator.is_readable:
            return Promise(0, 1)
        return Promise(*self._modulator.promise(fit[OBJECT], slopes[WAVES]))

    def freed(self, optics: PlaneOptics, fit: Fit, slopes: Slopes) -> Fit:
        if not self._modulator.is_readable:
            raise ValueError(
                "the response needs masks that say what was shown, not grey levels times a beam"
            )
        response = self._modulator.placed(fit[self.name], fit[OBJECT], slopes[WAVES], fit.noise)
        return fit.freeing(self.name).with_values({self.name: response})

    def words(self, optics: PlaneOptics, fit: Fit, stated: Fit) -> str:
        return "the modulator's response"


class StoredResponse(Stored):
    """The terms of a modulator's response, from which its masks follow."""

    def blank(self, A: Any) -> dict[str, Any]:
        return {"response": np.full(TERMS + 1, np.nan, complex)}

    def read(self, A: Any) -> dict[str, Any]:
        return self.blank(A) if A.response is None else super().read(A)

    def applied(self, A: Any, values: dict[str, Any]) -> Any:
        return responding(A, values["response"])
