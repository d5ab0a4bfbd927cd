"""The roughness that a fit's loss charges its object, so that a descent does not fit noise."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from unsquare._arrays import Array
from unsquare.solvers.fit.state import Fit
from unsquare.solvers.fit.unknown import Optics


@dataclass(frozen=True)
class Penalty:
    stiffness: float
    """About what it adds to that of each point of the object."""
    charge: Callable[[Fit, Array], float]
    """Returns a fit's penalty, and adds its slope to the object's."""


class Smoothing(ABC, Generic[Optics]):
    @abstractmethod
    def weight(self, optics: Optics, fit: Fit, stages: int, *, settled: bool) -> float:
        """The fit's smoothness after so many stages of descent. A slight change is not made."""

    @abstractmethod
    def penalty(self, optics: Optics, fit: Fit) -> Penalty:
        """For fits near this one."""
