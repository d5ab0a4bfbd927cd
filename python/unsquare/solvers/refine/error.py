"""How far out a scan's fit may be: by a refit to noisier data, and by two halves of the frames."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.fft

from unsquare._arrays import Array
from unsquare.solvers.refine.descent import descend
from unsquare.solvers.refine.gauge import difference
from unsquare.solvers.refine.scan import COUNT, LOSS, Fit, Scan

RINGS = 32
PASSES = 60
_REFIT_STEPS = 20
_HALF_STEPS = 12


@dataclass(frozen=True)
class Spread:
    error: float
    agreement: Array
    """The correlation of the halves in each ring of frequency, up to half a turn a point."""
    resolution: float


def measure(scan: Scan, fit: Fit, view: Array) -> Spread:
    halves = _halves(scan, fit)
    apart = _norm(difference(scan, *halves, view)) / 2
    refit = _norm(difference(scan, _refit(scan, fit), fit, view))
    first, second = (scan.image(half.canvas) for half in halves)
    return Spread(max(refit, apart), *_ring_correlation(first, second, view))


def _norm(values: Array) -> float:
    return math.sqrt(np.sum(np.abs(values) ** 2))


def _refit(scan: Scan, fit: Fit) -> Fit:
    """With as much noise again, and the prior shaken: a draw from the posterior, probe and all."""
    noise = np.full(len(fit.places), math.sqrt(fit.noise) / 2)
    if scan.is_spectral or not fit.poisson:  # Each frame then has a noise of its own.
        sums = scan.sums(fit, scan.used, poisson=False)
        noise[scan.used] = np.sqrt(sums[:, LOSS] / np.maximum(sums[:, COUNT], 1))
    return descend(scan, fit, scan.used, _REFIT_STEPS, 0, noise=noise)[0]


def _halves(scan: Scan, fit: Fit) -> tuple[Fit, Fit]:
    """Each starts from a blurred object, so its detail is its own. The instrument is shared."""
    from scipy.ndimage import gaussian_filter

    order = scan.used[scan.rng.permuted(np.arange(len(scan.used) // 2 * 2).reshape(-1, 2), axis=1)]
    blurred = scan.canvas_of(gaussian_filter(scan.image(fit.canvas), 2))
    start = replace(fit, canvas=blurred, learned=frozenset(), smoothness=fit.smoothness / 2**0.5)
    first, second = (descend(scan, start, rows, _HALF_STEPS, 0, told=False)[0] for rows in order.T)
    return first, replace(second, learned=fit.learned)


def _ring_correlation(a: Array, b: Array, view: Array) -> tuple[Array, float]:
    """And the half-period at which it first falls below van Heel and Schatz's half-bit curve."""
    from scipy.ndimage import gaussian_filter

    taper = (
        np.clip(2 * gaussian_filter(1.0 * view, 3, mode="constant") - 1, 0, 1) ** 2 + 1e-9 * view
    )
    first, second = (scipy.fft.fft2(taper * (x - np.average(x, weights=taper))) for x in (a, b))
    radius = np.hypot(*np.ix_(*map(np.fft.fftfreq, a.shape)))
    rings = np.minimum(2 * RINGS * radius, RINGS).astype(int).ravel()

    def totals(values: Array) -> Array:
        return np.bincount(rings, np.broadcast_to(values, a.shape).ravel(), RINGS + 1)[:RINGS]

    powers = np.sqrt(totals(np.abs(first) ** 2) * totals(np.abs(second) ** 2))
    agreement = np.where(
        powers > 0, totals((first * second.conj()).real) / (powers + 1e-300), np.nan
    )
    root = np.sqrt(np.maximum(totals(np.array(view.mean())), 1))
    needed = (0.2071 + 1.9102 / root) / (1.2071 + 0.9102 / root)
    # The first rings have too few points to fall below anything but one.
    failing = np.flatnonzero((agreement < needed) & (root > 3))
    return agreement, RINGS / max(failing[0], 0.5) if len(failing) else 1.0
