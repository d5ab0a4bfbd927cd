"""Any prior's denoiser D and the data, taking turns until they agree (ADMM).

They agree where message passing would: x = D(r; v), with r = x − ∇loss / pull. The pull and the
variance v follow from the share of x that is fitted, as if the fields were a random rotation of x.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unsquare._arrays import Array, working_dtype
from unsquare.priors import Prior, Signals
from unsquare.solvers.fit import limits
from unsquare.solvers.fit.charts import Anchor
from unsquare.solvers.fit.descent import descend
from unsquare.solvers.fit.held_out import Misfit
from unsquare.solvers.fit.state import OBJECT


class Turns:
    """From the misfit of a settled fit. The instrument stays, or a prior's bias would drive it."""

    def __init__(self, first: Misfit, prior: Prior) -> None:
        self._first, self._prior = first, prior
        self._experiment = experiment = first.experiment
        self._held = replace(first.fit, free=frozenset(), smoothness=0)
        self._light, fields = experiment.coverage(first.fit)
        points = int(np.count_nonzero(experiment.view(first.fit)))
        # Of the real numbers in the fields, the share that is measured, and the share that x has.
        self._measured = min(experiment.count / (2 * fields * points), 0.5)
        self._unknown = 1 / (fields * (2 if experiment.real else 1))

    def run(self) -> Iterator[tuple[Misfit, float]]:
        """Yields each denoised fit's misfit, and its variance at a point."""
        experiment, misfit, held = self._experiment, self._first, self._held
        x, prior = experiment.image(held), self._prior
        lines = (np.flatnonzero(experiment.lit(held).any(axis=1 - axis)) for axis in (0, 1))
        lit = tuple(slice(at[0], at[-1] + 1) for at in lines)
        box = lit if prior.learned else experiment.asked_part
        size = float(np.sqrt(np.mean(np.abs(x[box]) ** 2))) or 1
        dtype = working_dtype(x.dtype, real=experiment.real)
        signals = Signals(x[box].shape, dtype, experiment.backend)
        denoise = prior.denoiser(signals, np.array([experiment.unit(held) * size]))
        fitted = min(1, (1 - misfit.inflation**-2) * self._measured / self._unknown)
        pull = self._pull(fitted)
        lag = self._gradient() / -pull
        for turn in itertools.count():
            noisy, variance = x + lag, self._variance(fitted, misfit)
            rows = ((noisy.real if experiment.real else noisy)[box] / size).reshape(1, -1)
            out, noise = np.empty_like(rows), np.array([max(variance / size**2, 1e-14)])
            for _ in range(limits.FIRST_LESSONS if prior.learned and not turn else 1):
                fitted = float(np.clip(denoise(rows, noise, out, np.zeros(1, int))[0], 0, 1))
            denoised = noisy.copy()
            np.multiply(out.reshape(signals.shape), size, out=denoised[box])
            values = {OBJECT: experiment.object_of(denoised, held)}
            misfit = Misfit(experiment, self._first.fit.with_values(values))
            yield misfit, fitted * variance
            last, pull = pull, self._pull(fitted)
            lag = (noisy - denoised) * (last / pull)
            anchor = Anchor(experiment.object_of(denoised - lag, held), pull)
            nearest = descend(experiment, held.with_values(values), limits.TURN_STEPS, 0, anchor)
            x = experiment.image(nearest.fit)

    def _gradient(self) -> Array | float:
        """That of the data's loss by the image. It vanishes unless some smoothing opposed it."""
        experiment, held = self._experiment, self._held
        if not self._first.fit.smoothness:
            return 0
        slopes = experiment.evaluator(held)(held, ())[1]
        gradient = experiment.image(held.with_values({OBJECT: slopes[OBJECT]}))
        return gradient.real if experiment.real else gradient

    def _pull(self, fitted: float) -> float:
        """How stiff the loss is at a point, once its neighbours have given way."""
        share = (self._measured - fitted * self._unknown) / (1 - fitted * self._unknown + 1e-9)
        return self._light * max(share, limits.LEAST_PULL * self._measured)

    def _variance(self, fitted: float, misfit: Misfit) -> float:
        """That of the noise in r."""
        first, parts = self._first, 1 if self._experiment.real else 2
        # Dark pixels have less than their share of the noise.
        noise = misfit.held * first.fit.noise / (first.fitted + 1e-30)
        return parts * (1 - fitted * self._unknown) * noise / (self._measured * self._light)
