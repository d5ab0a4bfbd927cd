"""All that is known of one item: what the search gathers, and `assess` reads."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from unsquare._arrays import Array
from unsquare.channels.detector import Detector
from unsquare.compare import relative_error
from unsquare.solvers.problem import Problem
from unsquare.solvers.verdict import limits
from unsquare.solvers.verdict.evidence import Objection


@dataclass(frozen=True)
class Spread:
    """How far refits land from an estimate."""

    error: float  # Infinite if the data do not take a kick back.
    widening: float  # What makes twice the error a safe bound, though few directions hold it.
    move: Array  # In the loosest direction.


@dataclass
class Candidate:
    """An estimate of one item. Variances are those of a field z, whose mean square is one."""

    x: Array
    origin: str  # The start that it comes from, through however many methods.
    anchored: bool  # Its start was shown to hold much of the signal.
    informed: bool  # It comes from message passing, which has used the prior and the channel.
    settled: bool
    residual: float
    peak: float  # The misfits' 16-norm, which is about the largest, over their root mean square.
    exact: bool
    close: bool  # The residual is under half of what chance gives.
    evidence: float  # How unlikely so good a fit is by chance, in nats for each unknown.
    fitted: float  # How many numbers were.
    spare: float  # How many intensities there are beyond those.
    variance: float  # Of the noise that the fit implies.
    excess: float  # The part of it that the method's channel does not account for.
    held_out: float  # The misfit of unseen data, over what that noise predicts; or NaN.
    covered: bool  # The theory of random operators holds, for this one and these fields.
    error: float  # By that theory.
    bias: float  # How far out its norm may be, from the power and contrast of its fields.
    contrast: float  # Of its fields, over that of speckle.
    points: float  # How many hold its power, or infinity if it is spread out.
    compact: bool  # It rests on a prior that has found most of the array empty.
    favoured: float  # The share of its power that lies where the prior expects it.
    misread: bool  # It shows that the data were read the wrong way round.
    imaginary: bool  # A real x is pulled off the real axis.
    strained: bool  # x is pulled out of the set that its prior confines it to.
    resemblance: str | None = None  # What it is of another candidate, if it began as a look-alike.
    polished: bool = False
    confirmed: bool = False  # It continues one that was more than a local minimum.
    systematic: float = 1.0  # The share of the misfit that may be no noise, where theory fails.
    spread: Spread | None = None


@dataclass
class Case:
    problem: Problem
    row: int
    candidates: list[Candidate] = field(default_factory=list)
    readings: dict[str, Candidate] = field(default_factory=dict)  # Fits to `forms.READINGS`.
    rivalled: Array | None = None  # The x whose look-alikes have been tried.
    denoised: Candidate | None = None  # The best fit, once the prior has been applied to it.
    taken_as_real: bool = False

    def add(self, c: Candidate) -> None:
        """Add a candidate to an item that is on its own."""
        self.candidates.append(c)
        self.read_misfit(c)

    def read_misfit(self, c: Candidate) -> None:
        """Find a candidate's `systematic` from its residuals, if theory cannot say."""
        problem, A = self.problem, self.problem.A
        if not (c.exact or c.informed) and c.residual > 3 * problem.plan.tol:
            y = A.from_packed(problem.y, problem.backend)[0]
            if problem.saturated is not None:
                y[A.from_packed(problem.saturated, problem.backend)[0] > 0] = np.nan
            kept = limits.NOISE_MARGIN * max(c.spare, 1) / (max(c.spare, 1) + c.fitted)
            c.systematic = self.detector.systematic_share(y, problem.amplitudes(c.x)[0], kept)
        elif not c.informed:
            c.systematic = 0

    @cached_property
    def detector(self) -> Detector:
        problem, y = self.problem, self.problem.backend.get(self.problem.y[self.row])
        stated, corrected = problem.noise.stated, problem.plan.corrected
        found = Detector.of(y, problem.mean[self.row], stated, corrected=corrected)
        if (most := problem.noise.most) is None or stated is not None:
            return found
        # An offset that is a little out hides a camera's gain, so there may be more noise.
        read = problem.noise.read(self.row)
        return replace(found, shot=max(most[self.row], found.shot), read=read, known=not read)

    @property
    def redundancy(self) -> float:
        return float(self.problem.redundancy[self.row])

    @property
    def is_tall(self) -> bool:
        return bool(self.problem.is_tall[self.row])

    @property
    def has_passes(self) -> bool:
        """Enough for another attempt to be worth starting."""
        return bool(self.problem.budget.left[self.row] >= 20)

    def seen(self, x: Array) -> Array:
        """Its part in the field of view."""
        view, row = self.problem.A.field_of_view, self.problem.backend.get(x)[0]
        return np.asarray(row if view is None else row[view.ravel()])

    def distance(self, a: Array, b: Array) -> float:
        """‖a − b‖ / ‖b‖ over the field of view, up to the operator's symmetries."""
        a, b = self.seen(a), self.seen(b)
        forms = [a, a.conj()] if self.problem.has_conjugates else [a]
        return float(min(relative_error(form, b) for form in forms)) if b.any() else 2**0.5


@dataclass
class Assessment:
    """How a case stands, which tells the search whether to go on."""

    best: Candidate  # The fit that the evidence is about.
    shown: Candidate  # What the user gets: that, or one that it bears out.
    error: float
    excess: float = 0  # The share of the misfit's variance that is no noise.
    systematic: float = 0  # The part of the error that comes of that.
    rival: Candidate | None = None  # One that fits as well, far beyond the error.
    objection: Objection | None = None  # The first that holds.
