"""Rounds of starts: they find the object in the middle of the pattern, and finish on all of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.lone import limits, schedule
from unsquare.solvers.lone.error import Fit
from unsquare.solvers.lone.pattern import Pattern
from unsquare.solvers.lone.places import aligned, shifted, to_spectrum
from unsquare.solvers.lone.schedule import Values
from unsquare.solvers.lone.starts import Runner, Starts


class Round(NamedTuple):
    values: Values
    count: int
    length: float
    """As a multiple of the usual passes."""
    tightness: float
    """A factor on the thresholds. Zero holds the support that was given."""
    coarse: bool = True
    lumps: bool = True
    """Whether the starts are small lumps, or fill the support that was given."""


@dataclass(frozen=True)
class Search:
    pattern: Pattern
    values: Values
    """What the user has said of x."""
    runner: Runner
    rng: np.random.Generator
    tol: float

    def best(self, x0: Array | None) -> Fit:
        """The spectrum ``x0`` is one start of the first round, so that the others can check it."""
        fits: list[Fit] = []
        rounds = list(self._rounds())
        for number, plan in enumerate(rounds, 1):
            found, agreed = self._find(plan)
            last = number == len(rounds) or self.runner.left < 2 * limits.FINISHED * self._usual
            given = [] if x0 is None or fits else [x0]
            if agreed or given or (last and not fits):
                spectra = given + self._widen(found[: limits.FINISHED - len(given)], plan.values)
                fit = self._finish(spectra, plan.values)
                enough = self._is_enough(fit, fits)
                fits.append(fit)
                last |= enough
            if last:
                break
        return min(fits, key=lambda fit: fit.error)

    @property
    def _usual(self) -> float:
        return limits.FINISHING[self.pattern.y.ndim]

    def _rounds(self) -> Iterator[Round]:
        """A symmetric pattern's object is real, and mostly not negative, which is far easier."""
        stated, given = self.values, self.pattern.allowed is not None
        real = stated != Values.COMPLEX or self.pattern.is_symmetric
        first = Values.NONNEGATIVE if real else stated
        second = max(stated, Values.REAL) if real else stated
        yield Round(first, 4, 1, 1, lumps=not given)
        if given:
            yield Round(first, 4, 2, 0, coarse=False, lumps=False)
        yield Round(second, 6, 2, 1)
        yield Round(first, 8, 3, 0.5)
        if given:
            yield Round(stated, 4, 4, 0, coarse=False, lumps=False)
        yield Round(stated, 8, 4, 1.3)
        yield Round(first, 6, 4, 0.7, coarse=False)

    def _find(self, plan: Round) -> tuple[list[Array], bool]:
        """The spectra of the best starts, in one place, and whether any looks like the first."""
        pattern = self.pattern
        shape = pattern.coarse_shape if plan.coarse else pattern.shape
        grid = pattern.tapered(shape) if plan.tightness else pattern.whole
        radii = pattern.extent / 2 if plan.lumps else None
        starts = Starts.random(plan.count, grid, radii, self.rng)
        usual = limits.FINDING[len(shape)] * (1 if plan.values == Values.NONNEGATIVE else 2)
        passes = min(plan.length * usual, self.runner.left / (2 * plan.count * grid.cost))
        self.runner.run(starts, grid, schedule.finding(passes, plan.values, plan.tightness))
        # A wider support fits anything better.
        areas = starts.supports.reshape(plan.count, -1).sum(axis=1)
        order = np.argsort(starts.misfits * areas**2)[: limits.FINISHED]
        best = to_spectrum(starts.iterates[order[0]])
        others = [aligned(to_spectrum(starts.iterates[i]), best) for i in order[1:]]
        agreed = min(distance for _, distance in others) < limits.ALIKE_STARTS
        point = np.divide(shape, pattern.shape)
        return self._jogged([best, *(z for z, _ in others)], point / 2), agreed

    def _jogged(self, spectra: list[Array], reach: Array | float) -> list[Array]:
        """An object is most compact in one place between the points, which steps are slow to find.
        So all starts but the best try another, and share no error of place."""
        first, *others = spectra
        return [first, *(shifted(z, reach * self.rng.uniform(-1, 1, z.ndim)) for z in others)]

    def _widen(self, spectra: list[Array], values: Values) -> list[Array]:
        """Through twice as many frequencies each time, until the next would be all of them."""
        pattern, shape = self.pattern, spectra[0].shape
        while True:
            shape = tuple(min(2 * n, most) for n, most in zip(shape, pattern.shape, strict=True))
            if shape == pattern.shape:
                return spectra
            starts = Starts.at(spectra, shape)
            legs = schedule.widening(self._usual / 2, values, pattern.quantum)
            self.runner.run(starts, pattern.tapered(shape), legs)
            spectra = starts.spectra()

    def _finish(self, spectra: list[Array], values: Values) -> Fit:
        """In ever longer cycles, while the starts come together."""
        pattern, runner = self.pattern, self.runner
        passes, tightness, errors, best = self._usual, 1.0, [], None
        while True:
            starts = Starts.at(spectra, pattern.shape)
            afforded = min(passes, runner.left / len(spectra) - 10)
            legs = schedule.finishing(afforded, values, pattern.quantum, tightness)
            runner.run(starts, pattern.whole, legs)
            fit = Fit.of(pattern, values, starts)
            best = fit if best is None or fit.error < best.error else best
            errors.append(best.error)
            passes = min(passes * 1.3, 4 * self._usual)
            before = errors[-1 - limits.PATIENCE] if len(errors) > limits.PATIENCE else np.inf
            stuck = not best.error < limits.GAIN * before
            if stuck or self._is_settled(fit) or runner.left < len(spectra) * passes:
                return best
            spectra = self._jogged(fit.spectra, min(limits.JOG * fit.error, limits.LONGEST_JOG))
            tightness = min(1, max(fit.spread / limits.LOOSENING, 1e-12))

    def _is_settled(self, fit: Fit) -> bool:
        return fit.error <= self.tol or fit.unsettled <= limits.SETTLED * fit.noise

    def _is_enough(self, fit: Fit, earlier: list[Fit]) -> bool:
        """It is also enough that two rounds agree, since then the data are at fault."""
        return (
            fit.error < limits.GOOD
            or self._is_settled(fit)
            or any(
                aligned(other.mean, fit.mean)[1] < min(fit.error, other.error)
                for other in earlier
                if max(fit.error, other.error) < 1
            )
        )
