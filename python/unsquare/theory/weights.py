"""The joint law of T(y) and m(y), for a pre-processing function that is only called."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unsquare._arrays import Array
from unsquare.preprocess import Preprocess
from unsquare.theory.law import FINE, Law
from unsquare.theory.panels import Panels, refine

_UNBOUNDED = (
    "preprocess is unbounded above, so the top eigenvector follows a few measurements and has no "
    "limit. Bound it, as us.preprocess.trimming() does; if y can be negative, use max(y, 0)"
)


class Weights(NamedTuple):
    t: Array
    probability: Array
    m: Array
    supremum: float
    scale: float
    """A typical size of T."""


def law_of_weights(preprocess: Preprocess, law: Law) -> Weights:
    """A rule with panels graded towards the jumps of T and towards its supremum."""
    if not callable(preprocess):
        raise ValueError(f"expected a function of y / mean(y) as preprocess, not {preprocess!r}")
    integers = bool(law.support.step)
    y, probability, _ = law.rule
    t = _apply(preprocess, y / law.unit)
    if not np.isfinite(t[probability > 1e-20]).all():
        raise ValueError(
            "preprocess returned NaN or infinity for values of y that occur; "
            "bound it, as us.preprocess.floored() does where y is zero"
        )
    # T may be unbounded below, so its size is judged without the least tenth.
    usual = np.quantile(t, 0.1, weights=np.abs(probability), method="inverted_cdf")
    scale = float(max(-usual, t.max(), 0)) or 1.0
    if not math.isfinite(scale) or np.isnan(t).any():
        raise ValueError(_UNBOUNDED)

    # Each panel's error counts by its probability.
    _, low, high = law.panels
    panels = Panels(np.arange(len(low)), low, high)
    home = np.searchsorted(low, law.support.coordinate(y), side="right") - 1
    density = np.bincount(home, probability, len(low)) / (high - low)
    panels = panels.select(density > 0)
    seen = [t.max()]

    def weights_at(coordinate: Array) -> Array:
        values = _apply(preprocess, law.support.value(coordinate) / law.unit)
        seen.append(np.fmax.reduce(values, axis=None))
        return np.clip(values, -1e12 * scale, 1e12 * scale)

    if not integers:
        panels = _cut_at_jumps(panels, weights_at, scale)
    panels = refine(
        panels,
        lambda owner, x: density[owner] * np.arcsinh(weights_at(x) / scale),
        FINE,
        integers=integers,
    )
    limit = getattr(preprocess, "supremum", None)
    top = max(*seen, _limit_at_ends(preprocess, law, scale) if limit is None else limit)
    if not top < 1e4 * scale:
        raise ValueError(_UNBOUNDED)
    # The formulas average powers of 1 / (s − T), with s just above the supremum.
    panels = refine(
        panels,
        lambda owner, x: density[owner] * np.log(np.maximum(top - weights_at(x), 0) / scale + 1e-6),
        FINE,
        integers=integers,
    )
    y, probability, m = law.rule_on(panels)
    t = np.maximum(_apply(preprocess, y / law.unit), -1e12 * scale)
    return Weights(t, probability / probability.sum(), m, float(max(top, *seen, t.max())), scale)


def _cut_at_jumps(panels: Panels, weights_at: Callable[[Array], Array], scale: float) -> Panels:
    """Two jumps close together can hide between the nodes of a rule, so scan for them first."""
    grid = np.linspace(panels.low, panels.high, 513, axis=1)
    steps = np.abs(np.diff(weights_at(grid[:, 1:-1])))
    around = np.pad(steps, ((0, 0), (1, 1)), mode="edge")
    abrupt = steps > 5 * np.minimum(around[:, :-2], around[:, 2:]) + 1e-3 * scale
    is_edge = np.pad(abrupt, ((0, 0), (1, 0)), constant_values=True)
    rows, columns = np.nonzero(is_edge)
    low = grid[rows, np.where(columns > 0, columns + 1, 0)]
    last = np.r_[rows[1:] != rows[:-1], True]
    return Panels(panels.owner[rows], low, np.where(last, panels.high[rows], np.roll(low, -1)))


def _limit_at_ends(preprocess: Preprocess, law: Law, scale: float) -> float:
    """The most that T reaches where no node does: far out, and next to zero."""
    sizes = np.r_[1e-100, 1e-50, np.geomspace(1e-12, 1e12, 97), 1e50, 1e100]
    y = law.support.nearest(np.outer([-1, 1], sizes * law.unit).ravel())
    possible = law.is_possible(y) & ((y != 0) | bool(law.support.step))
    t = np.where(possible, np.fmax(_apply(preprocess, y / law.unit), -np.inf), -np.inf)
    t = t.reshape(2, -1)
    # Still rising past everything else, fifty decades on.
    if t[:, [0, -1]].max() > t[:, 1:-1].max() + 1e-2 * scale:
        raise ValueError(_UNBOUNDED)
    return float(t.max())


def _apply(preprocess: Preprocess, y: Array) -> Array:
    with np.errstate(all="ignore"):
        t = np.asarray(preprocess(y.flatten()))
    if t.shape != (y.size,) or t.dtype.kind not in "biuf":
        raise ValueError(
            f"expected preprocess to return real values of shape {(y.size,)}, "
            f"but got {t.dtype} of shape {t.shape}"
        )
    return t.astype(np.float64).reshape(y.shape)
