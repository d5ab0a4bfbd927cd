"""What optics share that hold all of an item's measurements in memory, and fit x on one grid."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from unsquare._arrays import Array
from unsquare._resources import require_memory
from unsquare.backends import Cpu, cpu
from unsquare.channels import Noiseless
from unsquare.channels.detector import Detector
from unsquare.data.batch import fix_phase
from unsquare.operators import Operator
from unsquare.optics.slow_phase import hartley
from unsquare.solvers import spikes
from unsquare.solvers.budget import ItemBudget
from unsquare.solvers.call import Call
from unsquare.solvers.fit.charts import ImageChart, Waves
from unsquare.solvers.fit.experiment import Experiment, Rehearsal, Watched
from unsquare.solvers.fit.held_out import Misfit, places_to_hold
from unsquare.solvers.fit.limits import LEAST_PASSES
from unsquare.solvers.fit.smoothing import Penalty, Smoothing
from unsquare.solvers.fit.state import OBJECT, Fit
from unsquare.solvers.verdict.evidence import Tally

_HELD = 1500, 0.005, 8000
"""The least, the share and the most that are held out. So few that the fit need not be finished
on them, and enough to show a misfit's size to 4%."""
_FEW_PHOTONS = 0.01
"""Of the mean, for one photon. With fewer than a hundred, Poisson's loss beats the amplitudes'."""
AMPLE = 3.5
"""Measurements for each point of x. With more, most fits settle in two stages with no smoothing."""
_KICK, _MOST_KEPT = 0.5, 0.15
"""How wrong a rehearsal starts, in radians and of x's own detail; and how much of that may stay."""


def require_room(A: Operator) -> None:
    n, d = A.shape
    size = (12 * n + (70 + 8 * A.pattern_count) * d) * A.real_dtype.itemsize
    require_memory(size, "a fit of the instrument")


class Curvature(Smoothing["WholeOptics"]):
    """The squares of x's second differences, which hardly hold back a slow phase."""

    def weight(self, optics: "WholeOptics", fit: Fit, stages: int, *, settled: bool) -> float:
        """MacKay's: the noise that the fit has taken up, over the roughness that it has."""
        # A descent that is slow is fitting noise, or what the data leave open.
        is_slow = not settled and stages > (2 if optics.count > AMPLE * optics.light.size else 1)
        if not (is_slow or (stages > 1 and fit.smoothness)) or not optics.watched.held.size:
            return fit.smoothness
        taken = fit.noise * optics.count * (Misfit(optics, fit).inflation ** 2 - 1)
        rough = cpu.curvature(fit[OBJECT], 0, np.zeros_like(fit[OBJECT]), optics.backend.threads)
        weight = min(taken / (rough + 1e-30), float(optics.light.max()))
        return fit.smoothness if fit.smoothness / 2 <= weight <= 2 * fit.smoothness else weight

    def penalty(self, optics: "WholeOptics", fit: Fit) -> Penalty:
        def charge(near: Fit, slope: Array) -> float:
            rough = cpu.curvature(near[OBJECT], fit.smoothness, slope, optics.backend.threads)
            return fit.smoothness * rough

        return Penalty(12 * fit.smoothness, charge)


@dataclass(frozen=True, kw_only=True)
class WholeOptics(Experiment):
    """x is an image here, even if the signal has other axes."""

    engine: Any
    """The core's, whose packed order the measurements have."""
    light: Array
    """The diagonal of AᴴA."""
    given: Array
    """The intensities, with NaN where there are none."""
    whole: Array
    """The same without their outliers."""
    held_ranks: Array
    """Zero, but for the held values, which count from one in the user's order."""
    saturated: Array | None
    is_lit: Array
    """For each frame, whether it is more than a blank."""
    detector_of: Callable[[Array], Detector]
    """Finds the noise of some of these intensities."""
    mean: float
    """That of the intensities, in the user's units."""
    exposures: Array
    """The stated ones, which have been taken out of the intensities."""

    smoothing: ClassVar[Smoothing[Any]] = Curvature()

    @classmethod
    @abstractmethod
    def apparatus(cls, call: Call) -> tuple[Any, Array]:
        """The `engine` and the `light`."""

    @classmethod
    def lit_frames(cls, frames: Array) -> Array:
        return np.ones(len(frames), bool)

    @classmethod
    def each(cls, call: Call) -> Iterator[Self]:
        A, threads, n = call.A, call.threads, call.A.shape[0]
        require_room(A)
        engine, light = cls.apparatus(call)
        light = np.ascontiguousarray(light, A.real_dtype).reshape(-1, A.signal_shape[-1])
        if not 0 < light.max() < math.inf:
            raise ValueError(
                f"expected masks that are not all zero, with squares that {light.dtype} holds"
            )
        for item in call.intensities.blocks(1, Noiseless(), finds_clipping=True):
            y, rng = item.normalised(A.real_dtype), np.random.default_rng(call.plan.entropy)
            if item.valid is not None:
                y[~item.valid] = np.nan
            frames = y.reshape(A.pattern_count, -1)
            frames[~(is_lit := cls.lit_frames(frames))] = np.nan
            held, (least, share, most) = np.zeros_like(y), _HELD
            if call.max_passes >= LEAST_PASSES:
                wanted = min(n / 20, np.clip(share * n, least, most))
                shape = (1, n) if len(A.measurement_shape) == 1 else A.measurement_shape
                places = places_to_hold(shape, wanted, 2, rng)
                held[0, places] = 1 + np.arange(len(places))
            saturated = None
            if item.saturated is not None and item.saturated.any():
                saturated = engine.pack(item.saturated.astype(y.dtype), 0, threads)
            detector_of = partial(
                Detector.of, mean=item.mean[0], stated=call.channel, corrected=call.plan.corrected
            )
            yield cls(
                A=A,
                items=item.items,
                detector=detector_of(y[0]),
                detector_of=detector_of,
                backend=Cpu(threads),
                budget=ItemBudget.of(1, call.max_passes),
                rng=rng,
                real=call.real,
                engine=engine,
                light=light,
                given=(packed := engine.pack(y, np.nan, threads)),
                whole=packed,
                held_ranks=engine.pack(held, 0, threads),
                saturated=saturated,
                is_lit=is_lit,
                mean=float(item.mean[0]),
                exposures=call.intensities.exposures(item.items)[0],
            )

    # The instrument

    @abstractmethod
    def values_of(self, x: Array) -> dict[str, Any]:
        """The stated values, with that object."""

    def stated(self, x0: Array | None = None) -> Fit:
        """With as much light as the patterns have."""
        x = np.ones(self.light.shape) if x0 is None else x0.reshape(self.light.shape)
        x, view = x.astype(np.result_type(self.A.dtype, np.complex64)), self.view(None)
        light = np.sum(np.abs(x[view]) ** 2 * self.light[view], dtype=float) * self.is_lit.mean()
        fit = Fit(self.values_of(x), noise=self.detector.spread)
        return fit.with_values(
            {OBJECT: self.object_of(x * math.sqrt(self.pixels_in_view / (light or 1)), fit)}
        )

    @property
    def pixels_in_view(self) -> float:
        """Those that the light of the view falls on."""
        return self.A.shape[0]

    def power(self, fit: Fit) -> float:
        """What the instrument's unknowns have taken over from |x|²."""
        return 1

    def counts_photons(self, fit: Fit) -> bool:
        return self.detector.shot > _FEW_PHOTONS

    def stiffness(self, fit: Fit, name: str) -> Array:
        """An amplitude sees half of a change in x."""
        return self.light / 2

    # The data

    @cached_property
    def fitted(self) -> Array:
        return np.where(self.held_ranks > 0, np.nan, self.whole)

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.fitted)))

    @cached_property
    def watched(self) -> Watched:
        held = np.flatnonzero((self.held_ranks > 0) & ~np.isnan(self.whole))
        saturated = None if self.saturated is None else self.saturated[0] > 0
        held = held if saturated is None else held[~saturated[held]]
        return Watched(self.whole[0], held, saturated, self.held_ranks[0, held])

    def as_frames(self, flat: Array) -> Array:
        values = self.engine.unpack(flat.reshape(1, -1), self.backend.threads)
        return np.asarray(values.reshape(self.A.measurement_shape))

    def packed(self, frames: Array) -> Array:
        values = np.ascontiguousarray(frames, self.whole.dtype).reshape(1, -1)
        return np.asarray(self.engine.pack(values, 0, self.backend.threads))

    def behind(self, A: Operator, engine: Any, light: Array) -> Self:
        """The same measurements, as those of another operator, with no outlier left out."""

        def repacked(values: Array, padding: float) -> Array:
            return np.asarray(
                engine.pack(self.as_frames(values).reshape(1, -1), padding, self.backend.threads)
            )

        return replace(
            self,
            A=A,
            engine=engine,
            light=np.ascontiguousarray(light, A.real_dtype),
            given=(given := repacked(self.given, np.nan)),
            whole=given,
            outliers=0,
            held_ranks=repacked(self.held_ranks, 0),
            saturated=None if self.saturated is None else repacked(self.saturated, 0),
        )

    def without_spikes(self) -> Self:
        if self.only_calibrates:  # Its patterns may have bright peaks by right.
            return self
        frames, variance = self.as_frames(self.given), self.detector.shot / 4
        found = spikes.spikes_in_speckle(frames) | spikes.stuck_pixels(frames, variance)
        return self._without(found) if found.any() else self

    def screened(self, misfit: Misfit) -> Self | None:
        if self.only_calibrates or self.count < _HELD[0]:
            return None
        y, model = self.given[0], misfit.amplitudes
        if self.saturated is not None:
            y = np.where(self.saturated[0], model**2, y)
        deviation = spikes.deviation_of(y, model, self.detector) * misfit.inflation
        found = spikes.refuted(self.as_frames(y), self.as_frames(model), deviation)
        count = np.count_nonzero(found)
        return (
            None
            if count == self.outliers or count > spikes.MOST * self.count
            else self._without(found)
        )

    def _without(self, outliers: Array) -> Self:
        whole = np.where(self.packed(outliers) > 0, np.nan, self.given)
        # Dead pixels pass for the zeros of a read noise that has been clipped.
        detector, count = self.detector_of(whole[0]), int(np.count_nonzero(outliers))
        return replace(self, whole=whole, detector=detector, outliers=count)

    def rehearsal(self, misfit: Misfit) -> Rehearsal:
        fit = misfit.fit
        start = fit.with_values({OBJECT: self.object_of(self._kicked(self.image(fit)), fit)})
        return Rehearsal(
            replace(self, whole=self._shaken(misfit)), fit, start, self.view(fit), _MOST_KEPT
        )

    def _shaken(self, misfit: Misfit) -> Array:
        """The model's patterns plus the misfit, at its size before the fit and with new signs.

        A sign holds over a quarter of one frame, so a misfit that varies slowly still does. That
        matters, since a slow phase makes much of it.
        """
        count, *sides = self.A.measurement_shape
        signs = self.rng.choice(np.array([-1, 1], self.whole.dtype), (count, 2, 2))
        for axis, n in enumerate(sides, 1):
            signs = signs.take((np.arange(n) + self.rng.integers(n)) % n * 2 // n, axis)
        y = np.sqrt(np.maximum(self.whole, 0))
        y -= misfit.amplitudes
        if self.saturated is not None:
            y *= self.saturated == 0
        y -= np.nanmean(y[0, ::7])  # The root of a count is low, which is no misfit.
        y *= self.packed(signs)
        y *= misfit.inflation
        y[0, self.watched.held] /= misfit.inflation**2
        y += misfit.amplitudes
        np.square(y, out=y)
        return y if self.saturated is None else np.where(self.saturated, self.whole, y)

    def _kicked(self, x: Array) -> Array:
        """x with a slow phase, and with its own detail from elsewhere, a quarter turn round."""
        detail = np.roll(x, np.floor_divide(x.shape, 3), (0, 1))[::-1, ::-1] - x.mean()
        if self.real:
            return np.asarray(x + _KICK * detail)
        orders, real = np.arange(-6, 7), self.light.dtype
        squares = np.add.outer(orders**2, orders**2)
        weights = self.rng.standard_normal(squares.shape) * squares / (squares + 1e-9) ** 1.75
        weights *= _KICK * math.sqrt(x.size) / np.linalg.norm(weights)
        down, across = (hartley(orders, n, real) for n in x.shape)
        waves, values = Waves(down, across, weights.astype(real)), dict[str, Array]()
        turning = ImageChart(
            OBJECT, x + 1j * _KICK * detail, 0 * self.light, waves, None, self.backend
        )
        turning.move(np.ones(turning.size, real), values)
        return values[OBJECT]

    # The result

    def view(self, fit: Fit | None) -> Array:
        view = self.A.field_of_view
        return np.ones(self.light.shape, bool) if view is None else view.reshape(self.light.shape)

    def lit(self, fit: Fit) -> Array:
        return self.light > 0

    def coverage(self, fit: Fit) -> tuple[float, float]:
        return float(self.light[self.view(fit)].mean()), self.A.pattern_count

    def unit(self, fit: Fit) -> float:
        return math.sqrt(self.mean * self.power(fit))

    def signal(self, fit: Fit) -> Array:
        x = (self.image(fit) * (self.light > 0) * self.unit(fit))[self.asked_part].reshape(1, -1)
        x = np.ascontiguousarray(x.real) if self.real else x
        fix_phase(x)
        return np.asarray(x[0])

    def residual(self, misfit: Misfit) -> float:
        y = np.maximum(self.whole[0], 0)
        misfits, known = misfit.amplitudes - np.sqrt(y), ~np.isnan(y)
        if self.saturated is not None:
            np.minimum(misfits, 0, out=misfits, where=self.saturated[0] > 0)
        squares = np.square(misfits, out=misfits).sum(where=known, dtype=float)
        return math.sqrt(squares / y.sum(where=known, dtype=float))

    @property
    def tally(self) -> Tally:
        total = round(self.A.shape[0] * self.is_lit.mean())
        saturated = 0 if self.saturated is None else int(np.count_nonzero(self.saturated))
        return Tally(total, total - int(np.count_nonzero(~np.isnan(self.whole))), saturated)
