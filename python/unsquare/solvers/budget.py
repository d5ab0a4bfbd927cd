"""The passes that a search has spent and may still spend, and what it shows on the way."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array

Found = TypeVar("Found")

# Sums of fractions of a pass are rounded.
_SLACK = 1e-9
# A callback hears again after this many passes, even if they have not moved the estimate.
_LONGEST_SILENCE = 2


class _OutOfPassesError(Exception):
    """A claim would go beyond the budget. `ItemBudget.within` catches it."""


@dataclass
class Budget:
    """The passes of some ``rows`` of a block. All the budgets of a block share one count.

    A pass over part of the measurements counts as that part.
    """

    counts: Array
    rows: Array
    limits: Array
    """What each row may have spent by the end of the present stage."""
    ceilings: Array
    """What each may have spent in all."""
    paying: Array | bool = True
    """False for a finished row that only idles in its block."""

    @classmethod
    def of(cls, items: int, most: ArrayLike, spent: ArrayLike = 0) -> Self:
        """For items that may spend ``most`` in all, and have ``spent`` some of that."""
        limits = np.full(items, most, float)
        return cls(np.full(items, spent, float), np.arange(items), limits, limits)

    @property
    def spent(self) -> Array:
        return self.counts[self.rows]

    @property
    def passes(self) -> Array:
        """What each row has spent, as the whole number that its result reports."""
        return np.asarray(np.ceil(self.spent - _SLACK), int)

    @property
    def left(self) -> Array:
        return np.asarray(self.limits - self.spent)

    def allows(self, passes: float) -> bool:
        """Whether the present stage has that many left for every row."""
        return bool(self.left.min() + _SLACK >= passes)

    def spend(self, passes: ArrayLike = 1) -> None:
        self.counts[self.rows] += np.multiply(passes, self.paying)

    def subset(self, rows: Array) -> "Budget":
        return Budget(self.counts, self.rows[rows], self.limits[rows], self.ceilings[rows])

    @contextmanager
    def part(self, most: ArrayLike) -> Iterator[None]:
        """For now, allow no more than that many further passes."""
        whole, self.limits = self.limits, np.minimum(self.limits, self.spent + most)
        try:
            yield
        finally:
            self.limits, self.paying = whole, True


@dataclass
class ItemBudget(Budget):
    """The budget of an item that is solved alone, which also keeps its latest estimate."""

    report: Callable[[int, Any], None] | None = None
    """Is given the passes and the latest estimate, if anyone is watching."""
    latest: Any = None
    _reported_at: float = 0
    _is_aside: bool = False

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For now, what is shown is a trial or a refit, and no estimate of x."""
        before, self._is_aside = self._is_aside, True
        try:
            yield
        finally:
            self._is_aside = before

    def show(self, estimate: Any) -> None:
        """Take that as the best estimate so far."""
        self._tell(self.latest if self._is_aside else estimate)

    def _tell(self, estimate: Any) -> None:
        self.latest, self._reported_at = estimate, float(self.spent[0])
        if self.report is not None and estimate is not None:
            self.report(int(self.passes[0]), estimate)

    def claim(self, passes: float) -> None:
        """Spend passes that are about to be taken. Beyond the ceiling, `within` ends the search."""
        if self.spent[0] + passes > self.ceilings[0] + _SLACK:
            raise _OutOfPassesError
        if self.latest is not None and self.spent[0] - self._reported_at >= _LONGEST_SILENCE:
            self._tell(self.latest)
        self.spend(passes)

    def within(self, search: Callable[[], Found], cut_short: Callable[[Any], Found]) -> Found:
        """What the search finds or, if it runs out, what ``cut_short`` makes of its `latest`.

        Either way one pass is left, for the residual.
        """
        whole, self.ceilings = self.ceilings, self.ceilings - 1
        try:
            with self.part(self.left - 1):
                return search()
        except _OutOfPassesError:
            pass
        finally:
            self.ceilings = whole
        return cut_short(self.latest)
