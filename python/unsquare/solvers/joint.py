"""L-BFGS on an object and its instrument together, in unknowns of about equal stiffness."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.backends import Backend
from unsquare.operators.gram import Gram, Identity
from unsquare.solvers.methods.lbfgs import lbfgs

_PATIENCE = 4


@dataclass
class Meter:
    """Counts passes, of which one over some of the frames is that share."""

    most: float
    report: Callable[[int, Any], None] | None = None
    spent: float = 0.0

    @property
    def left(self) -> Array:
        return np.floor([self.most - self.spent])

    def allows(self, passes: float) -> bool:
        return self.spent + passes <= self.most

    @contextmanager
    def keeping(self, passes: float) -> Iterator[None]:
        """For now, hold that many back."""
        whole, self.most = self.most, self.most - passes
        try:
            yield
        finally:
            self.most = whole

    def tell(self, fit: Any) -> None:
        if self.report is not None:
            self.report(math.ceil(self.spent), fit)


@dataclass(frozen=True)
class Part:
    """A linear map from unknowns of unit stiffness to a change in one thing, and its adjoint."""

    size: int  # In real numbers.
    change: Callable[[Array], Array]
    adjoint: Callable[[Array], Array]


def scaled(scales: Array, like: Array) -> Part:
    real = like.real.dtype
    scales = np.asarray(scales, real)
    return Part(
        like.size * like.itemsize // real.itemsize,
        lambda u: u.view(like.dtype).reshape(like.shape) * scales,
        lambda gradient: (gradient * scales).astype(like.dtype, copy=False).ravel().view(real),
    )


class Joint:
    """A loss as `lbfgs` wants it. Its gradient is by the conjugates, and so halved for reals."""

    delta = 1.0
    count = np.ones(1)
    gram: Gram = Identity()
    backend: Backend
    budget: Meter
    parts: dict[str, Part]
    hopeless = 0.0
    """It has also settled if the next step promises only this share of the least fall."""

    def gradient(self, at: Array, out: Array, loss_name: str) -> Array:
        raise NotImplementedError

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts.values())

    def changes(self, u: Array) -> dict[str, Array]:
        """What those unknowns stand for."""
        found, first = {}, 0
        for name, part in self.parts.items():
            found[name], first = part.change(u[first : first + part.size]), first + part.size
        return found

    def gather(self, gradients: dict[str, Any], out: Array) -> None:
        """The way back."""
        pieces = [part.adjoint(np.asarray(gradients[name])) for name, part in self.parts.items()]
        np.concatenate([out[:0], *pieces], out=out)

    def descend(
        self, u: Array, most: int, least_fall: float, shown: Callable[[Array], Any] | None
    ) -> bool:
        """Move u for ``most`` steps, or until a few gain at most ``least_fall``: it has settled.

        The meter is told of ``shown(u)`` after each.
        """
        recent, meter = deque[float](maxlen=_PATIENCE + 1), self.budget
        for step, loss in enumerate(lbfgs(self, u, least_promise=self.hopeless * least_fall)):
            recent.append(loss)
            if meter.report is not None and shown is not None:
                meter.tell(shown(u))
            if step >= _PATIENCE and recent[0] - loss <= least_fall:
                break
            if step >= most or not meter.allows(2):
                return False
        return True
