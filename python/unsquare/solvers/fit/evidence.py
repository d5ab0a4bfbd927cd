"""What the judge is told of a joint fit. It takes no pass."""

import math
from collections.abc import Iterator

from unsquare.data.reasons import Reason
from unsquare.solvers.fit import limits
from unsquare.solvers.fit.findings import Findings
from unsquare.solvers.fit.gauge import gauge_of
from unsquare.solvers.fit.state import Fit
from unsquare.solvers.fit.unknown import Gauge
from unsquare.solvers.verdict.evidence import Evidence, Objection, own_contrast

_LEFT_OUT = {
    Gauge.SHIFT: "the origin",
    Gauge.RAMP: "a ramp of phase",
    Gauge.TREND: "a steady trend in the modulus",
    Gauge.FACTOR: "a factor",
}


def evidence_of(found: Findings, stated: Fit, *, noise_is_stated: bool) -> Evidence:
    experiment, error, findings = found.experiment, 1.0, []
    if found.spread is not None:
        blind, words = experiment.blind_spot(found.fit)
        open_parts = [blind, *(convention.error for convention in found.conventions)]
        error = max(
            math.hypot(_rehearsed_error(found, found.spread.squared), *open_parts), found.rival
        )
        findings = [*_findings(found, stated), *([words] if blind > error / 2 else [])]
    detector, x = experiment.detector, experiment.image(found.fit)[experiment.view(found.fit)]
    noise = 0 if found.variance or found.spread is None else math.sqrt(found.spread.squared)
    return Evidence(
        error,
        own_contrast(x, noise),
        experiment.tally,
        list(_objections(found, error)),
        found.systematic if found.spread is not None else 0,
        noise_is_stated and detector.known and detector.is_evident,
        found.is_complex,
        findings,
        list(experiment.notes(found)),
    )


def refinements(found: Findings, stated: Fit) -> Iterator[str]:
    """A sentence that names what has been learned of the instrument, if anything has."""
    experiment, fit = found.experiment, found.fit
    free = (it for it in experiment.unknowns if it.name in fit.free)
    if words := [text for it in free if (text := it.words(experiment, fit, stated))]:
        yield f"Refined {', '.join(words)}."


def _rehearsed_error(found: Findings, squared: float) -> float:
    """A rehearsal shows what a misfit does to x, but not what x has taken up of a wrong model."""
    experiment, share = found.experiment, found.systematic
    wrong = share * min(max(share / limits.SLIGHT - 1, 0), 1)
    widened = squared * (1 + experiment.misfit_gain(found.fit) * wrong)
    return limits.WIDENING * experiment.scarcity(found.fit) * math.sqrt(widened)


def _findings(found: Findings, stated: Fit) -> Iterator[str]:
    if found.is_suspect:
        yield f"That allows for {found.systematic:.0%} of the misfit that is no noise."
    yield from refinements(found, stated)
    gauge = gauge_of(found.experiment, found.fit)
    if left_out := [words for kind, words in _LEFT_OUT.items() if kind in gauge]:
        yield f"The error leaves out what no data show: {', '.join(left_out)}."
    yield from (convention.words for convention in found.conventions if convention.words)


def _objections(found: Findings, error: float) -> Iterator[Objection]:
    experiment = found.experiment
    if found.contradicted:
        words = "the data contradict the prior: they fit much better without it."
        yield Objection(Reason.PRIOR_CONTRADICTED, words)
    yield from experiment.objections(found)
    if not experiment.watched.held.size:
        words = "no data could be held out to judge the fit. Raise max_passes, or take more."
        yield Objection(Reason.OUT_OF_PASSES, words)
    elif not found.predicts and (found.settled or experiment.budget.allows(limits.TRIAL)):
        words = "the fit does not predict data that it has not seen, so "
        yield Objection(Reason.NO_FIT, words + experiment.mismatch(found.fit))
    if found.spread is None:
        words = "the passes ran out before the fit had settled and been measured. Raise max_passes."
        yield Objection(Reason.OUT_OF_PASSES, words)
        return
    if not found.beats_blank:
        yield Objection(
            Reason.NO_BETTER_THAN_BLANK,
            "x predicts data that it has not seen hardly better than a blank image does. If there "
            "is a sample in the beam, use more light.",
        )
    if found.spread.kept > 1 or found.rival > limits.LARGEST_ERROR / 2:
        yield Objection(Reason.AMBIGUOUS, f"the data leave the phase open. {experiment.advice}")
    if found.misfit.unpredicted > limits.DOUBTFUL and error > limits.LARGEST_DOUBTFUL_ERROR:
        yield Objection(
            Reason.WRONG_MODEL,
            f"the misfit is far beyond the noise, and leaves x open by {error:.2g}. "
            f"Perhaps {experiment.A.mismatch_words}.",
        )
    if not error <= limits.LARGEST_ERROR:
        cause = "More light would help."
        if found.is_suspect:
            cause = "Much of the misfit is no noise, so check the model."
        words = f"the data leave x open by {error:.2g}. {cause} {experiment.advice}"
        yield Objection(Reason.TOO_UNCERTAIN, words)
