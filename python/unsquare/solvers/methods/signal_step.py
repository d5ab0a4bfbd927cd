"""The signal's half of an iteration of G-VAMP: the linear fit of z = Ax, and the prior."""

from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array
from unsquare.backends import Backend
from unsquare.data.rows import Rows
from unsquare.operators.gram import Beam, Gram
from unsquare.priors import Denoiser
from unsquare.priors.base import Attentive, Progress
from unsquare.solvers.problem import Problem

# Behind uneven masks, with too few of them or a beam too, a full step of an adaptive prior's
# message lets slow errors of phase grow by a fifth an iteration.
_PRIOR_SHARE = 0.8


@dataclass
class Belief(Rows):
    """The estimate of each item, and the prior's message to the linear fit."""

    items: Array  # Which of the solve's items the rows are.
    x: Array
    precision: Array  # Q, of that message.
    field: Array  # Q times its mean. It is empty where the fit is a mere division.
    share: Array  # How much of a new message is taken.


@dataclass(frozen=True)
class Fit:
    signal: Array  # The x that best predicts z.
    fitted: Array  # The share of it that the data determine.
    variance: Array  # Of x.
    passes: Array


class SignalStep:
    """x = (Q + P AᴴA)⁻¹ (c + P Aᴴr), with the prior's message (Q, c) renewed on the way."""

    def __init__(self, problem: Problem) -> None:
        self.prior, signals, self._beam = problem.prior_in_light
        self._backend: Backend = problem.backend
        self._oversampling = problem.oversampling
        self._gram = problem.gram if self._beam is None else self._beam.fine
        self._denoise = self.prior.denoiser(signals, problem.units) if self.prior else None
        # Where it suits the prior, that is put on x times the light, and the fit is trivial.
        self._whitened = self.prior is not None and (
            self._gram.smooth or (self.prior.scale_free and self._gram.diagonal)
        )
        # Colours must not be joined under a beam that their prior is not told of.
        self.is_attentive = isinstance(self._denoise, Attentive) and self._beam is problem.gram.beam
        self.profile: Gram | None = None
        """What Q is multiplied by at each point of x, if the prior is on x times some light."""
        if self._whitened and problem.gram.diagonal:
            self.profile = problem.gram
        elif self._beam is not None:
            self.profile = self._beam.slow

    def begin(self, problem: Problem, x: Array) -> Belief:
        """With the message of a flat prior."""
        count, prior = len(problem), problem.plan.prior
        has_field = self.prior is not None and not self._whitened
        steady = problem.is_tall & (self._gram is problem.gram)
        return Belief(
            items=np.arange(count),
            x=x,
            precision=np.ones(count),
            field=problem.zeros() if has_field else np.zeros((count, 0)),
            share=np.where(steady | (prior is None or not prior.adaptive), 1, _PRIOR_SHARE),
        )

    def tell(self, progress: Progress, items: Array) -> None:
        """Pass that on to a denoiser that `is_attentive`."""
        assert isinstance(self._denoise, Attentive)
        self._denoise.observe(progress, items)

    def take(self, belief: Belief, data: Array, r_variance: Array, *, flat: bool = False) -> Fit:
        """Renew the belief in place, from ``data`` = Aᴴr / δ. ``flat`` leaves the prior out."""
        p = self._oversampling / r_variance  # δP, for each independent measurement.
        denoise = None if flat else self._denoise
        if self._beam is None:
            return self._fit(belief, data, p, denoise)
        return self._fit_under_beam(self._beam, belief, data, p, denoise)

    def _fit(self, belief: Belief, data: Array, p: Array, denoise: Denoiser | None) -> Fit:
        gram = self._gram
        if denoise is not None and self._whitened:
            _apply(denoise, belief, gram.whiten(data), p)
            variance, signal = 1 / (p + belief.precision), gram.whiten(belief.x)
            passes = np.zeros(len(p), int)
            if signal is belief.x:
                return Fit(signal, p * variance, variance, passes)
            self._shrink(gram, belief, signal, variance)
            return Fit(signal, gram.lit_share * p * variance, _dim_variance(gram, variance), passes)

        variance, passes = self._solve(belief, data, p)
        if denoise is not None:
            self._renew_prior(belief, variance + (1 - gram.lit_share) / belief.precision, denoise)
            variance, more = self._solve(belief, data, p)
            passes = passes + more
        return Fit(belief.x, gram.lit_share - belief.precision * variance, variance, passes)

    def _solve(self, belief: Belief, data: Array, p: Array) -> tuple[Array, Array]:
        """The linear fit, into x. Returns its variance over what is lit, and the passes it took."""
        q, target = belief.precision, np.empty_like(belief.x)
        prior_term = [(1, belief.field)] if belief.field.size else []
        self._backend.combine(target, (p, data), *prior_term)
        passes = self._gram.solve(q, p, target, belief.x, self._backend)
        return self._gram.mean(lambda value: 1 / (q[:, None] + p[:, None] * value)), passes

    def _renew_prior(self, belief: Belief, variance: Array, denoise: Denoiser) -> None:
        """Take the prior's message out of x, which has that variance, and denoise what is left."""
        old, share = belief.precision, belief.share
        added = np.maximum(1 / variance - old, 1e-9)
        noisy = np.empty_like(belief.x)
        self._backend.combine(noisy, (1 / (variance * added), belief.x), (-1 / added, belief.field))
        _apply(denoise, belief, noisy, added)
        new = belief.precision
        belief.precision = (share / np.sqrt(new) + (1 - share) / np.sqrt(old)) ** -2
        weight, kept = share * belief.precision / new, (1 - share) * belief.precision / old
        terms = [(weight * (new + added), belief.x), (-weight * added, noisy)]
        if kept.any():
            terms.append((kept, belief.field))
        self._backend.combine(belief.field, *terms)

    def _fit_under_beam(
        self, beam: Beam, belief: Belief, data: Array, p: Array, denoise: Denoiser | None
    ) -> Fit:
        """The same step, taken on x times the beam."""
        slow = beam.slow
        lit = self._fit(belief, slow.whiten(data), p, denoise)
        signal, local = slow.whiten(lit.signal), lit.variance
        self._shrink(slow, belief, signal, lit.variance)
        # An adaptive prior leaves no noise where x is too dim to show, so the rest has more.
        most = np.maximum(lit.variance, 1 / p)
        for _ in range(4):
            local = np.minimum(
                lit.variance / (1 - _dim_variance(slow, local) / slow.lit_share), most
            )
        return Fit(signal, slow.lit_share * lit.fitted, _dim_variance(slow, local), lit.passes)

    def _shrink(self, light: Gram, belief: Belief, signal: Array, variance: Array) -> None:
        """Into x: the signal, shrunk to zero where the light is too dim to show it."""
        lit = light.multiply(signal, self._backend)
        light.solve(variance, np.ones_like(variance), lit, belief.x, self._backend)


def _apply(denoise: Denoiser, belief: Belief, noisy: Array, precision: Array) -> None:
    """From x plus noise of that precision, into the belief's x and precision."""
    alpha = np.maximum(denoise(noisy, 1 / precision, belief.x, belief.items), 1e-4)
    belief.precision = np.maximum(precision * (1 / alpha - 1), 1e-3)


def _dim_variance(light: Gram, variance: Array) -> Array:
    """The variance of x, from that of x times the root of the light."""
    return light.mean(lambda value: variance[:, np.newaxis] / (value + variance[:, np.newaxis]))
