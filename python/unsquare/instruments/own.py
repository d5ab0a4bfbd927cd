"""A user's own operator that names some of its attributes as `parameters`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from unsquare._arrays import Array, real_numeric
from unsquare.operators import Operator
from unsquare.optics.whole import WholeOptics
from unsquare.solvers.call import Call
from unsquare.solvers.fit.experiment import Evaluate, experiment_for
from unsquare.solvers.fit.slow_directions import NUDGE
from unsquare.solvers.fit.state import OBJECT, Fit, Slopes
from unsquare.solvers.fit.unknown import Unknown
from unsquare.unknowns.number import Numbers

_MOST_NUMBERS = 64
"""Each costs a pass in every step."""


@dataclass(frozen=True, kw_only=True)
class OwnInstrument(WholeOptics):
    """Only its two products are known, so the slopes by its parameters are differences."""

    only_calibrates: ClassVar[bool] = True

    @classmethod
    def apparatus(cls, call: Call) -> tuple[Any, Array]:
        A = call.A
        if not callable(getattr(A, "replace", None)):
            raise TypeError(f"{type(A).__name__} has parameters, so it needs replace(**values)")
        if missing := [name for name in A.parameters if not hasattr(A, name)]:
            raise TypeError(
                f"{type(A).__name__} needs an attribute for its parameter {missing[0]!r}"
            )
        if (count := sum(value.size for value in _values(A).values())) > _MOST_NUMBERS:
            raise ValueError(f"expected parameters of at most {_MOST_NUMBERS} numbers, not {count}")
        light = np.ones(A.shape[1]) if A.relative_light is None else A.relative_light
        return A.engine(1, call.threads), light * A.squared_norm / A.shape[1]

    @cached_property
    def unknowns(self) -> Sequence[Unknown[Any]]:
        return [Numbers(name, nudges / NUDGE) for name, nudges in self._nudges.items()]

    def values_of(self, x: Array) -> dict[str, Any]:
        return {OBJECT: x, **_values(self.A)}

    def evaluator(self, origin: Fit) -> Evaluate:
        return self._evaluate

    def _evaluate(self, fit: Fit, names: Collection[str]) -> tuple[float, Slopes]:
        z, y = self._fields(fit), self.as_frames(self.fitted).ravel()
        sizes = np.maximum(np.abs(z), 1e-15)
        misfits = np.nan_to_num(sizes - np.sqrt(np.maximum(y, 0)))
        if self.saturated is not None:
            misfits[(self.as_frames(self.saturated).ravel() > 0) & (misfits > 0)] = 0
        pulls = z * (misfits / sizes)
        back = self._operator(fit).backward_rows(pulls[np.newaxis], self.backend.threads)
        slopes = {OBJECT: np.array(back, fit[OBJECT].dtype).reshape(self.light.shape)}
        for name in self._nudges.keys() & names:
            slopes[name] = np.empty(fit[name].shape)
            for entry, nudge in np.ndenumerate(self._nudges[name]):
                change = self._fields(_nudged(fit, name, entry, nudge)) - z
                slopes[name][entry] = np.vdot(change, pulls).real / nudge
        return float(np.sum(misfits**2, dtype=float)), slopes

    def amplitudes(self, fit: Fit) -> Array:
        return np.asarray(self.packed(np.abs(self._fields(fit)))[0])

    def refined(self, fit: Fit) -> dict[str, Any]:
        return {"operator": self._operator(fit) if fit.free else self.A}

    def _operator(self, fit: Fit) -> Operator:
        make: Any = self.A
        other: Operator = make.replace(**{name: fit[name][()] for name in self.A.parameters})
        return other

    def _fields(self, fit: Fit) -> Array:
        self.budget.claim(1)
        x = fit[OBJECT].reshape(1, -1)
        return np.asarray(
            self._operator(fit).forward_rows(x, self.backend.threads), x.dtype
        ).ravel()

    @cached_property
    def _nudges(self) -> dict[str, Array]:
        """For each number, the change that moves the fields of a white x by a hundredth."""
        fit = self.stated(self.rng.standard_normal(self.A.shape[1]))
        z, nudges = self._fields(fit), {}
        for name, value in _values(self.A).items():
            nudges[name] = np.array(1e-3 * np.where(value, np.abs(value), 1e-3))
            for entry in np.ndindex(value.shape):
                for _ in range(10):
                    change = self._fields(_nudged(fit, name, entry, float(nudges[name][entry]))) - z
                    ratio = 100 * np.linalg.norm(change) / np.linalg.norm(z)
                    if 0.5 < ratio < 2:
                        break
                    nudges[name][entry] /= np.clip(np.nan_to_num(ratio, nan=np.inf), 1e-2, 1e2)
        return nudges


def _values(A: Operator) -> dict[str, Array]:
    return {name: np.array(real_numeric(getattr(A, name), name), float) for name in A.parameters}


def _nudged(fit: Fit, name: str, entry: tuple[int, ...], by: float) -> Fit:
    value = np.array(fit[name])
    value[entry] += by
    return fit.with_values({name: value})


@experiment_for.register
def _declared(A: Operator) -> type[OwnInstrument] | None:
    return OwnInstrument if A.parameters else None
