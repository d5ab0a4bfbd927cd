"""The distance between two fits, less whatever no data could show."""

import functools
import math
import operator

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.state import Fit
from unsquare.solvers.fit.unknown import Gauge


def gauge_of(experiment: Experiment, fit: Fit) -> Gauge:
    gauges = (it.gauge(fit) for it in experiment.unknowns if it.name in fit.free)
    return functools.reduce(operator.or_, gauges, Gauge.PHASE)


def difference(experiment: Experiment, fit: Fit, other: Fit, view: Array) -> Array:
    """The other's x less the fit's, over the view and relative to the fit's norm."""
    first, second = (experiment.image(one) * experiment.unit(one) for one in (fit, other))
    size = math.sqrt(np.sum(np.abs(first[view]) ** 2, dtype=float)) or 1
    x, y = first[view] / size, second[view] / size
    change = y * np.sign(np.sum(x * y.conj())) - x
    gauge = gauge_of(experiment, fit)
    directions: list[Array] = [1j * x]
    places = [(at - at.mean()).astype(x.real.dtype) for at in np.nonzero(view)]
    if Gauge.FACTOR in gauge:
        directions.append(x)
    if Gauge.RAMP in gauge:
        directions += [1j * x * at for at in places]
    if Gauge.TREND in gauge:
        directions += [x * at for at in places]
    if Gauge.SHIFT in gauge:
        directions += [slope[view] / size for slope in image_slopes(first)]
    basis = np.ascontiguousarray(directions).view(x.real.dtype)
    products = np.einsum("ai,bi->ab", basis, basis, dtype=float)
    lengths = np.sqrt(np.diag(products)) + 1e-30
    along = np.einsum("ai,i", basis, change.view(basis.dtype), dtype=float) / lengths
    if not np.isfinite(along).all():
        return np.asarray(change)
    weights = np.linalg.lstsq(products / np.outer(lengths, lengths), along, rcond=1e-6)[0] / lengths
    return np.asarray(change - np.einsum("a,ai", weights.astype(basis.dtype), basis).view(x.dtype))


def distance(experiment: Experiment, fit: Fit, other: Fit, view: Array) -> float:
    return math.sqrt(np.sum(np.abs(difference(experiment, fit, other, view)) ** 2))


def image_slopes(image: Array) -> list[Array]:
    """The derivatives down and across, by central differences."""
    return [(np.roll(image, -1, axis) - np.roll(image, 1, axis)) / 2 for axis in (0, 1)]
