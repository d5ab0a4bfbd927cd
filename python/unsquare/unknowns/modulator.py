"""What a modulator really transmits, as a function of what it was asked to show.

The function is a polynomial: through the masks' values if they have only a few, and otherwise of
their phases, or of their moduli if they are real. A phase wraps somewhere, and there it may jump.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebval, chebvander

from unsquare._arrays import Array
from unsquare._resources import thread_count
from unsquare.backends import cpu
from unsquare.operators import CodedDiffraction, NearField
from unsquare.operators.near_field import NO_RESPONSE
from unsquare.optics.planes import MOST_WAVES

Masked = TypeVar("Masked", bound=NearField | CodedDiffraction)
TERMS = len(NO_RESPONSE)
_SAMPLED = 2**14
_ANGLES = 2**16


@dataclass(frozen=True)
class Response:
    """The core's ``engine`` has the masks that Chebyshev's series with those ``weights`` gives."""

    engine: Any
    weights: Array
    wrap: int | None
    """The least phase that is shown, in `_steps`; None if the masks are not phases."""
    misfit: float
    """That of the fit from which the wrap was found."""
    sampled: Array
    """The terms at some of the points, over the brightest that the stated masks are there."""

    @property
    def power(self) -> float:
        """Its most light over the stated masks'. No pattern shows this factor."""
        return float(np.abs(self.sampled @ self.weights).max() ** 2)

    @property
    def summary(self) -> Array:
        """The wrap, or −1, and then the weights that leave the masks as bright as stated."""
        return np.asarray(
            np.r_[-1 if self.wrap is None else self.wrap, self.weights / math.sqrt(self.power)]
        )


def responding(A: Masked, summary: Array) -> Masked:
    """With the masks that a `Response.summary` makes of its own."""
    assert A.masks is not None
    wrap, stated = None if summary[0].real < 0 else int(summary[0].real), A.masks
    carriers, shown, _ = Modulator(stated.reshape(len(stated), -1), None).read(wrap)
    refined = A.replace(
        masks=(carriers * chebval(shown, summary[1:].astype(A.dtype))).reshape(stated.shape)
    )
    refined.response = summary
    return cast(Masked, refined)


def modulator_of(A: NearField | CodedDiffraction, grid: Any, table: Array) -> "Modulator":
    """That of the operator's masks, whose responses run on the core's grid and table."""

    def make_engine(carriers: Array, shown: Array) -> Any:
        return cpu.near_field(grid, table, carriers, shown, thread_count(None))

    assert A.masks is not None
    masks = A.masks.reshape(len(table), -1)
    return A.keep("modulator", lambda: Modulator(masks, make_engine))


class Modulator:
    """``masks`` has a flat row for each frame, and ``make_engine(carriers, shown)`` runs them."""

    def __init__(self, masks: Array, make_engine: Any) -> None:
        self.masks, self._make_engine = masks, make_engine
        self.frames = min(len(masks), max(1, MOST_WAVES // masks.shape[1]))
        """How many frames' gradients are enough to see the response by."""
        size = self.frames * masks.shape[1]
        self._sample = np.sort(
            np.random.default_rng(0).choice(size, min(size, _SAMPLED), replace=False)
        )

    @cached_property
    def _levels(self) -> tuple[Array, bool] | None:
        """The masks' values if they are few; and whether those are shares of a common beam."""
        for beamed in False, True:
            levels = np.unique(
                self._shares(self._sampled, self._sample % self.masks.shape[1], beamed)
            )
            if (
                len(levels) <= TERMS
                and np.isin(self._shares(self.masks, ..., beamed), levels).all()
            ):
                return levels, beamed
        return None

    @cached_property
    def _beam(self) -> Array:
        return np.asarray(np.abs(self.masks).max(axis=0))

    @cached_property
    def _sampled(self) -> Array:
        return np.asarray(self.masks.ravel()[self._sample])

    def _shares(self, values: Array, points: Any, beamed: bool) -> Array:
        return np.asarray(np.round(values / (self._beam[points] + 1e-30), 4)) if beamed else values

    @cached_property
    def _is_phase(self) -> bool:
        return bool(np.any(np.abs(np.angle(self._sampled)) > 1e-4)) and self._levels is None

    @cached_property
    def is_readable(self) -> bool:
        """Grey levels times an uneven beam do not say what was shown."""
        if self._is_phase or self._levels is not None:
            return True
        eighths = [part.mean() for part in np.array_split(np.abs(self.masks).mean(axis=0), 8)]
        return bool(min(eighths) > 0.8 * max(eighths))

    def read(self, wrap: int | None, *, sampled: bool = False) -> tuple[Array, Array, Array]:
        """The carriers, what is shown, and the weights that give the masks back."""
        values, points = (
            (self._sampled, self._sample % self.masks.shape[1]) if sampled else (self.masks, ...)
        )
        real, weights = values.real.dtype, np.array(NO_RESPONSE, complex)
        if wrap is not None:
            return (
                values,
                (_steps(values) - np.uint16(wrap)).astype(real) * (2 / _ANGLES) - 1,
                weights,
            )
        if self._levels is None:
            weights[:2] = (most := float(self._beam.max())) / 2
            return np.ones_like(values), np.abs(values) * (2 / most) - 1, weights
        (levels, beamed), nodes = self._levels, chebpts1(len(self._levels[0]))
        weights[: len(levels)] = np.linalg.solve(chebvander(nodes, len(levels) - 1), levels)
        shown = nodes.astype(real)[np.searchsorted(levels, self._shares(values, points, beamed))]
        return np.ones_like(values) * (self._beam[points] if beamed else 1), shown, weights

    def _response(self, wrap: int | None, misfit: float) -> Response:
        carriers, shown, weights = self.read(wrap)
        terms = chebvander(
            np.unique(
                np.quantile(shown.ravel()[self._sample], np.linspace(0, 1, 65), method="nearest")
            ),
            TERMS - 1,
        )
        terms /= np.abs(terms @ weights).max()
        return Response(self._make_engine(carriers, shown), weights, wrap, misfit, terms)

    def changes(self, wrap: int | None, x: Array) -> tuple[Array, Array, Array]:
        """Independent changes of the weights, as columns, each of unit stiffness.

        Also returns x times the carriers, and what is shown, at the sampled points.
        """
        at = self._sample
        carriers, shown, weights = self.read(wrap, sampled=True)
        lit = carriers * x.ravel()[at % x.size]
        products = _products(lit, shown) * (self.masks.size / len(at) / 2)
        values, vectors = np.linalg.eigh(products)
        kept = values > 1e-6 * values[-1]
        changes = vectors[:, kept] / np.sqrt(values[kept])
        # A factor on all the masks would only trade with x.
        factor = changes.T @ products @ weights
        changes = changes @ np.linalg.qr(factor[:, np.newaxis], mode="complete")[0][:, 1:]
        return changes, lit, shown

    def promise(self, x: Array, waves: Array) -> tuple[float, float]:
        """What a response would take off the loss, from the gradient by each frame's wave; and
        what noise with a variance of one would seem to."""
        changes, lit, shown = self.changes(0 if self._is_phase else None, x)
        pulls = lit.conj() * waves.ravel()[self._sample]
        slopes = np.einsum("ia,i", chebvander(shown, TERMS - 1), pulls) @ changes.conj()
        share = self.masks.size / len(shown)
        return float(np.sum(np.abs(slopes) ** 2)) * share**2, (2 * len(slopes) + 5) * share

    def placed(self, old: Response | None, x: Array, waves: Array, misfit: float) -> Response:
        """With the wrap where a jump best explains what each point asks of its mask."""
        if not self._is_phase:
            return old or self._response(None, 0)
        masks = self.masks[: self.frames]
        steps, lit = _steps(masks).ravel(), masks * x.ravel()
        pulls = (waves * lit.conj()).ravel()
        light, *parts = (
            np.bincount(steps, v, _ANGLES)
            for v in (np.abs(lit).ravel() ** 2, pulls.real, pulls.imag)
        )
        used = np.flatnonzero(light > 0)

        def shown(wrap: int | None) -> Array:
            return np.asarray((used - (wrap or 0)) % _ANGLES * (2 / _ANGLES) - 1)

        if not len(used):
            return self._response(0, 0)
        # An amplitude sees half of a change, and x takes up some of the rest.
        wanted = -2.3 * (parts[0] + 1j * parts[1])[used] / light[used]
        wanted += 1 if old is None else chebval(shown(old.wrap), old.weights)
        wrap = int(used[_best_jump(used / _ANGLES, light[used], wanted)])
        if old is not None and wrap == old.wrap:
            return replace(old, misfit=misfit)
        # Phases that are never shown leave some weights open, and those stay as they were.
        root, terms = np.sqrt(light[used]), chebvander(shown(wrap), TERMS - 1).T
        slopes = np.einsum("ai,i", terms, light[used] * (wanted - 1))
        change = np.linalg.lstsq(_products(root, shown(wrap)), slopes, rcond=1e-6)[0]
        return replace(self._response(wrap, misfit), weights=NO_RESPONSE + change)


def _products(carriers: Array, shown: Array) -> Array:
    """Those of each two of the series' terms."""
    terms = chebvander(shown.astype(float), TERMS - 1).T * np.abs(carriers)
    return np.asarray(np.einsum("ai,bi->ab", terms, terms))


def _steps(values: Array) -> Array:
    """Phases in 65,536ths of a turn, which wrap by themselves."""
    return np.asarray(
        np.rint(np.angle(values) * (_ANGLES / 2 / math.pi)).astype(np.int32).astype(np.uint16)
    )


def _best_jump(turns: Array, weights: Array, values: Array) -> int:
    """Before which of the values a jump adds most to a smooth periodic fit."""
    root, angles = np.sqrt(weights), 2 * np.pi * turns
    waves = [np.ones_like(turns), *(f(k * angles) for k in (1, 2) for f in (np.cos, np.sin))]
    smooth = np.linalg.qr(np.transpose(waves) * root[:, np.newaxis])[0].T

    def along_sawtooth(values: Array) -> Array:
        """Σ values · (the turns since each step)."""
        return np.asarray(
            np.sum(values * turns, -1, keepdims=True) + np.cumsum(values, -1) - values
        )

    rest = values * root - np.einsum("ai,a", smooth, np.einsum("ai,i", smooth, values * root))
    squares = weights @ turns**2 + np.cumsum(more := weights * (2 * turns + 1)) - more
    squares -= np.sum(along_sawtooth(smooth * root) ** 2, axis=0)
    return int(
        np.argmax(np.abs(along_sawtooth(rest * root)) ** 2 / (squares + 1e-9 * weights.sum()))
    )
