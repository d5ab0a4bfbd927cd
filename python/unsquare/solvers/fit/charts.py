"""Charts: coordinates around a fit in which the loss is about equally stiff every way.

A chart's coordinates u are real, and raise the loss by about ‖u‖² from its minimum. So L-BFGS
needs no other preconditioner, and ‖gradient‖² is what a chart would gain.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.backends import Backend, cpu
from unsquare.solvers.fit.state import Slopes

DIM = 0.02
"""Of the most light. Where there is less, steps are no longer for it."""


class Chart(ABC):
    names: tuple[str, ...]
    """The values that it moves."""
    size: int

    @abstractmethod
    def move(self, u: Array, values: dict[str, Any]) -> None:
        """Replace its values by those that u stands for."""

    @abstractmethod
    def pull_back(self, u: Array, slopes: Slopes, out: Array) -> float:
        """Write half the gradient by u, after `move`. Returns any loss of the chart's own."""

    def gradient(self, slopes: Slopes) -> Array:
        """Half of that at the origin, for a chart that keeps nothing from `move`."""
        self.pull_back(np.zeros(self.size), slopes, out := np.empty(self.size))
        return out


class Linear(Chart):
    """A linear map from u to a change of one value, with its adjoint."""

    def __init__(
        self,
        name: str,
        size: int,
        change: Callable[[Array], Any],
        adjoint: Callable[[Any], Array],
        apply: Callable[[Any, Any], Any] = np.add,
    ) -> None:
        """``apply(value, change)`` gives the new value."""
        self.names, self.size = (name,), size
        self._change, self._adjoint, self._apply = change, adjoint, apply

    def move(self, u: Array, values: dict[str, Any]) -> None:
        (name,) = self.names
        values[name] = self._apply(values[name], self._change(u))

    def pull_back(self, u: Array, slopes: Slopes, out: Array) -> float:
        out[:] = self._adjoint(slopes[self.names[0]])
        return 0


def grouped(
    name: str, groups: Array, stiffness: Array, apply: Callable[[Any, Any], Any] = np.add
) -> Linear:
    """A coordinate for each group of a real value's entries. Those of group −1 are held."""
    count = int(groups.max()) + 1

    def totals(values: Array) -> Array:
        return np.bincount(groups.ravel() + 1, values.ravel(), count + 1)[1:]

    scales = (totals(stiffness) + 1e-30) ** -0.5
    return Linear(
        name, count, lambda u: np.append(u * scales, 0)[groups], lambda g: totals(g) * scales, apply
    )


def whitening(stiffness: Array, least: float = 0) -> Array:
    """Steps as columns, each of which raises the loss by one. ``least`` is added to a stiffness."""
    values, vectors = np.linalg.eigh(np.nan_to_num(stiffness))
    return np.asarray(vectors / np.sqrt(np.maximum(values, 0) + least + 1e-6 * values[-1] + 1e-30))


def beyond(common: Array, scales: Array) -> Callable[[Array], Array]:
    """The projection after which coordinates, times the scales, lie along none of the columns."""
    basis = np.linalg.qr(common * scales[:, np.newaxis])[0]
    return lambda u: u - np.einsum("ia,a...->i...", basis, np.einsum("ia,i...->a...", basis, u))


@dataclass(frozen=True)
class Anchor:
    """A prior's message: the loss gains pull · ‖object − at‖²."""

    at: Array
    pull: float


@dataclass(frozen=True)
class Waves:
    """Slow waves of phase. Each is a row of ``down`` times one of ``across``, with its step."""

    down: Array
    across: Array
    steps: Array

    @classmethod
    def none(cls, image: Array) -> "Waves":
        down, across = (np.ones((1, n), image.real.dtype) for n in image.shape)
        return cls(down, across, np.zeros((1, 1), image.real.dtype))


class ImageChart(Chart):
    """A complex image as (base + scales · step) · exp(iβ), where β is a sum of slow waves."""

    def __init__(
        self,
        name: str,
        base: Array,
        scales: Array,
        waves: Waves,
        anchor: Anchor | None,
        backend: Backend,
    ) -> None:
        at, pull = (None, 0.0) if anchor is None else (anchor.at, anchor.pull)
        scales = np.ascontiguousarray(scales, base.real.dtype)
        arrays = base, scales, waves.down, waves.across, at
        self._native = cpu.image_chart(*arrays, pull, backend.threads)
        self._base, self._steps, self._points = base, waves.steps.ravel(), 2 * base.size
        self.names, self.size = (name,), self._points + len(self._steps)

    def move(self, u: Array, values: dict[str, Any]) -> None:
        values[self.names[0]] = image = np.empty_like(self._base)
        self._native.compose(u[: self._points], u[self._points :] * self._steps, image)

    def pull_back(self, u: Array, slopes: Slopes, out: Array) -> float:
        of_step, of_waves = out[: self._points], out[self._points :]
        loss = self._native.decompose(u[: self._points], slopes[self.names[0]], of_step, of_waves)
        of_waves *= self._steps
        return loss
