"""What G-VAMP asks of a prior."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from unsquare._arrays import Array, DType, Shape
from unsquare.backends import Backend

STALLED = 0.85
"""A solve has stalled if an iteration leaves this much of the variance. Easy ones never do."""
# The posterior variance from which the norm of x needs holding.
_SWINGING = 0.03


@dataclass(frozen=True)
class Signals:
    """The signals of a solve. They come as flat rows, scaled so that E|x|² is about one."""

    shape: Shape
    dtype: DType
    backend: Backend
    beam: Array | None = field(default=None, compare=False)
    """If given, a denoiser's rows are x times this, which is flat and varies slowly.

    Where it is zero they have no noise either, and the divergence is a mean over the rest.
    """

    @property
    def threads(self) -> int:
        return self.backend.threads

    @cached_property
    def lit_points(self) -> int:
        return math.prod(self.shape) if self.beam is None else int(np.count_nonzero(self.beam))

    @property
    def real(self) -> bool:
        return self.dtype.kind == "f"


Denoiser = Callable[[Array, Array, Array, Array], Array]
"""denoise(noisy, variance, out, items) estimates x from rows of x plus white noise, into ``out``.

It returns each row's divergence, the mean of ∂out/∂noisy. ``items`` says which of the solve's items
the rows are, for a denoiser that learns as it goes.
"""


@dataclass(frozen=True)
class Progress:
    """How a solve stands, for each of its rows."""

    own_share: Array
    """Of the noise that a denoiser is given, the share that is the solver's own error."""
    settling: Array
    """Whether the rest has the say, so that further passes will lower that noise but little."""
    passing: Array
    """Whether the estimate will only steer the next pass, so that a rough one will do."""


class Attentive(ABC):
    """A `Denoiser` that keeps its costlier work until a solve is ready for it."""

    @abstractmethod
    def __call__(self, noisy: Array, variance: Array, out: Array, items: Array) -> Array: ...

    @abstractmethod
    def observe(self, progress: Progress, items: Array) -> None:
        """Take note of how those items stand, before a call."""


class Prior(ABC):
    """What is known of x beforehand, as a way to take white noise off it.

    A subclass supplies `denoiser`, and sets those of the flags below that hold for it.
    """

    real = False
    """Whether the prior says that x is real."""
    scale_free = False
    """Whether it holds as well for x times any positive function, as sparsity does."""
    confining = False
    """Whether it rules signals out, so that data can contradict it."""
    learned = False
    """Whether it is learned from the signal, and so cannot vouch for what is not measured."""
    adaptive = False
    """Whether it learns where x is empty, and then acts as a support does."""
    damping = 1.0
    """The largest share of the channel's messages that G-VAMP may renew between fits of x."""

    @abstractmethod
    def denoiser(self, signals: Signals, units: Array) -> Denoiser:
        """A denoiser for one solve. ``units`` takes each item to the user's units."""

    @property
    def for_search(self) -> "Prior":
        """What to look for x with where message passing may go astray, and must not learn that."""
        return self

    def subspace(self, signals: Signals) -> Callable[[Array], Array] | None:
        """The projection on a small space that should hold much of x, to look for a start in."""
        return None

    def share_expected(self, signals: Signals, x: Array) -> Array:
        """Of the power of each row, what lies in `subspace`; zero if there is none."""
        project, dots = self.subspace(signals), signals.backend.dots
        return np.zeros(len(x)) if project is None else dots(x, project(x)) / (dots(x, x) + 1e-30)


def hold_norm(signals: Signals, x: Array, squares: Array, error: Array) -> None:
    """In place, for a prior that follows the norm of its input, which strong noise sets swinging.

    A posterior mean has the signal's power less that of its error. ``squares`` are Σ|x|².
    """
    pull = (error > _SWINGING / 30) * error**2 / (error**2 + _SWINGING**2)
    if pull.any():
        factor = np.sqrt(np.maximum(1 - error, 0.1) * x.shape[1] / np.maximum(squares, 1e-30))
        signals.backend.combine(x, (1 + pull * (factor - 1), x))
