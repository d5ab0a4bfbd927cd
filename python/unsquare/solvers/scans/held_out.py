"""Does a fit predict frames that it has not seen?"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unsquare._arrays import Array
from unsquare.channels.detector import Detector
from unsquare.operators.windows import INDEX, intensity
from unsquare.solvers.scans import limits
from unsquare.solvers.scans.descent import descend
from unsquare.solvers.scans.scan import LOSS, Fit, Scan

_SAMPLED = 2**17
OWN = frozenset({"positions", "exposure"})


def neighbours(scan: Scan, fit: Fit, rows: Array) -> Array:
    """For each of those frames, how many others see what it does."""
    beam, overlaps = (
        intensity(fit.modes),
        scan.overlaps(replace(fit, exposure=fit.exposure**0), rows),
    )
    return np.asarray(overlaps.weigh(overlaps.scatter(beam), beam) / np.sum(beam**2) - 1)


@dataclass(frozen=True)
class Split:
    scan: Scan
    fitted: Array
    held: Array

    @classmethod
    def of(cls, scan: Scan, fit: Fit, rows: Array, share: float = limits.HELD_SHARE) -> Self:
        """Frames are held out from the inside of the scan, where others cover them."""
        count = min(max(round(share * len(rows)), 2), limits.MOST_HELD, len(rows) // 4)
        inside = rows[np.argsort(-neighbours(scan, fit, rows).round(2), kind="stable")]
        inside = np.sort(inside[: max(count, len(rows) * 2 // 3)])
        held = np.sort(
            [scan.rng.choice(part) for part in np.array_split(inside, count)] if count else []
        )
        return cls(scan, np.setdiff1d(rows, held), held.astype(int))

    def placed(self, fit: Fit, more: frozenset[str] = frozenset()) -> Fit:
        """With what is each held frame's own, its position and exposure, fitted to it."""
        if not (own := (fit.learned | more) & OWN) or not len(self.held):
            return fit
        found = descend(self.scan, replace(fit, learned=own), self.held, 6, 0, still=True)[0]
        return replace(fit, places=found.places, exposure=found.exposure)

    def gain(self, old: Fit, new: Fit, *, surely: bool = True) -> float:
        """The share by which the held frames' deviance falls; ``surely``, by two standard errors.

        Unlike the amplitude loss, the deviance is least for the true mean under any noise.
        """
        before, after = (
            self.scan.sums(fit, self.held, poisson=True, noise=old.noise)[:, LOSS] + 1e-30
            for fit in (old, new)
        )
        falls = np.log(before / after)
        return float(falls.mean() - 2 * surely * falls.std() / math.sqrt(max(len(falls) - 1, 1)))

    def misfits(self, fit: Fit) -> Array:
        return self.scan.sums(fit, self.held, poisson=False)[:, LOSS]

    def rough_misfits(self, fit: Fit) -> Array:
        """For a fit with no prior, whose faint detail may be mostly noise that a blur removes."""
        from scipy.ndimage import gaussian_filter

        blurred = replace(fit, canvas=gaussian_filter(fit.canvas, 1.5))
        return min(self.misfits(fit), self.misfits(blurred), key=np.sum)

    def chance(self) -> Array:
        """The same for frames that all look alike."""
        frames, found = self.scan.frames, []
        usual = np.sqrt(np.maximum(frames.pattern, 0)) ** (not self.scan.A.is_spectral)
        for row in self.held:
            seen = np.sqrt(np.maximum(frames.read(row) / frames.mean, 0))
            a, b = seen[known := ~np.isnan(seen)], usual[known]
            found.append(np.sum((a - b * np.sum(a * b) / (np.sum(b * b) + 1e-30)) ** 2))
        return np.array(found)

    def unpredicted(self, fit: Fit) -> float:
        """Of what sets the held frames apart, beyond their noise, the share that the fit misses."""
        scan, found = self.scan, Misfit.of(self.scan, fit, self.held)
        y, count = found.y.reshape(-1, scan.frames.pattern.size), len(scan.used)
        usual = np.maximum(count * scan.frames.pattern.ravel() - y, 1e-9) ** (
            not scan.A.is_spectral
        )
        # The mean of the other frames, and the fit, are each given the frame's own brightness.
        model, usual = (
            m * (np.nansum(y, 1) / (np.nansum(m + 0 * y, 1) + 1e-30))[:, np.newaxis]
            for m in (found.model.reshape(y.shape), usual)
        )
        found = replace(found, model=np.maximum(model, 0).ravel())
        floor = scan.detector.shot + scan.detector.read + 1e-4
        missed, chance = (_deviance(y.ravel(), m.ravel(), floor) for m in (found.model, usual))
        noise = missed * (1 - found.systematic(limits.NOISE_MARGIN))
        return (missed - noise) / (chance - noise) if missed < chance else 1.0


def _deviance(y: Array, model: Array, floor: float) -> float:
    counts, rates = np.maximum(y, 0) + floor, np.maximum(model, 0) + floor
    return float(np.nansum(rates - counts - counts * np.log(rates / counts)))


@dataclass(frozen=True)
class Misfit:
    """A few frames and their model, pixel by pixel."""

    y: Array
    model: Array
    detector: Detector

    @classmethod
    def of(cls, scan: Scan, fit: Fit, rows: Array) -> Self:
        most = max(4, _SAMPLED // math.prod(scan.A.pattern_shape))
        table = scan.table(fit, rows[:: -(-len(rows) // most)], None)
        y = scan.frames.read(table[:, INDEX].astype(int)) / scan.frames.mean
        table[:, INDEX], model = np.arange(len(table)), np.empty_like(y)
        scan.A.native.intensities(fit.canvas, fit.modes, table, model, scan.backend.threads)
        scan.meter.spent += len(table) / len(fit.places)
        return cls(y.ravel(), model.ravel() + fit.background, scan.detector)

    @property
    def gain(self) -> float:
        """What one photon would add to y if all the misfit were shot noise."""
        y, model = self.y[known := ~np.isnan(self.y)], self.model[known]
        floor = self.detector.shot + 4 * np.mean((np.sqrt(np.maximum(y, 0)) - np.sqrt(model)) ** 2)
        weights, read = 1 / (model + floor + 1e-20), self.detector.read
        found = np.sum(((y - model) ** 2 - read**2) * weights) / (np.sum(model * weights) + 1e-20)
        return float(max(found, 0.3 * read))

    def systematic(self, allowed: float) -> float:
        return self.detector.systematic_share(self.y, np.sqrt(self.model), allowed)
