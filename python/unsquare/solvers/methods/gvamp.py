"""G-VAMP (Schniter, Rangan and Fletcher 2016), for any operator, channel and prior.

Three estimators take turns: the channel's posterior of z, the linear fit of z = Ax, and the prior's
denoiser. Each passes on only what it added: its estimate less its input times its divergence α,
over 1 − α. That Onsager term makes the next one's input the truth plus white noise.
"""

from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array
from unsquare.priors import Denoiser, Prior
from unsquare.solvers.noise import Noise
from unsquare.solvers.problem import Outcome, Problem, Rows, Watch

# The error counts as settled by comparing its means over two runs of this many iterations.
_WINDOW = 8
# Below this variance the errors evolve linearly, and only that of the norm of x needs damping.
_CLOSE = 0.03


@dataclass
class State(Rows):
    """A row for each item that is still being solved."""

    items: Array
    passes: Array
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

    def outcome(self, settled: Array) -> Outcome:
        unexplained = self.excess / self.r_variance
        return Outcome(self.x, self.errors[:, -1], settled, self.passes, self.freedom, unexplained)


def gvamp(
    problem: Problem,
    start: Array,
    variance: Array,
    noise: Noise,
    prior: Prior | None,
    *,
    tol: float,
    max_passes: Array,
    damping: float = 1.0,
    watch: Watch | None = None,
) -> Outcome:
    """Iterate from the message ω = A · start, which has that variance. ``start`` is overwritten."""
    damping = min(damping, (prior or Prior).damping)
    denoise = prior.denoiser(problem.signals, problem.units) if prior else None
    # Where it suits the prior, that is put on x times the light, and the linear step is trivial.
    whitened = prior is None or problem.gram.smooth or (prior.scale_free and problem.gram.diagonal)
    # Bounds in place of measurements, and priors that ask for damping, have other unstable modes.
    wary = (problem.saturated_count > 0) | (damping < 1)
    state = _begin(problem, start, variance, wary, has_field=not whitened)
    count = len(problem)
    running, outcome = np.ones(count, bool), None
    while True:
        close = _is_close(state)
        # Otherwise, a longer step than this would make the norm of x oscillate.
        eta = np.where(close, 1, min(damping, 1.6 / noise.stiffness))
        _channel_step(problem, state, noise, close)
        state.signal, fitted, x_variance = _signal_step(problem, state, denoise)
        size = _next_message(problem, state, fitted, eta)
        # The norm of x swings about its limit, and the variances know nothing of that.
        swing = np.minimum((size / state.size - 1) ** 2 / 25, 100 * x_variance)
        state.size, error = size, np.sqrt(x_variance / (size + x_variance) + swing)
        state.errors = np.column_stack([state.errors[:, 1:], error])
        if watch is not None:
            watch(state.items[running], state.x[running], state.passes[running])

        settled = _settled(state.errors, tol)
        spent = ~np.isfinite(error) | (state.passes >= max_passes[state.items])
        stopping = running & (settled | spent)
        if not stopping.any():
            continue
        if np.count_nonzero(stopping) == count:
            return state.outcome(settled)
        outcome = outcome or state.outcome(settled).take(np.arange(count))
        outcome.put(state.items[stopping], state.outcome(settled).take(stopping))
        running &= ~stopping
        if not running.any():
            return outcome
        # Dropping rows copies the others, so finished ones idle until there are a few.
        if running.mean() <= 0.75:
            rows = np.flatnonzero(running)
            problem, state, noise = problem.subset(rows), state.take(rows), noise.subset(rows)
            running = running[rows]


def _begin(
    problem: Problem, start: Array, variance: Array, wary: Array, *, has_field: bool
) -> State:
    count = len(problem)
    return State(
        items=np.arange(count),
        passes=np.zeros(count, int),
        x=start,
        message=problem.zeros(3 * problem.y.shape[1], real=True),
        signal=start,
        push=np.ones(count),
        keep=np.zeros(count),
        keep_gain=np.zeros(count),
        back=problem.gram.multiply(start, problem.backend).copy(),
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
    near = (s.variance + s.excess < _CLOSE) & (s.passes > 0)
    # The first few estimates also rise, as they recover from an overfitted start.
    s.wary |= near & (s.errors[:, -1] > s.errors[:, -2]) & np.isfinite(s.errors[:, -5])
    return np.asarray(near & ~s.wary)


def _channel_step(problem: Problem, s: State, noise: Noise, close: Array) -> None:
    """The one pass of an iteration: make ω, take the posterior, and apply the adjoint to r."""
    n = problem.A.shape[0]
    total = np.minimum(s.variance + s.excess, 1)
    step = [s.push, s.keep, s.keep_gain, s.reach, total]
    sums = noise.posterior_pass(problem, s.message, s.signal, s.data, step)
    fall, moved, outward = sums / (n * total)
    s.passes += 1

    # For a true variance, 1 − α is also `moved`, the mean of |ẑ − ω|² over that variance. Half of
    # it bounds 1 − α when ω is overfitted, as a spectral start is.
    alpha = _clip(np.minimum(1 - fall, np.maximum(1 - moved / 2, 0.5)), 1e-3, 1 - 1e-6)
    # The pass had to use the last reach; the new one follows by linearity.
    growth = 1 / (1 - alpha) / s.reach
    s.reach = 1 / (1 - alpha)
    # The part of ẑ − ω that only rescales ω would overshoot at that reach.
    stiffness = noise.stiffness / (2 if problem.real_field else 1)
    s.shift = close * s.reach * (1 / stiffness - 1) * outward * total
    terms = (1 - growth + s.shift, s.back), (growth / problem.delta, s.data)
    problem.backend.combine(s.data, *terms)

    # So the two measure the variance, and what the prediction lacks is noise. While the variance
    # is large that measurement is unstable, and the prediction stands.
    trust = 1 / (1 + (total / 0.1) ** 2)
    seen = _clip(total * _clip(moved * s.reach, 0.01, 100) ** trust, _least_variance(s), 1)
    s.excess = seen * (np.maximum(1 - s.variance / seen, 0) + np.minimum(s.excess / total, 1)) / 2
    s.variance = seen - s.excess
    s.r_variance = seen * alpha * s.reach + s.excess


def _signal_step(
    problem: Problem, s: State, denoise: Denoiser | None
) -> tuple[Array, Array, Array]:
    """x = (Q + P AᴴA)⁻¹ (c + P Aᴴr), with the prior's message (Q, c) renewed on the way.

    Returns the signal that best predicts z, the share of it that the data determine, and the
    variance of x.
    """
    gram = problem.gram
    p = problem.oversampling / s.r_variance  # δP, for each independent measurement.

    def fit() -> Array:
        """Into s.x. Returns its variance, leaving out what is not lit."""
        target = np.empty_like(s.x)
        prior_term = [(1, s.field)] if s.field.size else []
        problem.backend.combine(target, (p, s.data), *prior_term)
        s.passes += gram.solve(s.precision, p, target, s.x, problem.backend)
        return gram.mean(lambda value: 1 / (s.precision[:, None] + p[:, None] * value))

    def apply(denoise: Denoiser, noisy: Array, precision: Array) -> None:
        """From x plus noise of that precision, into s.x."""
        alpha = np.maximum(denoise(noisy, 1 / precision, s.x, s.items), 1e-4)
        s.precision = np.maximum(precision * (1 / alpha - 1), 1e-3)

    if denoise is not None and not s.field.size:
        apply(denoise, gram.whiten(s.data), p)
        variance = 1 / (p + s.precision)
        fit_of_z = gram.whiten(s.x)
        if fit_of_z is s.x:
            return s.x, p * variance, variance
        # Where the light is too dim to show x, the estimate shrinks to zero.
        gram.solve(
            variance,
            np.ones_like(p),
            gram.multiply(fit_of_z, problem.backend),
            s.x,
            problem.backend,
        )
        blur = variance[:, np.newaxis]
        return (
            fit_of_z,
            gram.lit_share * p * variance,
            gram.mean(lambda value: blur / (value + blur)),
        )

    variance = fit()
    if denoise is not None:
        variance += (1 - gram.lit_share) / s.precision
        added = np.maximum(1 / variance - s.precision, 1e-9)
        noisy = np.empty_like(s.x)
        problem.backend.combine(noisy, (1 / (variance * added), s.x), (-1 / added, s.field))
        apply(denoise, noisy, added)
        problem.backend.combine(s.field, (s.precision + added, s.x), (-added, noisy))
        variance = fit()
    return s.x, gram.lit_share - s.precision * variance, variance


def _next_message(problem: Problem, s: State, fitted: Array, eta: Array) -> Array:
    """ω ← η (Ax − α r)/(1 − α) + (1 − η) ω, for the next pass to carry out. Returns mean |x|²."""
    s.freedom = alpha = _clip(fitted / problem.oversampling, 0, 0.99)
    s.push = eta / (1 - alpha)
    onsager = -s.push * alpha
    s.keep, s.keep_gain = 1 - eta + onsager * (1 + s.shift), onsager * s.reach
    image = problem.gram.multiply(s.signal, problem.backend)
    problem.backend.combine(s.back, (s.push, image), (1 - eta, s.back), (onsager, s.data))
    # The old and the new error are nearly parallel, so it is their sizes that mix.
    deviation = eta * np.sqrt(s.r_variance * alpha / (1 - alpha)) + (1 - eta) * np.sqrt(s.variance)
    s.variance = _clip(deviation**2, _least_variance(s), 1)
    return np.asarray(problem.backend.dots(s.x, s.x) / s.x.shape[1])


def _clip(values: Array, least: float, most: float) -> Array:
    """``np.clip``, whose checks take longer than a pass over a small signal."""
    return np.minimum(np.maximum(values, least), most)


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
