"""How far out the mean of some starts may be."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.lone import limits
from unsquare.solvers.lone.pattern import Pattern
from unsquare.solvers.lone.places import aligned, asymmetry, frequencies, power, resized, spans
from unsquare.solvers.lone.schedule import Values
from unsquare.solvers.lone.starts import Starts

_MOST_GAPS = 300


@dataclass(frozen=True)
class Fit:
    """Finished starts, moved to the place of the best. Errors are relative to the whole object."""

    pattern: Pattern
    values: Values
    spectra: list[Array]
    """Of all the starts, the best first."""
    agreeing: list[Array]
    """Those that make the mean."""
    support: Array
    """The best one's."""
    slip: float
    """The spread that comes of their lying in different places between the points."""
    firm: bool
    """Whether the support was kept to the bright part of the object."""

    @classmethod
    def of(cls, pattern: Pattern, values: Values, starts: Starts, *, firm: bool) -> "Fit":
        order, found = np.argsort(starts.misfits), starts.spectra()
        best = found[order[0]]
        others, distances, slips = zip(*(aligned(found[i], best) for i in order[1:]), strict=True)
        # One that fits as well counts wherever it lies: the data do not choose between them.
        rivals = starts.misfits[order[1:]] <= limits.RIVAL * starts.misfits[order[0]]
        kept = rivals | (np.array(distances) <= limits.NEAR * min(distances))
        agreeing = [best, *(z for z, keep in zip(others, kept, strict=True) if keep)]
        slip = math.sqrt(np.mean(np.square(slips)[kept]) / 2)
        return cls(
            pattern,
            values,
            [best, *others],
            agreeing,
            starts.supports[order[0]],
            slip * (not firm),
            firm,
        )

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
        return math.sqrt(total / (len(self.agreeing) - 1) / self.size)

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
        return total, min(max(limits.ALIKE * alike, 0), total)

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
        missing pixels (Thibault et al., 2006). A small object needs only every few pixels.
        """
        pattern, shape, inside = self.pattern, np.array(self.pattern.shape), self.support > 0.5
        steps = np.maximum(0.8 / spans(inside), 1).astype(int)
        gaps = pattern.gaps[np.all(pattern.gaps % steps == 0, axis=1)]
        gaps = gaps[np.argsort(((gaps / shape) ** 2).sum(axis=1), kind="stable")[:_MOST_GAPS]]
        if not len(gaps):
            return np.zeros(1)
        table, lags = inside.astype(self.mean.dtype), []
        for n, places in zip(pattern.shape, gaps.T, strict=True):
            reach = np.ptp(places)
            waves = np.exp(-1j * np.outer(frequencies(n), np.arange(-reach, reach + 1)))
            table = np.tensordot(table, waves.astype(table.dtype), (0, 0))
            lags.append(places[:, np.newaxis] - places + reach)
        shares = np.linalg.eigvalsh(table[*lags] * (steps.prod() / shape.prod())).clip(0, 1 - 1e-6)
        return np.asarray(shares / (1 - shares))

    @cached_property
    def noise(self) -> float:
        """What the starts share, since they fit the same noisy data."""
        unknowns = float(self.support.sum()) * (2 if self.values == Values.COMPLEX else 1)
        spare = max(int(np.count_nonzero(self.pattern.exact)) - unknowns, 1)
        return limits.NOISE_GAIN * self.misfit * math.sqrt(unknowns / spare)

    @property
    def blind(self) -> float:
        """Changes that show only in the second order, so that starts may share them: a blur along
        with a shift, and half of all the changes to an object that is its own twin."""
        apart = asymmetry(resized(self.mean, self.pattern.coarse_shape))
        symmetric = limits.BLIND_SYMMETRIC * (1 - apart / limits.SYMMETRIC)
        signed = limits.BLIND * (self.values != Values.NONNEGATIVE)
        return max(symmetric, signed) * math.sqrt(self.misfit)

    @cached_property
    def hidden(self) -> float:
        """Likewise in the gaps, where noise and flaws grow by the looseness of each mode."""
        noise = self.misfit**2 * self.looseness.sum() / self.support.size
        return math.sqrt(limits.NOISE_GAIN**2 * noise + self.excess**2 * self.looseness.max())

    @property
    def flaw(self) -> float:
        """What the misfit beyond the noise may stand for. A slight one can hide the most."""
        flaw = self.excess * (1 + limits.EXCESS_GAIN / (1 + self.excess / limits.FLAWED))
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
        error = math.hypot(self.doubt, self.hidden, self.blind)
        return error if error < 1 else 1.0
