"""What the solvers ask of a device.

Large arrays are blocks with a row for each item, and stay on the device. Weights and sums, of which
there is one for each row, are NumPy's.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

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
    def run_pass(self, rule: Rule, x: Array, out: Array, scale: float, threads: int) -> Array: ...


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
        """Weights of −(1 + offset)/(y + offset), less each item's centre."""

    @abstractmethod
    def start_sums(self, y: Array, offset: float) -> Array:
        """A row each for the sums of y, y², those weights and their squares."""

    @abstractmethod
    def gradient_rule(self, loss: str, y: Array, saturated: Array | None = None) -> Rule:
        """z ↦ ∂loss/∂z̄, with the sums of the loss, |z|² and |z|⁴.

        "amplitude and peak" adds a sum near the 32nd power of the largest misfit.
        """

    @abstractmethod
    def message_rule(
        self,
        channel: str,
        y: Array,
        state: Array,
        steps: Array,
        real: bool,
        saturated: Array | None,
        parameters: Array | None = None,
    ) -> Rule:
        """The measurements' half of an iteration of message passing.

        ``parameters`` has a row for each item, if the channel needs more than a level of noise.
        """


def column(values: ArrayLike, like: Array) -> Array:
    """One real number for each row of ``like``, in its precision, to broadcast against it."""
    return np.asarray(values, like.real.dtype).reshape(-1, 1)
