"""All that the fit knows of an instrument and of one item's measurements."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, cast

import numpy as np

from unsquare._arrays import Array
from unsquare.backends import Backend
from unsquare.channels.detector import Detector
from unsquare.operators import Operator
from unsquare.solvers.budget import ItemBudget
from unsquare.solvers.call import Call
from unsquare.solvers.fit.charts import Waves
from unsquare.solvers.fit.state import OBJECT, Fit, Slopes
from unsquare.solvers.fit.stored import Stored
from unsquare.solvers.fit.unknown import Unknown
from unsquare.solvers.verdict.evidence import Objection, Tally

if TYPE_CHECKING:
    from unsquare.solvers.fit.findings import Findings
    from unsquare.solvers.fit.held_out import Misfit
    from unsquare.solvers.fit.smoothing import Smoothing

Kept = TypeVar("Kept")
Evaluate = Callable[[Fit, Collection[str]], tuple[float, Slopes]]
"""One pass: the loss of a fit, and its slopes by the object and by those names."""
Remedy = Callable[["Findings"], "Offer | Objection | None"]
"""Looks at a fit, and may offer a start that escapes its minimum, or a cause to give up."""


@dataclass(frozen=True)
class Offer:
    start: Fit
    experiment: "Experiment | None" = None
    """Another model of the same measurements that the start is for, such as a wider grid."""


@dataclass(frozen=True)
class Watched:
    """The measurements on which a fit is examined: all of them, or some frames of a large scan."""

    y: Array
    """Flat, in the optics' own order, with NaN where there is none."""
    held: Array
    """The places of those that no descent sees."""
    saturated: Array | None
    labels: Array
    """A number for each of them, by which two models of the same data can pair them."""


@dataclass(frozen=True)
class Rehearsal:
    """Data like an experiment's but made from a known fit, and a start for solving them."""

    experiment: "Experiment"
    truth: Fit
    start: Fit
    view: Array
    most_kept: float
    """If more of the start's error stays, the truth may be as far from the fit as any sample is."""


@dataclass(frozen=True, kw_only=True)
class Experiment(ABC):
    """A subclass for a kind of optics makes the passes. One for an instrument declares the rest."""

    A: Operator
    items: Array
    """The item's flat index in its batch, as an array of one."""
    detector: Detector
    backend: Backend
    budget: ItemBudget
    rng: np.random.Generator
    real: bool = False
    outliers: int = 0
    """How many measurements have been left out as hot or dead pixels."""
    _memo: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    smoothing: ClassVar["Smoothing[Any]"]
    stored: ClassVar[Sequence[Stored]] = ()
    """What a stack keeps of its unknowns. Stopped runs have the fields in this order."""
    only_calibrates: ClassVar[bool] = False
    """Whether the general search finds x and its verdict, once the instrument is known."""
    takes_real: ClassVar[bool] = True
    has_rings: ClassVar[bool] = False
    """Whether its results have a resolution."""

    # The instrument

    @classmethod
    def is_wanted(cls, call: Call) -> bool:
        """Whether a call with no named method is for the joint fit."""
        return True

    @classmethod
    @abstractmethod
    def each(cls, call: Call) -> Iterator[Self]:
        """One for each usable item. The others are noted in the call's intensities."""

    @property
    @abstractmethod
    def unknowns(self) -> Sequence[Unknown[Any]]:
        """Those beside the object."""

    @abstractmethod
    def stated(self, x0: Array | None = None) -> Fit:
        """The instrument as it was given, and that x or else a clear one."""

    def opening(self, start: Fit) -> Fit:
        """A rough fit, if there is a quicker way to one than a descent."""
        return start

    def remedies(self, allowed: Collection[str]) -> Sequence[Remedy]:
        """``allowed`` names what may be refined."""
        return ()

    def owner(self, fit: Fit) -> Self:
        """The experiment that a fit is for: this, or one that a remedy has offered."""
        return self

    def middle(self) -> Self | None:
        """A small part of the data that tells as much of the instrument as the whole would."""
        return None

    def extended(self, part: Fit, start: Fit) -> Fit:
        """The start, with the instrument that the `middle` has shown."""
        return start

    # Its passes

    @abstractmethod
    def evaluator(self, origin: Fit) -> Evaluate:
        """For fits near the origin, over which the loss is then smooth."""

    @abstractmethod
    def amplitudes(self, fit: Fit) -> Array:
        """The model's for the `watched` measurements."""

    def predicted(self, fit: Fit) -> Array:
        """The `amplitudes`, which take no pass if they were the last to be asked for."""
        return self.kept("amplitudes", fit, lambda: self.amplitudes(fit))

    def kept(self, name: str, fit: Fit, make: Callable[[], Kept]) -> Kept:
        """What ``make`` gives, unless it was last asked for under that name and the same values."""
        values, kept = self._memo.get(name, (None, None))
        if values is not fit.values:
            self._memo[name] = fit.values, (kept := make())
        return cast("Kept", kept)

    @abstractmethod
    def stiffness(self, fit: Fit, name: str) -> Array:
        """About half the loss's second derivative by each entry of that value."""

    def slow_waves(self, fit: Fit) -> Waves:
        """Waves of the object's phase that the data see far less than its `stiffness` says."""
        return Waves.none(fit[OBJECT])

    def counts_photons(self, fit: Fit) -> bool:
        """Whether the loss is Poisson's, and not that of the amplitudes."""
        return False

    @property
    def binning(self) -> int:
        """The points of the camera's flaws down and across one pixel."""
        return 1

    @property
    def starts_at_middle(self) -> bool:
        """Whether a frame's first pixel is the middle of the camera, as after an `ifftshift`."""
        return False

    def on_sensor(self, image: Array) -> Array:
        """An image of the camera's pixels, on the grid that its flaws have."""
        return image

    def from_sensor(self, image: Array) -> Array:
        """The adjoint of `on_sensor`."""
        return image

    def noise(self, fit: Fit, loss: float) -> float:
        """The variance of an amplitude, from a fit that has that loss."""
        return loss / self.count

    # Its data

    @property
    @abstractmethod
    def count(self) -> int:
        """The measurements that a descent fits."""

    @property
    @abstractmethod
    def watched(self) -> Watched: ...

    @abstractmethod
    def as_frames(self, flat: Array) -> Array:
        """Values for the `watched` measurements, in the detector's order."""

    def sample(self) -> Self:
        """The same, watched on just enough data to measure a stiffness."""
        return self

    def featureless(self, places: Array) -> Array | float:
        """The intensities at those watched places that could be foretold with no fit."""
        return float(np.maximum(self.watched.y[places], 0).mean())

    @property
    def shows_contrast(self) -> bool:
        """Whether a right fit must beat `featureless`."""
        return True

    def uneven_share(self, misfit: "Misfit") -> float:
        """The share of the misfit that is no noise, by tests that only these optics allow."""
        return 0

    def without_spikes(self) -> Self:
        """Without the few values that are wrong on their face. A first fit could bend to them."""
        return self

    def screened(self, misfit: "Misfit") -> Self | None:
        """Without just what that fit refutes; None if that is what the fit has left out."""
        return None

    @abstractmethod
    def rehearsal(self, misfit: "Misfit") -> Rehearsal: ...

    # Its x

    @abstractmethod
    def view(self, fit: Fit) -> Array:
        """Where the `image` is measured."""

    def image(self, fit: Fit) -> Array:
        """The object as x, in two axes."""
        return np.asarray(fit[OBJECT])

    def object_of(self, image: Array, fit: Fit) -> Array:
        """The inverse of `image`. Whatever an image does not show stays as it is in the fit."""
        return image

    @property
    def asked_part(self) -> tuple[slice, ...]:
        """The part of the image that the user is given."""
        return slice(None), slice(None)

    def lit(self, fit: Fit) -> Array:
        """The part of the image that a prior can learn from."""
        return self.view(fit)

    @abstractmethod
    def coverage(self, fit: Fit) -> tuple[float, float]:
        """The mean light on a point of the view, and the fields that there are for each point."""

    @abstractmethod
    def unit(self, fit: Fit) -> float:
        """The factor that takes the image to the user's units."""

    @abstractmethod
    def signal(self, fit: Fit) -> Array:
        """The flat x that the user is given."""

    @abstractmethod
    def refined(self, fit: Fit) -> dict[str, Any]:
        """A result's fields for the instrument: the operator, and whatever else is learned."""

    def field_of_view(self, fit: Fit) -> Array | None:
        return self.A.field_of_view

    # Its verdict

    @abstractmethod
    def residual(self, misfit: "Misfit") -> float:
        """‖|Ax| − √y‖ / ‖√y‖, over all the measurements."""

    @property
    @abstractmethod
    def tally(self) -> Tally: ...

    @property
    def may_pass_messages(self) -> bool:
        """Whether the general search may succeed where a descent has failed."""
        return False

    @property
    def trusts_prior(self) -> bool:
        """Whether the data see enough of the phase for a prior to vouch for the rest."""
        return True

    def misfit_gain(self, fit: Fit) -> float:
        """In squares, what a misfit that is no noise adds to the error that a rehearsal shows."""
        return 0

    def scarcity(self, fit: Fit) -> float:
        """The factor by which scant data make a rehearsal easier than the real thing."""
        return 1

    def blind_spot(self, fit: Fit) -> tuple[float, str]:
        """An error in x that no misfit would show, and a sentence for it."""
        return 0, ""

    def objections(self, found: "Findings") -> Iterator[Objection]:
        """Those that only this instrument can raise, the most telling first."""
        return iter(())

    def mismatch(self, fit: Fit) -> str:
        """Why a fit may not predict what it has not seen."""
        return f"{self.A.mismatch_words}."

    @property
    def advice(self) -> str:
        """How to leave less of x open."""
        return "Take more patterns."

    def notes(self, found: "Findings") -> Iterator[str]:
        return iter(())


@functools.singledispatch
def experiment_for(A: object) -> type[Experiment] | None:
    """The class that declares how an operator is fitted. Each instrument registers its own."""
    return None
