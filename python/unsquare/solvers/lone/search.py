"""Rounds of starts: they find the object in the middle of the pattern, and finish on all of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.lone import limits, schedule
from unsquare.solvers.lone.error import Fit
from unsquare.solvers.lone.pattern import Grid, Pattern
from unsquare.solvers.lone.places import aligned, resized, shifted, to_image, to_spectrum
from unsquare.solvers.lone.schedule import Leg, Manner, Values
from unsquare.solvers.lone.starts import Runner, Starts


class Round(NamedTuple):
    values: Values
    starts: int
    length: float
    """As a multiple of the usual passes."""
    manner: Manner = Manner.USUAL
    detail: float = 1
    """A factor on the sides of the part of the pattern that it takes."""
    lump: float = 0.5
    """The radius of a start over the object's extent. Zero fills the support that was given."""

    @property
    def firm(self) -> bool:
        return self.manner == Manner.FIRM


@dataclass(frozen=True)
class Rounds:
    pattern: Pattern
    values: Values
    """What the user has said of x."""
    runner: Runner
    rng: np.random.Generator
    tol: float

    def best(self, x0: Array | None) -> Fit:
        """The spectrum ``x0`` is one start of the first round, so that the others can check it."""
        fits: list[Fit] = []
        rounds, unconfirmed = list(self._rounds()), False
        for number, plan in enumerate(rounds, 1):
            if plan.firm and any(fit.doubt < limits.FIRM_ERROR for fit in fits):
                continue
            if explaining := [fit.values for fit in fits if fit.is_explained]:
                plan = plan._replace(values=max(explaining))  # Nothing wider is called for.
            found, apart = self._find(plan)
            last = number == len(rounds) or self.runner.left < 2 * limits.FINISHED * self._usual
            given = [] if x0 is None or fits else [x0]
            if min(apart) < limits.ALIKE_STARTS or given or unconfirmed or (last and not fits):
                # If all are alike, two will show how well the detail is known.
                count = 2 if max(apart) < limits.SAME_STARTS and not fits else limits.FINISHED
                fit = self._finish(given + self._widen(found[:count], plan), plan)
                # Starts that were lost may have been on the way to another object that fits, so
                # then one more round is finished, however far apart its starts lie.
                # So too after starts that fill the support, since those begin nearly alike.
                enough = self._is_enough(fit, fits)
                independent = number == 1 and plan.lump > 0
                last |= unconfirmed or (enough and (independent or bool(fits)))
                unconfirmed = enough
                fits.append(fit)
            if last:
                break
        best, *others = sorted(fits, key=lambda fit: fit.doubt)
        return best.beside(others)

    def image(self, fit: Fit) -> Array:
        """The mean. Starts fit flawed data in different ways, so it may need fitting again."""
        legs = schedule.refitting(fit.values)
        if fit.excess > limits.FLAWED and self.runner.left >= sum(leg.passes for leg in legs):
            mean = Starts.at([fit.mean], self.pattern.shape)
            self.runner.run(mean, self.pattern.whole, legs)
            return np.asarray(mean.iterates[0])
        x = to_image(fit.mean) * (fit.support > 0)  # Moving the starts has left fringes.
        if fit.values != Values.COMPLEX:
            x.imag = 0
        if fit.values == Values.NONNEGATIVE:
            x[x.real < 0] = 0
        return np.asarray(x)

    def halves(self, fit: Fit) -> list[Array]:
        """Two spectra whose detail is their own. In dim light, starts that fit the same photons
        agree on more than is there, so two go on with half of the photons each."""
        pattern, parts = self.pattern, (fit.agreeing[::2], fit.agreeing[1::2])
        found = [sum(part[1:], part[0]) for part in parts]
        dim = pattern.quantum and fit.misfit > limits.DIM and fit.is_explained
        if not dim or self.runner.left < 3 * self._usual:
            return found
        legs = schedule.finishing(self._usual, fit.values, 2 * pattern.quantum, 1)
        for number, grid in enumerate(pattern.split(self.rng)):
            start = Starts.at([fit.agreeing[number]], pattern.shape)
            self.runner.run(start, grid, legs)
            found[number] = aligned(start.spectra()[0], fit.mean).spectrum
        return found

    @property
    def _usual(self) -> float:
        return limits.FINISHING[self.pattern.y.ndim]

    def _rounds(self) -> Iterator[Round]:
        """A symmetric pattern's object is real, and mostly not negative, which is far easier."""
        stated, allowed = self.values, self.pattern.allowed
        given = allowed is not None
        tight = allowed is not None and allowed.mean() < limits.TIGHT * self.pattern.extent.prod()
        real = stated != Values.COMPLEX or self.pattern.is_symmetric
        first = Values.NONNEGATIVE if real else stated
        second = max(stated, Values.REAL) if real else stated
        held = Round(first, 4, 2, Manner.HELD, lump=0)
        yield Round(first, 4, 1, lump=0 if tight else 0.5)
        yield from [held] * given
        yield Round(second, 6, 2, Manner.USUAL if real else Manner.FAINT)
        yield Round(first, 8, 1, Manner.FIRM)
        yield Round(first, 8, 3, detail=1.3, lump=0.8)
        yield from [held._replace(values=stated, length=4)] * given
        yield Round(stated, 6, 3, detail=1.3)
        yield Round(first, 6, 4, Manner.FAINT, detail=2, lump=0.7)

    def _find(self, plan: Round) -> tuple[list[Array], list[float]]:
        """The spectra of the best starts, in one place, and their distances from the first."""
        pattern = self.pattern
        held = plan.manner == Manner.HELD
        grid = pattern.whole if held else pattern.tapered(pattern.coarse_shape(plan.detail))
        shape, radii = grid.allowed.shape, pattern.extent * plan.lump if plan.lump else None
        starts = Starts.random(plan.starts, grid, radii, self.rng)
        usual = limits.FINDING[len(shape)] * (1 if plan.values == Values.NONNEGATIVE else 2)
        passes = min(plan.length * usual, self.runner.left / (2 * plan.starts * grid.cost))
        legs = schedule.finding(passes, plan.values, plan.manner)
        self._run(starts, grid, legs, plan)
        order = np.argsort(starts.scores(2))[: limits.FINISHED]
        best = to_spectrum(starts.iterates[order[0]])
        others = [aligned(to_spectrum(starts.iterates[i]), best) for i in order[1:]]
        spectra, point = [best, *(it.spectrum for it in others)], np.divide(shape, pattern.shape)
        return self._jogged(spectra, point / 2 * (not plan.firm)), [it.distance for it in others]

    def _jogged(self, spectra: list[Array], reach: Array | float) -> list[Array]:
        """An object is most compact in one place between the points, which steps are slow to find.
        So all starts but the best try another, and share no error of place."""
        first, *others = spectra
        return [first, *(shifted(z, reach * self.rng.uniform(-1, 1, z.ndim)) for z in others)]

    def _widen(self, spectra: list[Array], plan: Round) -> list[Array]:
        """Through twice as many frequencies each time, until the next would be all of them."""
        pattern, shape = self.pattern, spectra[0].shape
        while True:
            shape = tuple(min(2 * n, most) for n, most in zip(shape, pattern.shape, strict=True))
            if shape == pattern.shape:
                return spectra
            starts = Starts.at(spectra, shape)
            legs = schedule.widening(self._usual / 2, plan.values, pattern.quantum)
            self._run(starts, pattern.tapered(shape), legs, plan)
            spectra = starts.spectra()

    def _finish(self, spectra: list[Array], plan: Round) -> Fit:
        """In ever longer cycles, while the starts come together."""
        pattern, runner = self.pattern, self.runner
        passes, errors, best = self._usual, [], None
        tightness = 0.1 if plan.manner in (Manner.FAINT, Manner.HELD) else 1
        while True:
            starts = Starts.at(spectra, pattern.shape)
            afforded = min(passes, runner.left / len(spectra) - 10)
            legs = schedule.finishing(afforded, plan.values, pattern.quantum, tightness)
            self._run(starts, pattern.whole, legs, plan)
            fit = Fit.of(pattern, plan.values, starts, firm=plan.firm)
            best = fit if best is None or fit.doubt < best.doubt else best
            errors.append(best.doubt)
            passes = min(passes * 1.3, 4 * self._usual)
            before = errors[-1 - limits.PATIENCE] if len(errors) > limits.PATIENCE else np.inf
            stuck = not best.doubt < limits.GAIN * before
            if stuck or plan.firm or self._is_settled(fit) or runner.left < len(spectra) * passes:
                return best
            spectra = self._jogged(
                self._rescued(fit), min(limits.JOG * fit.doubt, limits.LONGEST_JOG)
            )
            # A misfit that is no noise may be that of a faint part, which the support cuts off.
            cut = not fit.is_explained and fit.excess > limits.CUT_OFF * fit.spread
            tightness = min(tightness / 6 if cut else 1, fit.spread / limits.LOOSENING)
            tightness = max(tightness, 1e-12)

    def _rescued(self, fit: Fit) -> list[Array]:
        """Starts that are plainly stuck begin again from the outline of one that plainly is not."""
        best, shape = fit.spectra[0], self.pattern.shape
        worse = limits.STUCK if fit.is_explained else limits.STUCK_IF_EXACT
        stuck = (fit.ratios > worse) & (fit.distances > limits.AGREED)
        if not stuck.any():
            return fit.spectra
        outline = resized(resized(best, tuple(n // 2 for n in self.pattern.coarse_shape())), shape)
        return [best, *(outline if s else z for s, z in zip(stuck, fit.spectra[1:], strict=True))]

    def _run(self, starts: Starts, grid: Grid, legs: list[Leg], plan: Round) -> None:
        self.runner.run(starts, grid, schedule.firmly(legs) if plan.firm else legs)

    def _is_settled(self, fit: Fit) -> bool:
        near = limits.NEARLY_SETTLED if fit.unsettled < limits.GOOD else limits.SETTLED
        return fit.unsettled <= max(self.tol, near * fit.noise * fit.is_explained)

    def _is_enough(self, fit: Fit, earlier: list[Fit]) -> bool:
        """It is also enough that two rounds agree, since then the data are at fault."""
        if fit.doubt > limits.LARGEST_ERROR:
            return False
        return fit.unsettled <= max(self.tol, limits.GOOD, limits.ENOUGH * fit.noise) or any(
            aligned(other.mean, fit.mean).distance < min(fit.doubt, other.doubt)
            for other in earlier
            if not (fit.is_stagnant or other.is_stagnant)
        )
