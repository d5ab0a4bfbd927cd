"""G-VAMP (Schniter, Rangan and Fletcher 2016), for any operator, channel and prior.

Three estimators take turns: the channel's posterior of z, the linear fit of z = Ax, and the prior's
denoiser. Each passes on only what it added: its estimate less its input times its divergence α,
over 1 − α. That Onsager term makes the next one's input the truth plus white noise.
"""

import numpy as np

from unsquare._arrays import Array
from unsquare.channels import Noiseless
from unsquare.priors import Prior
from unsquare.priors.base import Progress
from unsquare.priors.colors import Colors
from unsquare.solvers.methods import pace
from unsquare.solvers.methods.base import Step, Steps
from unsquare.solvers.methods.messages import AllAtOnce, InTurn, Messages
from unsquare.solvers.methods.posterior import Posteriors
from unsquare.solvers.methods.signal_step import SignalStep
from unsquare.solvers.problem import Problem
from unsquare.solvers.starts import Start
from unsquare.solvers.verdict.limits import LARGE

# From this many points on, a filter costs less than the part of a pass that it saves at first.
_FILTERED_EARLY = 2**15


def gvamp(problem: Problem, start: Start, damping: float = 1.0, *, in_turn: bool = True) -> Steps:
    """Iterate from the message ω = A · start. Without ``in_turn`` there is only one group."""
    run = _Run(problem, start, damping, in_turn=in_turn)
    while True:
        if (left := (yield run.iterate())) is not None:
            run.keep(*left)


def takes_turns(problem: Problem) -> bool:
    """Whether the problem's patterns are renewed one by one.

    A turn renews only its share of the messages, so it is already as damped as that.
    """
    A, damping = problem.A, (problem.plan.prior or Prior).damping
    return A.has_unitary_patterns and A.pattern_count >= max(2, 1 / damping)


class _Run:
    """The state of the iteration, with a row for each item that is still being solved."""

    def __init__(self, problem: Problem, start: Start, damping: float, *, in_turn: bool) -> None:
        self._signal_step, posteriors = SignalStep(problem), Posteriors(problem)
        self._prior = prior = self._signal_step.prior
        self._damping = min(damping, (prior or Prior).damping)
        self._messages: Messages
        if in_turn and takes_turns(problem) and posteriors.has_rule:
            self._messages = InTurn(problem, posteriors, start, self._signal_step.profile)
        else:
            self._messages = AllAtOnce(problem, posteriors, start, self._damping)
        self._belief = self._signal_step.begin(problem, start.x)
        self._size = np.ones(len(problem))  # The mean of |x|².
        self._errors = np.full((len(problem), 2 * pace.WINDOW), np.nan)
        self._iterations = 0
        self._forecasts = np.zeros(len(problem), int)  # How often it was foreseen to settle.

    def keep(self, problem: Problem, rows: Array) -> None:
        """Go on with those rows, which are that problem."""
        self._messages.keep(problem, rows)
        self._belief = self._belief.take(rows)
        self._size, self._errors = self._size[rows], self._errors[rows]
        self._forecasts = self._forecasts[rows]

    def iterate(self) -> Step:
        messages, belief = self._messages, self._belief
        if isinstance(messages, InTurn) and not messages.posteriors.has_rule:
            # A table has failed its check, and what takes its place needs all the fields at once.
            start = Start(belief.x, messages.variances["omega"])
            messages = AllAtOnce(messages.problem, messages.posteriors, start, self._damping)
            self._messages = messages
        self._iterations += 1
        earlier = messages.variances.copy()
        messages.renew(belief.x, self._errors)
        due = self._is_due()
        thorough = due
        if self._signal_step.is_attentive and due.any():
            progress = self._progress()
            self._signal_step.tell(progress, belief.items)
            thorough = due & ~progress.passing
        self._take_signal_step(due)
        if self._iterations == 1:  # The start has done its work.
            self._take_signal_step(~due, flat=True)

        variances, error = messages.variances.copy(), self._estimate_error()
        # A pattern that is much noisier than the others hardly counts in τ, but it does misfit.
        variance = (
            np.maximum(variances["r"], 2 * variances["excess"])
            if isinstance(messages, InTurn)
            else variances["r"]
        )
        return Step(
            x=belief.x,
            settled=self._has_settled(thorough, earlier),
            error=error,
            freedom=variances["beta"],
            variance=variance,
            excess=variances["excess"],
            doubt=1 / belief.precision,
        )

    def _progress(self, *, denoised: bool = False) -> Progress:
        noiseless = self._messages.problem.noise.kind is Noiseless
        return pace.progress(self._messages.variances, noiseless=noiseless, denoised=denoised)

    def _is_due(self) -> Array:
        """For each row, whether the signal's step will gain. With one group it is the only fit."""
        messages, prior = self._messages, self._prior
        count, variances = len(messages.problem), messages.variances
        if isinstance(messages, AllAtOnce) or self._signal_step.profile is not None:
            return np.ones(count, bool)
        if prior is not None and not prior.learned:
            return np.ones(count, bool)
        # Even a flat prior takes its step then, which clears the rounding that turns leave in x.
        due = pace.is_slowing(variances)
        if self._iterations == 1 and messages.problem.A.shape[1] >= _FILTERED_EARLY:
            due[:] = True
        due &= variances["x"] > min(messages.problem.plan.tol, 1) ** 2
        return np.full(count, due.any()) if isinstance(prior, Colors) else due

    def _take_signal_step(self, chosen: Array, *, flat: bool = False) -> None:
        if not chosen.any():
            return
        messages, belief, rows = self._messages, self._belief, np.flatnonzero(chosen)
        part = belief if len(rows) == len(chosen) else belief.take(rows)
        data, variance = messages.data(rows), messages.variances["r"][rows]
        fit = self._signal_step.take(part, data, variance, flat=flat)
        messages.take(rows, fit, part.precision)
        if part is not belief:
            belief.put(rows, part)

    def _estimate_error(self) -> Array:
        x, variance, errors = self._belief.x, self._messages.variances["x"], self._errors
        earlier, self._size = self._size, self._messages.problem.backend.dots(x, x) / x.shape[1]
        # The norm of x swings about its limit, and the variances know nothing of that.
        swing = np.minimum((self._size / earlier - 1) ** 2 / 25, 100 * variance)
        error: Array = np.sqrt(variance / (self._size + variance) + swing)
        errors[:, :-1], errors[:, -1] = errors[:, 1:], error
        return error

    def _has_settled(self, denoised: Array, earlier: Array) -> Array:
        problem, prior, errors = self._messages.problem, self._prior, self._errors
        settled: Array = (errors[:, -1] <= problem.plan.tol) | ~np.isfinite(errors[:, -1])
        if self._iterations >= 2 * pace.WINDOW:
            settled |= pace.is_level(errors)
        if self._iterations >= pace.WINDOW and prior is not None and prior.adaptive:
            settled |= pace.is_flat(errors)
        if isinstance(self._messages, InTurn) and denoised.any():
            settled |= self._is_foreseen_to_settle(denoised, earlier)
        return settled

    def _is_foreseen_to_settle(self, denoised: Array, earlier: Array) -> Array:
        """Theory says what the next pass would do, so it need not be taken to find out."""
        messages, prior = self._messages, self._prior
        problem, variances = messages.problem, messages.variances
        if not (problem.plan.tol > 0 and problem.is_random and problem.A.shape[1] >= LARGE):
            return np.zeros(len(problem), bool)
        progress = self._progress(denoised=True)
        little = denoised & pace.promises_little(variances, progress, earlier, self._errors)
        if prior is not None and not prior.learned:
            # What a prior has got wrong passes for excess noise, until the data wear it down.
            little &= variances["excess"] < pace.HARMLESS_EXCESS * variances["r"]
        if isinstance(prior, Colors):
            little &= little.all()
        # Two patterns lean on a prior that is still learning, a table lags a pass behind, and no
        # forecast knows a gain that is still being learned, or how much read noise will hide.
        self._forecasts += little
        noise = problem.noise
        lagging = messages.posteriors.is_tabulated or noise.most is not None or noise.has_read
        doubtful = lagging | (problem.redundancy < pace.AMPLE)
        return np.asarray(little & (self._forecasts > np.where(doubtful, 1, 0)))
