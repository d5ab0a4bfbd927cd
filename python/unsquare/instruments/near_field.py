"""Holograms and modulator benches."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from unsquare._arrays import Array
from unsquare._statistics import sample_step
from unsquare.backends import cpu
from unsquare.data.reasons import Reason
from unsquare.instruments.registration import registered
from unsquare.instruments.vortices import unwound
from unsquare.operators import NearField
from unsquare.operators.near_field import DISTANCE
from unsquare.optics import slow_phase
from unsquare.optics.blocks import Blocks
from unsquare.optics.edges import element_grid, wrapped_share
from unsquare.optics.planes import PlaneOptics
from unsquare.optics.whole import AMPLE
from unsquare.solvers.call import Call
from unsquare.solvers.fit.charts import Waves
from unsquare.solvers.fit.experiment import Remedy, experiment_for
from unsquare.solvers.fit.findings import Findings
from unsquare.solvers.fit.held_out import Misfit
from unsquare.solvers.fit.state import OBJECT, Fit
from unsquare.solvers.fit.stored import Stored
from unsquare.solvers.fit.unknown import Unknown
from unsquare.solvers.verdict.evidence import Objection
from unsquare.unknowns.background import Background
from unsquare.unknowns.distance import Distance, largest_change, percent
from unsquare.unknowns.exposure import Exposure
from unsquare.unknowns.modulator import modulator_of, responding
from unsquare.unknowns.response import ModulatorResponse, StoredResponse
from unsquare.unknowns.shifts import Shifts, StoredPlaces

_BLANK = 0.02
"""Of the light that most frames have. A frame with less was not exposed."""
_LIKELY_GAIN = 12
"""A camera seldom gives more of its steps to one photon."""
_RIM = 1.6
"""The misfit at the frames' edges over that inside. The simulations' right fits stay below it."""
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

    stored: ClassVar[Sequence[Stored]] = (
        StoredResponse("response"),
        StoredPlaces("distances", "shifts"),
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
        A, usual = (
            self.A,
            [Background(), self.distance, Exposure(np.flatnonzero(self.is_lit)), self.shifts],
        )
        return (
            [*usual, ModulatorResponse(modulator_of(A, A.grid, self.table))]
            if A.is_coded
            else usual
        )

    @property
    def _groups(self) -> Array:
        """With no code, the first frame defines where x is."""
        return np.where(self.is_lit, np.cumsum(self.is_lit) - (1 if self.A.is_coded else 2), -1)

    def remedies(self, allowed: Collection[str]) -> Sequence[Remedy]:
        return [partial(registered, allowed=allowed), *([] if self.real else [_unwound] * 2)]

    # The passes

    @cached_property
    def plane(self) -> float:
        """Holograms are fitted at their mean distance, where phase and modulus are seen apart."""
        is_plain = self.A.masks is None and not (self.real or self.A.propagation.fades)
        return float(self.table[:, DISTANCE].mean()) if is_plain else 0

    def image(self, fit: Fit) -> Array:
        return self.kept("image", fit, lambda: self._propagated(fit[OBJECT], -self.plane))

    def object_of(self, image: Array, fit: Fit) -> Array:
        return self._propagated(np.ascontiguousarray(image), self.plane)

    def _propagated(self, x: Array, distance: float) -> Array:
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
        return Blocks(
            *self.kept("blocks", misfit.fit, lambda: np.array(Blocks.of(*misfit.frames, noise)))
        )

    # The result

    def refined(self, fit: Fit) -> dict[str, Any]:
        A = self.A if fit["response"] is None else responding(self.A, fit["response"].summary)
        if fit.free & {"distance", "positions"}:
            distances = fit["distance"] * A.propagation.wavelength
            A = A.placed(distances if "distance" in fit.free else A.distances, fit["positions"])
        exposure = fit["exposure"] * self.exposures * self.is_lit
        learned = {
            "background": fit["background"] * self.mean,
            "exposure": exposure / exposure[self.is_lit].mean(),
        }
        return {"operator": A} | {name: learned[name] for name in learned.keys() & fit.free}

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
        """Its rehearsal keeps the misfit's slow parts, so this is only what x has taken up."""
        return 2.5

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
        """A camera that crops has other causes for a misfit at its edges."""
        if found.is_exact or self._blocks(found.plain or found.misfit).rim <= _RIM:
            return False
        return wrapped_share(self.A, self.image(found.fit)) > _WRAPPED / (1 if self._crops else 20)

    def notes(self, found: Findings) -> Iterator[str]:
        if (
            wrapped := wrapped_share(self.A, self.image(found.fit))
        ) > _WRAPPED or self._shows_wrapping(found):
            yield (
                f"About {percent(wrapped)} of the light wraps round the periodic grid into the "
                "camera. Unless the sample repeats, enlarge the grid beyond the camera."
            )
        if len(blank := np.flatnonzero(~self.is_lit)):
            yield f"Blank patterns were left out: {', '.join(map(str, blank))}."


def _unwound(found: Findings) -> Fit | None:
    experiment, fit = found.experiment, found.fit
    if (
        found.misfit.unpredicted >= 1
        or (x := unwound(experiment.image(fit), experiment.view(fit))) is None
    ):
        return None
    return replace(fit, noise=10 * fit.noise).with_values({OBJECT: experiment.object_of(x, fit)})


experiment_for.register(NearField, lambda _: Bench)
