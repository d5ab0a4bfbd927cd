"""How far out the mean of some starts may be."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.lone import limits
from unsquare.solvers.lone.pattern import Pattern
from unsquare.solvers.lone.places import aligned, asymmetry, frequencies, power, resized, spans
from unsquare.solvers.lone.schedule import Values
from unsquare.solvers.lone.starts import Starts
from unsquare.solvers.verdict.rings import RINGS, ring_numbers

_MOST_GAPS = 300


@dataclass(frozen=True)
class Fit:
    """Finished starts, moved to the place of the best. Errors are relative to the whole object."""

    pattern: Pattern
    values: Values
    spectra: list[Array]
    """Of all the starts, the best first."""
    ratios: Array
    """The score of each other one, over the best one's."""
    distances: Array
    slips: Array
    support: Array
    """The best one's."""
    firm: bool
    """Whether the support was kept to the bright part of the object."""
    apart: float = 0
    """The spread that the fits of other rounds show, if they explain the data as well."""

    @classmethod
    def of(cls, pattern: Pattern, values: Values, starts: Starts, *, firm: bool) -> "Fit":
        scores, found = starts.scores(0.5), starts.spectra()
        order = np.argsort(scores)
        best = found[order[0]]
        others, distances, slips = zip(*(aligned(found[i], best) for i in order[1:]), strict=True)
        ratios = scores[order[1:]] / scores[order[0]]
        measures = ratios, np.array(distances), np.array(slips)
        return cls(pattern, values, [best, *others], *measures, starts.supports[order[0]], firm)

    @cached_property
    def _kept(self) -> Array:
        """One that fits as well counts wherever it lies: the data do not choose between them."""
        near = self.distances <= limits.NEAR * self.distances.min()
        return np.asarray(near | (self.ratios <= limits.RIVAL))

    @cached_property
    def agreeing(self) -> list[Array]:
        """The spectra that make the mean."""
        return list(compress(self.spectra, [True, *self._kept]))

    @property
    def slip(self) -> float:
        """The spread that comes of their lying in different places between the points."""
        return 0 if self.firm else math.sqrt(np.mean(self.slips[self._kept] ** 2) / 2)

    def beside(self, others: list["Fit"]) -> "Fit":
        """The best of many fits may have starts that agree by luck."""
        most = limits.RIVAL * self._misfits[0]
        rivals = [it for it in others if it._misfits[0] <= most]
        distances = [aligned(it.mean, self.mean).distance for it in rivals if not it.is_stagnant]
        # A round whose starts disagree may still hold another object, beyond any mixture of twins.
        alike = (compress(it.spectra, [True, *(it.ratios <= limits.RIVAL)]) for it in rivals)
        lone = (aligned(z, self.mean).distance for spectra in alike for z in spectra)
        distances += [distance for distance in lone if distance > limits.ALIKE_STARTS]
        return replace(self, apart=max(distances, default=0) / math.sqrt(2))

    @cached_property
    def mean(self) -> Array:
        return np.asarray(sum(self.agreeing[1:], self.agreeing[0]) / len(self.agreeing))

    @cached_property
    def size(self) -> float:
        return power(self.mean) or math.nan

    @cached_property
    def spread(self) -> float:
        """Of one start about the mean of many."""
        total = sum(power(z - self.mean) for z in self.agreeing)
        return max(math.sqrt(total / (len(self.agreeing) - 1) / self.size), self.apart)

    @cached_property
    def redundancy(self) -> float:
        """The intensities for each real unknown. A real object's come in equal pairs."""
        return float(np.count_nonzero(self.pattern.exact) / (2 * self.support.sum() + 1e-9))

    @property
    def is_point(self) -> bool:
        """Whether the pattern is all but flat, which a single point explains."""
        amplitudes = np.abs(self.mean)
        return bool(amplitudes.sum() ** 2 > limits.FLAT * amplitudes.size * self.size)

    @cached_property
    def _misfits(self) -> tuple[float, float]:
        """The best start's squared misfit, and the part of that which is no noise."""
        pattern, fitted = self.pattern, np.abs(self.spectra[0])
        misfit = pattern.misfit(fitted)
        total = power(misfit)
        # Noise is independent from one pixel to the next, and a flaw of the fit is not. But among
        # a few photons every root is biased alike.
        misfit *= fitted + pattern.amplitudes > 2 * math.sqrt(limits.BRIGHT * pattern.quantum)
        flat, steps = misfit.ravel(), np.array(misfit.strides) // misfit.itemsize
        alike = max(float(flat[step:] @ flat[:-step]) for step in steps)
        # An object that fills half of each axis leaves a flaw that is independent too.
        beyond = total - self._most_noise(fitted)
        return total, min(max(limits.ALIKE * alike, beyond, 0), total)

    def _most_noise(self, fitted: Array) -> float:
        """The largest squared misfit that the detector's noise could leave."""
        detector, exact = self.pattern.detector, self.pattern.exact
        if not (detector.known and exact.any()):
            return math.inf
        count = int(np.count_nonzero(exact))
        spare = max(count - self._unknowns, count / 10)
        usual = float(detector.amplitude_variance(fitted[exact] ** 2).mean()) * spare
        return usual * (limits.NOISE_MARGIN + 4 * math.sqrt(2 / spare))

    @property
    def _unknowns(self) -> float:
        return float(self.support.sum()) * (2 if self.values == Values.COMPLEX else 1)

    @property
    def misfit(self) -> float:
        return math.sqrt(self._misfits[0] / self.size)

    @property
    def excess(self) -> float:
        return math.sqrt(self._misfits[1] / self.size)

    @cached_property
    def looseness(self) -> Array:
        """For each mode within the support, its power in the gaps over that on the detector.

        These are λ / (1 − λ) for the eigenvalues of the support's transform between pairs of
        missing pixels. A small object needs only every few pixels.
        """
        pattern, shape, inside = self.pattern, np.array(self.pattern.shape), self.support > 0.5
        steps = np.maximum(0.8 / spans(inside), 1).astype(int)
        gaps = pattern.gaps[np.all(pattern.gaps % steps == 0, axis=1)]
        gaps = gaps[np.argsort(((gaps / shape) ** 2).sum(axis=1), kind="stable")[:_MOST_GAPS]]
        if not len(gaps):
            return np.zeros(1)
        table, lags = inside.astype(self.mean.dtype), []
        for n, places in zip(pattern.shape, gaps.T, strict=True):
            distinct, which = np.unique((places[:, np.newaxis] - places) % n, return_inverse=True)
            waves = np.exp(-1j * np.outer(frequencies(n), distinct))
            table = np.tensordot(table, waves.astype(table.dtype), (0, 0))
            lags.append(which.reshape(len(gaps), -1))
        shares = np.linalg.eigvalsh(table[*lags] * (steps.prod() / shape.prod())).clip(0, 1 - 1e-6)
        return np.asarray(shares / (1 - shares))

    @cached_property
    def noise(self) -> float:
        """What the starts share, since they fit the same noisy data."""
        spare = max(int(np.count_nonzero(self.pattern.exact)) - self._unknowns, 1)
        scatter = limits.NOISE_GAIN * self.misfit * math.sqrt(self._unknowns / spare)
        return math.hypot(scatter, limits.DIM_BIAS * self.misfit**2)

    @property
    def blind(self) -> float:
        """Changes that show only in the second order, so that starts may share them: a blur along
        with a shift, half of all the changes to an object that is its own twin, and the loss of a
        faint part."""
        apart = asymmetry(resized(self.mean, self.pattern.coarse_shape()))
        symmetric = limits.BLIND_SYMMETRIC * (1 - apart / limits.SYMMETRIC)
        blind = max(symmetric, limits.BLIND[self.values]) * math.sqrt(self.misfit)
        cut = bool(self.pattern.quantum) and not self.is_explained
        return max(blind, cut * min(limits.CUT_GAIN * self.excess, limits.CUT_ERROR))

    @property
    def soft(self) -> float:
        """Soft edges fix neither the place between the points, nor much else of a blur."""
        rings = ring_numbers(self.mean.shape)
        counts = np.bincount(rings, minlength=RINGS + 1)
        powers = np.bincount(rings, np.abs(self.mean.ravel()) ** 2, RINGS + 1) / self.size
        edge = min(int(np.searchsorted(powers.cumsum(), 0.99)) + 1, RINGS // 2)
        inner, outer = (
            powers[band].sum() / max(counts[band].sum(), 1)
            for band in (slice(2 * edge // 3, edge + 1), slice(4 * edge // 3, 2 * edge + 1))
        )
        if not inner > limits.SOFT * outer:
            return 0
        slope = math.pi / RINGS * math.sqrt(powers @ (np.arange(RINGS + 1) + 0.5) ** 2)
        return math.hypot(slope / math.sqrt(12), limits.BLIND_SOFT * math.sqrt(self.misfit))

    @cached_property
    def hidden(self) -> float:
        """What they share in the gaps, where noise and flaws grow by each mode's looseness."""
        noise = self.misfit**2 * self.looseness.sum() / self.support.size
        flaws = (self.excess**2 + max(self.spread - self.noise, 0) ** 2 / 2) * self.looseness.max()
        return math.sqrt(limits.NOISE_GAIN**2 * noise + flaws)

    @property
    def flaw(self) -> float:
        """What the misfit beyond the noise may stand for. A slight one can hide the most."""
        flaw = self.excess * (1 + limits.EXCESS_GAIN / (1 + self.excess / limits.FLAWED))
        if self.redundancy < limits.CROWDED and not self.is_explained:
            rooted = limits.CROWDED_ROOT * math.sqrt(self.excess)
            flaw = max(flaw, min(limits.CROWDED_GAIN * self.excess, rooted))
        return max(flaw, limits.FIRM_ERROR * self.firm)

    @property
    def is_explained(self) -> bool:
        """Whether the misfit is mostly noise."""
        return self.excess < self.misfit / 2

    @property
    def is_stagnant(self) -> bool:
        """Whether the starts lie further apart than the data account for."""
        allowed = limits.STAGNANT * math.hypot(self.noise, self.excess)
        return not self.spread <= max(limits.AGREED, allowed)

    @property
    def unsettled(self) -> float:
        """What a better search might remove."""
        return math.hypot(limits.SPREAD_GAIN * self.spread, self.slip, self.flaw)

    @property
    def doubt(self) -> float:
        """The parts of the error that are quick to find."""
        return math.hypot(self.unsettled, self.noise)

    @cached_property
    def error(self) -> float:
        # Starts that never settle lie along a valley, and the schedule takes all to one end of it.
        ratio = self.spread / (limits.VALLEY * math.hypot(self.noise, self.excess / 2) + 1e-300)
        unsettled = self.unsettled * min(max(ratio, 1), limits.VALLEY_GAIN)
        error = math.hypot(unsettled, self.noise, self.hidden, self.blind, self.soft)
        return error if error < 1 else 1.0
