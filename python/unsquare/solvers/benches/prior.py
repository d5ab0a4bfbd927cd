"""Any prior's denoiser D and the data, taking turns until they agree (ADMM).

They agree where message passing would: x = D(r; v), with r = x − ∇loss / pull. The pull and the
variance v follow from how much of x is fitted, as if the fields were a random rotation of it.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unsquare._arrays import Array, working_dtype
from unsquare.priors import Prior, Signals
from unsquare.solvers.benches.bench import Fit
from unsquare.solvers.benches.descent import Anchor, descend
from unsquare.solvers.benches.misfit import Misfit

_STEPS = 3
_LEAST_PULL = 0.05
_FIRST_LESSONS = 3


def rounds(
    misfit: Misfit, fit: Fit, prior: Prior, view: Array, unit: float
) -> Iterator[tuple[Misfit, float]]:
    """From a fit at the sample, yields each denoised one's misfit, and its variance at a point.

    ``unit`` takes x to the user's units.
    """
    bench, frames = misfit.bench, len(fit.table)
    # Where no light falls, x is no part of the picture that a prior could learn from.
    lines = (np.flatnonzero(bench.light.any(axis=1 - axis)) for axis in (0, 1))
    box = tuple(slice(at[0], at[-1] + 1) if prior.learned else slice(None) for at in lines)
    size = float(np.sqrt(np.mean(np.abs(fit.x[box]) ** 2))) or 1
    signals = Signals(fit.x[box].shape, working_dtype(fit.x.dtype, real=bench.real), bench.backend)
    denoise = prior.denoiser(signals, np.array([unit * size]))

    # Of the real numbers in the fields, the share that is measured, and the share that x has.
    measured = min(bench.count / (2 * frames * int(np.count_nonzero(view))), 0.5)
    unknown, light = 1 / (frames * (1 + bench.real)), float(bench.light[view].mean())
    fitted = min(1, (1 - misfit.inflation**-2) * measured / unknown)

    def pull_for(fitted: float) -> float:
        share = (measured - fitted * unknown) / (1 - fitted * unknown + 1e-9)
        return light * max(share, _LEAST_PULL * measured)

    # The bench and the slow phase stay as they are, or a prior's bias would drive them.
    held, pull = replace(fit, learned=frozenset(), smoothness=0), pull_for(fitted)
    lag = np.zeros_like(fit.x)
    if fit.smoothness:
        bench.run(held, lag)
        lag = (lag.real if bench.real else lag) / -pull
    for turn in itertools.count():
        variance = (2 - bench.real) * misfit.held * (1 - fitted * unknown) / (measured * light)
        noisy = held.x + lag
        rows = ((noisy.real if bench.real else noisy)[box] / size).reshape(1, -1)
        out, noise = np.empty_like(rows), np.array([max(variance / size**2, 1e-14)])
        for _ in range(_FIRST_LESSONS if prior.learned and not turn else 1):
            fitted = float(np.clip(denoise(rows, noise, out, np.zeros(1, int))[0], 0, 1))
        x = noisy.copy()
        np.multiply(out.reshape(signals.shape), size, out=x[box])
        yield (misfit := Misfit(bench, replace(fit, x=x))), fitted * variance
        last, pull = pull, pull_for(fitted)
        lag = (noisy - x) * (last / pull)
        held = descend(bench, replace(held, x=x), _STEPS, 0, Anchor(x - lag, pull))[0]
