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
from unsquare.solvers.benches.hot_pixels import screened, without_spikes
from unsquare.solvers.benches.misfit import Misfit
from unsquare.solvers.benches.planes import at_camera, at_sample
from unsquare.solvers.benches.prior import Rounds
from unsquare.solvers.benches.register import registered
from unsquare.solvers.benches.vortices import unwound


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
    with bench.meter.keeping(limits.KEPT_BACK * bench.meter.most if len(bench.held) else 0):
        plain = steps.calibrate(start)
        found = steps.informed(plain)
    # A prior leaves more misfit where x is plain, which would pass for a fault.
    if plain.misfit.held > request.tol**2:
        found.systematic, found.rim = plain.misfit.systematic, plain.misfit.blocks.rim
    bench, found.fit = found.misfit.bench, at_sample(bench, found.fit)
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
        before, again = bench.meter.spent, Search(error.shaken(found.misfit), request, limits.LOOSE)
        kicked = error.kicked(
            bench, replace(found.fit, smoothness=found.fit.smoothness if prior else 0)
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
            or len(spreads) == limits.MOST_TRIES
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
        found = self._first_look(start)
        judged = len(self.bench.held) > 0
        if judged and found.misfit.is_suspect(self.request.tol):
            found = self._registered(found, start)
        found = self._finished(found)
        if judged and self.bench.near is not None and not self.bench.real:
            found = self._unwound(found)
        return self._pruned(found, start) if judged else found

    def _first_look(self, start: Fit) -> Evidence:
        """It begins again without any hot pixels, and the search goes on without them."""
        measured, given, optional = self.bench, at_camera(self.bench, start), self.request.optional
        if measured.near is None or not measured.meter.allows(3 * limits.TRIAL):
            return self.settle(given, optional, limits.FIRST_LOOK)
        self.bench = without_spikes(measured)
        found = self.settle(given, optional, limits.FIRST_LOOK)
        for _ in range(limits.MOST_TRIES):
            affordable = measured.meter.allows(2 * limits.TRIAL)
            if not affordable or (cleaner := screened(measured, found.misfit)) is None:
                break
            self.bench = cleaner
            found = self.settle(given, optional, limits.FIRST_LOOK)
        return found

    def _registered(self, found: Evidence, start: Fit) -> Evidence:
        request = self.request
        allowed = (request.optional | request.required) & {"distance", "positions"}
        bench = self.bench
        if (other := registered(bench, start, found.fit, allowed | {"positions"})) is None:
            return found
        if "positions" not in allowed:  # Then only a tilt of the beam can have moved them.
            other = changes.without(
                bench, changes.untilted(bench, other, start), "positions", start.table
            )
        return Search(self.bench, replace(request, required=request.required | allowed))._tried(
            found, other
        )

    def _finished(self, found: Evidence) -> Evidence:
        """What is still moving after the longest descent shows in the error."""
        if found.settled:
            return found
        longer = self.settle(found.fit, self.request.optional)
        return replace(
            longer,
            rival=found.rival,
            settled=longer.settled or self.bench.meter.allows(limits.TRIAL),
        )

    def _unwound(self, found: Evidence) -> Evidence:
        for _ in range(limits.MOST_TRIES):
            last, fit = found.fit, at_sample(self.bench, found.fit)
            hopeful = found.misfit.held > self.request.tol**2 and found.misfit.unpredicted < 1
            if hopeful and (x := unwound(fit.x, self.request.view)) is not None:
                found = self._tried(found, replace(fit, x=x, noise=10 * fit.noise))
            if found.fit is last:
                break
            found = self._finished(found)
        return found

    def _tried(self, first: Evidence, start: Fit) -> Evidence:
        """The better of that and a fit from another start."""
        bench = self.bench
        if not bench.meter.allows(limits.TRIAL):
            return first
        second = self.settle(at_camera(bench, start), self.request.optional, limits.TRIAL)
        # Few held pixels lie near a local fault, so unless they are sure the others decide.
        lower = second.fit.noise < first.fit.noise and not first.misfit.surely_beats(second.misfit)
        best, other = (
            (second, first)
            if lower or second.misfit.surely_beats(first.misfit)
            else (first, second)
        )
        margin = limits.RIVAL * best.misfit.systematic + limits.DECISIVE / bench.count
        if other.fit.noise < (1 + margin) * best.fit.noise:
            own, rival = (at_sample(bench, one.fit) for one in (best, other))
            return replace(best, rival=error.distance(own, rival, self.request.view))
        return best

    def settle(
        self, fit: Fit, optional: frozenset[str] = frozenset(), most: int = limits.LONGEST
    ) -> Evidence:
        """Descend in stages. After each, take on what promises to help."""
        bench, request, exact = self.bench, self.request, (self.request.tol / limits.EXACT) ** 2
        ample = bench.count > limits.AMPLE * bench.light.size
        for stage, steps in enumerate(
            itertools.chain(limits.STAGES, itertools.repeat(limits.STAGES[-1]))
        ):
            before = fit
            fit, settled = descend(bench, fit, steps, self._least_fall * max(fit.noise, exact))
            if fit.noise < exact:
                return Evidence(fit, True, Misfit(bench, fit))
            settled, before = settled and fit.noise > before.noise / 2, fit
            # A descent that is slow is fitting noise, or what the data leave open.
            slow = not settled and stage >= (2 if ample else 1)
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

    def _pruned(self, found: Evidence, start: Fit) -> Evidence:
        """What was stated stands, unless refining it predicts the held pixels better."""
        bench, given = self.bench, at_camera(self.bench, start).table
        for name in sorted(found.fit.learned - self.request.required):
            fit = found.fit
            if name == "positions":
                fit = at_camera(bench, changes.untilted(bench, at_sample(bench, fit), start))
            least = self._least_fall * fit.noise
            plainer = descend(
                bench, changes.without(bench, fit, name, given), limits.STAGES[0], least
            )[0]
            if plainer.noise > limits.LOST * fit.noise + self.request.tol**2:
                continue
            other = self.settle(plainer, most=limits.TRIAL)
            if not found.misfit.surely_beats(other.misfit):
                found = replace(other, rival=found.rival, settled=found.settled)
        return found
