"""A factor on each frame's light."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.optics.windows import WindowOptics
from unsquare.solvers.fit.charts import Chart, Linear, beyond
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.held_out import Misfit
from unsquare.solvers.fit.state import OBJECT, Fit, Slopes
from unsquare.solvers.fit.unknown import Direction, Gauge, Unknown

_DRIFT = "drift of the exposures"
_LAMP_SCATTER = 0.2
"""Of the logarithm of a lamp's light. Makers sort their diodes about so finely."""


class Exposure(Unknown[Experiment]):
    """What all the frames have in common is left to x."""

    name = "exposure"

    def __init__(self, rows: Array) -> None:
        """Those frames are not blank."""
        self._rows = rows

    def common(self, fit: Fit) -> Array:
        """As columns, the changes to the logarithms that x could stand in for."""
        return np.ones((len(self._rows), 1))

    def charts(self, optics: Experiment, fit: Fit) -> list[Chart]:
        rows, before = self._rows, fit[self.name]
        stiffness = optics.stiffness(fit, self.name)[rows]
        scales = (stiffness + 1e-30) ** -0.5
        common = self.common(fit)[:, : max(len(rows) // 2, 1)]
        own, latest = beyond(common, scales), before.copy()

        def apply(value: Array, logarithms: Array) -> Array:
            latest[rows] = value[rows] * np.exp(logarithms.clip(-9, 9))
            return np.array(latest)

        def adjoint(slope: Array) -> Array:
            return own(scales * (slope * latest)[rows])

        return [Linear(self.name, len(rows), lambda u: scales * own(u), adjoint, apply)]

    def words(self, optics: Experiment, fit: Fit, stated: Fit) -> str:
        return "the exposures"


class Lamps(Exposure):
    """A microscope's exposures. A dark frame says little, so each is drawn to the stated one."""

    def __init__(self, rows: Array, stated: Array) -> None:
        super().__init__(rows)
        self._stated = stated

    def charts(self, optics: Experiment, fit: Fit) -> list[Chart]:
        pull = optics.misfit_gain(fit) * fit.noise / _LAMP_SCATTER**2
        stiffness = optics.stiffness(fit, self.name)
        return [_HeldFactors(self.name, self._rows, self._stated, stiffness, pull)]

    def gauge(self, fit: Fit) -> Gauge:
        return Gauge.FACTOR


class _HeldFactors(Chart):
    """Logarithms of some entries, with the loss pull · ‖log(value / stated)‖²."""

    def __init__(
        self, name: str, rows: Array, stated: Array, stiffness: Array, pull: float
    ) -> None:
        self.names, self.size = (name,), len(rows)
        self._rows, self._stated, self._pull = rows, stated[rows], pull
        self._scales, self._latest = (stiffness[rows] + pull + 1e-30) ** -0.5, stated[rows]

    def move(self, u: Array, values: dict[str, Any]) -> None:
        values[self.names[0]] = moved = values[self.names[0]].copy()
        moved[self._rows] *= np.exp((self._scales * u).clip(-9, 9))
        self._latest = moved[self._rows]

    def pull_back(self, u: Array, slopes: Slopes, out: Array) -> float:
        logarithms = np.log(self._latest / self._stated)
        of_data = slopes[self.names[0]][self._rows] * self._latest
        out[:] = self._scales * (of_data + self._pull * logarithms)
        return self._pull * float(logarithms @ logarithms)


class ScanExposure(Exposure):
    """A smooth change across a scan is left to the object too, unless `Drift` is free."""

    def common(self, fit: Fit) -> Array:
        return _polynomials(fit["positions"][self._rows], 0 if _DRIFT in fit.free else 3)

    def gauge(self, fit: Fit) -> Gauge:
        return Gauge.FACTOR | Gauge.TREND if "probe" in fit.free else Gauge.FACTOR

    def restored(self, optics: Experiment, fit: Fit, stated: Fit) -> Fit | None:
        scatter = np.std(np.log(fit[self.name] / stated[self.name])[self._rows])
        return super().restored(optics, fit.holding(_DRIFT), stated) if scatter < 0.02 else None


class Drift(Unknown[WindowOptics]):
    """A trend in a scan's exposures. Left free, it would let the smoothing flatten x's modulus."""

    name = _DRIFT
    part_of = "exposure"

    def review(self, fit: Fit) -> tuple[str, ...]:
        return ()

    def proposal(self, optics: WindowOptics, fit: Fit) -> Fit | None:
        if "exposure" not in fit.free or self.name in fit.free:
            return None
        # Exposures that scatter have some trend by chance. With less, it is under 1% of x.
        is_scattered = np.std(np.log(fit["exposure"][optics.used])) > 0.05
        return (
            fit.freeing(self.name) if is_scattered or Misfit(optics, fit).systematic > 0 else None
        )

    def slow_directions(self, optics: WindowOptics, fit: Fit) -> Iterator[Direction]:
        """A curved trend, less the change to x's modulus that hides most of it."""
        canvas = fit[OBJECT]
        frames, points = optics.scan_coordinates(fit)
        for powers in (2, 0), (1, 1), (0, 2):
            of_frames, of_points = (
                0.1 * down ** powers[0] * across ** powers[1] for down, across in (frames, points)
            )
            yield {"exposure": fit["exposure"] * of_frames, OBJECT: -canvas * of_points / 2}

    def restored(self, optics: WindowOptics, fit: Fit, stated: Fit) -> Fit | None:
        return None

    def words(self, optics: WindowOptics, fit: Fit, stated: Fit) -> str:
        return ""


def without_trend(optics: WindowOptics, fit: Fit) -> Fit:
    """Exposures that rise steadily across a scan are the same as an object and a probe that do."""
    places, frame = (
        fit["positions"] - fit["positions"][optics.used].mean(axis=0),
        optics.A.pattern_shape,
    )
    logarithms, inside = np.log(fit["exposure"][optics.used]), places[optics.used]
    # Across a scan that is a pixel or two wide there is no trend to find.
    slopes = np.linalg.solve(inside.T @ inside + len(inside) * np.eye(2), logarithms @ inside)

    def rising(shape: tuple[int, ...], rates: Array) -> Array:
        sides = (np.exp(a / 2 * (np.arange(n) - n / 2)) for a, n in zip(rates, shape, strict=True))
        return np.asarray(np.outer(*sides), optics.A.real_dtype)

    middles = fit["positions"] + np.subtract(frame, fit[OBJECT].shape) / 2
    return fit.with_values(
        {
            OBJECT: fit[OBJECT] * rising(fit[OBJECT].shape, slopes),
            "probe": fit["probe"] * rising(frame, -slopes),
            "exposure": fit["exposure"] * np.exp(-middles @ slopes),
        }
    )


def traded(optics: WindowOptics, fit: Fit) -> float:
    """The error in x from a trend that the exposures should have, or should not."""
    logarithms = np.log(fit["exposure"][optics.used])
    basis, drifts = _polynomials(fit["positions"][optics.used], 2), _DRIFT in fit.free
    trend = basis @ np.linalg.lstsq(basis, logarithms)[0]
    by_chance = np.std(logarithms - trend) / 2 * math.sqrt((2 if drifts else 15) / len(trend))
    return math.hypot(by_chance, np.std(trend) if drifts and "probe" in fit.free else 0)


def _polynomials(places: Array, degree: int) -> Array:
    """Those across the scan, of up to that degree along each axis, as columns."""
    rows, columns = (2 * (places - places.min(axis=0)) / (np.ptp(places, axis=0) + 1) - 1).T
    return np.asarray(np.polynomial.legendre.legvander2d(rows, columns, [degree] * 2))
