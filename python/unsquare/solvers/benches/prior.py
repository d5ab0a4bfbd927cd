"""A bench's side of its turns with a prior.

The pull and the variance follow from how much of x is fitted, as if the fields were a random
rotation of it, and from the misfit of the pixels that are held out.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unsquare._arrays import Array
from unsquare.priors import Prior
from unsquare.solvers.benches.bench import Fit
from unsquare.solvers.benches.descent import descend
from unsquare.solvers.benches.misfit import Misfit
from unsquare.solvers.turns import Anchor, Turns

_STEPS = 3
_LEAST_PULL = 0.05


class Rounds:
    """From a fit at the sample, and its misfit."""

    def __init__(self, fit: Fit, misfit: Misfit, view: Array) -> None:
        self._fit, self._misfit, self._bench = fit, misfit, misfit.bench
        # The bench and the slow phase stay as they are, or a prior's bias would drive them.
        self._held = replace(fit, learned=frozenset(), smoothness=0)
        bench, frames = misfit.bench, len(fit.table)
        # Of the real numbers in the fields, the share that is measured, and the share that x has.
        self._measured = min(bench.count / (2 * frames * int(np.count_nonzero(view))), 0.5)
        self._unknown = 1 / (frames * (1 + bench.real))
        self._light = float(bench.light[view].mean())

    def run(self, prior: Prior, unit: float) -> Iterator[tuple[Misfit, float]]:
        """Yields each denoised fit's misfit, and its variance at a point."""
        bench, gradient = self._bench, np.zeros_like(self._fit.x)
        if self._fit.smoothness:
            bench.run(self._held, gradient)
        fitted = min(1, (1 - self._misfit.inflation**-2) * self._measured / self._unknown)
        turns = Turns(prior, bench.light > 0, unit, bench.real, bench.backend)
        for x, variance in turns.run(self, self._fit.x, gradient, fitted):
            self._misfit = Misfit(bench, replace(self._fit, x=x))
            yield self._misfit, variance

    def pull(self, fitted: float) -> float:
        share = (self._measured - fitted * self._unknown) / (1 - fitted * self._unknown + 1e-9)
        return self._light * max(share, _LEAST_PULL * self._measured)

    def variance(self, fitted: float) -> float:
        spare = (2 - self._bench.real) * (1 - fitted * self._unknown)
        return spare * self._misfit.held / (self._measured * self._light)

    def nearest(self, start: Array, anchor: Anchor) -> Array:
        return descend(self._bench, replace(self._held, x=start), _STEPS, 0, anchor)[0].x
