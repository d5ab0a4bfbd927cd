"""Holograms and modulator benches."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self, cast

import numpy as np

from unsquare._arrays import Array
from unsquare._statistics import sample_step
from unsquare.backends import cpu
from unsquare.data.reasons import Reason
from unsquare.instruments.registration import registered
from unsquare.instruments.vortices import unwound
from unsquare.instruments.widening import widened, wider
from unsquare.operators import NearField
from unsquare.operators.near_field import DISTANCE
from unsquare.optics import slow_phase
from unsquare.optics.blocks import RIM, Blocks
from unsquare.optics.edges import element_grid, wrapped_share
from unsquare.optics.planes import WARP, PlaneOptics
from unsquare.optics.sensor import BLUR, STRAY, stray_level
from unsquare.optics.whole import AMPLE, require_room
from unsquare.solvers.call import Call
from unsquare.solvers.fit.charts import Waves
from unsquare.solvers.fit.experiment import Offer, Remedy, experiment_for
from unsquare.solvers.fit.findings import Findings
from unsquare.solvers.fit.held_out import Misfit
from unsquare.solvers.fit.state import OBJECT, Fit
from unsquare.solvers.fit.stored import Stored
from unsquare.solvers.fit.unknown import Unknown
from unsquare.solvers.verdict.evidence import Objection
from unsquare.unknowns.background import Background
from unsquare.unknowns.blur import StoredBlur
from unsquare.unknowns.camera import camera_flaws
from unsquare.unknowns.distance import Distance, largest_change, percent
from unsquare.unknowns.exposure import Exposure
from unsquare.unknowns.focus import Focus
from unsquare.unknowns.imitated import imitated_flaws
from unsquare.unknowns.modulator import modulator_of, responding
from unsquare.unknowns.response import ModulatorResponse, StoredResponse
from unsquare.unknowns.shifts import Shifts, StoredPlaces
from unsquare.unknowns.warp import Warp

_BLANK = 0.02
"""Of the light that most frames have. A frame with less was not exposed."""
_LIKELY_GAIN = 12
"""A camera seldom gives more of its steps to one photon."""
_RIM = 1.6
"""The misfit at the frames' edges over that inside. The simulations' right fits stay below it."""
_RIM_SCATTER = 8
"""Over the root of the count of values at the edges: five deviations of that ratio."""
_WRAPPED = 1e-3
"""The share of the light on the camera that may come round the grid without a word."""
_ASTRAY = 0.12
"""Of the longest distance. Measured stages are out by up to a tenth, and frames in the wrong order
fit a wrong x with more."""
_LEAST_SPREAD = 4
"""In points. With less, the patterns show a phase far less than they show the modulus."""


@dataclass(frozen=True, kw_only=True)
class Bench(PlaneOptics):
    A: NearField
    asked: NearField | None = None
    """The user's operator, if the fit has widened its grid."""

    stored: ClassVar[Sequence[Stored]] = (
        StoredResponse("response"),
        StoredPlaces("distances", "shifts"),
        StoredBlur("blur"),
    )

    @classmethod
    def apparatus(cls, call: Call) -> tuple[Any, Array]:
        assert isinstance(call.A, NearField)
        return call.A.native, call.A.passed

    @classmethod
    def lit_frames(cls, frames: Array) -> Array:
        sample = frames[:, :: sample_step(frames.shape[1], 4096)]
        levels = np.nanmean(np.c_[sample, np.zeros(len(frames))], axis=1)
        return np.asarray(levels >= _BLANK * np.quantile(levels, 0.75))

    @cached_property
    def table(self) -> Array:
        return self.A.table

    @property
    def binning(self) -> int:
        return self.A.binning

    @cached_property
    def distance(self) -> Distance:
        if np.size(self.A.propagation.distance) > 1:
            return Distance(self._groups)
        return Distance(np.full(self.A.pattern_count, 0 if self.A.is_coded else -1))

    @cached_property
    def shifts(self) -> Shifts:
        return Shifts(self._groups, self.A)

    @cached_property
    def unknowns(self) -> Sequence[Unknown[Any]]:
        A, spreads = (
            self.A,
            self.table[:, [DISTANCE]] - self.table[np.argmax(self.is_lit), DISTANCE],
        )
        # On a periodic grid, or at one distance, no wavefront can stand in for a magnification.
        warp = Warp(
            np.flatnonzero(self._groups >= 0),
            spreads if self._crops and spreads.any() else spreads[:, :0],
        )
        exposure = Exposure(np.flatnonzero(self.is_lit))
        usual: list[Unknown[Any]] = [
            Background(),
            self.distance,
            exposure,
            self.shifts,
            warp,
            *camera_flaws(each_pixel=A.is_coded),
        ]
        if A.masks is None and not self.real:
            usual.append(Focus())
        if not A.is_coded:
            return [
                *usual,
                *(
                    imitated_flaws(None if self._crops else warp)
                    if np.count_nonzero(self.is_lit) > 2
                    else ()
                ),
            ]
        return [*usual, ModulatorResponse(modulator_of(A, A.grid, self.table))]

    @property
    def _groups(self) -> Array:
        """With no code, the first frame defines where x is."""
        return np.where(self.is_lit, np.cumsum(self.is_lit) - (1 if self.A.is_coded else 2), -1)

    def remedies(self, allowed: Collection[str]) -> Sequence[Remedy]:
        widening = [widened] if "grid" in allowed else []
        unwinding = [] if self.real else [_unwound] * 2
        return [*widening, partial(registered, allowed=allowed), *unwinding]

    # The grid

    def widened(self) -> Self | None:
        """The same on a grid with a margin; None if it has one, or there is no room for it."""
        try:
            if self.asked is not None or (A := wider(self.A)) is None:
                return None
            require_room(A)
        except MemoryError:
            return None
        self._memo["tried wider"] = True
        return replace(self.behind(A, A.native, A.passed), asked=self.A)

    def owner(self, fit: Fit) -> Self:
        if fit[OBJECT].shape == self.A.signal_shape:
            return self
        if "wider" not in self._memo:
            self._memo["wider"] = self.widened()
        return cast("Self", self._memo["wider"])

    @property
    def asked_part(self) -> tuple[slice, ...]:
        asked = self.asked or self.A
        firsts = (
            ours.start - its.start for ours, its in zip(self.A.camera, asked.camera, strict=True)
        )
        return tuple(slice(at, at + n) for at, n in zip(firsts, asked.signal_shape, strict=True))

    def field_of_view(self, fit: Fit) -> Array | None:
        return (self.asked or self.A).field_of_view

    def fits_edges_worse(self, found: Findings) -> bool:
        """Whether the misfit at the frames' rim is larger than chance allows.

        Beside other flaws it must be far larger, since a periodic grid also holds the slow phase.
        """
        count = self.A.pattern_count * 2 * RIM * sum(self.A.pattern_shape)
        allowed = _RIM_SCATTER / math.sqrt(count) + (_RIM - 1) * found.systematic
        return not found.is_exact and self._blocks(found.misfit).rim > 1 + min(allowed, _RIM - 1)

    # The passes

    @cached_property
    def plane(self) -> float:
        """Holograms are fitted at their mean distance, where phase and modulus are seen apart."""
        is_plain = self.A.masks is None and not (self.real or self.A.propagation.fades)
        return float(self.table[:, DISTANCE].mean()) if is_plain else 0

    def image(self, fit: Fit) -> Array:
        return self.kept("image", fit, lambda: self.propagated(fit[OBJECT], -self.plane))

    def object_of(self, image: Array, fit: Fit) -> Array:
        return self.propagated(np.ascontiguousarray(image), self.plane)

    def propagated(self, x: Array, distance: float) -> Array:
        """By so many wavelengths."""
        if not distance:
            return x
        space = self._memo.get(key := f"space {distance}")
        if space is None:
            space = self._memo[key] = cpu.near_field(
                self.A.grid, np.array([[distance, 0, 0, 1.0]]), None, None, 1
            )
        space.forward(
            x.reshape(1, -1), (moved := np.empty_like(x)).reshape(1, -1), self.backend.threads
        )
        return moved

    @property
    def pixels_in_view(self) -> float:
        return self.A.pattern_count * int(np.count_nonzero(self.view(None))) / self.A.binning**2

    def slow_waves(self, fit: Fit) -> Waves:
        x, space = fit[OBJECT], self.A.propagation
        spreads = space.spread((fit["distance"] - self.plane) * space.wavelength)
        wave = x if self.A.masks is None else x * self.A.masks[0]
        return slow_phase.through_space(x, self.light, wave, spreads, fit.noise)

    def on_sensor(self, image: Array) -> Array:
        grid, side = np.zeros(self.A.signal_shape, image.dtype), self.A.binning
        grid[self.A.camera] = image.repeat(side, 0).repeat(side, 1) / side**2
        return grid

    def from_sensor(self, image: Array) -> Array:
        (rows, columns), side = self.A.pattern_shape, self.A.binning
        return np.asarray(image[self.A.camera].reshape(rows, side, columns, side).mean(axis=(1, 3)))

    def uneven_share(self, misfit: Misfit) -> float:
        if not self.detector.shot:
            return self._blocks(misfit).uneven
        usual = self.detector.amplitude_variance(
            misfit.amplitudes[:: sample_step(len(misfit.amplitudes), 4096)] ** 2
        ).mean()
        beyond = 1 - _LIKELY_GAIN * usual * misfit.inflation**2 / (misfit.held + 1e-30)
        return max(self._blocks(misfit).uneven, float(beyond))

    def _blocks(self, misfit: Misfit) -> Blocks:
        noise = misfit.held / misfit.inflation**2
        return self.kept("blocks", misfit.fit, lambda: Blocks.of(*misfit.frames, noise))

    # The result

    def refined(self, fit: Fit) -> dict[str, Any]:
        A = self.asked or self.A
        A = A if fit["response"] is None else responding(A, fit["response"].summary)
        has_moved = not np.array_equal(fit["distance"], self.table[:, DISTANCE])
        if has_moved or "positions" in fit.free:
            distances = fit["distance"] * A.propagation.wavelength
            A = A.placed(distances if has_moved else A.distances, fit["positions"])
        exposure = fit["exposure"] * self.exposures * self.is_lit
        if learned := {name: fit[name] for name in fit.free & {BLUR, WARP}}:
            A = A.seen_through(**learned)
        fields: dict[str, Any] = {"operator": A}
        if "exposure" in fit.free:
            fields["exposure"] = exposure / exposure[self.is_lit].mean()
        if not STRAY.isdisjoint(fit.free):
            fields["background"] = stray_level(self, fit) * self.mean
        return fields

    # The verdict

    @property
    def shows_contrast(self) -> bool:
        """A clear sample has none, unless masks give it some."""
        return self.A.is_coded

    @property
    def may_pass_messages(self) -> bool:
        """Masks that mix well enough let message passing do with the fewest patterns."""
        return self.A.is_coded and self.A.binning == 1 and self.A.is_random

    @property
    def trusts_prior(self) -> bool:
        return self.A.spread >= _LEAST_SPREAD

    def misfit_gain(self, fit: Fit) -> float:
        """Its rehearsal keeps the misfit's slow parts, so this is only what x has taken up.

        Behind masks that is less: with 2.5, simulated errors were half of their estimates.
        """
        return 1 if self.A.is_coded else 2.5

    def scarcity(self, fit: Fit) -> float:
        """If the camera crops or the data are scant, a smoothed x is easier than the truth."""
        is_scant = self.A.shape[0] < AMPLE * self.A.shape[1] or self._crops
        return 1.14 if is_scant and fit.smoothness else 1

    @property
    def _crops(self) -> bool:
        return self.A.field_shape[1:] != self.A.signal_shape

    def blind_spot(self, fit: Fit) -> tuple[float, str]:
        words = "Much of it is a grid in x that may be the gaps between the masks' elements."
        return element_grid(self.A, self.image(fit)), words

    @property
    def advice(self) -> str:
        A = self.A
        if A.pattern_count > 1 and A.spread < (side := max(A.signal_shape)) / 10:
            return (
                f"Over these distances the finest detail spreads by only {A.spread:.2g} of the "
                f"{side} points, so the planes are too close to show it. If they are not, check "
                "the units."
            )
        return "Take more patterns, at other distances or behind masks, or give a Support."

    def mismatch(self, fit: Fit) -> str:
        A = self.A
        if self.count < (1 if self.real else 2) * A.shape[1] and A.field_of_view is None:
            return f"there are too few. {self.advice}"
        return A.mismatch_words + (", and that of the masks." if A.is_coded else ".")

    def objections(self, found: Findings) -> Iterator[Objection]:
        A = self.A
        if found.is_suspect and (crossings := A.spread / 2 / max(A.signal_shape)) > 50:
            yield Objection(
                Reason.WRONG_UNITS,
                f"light would cross the grid {crossings:.0f} times, and the patterns do not fit. "
                "Give the distances, the wavelength and the pixel in one unit.",
            )
        if not found.predicts:
            return
        if (moved := largest_change(found.fit, self.table[:, DISTANCE])) > _ASTRAY:
            yield Objection(
                Reason.LOCAL_MINIMUM,
                f"the distances have moved by {moved:.0%}, so the fit has probably gone astray. "
                "Check them, and the order of the patterns."
                + ("" if self.trusts_prior else f" {self.advice}"),
            )
        if self._shows_wrapping(found):
            words = (
                "the patterns fit badly at their edges, where the model has light that wraps round."
            )
            yield Objection(Reason.WRAPS_ROUND, words)

    def _shows_wrapping(self, found: Findings) -> bool:
        """A camera that crops has other causes for a misfit at its edges, as has a wider grid."""
        if self.asked is not None or "tried wider" in self._memo:
            return False
        if found.is_exact or self._blocks(found.plain or found.misfit).rim <= _RIM:
            return False
        return wrapped_share(self.A, self.image(found.fit)) > _WRAPPED / (1 if self._crops else 20)

    def notes(self, found: Findings) -> Iterator[str]:
        wrapped = wrapped_share(self.A, self.image(found.fit))
        if self.asked is not None:
            rows, columns = self.A.signal_shape
            yield f"Light crosses the edges, so the fit used a grid of {rows} by {columns}."
        elif wrapped > _WRAPPED or self._shows_wrapping(found):
            yield (
                f"About {percent(wrapped)} of the light wraps round the periodic grid into the "
                "camera. Unless the sample repeats, enlarge the grid beyond the camera."
            )
        if len(blank := np.flatnonzero(~self.is_lit)):
            yield f"Blank patterns were left out: {', '.join(map(str, blank))}."


def _unwound(found: Findings) -> Offer | None:
    experiment, fit = found.experiment, found.fit
    if (
        found.misfit.unpredicted >= 1
        or (x := unwound(experiment.image(fit), experiment.view(fit))) is None
    ):
        return None
    return Offer(
        replace(fit, noise=10 * fit.noise).with_values({OBJECT: experiment.object_of(x, fit)})
    )


experiment_for.register(NearField, lambda _: Bench)
