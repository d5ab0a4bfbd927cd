"""How far out a scan's fit may be: by a refit to noisier data, and by two halves of the frames."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy

from unsquare._arrays import Array
from unsquare.operators.look_alikes import slow_field
from unsquare.operators.windows import intensity
from unsquare.priors.variation import Shaken, slopes, steepness
from unsquare.solvers.scans import limits
from unsquare.solvers.scans.descent import Shake, descend, smoothing
from unsquare.solvers.scans.gauge import difference, norm
from unsquare.solvers.scans.scan import COUNT, LOSS, Fit, Scan
from unsquare.solvers.verdict.rings import ring_correlation

PASSES = 60
_REFIT_STEPS = 20
_MOST_STAGES = 8
_HALF_STEPS = 12


@dataclass(frozen=True)
class Spread:
    error: float
    agreement: Array
    """The correlation of the halves in each ring of frequency, up to half a turn a point."""
    resolution: float


def measure(scan: Scan, fit: Fit, view: Array, residual: float) -> Spread:
    halves = _halves(scan, fit, view)
    # Where the data fit closely, the halves differ mostly by the steps that they lack.
    apart = min(norm(difference(scan, *halves, view)) / 2, residual)
    first, second = (scan.image(half.canvas) for half in halves)
    return Spread(
        max(_refit(scan, fit, view, apart), apart), *_ring_correlation(first, second, view)
    )


def _refit(scan: Scan, fit: Fit, view: Array, apart: float) -> float:
    """How far a fit lands with as much noise again and the prior shaken, probe and all.

    It starts with a wrong slow phase, so that whatever a descent is slow to find shows too, and
    goes on while it comes nearer, until it is about as near as ``apart``.
    """
    noise = np.full(len(fit.places), math.sqrt(fit.noise) / 2)
    if scan.A.is_spectral or not fit.poisson:  # Each frame then has a noise of its own.
        sums = scan.sums(fit, scan.used, poisson=False)
        noise[scan.used] = np.sqrt(sums[:, LOSS] / np.maximum(sums[:, COUNT], 1))
    x, (weight, knee) = scan.image(fit.canvas), _smoothing(scan, fit)
    prior = Shaken.at(x, knee, limits.SHAKE * fit.noise / weight, scan.rng) if weight else None
    contrast = float(np.std(x[view])) / math.sqrt(np.mean(np.abs(x[view]) ** 2))
    phase = limits.KICK * contrast * slow_field(scan.rng, x.shape)
    kicked = scan.canvas_of((x * np.exp(1j * phase)).astype(x.dtype))
    other = replace(fit, canvas=scan.in_band(kicked, fit))
    distance = math.inf
    for _ in range(_MOST_STAGES):
        other = descend(scan, other, scan.used, _REFIT_STEPS, 0, shake=Shake(noise, prior))[0]
        last, distance = distance, norm(difference(scan, other, fit, view))
        if not 1.5 * apart < distance < 0.85 * last or not scan.meter.allows(_REFIT_STEPS + 5):
            break
    return distance


def _halves(scan: Scan, fit: Fit, view: Array) -> tuple[Fit, Fit]:
    """Each starts from a blurred object, so its detail is its own. The instrument is shared.

    Their prior is a plain parabola, since total variation would sharpen the same edges in both.
    """
    from scipy.ndimage import gaussian_filter

    order = scan.used[scan.rng.permuted(np.arange(len(scan.used) // 2 * 2).reshape(-1, 2), axis=1)]
    x, knee = scan.image(fit.canvas), _smoothing(scan, fit)[1]
    weight = 0.5 / steepness(slopes(x), knee)[view].mean()
    shake = Shake(np.zeros(len(fit.places)), Shaken(weight, np.zeros((), x.dtype)))
    start = replace(fit, canvas=scan.canvas_of(gaussian_filter(x, 2)), learned=frozenset())
    first, second = (descend(scan, start, rows, _HALF_STEPS, 0, shake=shake)[0] for rows in order.T)
    return first, replace(second, learned=fit.learned)


def _smoothing(scan: Scan, fit: Fit) -> tuple[float, float]:
    return smoothing(scan, fit, scan.overlaps(fit, scan.used).scatter(intensity(fit.modes)))


def _ring_correlation(a: Array, b: Array, view: Array) -> tuple[Array, float]:
    from scipy.ndimage import gaussian_filter

    taper = gaussian_filter(1.0 * (gaussian_filter(1.0 * view, 3, mode="constant") > 0.8), 2)
    # Of the slopes, or strong slow changes would leak through the taper into every ring.
    first, second = (scipy.fft.fft2(slopes(x) * taper.astype(x.real.dtype)) for x in (a, b))
    return ring_correlation(first, second, float(view.mean()))
