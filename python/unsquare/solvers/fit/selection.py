"""Which unknowns the data support. One pass scores them all, so no two fits need race."""

from collections.abc import Callable
from typing import Any

from unsquare.solvers.fit import limits
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.findings import Request
from unsquare.solvers.fit.held_out import Misfit
from unsquare.solvers.fit.state import Fit
from unsquare.solvers.fit.unknown import Promise, Unknown


def with_first_unknowns(experiment: Experiment, fit: Fit, request: Request) -> Fit:
    early = (it for it in experiment.unknowns if it.is_free_at_first)
    return fit.freeing(*(it.name for it in early if it.option in request.allowed))


def reviewed(experiment: Experiment, fit: Fit, request: Request, fall: float | None) -> Fit:
    """The fit with what is required free, and whatever promises more than noise would.

    ``fall`` is what a descent that has not settled is gaining anyway, which any freedom would seem
    to promise. If nothing changes, it is the very same object.
    """
    allowed = (it for it in experiment.unknowns if request.allows(it))
    pending = [it for it in allowed if it.review(fit) and (fall is None or not it.waits)]
    if not pending or not experiment.budget.allows(2):
        return fit
    evaluate = experiment.evaluator(fit.freeing(*(it.name for it in pending)))
    loss, slopes = evaluate(fit, {name for it in pending for name in it.review(fit)})
    certain = {it.name for it in pending if it.name in request.required | fit.free}
    promises = {}
    for unknown in (it for it in pending if it.name not in certain):
        promise = unknown.promise(experiment, fit, slopes)
        least = unknown.least_gain * loss if fall is None else max(unknown.early_gain * loss, fall)
        if promise.gain > max(by_chance(promise, fit), least):
            promises[unknown] = promise
    misfit = Misfit(experiment, fit)
    leading = _leading(promises, fit, lambda: limits.WORTH * misfit.systematic * loss)
    for unknown in pending:
        if unknown.name in certain or unknown in leading:
            fit = unknown.freed(experiment, fit, slopes)
    return fit


def by_chance(promise: Promise, fit: Fit) -> float:
    """The most that it could gain if the misfit were all noise."""
    return limits.CHANCE * (promise.count + 5 * promise.fluke) * fit.noise


def _leading(
    promises: dict[Unknown[Any], Promise], fit: Fit, worth: Callable[[], float]
) -> list[Unknown[Any]]:
    """One large fault makes everything promise something, and above all the unknowns that wait.

    So of those only the plainest is taken, and only if it gains what ``worth`` gives.
    """
    gains = {it: promise.gain - by_chance(promise, fit) for it, promise in promises.items()}

    def best(unknowns: list[Unknown[Any]]) -> list[Unknown[Any]]:
        return [it for it in unknowns if gains[it] > max(gains[other] for other in unknowns) / 2]

    waiting = best([it for it in gains if it.waits and gains[it] > it.cost * worth()])
    plainest = sorted(waiting, key=lambda it: promises[it].count)[:1]
    return best([*(it for it in gains if not it.waits), *plainest])
