"""What the judge is told of a lone pattern's fit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array
from unsquare.data.reasons import Reason
from unsquare.solvers.lone import limits
from unsquare.solvers.lone.error import Fit
from unsquare.solvers.lone.schedule import Values
from unsquare.solvers.verdict.evidence import Evidence, Objection, Tally
from unsquare.solvers.verdict.messages import CENTRED


@dataclass(frozen=True)
class Case:
    fit: Fit
    values: Values
    """What the user has said of x."""
    centre: Array
    """Where the light lies, in pixels from the zero frequency."""
    centering_stated: bool
    noise_stated: bool
    passes: int
    short: bool
    """Whether the passes ran out."""


def evidence_of(case: Case) -> Evidence:
    fit, detector, total = case.fit, case.fit.pattern.detector, case.fit.pattern.y.size
    valid, exact = (int(np.count_nonzero(a)) for a in (fit.pattern.valid, fit.pattern.exact))
    objections = list(_objections(case))
    return Evidence(
        1 if objections else fit.error,
        math.sqrt(max(1 - abs(fit.mean.flat[0]) ** 2 / fit.size, 0)),
        Tally(total, total - valid, valid - exact),
        objections,
        (fit.excess / fit.misfit) ** 2 if fit.misfit else 0,
        case.noise_stated and detector.known and detector.is_evident,
        findings=list(_findings(case)),
    )


def _findings(case: Case) -> Iterator[str]:
    fit = case.fit
    yield (
        f"x is the mean of {len(fit.agreeing)} starts that agree. The error leaves out the place "
        "of the object, and its twin (x turned half round and conjugated), which no pattern shows."
    )
    if fit.excess > limits.FLAWED:
        yield (
            f"That allows for a misfit of {fit.excess:.2g} that is no noise, as a background "
            "or partial coherence would leave."
        )
    if fit.values != case.values:
        kind = "real and not negative" if fit.values == Values.NONNEGATIVE else "real"
        yield f"The pattern is symmetric, so x was taken to be {kind}."
    if np.abs(case.centre).max() > 1 and case.values == Values.COMPLEX:
        yield f"{_where(case).capitalize()}, so x has a ramp of phase."
    if _looks_centred(case):
        yield "x changes sign from point to point, as it would if centered= were wrong."


def _objections(case: Case) -> Iterator[Objection]:
    fit = case.fit
    if _looks_centred(case) and not case.centering_stated:
        yield CENTRED
    if fit.is_point:
        yield Objection(
            Reason.LOW_CONTRAST,
            "the pattern is flat, as that of a single point is. It may be only noise.",
        )
    # A flawed fit does not bear out a guess that x is real, nor a claim that the pattern denies.
    is_denied = case.values != Values.COMPLEX and not fit.pattern.is_symmetric
    guessed = (fit.values != case.values or is_denied) and fit.excess > limits.FLAWED
    refused = fit.is_stagnant or guessed or fit.error > limits.LARGEST_ERROR
    if case.short and refused:
        yield Objection(
            Reason.OUT_OF_PASSES,
            f"the starts had not come together after {case.passes} passes. Raise max_passes.",
        )
    if fit.redundancy < limits.REDUNDANCY:
        beamstop = " Or the beamstop hides too much." if _hides_modes(fit) else ""
        yield Objection(
            Reason.TOO_FEW_MEASUREMENTS,
            f"x fills {fit.support.mean():.0%} of its array, which leaves {fit.redundancy:.2g} "
            f"intensities for each unknown. {_COMPACT}{beamstop}",
        )
    if refused:
        yield _cause(case)


_COMPACT = (
    "The object must be compact and the pattern oversampled, with two pixels or more to a fringe."
)


def _cause(case: Case) -> Objection:
    """The likeliest cause of a fit that is refused."""
    fit, pattern = case.fit, case.fit.pattern
    if case.values != Values.COMPLEX and (_looks_centred(case) or not pattern.is_symmetric):
        where = f", and {_where(case)}" if case.centre.any() else ""
        return Objection(
            Reason.NOT_REAL,
            "x is said to be real, but the pattern is not symmetric about its zero frequency"
            f"{where}. Centre the pattern, or let x be complex.",
        )
    if _hides_modes(fit):
        return Objection(
            Reason.AMBIGUOUS,
            "the beamstop or the gaps hide modes of an object this large, which the other pixels "
            f"hardly show. Use a smaller beamstop, or give a tight Support. {_COMPACT}",
        )
    photons = pattern.light / pattern.quantum if pattern.quantum else math.inf
    if photons < limits.FEW_PHOTONS * fit.support.sum():
        return Objection(
            Reason.TOO_UNCERTAIN,
            f"the noise leaves x open by {fit.error:.2g}. With {photons:.2g} photons or as much "
            "noise, there is too little light, or no object.",
        )
    if fit.excess > limits.FLAWED:
        is_told = pattern.allowed is not None or case.values != Values.COMPLEX
        prior = ", a prior that is wrong" if is_told else ""
        return Objection(
            Reason.NO_FIT,
            f"no compact object explains the pattern (residual {fit.misfit:.2g}). Look for a "
            f"background, bad pixels{prior} or partial coherence. {_COMPACT}",
        )
    return Objection(
        Reason.LOCAL_MINIMUM,
        f"the starts do not agree: they differ by {min(fit.spread, 1):.2g}. They may be stuck in "
        "mixtures of the object and its twin, where a Support, a prior or another seed would help; "
        f"or y has a background, or is noise. {_COMPACT}",
    )


def _hides_modes(fit: Fit) -> bool:
    """A failed fit's support may be far too small, so the pattern is asked as well."""
    gaps, extent = fit.pattern.gaps, fit.pattern.extent
    central = np.count_nonzero(((gaps * extent) ** 2).sum(axis=1) < limits.CENTRAL**2)
    return bool(
        fit.looseness.max() > limits.LOOSE or central * extent.prod() > limits.LOST_SPECKLES
    )


def _looks_centred(case: Case) -> bool:
    return bool(np.all(np.abs(case.centre) > np.array(case.fit.pattern.shape) / 4))


def _where(case: Case) -> str:
    return f"the light lies {tuple(case.centre.tolist())} pixels from the zero frequency"
