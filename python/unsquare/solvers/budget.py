"""The passes that a block's items have spent, and may still spend."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array


@dataclass
class Budget:
    """For some ``rows`` of a block. All the budgets of a block share one count."""

    counts: Array
    rows: Array
    limits: Array
    paying: Array | bool = True  # False for a finished row that only idles in its block.

    @classmethod
    def of(cls, items: int, most: ArrayLike) -> Self:
        return cls(np.zeros(items, int), np.arange(items), np.full(items, most))

    @property
    def spent(self) -> Array:
        return self.counts[self.rows]

    @property
    def left(self) -> Array:
        return np.asarray(self.limits - self.spent)

    def spend(self, passes: ArrayLike = 1) -> None:
        self.counts[self.rows] += np.multiply(passes, self.paying)

    def subset(self, rows: Array) -> Self:
        return type(self)(self.counts, self.rows[rows], self.limits[rows])

    @contextmanager
    def part(self, most: ArrayLike) -> Iterator[None]:
        """For now, allow no more than that many further passes."""
        whole, self.limits = self.limits, np.minimum(self.limits, self.spent + most)
        try:
            yield
        finally:
            self.limits, self.paying = whole, True
