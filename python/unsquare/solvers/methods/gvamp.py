"""G-VAMP (Schniter, Rangan and Fletcher 2016), for any operator, channel and prior.

Three estimators take turns: the channel's posterior of z, the linear fit of z = Ax, and the prior's
denoiser. Each passes on only what it added: its estimate less its input times its divergence α,
over 1 − α. That Onsager term makes the next one's input the truth plus white noise.
"""

from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array, clip
from unsquare.data.rows import Rows
from unsquare.operators.gram import Beam, Gram
from unsquare.priors import Denoiser, Prior
from unsquare.priors.colors import Together
from unsquare.solvers.methods.base import Step, Steps
from unsquare.solvers.methods.posterior import Posteriors
from unsquare.solvers.problem import Problem
from unsquare.solvers.starts import Start

# The error counts as settled by comparing its means over two runs of this many iterations.
_WINDOW = 8
# Where iterations are costly, so many will do, if the error has fallen and risen by no more than
# these shares. It rises a little while the prior unlearns the noise of the first iterations.
_SHORT_WINDOW, _FLAT = 4, (0.003, 0.012)
# Below this variance the errors evolve linearly, and only that of the norm of x needs damping.
_CLOSE = 0.03
# Behind uneven masks and too few of them, a full step of an adaptive prior's message lets slow
# errors of phase grow by a fifth an iteration.
_PRIOR_SHARE = 0.8


@dataclass
class State(Rows):
    """A row for each item that is still being solved."""

    items: Array
    x: Array
    # The next message to the channel is ω ← push · A signal + (keep + keep_gain · s) ω, where the
    # last posterior mean was ẑ = (1 + s) ω. The core holds ω and s in `message`.
    message: Array
    signal: Array
    push: Array
    keep: Array
    keep_gain: Array
    back: Array  # Aᴴω / δ for that message, known by linearity.
    variance: Array  # Of z about ω.
    excess: Array  # The variance of noise on z that the channel does not account for.
    # The channel's message to the linear step is r = (1 + shift) ω + reach · (ẑ − ω).
    reach: Array
    shift: Array
    data: Array  # Aᴴr / δ
    r_variance: Array
    # The prior's message to the linear step: its precision, and that times its mean.
    precision: Array
    field: Array
    freedom: Array  # The α of the linear step.
    size: Array  # The mean of |x|².
    errors: Array  # The recent estimates of the relative error, the latest last.
    wary: Array  # It stays damped however close it comes.


def gvamp(problem: Problem, start: Start, damping: float = 1.0) -> Steps:
    """Iterate from the message ω = A · start."""
    prior, signals, beam = problem.prior_in_light
    damping = min(damping, (prior or Prior).damping)
    gram = problem.gram if beam is None else beam.fine
    denoise = prior.denoiser(signals, problem.units) if prior else None
    # Where it suits the prior, that is put on x times the light, and the linear step is trivial.
    whitened = prior is None or gram.smooth or (prior.scale_free and gram.diagonal)
    # Bounds in place of measurements, and priors that ask for damping, have other unstable modes.
    wary = (problem.saturated_count > 0) | (damping < 1)
    s = _begin(problem, start.x, start.variance, wary, has_field=not whitened)
    close, posteriors = np.zeros(len(problem), bool), Posteriors(problem)
    while True:
        # Otherwise, a longer step than this would make the norm of x oscillate.
        eta = np.where(close, 1, min(damping, 1.6 / problem.noise.kind.stiffness))
        _channel_step(problem, posteriors, s, close)
        # Colours are not joined under a beam that their prior is not told of.
        if isinstance(denoise, Together) and beam is problem.gram.beam:
            denoise.observe(s.variance, s.r_variance)
        if beam is None:
            s.signal, fitted, x_variance = _signal_step(problem, gram, s, s.data, denoise)
        else:
            s.signal, fitted, x_variance = _step_under_beam(problem, beam, s, denoise)
        size = _next_message(problem, s, fitted, eta)
        # The norm of x swings about its limit, and the variances know nothing of that.
        swing = np.minimum((size / s.size - 1) ** 2 / 25, 100 * x_variance)
        s.size, error = size, np.sqrt(x_variance / (size + x_variance) + swing)
        s.errors = np.column_stack([s.errors[:, 1:], error])
        settled = _settled(s.errors, problem.plan.tol) | ~np.isfinite(error)
        if prior is not None and prior.adaptive:
            settled |= _flat(s.errors)
        left = yield Step(s.x, settled, error, s.freedom, s.r_variance, s.excess, 1 / s.precision)
        if left is not None:
            problem, s = left[0], s.take(left[1])
            posteriors.keep(*left)
        close = _is_close(s)


def _begin(
    problem: Problem, start: Array, variance: Array, wary: Array, *, has_field: bool
) -> State:
    count = len(problem)
    return State(
        items=np.arange(count),
        x=start,
        message=problem.zeros(3 * problem.y.shape[1], real=True),
        signal=start,
        push=np.ones(count),
        keep=np.zeros(count),
        keep_gain=np.zeros(count),
        back=problem.times_gram(start).copy(),
        variance=np.array(variance, float),
        excess=np.zeros(count),
        reach=np.full(count, 2.0),
        shift=np.zeros(count),
        data=problem.zeros(),
        r_variance=np.ones(count),
        precision=np.ones(count),
        field=problem.zeros() if has_field else np.zeros((count, 0)),
        freedom=np.ones(count),
        size=np.ones(count),
        errors=np.full((count, 2 * _WINDOW), np.nan),
        wary=wary,
    )


def _is_close(s: State) -> Array:
    """Whether to take a full step: near x, until the error rises, as it may under uneven masks."""
    near = s.variance + s.excess < _CLOSE
    # The first few estimates also rise, as they recover from an overfitted start.
    s.wary |= near & (s.errors[:, -1] > s.errors[:, -2]) & np.isfinite(s.errors[:, -5])
    return np.asarray(near & ~s.wary)


def _channel_step(problem: Problem, posteriors: Posteriors, s: State, close: Array) -> None:
    """The one pass of an iteration: make ω, take the posterior, and apply the adjoint to r."""
    n = problem.A.shape[0]
    total = np.minimum(s.variance + s.excess, 1)
    step = [s.push, s.keep, s.keep_gain, s.reach, total]
    sums = posteriors.run_pass(s.message, s.signal, s.data, step)
    fall, moved, outward = sums / (n * total)

    # For a true variance, 1 − α is also `moved`, the mean of |ẑ − ω|² over that variance. Half of
    # it bounds 1 − α when ω is overfitted, as a spectral start is.
    alpha = clip(np.minimum(1 - fall, np.maximum(1 - moved / 2, 0.5)), 1e-3, 1 - 1e-6)
    # The pass had to use the last reach; the new one follows by linearity.
    growth = 1 / (1 - alpha) / s.reach
    s.reach = 1 / (1 - alpha)
    # The part of ẑ − ω that only rescales ω would overshoot at that reach.
    stiffness = problem.noise.kind.stiffness * problem.parts / 2
    s.shift = close * s.reach * (1 / stiffness - 1) * outward * total
    terms = (1 - growth + s.shift, s.back), (growth / problem.delta, s.data)
    problem.backend.combine(s.data, *terms)

    # So the two measure the variance, and what the prediction lacks is noise. While the variance
    # is large that measurement is unstable, and the prediction stands.
    trust = 1 / (1 + (total / 0.1) ** 2)
    seen = clip(total * clip(moved * s.reach, 0.01, 100) ** trust, _least_variance(s), 1)
    s.excess = seen * (np.maximum(1 - s.variance / seen, 0) + np.minimum(s.excess / total, 1)) / 2
    s.variance = seen - s.excess
    s.r_variance = seen * alpha * s.reach + s.excess
    if problem.noise.most is not None:
        _revise_gain(
            posteriors.level, problem.noise.most, s, np.minimum(seen / total, 1), problem.parts
        )


def _revise_gain(gain: Array, most: Array, s: State, misfit: Array, parts: int) -> None:
    """In place: the fit shows a learned gain better than the dark values did, up to their limit.

    ``misfit`` is below one if the noise is less than was assumed.
    """
    worth = parts / 4  # The variance of noise on z that a unit of gain stands for.
    gain *= misfit ** (worth * gain / (worth * gain + s.variance))
    taken = np.clip(worth * (most - gain), 0, s.excess / 2) * (s.variance < worth * most)
    gain += taken / worth
    s.excess -= taken


def _signal_step(
    problem: Problem, gram: Gram, s: State, data: Array, denoise: Denoiser | None
) -> tuple[Array, Array, Array]:
    """x = (Q + P AᴴA)⁻¹ (c + P Aᴴr), with the prior's message (Q, c) renewed on the way.

    Returns the signal that best predicts z, the share of it that the data determine, and the
    variance of x.
    """
    p = problem.oversampling / s.r_variance  # δP, for each independent measurement.

    def fit() -> Array:
        """Into s.x. Returns its variance, leaving out what is not lit."""
        target = np.empty_like(s.x)
        prior_term = [(1, s.field)] if s.field.size else []
        problem.backend.combine(target, (p, data), *prior_term)
        problem.budget.spend(gram.solve(s.precision, p, target, s.x, problem.backend))
        return gram.mean(lambda value: 1 / (s.precision[:, None] + p[:, None] * value))

    def apply(denoise: Denoiser, noisy: Array, precision: Array) -> None:
        """From x plus noise of that precision, into s.x."""
        alpha = np.maximum(denoise(noisy, 1 / precision, s.x, s.items), 1e-4)
        s.precision = np.maximum(precision * (1 / alpha - 1), 1e-3)

    if denoise is not None and not s.field.size:
        apply(denoise, gram.whiten(data), p)
        variance = 1 / (p + s.precision)
        fit_of_z = gram.whiten(s.x)
        if fit_of_z is s.x:
            return s.x, p * variance, variance
        _shrink(problem, gram, s, fit_of_z, variance)
        return fit_of_z, gram.lit_share * p * variance, _dim_variance(gram, variance)

    variance = fit()
    if denoise is not None:
        variance += (1 - gram.lit_share) / s.precision
        added = np.maximum(1 / variance - s.precision, 1e-9)
        noisy = np.empty_like(s.x)
        problem.backend.combine(noisy, (1 / (variance * added), s.x), (-1 / added, s.field))
        old = s.precision
        apply(denoise, noisy, added)
        new, share = s.precision, _prior_share(problem)
        s.precision = (share / np.sqrt(new) + (1 - share) / np.sqrt(old)) ** -2
        weight, kept = share * s.precision / new, (1 - share) * s.precision / old
        terms = (weight * (new + added), s.x), (-weight * added, noisy), (kept, s.field)
        problem.backend.combine(s.field, *terms[: 2 + kept.any()])
        variance = fit()
    return s.x, gram.lit_share - s.precision * variance, variance


def _prior_share(problem: Problem) -> Array:
    """How much of the prior's new message to take."""
    prior = problem.plan.prior
    return np.where(problem.is_tall | (prior is None or not prior.adaptive), 1, _PRIOR_SHARE)


def _step_under_beam(
    problem: Problem, beam: Beam, s: State, denoise: Denoiser | None
) -> tuple[Array, Array, Array]:
    """The same step, taken on x times the beam."""
    lit, fitted, variance = _signal_step(problem, beam.fine, s, beam.slow.whiten(s.data), denoise)
    fit_of_z, slow, local = beam.slow.whiten(lit), beam.slow, variance
    _shrink(problem, slow, s, fit_of_z, variance)
    # An adaptive prior leaves no noise where x is too dim to show, so the rest has above the mean.
    most = np.maximum(variance, s.r_variance / problem.oversampling)
    for _ in range(4):
        local = np.minimum(variance / (1 - _dim_variance(slow, local) / slow.lit_share), most)
    return fit_of_z, slow.lit_share * fitted, _dim_variance(slow, local)


def _shrink(problem: Problem, light: Gram, s: State, fit: Array, variance: Array) -> None:
    """Into s.x: the fit, shrunk to zero where the light is too dim to show x."""
    backend = problem.backend
    light.solve(variance, np.ones_like(variance), light.multiply(fit, backend), s.x, backend)


def _dim_variance(light: Gram, variance: Array) -> Array:
    """That of x, from that of x times the root of the light."""
    return light.mean(lambda value: variance[:, np.newaxis] / (value + variance[:, np.newaxis]))


def _next_message(problem: Problem, s: State, fitted: Array, eta: Array) -> Array:
    """ω ← η (Ax − α r)/(1 − α) + (1 − η) ω, for the next pass to carry out. Returns mean |x|²."""
    s.freedom = alpha = clip(fitted / problem.oversampling, 0, 0.99)
    s.push = eta / (1 - alpha)
    onsager = -s.push * alpha
    s.keep, s.keep_gain = 1 - eta + onsager * (1 + s.shift), onsager * s.reach
    image = problem.times_gram(s.signal)
    problem.backend.combine(s.back, (s.push, image), (1 - eta, s.back), (onsager, s.data))
    # The old and the new error are nearly parallel, so it is their sizes that mix.
    deviation = eta * np.sqrt(s.r_variance * alpha / (1 - alpha)) + (1 - eta) * np.sqrt(s.variance)
    s.variance = clip(deviation**2, _least_variance(s), 1)
    return np.asarray(problem.backend.dots(s.x, s.x) / s.x.shape[1])


def _least_variance(s: State) -> float:
    return float(np.finfo(s.x.dtype).eps) ** 2


def _settled(errors: Array, tol: float) -> Array:
    """Whether the error is below tol, or has all but stopped changing."""
    earlier, recent = errors[:, :_WINDOW].sum(axis=1), errors[:, _WINDOW:].sum(axis=1)
    # Before the signal has emerged, slow progress is still progress.
    patience = np.where(errors[:, -1] < 0.25, 0.02, 0.002)
    level = np.abs(earlier - recent) <= patience * recent
    if level.any():
        # The two means also match across a hump.
        level &= ~(errors[:, -3:] < 0.95 * errors[:, -4:-1]).all(axis=1)
    return np.asarray((errors[:, -1] <= tol) | level)


def _flat(errors: Array) -> Array:
    """Whether an error that has emerged from the start's has stopped falling."""
    changes = errors[:, -_SHORT_WINDOW:] / errors[:, -_SHORT_WINDOW, np.newaxis] - 1
    flat = np.all((changes > -_FLAT[0]) & (changes < _FLAT[1]), axis=1)
    return np.asarray(flat & (errors[:, -1] < 0.25) & np.isfinite(errors[:, -_WINDOW]))
