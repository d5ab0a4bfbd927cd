"""Which unknowns the data support. One pass scores them all, so no two fits need race."""

from unsquare.solvers.fit import limits
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.findings import Request
from unsquare.solvers.fit.state import Fit


def with_first_unknowns(experiment: Experiment, fit: Fit, request: Request) -> Fit:
    early = (it for it in experiment.unknowns if it.is_free_at_first)
    return fit.freeing(*(it.name for it in early if it.option in request.allowed))


def reviewed(experiment: Experiment, fit: Fit, request: Request, fall: float | None) -> Fit:
    """The fit with what is required free, and whatever promises more than noise would.

    ``fall`` is what a descent that has not settled is gaining anyway, which any freedom would seem
    to promise. If nothing changes, it is the very same object.
    """
    allowed = (it for it in experiment.unknowns if it.option in request.allowed)
    pending = [it for it in allowed if it.review(fit) and (fall is None or not it.waits)]
    if not pending or not experiment.budget.allows(2):
        return fit
    evaluate = experiment.evaluator(fit.freeing(*(it.name for it in pending)))
    loss, slopes = evaluate(fit, {name for it in pending for name in it.review(fit)})
    certain = {it.name for it in pending if it.name in request.required | fit.free}
    least, gains = 0 if fall is None else max(limits.EARLY_GAIN * loss, fall), {}
    for unknown in (it for it in pending if it.name not in certain):
        promise = unknown.promise(experiment, fit, slopes)
        if promise.gain > max(limits.CHANCE * (promise.count + 5) * fit.noise, least):
            gains[unknown.name] = promise.gain
    # One large fault makes everything promise something.
    leading = {name for name, gain in gains.items() if gain > max(gains.values()) / 2}
    for unknown in pending:
        if unknown.name in certain | leading:
            fit = unknown.freed(experiment, fit, slopes)
    return fit
