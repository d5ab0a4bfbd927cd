"""The one place that decides whether an estimate can be believed, and says so. It takes no pass."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from unsquare.data.reasons import Reason
from unsquare.solvers.verdict import limits
from unsquare.solvers.verdict.evidence import Evidence, Objection

UNRELATED = math.sqrt(2)
"""The relative error of an estimate that has nothing in common with the truth."""
COMPLEX = Objection(
    Reason.NOT_REAL,
    "x seems to be complex, since an imaginary part would fit better. Drop real=True.",
    final=True,
)


@dataclass(frozen=True)
class Verdict:
    """The judgement of one item."""

    evidence: Evidence
    objection: Objection | None
    """The one that its user is told, or None if it has converged."""
    error: float

    @property
    def converged(self) -> bool:
        return self.objection is None

    @property
    def reason(self) -> str | None:
        return None if self.objection is None else self.objection.reason.value

    @property
    def contrast_error(self) -> float:
        return self.error / self.evidence.contrast if self.evidence.contrast > 0 else math.inf

    def message(self, passes: int, outliers: int) -> str:
        """The result's message. Those counts are known only once the item is done with."""
        evidence = self.evidence
        if self.objection is None:
            lines = [f"Converged in {passes} passes, to an estimated error of {self.error:.2g}."]
        else:
            lines = [f"Not recovered: {self.objection.words}"]
        if self.objection is None or self.objection.reason == Reason.NO_BETTER_THAN_BLANK:
            lines += evidence.findings
        return " ".join([*lines, *self._omissions(outliers), *evidence.notes])

    def _omissions(self, outliers: int) -> Iterator[str]:
        tally = self.evidence.tally
        if outliers:
            which = "measurement was" if outliers == 1 else "measurements were"
            yield f"{outliers} {which} left out as hot or dead pixels, cosmic rays or glare."
        if (invalid := tally.missing - outliers) > 0:
            yield f"{invalid} of {tally.total} measurements were left out as not valid."
        if not self.converged and invalid > 0.75 * tally.total:
            yield "A detector's mask is the opposite of valid; the command has --bad-pixels."
        if tally.saturated:
            yield f"{tally.saturated} measurements are saturated, and were used as lower bounds."


def judge(evidence: Evidence) -> Verdict:
    """Converged if there is no objection. A refused estimate's error is one or more."""
    objection, error = next(_objections(evidence), None), evidence.error
    if math.isnan(error) or (objection is not None and not objection.bounded and error < 1):
        error = 1
    return Verdict(evidence, objection, min(error, UNRELATED))


def _objections(evidence: Evidence) -> Iterator[Objection]:
    """The most telling first. That the error is large says least of its cause."""
    if evidence.is_complex:
        yield COMPLEX
    yield from (own for own in evidence.objections if own.reason != Reason.TOO_UNCERTAIN)
    if evidence.noise_is_stated and evidence.systematic > limits.BEYOND_STATED:
        yield Objection(
            Reason.WRONG_MODEL,
            f"{evidence.systematic:.0%} of the misfit is beyond the stated noise. State the true "
            "noise, or leave it out so that the error allows for the misfit.",
        )
    yield from evidence.objections
    # Exact data of a clear sample give a blank, and rightly.
    if evidence.error >= max(evidence.contrast, limits.EXACT_ERROR):
        yield Objection(
            Reason.NO_BETTER_THAN_BLANK,
            f"x is no better than a blank image. Its contrast is {evidence.contrast:.2g} of its "
            f"norm, and its estimated error {evidence.error:.2g}. More light lowers the part of "
            "that which is noise.",
            bounded=True,
        )
