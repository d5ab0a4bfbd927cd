"""Several starts side by side, and the passes that they spend."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare.solvers.budget import ItemBudget
from unsquare.solvers.lone.pattern import Grid
from unsquare.solvers.lone.places import middle, resized, to_image, to_spectrum
from unsquare.solvers.lone.schedule import Leg

_POINTS_IN_A_CALL = 2**29
"""For each start. About a second, after which an interrupt is seen."""
_WATCHED_PASSES = 50
"""Between two calls of a callback."""


@dataclass
class Starts:
    """Each array has a row for each start."""

    iterates: Array
    supports: Array
    misfits: Array

    @classmethod
    def at(cls, spectra: list[Array], shape: Shape) -> Self:
        images = np.array([to_image(resized(z, shape)) for z in spectra])
        return cls(images, np.ones(images.shape, images.real.dtype), np.full(len(images), math.inf))

    @classmethod
    def random(cls, count: int, grid: Grid, radii: Array | None, rng: np.random.Generator) -> Self:
        """Each fills a lump of about these radii, as shares of the axes, or all that is allowed.

        The lumps differ and are lopsided, so that the starts are independent and each has a twin
        to lean towards.
        """
        allowed = grid.allowed
        supports = np.repeat(allowed[np.newaxis], count, axis=0)
        if radii is not None:
            centres = middle(allowed)[0] * (not allowed.all())
            for support in supports:
                squares = []
                for n, centre, radius in zip(allowed.shape, centres, radii, strict=True):
                    offsets = ((np.arange(n) - centre) / n + 0.5) % 1 - 0.5
                    reach = np.maximum(radius * rng.uniform(0.6, 1.4, 2), 1 / n)
                    squares.append((offsets / np.where(offsets < 0, *reach)) ** 2)
                lump = support * (sum(np.ix_(*squares)) < 1)
                support[...] = lump if lump.any() else support
        iterates = supports * rng.random(supports.shape, np.float32) + 0j
        return cls(iterates, supports, np.full(count, math.inf))

    def scores(self, power: float) -> Array:
        """The misfits times a power of the supports' areas, since a wider one fits anything."""
        return np.asarray(
            self.misfits * self.supports.reshape(len(self.misfits), -1).sum(axis=1) ** power
        )

    def spectra(self) -> list[Array]:
        return [to_spectrum(u) for u in self.iterates]


@dataclass
class Runner:
    """Whatever takes a pass is here. One over part of the pattern counts as that part."""

    budget: ItemBudget
    usual: float
    """The most passes by default."""
    threads: int

    @property
    def left(self) -> float:
        return float(self.budget.left[0])

    @property
    def is_short(self) -> bool:
        """Whether the passes have all but run out, and were fewer than usual."""
        most = float(self.budget.ceilings[0])
        return most < self.usual and self.left < max(most / 2, 100)

    def run(self, starts: Starts, grid: Grid, legs: list[Leg]) -> None:
        """Or as many of the legs as the passes allow."""
        passes, cost = np.cumsum([leg.passes for leg in legs]), len(starts.misfits) * grid.cost
        affordable = int(np.searchsorted(passes * cost, self.left, "right"))
        if not affordable:
            return
        table, passes = np.array(legs[:affordable], float), passes[:affordable]
        longest = _POINTS_IN_A_CALL / grid.allowed.size
        if self.budget.report is not None:
            longest = min(longest, _WATCHED_PASSES / cost)
        for part in np.split(np.arange(affordable), np.flatnonzero(np.diff(passes // longest)) + 1):
            arrays = starts.iterates, starts.supports, table[part]
            starts.misfits = grid.engine.run(*arrays, self.threads)
            self.budget.spend(sum(legs[leg].passes for leg in part) * cost)
            self.budget.show(starts.iterates[starts.misfits.argmin()])
