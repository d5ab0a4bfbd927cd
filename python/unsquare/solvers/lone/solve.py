"""A lone pattern, from the user's units to the solver's and back."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from unsquare._arrays import Array, working_dtype
from unsquare._resources import require_memory
from unsquare.channels import Noiseless
from unsquare.channels.detector import Detector
from unsquare.data.batch import Batch, fix_phase
from unsquare.data.intensities import Block
from unsquare.data.result import unsolved_fields
from unsquare.operators import CodedDiffraction
from unsquare.priors import Support
from unsquare.solvers import spikes
from unsquare.solvers.budget import ItemBudget
from unsquare.solvers.call import Call
from unsquare.solvers.driver import Fields, Search, has_converged, of_one_item
from unsquare.solvers.lone import limits
from unsquare.solvers.lone.evidence import Case, evidence_of
from unsquare.solvers.lone.pattern import Pattern
from unsquare.solvers.lone.places import (
    middle,
    placed,
    power,
    resized,
    to_image,
    to_spectrum,
)
from unsquare.solvers.lone.schedule import Values
from unsquare.solvers.lone.search import Rounds
from unsquare.solvers.lone.starts import Runner
from unsquare.solvers.verdict.judge import judge
from unsquare.solvers.verdict.rings import ring_correlation, unmeasured_rings


class LoneSearch(Search[Block]):
    """The search by reflections, for one pattern of a compact object."""

    def __init__(self, call: Call) -> None:
        A = call.A
        assert isinstance(A, CodedDiffraction)
        size = (64 + 8 * min(call.threads, 8)) * A.shape[0] * A.real_dtype.itemsize
        require_memory(size, "the starts")
        super().__init__(call, unsolved_fields((), 1) | unmeasured_rings())
        self._A, self._allowed = A, _allowed(A, call)

    def parts(self) -> Iterator[Block]:
        return self.call.intensities.blocks(1, Noiseless(), finds_clipping=True)

    def solve(self, part: Block, x0: Array | None) -> Fields:
        A, call = self._A, self.call
        start = None if x0 is None else x0.reshape(A.signal_shape)
        most = call.asked_passes or limits.MOST_PASSES[len(A.pattern_shape)]
        budget, whole = ItemBudget.of(1, most), Item(call, A, part, self._allowed)

        def without(outliers: Array) -> Fields:
            item = replace(whole, block=part.without(outliers.reshape(1, -1), Noiseless()))
            fields = item.solve(start, self.batch, budget)
            return fields | of_one_item(outliers=np.count_nonzero(outliers))

        first = without(suspected := whole.spikes())
        if not budget.allows(most / 4):
            return first
        budget.spend()
        budget.show(budget.latest)
        refuted = whole.refuted(first["x"][0], suspected)
        if np.array_equal(refuted, suspected):
            return first | of_one_item(passes=budget.passes[0])
        second = without(refuted)
        is_better = has_converged(second)[0] or not has_converged(first)[0]
        return second if is_better else first | of_one_item(passes=budget.passes[0])

    def shared(self) -> dict[str, Any]:
        return {"field_of_view": None, "operator": self._A}


def _allowed(A: CodedDiffraction, call: Call) -> Array | None:
    """The support that was given, within the pattern's shape. Padding is outside it."""
    prior = call.plan.prior
    inside = prior.support if isinstance(prior, Support) else np.array(True)
    if inside.shape not in (A.signal_shape, ()):
        raise ValueError(f"expected a support of shape {A.signal_shape}, but got {inside.shape}")
    if inside.all() and A.signal_shape == A.pattern_shape:
        return None
    return _padded(A, np.broadcast_to(inside, A.signal_shape))


def _padded(A: CodedDiffraction, x: Array) -> Array:
    return np.pad(x, [(0, n - m) for n, m in zip(A.pattern_shape, x.shape, strict=True)])


@dataclass(frozen=True)
class Item:
    call: Call
    A: CodedDiffraction
    block: Block
    allowed: Array | None

    def solve(self, x0: Array | None, batch: Batch, budget: ItemBudget) -> Fields:
        call = self.call
        pattern, origin = self._centred()

        def report(passes: int, x: Array) -> None:
            def estimate(_: int) -> Array:
                image = to_image(resized(to_spectrum(x), pattern.shape))
                return self._in_user_units(self._shown(image, origin, None))

            batch.report(self.block.items, passes, estimate)

        budget.report = report if batch.watched else None
        runner = Runner(budget, limits.MOST_PASSES[pattern.y.ndim], call.threads)
        rng, start = np.random.default_rng(call.plan.entropy), None
        if x0 is not None:
            x0 = _padded(self.A, x0).astype(self.A.dtype)
            start = _rolled(to_spectrum(x0), -origin)
            start *= math.sqrt(pattern.light / (power(start[pattern.valid]) or 1))
        search = Rounds(pattern, self._values, runner, rng, call.plan.tol)
        fit = search.best(start)
        image, halves = search.image(fit), search.halves(fit)
        passes, stated = int(budget.passes[0]), (self.A.centering_stated, call.channel is not None)
        case = Case(fit, self._values, self._centre, *stated, passes, runner.is_short)
        first, second = (half[np.newaxis] for half in halves)
        agreement, resolution = ring_correlation(first, second, float(fit.support.mean()))
        return of_one_item(
            x=self._in_user_units(self._shown(image, origin, x0))[0],
            residual=math.sqrt(power(pattern.misfit(np.abs(to_spectrum(image)))) / pattern.light),
            passes=passes,
            verdict=judge(evidence_of(case)),
            resolution=resolution,
            agreement=agreement,
        )

    def spikes(self) -> Array:
        """The pixels that are too sharp for a pattern that is oversampled."""
        found = spikes.spikes_in_fringes(self._frame, self._as_stated.detector)
        return found if self._can_spare(found) else np.zeros_like(found)

    def refuted(self, x: Array, suspected: Array) -> Array:
        """The pixels that x shows to be outliers. A suspect stays one unless x predicts it."""
        y, detector = self._frame, self._as_stated.detector
        scaled = (x / math.sqrt(self.block.mean[0])).astype(self.A.dtype)
        model = self.A.amplitude_rows(scaled[np.newaxis], self.call.threads).reshape(y.shape)
        found = spikes.refuted(
            y[np.newaxis], model[np.newaxis], spikes.deviation_of(y, model, detector)
        )[0]
        found |= suspected & spikes.is_gross(y, model**2)
        return found if self._can_spare(found) else suspected

    def _can_spare(self, outliers: Array) -> bool:
        return bool(outliers.mean() <= spikes.MOST and np.any(self._frame[~outliers] > 0))

    @cached_property
    def _frame(self) -> Array:
        """The pattern as it was given, with NaN where it is not exact."""
        pattern, zero = self._as_stated, np.array(self.A.pattern_shape) // 2 * self.A.centered
        return _rolled(np.where(pattern.exact, pattern.y, np.nan), zero)

    @property
    def _values(self) -> Values:
        prior = self.call.plan.prior
        if isinstance(prior, Support) and prior.real:
            return Values.NONNEGATIVE
        return Values.REAL if self.call.real else Values.COMPLEX

    @cached_property
    def _as_stated(self) -> Pattern:
        """With the operator's zero frequency first."""
        A, block, call = self.A, self.block, self.call
        y = block.normalised(A.real_dtype)[0]
        valid = np.ones(y.shape, bool) if block.valid is None else block.valid[0]
        exact = valid if block.saturated is None else valid & ~block.saturated[0]
        mean, corrected = float(block.mean[0]), call.plan.corrected
        detector = Detector.of(y[valid], mean, call.channel, corrected=corrected)
        zero = np.array(A.pattern_shape) // 2 * A.centered
        y, valid, exact = (_rolled(a.reshape(A.pattern_shape), -zero) for a in (y, valid, exact))
        return Pattern(y, valid, exact, detector, self.allowed, A.transform)

    @cached_property
    def _centre(self) -> Array:
        """Where the light lies, in pixels from the zero frequency."""
        pattern = self._as_stated
        centre, nearness = middle(pattern.y)
        centre = np.round(centre).astype(int) * (nearness > limits.PEAKED)
        # Gaps on one side move the centre of the light, but leave a symmetry.
        near = centre.any() and np.all(np.abs(centre) < np.array(pattern.shape) / 8)
        return np.asarray(centre * (not (near and pattern.is_symmetric)))

    def _centred(self) -> tuple[Pattern, Array]:
        """With the middle of the light first, and where that was. It is only a ramp on x."""
        stated, origin = self._as_stated, self._centre * (self._values == Values.COMPLEX)
        if not origin.any():
            return stated, origin
        y, valid, exact = (_rolled(a, -origin) for a in (stated.y, stated.valid, stated.exact))
        return Pattern(y, valid, exact, stated.detector, self.allowed, stated.transform), origin

    def _shown(self, x: Array, origin: Array, x0: Array | None) -> Array:
        """With its ramp, and within the support: where x0 is, or else in the middle."""
        if origin.any():
            x = to_image(_rolled(to_spectrum(x), origin)) * (x != 0)
        if x0 is not None:
            moved = placed(x, x0)
            x = moved if self.allowed is None or not moved[~self.allowed].any() else x
        elif self.allowed is None:
            x = _rolled(x, np.array(x.shape) // 2 - np.round(middle(np.abs(x))[0]).astype(int))
        return x if self.allowed is None else x * self.allowed

    def _in_user_units(self, x: Array) -> Array:
        A, x = self.A, x[tuple(map(slice, self.A.signal_shape))].reshape(1, -1)
        unit = math.sqrt(self.block.mean[0]) * A.unit_scale
        x = (x.real if self.call.real else x) * np.float64(unit)
        x = np.maximum(x, 0) if self._values == Values.NONNEGATIVE else x
        rows: Array = x.astype(working_dtype(A.dtype, real=self.call.real))
        fix_phase(rows)
        return rows


def _rolled(values: Array, by: Array) -> Array:
    return np.roll(values, by, tuple(range(values.ndim))) if by.any() else values
