"""From a clear sample to a finished fit, taking on each unknown that held-out pixels support."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from unsquare._arrays import Array
from unsquare.priors import Prior
from unsquare.solvers.benches import changes, error, limits
from unsquare.solvers.benches.bench import Bench, Fit
from unsquare.solvers.benches.descent import descend
from unsquare.solvers.benches.misfit import Misfit
from unsquare.solvers.benches.planes import at_camera, at_sample
from unsquare.solvers.benches.prior import Rounds
from unsquare.solvers.benches.register import registered
from unsquare.solvers.benches.vortices import unwound

# In steps. The metric is renewed after each stage, and changes most at first.
_STAGES = 6, 10, 15, 20, 30
_LONGEST = 400
_FIRST_LOOK = 50
_TRIAL = 110
_MOST_UNWINDINGS = 4
_MOST_REFITS = 3
_EXACT = 20  # A misfit may be so much less than the error that it leaves.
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
    systematic: float = 0
    rim: float = 1
    """Both are those of the `Misfit` with no prior."""
    rival: float = 0
    """How far away another x lies that fits about as well."""
    spread: error.Spread | None = None


def search(bench: Bench, start: Fit, request: Request) -> Evidence:
    steps = Search(bench, request)
    with bench.meter.keeping(0.4 * bench.meter.most * bool(len(bench.held))):
        plain = steps.calibrate(start)
        found = steps.informed(plain)
    # A prior leaves more misfit where x is plain, which would pass for a fault.
    if plain.misfit.held > request.tol**2:
        found.systematic, found.rim = plain.misfit.systematic, plain.misfit.blocks.rim
    found.fit = at_sample(bench, found.fit)
    if found.settled and len(bench.held) and found.misfit.unpredicted < limits.UNPREDICTED:
        bench.meter.report = None  # A refit is no estimate of x.
        found.spread = _measured(found, request)
    return found


def _measured(found: Evidence, request: Request) -> error.Spread:
    bench, spreads = found.misfit.bench, []
    assert bench.near is not None
    # A prior cannot vouch for a phase whose detail is all but unseen.
    prior = request.prior if request.insists or bench.near.spread >= limits.LEAST_SPREAD else None
    request = replace(request, required=frozenset(), prior=prior, insists=True)
    while True:
        before, again = bench.meter.spent, Search(error.shaken(found.misfit), request, _LOOSE)
        kicked = error.kicked(
            bench, replace(found.fit, smoothness=found.fit.smoothness * bool(prior))
        )
        other = again.settle(at_camera(bench, kicked))
        other = again.informed(other) if found.variance else other
        fits = found.fit, kicked, at_sample(bench, other.fit)
        spreads.append(error.spread(*fits, request.view, found.variance))
        mean = error.Spread(*np.mean(spreads, axis=0).tolist())
        # An error far above the misfit lies in a few slow waves, of which one draw says little.
        lopsided = max(limits.LOPSIDED * found.misfit.held, request.tol**2) < mean.squared < 1
        if (
            not lopsided
            or len(spreads) == _MOST_REFITS
            or not bench.meter.allows(1.5 * (bench.meter.spent - before))
        ):
            return mean


class Search:
    def __init__(self, bench: Bench, request: Request, slack: float = 1) -> None:
        self.bench, self.request = bench, request
        unknowns = min(int(np.count_nonzero(request.view)) * (2 - bench.real), bench.count)
        self._least_fall = slack * limits.SETTLED * unknowns
        self._least_gain = math.sqrt(slack) * limits.PRIOR_GAIN

    def calibrate(self, start: Fit) -> Evidence:
        """The least squares of x and the bench."""
        bench, request = self.bench, self.request
        found = self.settle(given := at_camera(bench, start), request.optional, _FIRST_LOOK)
        if len(bench.held) and found.misfit.is_suspect(request.tol):
            allowed = (request.optional | request.required) & {"distance", "positions"}
            if (other := registered(bench, start, found.fit, allowed)) is not None:
                freer = replace(request, required=request.required | allowed)
                found = Search(bench, freer)._tried(found, other)
        if not found.settled:
            found = self.settle(found.fit, request.optional)
        for _ in range(_MOST_UNWINDINGS * bool(len(bench.held) and bench.near and not bench.real)):
            last, fit = found.fit, at_sample(bench, found.fit)
            if found.misfit.held > request.tol**2 and found.misfit.unpredicted < 1:
                x = unwound(fit.x, request.view)
                found = (
                    found
                    if x is None
                    else self._tried(found, replace(fit, x=x, noise=10 * fit.noise))
                )
            if found.fit is last:
                break
            if not found.settled:
                found = replace(self.settle(found.fit, request.optional), rival=found.rival)
        return self._pruned(found, given) if len(bench.held) else found

    def _tried(self, first: Evidence, start: Fit) -> Evidence:
        """The better of that and a fit from another start."""
        if not self.bench.meter.allows(_TRIAL):
            return first
        second = self.settle(at_camera(self.bench, start), self.request.optional, _TRIAL)
        return self._better(first, second)

    def _better(self, first: Evidence, second: Evidence) -> Evidence:
        """Few held pixels lie near a local fault, so unless they are sure the others decide."""
        bench, best, other = self.bench, first, second
        gains = (
            a.misfit.gain_over(b.misfit, surely=True) for a, b in ((second, first), (first, second))
        )
        if next(gains) > 0 or (next(gains) <= 0 and second.fit.noise < first.fit.noise):
            best, other = second, first
        margin = limits.RIVAL * best.misfit.systematic + limits.DECISIVE / bench.count
        if other.fit.noise < (1 + margin) * best.fit.noise:
            own, rival = (at_sample(bench, one.fit) for one in (best, other))
            return replace(best, rival=error.distance(own, rival, self.request.view))
        return best

    def settle(
        self, fit: Fit, optional: frozenset[str] = frozenset(), most: int = _LONGEST
    ) -> Evidence:
        """Descend in stages. After each, take on what promises to help."""
        bench, request, exact = self.bench, self.request, (self.request.tol / _EXACT) ** 2
        for stage, steps in enumerate(itertools.chain(_STAGES, itertools.repeat(_STAGES[-1]))):
            before = fit
            fit, settled = descend(bench, fit, steps, self._least_fall * max(fit.noise, exact))
            if fit.noise < exact:
                return Evidence(fit, True, Misfit(bench, fit))
            settled, before = settled and fit.noise > before.noise / 2, fit
            # A descent that is slow is fitting noise, or what the data leave open.
            slow = not settled and stage > (bench.count > limits.AMPLE * bench.light.size)
            if request.prior and (slow or (stage and fit.smoothness)):
                fit = changes.smoothed(bench, fit)
            fit = changes.freed(bench, fit, request.required, optional, settled=settled)
            settled = settled and fit is before
            if settled or (most := most - steps) <= 0 or not bench.meter.allows(8):
                break
        return Evidence(fit, settled, Misfit(bench, fit))

    def informed(self, plain: Evidence) -> Evidence:
        """With the prior, if that was asked for or predicts the held pixels better."""
        bench, request, first = self.bench, self.request, plain.misfit
        if request.prior is None or not (request.insists or first.held > request.tol**2):
            return plain
        best, levels, fit = plain, [], at_sample(bench, plain.fit)
        for misfit, variance in Rounds(fit, first, request.view).run(request.prior, request.unit):
            levels.append(misfit.held)
            if misfit.held == min(levels):
                best = replace(plain, fit=misfit.fit, misfit=misfit, variance=variance)
            waited = 1 + len(levels) // 4
            earlier = min(levels[:-waited], default=np.inf)
            ended = (
                min(levels) > (1 - self._least_gain * waited) * earlier
                or min(levels) < request.tol**2
            )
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
            plainer = descend(bench, plainer, _STAGES[0], self._least_fall * plainer.noise)[0]
            if plainer.noise > limits.LOST * found.fit.noise + self.request.tol**2:
                continue
            other = self.settle(plainer, most=_TRIAL)
            if found.misfit.gain_over(other.misfit, surely=True) <= 0:
                found = replace(other, rival=found.rival)
        return found
