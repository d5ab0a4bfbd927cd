"""A block of items in the solvers' own units, in which E|z|² and E|x|² are one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from unsquare._arrays import Array, as_rows
from unsquare.backends import Backend, Rule, column
from unsquare.channels import Noiseless
from unsquare.channels.learn import Noise
from unsquare.data.batch import Report, fix_phase
from unsquare.data.intensities import Block
from unsquare.operators import Operator
from unsquare.operators.gram import DARK, Beam
from unsquare.operators.sampling import Sampling
from unsquare.priors import Prior, Signals
from unsquare.solvers.budget import Budget


@dataclass(frozen=True)
class Plan:
    """What the user has asked for."""

    method: str
    prior: Prior | None
    tol: float
    entropy: int
    corrected: bool  # A background or exposures have been taken out of y.


@dataclass(frozen=True)
class Problem(Sampling):
    signals: Signals
    plan: Plan
    budget: Budget
    noise: Noise
    y: Array  # Packed, with NaN where there is no measurement.
    count: Array  # How many measurements each item has.
    mean: Array  # E|z|² in the user's units.
    saturated: Array | None  # Packed: one where y is only a lower bound.
    report: Report | None = None

    @classmethod
    def of(cls, A: Operator, signals: Signals, plan: Plan, budget: Budget, block: Block) -> Self:
        y, count = _packed(A, block, signals.backend), np.full(len(block.y), A.shape[0])
        if block.valid is not None:
            count = np.count_nonzero(block.valid, axis=1)
        saturated = None
        if block.saturated is not None and block.saturated.any():
            saturated = A.to_packed(block.saturated.astype(y.dtype), 0, signals.backend)
        noise = Noise(Noiseless, np.zeros(len(y)))
        return cls(A, signals.real, signals, plan, budget, noise, y, count, block.mean, saturated)

    def __len__(self) -> int:
        return len(self.y)

    def subset(self, rows: Array) -> Self:
        if len(rows) == len(self):
            return self
        return replace(
            self,
            budget=self.budget.subset(rows),
            noise=self.noise.subset(rows),
            y=self.y[rows],
            count=self.count[rows],
            mean=self.mean[rows],
            saturated=None if self.saturated is None else self.saturated[rows],
        )

    @property
    def backend(self) -> Backend:
        return self.signals.backend

    @cached_property
    def moments(self) -> Array:
        """`Backend.start_sums` for an offset of one, as means. The first two are of y and y²."""
        return np.asarray(self.backend.start_sums(self.y, 1) / self.count)

    @cached_property
    def saturated_count(self) -> Array:
        if self.saturated is None:
            return np.zeros(len(self), int)
        return np.asarray(np.count_nonzero(self.saturated, axis=1))

    @property
    def units(self) -> Array:
        """What takes each x to the user's units."""
        return np.asarray(np.sqrt(self.mean) * self.scale)

    @cached_property
    def redundancy(self) -> Array:
        """For each item, the independent intensities for each real unknown."""
        kept = (self.count - self.saturated_count) / self.A.shape[0]
        return np.asarray(self.oversampling * kept / (self.parts * self.gram.lit_share))

    @property
    def is_tall(self) -> Array:
        """Whether there are more intensities than unknowns, so that a lower residual is better."""
        return self.redundancy * self.repeats > 1

    @property
    def is_random(self) -> bool:
        """Whether the theory of message passing holds. Only a prior can supply what A misses."""
        return (
            self.A.is_random and self.repeats == 1 and bool(self.plan.prior or not self.blind_share)
        )

    @property
    def contrast(self) -> Array:
        """The variance of y over that of speckle, which is its mean squared, or twice if real."""
        return np.asarray((self.moments[1] - 1) * self.parts / 2)

    @property
    def scatter(self) -> Array:
        """Three standard deviations of a contrast."""
        return np.asarray(12 / np.sqrt(self.parts * self.count))

    @property
    def prior_in_light(self) -> tuple[Prior | None, Signals, Beam | None]:
        """The prior that the light allows, the signals to give it, and the beam that those have."""
        prior = self.plan.prior
        if prior is None or not prior.adaptive or (beam := self.gram.beam) is None:
            return prior, self.signals, None
        if beam.patchy:
            return prior.for_search, self.signals, None
        return prior, replace(self.signals, beam=beam.amplitude), beam

    def zeros(self, length: int | None = None, *, real: bool = False) -> Array:
        """A row for each item, by default a signal."""
        dtype = self.y.dtype if real else self.signals.dtype
        return self.backend.zeros(len(self), length or self.A.shape[1], dtype)

    def in_user_units(self, rows: Array, x: Array) -> Array:
        scaled = self.backend.get(x) * column(self.units[rows], x)
        if self.A.field_of_view is not None and (light := self.A.relative_light) is not None:
            scaled *= light > DARK * light.max()
        fix_phase(scaled)
        return np.asarray(scaled)

    # Whatever takes a pass is below, and pays for it.

    def run_pass(self, rule: Rule, x: Array, out: Array | None) -> Array:
        """out = Aᴴ rule(Ax). Returns the rule's sums, a row for each kind."""
        self.budget.spend()
        return self.A.run_pass(rule, x, out, self.scale, self.backend)

    def gradient(self, x: Array, out: Array | None, loss: str = "amplitude") -> Array:
        """Half the loss's gradient, into ``out``. Returns the means of loss, |z|² and |z|⁴."""
        rule = self.backend.gradient_rule(loss, self.y, self.saturated)
        return np.asarray(self.run_pass(rule, x, out) / self.count)

    def amplitudes(self, x: Array) -> Array:
        """|Ax|, in the user's order."""
        self.budget.spend()
        return self.A.amplitude_rows(self.backend.get(x), self.backend.threads) * self.scale

    def times_gram(self, x: Array) -> Array:
        """Which may be x itself."""
        if self.gram.costly:
            self.budget.spend()
        return self.gram.multiply(x, self.backend)

    def solve_gram(self, q: Array, p: Array, rhs: Array, x: Array) -> None:
        """Improve x, in place, to (q + pG)⁻¹ rhs."""
        self.budget.spend(self.gram.solve(q, p, rhs, x, self.backend))


def _packed(A: Operator, block: Block, backend: Backend) -> Array:
    """The block's y over its mean, with NaN where it is not valid."""
    if block.valid is None and block.has_ordinary_units and block.y.dtype == A.real_dtype:
        # Scaling after the packing saves a copy.
        y = A.to_packed(as_rows(block.y, A.shape[0], A.real_dtype), np.nan, backend)
        backend.combine(y, (1 / block.mean, y))
        return y
    y = block.normalised(A.real_dtype)
    if block.valid is not None:
        y[~block.valid] = np.nan
    return A.to_packed(y, np.nan, backend)
