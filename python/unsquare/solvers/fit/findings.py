"""What a joint fit is asked for, and what its search finds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from unsquare._arrays import Array
from unsquare.priors import Prior
from unsquare.solvers.fit import limits
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.held_out import Misfit
from unsquare.solvers.fit.state import Fit
from unsquare.solvers.fit.unknown import Convention, Unknown
from unsquare.solvers.verdict.evidence import Objection


@dataclass(frozen=True)
class Request:
    optional: frozenset[str]
    """What is learned if the data support it."""
    required: frozenset[str]
    prior: Prior | None
    insists: bool
    """Whether the prior was asked for, and so is used even if held data do not gain by it."""
    tol: float
    decided: frozenset[str] = frozenset()
    """The unknowns that a part of the data has already taken on or turned down."""

    @property
    def allowed(self) -> frozenset[str]:
        return self.optional | self.required

    def allows(self, unknown: Unknown[Any]) -> bool:
        return unknown.option in self.allowed and unknown.name not in self.decided


class Spread(NamedTuple):
    """How far a rehearsal lands from its truth."""

    squared: float
    """The relative error, squared."""
    kept: float
    """The share of the start's error that the rehearsal has left, over the most that it may."""
    agreement: Array | None = None
    resolution: float = float("nan")


@dataclass(frozen=True)
class Findings:
    misfit: Misfit
    settled: bool
    plain: Misfit | None = None
    """That of the fit with no prior, if one is used. A prior leaves more misfit where x is flat."""
    variance: float = 0
    """What the prior leaves open of each point."""
    contradicted: bool = False
    """Whether the held data are predicted much better without the prior."""
    rival: float = 0
    """How far away another x lies that fits about as well."""
    refusal: Objection | None = None
    """What a remedy has found to be wrong with the instrument as it was stated."""
    conventions: tuple[Convention, ...] = ()
    spread: Spread | None = None
    is_complex: bool = False
    """Whether x is said to be real, but is not."""
    beats_blank: bool = True
    """Whether x predicts the held data better than its own mean does."""
    is_exact: bool = False
    """Whether the misfit is below the tolerance, so that its pattern means nothing."""

    @property
    def fit(self) -> Fit:
        return self.misfit.fit

    @property
    def experiment(self) -> Experiment:
        return self.misfit.experiment

    @property
    def systematic(self) -> float:
        """The share of the misfit that is no noise."""
        return 0 if self.is_exact else (self.plain or self.misfit).systematic

    @property
    def is_suspect(self) -> bool:
        return self.systematic > limits.SLIGHT

    @property
    def predicts(self) -> bool:
        """Whether the fit explains data that it has not seen."""
        return (
            self.experiment.watched.held.size > 0 and self.misfit.unpredicted < limits.UNPREDICTED
        )
