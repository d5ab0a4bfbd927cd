"""From a first probe to a finished fit, taking on each unknown that the held-out frames support."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from unsquare._arrays import Array
from unsquare.operators.windows import intensity
from unsquare.solvers.refine import error, gauge, limits
from unsquare.solvers.refine.descent import descend
from unsquare.solvers.refine.held_out import OWN, Misfit, Split, neighbours
from unsquare.solvers.refine.scan import LOSS, Fit, Scan, middle_of
from unsquare.solvers.refine.trials import Axes, Trial, Trials, likeness

_SWEEPS = 4
_STAGE = 20
_OWN_FIELDS = ("positions", "places"), ("exposure", "exposure")


@dataclass(frozen=True)
class Request:
    optional: frozenset[str]
    """Learned if the held frames support it. A pupil is "probe" here."""
    required: frozenset[str]
    smooth: bool
    tol: float


@dataclass
class Evidence:
    """What the search gathers, and the judge reads."""

    fit: Fit
    view: Array
    overlap: float
    residual: float = math.nan
    unpredicted: float | None = None
    systematic: float = 0
    settled: bool = False
    other_axes: list[Axes] = field(default_factory=list)
    """Readings of the positions that fit better, and that the data cannot tell apart."""
    twin: bool = False
    """The probe has turned into the twin of the given one."""
    grid_error: float = 0
    spread: error.Spread | None = None


class Search:
    def __init__(
        self,
        scan: Scan,
        start: Fit,
        request: Request,
        now: Fit | None = None,
        share: float = limits.HELD_SHARE,
    ) -> None:
        self.scan, self.request, self.start = scan, request, start
        self.allowed = request.optional | request.required
        self.split = Split(scan, scan.used, scan.used[:0])
        if scan.meter.allows(limits.LEAST_PASSES) and len(scan.used) >= 4:
            self.split = Split.of(scan, now or start, scan.used, share)

    def run(self) -> Evidence:
        scan, split = self.scan, self.split
        fit = self.opening(self.start)
        overlap = float(np.median(neighbours(scan, self.start, scan.used)))
        found = Evidence(fit, gauge.view_of(scan, fit, scan.used), overlap)
        if not len(split.held):
            fit = self.settle(fit, scan.used, scan.meter.most)[0]
        else:
            if split.unpredicted(fit) > limits.DOUBTFUL:
                fit = self.read_otherwise(fit, found)
            if not found.other_axes:
                fit = self.choose(fit)
            found.unpredicted = split.unpredicted(fit)
            if found.unpredicted < limits.UNPREDICTED and not found.other_axes:
                fit = self.finish(fit, found)
        found.view = gauge.view_of(scan, fit, scan.used)
        found.fit = gauge.levelled(scan, fit, found.view)
        if scan.is_far and "probe" in fit.learned:
            given, refined = self.start.modes[0], gauge.orthogonal(fit.modes)[0]
            twin = likeness(given[::-1, ::-1].conj(), refined)
            found.twin = twin > max(0.5, likeness(given, refined) + 0.1)
        if found.settled and scan.meter.allows(error.PASSES):
            found.spread = error.measure(scan, found.fit, found.view)
        found.residual = scan.residual(replace(found.fit, exact=True), scan.used)
        return found

    def opening(self, start: Fit) -> Fit:
        """Sweeps, and a few whole steps with what is plainly needed."""
        scan, split = self.scan, self.split
        fit = start.learning(*self.allowed & {"probe"})
        fit = scan.sweep(fit, split.fitted, _SWEEPS)
        if scan.is_spectral:
            fit = descend(scan, fit, split.fitted, _STAGE, 0)[0]
        fit = self.with_noise(fit.learning(*self.request.required & OWN))
        if "background" in self.request.required:
            fit = self.with_background(fit)
        fit = self.with_own(fit, limits.EARLY_GAIN) if len(split.held) else fit
        return self.with_noise(split.placed(descend(scan, fit, split.fitted, 12, 0)[0]))

    def read_otherwise(self, fit: Fit, found: Evidence) -> Fit:
        """Try the other readings of the axes, and probes that owe nothing to the given one."""
        scan, free = self.scan, "probe" in self.allowed
        trials, modes = Trials(scan, self.start.exposure), gauge.orthogonal(self.start.modes)[:1]
        given = [trials.run(modes, axes, refine=free) for axes in Axes.every()]
        guessed: list[Trial] = []
        if free and not scan.is_spectral:
            # In the far field, a twin probe reads the opposite axes just as well.
            distinct = (axes for axes in Axes.every() if axes.signs[0] > 0 or not scan.is_far)
            guessed = [trials.guess(axes) for axes in distinct]
        chance = trials.split.chance()

        def beats(a: Trial, b: Trial) -> bool:
            gains = b.misfits - a.misfits
            sure = gains.mean() > 3 * gains.std() / math.sqrt(len(gains))
            return bool(sure and gains.sum() > 0.2 * (chance.sum() - a.misfit) > 0)

        own = min(given[0], *guessed[:1], given[0], key=lambda trial: trial.misfit)
        best = min(given + guessed, key=lambda trial: trial.misfit)
        if (
            beats(best, own)
            and best.axes != Axes()
            and not (scan.is_spectral and best.axes == Axes().opposite)
        ):
            both = [t for t in given if t.axes in (best.axes, best.axes.opposite)]
            likely = [t.axes for t in both if not any(beats(other, t) for other in both)]
            found.other_axes = likely if scan.is_far or scan.is_spectral else [best.axes]
        elif own is not given[0] and beats(own, given[0]):
            start = replace(
                self.start, modes=own.modes * _norm(self.start.modes) / _norm(own.modes)
            )
            again = self.opening(start)
            return again if self.split.gain(fit, again) > 0 else fit
        return fit

    def choose(self, fit: Fit) -> Fit:
        """Each change is kept if the held frames are the better predicted for it."""
        scan, split = self.scan, self.split
        noisy = self.scan.detector.is_evident or fit.noise > 1e-4
        fit = self.resettled(self.smoothed(replace(fit, poisson=noisy), 1))
        for _ in range(2):
            if (freer := self.with_own(fit, limits.GAIN)).learned != fit.learned:
                fit = self.resettled(freer)
        if split.unpredicted(fit) >= 1:
            return fit
        fit = self.recentred(fit)
        # A part of a large scan tells as much of the instrument as the whole would.
        wanted = max(
            limits.TELLING_FRAMES, limits.TELLING_VALUES // math.prod(scan.A.pattern_shape)
        )
        if scan.is_spectral or len(scan.used) < 1.5 * wanted:
            return self.try_changes(fit)
        part, rows = middle_of(scan, fit, wanted)
        start = replace(self.start, places=self.start.places + part.places - fit.places)
        inner = Search(replace(scan, used=rows), start, self.request, part, limits.HELD_SHARE * 1.5)
        part = inner.try_changes(inner.split.placed(inner.settle(part, inner.split.fitted, 10)[0]))
        own = {
            name: getattr(fit if kind in part.learned else self.start, name)
            for kind, name in _OWN_FIELDS
        }
        fit = replace(part, canvas=fit.canvas * (_norm(fit.modes) / _norm(part.modes)), **own)
        return split.placed(self.settle(fit, split.fitted, 10)[0])

    def try_changes(self, fit: Fit) -> Fit:
        split = self.split
        for changes in (
            self.backgrounds,
            self.more_modes,
            self.plainer,
            self.smoothings,
            self.losses,
        ):
            tries = changes(fit)
            while self.scan.meter.allows(2 * error.PASSES) and (tried := next(tries, None)):
                change, least = tried
                # Both go on as long, or the change would be credited with the steps.
                fit, changed = (
                    split.placed(self.settle(one, split.fitted, 15, 3)[0]) for one in (fit, change)
                )
                # A simpler fit needs only not to be surely worse.
                if (split.gain(fit, changed) if least >= 0 else -split.gain(changed, fit)) > least:
                    grown = len(changed.modes) > len(fit.modes)
                    fit = self.pruned(changed) if grown else changed
                    tries = changes(fit) if len(fit.modes) == len(changed.modes) else iter(())
        return fit

    def finish(self, fit: Fit, found: Evidence) -> Fit:
        scan = self.scan
        view = gauge.view_of(scan, fit, scan.used)
        fit, found.grid_error = gauge.without_grid(scan, fit, scan.used, view)
        fit = gauge.levelled(scan, fit, view)
        most = scan.meter.most - scan.meter.spent - error.PASSES - 5
        fit, found.settled = self.settle(self.with_noise(fit), scan.used, min(most, 300))
        found.settled |= most > 300
        if found.grid_error:
            fit = gauge.without_grid(scan, fit, scan.used, view)[0]
        found.systematic = Misfit.of(scan, fit, scan.used).systematic(1.1)
        return fit

    def settle(self, fit: Fit, rows: Array, most: float, slack: float = 1) -> tuple[Fit, bool]:
        """Descend in stages, each with the light and the shifts of the last."""
        scan, settled = self.scan, False
        view = gauge.view_of(scan, fit, rows)
        while most > 0 and not settled and scan.meter.allows(4):
            # The error of a shift by quarters would show beside so little noise.
            before = replace(fit, exact=fit.exact or fit.noise < 1e-3)
            taken = np.count_nonzero(view) * max(fit.noise, 4 * self.request.tol**2) / 2
            fit, settled = descend(
                scan, before, rows, int(min(most, _STAGE)), slack * limits.SETTLED * taken
            )
            if (most := most - _STAGE) <= 0:
                break
            if (noise := self.with_noise(fit).noise) < fit.noise / 1.3:
                fit, settled = replace(fit, noise=noise), False
            elif not settled:
                # What is left to gain may lie where x hardly changes: at the rim, or in weak modes.
                least_error = taken / np.sum((scan.frames.levels * scan.frames.counts)[rows])
                moved = np.sum(np.abs(gauge.difference(scan, fit, before, view)) ** 2)
                settled = moved < slack * limits.STILL**2 * least_error
        return fit, settled

    def resettled(self, fit: Fit) -> Fit:
        return self.with_noise(self.split.placed(self.settle(fit, self.split.fitted, 60, 3)[0]))

    def with_noise(self, fit: Fit) -> Fit:
        gain = Misfit.of(self.scan, fit, self.split.fitted).gain
        return replace(fit, noise=float(max(gain, self.scan.detector.shot, 1e-12)))

    def with_own(self, fit: Fit, least: float) -> Fit:
        """Learn positions or exposures if a held frame gains far more than noise from its own."""
        scan, split = self.scan, self.split
        telling = np.nansum(np.minimum(1, scan.frames.pattern / fit.noise))
        for name in sorted(self.request.optional & OWN - fit.learned, reverse=True):
            freed = split.placed(fit, frozenset([name]))
            if split.gain(fit, freed) > max(least, (6 if name == "positions" else 3) / telling):
                fit = freed.learning(name)
        # Only a true shift has a true slope, unless the far field forgives it.
        return replace(fit, exact=fit.exact or ("positions" in fit.learned and not scan.is_far))

    def with_background(self, fit: Fit) -> Fit:
        return replace(fit, background=max(self.darkest / 2, 1e-6)).learning("background")

    @property
    def darkest(self) -> float:
        frames = self.scan.frames
        return float(min(np.nanquantile(frames.pattern, 0.1), frames.levels[self.scan.used].min()))

    def smoothed(self, fit: Fit, times: float) -> Fit:
        scan, (factor, power) = self.scan, limits.SMOOTHNESS
        points = int(np.count_nonzero(gauge.view_of(scan, fit, scan.used)))
        photons = float(np.sum(scan.frames.counts)) / fit.noise / points
        return replace(
            fit, smoothness=self.request.smooth * times * factor * min(photons, 1e6) ** power
        )

    def recentred(self, fit: Fit) -> Fit:
        """Move the probe in its window, if its tails fit better there. A descent hardly does."""
        scan, rows = self.scan, self.split.fitted
        few = rows[:: -(-len(rows) // 48)]

        def loss(at: Fit, chosen: Array) -> float:
            return float(scan.sums(at, chosen)[:, LOSS].sum())

        for _ in range(3 * (scan.is_far and "probe" in fit.learned and scan.meter.allows(200))):
            here, shift = loss(fit, few), np.zeros(2)
            for axis, step in enumerate(np.eye(2)):
                ahead, behind = (
                    loss(gauge.moved(fit, sign * step), few) - here for sign in (1, -1)
                )
                if abs(ahead - behind) > max(0.3 * (ahead + behind), limits.GAIN * here):
                    shift[axis] = np.sign(behind - ahead)
            if not shift.any():
                break
            tries = [descend(scan, gauge.moved(fit, t * shift), rows, 10, 0)[0] for t in (0.5, 1)]
            if loss(best := min(tries, key=lambda one: loss(one, rows)), rows) > loss(fit, rows):
                break
            fit = self.resettled(best)
        return fit

    # Each of these yields changes to try, with the gain that they need.

    def backgrounds(self, fit: Fit) -> Iterator[tuple[Fit, float]]:
        if "background" in self.allowed - fit.learned and self.darkest > 1e-3 * (
            not self.scan.is_spectral
        ):
            yield self.with_background(fit), limits.GAIN

    def more_modes(self, fit: Fit) -> Iterator[tuple[Fit, float]]:
        """Two at a time, since a beam that shakes or is too wide has one for each axis."""
        if (
            "modes" in self.allowed
            and "probe" in fit.learned
            and len(fit.modes) + 2 <= limits.MOST_MODES
        ):
            modes = gauge.orthogonal(fit.modes)
            ramps = np.ix_(*(np.linspace(-1, 1, n) for n in modes.shape[1:]))
            seeds = [modes[len(modes) // 2] * ramp for ramp in ramps]
            for seed in seeds:
                seed -= sum(m * np.sum(m.conj() * seed) / np.sum(intensity(m[None])) for m in modes)
            size = min(0.1 * _norm(modes), 0.3 * _norm(modes[-1]))
            more = [seed * size / (_norm(seed) + 1e-30) for seed in seeds]
            yield (
                replace(fit, modes=np.array([*modes, *more], modes.dtype)),
                max(limits.GAIN, limits.MODE_GAIN * (len(modes) - 1)),
            )

    def pruned(self, fit: Fit) -> Fit:
        """Without its weakest modes, as long as the held frames do not miss them."""
        fit = replace(fit, modes=gauge.orthogonal(fit.modes))
        while len(fit.modes) > len(self.start.modes):
            fewer = replace(fit, modes=fit.modes[:-1] * (_norm(fit.modes) / _norm(fit.modes[:-1])))
            if self.split.gain(fewer, fit) > limits.GAIN:
                break
            fit = fewer
        return fit

    def plainer(self, fit: Fit) -> Iterator[tuple[Fit, float]]:
        """What was given stands, unless refining it has gained something."""
        given, optional = self.start, self.request.optional & fit.learned
        if "probe" in optional and len(fit.modes) == len(given.modes):
            alike = likeness(given.modes[0], fit.modes[0])
            if alike**2 > 1 - limits.NEAR_PROBE**2:
                factor = np.sum(given.modes[0].conj() * fit.modes[0]) / _norm(given.modes[0]) ** 2
                back = replace(fit, canvas=fit.canvas * factor, modes=given.modes)
                yield replace(back, learned=fit.learned - {"probe"}), -limits.GAIN
        if "positions" in optional and np.std(fit.places - given.places) < 0.3:
            yield (
                replace(fit, places=given.places, learned=fit.learned - {"positions"}),
                -limits.GAIN,
            )
        if "exposure" in optional and np.std(np.log(fit.exposure / given.exposure)) < 0.01:
            yield (
                replace(fit, exposure=given.exposure, learned=fit.learned - {"exposure"}),
                -limits.GAIN,
            )

    def smoothings(self, fit: Fit) -> Iterator[tuple[Fit, float]]:
        usual = self.smoothed(fit, 1).smoothness
        for times in (0.4, 2.5) if fit.smoothness else ():
            further = (times > 1) == (fit.smoothness > usual) or 0.5 < fit.smoothness / usual < 2
            if further and 0.1 < times * fit.smoothness / usual < 10:
                yield replace(fit, smoothness=times * fit.smoothness), 0

    def losses(self, fit: Fit) -> Iterator[tuple[Fit, float]]:
        if fit.poisson and not (self.scan.detector.known and self.scan.detector.shot):
            yield replace(fit, poisson=False), 0


def _norm(values: Array) -> float:
    return math.sqrt(np.sum(np.abs(values) ** 2))
