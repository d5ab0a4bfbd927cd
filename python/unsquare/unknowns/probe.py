"""A scan's probe, point by point."""

import math
from typing import Any

import numpy as np
import scipy

from unsquare._arrays import Array
from unsquare.operators.windows import intensity
from unsquare.optics import slow_phase
from unsquare.optics.windows import WindowOptics
from unsquare.solvers.fit.charts import DIM, Chart, ImageChart, Waves
from unsquare.solvers.fit.state import OBJECT, Fit, Slopes
from unsquare.solvers.fit.unknown import Convention, Gauge, Unknown
from unsquare.unknowns.exposure import without_trend
from unsquare.unknowns.modes import norm, orthogonal
from unsquare.unknowns.raster import without_raster


class _ProbeChart(ImageChart):
    """All the modes, as one tall image. Their norm is held, or the smoothing would shrink x."""

    def __init__(self, optics: WindowOptics, fit: Fit) -> None:
        modes, light = fit["probe"], optics.stiffness(fit, "probe")
        light = light + DIM * light.max() + 1e-30
        tall = modes.reshape(-1, modes.shape[-1])
        waves = Waves.none(tall)
        if (space := optics.A.propagation) is not None:
            spread = space.spread(abs(np.mean(space.distance)))
            one = slow_phase.under_probe(light * intensity(modes), modes, spread)
            waves = Waves(np.tile(one.down, len(modes)), one.across, one.steps)
        scales = np.tile(light**-0.5, (len(modes), 1))
        super().__init__("probe", tall, scales, waves, None, optics.backend)
        self._shape, self._norm, self._dots = modes.shape, norm(modes), optics.backend.dots
        self._modes, self._factor = modes, 1.0

    def move(self, u: Array, values: dict[str, Any]) -> None:
        super().move(u, values)
        self._modes = values["probe"] = values["probe"].reshape(self._shape)
        self._factor = self._norm / (norm(self._modes) or math.nan)
        self._modes *= self._factor

    def pull_back(self, u: Array, slopes: Slopes, out: Array) -> float:
        slope, modes = (values.reshape(1, -1) for values in (slopes["probe"], self._modes))
        along = float(self._dots(modes, slope)[0]) / self._norm**2
        return super().pull_back(u, {"probe": (slope - along * modes) * self._factor}, out)


class Probe(Unknown[WindowOptics]):
    name = "probe"
    is_free_at_first = True

    def charts(self, optics: WindowOptics, fit: Fit) -> list[Chart]:
        return [_ProbeChart(optics, fit)]

    def size(self, fit: Fit) -> int:
        return int(2 * fit[self.name].size)

    def gauge(self, fit: Fit) -> Gauge:
        return Gauge.FACTOR | Gauge.RAMP | Gauge.SHIFT

    def restored(self, optics: WindowOptics, fit: Fit, stated: Fit) -> Fit | None:
        given, modes = stated[self.name], fit[self.name]
        if len(modes) != len(given):
            return None
        # Noise leaves each point of the probe this variance, and an unsettled fit some more.
        by_noise = 2 * modes.size * optics.gain(fit) / 4 / optics.stiffness(fit, self.name).mean()
        unlike = 1 - likeness(orthogonal(given)[0], orthogonal(modes)[0]) ** 2
        if unlike > 0.02 + 8 * by_noise / norm(modes) ** 2:
            return None
        factor = np.sum(given[0].conj() * modes[0]) / norm(given[0]) ** 2
        return fit.holding(self.name).with_values({self.name: given, OBJECT: fit[OBJECT] * factor})

    def by_convention(self, optics: WindowOptics, fit: Fit) -> Convention:
        found = without_raster(optics, fit)
        fit = without_trend(optics, found.fit) if "exposure" in fit.free else found.fit
        return Convention(_levelled(optics, fit), found.error, found.words)

    def words(self, optics: WindowOptics, fit: Fit, stated: Fit) -> str:
        count = len(fit[self.name])
        return f"the probe in {count} modes" if count > 1 else "the probe"


def likeness(a: Array, b: Array) -> float:
    """The cosine between two probes, wherever one must be moved to lie on the other."""
    overlaps = scipy.fft.ifft2(scipy.fft.fft2(a) * scipy.fft.fft2(b).conj())
    return float(np.abs(overlaps).max() / (norm(a) * norm(b) + 1e-30))


def _levelled(optics: WindowOptics, fit: Fit) -> Fit:
    """With no ramp in the object's phase, which has a mean of zero, and a mean modulus of one."""
    view = optics.on_canvas(optics.view(fit))
    x, ramp = fit[OBJECT] * view, np.zeros(2)

    def tilt(sizes: tuple[int, ...]) -> Array:
        rows, columns = (
            np.exp(1j * k * np.arange(n)).astype(x.dtype) for k, n in zip(ramp, sizes, strict=True)
        )
        return np.outer(rows, columns)

    ramp[:] = np.angle([np.sum(x[1:] * x[:-1].conj()), np.sum(x[:, 1:] * x[:, :-1].conj())])
    sizes = np.abs(x)
    for _ in range(6):  # Newton's method, for the ramp that leaves the largest sum.
        flat = x * tilt(x.shape).conj()
        turn = np.sign(flat.sum()).conj()
        for axis, n in enumerate(x.shape):
            weights = sizes.sum(axis=1 - axis) + 1e-30
            at = np.arange(n) - np.average(np.arange(n), weights=weights)
            ramp[axis] += at @ (flat.sum(axis=1 - axis) * turn).imag / (at**2 @ weights + 1e-30)
    canvas = fit[OBJECT] * tilt(x.shape).conj()
    factor = sizes[view].mean() * (np.sign(canvas[view].sum()) or 1)
    if not 0 < abs(factor) < math.inf:
        return fit
    modes = orthogonal(fit["probe"] * tilt(optics.A.pattern_shape) * factor)
    return fit.with_values({OBJECT: canvas / factor, "probe": modes})
