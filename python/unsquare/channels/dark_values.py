"""What the values around zero show of the noise, before anything is fitted.

Speckle's intensities start at zero with a sharp edge. Read noise blurs that edge, and shot noise
moves it down by half a photon. A flaw in the model does neither, so it cannot pass for them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array
from unsquare._statistics import sample_step
from unsquare.channels import speckle

FEWEST_DARK = 16
"""Values at or below zero. Fewer give the level of the noise to no better than a quarter."""
_BINS = 20
# The values fitted, in multiples of the dark ones, for a complex field and a real one.
_REACH = 8, 3
# In χ²: three standard deviations for one more parameter, and two for the other law with as many.
_FURTHER, _OTHER = 9, 4
# A law is refused beyond this χ², plus so much for each value: rounding is in none of them.
_MISFIT, _MISFIT_EACH = 70, 0.004


@dataclass(frozen=True)
class Found:
    """In units of the mean of y. Counts have a read noise; shot noise without it is Gaussian."""

    gain: float
    most_gain: float  # Three standard deviations above it.
    read: float
    misfit: float


def noise_from_dark_values(y: Array, *, real: bool) -> Found | None:
    """The simplest law that fits, if any does. y has a mean of one, and may be clipped at zero."""
    bins = _Histogram(y, _REACH[real])
    if len(bins.edges) < 5:
        return None
    dark = np.count_nonzero(y <= 0) / len(y)
    # About the intensity below which that many lie.
    depth = (1.25 * dark) ** 2 if real else dark
    sizes = depth * np.geomspace(1.5, 40, 7)

    def shot(p: Array) -> speckle.Law:
        return speckle.under_shot(np.exp(p[0]), np.exp(p[1]), real=real)

    def camera(p: Array) -> speckle.Law:
        read = np.exp(p[1])
        return speckle.under_camera(np.exp(p[0]), read * p[2] if len(p) > 2 else 0, read, real=real)

    starts = np.stack([0 * sizes, np.log(sizes)])
    (_, level), spread, misfit = bins.fit(shot, starts)
    of_shot = Found(np.exp(level), np.exp(level + 3 * spread[1]), 0, misfit)
    (mean, level), _, misfit = bins.fit(camera, starts)
    of_read = Found(0, 0, np.exp(level), misfit)
    best = of_shot if of_shot.misfit < of_read.misfit - _OTHER else of_read

    if best.misfit > _FURTHER:
        # Half of the empty pixels are dark, and with little read noise nothing else is.
        counted = depth * (4 if real else 2) / max(1 - 2 * dark, 0.02) ** (1 + real)
        ratios = np.geomspace(0.3, 30, 9)
        reads = [of_read.read / (1 + ratios**2 / 1.5) ** 0.5, counted / ratios]
        starts = np.stack([np.full(18, 0.0), np.log(np.concatenate(reads)), np.tile(ratios, 2)])
        (_, level, ratio), spread, misfit = bins.fit(camera, np.c_[[mean, level, 0.1], starts])
        if ratio > 0 and misfit < best.misfit - _FURTHER:
            read = np.exp(level)
            best = Found(read * ratio, read * (ratio + 3 * spread[2]), read, misfit)
    return best if best.misfit < _MISFIT + _MISFIT_EACH * bins.counts[:-1].sum() else None


class _Histogram:
    """Edges lie midway between distinct values, which suits rounded and clipped ones too."""

    def __init__(self, y: Array, reach: int) -> None:
        dark = int(np.count_nonzero(y <= 0))
        most = min(reach * dark, (9 * len(y) + dark) // 10, len(y) - 1)
        sample = np.sort(y[:: sample_step(len(y), 4096)])
        # Only the low values are sorted, and a sample says about where they end.
        end = int(1.3 * most / len(y) * len(sample)) + 8
        low = np.sort(y[y <= sample[min(end, len(sample) - 1)]])
        # Finer among the negative values, where the laws differ most.
        ranks = (min(most, len(low) - 1) * np.linspace(0, 1, _BINS + 1)[1:] ** 1.7).astype(int)
        ends = np.unique(np.searchsorted(low, low[np.maximum(ranks, 3)], "right"))
        ends = ends[ends < len(low)]
        self.edges = (low[ends - 1].astype(float) + low[ends]) / 2
        self.counts = np.diff(ends, prepend=0, append=len(y))

    def fit(self, law: Callable[[Array], speckle.Law], starts: Array) -> tuple[Array, Array, float]:
        """From the best of the starts, which are columns: the parameters, their spread, and χ²."""

        def residuals(p: Array) -> Array:
            chances = np.diff(law(p).below(self.edges), prepend=0, append=1)
            roots = np.sqrt(np.maximum(chances, 0) * self.counts.sum())
            return np.asarray(np.nan_to_num(2 * (roots - np.sqrt(self.counts)), nan=1e6))

        p = starts[:, np.square(residuals(starts)).sum(axis=1).argmin()]
        nudges, step = 1e-4 * np.eye(len(p), len(p) + 1, 1), np.zeros(len(p))
        least, spread = np.inf, np.zeros(len(p))
        for _ in range(16):  # Gauss and Newton's steps, shortened when they fail.
            found = residuals((p + step)[:, np.newaxis] + nudges)
            if not (misfit := float(found[0] @ found[0])) < least + 1e-3:
                step /= 3
                continue
            p, least, slopes = p + step, misfit, (found[1:] - found[0]) / 1e-4
            covariance = np.linalg.inv(slopes @ slopes.T + 1e-3 * np.eye(len(p)))
            step, spread = -covariance @ slopes @ found[0], np.sqrt(np.abs(np.diag(covariance)))
            if np.sum((step @ slopes) ** 2) < 0.1:
                break
            step /= max(1, np.abs(step[:2]).max())
        return p, spread, least
