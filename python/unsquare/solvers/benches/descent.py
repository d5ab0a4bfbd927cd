"""L-BFGS on the object and the bench together."""

from dataclasses import replace

import numpy as np

from unsquare._arrays import Array
from unsquare.backends import cpu
from unsquare.operators.near_field import EXPOSURE
from unsquare.solvers.benches import metric
from unsquare.solvers.benches.bench import (
    BY_BACKGROUND,
    BY_RESPONSE,
    BY_TABLE,
    TABLE_STIFFNESS,
    Bench,
    Fit,
)
from unsquare.solvers.joint import Joint
from unsquare.solvers.turns import Anchor

IN_TABLE = "distance", "positions", "exposure"


class Objective(Joint):
    """The loss around a fit. Its unknowns are a step in x, a slow phase, and the bench's parts."""

    hopeless = 0.03

    def __init__(self, bench: Bench, fit: Fit, anchor: Anchor | None) -> None:
        self.bench, self.fit, self.backend, self.budget = bench, fit, bench.backend, bench.meter
        self.loss, self.parts = 0.0, {}
        down, across, self._gains = metric.slow_phase(bench, fit, still=anchor is not None)
        at, pull = (None, 0.0) if anchor is None else (anchor.at, anchor.pull)
        scales = metric.point_scales(bench, pull + 12 * fit.smoothness)
        self._unknown = cpu.unknown(fit.x, scales, down, across, at, pull, bench.backend.threads)
        self._slow = slice(2 * fit.x.size, 2 * fit.x.size + self._gains.size)
        self._x, self._gradient = np.empty_like(fit.x), np.empty_like(fit.x)
        if names := [name for name in IN_TABLE if name in fit.learned]:
            stiffness = bench.run(fit, self._gradient, slopes=True)[1][:, TABLE_STIFFNESS]
            members = np.concatenate([metric.groups(bench, name) for name in names])
            self.parts["table"] = metric.table_part(members, stiffness, scales.dtype)
        if "background" in fit.learned:
            self.parts["background"] = metric.background_part(bench)
        if "response" in fit.learned:
            assert bench.modulator is not None
            assert fit.response is not None
            self.parts["response"] = bench.modulator.part(fit.response, fit.x)

    def zero(self) -> Array:
        return self.backend.zeros(1, self._slow.stop + self.size, self.bench.light.dtype)

    def moved(self, u: Array, x: Array) -> Fit:
        """The fit that those unknowns stand for, with its object written into x."""
        fit, changes, weights = self.fit, self.changes(u[0, self._slow.stop :]), u[0, self._slow]
        kept = weights.copy()
        weights *= self._gains.ravel()
        self._unknown.compose(u, x)
        weights[:] = kept
        table, response = fit.table, fit.response
        if "table" in changes:
            table = table + changes["table"]
            table[:, EXPOSURE] = fit.table[:, EXPOSURE] * np.exp(
                changes["table"][:, EXPOSURE].clip(-9, 9)
            )
        if response is not None and "response" in changes:
            response = replace(response, weights=response.weights + changes["response"])
        background = max(
            fit.background + float(np.sum(changes.get("background", 0))),
            1e-9 * ("background" in changes),
        )
        return replace(fit, x=x, table=table, response=response, background=background)

    def gradient(self, at: Array, out: Array, loss_name: str) -> Array:
        fit = self.moved(at, self._x)
        loss, sums = self.bench.run(fit, self._gradient, slopes="table" in self.parts)
        rough = 0.0
        if fit.smoothness:
            rough = cpu.roughness(fit.x, fit.smoothness, self._gradient, self.backend.threads)
        if self.bench.real:
            self._gradient.imag = 0
        pulled = self._unknown.decompose(at, self._gradient, out)
        out[0, self._slow] *= self._gains.ravel()
        gradients = {
            "table": sums[:, BY_TABLE] / 2,
            "background": sums[:, BY_BACKGROUND].sum(keepdims=True) / 2,
            "response": sums[:, BY_RESPONSE].sum(axis=0).view(complex),
        }
        self.gather(gradients, out[0, self._slow.stop :])
        self.loss = loss
        return np.array([[loss + pulled + fit.smoothness * rough]])


def descend(
    bench: Bench, fit: Fit, most: int, least_fall: float, anchor: Anchor | None = None
) -> tuple[Fit, bool]:
    """For ``most`` steps, or until a few gain no more than ``least_fall``: then it has settled."""
    if not bench.meter.allows(4):
        return fit, False
    objective = Objective(bench, fit, anchor)
    u = objective.zero()

    def at(u: Array) -> Fit:
        return objective.moved(u, np.empty_like(fit.x))

    settled = objective.descend(u, most, least_fall, at)
    return replace(at(u), noise=objective.loss / bench.count), settled
