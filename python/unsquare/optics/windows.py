"""A scan's passes: a probe on many overlapping windows of a canvas, which has a margin."""

import math
from abc import abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from unsquare._arrays import Array
from unsquare._resources import require_memory
from unsquare.backends import Cpu, cpu
from unsquare.channels import Channel
from unsquare.channels.detector import Detector
from unsquare.data.frames import Frames
from unsquare.data.reasons import Reason
from unsquare.operators.windows import (
    EXPOSURE,
    INDEX,
    REST,
    SHIFT,
    TILTS,
    Overlaps,
    Windowed,
    frame_table,
    intensity,
)
from unsquare.optics.sensor import (
    BLUR,
    PERFECT,
    STRAY,
    flaws_of,
    slopes_by_flaws,
    stated_camera,
    stray_level,
)
from unsquare.optics.smear import TRAVEL, Smear, line_of
from unsquare.solvers import spikes
from unsquare.solvers.budget import ItemBudget
from unsquare.solvers.call import Call
from unsquare.solvers.fit.experiment import Evaluate, Experiment, Watched
from unsquare.solvers.fit.findings import Findings
from unsquare.solvers.fit.gauge import image_slopes
from unsquare.solvers.fit.held_out import Misfit, places_to_hold
from unsquare.solvers.fit.limits import LEAST_PASSES
from unsquare.solvers.fit.state import OBJECT, Fit, Slopes
from unsquare.solvers.verdict.evidence import Objection, Tally

# What the core sums over each frame.
LOSS, POWER, BY_EXPOSURE, BY_BACKGROUND, BACKGROUND_STIFFNESS, PEAK = range(6)
BY_REST, BY_SHIFT, BY_TILT = slice(6, 8), slice(8, 10), slice(10, 12)

TILT = "tilt"
"""For each frame, that of the beam in turns of phase for each point."""

MARGIN = 8
"""In points. No frame moves further in one descent."""
MOST_KEPT = 0.5
"""Of x's contrast, the most that a rehearsal from a clear object may fail to find."""
_WATCHED_VALUES, _WATCHED_FRAMES = 2**17, 16
"""Enough to know the noise to a percent, and to tell a bad pixel from a cosmic ray."""
_HELD = 0.025
"""Of the watched values. The error grows by half of the share that is held of all."""
_FLOOR = 0.1
"""In photons. It bounds the Poisson loss's curvature in the dark."""
_FAINT_NOISE = 1e-4
"""Of the mean, for one photon. Data that show no noise and fit so well are taken as exact."""
_QUARTERS = 1e-3
"""The same, below which shifting the probe by quarters of a point would show in the misfit."""
_LEAST_OVERLAP = 0.5
"""How many other frames see what one does, as for discs that overlap by a quarter of their width.
With fewer, the simulations' errors pass twice their estimates."""
_WIDEST_EXPOSURES = 1e12
"""Single precision cannot hold the light of frames whose exposures differ by more."""


@dataclass(frozen=True, kw_only=True)
class WindowOptics(Experiment):
    """Its values are the canvas, the modes, each frame's place, exposure and tilt, and a camera."""

    A: Windowed
    frames: Frames
    used: Array
    """The frames that are fitted, in order."""
    places: Array
    exposures: Array
    """Both as they were stated, for every frame."""
    times: Array
    """When each was taken, from −1/2 to 1/2, if they are in order."""
    channel: Channel | None
    held: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    """Flat places among the watched frames."""
    most_watched: float = math.inf
    whole_size: int
    """The measurements of a whole pass, of which these may be a part."""

    takes_real: ClassVar[bool] = False
    has_rings: ClassVar[bool] = True

    @classmethod
    def each(cls, call: Call) -> Iterator[Self]:
        A, intensities = call.A, call.intensities
        assert isinstance(A, Windowed)
        require_memory((96 + 2 * call.threads) * A.shape[1] * A.real_dtype.itemsize, "a scan's fit")
        for item in range(intensities.count):
            items, frames = np.array([item]), intensities.frames(item, A)
            if not frames.has_light:
                intensities.unusable[item] = "y has no light, or no valid and finite value"
                continue
            budget, rng = (
                ItemBudget.of(1, call.max_passes),
                np.random.default_rng(call.plan.entropy),
            )
            scan = cls.of(A, frames, call.channel, budget, rng, call.threads)
            scan = replace(
                scan, items=items, exposures=intensities.exposures(items)[0].astype(float)
            )
            if (span := scan.exposures.max() / scan.exposures.min()) > _WIDEST_EXPOSURES:
                raise ValueError(f"expected exposures within a factor of 1e12, not of {span:.3g}")
            yield scan.holding_out() if call.max_passes >= LEAST_PASSES else scan
        intensities.require_some_usable()

    @classmethod
    def of(
        cls,
        A: Windowed,
        frames: Frames,
        channel: Channel | None,
        budget: ItemBudget,
        rng: np.random.Generator,
        threads: int,
    ) -> Self:
        if not np.finfo(A.real_dtype).tiny < frames.mean * 1e-3 < np.finfo(A.real_dtype).max / 1e9:
            raise ValueError(
                f"{A.real_dtype} cannot hold frames of mean {frames.mean:.3g}; rescale y"
            )
        return cls(
            A=A,
            items=np.zeros(1, int),
            detector=_detector(frames, channel),
            backend=Cpu(threads),
            budget=budget,
            rng=rng,
            frames=frames,
            used=cls.lit_frames(A, frames),
            places=A.places,
            exposures=np.ones(A.pattern_count),
            times=np.linspace(-0.5, 0.5, A.pattern_count),
            channel=channel,
            whole_size=math.prod(A.measurement_shape),
        )

    @classmethod
    def lit_frames(cls, A: Windowed, frames: Frames) -> Array:
        """The numbers of those that are not blank."""
        return np.flatnonzero((frames.levels > 0) & (frames.counts > 0))

    def holding_out(self) -> Self:
        shape = len(self.watched_rows), *self.A.pattern_shape
        # A patch must be wider than a speckle, and a probe fills an eighth of its window or more.
        side = min(max(min(shape[1:]) // 8, 1), 8)
        return replace(self, held=places_to_hold(shape, _HELD * math.prod(shape), side, self.rng))

    def on_frames(self, rows: Array) -> Self:
        """With only those frames, and nothing held out of them."""
        return replace(self, used=np.sort(rows), held=self.held[:0])

    def subset(self, rows: Array) -> Self:
        """A smaller scan with a copy of those frames, which are in order, and nothing held out."""
        return replace(
            self,
            frames=self.frames.subset(rows),
            used=np.arange(len(rows)),
            places=self.places[rows],
            exposures=self.exposures[rows],
            times=self.times[rows],
            held=self.held[:0],
        )

    def sample(self) -> Self:
        return replace(self, held=self.held[:0], most_watched=_WATCHED_FRAMES // 2)

    # The instrument

    @property
    def lens(self) -> str:
        """The name of the value that holds the modes."""
        return self.A.lens

    @property
    def groups(self) -> Array:
        """For `grouped`: each used frame is alone in its group."""
        groups = np.full(len(self.places), -1)
        groups[self.used] = np.arange(len(self.used))
        return groups

    def values_of(self, canvas: Array, modes: Array, places: Array) -> Fit:
        values: dict[str, Any] = {OBJECT: canvas, self.lens: modes, "positions": places}
        values |= {"exposure": self.stated_exposure, TILT: np.zeros(places.shape), TRAVEL: 0.0}
        return Fit(values | stated_camera(self.A), noise=self.detector.spread)

    @property
    def stated_exposure(self) -> Array:
        return self.exposures / self._usual_exposure

    @cached_property
    def _usual_exposure(self) -> float:
        return float(np.median(self.exposures))

    @abstractmethod
    def shifts_exactly(self, fit: Fit) -> bool:
        """Whether the probe is shifted for each frame, which doubles the cost of a pass."""

    def scan_coordinates(self, fit: Fit) -> tuple[list[Array], list[Array]]:
        """Down and across, from −1 to 1 over the scan: of each frame, and of the canvas's lines."""
        canvas, used = fit[OBJECT], self.used
        middles = fit["positions"] + np.divide(self.A.pattern_shape, 2)
        centre, reach = middles[used].mean(axis=0), np.ptp(middles[used], axis=0) / 2 + 1
        lines = ((np.arange(n) - centre[i]) / reach[i] for i, n in enumerate(canvas.shape))
        frames = (middles - centre) / reach * (self.groups >= 0)[:, np.newaxis]
        return list(frames.T), [line.astype(canvas.real.dtype) for line in np.ix_(*lines)]

    def moves_frames(self, fit: Fit) -> bool:
        return any(it.name in fit.free for it in self.unknowns if it.option == "positions")

    def gain(self, fit: Fit) -> float:
        """What one photon adds to y, or would if all the misfit were shot noise."""
        return max(4 * fit.noise, self.detector.shot, 1e-12)

    def counts_photons(self, fit: Fit) -> bool:
        return self.detector.is_evident or self.gain(fit) > _FAINT_NOISE

    def is_bright(self, fit: Fit) -> bool:
        return self.gain(fit) < _QUARTERS

    # The light

    def overlaps(self, fit: Fit, *, weighted: bool = True) -> Overlaps:
        weights = fit["exposure"][self.used] if weighted else 1
        places = fit["positions"][self.used]
        return Overlaps(places, weights, self.A.pattern_shape, fit[OBJECT].shape)

    def light(self, fit: Fit) -> Array:
        """That of all the frames on each point of the canvas."""
        return self.kept("light", fit, lambda: self.overlaps(fit).scatter(self.beam(fit)))

    @staticmethod
    def on_canvas(image: Array) -> Array:
        """A picture on the grid of x, with the canvas's margin."""
        return np.pad(image, MARGIN)

    def beam(self, fit: Fit) -> Array:
        return intensity(fit[self.lens])

    @cached_property
    def line(self) -> Array | None:
        return line_of(self.A.places)

    def smear(self, fit: Fit) -> Smear | None:
        if TRAVEL not in fit.free or self.line is None:
            return None
        return Smear(fit[self.lens], self.line, float(fit[TRAVEL]))

    def modes(self, fit: Fit) -> Array:
        """All that light a frame, the travel's included."""
        return np.asarray(fit[self.lens] if (smear := self.smear(fit)) is None else smear.modes)

    def neighbours(self, fit: Fit) -> float:
        """How many other frames see what the usual one does."""
        beam, overlaps = self.beam(fit), self.overlaps(fit, weighted=False)
        return float(np.median(overlaps.weigh(overlaps.scatter(beam), beam)) / np.sum(beam**2) - 1)

    def stiffness(self, fit: Fit, name: str) -> Array:
        powers = self.frames.levels * self.frames.counts
        if name == OBJECT:
            return self.light(fit)
        if name == "exposure":
            return np.asarray(np.maximum(powers, 1e-9) / 4)
        if name == "background":
            sums = self.sums(
                fit.with_values({name: max(fit[name], 1e-30)}), self.sample().watched_rows
            )
            return np.asarray(sums[:, BACKGROUND_STIFFNESS].mean() * len(self.used))
        if name == "positions":
            steepness = intensity(np.array(image_slopes(fit[OBJECT]))) / 2
            found = np.zeros(len(powers))
            found[self.used] = self.overlaps(fit).weigh(steepness, self.beam(fit))
            found = np.maximum(found * fit["exposure"], 1e-5 * powers)
            return np.column_stack([found, found])
        return self.overlaps(fit).gather(intensity(fit[OBJECT][np.newaxis]))

    # The passes

    def table(self, fit: Fit, rows: Array, steps: int | None) -> Array:
        room = np.subtract(fit[OBJECT].shape, self.A.pattern_shape) - 1
        table = frame_table(fit["positions"], rows, 1, room, steps)
        order = table[:, INDEX].astype(int)
        table[:, EXPOSURE], table[:, TILTS] = fit["exposure"][order], fit[TILT][order]
        return table

    def recording(self, fit: Fit, *, poisson: bool, of_flaws: Array | None = None) -> Any:
        """``of_flaws`` is given the derivatives by the camera's flaws."""
        flaws = flaws_of(fit, self.A.pattern_shape, () if of_flaws is None else PERFECT)
        gain = self.gain(fit)
        # Read noise is as much as the shot noise of that much more light.
        loss = (_FLOOR * gain + 1e-7, self.detector.read**2 / gain) if poisson else (0, 0)
        level = fit["background"] if flaws is None else min(fit["background"], 1e-30)
        return self.frames.recording(self._dropped, level, loss, flaws, of_flaws)

    def claim(self, frames: int) -> None:
        self.budget.claim(frames * math.prod(self.A.pattern_shape) / self.whole_size)

    def evaluator(self, origin: Fit) -> Evaluate:
        exact, poisson = self.shifts_exactly(origin), self.counts_photons(origin)
        first = self.table(origin, self.used, None if exact else 4)
        rows, count = first[:, INDEX].astype(int), len(self.places)
        moving, by_place = (SHIFT, BY_SHIFT) if exact else (REST, BY_REST)
        if exact:  # Frames with one shift would share one derivative.
            first[:, SHIFT] += 1e-9 * (1 + rows[:, np.newaxis])

        def evaluate(fit: Fit, names: Collection[str]) -> tuple[float, Slopes]:
            table, canvas, smear = first.copy(), fit[OBJECT], self.smear(fit)
            modes = fit[self.lens] if smear is None else smear.modes
            moves = (fit["positions"] - origin["positions"])[rows]
            table[:, moving] += np.clip(np.nan_to_num(moves), -MARGIN, MARGIN)
            table[:, EXPOSURE], table[:, TILTS] = fit["exposure"][rows], fit[TILT][rows]
            if TILT in names:  # The core sums its slope only if there is some.
                table[:, TILTS] += 1e-20
            if "background" in names:  # The core sums its slope only if there is some.
                fit = fit.with_values({"background": max(fit["background"], 1e-30)})
            needs_modes = self.lens in names or (exact and "positions" in names)
            of_canvas, of_modes = (
                np.empty_like(canvas),
                np.empty_like(modes) if needs_modes else None,
            )
            self.claim(len(rows))
            flaws = flaws_of(fit, self.A.pattern_shape, names)
            of_flaws = None if flaws is None else np.zeros_like(flaws)
            data = self.recording(fit, poisson=poisson, of_flaws=of_flaws)
            arrays = canvas, modes, table, data, of_canvas, of_modes
            sums = np.zeros((count, BY_TILT.stop))
            sums[rows] = self.A.native.gradient(*arrays, self.backend.threads)
            self._memo["sums"], by_travel = sums, 0.0
            if smear is not None and of_modes is not None:
                of_modes, by_travel = smear.pull_back(of_modes)
            return float(sums[:, LOSS].sum()), {
                OBJECT: of_canvas,
                self.lens: of_modes,
                "positions": sums[:, by_place] / 2,
                TRAVEL: by_travel,
                TILT: sums[:, BY_TILT] / 2,
                "exposure": sums[:, BY_EXPOSURE] / 2 / fit["exposure"],
                "background": sums[:, BY_BACKGROUND].sum() / 2,
                **slopes_by_flaws(of_flaws, self.A.pattern_shape),
            }

        return evaluate

    def sums(self, fit: Fit, rows: Array, *, poisson: bool | None = None) -> Array:
        """The core's, for those frames in order."""
        table = self.table(fit, rows, None if self.shifts_exactly(fit) else 4)
        data = self.recording(fit, poisson=self.counts_photons(fit) if poisson is None else poisson)
        self.claim(len(rows))
        arrays = fit[OBJECT], self.modes(fit), table, data, None, None
        return np.asarray(
            self.A.native.gradient(*arrays, self.backend.threads)[np.argsort(table[:, INDEX])]
        )

    def model(self, fit: Fit, rows: Array) -> Array:
        """The intensities of those frames."""
        table, light = (
            self.table(fit, rows, None),
            np.empty((len(rows), *self.A.pattern_shape), self.A.real_dtype),
        )
        table[:, INDEX] = np.searchsorted(rows, table[:, INDEX])
        self.claim(len(rows))
        self.A.native.intensities(fit[OBJECT], self.modes(fit), table, light, self.backend.threads)
        if (flaws := flaws_of(fit, self.A.pattern_shape)) is None:
            light += fit["background"]
        else:
            cpu.sense(light, flaws)
        return light

    def amplitudes(self, fit: Fit) -> Array:
        return np.sqrt(self.model(fit, self.watched_rows)).ravel()

    def noise(self, fit: Fit, loss: float) -> float:
        """Pearson's estimate, since most pixels may be too dark to add their share to the loss."""
        y, model = Misfit(self, fit).frames
        y, model = y[known := ~np.isnan(y)], model[known]
        floor = self.detector.shot + 4 * np.mean((np.sqrt(np.maximum(y, 0)) - model) ** 2)
        model, read = model**2, self.detector.read
        weights = 1 / (model + np.float32(floor + 1e-20))
        gain = np.sum(((y - model) ** 2 - read**2) * weights) / (np.sum(model * weights) + 1e-20)
        return float(max(gain, 0.3 * read)) / 4 if len(y) else fit.noise

    def residual(self, misfit: Misfit) -> float:
        whole = replace(self, held=self.held[:0])
        sums = whole.sums(misfit.fit, self.used, poisson=False).sum(axis=0)
        return math.sqrt(sums[LOSS] / sums[POWER])

    # The data

    @property
    def count(self) -> int:
        return int(self.frames.counts[self.used].sum())

    @cached_property
    def watched_rows(self) -> Array:
        most = max(_WATCHED_FRAMES, _WATCHED_VALUES // math.prod(self.A.pattern_shape))
        count = int(min(most, self.most_watched, len(self.used)))
        # Multiples of the golden ratio fall evenly, and in step with no raster.
        order = np.argsort(np.arange(len(self.used)) * (5**0.5 - 1) / 2 % 1)
        return np.sort(self.used[order[:: len(order) // count][:count]])

    @cached_property
    def watched(self) -> Watched:
        y = self.frames.read(self.watched_rows).ravel() / self.frames.mean
        saturated = self.frames.saturated(self.watched_rows)
        held = self.held[~np.isnan(y[self.held])]
        return Watched(y, held, None if saturated is None else saturated.ravel(), held)

    @cached_property
    def _dropped(self) -> Array:
        frames, pixels = np.divmod(self.held, size := math.prod(self.A.pattern_shape))
        return np.union1d(self.frames.dropped, self.watched_rows[frames] * size + pixels)

    def as_frames(self, flat: Array) -> Array:
        return flat.reshape(-1, *self.A.pattern_shape)

    def featureless(self, places: Array) -> Array:
        """The mean of the other frames, with the frame's own brightness."""
        frames, pixels = np.divmod(places, math.prod(self.A.pattern_shape))
        levels, count = self.frames.levels[self.watched_rows[frames]], len(self.places)
        others = count * self.frames.pattern.ravel()[pixels] - self.watched.y[places]
        return np.asarray(
            np.maximum(others, 0) / np.maximum(self.frames.levels.sum() - levels, 1e-9) * levels
        )

    def without_spikes(self) -> Self:
        """A probe would take up a bad pixel, but the mean pattern shows it."""
        variance = (self.detector.shot / 4 + self.detector.read + 1e-9) / len(self.used)
        pixels = spikes.spikes_in_smooth(self.frames.pattern, variance)
        return self._without(pixels, self.frames.dropped) if pixels.any() else self

    def screened(self, misfit: Misfit) -> Self | None:
        """Bad pixels show in the watched frames. A cosmic ray shows in its own frame's peak."""
        size, model = math.prod(self.A.pattern_shape), self.as_frames(misfit.amplitudes)
        y = self._as_given(self.watched_rows, model)
        deviation = spikes.deviation_of(y, model, self.detector) * misfit.inflation
        deviation = max(deviation, math.sqrt(misfit.fit.noise))
        found, sums = spikes.refuted(y, model, deviation), self._memo["sums"]
        pixels = found.sum(axis=0) >= max(3, len(found) / 2)
        # One that was wrong on its face may be wrong by too little to show in a single frame.
        pixels |= self.frames.dropped_pixels & spikes.is_gross(*(v.sum(0) for v in (y, model**2)))
        # One that holds less than a tenth of its frame's loss does no harm.
        is_hit = sums[:, PEAK] > np.maximum((spikes.FAR * deviation) ** 2, sums[:, LOSS] / 10)
        rows = np.union1d(np.flatnonzero(is_hit), self.frames.dropped // size)
        places = [self.frames.dropped[:0]]
        for some in np.array_split(rows, -(-len(rows) // len(found))) if len(rows) else ():
            model = np.sqrt(self.model(misfit.fit, some))
            events = spikes.refuted(self._as_given(some, model), model, deviation) & ~pixels
            frames, at = np.nonzero(events.reshape(len(some), -1))
            places.append(some[frames] * size + at)
        values = np.concatenate(places)
        is_same = np.array_equal(pixels, self.frames.dropped_pixels)
        if is_same and np.array_equal(values, self.frames.dropped):
            return None
        return (
            self._without(pixels, values)
            if pixels.mean() + len(values) / self.count <= spikes.MOST
            else None
        )

    def _as_given(self, rows: Array, amplitudes: Array) -> Array:
        """Those frames with all their outliers. A saturated value is what the model allows."""
        y = self.frames.read(rows, as_given=True) / self.frames.mean
        saturated = self.frames.saturated(rows)
        return y if saturated is None else np.where(saturated, np.maximum(y, amplitudes**2), y)

    def _without(self, pixels: Array, values: Array) -> Self:
        if not (frames := self.frames.without(pixels, values)).has_light:
            return self
        outliers = self.outliers + self.count - int(frames.counts[self.used].sum())
        return replace(
            self, frames=frames, detector=_detector(frames, self.channel), outliers=outliers
        )

    # The result

    def coverage(self, fit: Fit) -> tuple[float, float]:
        view = self.view(fit)
        return self.usual_light(fit), self.count / int(np.count_nonzero(view))

    @abstractmethod
    def usual_light(self, fit: Fit) -> float: ...

    def unit(self, fit: Fit) -> float:
        """The modes as stated leave the units of y to x."""
        power = np.sum(intensity(fit[self.lens].astype(complex))) * self.A.pattern_count
        return self.field_unit(fit) * math.sqrt(power / self.A.squared_norm)

    def field_unit(self, fit: Fit) -> float:
        """The factor that takes the fields to the user's units."""
        level = (
            fit["exposure"][self.used].mean()
            if "exposure" in fit.free
            else 1 / self._usual_exposure
        )
        return math.sqrt(self.frames.mean * level)

    def signal(self, fit: Fit) -> Array:
        x = self.image(fit).ravel()
        return np.asarray(x * (self.unit(fit) * (np.sign(x.sum()).conj() or 1)), self.A.dtype)

    def refined(self, fit: Fit) -> dict[str, Any]:
        modes, fields = self.A.modes, dict[str, Any](operator=self.A)
        if self.lens in fit.free:
            modes = self.modes(fit) * (self.field_unit(fit) / self.unit(fit))
        if self.lens in fit.free or self.moves_frames(fit):
            fields["operator"] = self.A.refined(modes, fit["positions"] - MARGIN)
        if BLUR in fit.free:
            fields["operator"] = fields["operator"].seen_through(blur=fit[BLUR])
        if "exposure" in fit.free:
            exposure = fit["exposure"] / fit["exposure"][self.used].mean()
            fields["exposure"] = np.where(self.groups >= 0, exposure, 0)
        if not STRAY.isdisjoint(fit.free):
            fields["background"] = stray_level(self, fit) * self.frames.mean
        return fields

    @property
    def tally(self) -> Tally:
        total = len(self.used) * math.prod(self.A.pattern_shape)
        return Tally(total, total - self.count, self.frames.saturated_count)

    def misfit_gain(self, fit: Fit) -> float:
        """Noise averages over the measurements that each unknown has. A wrong model need not."""
        return self.count / 2 / int(np.count_nonzero(self.view(fit)))

    def scarcity(self, fit: Fit) -> float:
        """Frames with few neighbours can hide errors from a rehearsal too."""
        return math.hypot(1, 1 / max(self.neighbours(fit), _LEAST_OVERLAP))

    def objections(self, found: Findings) -> Iterator[Objection]:
        if found.refusal is not None:
            yield found.refusal
        if len(self.used) < 4:
            words = f"{len(self.used)} frames are too few to check one another."
            yield Objection(Reason.TOO_FEW_MEASUREMENTS, words)
        # A fit that has failed says nothing of the probe's size.
        overlap = self.neighbours(found.fit if found.predicts else self.stated())
        if len(self.held) and overlap < _LEAST_OVERLAP * (1 if found.predicts else 2):
            yield Objection(
                Reason.LITTLE_OVERLAP,
                f"the frames overlap too little: by this {self.lens}, {max(overlap, 0):.1f} others "
                "see what one does. Scan in smaller steps, so that two or more do."
                + ("" if found.predicts else f" Or else {self.A.mismatch_words}."),
            )

    def rehearsed(self, truth: Fit, share: float) -> Self:
        """The scan with frames drawn from that fit, whose noise is that share of its misfit."""
        gain, light = self.gain(truth) * share, self.model(truth, np.arange(len(self.places)))
        shot = gain if self.counts_photons(truth) else 0
        detector = replace(self.detector, shot=shot, read=self.detector.read * math.sqrt(share))
        photons = self.rng.poisson(np.clip(np.nan_to_num(light / gain), 0, 1e18))
        y = photons.astype(light.dtype) * gain
        if detector.read:
            y += detector.read * self.rng.standard_normal(y.shape, y.dtype)
        return replace(self, frames=self.frames.like(y), detector=detector).holding_out()

    def notes(self, found: Findings) -> Iterator[str]:
        if len(blank := np.setdiff1d(np.arange(len(self.places)), self.used)):
            listed = ", ".join([*map(str, blank[:10]), *(["…"] if len(blank) > 10 else [])])
            yield f"{len(blank)} blank frames were left out: {listed}."


def innermost(places: Array, count: int) -> Array:
    """The numbers of so many from the middle of a scan, in their own order."""
    return np.sort(np.argsort(np.hypot(*(places - np.median(places, axis=0)).T))[:count])


def _detector(frames: Frames, channel: Channel | None) -> Detector:
    return Detector.of(frames.sampled(), frames.mean, channel, corrected=frames.corrected)
