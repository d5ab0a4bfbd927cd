"""A lone pattern, from the user's units to the solver's and back."""

import math
from dataclasses import dataclass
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
from unsquare.solvers.call import Call
from unsquare.solvers.lone import limits
from unsquare.solvers.lone.judge import Case, judge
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
from unsquare.solvers.lone.search import Search
from unsquare.solvers.lone.starts import Runner
from unsquare.solvers.verdict.rings import ring_correlation, unmeasured_rings


def solve_lone(call: Call) -> dict[str, Any]:
    A, intensities = call.A, call.intensities
    assert isinstance(A, CodedDiffraction)
    require_memory(
        (64 + 8 * min(call.threads, 8)) * A.shape[0] * A.real_dtype.itemsize, "the starts"
    )
    batch, allowed = call.batch(unsolved_fields((), 1) | unmeasured_rings()), _allowed(A, call)
    given = None if call.x0 is None else batch.starts(call.x0)
    with batch.showing(call.progress, "reconstruct"):
        for block in intensities.blocks(1, Noiseless()):
            x0 = None if given is None else given(block.items).reshape(A.signal_shape)
            batch.record(block.items, **Item(call, A, block, allowed).solve(x0, batch))
    return batch.finish(intensities.unusable) | {"field_of_view": None, "operator": A}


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

    def solve(self, x0: Array | None, batch: Batch) -> dict[str, Any]:
        """The fields of a `Result`."""
        call = self.call
        pattern, origin = self._centred()

        def report(passes: int, x: Array) -> None:
            def estimate(_: int) -> Array:
                image = to_image(resized(to_spectrum(x), pattern.shape))
                return self._in_user_units(self._shown(image, origin, None))

            batch.report(self.block.items, passes, estimate)

        usual = limits.MOST_PASSES[pattern.y.ndim]
        most = call.asked_passes or usual
        runner = Runner(most, usual, call.threads, report if batch.watched else None)
        rng, start = np.random.default_rng(call.plan.entropy), None
        if x0 is not None:
            x0 = _padded(self.A, x0).astype(self.A.dtype)
            start = _rolled(to_spectrum(x0), -origin)
            start *= math.sqrt(pattern.light / (power(start[pattern.valid]) or 1))
        search = Search(pattern, self._values, runner, rng, call.plan.tol)
        fit = search.best(start)
        image, halves = search.image(fit), search.halves(fit)
        passes = math.ceil(runner.spent)
        converged, message = judge(
            Case(fit, self._values, self._centre, self.A.centering_stated, passes, runner.is_short)
        )
        first, second = (half[np.newaxis] for half in halves)
        agreement, resolution = ring_correlation(first, second, float(fit.support.mean()))
        return {
            "x": self._in_user_units(self._shown(image, origin, x0)),
            "converged": converged,
            "error_estimate": fit.error if converged else 1.0,
            "residual": math.sqrt(
                power(pattern.misfit(np.abs(to_spectrum(image)))) / pattern.light
            ),
            "passes": passes,
            "message": message,
            "resolution": resolution,
            "agreement": agreement,
        }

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
