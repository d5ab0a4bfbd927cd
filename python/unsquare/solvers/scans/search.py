"""From a first probe to a finished fit, taking on each unknown that held-out frames support."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.scans import error, gauge, limits
from unsquare.solvers.scans.changes import Changes, Request
from unsquare.solvers.scans.descent import descend
from unsquare.solvers.scans.gauge import norm
from unsquare.solvers.scans.held_out import OWN, Misfit, Split, neighbours
from unsquare.solvers.scans.prior import Rounds
from unsquare.solvers.scans.scan import LOSS, Fit, Scan, middle_of
from unsquare.solvers.scans.trials import Axes, Trials, likeness

# In steps.
_STAGE = 20
_TRIAL = 18
_LONGEST = 300
_LOOSE = 3  # How much less settled a fit may be before the last.


@dataclass
class Evidence:
    """What the search gathers, and the judge reads."""

    fit: Fit
    view: Array = field(init=False)
    overlap: float = math.nan
    residual: float = math.nan
    unpredicted: float | None = None
    systematic: float = 0
    other_axes: list[Axes] = field(default_factory=list)
    """Readings of the positions that fit better: the likeliest, and any mirror image of it."""
    twin: bool = False
    """The probe has turned into the twin of the given one."""
    grid_error: float = 0
    moved_by_prior: float = 0
    spread: error.Spread | None = None


def search(scan: Scan, start: Fit, request: Request) -> Evidence:
    judged = scan.meter.allows(limits.LEAST_PASSES) and len(scan.used) >= 4
    split = Split.of(scan, start, scan.used) if judged else Split(scan, scan.used, scan.used[:0])
    steps = _Search(split, start, request)
    found, settled, informed = Evidence(fit := steps.opening(start)), False, request.insists
    if not judged:
        fit = steps.settle(fit, scan.used, _LONGEST)[0]
    else:
        # The bright frames of Fourier ptychography fit fairly well under any reading.
        if scan.A.is_spectral or split.unpredicted(fit) > limits.DOUBTFUL:
            trials = Trials(scan, start.exposure)
            found.other_axes, probe = trials.compare(start.modes, refine="probe" in request.allowed)
            if probe is not None:
                again = steps.opening(replace(start, modes=probe * norm(start.modes) / norm(probe)))
                fit = min(fit, again, key=lambda one: split.rough_misfits(one).sum())
        fit = fit if found.other_axes else steps.best(fit)
        found.unpredicted = split.unpredicted(fit)
        believed = found.unpredicted < limits.UNPREDICTED and not found.other_axes
        if believed:
            informed = informed or steps.gains_by_prior(fit)
            fit, settled = steps.finish(fit, found)
        # A fit that has failed says nothing of the probe's size.
        found.overlap = float(np.median(neighbours(scan, fit if believed else start, scan.used)))
    found.view = gauge.view_of(scan, fit, scan.used)
    found.fit = gauge.levelled(scan, fit, found.view)
    if settled and scan.A.is_far and "probe" in fit.learned:
        given, refined = gauge.orthogonal(start.modes)[0], gauge.orthogonal(fit.modes)[0]
        twin = likeness(given[::-1, ::-1].conj(), refined)
        found.twin = twin > max(limits.TWIN[0], likeness(given, refined) + limits.TWIN[1])
    found.residual = scan.residual(replace(found.fit, exact=True), scan.used)
    if settled and scan.meter.allows(error.PASSES):
        # A probe that was kept as given may still be a little wrong.
        doubted = found.fit.learning(*request.optional & {"probe"})
        found.spread = error.measure(scan, doubted, found.view, found.residual)
    if informed and request.prior is not None and scan.meter.allows(1):
        fit = Rounds(scan, found.fit, scan.used, found.view).run(request.prior, request.unit)
        found.moved_by_prior = norm(gauge.difference(scan, fit, found.fit, found.view))
        found.fit, found.residual = fit, scan.residual(replace(fit, exact=True), scan.used)
    return found


class _Search:
    def __init__(self, split: Split, given: Fit, request: Request) -> None:
        self.scan, self.split, self.request = split.scan, split, request
        self.changes = Changes(split.scan, given, request)

    def opening(self, start: Fit) -> Fit:
        """Sweeps, and a few whole steps with what is plainly needed."""
        scan, split, request = self.scan, self.split, self.request
        fit = scan.sweep(start.learning(*request.allowed & {"probe"}), split.fitted)
        if scan.A.is_spectral:
            fit = descend(scan, fit, split.fitted, _STAGE, 0)[0]
        fit = self.with_noise(fit.learning(*request.required & OWN))
        if "background" in request.required:
            fit = self.changes.with_background(fit)
        # Positions that were free so early would take up the phases that are still missing.
        fit = self.with_own(fit, set() if scan.A.is_spectral else {"exposure"}, limits.EARLY_GAIN)
        return self.with_noise(split.placed(descend(scan, fit, split.fitted, 12, 0)[0]))

    def best(self, rough: Fit) -> Fit:
        """In faint light, again with less prior: it can drive a lattice from x into the probe."""
        scan, spent, fit = self.scan, self.scan.meter.spent, self.choose(rough)
        faint = 0 < self.changes.smoothed(fit).smoothness < limits.FORCEFUL
        time = scan.meter.allows(scan.meter.spent - spent + _LONGEST)
        if not (faint and time and scan.A.is_far and "probe" in fit.learned):
            return fit
        gentle = replace(self.request, smoothing=0.25)
        other = _Search(self.split, self.changes.given, gentle).choose(rough)
        return other if self.split.gain(fit, other) > limits.GAIN else fit

    def choose(self, fit: Fit) -> Fit:
        scan, split, given = self.scan, self.split, self.changes.given
        noisy = scan.detector.is_evident or fit.noise > limits.FAINT_NOISE
        fit = self.resettled(self.changes.smoothed(replace(fit, poisson=noisy)))
        for name in ("exposure", "positions", "exposure")[: 3 - scan.A.is_spectral]:
            if (freer := self.with_own(fit, {name}, limits.GAIN)).learned != fit.learned:
                freer = self.resettled(freer)
                scatter = np.std(np.log(freer.exposure / given.exposure)[split.fitted])
                fit = fit if scan.A.is_spectral and scatter > limits.LAMPS else freer
        if split.unpredicted(fit) >= 1:
            return fit
        fit = self.recentred(fit)
        # A part of a large scan tells as much of the instrument as the whole would.
        wanted = max(
            limits.TELLING_FRAMES, limits.TELLING_VALUES // math.prod(scan.A.pattern_shape)
        )
        if scan.A.is_spectral or len(scan.used) < 1.5 * wanted:
            return self.try_changes(fit)
        part, rows = middle_of(scan, fit, wanted)
        inside = Split.of(replace(scan, used=rows), part, rows, 1.5 * limits.HELD_SHARE)
        moved = replace(given, places=given.places + part.places - fit.places)
        part = _Search(inside, moved, self.request).try_changes(inside.placed(part))
        fit = replace(
            part,
            canvas=fit.canvas * (norm(fit.modes) / norm(part.modes)),
            places=(fit if "positions" in part.learned else given).places,
            exposure=(fit if "exposure" in part.learned else given).exposure,
        )
        return split.placed(self.settle(fit, split.fitted, 10)[0])

    def gains_by_prior(self, fit: Fit) -> bool:
        scan, rows, prior = self.scan, self.split.fitted, self.request.prior
        if prior is None or not fit.smoothness or scan.A.is_spectral or not fit.poisson:
            return False
        rounds = Rounds(scan, fit, rows, gauge.view_of(scan, fit, rows))
        return self.split.gain(fit, rounds.run(prior, self.request.unit)) > 0

    def try_changes(self, fit: Fit) -> Fit:
        split, c = self.split, self.changes
        for kind in (c.drift, c.background, c.more_modes, c.plainer, c.smoothness, c.loss):
            tries = kind(fit)
            while self.scan.meter.allows(2 * error.PASSES) and (tried := next(tries, None)):
                # Both go on as long, or the change would be credited with the steps.
                fit, changed = (
                    split.placed(self.settle(one, split.fitted, _TRIAL, _LOOSE)[0])
                    for one in (fit, tried[0])
                )
                if (gain := self.gain(fit, changed)) > tried[1]:
                    grown = len(changed.modes) > len(fit.modes)
                    fit = self.with_noise(self.pruned(changed) if grown else changed)
                    # Each pair of modes gains much less than the last.
                    ended = grown and (len(fit.modes) < len(changed.modes) or gain < 4 * tried[1])
                    tries = iter(()) if ended else kind(fit)
        return fit

    def gain(self, fit: Fit, changed: Fit) -> float:
        """A freer fit must gain surely. A plainer one may lose only the noise that it fitted."""
        if not (dropped := fit.learned - changed.learned):
            return self.split.gain(fit, changed)
        rows = self.split.fitted
        free_probe = "probe" in dropped and not self.scan.A.is_spectral
        noise = (fit.modes.size if free_probe else len(rows)) * fit.noise / 2
        before, after = (self.scan.sums(one, rows)[:, LOSS].sum() for one in (fit, changed))
        if after < self.request.tol**2 * self.scan.frames.counts[rows].sum():
            return math.inf
        if after - before > limits.OWN_GAIN * noise + limits.GAIN * before:
            return -math.inf
        return self.split.gain(fit, changed, surely=False)

    def finish(self, fit: Fit, found: Evidence) -> tuple[Fit, bool]:
        """On all the frames. What is still moving after the longest descent shows in the error."""
        scan, view = self.scan, gauge.view_of(self.scan, fit, self.scan.used)
        fit, found.grid_error = gauge.without_grid(scan, fit, scan.used, view)
        most = scan.meter.most - scan.meter.spent - error.PASSES - 5
        fit = self.with_noise(gauge.levelled(scan, fit, view))
        fit, settled = self.settle(fit, scan.used, min(most, _LONGEST))
        if found.grid_error:
            fit = gauge.without_grid(scan, fit, scan.used, view)[0]
        found.systematic = Misfit.of(scan, fit, scan.used).systematic(limits.NOISE_MARGIN)
        return fit, settled or most > _LONGEST

    def settle(self, fit: Fit, rows: Array, most: float, slack: float = 1) -> tuple[Fit, bool]:
        """Descend in stages, each with the light and the shifts of the last."""
        scan, settled = self.scan, False
        if not scan.meter.allows(4):
            return fit, False
        view = gauge.view_of(scan, fit, rows)
        while most > 0 and not settled and scan.meter.allows(4):
            before = replace(fit, exact=fit.exact or fit.noise < limits.QUARTERS)
            taken = np.count_nonzero(view) * max(fit.noise, 4 * self.request.tol**2) / 2
            # A misfit that is no noise would swamp the last gains, though not those of a trial.
            shot = scan.detector.shot
            beyond = max(1 - shot / fit.noise, 0) if shot and most > _STAGE else 0
            cost = min(scan.A.shape[0] * len(fit.modes) / limits.COSTLY, 1)
            loose = slack * (1 + limits.MISFIT_SLACK * beyond * cost)
            steps = int(min(most, _STAGE))
            fit, settled = descend(scan, before, rows, steps, loose * limits.SETTLED * taken)
            if (most := most - _STAGE) <= 0:
                break
            if (noise := self.with_noise(fit).noise) < fit.noise / 1.3:
                fit, settled = replace(fit, noise=noise), False
            elif not settled:
                # What is left to gain may lie where x hardly changes: at the rim, or in weak modes.
                ideal = taken / np.sum((scan.frames.levels * scan.frames.counts)[rows])
                moved = norm(gauge.difference(scan, fit, before, view))
                settled = moved**2 < loose * limits.STILL**2 * min(ideal, 0.05**2)
        return fit, settled

    def resettled(self, fit: Fit) -> Fit:
        fit = self.settle(fit, self.split.fitted, 3 * _STAGE, _LOOSE)[0]
        return self.with_noise(self.split.placed(fit))

    def with_noise(self, fit: Fit) -> Fit:
        gain = Misfit.of(self.scan, fit, self.split.fitted).gain
        return replace(fit, noise=float(max(gain, self.scan.detector.shot, 1e-12)))

    def with_own(self, fit: Fit, names: set[str], least: float) -> Fit:
        """Learn positions or exposures if a held frame gains far more than noise from its own."""
        scan, split = self.scan, self.split
        telling = np.nansum(np.minimum(1, scan.frames.pattern / fit.noise))
        for name in sorted(self.request.optional & names - fit.learned) if len(split.held) else ():
            freed = split.placed(fit, frozenset([name]))
            moves = np.c_[freed.places - fit.places, np.log(freed.exposure / fit.exposure)]
            if np.abs(moves).max() > limits.LEAST_MOVE and split.gain(fit, freed) > max(
                least, limits.OWN_GAIN * (1 + (name == "positions")) / telling
            ):
                fit = freed.learning(name)
        # Only a true shift has a true slope, unless the far field forgives it.
        return replace(fit, exact=fit.exact or ("positions" in fit.learned and not scan.A.is_far))

    def recentred(self, fit: Fit) -> Fit:
        """Move the probe in its window, if its tails fit better there. A descent hardly does."""
        scan, rows = self.scan, self.split.fitted
        few = rows[:: -(-len(rows) // limits.MOST_HELD)]

        def loss(at: Fit, chosen: Array) -> float:
            return float(scan.sums(at, chosen)[:, LOSS].sum())

        for _ in range(3 * (scan.A.is_far and "probe" in fit.learned and scan.meter.allows(200))):
            here, shift = loss(fit, few), np.zeros(2)
            for axis, step in enumerate(np.eye(2)):
                ahead, behind = (loss(gauge.moved(fit, s * step), few) - here for s in (1, -1))
                if abs(ahead - behind) > max(0.3 * (ahead + behind), limits.GAIN * here):
                    shift[axis] = np.sign(behind - ahead)
            if not shift.any():
                break
            tries = [descend(scan, gauge.moved(fit, t * shift), rows, 10, 0)[0] for t in (0.5, 1)]
            losses = [loss(one, rows) for one in (fit, *tries)]
            if np.argmin(losses) == 0:
                break
            fit = self.resettled(tries[int(np.argmin(losses)) - 1])
        return fit

    def pruned(self, fit: Fit) -> Fit:
        """Without its weakest modes, as long as the held frames do not miss them."""
        fit = replace(fit, modes=gauge.orthogonal(fit.modes))
        while len(fit.modes) > len(self.changes.given.modes):
            fewer = replace(fit, modes=fit.modes[:-1] * (norm(fit.modes) / norm(fit.modes[:-1])))
            if self.split.gain(fewer, fit) > limits.MODE_GAIN:
                break
            fit = fewer
        return fit
