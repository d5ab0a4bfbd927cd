"""What the solvers ask of a device.

Large arrays are blocks with a row for each item, and stay on the device. Weights and sums, of which
there is one for each row, are NumPy's.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, DType

Rule: TypeAlias = Any
"""What a pass does to each field z. Only the back end that made it can look inside."""


class Engine(Protocol):
    """An operator's pass. It visits the measurements in an order of its own, the packed one."""

    def packed_size(self) -> int: ...
    def pack(self, values: Array, padding: float, threads: int) -> Array: ...
    def unpack(self, packed: Array, threads: int) -> Array: ...
    def run_pass(
        self, rule: Rule, x: Array, out: Array, scale: float, threads: int, sums_only: bool = False
    ) -> Array: ...


def _record_of(names: str) -> DType:
    return np.dtype([(name, float) for name in names.split()])


MESSAGE_SCALARS = _record_of(
    "push keep keep_gain echo reach assumed noise "
    "variance excess most_noise outward shift r_variance"
)
"""What message passing knows of an item beside its arrays. The core's scalars.hpp explains them."""
MESSAGE_VARIANCES = _record_of("x omega r next_r excess used beta")
"""How far an item's messages have got. The core's in_turn.hpp explains them."""


class Weighing(NamedTuple):
    """What the channel's step needs to know of a problem."""

    measurements: float  # In one group.
    parts: int  # The real numbers in each z.
    least_variance: float
    trusted_below: float  # Above about this, a predicted variance counts for more than a seen one.
    learning_rate: float  # The share of the excess noise that each step learns anew.


class Turns(Protocol):
    """The messages of each item's patterns, renewed in turn. See the core's in_turn.hpp."""

    def keep(self, rows: list[int]) -> None: ...
    def take_prior(
        self, rows: list[int], x: Array, precisions: list[float], threads: int
    ) -> None: ...
    def gather(self, rows: list[int], out: Array, threads: int) -> None: ...
    def renew(self, rule: Rule, fixed_variance: bool, out: Array, threads: int) -> None: ...
    def read_variances(self, out: Array) -> None: ...


@dataclass(frozen=True)
class Backend(ABC):
    threads: int
    transform: str = "auto"
    """Who makes the Fourier transforms of a prior."""

    @abstractmethod
    def zeros(self, rows: int, length: int, dtype: DType) -> Array: ...

    @abstractmethod
    def put(self, values: Array) -> Array:
        """A NumPy array on the device. It may not be a copy."""

    @abstractmethod
    def get(self, values: Array) -> Array:
        """The reverse."""

    @abstractmethod
    def combine(self, out: Array | None, *terms: tuple[ArrayLike, Array]) -> Array:
        """out = Σ weight · term, for up to four terms. Returns the squared norm of each row."""

    @abstractmethod
    def dots(self, a: Array, b: Array) -> Array:
        """Re ⟨a, b⟩ for each row."""

    @abstractmethod
    def weights_rule(self, weights: Array) -> Rule:
        """z ↦ weights · z. One row of weights serves every item."""

    @abstractmethod
    def start_rule(self, y: Array, offset: float, centres: Array) -> Rule:
        """Weights of −(1 + offset)/(y + offset), less each item's centre; sums them times |z|²."""

    @abstractmethod
    def start_sums(self, y: Array, offset: float) -> Array:
        """A row each for the sums of y, y², those weights and their squares."""

    @abstractmethod
    def gradient_rule(self, loss: str, y: Array, saturated: Array | None = None) -> Rule:
        """z ↦ ∂loss/∂z̄, with the sums of the loss, |z|² and |z|⁴.

        "amplitude and peak" adds the sum of the misfits' 16th powers.
        """

    @abstractmethod
    def message_rule(
        self,
        channel: str,
        y: Array,
        fields: Array | None,
        scalars: Array,
        real: bool,
        saturated: Array | None,
        parameters: Array | None = None,
    ) -> Rule:
        """The measurements' half of an iteration of message passing.

        It reads ``scalars``, which are `MESSAGE_SCALARS`, anew in each pass. ``parameters`` has a
        row for each item, if the channel needs more than a level of noise.
        """

    @abstractmethod
    def weigh_messages(self, scalars: Array, sums: Array, weighing: Weighing) -> None:
        """Revise the scalars, in place, by the sums of a pass with that rule."""

    @abstractmethod
    def in_turn(
        self,
        masks: Engine,
        items: int,
        profile: Array | None,
        scale: float,
        real: bool,
        worth: float,
        weighing: Weighing,
        goal: float,
    ) -> Turns:
        """Room for the messages of coded diffraction. A pass stops at a variance of ``goal``."""


def column(values: ArrayLike, like: Array) -> Array:
    """One real number for each row of ``like``, in its precision, to broadcast against it."""
    return np.asarray(values, like.real.dtype).reshape(-1, 1)
