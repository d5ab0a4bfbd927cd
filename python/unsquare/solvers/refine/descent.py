"""L-BFGS on the object and the instrument together, each in the metric of its own light."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from unsquare._arrays import Array
from unsquare.operators.gram import Gram, Identity
from unsquare.operators.windows import EXPOSURE, INDEX, NOISE, REST, SHIFT, intensity
from unsquare.priors import variation
from unsquare.solvers.methods.lbfgs import lbfgs
from unsquare.solvers.refine import metric
from unsquare.solvers.refine import scan as sums
from unsquare.solvers.refine.scan import MARGIN, Fit, Scan

_KNEE = 0.02  # Of the usual modulus of x. Gentler slopes are smoothed as a parabola would.
_PATIENCE = 4


@dataclass(frozen=True)
class Shake:
    """For a refit: the noise to add to each frame's amplitudes, and what stands for the prior."""

    noise: Array
    prior: variation.Shaken | None


def smoothing(scan: Scan, fit: Fit, light: Array) -> tuple[float, float]:
    """The weight and the knee of the total variation, for an object of this one's size."""
    power = np.abs(fit.canvas) ** 2
    size = math.sqrt(
        power.sum() / scan.A.shape[1] if scan.is_spectral else np.average(power, weights=light)
    )
    return fit.smoothness * fit.noise / size, _KNEE * size


class Objective:
    """The loss of some frames, as `lbfgs` wants it, around a fit. If ``still``, x stays."""

    delta = 1.0
    count = np.ones(1)
    gram: Gram = Identity()

    def __init__(
        self, scan: Scan, fit: Fit, rows: Array, shake: Shake | None = None, *, still: bool = False
    ) -> None:
        self.scan, self.fit, self.backend, self.budget = scan, fit, scan.backend, scan.meter
        self._table = scan.usual_table(fit, rows)
        self._rows = rows = self._table[:, INDEX].astype(int)
        self._moving, self._by_place = (SHIFT, sums.BY_SHIFT) if fit.exact else (REST, sums.BY_REST)
        # Frames with one shift would share one derivative.
        self._table[:, SHIFT] += 1e-9 * fit.exact * (1 + rows[:, np.newaxis])
        self._prior = shake.prior if shake and shake.prior else variation.variation
        if shake is not None:
            self._table[:, NOISE] = shake.noise[rows]
        self._parts, self._weight = metric.instrument(scan, fit, rows, alone=still), 0.0
        if not still:
            beam = intensity(fit.modes)
            light = np.maximum(scan.overlaps(fit, rows).scatter(beam), 0)
            (self._weight, self._knee), self._norm = smoothing(scan, fit, light), float(beam.sum())
            self._parts |= metric.canvas_and_probe(
                scan, fit, rows, light, self._weight / self._knee / 2
            )
        self._ends = np.cumsum([part.size for part in self._parts.values()])

    def zero(self) -> Array:
        return self.backend.zeros(1, int(self._ends[-1]), self.scan.A.real_dtype)

    def moved(self, u: Array) -> tuple[Fit, Array]:
        """The fit that those unknowns stand for, and its table."""
        pieces = zip(self._parts.items(), np.split(u[0], self._ends[:-1]), strict=True)
        changes = {name: part.change(piece) for (name, part), piece in pieces}
        fit, table = self.fit, self._table.copy()
        places, exposure = fit.places.copy(), fit.exposure.copy()
        canvas = fit.canvas + changes["canvas"] if "canvas" in changes else fit.canvas
        if "phase" in changes:
            canvas += changes["phase"]
        places[self._rows] += (moves := np.clip(changes.get("positions", 0), -MARGIN, MARGIN))
        table[:, self._moving] += moves
        exposure[self._rows] *= np.exp(np.clip(changes.get("exposure", 0), -3, 3))
        table[:, EXPOSURE] = exposure[self._rows]
        background = fit.background * math.exp(min(np.sum(changes.get("background", 0)), 5))
        modes = fit.modes + changes["probe"] if "probe" in changes else fit.modes
        if "probe phase" in changes:
            modes += changes["probe phase"]
        return replace(
            fit, canvas=canvas, modes=modes, places=places, exposure=exposure, background=background
        ), table

    def gradient(self, at: Array, out: Array, loss_name: str) -> Array:
        (fit, table), scan = self.moved(at), self.scan
        of_canvas = np.empty_like(fit.canvas)
        of_modes = np.empty_like(fit.modes) if "probe" in self._parts or fit.exact else None
        totals = scan.run(fit, table, of_canvas, of_modes)
        loss = float(totals[:, sums.LOSS].sum())
        if self._weight:
            # Times the probe's norm, or the object would shrink and the probe grow for ever.
            growth = math.sqrt(float(np.sum(intensity(fit.modes))) / self._norm)
            rough, slope = self._prior(scan.image(fit.canvas), self._knee)
            of_canvas += scan.canvas_of(slope) * (self._weight * growth)
            loss += self._weight * growth * rough
            if of_modes is not None:
                of_modes += fit.modes * (self._weight * rough / (2 * growth * self._norm))
        # Halves, as the derivatives by the conjugates are.
        gradients = {
            "canvas": of_canvas,
            "phase": of_canvas,
            "probe": of_modes,
            "probe phase": of_modes,
            "positions": totals[:, self._by_place] / 2,
            "exposure": totals[:, sums.BY_EXPOSURE] / 2,
            "background": totals[:, sums.BY_BACKGROUND].sum(keepdims=True) * fit.background / 2,
        }
        pieces = [part.adjoint(np.asarray(gradients[name])) for name, part in self._parts.items()]
        np.concatenate(pieces, out=out[0])
        return np.array([[loss]])


def descend(
    scan: Scan,
    fit: Fit,
    rows: Array,
    most: int,
    least_fall: float,
    *,
    shake: Shake | None = None,
    still: bool = False,
    told: bool = True,
) -> tuple[Fit, bool]:
    """For ``most`` steps, or until a few gain no more than ``least_fall``: then it has settled."""
    if not scan.meter.allows(3):
        return fit, False
    objective = Objective(scan, fit, rows, shake, still=still)
    u, recent, settled = objective.zero(), deque[float](maxlen=_PATIENCE + 1), True
    for step, loss in enumerate(lbfgs(objective, u)):
        recent.append(loss)
        if scan.meter.report is not None and told and shake is None and not still:
            scan.tell(objective.moved(u)[0])
        if step >= _PATIENCE and recent[0] - loss <= least_fall:
            break
        if step >= most or not scan.meter.allows(2):
            settled = False
            break
    return objective.moved(u)[0], settled
