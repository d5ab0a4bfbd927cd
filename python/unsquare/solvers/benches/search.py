"""From a clear sample to a finished fit, taking on each unknown that held-out pixels support."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from unsquare._arrays import Array
from unsquare.priors import Prior
from unsquare.solvers.benches import changes, error, limits
from unsquare.solvers.benches.bench import Bench, Fit
from unsquare.solvers.benches.descent import descend
from unsquare.solvers.benches.misfit import Misfit
from unsquare.solvers.benches.planes import at_camera, at_sample
from unsquare.solvers.benches.prior import rounds
from unsquare.solvers.benches.register import registered
from unsquare.solvers.benches.vortices import unwound

# In steps. The metric is renewed after each stage, and changes most at first.
_STAGES = 6, 10, 15, 20, 30
_LONGEST = 600
_TRIAL = 120
_MOST_UNWINDINGS = 4
_LOOSE = 10  # How much less settled a refit may be.


@dataclass(frozen=True)
class Request:
    optional: frozenset[str]
    required: frozenset[str]
    prior: Prior | None
    insists: bool
    """Whether the prior was asked for, and so is used even if held pixels do not gain by it."""
    tol: float
    view: Array
    unit: float
    """What takes x to the user's units."""


@dataclass
class Evidence:
    """What the search gathers, and the judge reads."""

    fit: Fit
    settled: bool
    misfit: Misfit
    variance: float = 0
    """What the prior leaves open of each point, if it is used."""
    contradicted: bool = False
    """Whether the held pixels are predicted much better without the prior."""
    rival: float = 0
    """How far away another x lies that fits about as well."""
    spread: error.Spread | None = None


def search(bench: Bench, start: Fit, request: Request) -> Evidence:
    steps = Search(bench, request)
    with bench.meter.keeping(0.4 * bench.meter.most * bool(len(bench.held))):
        found = steps.informed(steps.calibrate(start))
    found.fit = at_sample(bench, found.fit)
    if found.settled and len(bench.held) and found.misfit.unpredicted < limits.UNPREDICTED:
        shaken, kicked = error.shaken(bench, found.misfit), error.kicked(bench, found.fit)
        again = Search(shaken, replace(request, required=frozenset(), insists=True), _LOOSE)
        other = again.settle(at_camera(bench, kicked))
        other = again.informed(other) if found.variance else other
        fits = found.fit, kicked, at_sample(bench, other.fit)
        found.spread = error.spread(*fits, request.view, found.variance)
    return found


class Search:
    def __init__(self, bench: Bench, request: Request, slack: float = 1) -> None:
        self.bench, self.request = bench, request
        unknowns = min(int(np.count_nonzero(request.view)) * (2 - bench.real), bench.count)
        self._least_fall = slack * limits.SETTLED * unknowns

    def calibrate(self, start: Fit) -> Evidence:
        """The least squares of x and the bench."""
        bench, request = self.bench, self.request
        found = self.settle(given := at_camera(bench, start), request.optional)
        if not len(bench.held):
            return found
        for other in self._other_starts(start, lambda: found):
            other = self.settle(at_camera(bench, other), request.optional, _TRIAL)
            found = self._better(found, other)
        if not found.settled:
            found = replace(self.settle(found.fit, request.optional), rival=found.rival)
        return self._pruned(found, given)

    def _other_starts(self, start: Fit, best) -> Iterator[Fit]:
        """For as long as the best fit may be only a local minimum."""
        bench, request, misfit = self.bench, self.request, best().misfit
        if misfit.held < request.tol**2:
            return
        if misfit.systematic > limits.SLIGHT or misfit.unpredicted:
            if (other := registered(bench, start, request.optional | request.required)) is not None:
                yield other
        for _ in range(_MOST_UNWINDINGS * (bench.near is not None and not bench.real)):
            last, fit = best(), at_sample(bench, best().fit)
            if not bench.meter.allows(_TRIAL) or (x := unwound(fit.x, request.view)) is None:
                return
            yield replace(fit, x=x, noise=10 * fit.noise)
            if best().fit is last.fit:
                return

    def _better(self, first: Evidence, second: Evidence) -> Evidence:
        """Few held pixels lie near a local fault, so the fitted ones decide unless those are sure."""
        bench, best, other = self.bench, first, second
        gains = (
            a.misfit.gain_over(b.misfit, surely=True) for a, b in ((second, first), (first, second))
        )
        if next(gains) > 0 or (next(gains) <= 0 and second.fit.noise < first.fit.noise):
            best, other = second, first
        margin = limits.RIVAL * best.misfit.systematic + limits.DECISIVE / bench.count
        if other.fit.noise < (1 + margin) * best.fit.noise:
            fits = (at_sample(bench, one.fit) for one in (best, other))
            return replace(best, rival=error.distance(*fits, self.request.view))
        return best

    def settle(
        self, fit: Fit, optional: frozenset[str] = frozenset(), most: int = _LONGEST // 2
    ) -> Evidence:
        """Descend in stages. After each, take on what promises to help."""
        bench, request, exact = self.bench, self.request, self.request.tol**2 / 16
        for stage, steps in enumerate(itertools.chain(_STAGES, itertools.repeat(_STAGES[-1]))):
            before = fit
            fit, settled = descend(bench, fit, steps, self._least_fall * max(fit.noise, exact))
            if fit.noise < exact:
                return Evidence(fit, True, Misfit(bench, fit))
            settled, before = settled and fit.noise > before.noise / 2, fit
            # A descent that is slow is fitting noise, or what the data leave open.
            if (
                stage
                and request.prior
                and (fit.smoothness or (not settled and self._is_slow(stage, fit)))
            ):
                fit = changes.smoothed(bench, fit)
            fit = changes.freed(bench, fit, request.required, optional, settled=settled)
            settled = settled and fit is before
            if settled or (most := most - steps) <= 0 or not bench.meter.allows(8):
                break
        return Evidence(fit, settled, Misfit(bench, fit))

    def _is_slow(self, stage, fit):
        return stage > 1 or self.bench.count < 3.5 * self.bench.light.size

    def informed(self, plain: Evidence) -> Evidence:
        """With the prior, if that was asked for or predicts the held pixels better."""
        bench, request, first = self.bench, self.request, plain.misfit
        if request.prior is None or not (request.insists or first.held > request.tol**2):
            return plain
        best, levels, fit = plain, [], at_sample(bench, plain.fit)
        for misfit, variance in rounds(first, fit, request.prior, request.view, request.unit):
            levels.append(misfit.held)
            if misfit.held == min(levels):
                best = replace(plain, fit=misfit.fit, misfit=misfit, variance=variance)
            waited = 1 + len(levels) // 4
            earlier = min(levels[:-waited], default=np.inf)
            ended = min(levels) > (1 - limits.PRIOR_GAIN) * earlier or min(levels) < request.tol**2
            if ended or not bench.meter.allows(8):
                break
        gain = best.misfit.gain_over(first)
        if gain <= 0 and not request.insists:
            return plain
        return replace(best, settled=ended, contradicted=request.prior.confining and gain < -1)

    def _pruned(self, found: Evidence, given: Fit) -> Evidence:
        """What was stated stands, unless refining it predicts the held pixels better."""
        bench = self.bench
        for name in sorted(found.fit.learned - self.request.required):
            plainer = changes.without(bench, found.fit, name, given.table)
            plainer = descend(bench, plainer, _STAGES[0], 0)[0]
            if plainer.noise > limits.LOST * found.fit.noise + self.request.tol**2:
                continue
            other = self.settle(plainer, most=_TRIAL)
            if found.misfit.gain_over(other.misfit, surely=True) <= 0:
                found = replace(other, rival=found.rival)
        return found
