"""L-BFGS on the object and the instrument together, each in the metric of its own light."""

import math
from dataclasses import dataclass, replace

import numpy as np

from unsquare._arrays import Array
from unsquare.operators.windows import EXPOSURE, INDEX, NOISE, REST, SHIFT, intensity
from unsquare.priors import variation
from unsquare.solvers.joint import Joint
from unsquare.solvers.scans import metric
from unsquare.solvers.scans import scan as sums
from unsquare.solvers.scans.scan import MARGIN, Fit, Scan
from unsquare.solvers.turns import Anchor

_KNEE = 0.02  # Of the usual modulus of x. Gentler slopes are smoothed as a parabola would.


@dataclass(frozen=True)
class Shake:
    """For a refit: the noise to add to each frame's amplitudes, and what stands for the prior."""

    noise: Array
    prior: variation.Shaken | None


def smoothing(scan: Scan, fit: Fit, light: Array) -> tuple[float, float]:
    """The weight and the knee of the total variation, for an object of this one's size."""
    power = np.abs(fit.canvas) ** 2
    size = math.sqrt(
        power.sum() / scan.A.shape[1] if scan.A.is_spectral else np.average(power, weights=light)
    )
    return fit.smoothness * fit.noise / size, _KNEE * size


class Objective(Joint):
    """The loss of some frames around a fit. If ``still``, x stays."""

    def __init__(
        self,
        scan: Scan,
        fit: Fit,
        rows: Array,
        shake: Shake | None = None,
        anchor: Anchor | None = None,
        *,
        still: bool = False,
    ) -> None:
        self.scan, self.fit, self.backend, self.budget = scan, fit, scan.backend, scan.meter
        self._anchor = anchor
        self._table = scan.usual_table(fit, rows)
        self._rows = rows = self._table[:, INDEX].astype(int)
        self._moving, self._by_place = (SHIFT, sums.BY_SHIFT) if fit.exact else (REST, sums.BY_REST)
        # Frames with one shift would share one derivative.
        self._table[:, SHIFT] += 1e-9 * fit.exact * (1 + rows[:, np.newaxis])
        self._prior = shake.prior if shake and shake.prior else variation.variation
        if shake is not None:
            self._table[:, NOISE] = shake.noise[rows]
        self.parts, self._weight = metric.instrument(scan, fit, rows, alone=still), 0.0
        if not still:
            beam = intensity(fit.modes)
            light = np.maximum(scan.overlaps(fit, rows).scatter(beam), 0)
            (self._weight, self._knee), self._norm = smoothing(scan, fit, light), float(beam.sum())
            self.parts |= metric.canvas_and_probe(
                scan, fit, rows, light, anchor.pull if anchor else self._weight / self._knee / 2
            )
            if anchor is not None:  # It holds a slow phase as it holds the rest.
                self.parts.pop("phase", None)

    def moved(self, u: Array) -> tuple[Fit, Array]:
        """The fit that those unknowns stand for, and its table."""
        changes, fit, table = self.changes(u[0]), self.fit, self._table.copy()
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
        of_modes = np.empty_like(fit.modes) if "probe" in self.parts or fit.exact else None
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
        if self._anchor is not None:
            away = fit.canvas - self._anchor.at
            loss += self._anchor.pull * float(np.sum(intensity(away[np.newaxis]), dtype=float))
            of_canvas += self._anchor.pull * away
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
        self.gather(gradients, out[0])
        return np.array([[loss]])


def descend(
    scan: Scan,
    fit: Fit,
    rows: Array,
    most: int,
    least_fall: float,
    *,
    shake: Shake | None = None,
    anchor: Anchor | None = None,
    still: bool = False,
    told: bool = True,
) -> tuple[Fit, bool]:
    """For ``most`` steps, or until a few gain no more than ``least_fall``: then it has settled."""
    if not scan.meter.allows(3):
        return fit, False
    objective = Objective(scan, fit, rows, shake, anchor, still=still)
    u, shown = (
        scan.backend.zeros(1, objective.size, scan.A.real_dtype),
        told and not (shake or still),
    )
    settled = objective.descend(
        u, most, least_fall, (lambda u: objective.moved(u)[0]) if shown else None
    )
    return objective.moved(u)[0], settled
