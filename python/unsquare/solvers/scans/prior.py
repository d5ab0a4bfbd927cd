"""A scan's side of its turns with a prior, which takes the place of the total variation."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unsquare._arrays import Array
from unsquare.operators.windows import intensity
from unsquare.priors import Prior
from unsquare.solvers.scans.descent import descend
from unsquare.solvers.scans.scan import MARGIN, Fit, Scan
from unsquare.solvers.turns import Anchor, Turns

_STEPS = 2
# A learned prior gains nearly all in its first round. Others must move x much further.
_ROUNDS = {True: 1, False: 12}


class Rounds:
    """Those frames have so many pixels for each point that x is as stiff as its light says."""

    def __init__(self, scan: Scan, fit: Fit, rows: Array, view: Array) -> None:
        self._scan, self._fit, self._rows = scan, fit, rows
        self._held = replace(fit, learned=frozenset(), smoothness=0)
        light = scan.overlaps(fit, rows).scatter(intensity(fit.modes))
        self._light = float(light[scan.band(fit) if scan.A.is_spectral else view].mean())
        self._lit = view if scan.A.is_spectral else view[MARGIN:-MARGIN, MARGIN:-MARGIN]

    def run(self, prior: Prior, unit: Callable[[Fit], float]) -> Fit:
        scan, fit, gradient = self._scan, self._held, np.empty_like(self._fit.canvas)
        scan.run(fit, scan.usual_table(fit, self._rows), gradient)
        turns = Turns(prior, self._lit, unit(fit), False, scan.backend)
        start = scan.x(fit), scan.x(replace(fit, canvas=gradient))
        *_, (x, _) = itertools.islice(turns.run(self, *start, 1), _ROUNDS[prior.learned])
        return replace(self._fit, canvas=self._canvas(x))

    def pull(self, fitted: float) -> float:
        return self._light / 2

    def variance(self, fitted: float) -> float:
        return self._fit.noise / self._light

    def nearest(self, start: Array, anchor: Anchor) -> Array:
        fit = replace(self._held, canvas=self._canvas(start))
        pulled = replace(anchor, at=self._canvas(anchor.at))
        return self._scan.x(
            descend(self._scan, fit, self._rows, _STEPS, 0, anchor=pulled, told=False)[0]
        )

    def _canvas(self, x: Array) -> Array:
        canvas = self._fit.canvas.copy()
        canvas[MARGIN:-MARGIN, MARGIN:-MARGIN] = self._scan.A.to_canvas(x)
        return self._scan.in_band(canvas, self._fit)
