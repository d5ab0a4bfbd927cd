"""All that the fit knows of one unknown."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Flag, auto
from typing import Generic, TypeVar

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.fit.charts import Chart
from unsquare.solvers.fit.limits import EARLY_GAIN
from unsquare.solvers.fit.state import OBJECT, Fit, Slopes

Optics = TypeVar("Optics")
"""The kind of `Experiment` that an unknown can be part of."""

Direction = dict[str, Array]
"""A change of several values together, by name, of a size that would be no surprise."""


class Gauge(Flag):
    """Changes to x that no data show, once some unknown is free to make up for them."""

    PHASE = auto()
    FACTOR = auto()
    RAMP = auto()
    """Of the phase, across x."""
    TREND = auto()
    """Of the modulus, across x."""
    SHIFT = auto()


@dataclass(frozen=True)
class Promise:
    """What freeing an unknown would take off the loss."""

    gain: float
    count: float
    """What noise with a variance of one would seem to."""
    fluke: float = 1
    """The same for a single number. It is more if only a sample of the data has been scored."""


@dataclass(frozen=True)
class Convention:
    """A fit with the part of an unknown that no data show set by a convention."""

    fit: Fit
    error: float = 0
    """The relative error in x that the convention may cause."""
    words: str = ""


class Unknown(Generic[Optics]):
    """Something of an instrument that can be learned from its data."""

    name: str
    is_free_at_first = False
    """Whether a wrong value would lead the first steps astray, so that it cannot wait its turn."""
    waits = False
    """Whether it is scored only once the fit has settled, since it would take up any misfit."""
    early_gain = EARLY_GAIN
    """The share of the loss that it must promise before then, if it does not wait."""
    moves = ""
    """If it is a change to all the entries of another value together, the name of that."""
    cost = 1
    """If it waits: how many times as much as a camera's blur it adds to the time of a pass."""
    least_gain = 0.0
    """The share that it must promise in any case."""
    is_shared = False
    """Whether it acts on all the frames alike, so that a few of them are enough to score it."""
    give = 1.0
    """How much softer its slow directions are once the rest has settled than they measure."""
    tests_itself = False
    """Whether its `proposal` has passed a test on all the data, so held ones can only veto it."""
    needs: tuple[str, ...] = ()
    """The unknowns that stay free as long as it is."""
    part_of: str | None = None
    """The name by which ``refine=`` allows it, if that is not its own."""

    @property
    def option(self) -> str:
        return self.part_of or self.name

    def charts(self, optics: Optics, fit: Fit) -> list[Chart]:
        return []

    def slow_directions(self, optics: Optics, fit: Fit) -> Iterator[Direction]:
        """Changes that the data hardly see, which its charts would take many steps to make."""
        return iter(())

    def size(self, fit: Fit) -> int:
        """How many real numbers it has, if they are enough to count beside the object's."""
        return 0

    def gauge(self, fit: Fit) -> Gauge:
        return Gauge.PHASE

    def review(self, fit: Fit) -> tuple[str, ...]:
        """The slopes that `promise` and `freed` need, or none if there is nothing to decide."""
        return () if self.name in fit.free else (self.name,)

    def promise(self, optics: Optics, fit: Fit, slopes: Slopes) -> Promise:
        """Rao's score test."""
        charts, gain = self.charts(optics, fit), 0.0
        for chart in charts:
            u, gradient = np.zeros((2, chart.size), fit[OBJECT].real.dtype)
            chart.move(u, dict(fit.values))
            chart.pull_back(u, slopes, gradient)
            gain += float(gradient @ gradient)
        return Promise(gain, sum(chart.size for chart in charts))

    def freed(self, optics: Optics, fit: Fit, slopes: Slopes) -> Fit:
        """Called when it is taken on, and at each later review."""
        return fit.freeing(self.name)

    def proposal(self, optics: Optics, fit: Fit) -> Fit | None:
        """A larger model that is worth a try, where no slope can tell. More modes are one."""
        return None

    def restored(self, optics: Optics, fit: Fit, stated: Fit) -> Fit | None:
        """The fit with it held as it was stated; None if that has no hope of fitting as well."""
        return fit.holding(self.name).with_values({self.name: stated[self.name]})

    def by_convention(self, optics: Optics, fit: Fit) -> Convention:
        return Convention(fit)

    def words(self, optics: Optics, fit: Fit, stated: Fit) -> str:
        """What follows "Refined" in a message."""
        return f"the {self.name}"
