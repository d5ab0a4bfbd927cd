"""How far out the mean of some starts may be."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.lone import limits
from unsquare.solvers.lone.pattern import Pattern
from unsquare.solvers.lone.places import aligned, frequencies, power, spans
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

    @classmethod
    def of(cls, pattern: Pattern, values: Values, starts: Starts) -> "Fit":
        order, found = np.argsort(starts.misfits), starts.spectra()
        best = found[order[0]]
        others, distances = zip(*(aligned(found[i], best) for i in order[1:]), strict=True)
        # One that fits as well counts wherever it lies: the data do not choose between them.
        rivals = starts.misfits[order[1:]] <= limits.RIVAL * starts.misfits[order[0]]
        kept = rivals | (np.array(distances) <= limits.NEAR * min(distances))
        agreeing = [best, *(z for z, keep in zip(others, kept, strict=True) if keep)]
        return cls(pattern, values, [best, *others], agreeing, starts.supports[order[0]])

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
        table, lags = inside.astype(complex), []
        for n, places in zip(pattern.shape, gaps.T, strict=True):
            reach = np.ptp(places)
            waves = np.exp(-1j * np.outer(frequencies(n), np.arange(-reach, reach + 1)))
            table = np.tensordot(table, waves, (0, 0))
            lags.append(places[:, np.newaxis] - places + reach)
        shares = np.linalg.eigvalsh(table[*lags] * (steps.prod() / shape.prod())).clip(0, 1 - 1e-9)
        return np.asarray(shares / (1 - shares))

    @cached_property
    def noise(self) -> float:
        """What the starts share, since they fit the same noisy data."""
        unknowns = float(self.support.sum()) * (2 if self.values == Values.COMPLEX else 1)
        spare = max(int(np.count_nonzero(self.pattern.exact)) - unknowns, 1)
        return limits.NOISE_GAIN * self.misfit * math.sqrt(unknowns / spare)

    @cached_property
    def hidden(self) -> float:
        """Likewise in the gaps, where noise and flaws grow by the looseness of each mode."""
        noise = self.misfit**2 * self.looseness.sum() / self.support.size
        return math.sqrt(limits.NOISE_GAIN**2 * noise + self.excess**2 * self.looseness.max())

    @property
    def unsettled(self) -> float:
        """What a better search might remove."""
        return math.hypot(limits.SPREAD_GAIN * self.spread, limits.EXCESS_GAIN * self.excess)

    @cached_property
    def error(self) -> float:
        error = math.hypot(self.unsettled, self.noise, self.hidden)
        return error if error < 1 else 1.0
