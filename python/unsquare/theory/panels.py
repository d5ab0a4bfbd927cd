"""Adaptive Gauss rules on many intervals at once, over a continuum or over the integers."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial import legendre

from unsquare._arrays import Array

Integrand = Callable[[Array, Array], Array]
"""Maps a column of owners and a row of points for each to values, after any leading axes."""

_ORDER = 10
_GAUSS = legendre.leggauss(_ORDER)
_MOST_PANELS = 500  # For each owner. An integrand that is rough everywhere stops here.
_FEWEST_TO_THIN = 24  # Among fewer integers, two rounded nodes could coincide.


def _lobatto() -> tuple[Array, Array]:
    top = legendre.Legendre.basis(_ORDER)
    nodes = np.r_[-1, top.deriv().roots().real, 1]
    # Just inside the ends, so that a jump on an edge is not taken for one within.
    return nodes * (1 - 1e-11), 2 / (_ORDER * (_ORDER + 1) * top(nodes) ** 2)


_LOBATTO = _lobatto()


class Panels(NamedTuple):
    """Intervals [low, high), each a part of the integral numbered ``owner``."""

    owner: Array
    low: Array
    high: Array

    @classmethod
    def between(cls, edges: Array, owner: Array | None = None) -> Self:
        """The intervals between the neighbouring edges of each owner."""
        owner = np.zeros(len(edges), int) if owner is None else owner
        order = np.lexsort((edges, owner))
        owner, edges = owner[order], edges[order]
        kept = (owner[1:] == owner[:-1]) & (edges[1:] > edges[:-1])
        return cls(owner[1:][kept], edges[:-1][kept], edges[1:][kept])

    def select(self, index: Array) -> "Panels":
        return Panels(self.owner[index], self.low[index], self.high[index])

    def split(self, at: Array) -> "Panels":
        return Panels(np.tile(self.owner, 2), np.r_[self.low, at], np.r_[at, self.high])

    def narrowed(self, width: float) -> "Panels":
        """Each panel in equal parts, none wider than ``width``."""
        counts = np.ceil((self.high - self.low) / width).astype(int)
        index, part = enumerate_runs(counts)
        low, size = self.low[index], ((self.high - self.low) / counts)[index]
        return Panels(self.owner[index], low + part * size, low + (part + 1) * size)

    def rule(
        self, *, integers: bool = False, unit: tuple[Array, Array] = _GAUSS
    ) -> tuple[Array, Array]:
        """A row of nodes and a row of weights for each panel."""
        low, width = self.low[:, np.newaxis], (self.high - self.low)[:, np.newaxis]
        if integers:
            offsets, weights = _integer_rule(width, unit[0])
            return low + offsets, weights
        return low + width * ((unit[0] + 1) / 2), width * (unit[1] / 2)


def enumerate_runs(counts: Array) -> tuple[Array, Array]:
    """For runs of these lengths laid end to end, each element's run and its place in it."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - (np.cumsum(counts) - counts)[run]


def _integer_rule(count: Array, nodes: Array) -> tuple[Array, Array]:
    """A few of 0 … count − 1, with weights that sum polynomials over all of them exactly."""
    index = np.arange(len(nodes))
    offsets, weights = np.minimum(index, count - 1), (index < count).astype(float)
    many = count[:, 0] >= _FEWEST_TO_THIN
    size = count[many]
    offsets[many] = np.round((size - 1) * (nodes + 1) / 2)
    x = (2 * offsets[many] + 1) / size - 1
    # Gram's polynomials are orthogonal on the integers, so all but the first sum to zero.
    gram = [np.ones_like(x), x]
    for k in index[1:-1]:
        gram.append(x * gram[-1] - k**2 * (1 - (k / size) ** 2) / (4 * k**2 - 1) * gram[-2])
    weights[many] = size * np.linalg.inv(np.stack(gram, axis=1))[..., 0]
    return offsets, weights


def refine(
    panels: Panels,
    integrand: Integrand,
    tolerance: float,
    *,
    integers: bool = False,
    split_at: Callable[[Panels], Array] | None = None,
) -> Panels:
    """Split panels, by default in half, until Gauss's and Lobatto's rules agree on each.

    The two rules never agree on a step, wherever in the panel it lies.
    """
    finished = []
    owners = panels.owner.max(initial=0) + 1
    earlier = np.full(owners, np.inf)
    for _ in range(48):
        x, w = panels.rule(integers=integers)
        other_x, other_w = panels.rule(integers=integers, unit=_LOBATTO)
        values = integrand(panels.owner[:, np.newaxis], np.hstack([x, other_x]))
        errors = np.abs((values * np.hstack([w, -other_w])).sum(axis=-1))
        errors = np.atleast_2d(errors).max(axis=0)
        rough: Array = errors > tolerance
        # A small error that is everywhere, and that splitting does not reduce, is rounding.
        total = np.bincount(panels.owner, errors, owners)
        widespread = np.bincount(panels.owner, rough, owners) >= 8
        rough &= ~(widespread & (total < 1e-3) & (total > 0.7 * earlier))[panels.owner]
        earlier = total
        if integers:
            count = panels.high - panels.low
            rough = (count > _ORDER) & (rough | (count < _FEWEST_TO_THIN))
        if not rough.any() or len(rough) > _MOST_PANELS * owners:
            break
        finished.append(panels.select(~rough))
        panels = panels.select(rough)
        at = split_at(panels) if split_at else (panels.low + panels.high) / 2
        panels = panels.split(np.floor(at) if integers else at)
    merged = Panels(*(np.concatenate(parts) for parts in zip(*finished, panels, strict=True)))
    return merged.select(np.lexsort((merged.low, merged.owner)))


def bisect(is_above: Callable[[Array], Array], low: Array, high: Array, steps: int = 50) -> Array:
    """For each element, the least point of [low, high] from which ``is_above`` holds."""
    for _ in range(steps):
        middle = (low + high) / 2
        above = is_above(middle)
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return high
