"""A block of items in the solvers' own units, in which E|z|² and E|x|² are one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from unsquare._arrays import Array
from unsquare.backends import Backend, Rule
from unsquare.data.intensities import Block
from unsquare.operators import Operator
from unsquare.operators.diversity import diversity
from unsquare.operators.gram import Gram
from unsquare.priors import Prior, Signals


@dataclass(frozen=True)
class Problem:
    A: Operator
    signals: Signals
    y: Array  # Packed, with NaN where there is no measurement.
    count: Array  # How many measurements each item has.
    mean: Array  # E|z|² in the user's units.
    saturated: Array | None  # Packed: one where y is only a lower bound.

    @classmethod
    def of(cls, A: Operator, signals: Signals, block: Block) -> Self:
        y = block.normalised(A.real_dtype)
        count = np.full(len(y), A.shape[0])
        if block.valid is not None:
            y[~block.valid] = np.nan
            count = np.count_nonzero(block.valid, axis=1)
        saturated = None
        if block.saturated is not None and block.saturated.any():
            saturated = A.pack(block.saturated.astype(y.dtype), 0, signals.backend)
        return cls(A, signals, A.pack(y, np.nan, signals.backend), count, block.mean, saturated)

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The means of y and of y², with negative values taken as zero."""
        first, second, *_ = self.backend.start_sums(self.y, 1) / self.count
        return first, second

    @cached_property
    def saturated_count(self) -> Array:
        if self.saturated is None:
            return np.zeros(len(self), int)
        return np.asarray(np.count_nonzero(self.saturated, axis=1))

    def __len__(self) -> int:
        return len(self.y)

    def subset(self, rows: Array | Sequence[int]) -> Self:
        if len(rows) == len(self):
            return self
        return replace(
            self,
            y=self.y[rows],
            count=self.count[rows],
            mean=self.mean[rows],
            saturated=None if self.saturated is None else self.saturated[rows],
        )

    @property
    def backend(self) -> Backend:
        return self.signals.backend

    @property
    def threads(self) -> int:
        return self.signals.threads

    @cached_property
    def gram(self) -> Gram:
        """AᴴA / δ."""
        return self.A.gram(real=self.signals.real)

    @property
    def pieces(self) -> int:
        return self.A.keep("pieces", self.A.count_pieces)

    @property
    def delta(self) -> float:
        return self.A.shape[0] / self.A.shape[1]

    @cached_property
    def scale(self) -> float:
        """What A is multiplied by."""
        return self.A.unit_scale * math.sqrt(self.delta)

    @property
    def units(self) -> Array:
        """What takes each x to the user's units."""
        return np.asarray(np.sqrt(self.mean) * self.scale)

    @cached_property
    def real_field(self) -> bool:
        return self.signals.real and self.A.is_real

    @property
    def nominal_oversampling(self) -> float:
        """Real numbers in z for each in x: δ, or twice that for a real x with complex fields."""
        return self.delta * (2 if self.signals.real and not self.A.is_real else 1)

    @cached_property
    def oversampling(self) -> float:
        """The same, counting only the measurements that tell something new."""
        return self.nominal_oversampling * diversity(self.A, self.signals.real)

    @property
    def threshold(self) -> float:
        """The least oversampling that determines x: an amplitude is half of a complex z."""
        return 1.0 if self.real_field else 2.0

    @property
    def redundancy(self) -> Array:
        """For each item, the independent intensities for each real unknown."""
        kept = (self.count - self.saturated_count) / self.A.shape[0]
        return np.asarray(self.oversampling * kept / (self.threshold * self.gram.lit_share))

    def zeros(self, length: int | None = None, *, real: bool = False) -> Array:
        """A row for each item, by default a signal, aligned for the vector units."""
        dtype = self.y.dtype if real else self.signals.dtype
        return self.backend.zeros(len(self), length or self.A.shape[1], dtype)

    def run_pass(self, rule: Rule, x: Array, out: Array) -> Array:
        """out = Aᴴ rule(Ax). Returns the rule's sums, a row for each kind."""
        return self.A.run_pass(rule, x, out, self.scale, self.backend)

    def gradient(self, x: Array, out: Array, loss: str = "amplitude") -> Array:
        """Half the loss's gradient, into ``out``. Returns the means of loss, |z|² and |z|⁴."""
        return np.asarray(
            self.run_pass(self.backend.gradient_rule(loss, self.y, self.saturated), x, out)
            / self.count
        )


@dataclass(frozen=True)
class Plan:
    """How a problem is to be solved."""

    method: str
    prior: Prior | None
    tol: float
    max_passes: int
    entropy: int


class Rows:
    """A dataclass whose every field has a row for each item."""

    def take(self, rows: Array) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))

    def put(self, rows: Array, other: Self) -> None:
        for name, values in vars(other).items():
            getattr(self, name)[rows] = values

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0]))
        )


@dataclass
class Outcome(Rows):
    """What a method made of a problem."""

    x: Array
    error: Array  # The method's own estimate of its relative error, or NaN if it has none.
    settled: Array
    passes: Array
    freedom: Array  # How many numbers were fitted, for each real number in z.
    unexplained: Array  # The share of the noise that its model of the channel did not predict.


Watch = Callable[[Array, Array, Array], None]
"""watch(rows, x, passes) is told of each iteration on some rows of a problem."""
