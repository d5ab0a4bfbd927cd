"""A microscope's pupil. It changes only by smooth factors, or it would copy the lamps' grid."""

from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.optics.windows import WindowOptics
from unsquare.solvers.fit.charts import DIM, Chart, Linear
from unsquare.solvers.fit.state import Fit
from unsquare.solvers.fit.stored import Stored
from unsquare.solvers.fit.unknown import Gauge, Unknown

_DEGREE = 8


class Pupil(Unknown[WindowOptics]):
    name = "pupil"

    def charts(self, optics: WindowOptics, fit: Fit) -> list[Chart]:
        """Polynomials but for the first, a factor, which would only trade with the object."""
        pupil, light = fit[self.name], optics.stiffness(fit, self.name)
        inside = np.nonzero(pupil)
        rows, columns = (2 * (i - i.min()) / max(np.ptp(i), 1) - 1 for i in inside[1:])
        degrees = np.add.outer(*[np.arange(_DEGREE + 1)] * 2).ravel()
        kept = np.argsort(degrees, kind="stable")[: min(np.sum(degrees <= _DEGREE), len(rows) // 4)]
        table = np.polynomial.legendre.legvander2d(rows, columns, [_DEGREE] * 2)[:, kept]
        weights = np.sqrt(light + DIM * light.mean())[inside[1:]] * np.abs(pupil[inside])
        root = weights[:, np.newaxis] + 1e-20
        basis = (np.linalg.qr(table * root)[0][:, 1:] / root).astype(pupil.real.dtype)

        def change(u: Array) -> Array:
            moved = np.zeros_like(pupil)
            moved[inside] = pupil[inside] * np.einsum("ia,a", basis, u.view(pupil.dtype))
            return np.asarray(moved)

        def adjoint(slope: Array) -> Array:
            turned = slope[inside] * pupil[inside].conj()
            return np.asarray(np.einsum("ia,i", basis, turned).view(basis.dtype))

        return [Linear(self.name, 2 * basis.shape[1], change, adjoint)]

    def gauge(self, fit: Fit) -> Gauge:
        return Gauge.FACTOR | Gauge.RAMP | Gauge.SHIFT


class StoredPupil(Stored):
    """A pupil, which is dark if it is blank."""

    def blank(self, A: Any) -> dict[str, Any]:
        return {"pupil": np.zeros(A.pattern_shape, A.dtype)}

    def applied(self, A: Any, values: dict[str, Any]) -> Any:
        return A.replace(**values) if values["pupil"].any() else A
