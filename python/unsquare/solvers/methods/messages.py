"""The channel's messages to G-VAMP's linear fit, one from each group of measurements.

Each is renewed from the latest x. With one group that is a pass over all of them at once. The two
classes differ in where the messages are kept; the core's `weigh` makes them for both.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array, clip
from unsquare.backends import MESSAGE_VARIANCES, Rule, Weighing
from unsquare.data.rows import Rows
from unsquare.operators.gram import Gram
from unsquare.solvers.methods.posterior import Posteriors
from unsquare.solvers.methods.signal_step import Fit
from unsquare.solvers.problem import Problem
from unsquare.solvers.starts import Start

# Below this variance the errors evolve linearly, and only that of the norm of x needs damping.
_CLOSE = 0.03


class Messages(ABC):
    """The messages of one run's items."""

    def __init__(self, problem: Problem, posteriors: Posteriors) -> None:
        self.problem, self.posteriors = problem, posteriors
        self.variances = np.full(len(problem), np.nan, MESSAGE_VARIANCES)

    @abstractmethod
    def renew(self, x: Array, errors: Array) -> None:
        """Take a pass, which may move x. ``errors`` are the recent estimates, the latest last."""

    @abstractmethod
    def data(self, rows: Array) -> Array:
        """Aᴴr / δ for the messages r of those rows."""

    @abstractmethod
    def take(self, rows: Array, fit: Fit, precision: Array) -> None:
        """Go on from that fit of those rows, in which the prior has that precision."""

    def keep(self, problem: Problem, rows: Array) -> None:
        """Go on with those rows, which are that problem."""
        self.problem, self.variances = problem, self.variances[rows]
        self.posteriors.keep(problem, rows)

    @property
    def _least_variance(self) -> float:
        return float(np.finfo(self.problem.y.dtype).eps) ** 2

    @property
    def _outward(self) -> float:
        """The share to take of the part of ẑ − ω that only rescales ω. All would overshoot."""
        return 2 / (self.problem.noise.kind.stiffness * self.problem.parts)

    def _room_for_fields(self) -> Array:
        """For ω and the posterior's gain on it, as the core's rule keeps them."""
        return self.problem.zeros(3 * self.problem.y.shape[1], real=True)


@dataclass
class _Group(Rows):
    fields: Array
    signal: Array  # The next ω is A times this, plus multiples of what the fields hold.
    back: Array  # Aᴴω / δ for that ω, known by linearity.
    data: Array
    step: Array  # η, the share of that ω that is new.
    wary: Array  # It stays damped however close it comes.


class AllAtOnce(Messages):
    """One group, for any operator. Its message is kept with the fields, and is damped."""

    def __init__(
        self, problem: Problem, posteriors: Posteriors, start: Start, damping: float
    ) -> None:
        super().__init__(problem, posteriors)
        # A longer step than this would make the norm of x oscillate.
        self._damping = min(damping, 1.6 / problem.noise.kind.stiffness)
        self._weighing = Weighing(
            problem.A.shape[0],
            problem.parts,
            self._least_variance,
            trusted_below=0.1,
            learning_rate=0.5,
        )
        self._group = _Group(
            fields=self._room_for_fields(),
            signal=start.x,
            back=problem.times_gram(start.x).copy(),
            data=problem.zeros(),
            step=np.ones(len(problem)),
            # Bounds, and priors that ask for damping, have other unstable modes.
            wary=(problem.saturated_count > 0) | (damping < 1),
        )
        scalars = posteriors.scalars
        scalars["push"], scalars["keep"], scalars["keep_gain"] = 1, 0, 0
        scalars["echo"], scalars["reach"], scalars["variance"] = 1, 2, start.variance

    def renew(self, x: Array, errors: Array) -> None:
        problem, group, scalars = self.problem, self._group, self.posteriors.scalars
        scalars["assumed"] = np.minimum(scalars["variance"] + scalars["excess"], 1)
        close = self._is_close(errors)
        group.step = np.where(close, 1, self._damping)
        scalars["outward"] = np.where(close, self._outward, 1)
        # The pass has to use the last reach; the new one follows by linearity.
        used = scalars["reach"].copy()
        sums = self.posteriors.run_pass(group.fields, group.signal, group.data)
        problem.backend.weigh_messages(scalars, sums, self._weighing)
        growth = scalars["reach"] / used
        terms = (1 - growth + scalars["shift"], group.back), (growth / problem.delta, group.data)
        problem.backend.combine(group.data, *terms)
        known = self.variances
        known["used"], known["excess"] = scalars["variance"], scalars["excess"]
        known["r"] = scalars["r_variance"]

    def _is_close(self, errors: Array) -> Array:
        """Whether to take a full step: near x, until the error rises, as under uneven masks."""
        near = (self.posteriors.scalars["assumed"] < _CLOSE) & np.isfinite(errors[:, -1])
        # The first few estimates also rise, as they recover from an overfitted start.
        self._group.wary |= near & (errors[:, -1] > errors[:, -2]) & np.isfinite(errors[:, -5])
        return np.asarray(near & ~self._group.wary)

    def data(self, rows: Array) -> Array:
        return self._group.data

    def take(self, rows: Array, fit: Fit, precision: Array) -> None:
        """ω ← η (Ax − βr)/(1 − β) + (1 − η) ω, for the next pass to carry out."""
        problem, group, scalars = self.problem, self._group, self.posteriors.scalars
        problem.budget.spend(fit.passes)
        beta, eta = clip(fit.fitted / problem.oversampling, 0, 0.99), group.step
        group.signal, self.variances["x"], self.variances["beta"] = fit.signal, fit.variance, beta
        scalars["push"] = push = eta / (1 - beta)
        onsager = -push * beta
        scalars["keep"] = 1 - eta + onsager * (1 + scalars["shift"])
        scalars["keep_gain"] = onsager * scalars["reach"]
        terms = (push, problem.times_gram(fit.signal)), (1 - eta, group.back), (onsager, group.data)
        problem.backend.combine(group.back, *terms)
        # The old and the new error are nearly parallel, so it is their sizes that mix.
        new, old = np.sqrt(scalars["r_variance"] * beta / (1 - beta)), np.sqrt(scalars["variance"])
        scalars["variance"] = clip((eta * new + (1 - eta) * old) ** 2, self._least_variance, 1)

    def keep(self, problem: Problem, rows: Array) -> None:
        super().keep(problem, rows)
        self._group = self._group.take(rows)


class InTurn(Messages):
    """A group for each pattern. The core keeps the messages, and fits x between them.

    The start stands in for the prior's message until one is taken.
    """

    def __init__(
        self, problem: Problem, posteriors: Posteriors, start: Start, profile: Gram | None
    ) -> None:
        super().__init__(problem, posteriors)
        A, backend, count = problem.A, problem.backend, len(problem)
        self._turns = backend.in_turn(
            A.engine(count, backend.threads),
            count,
            profile=None if profile is None else _at_each_point(profile, problem),
            scale=problem.scale,
            real=problem.real,
            worth=problem.oversampling / A.pattern_count,
            # Turns are stable enough to believe what they see, which is how they leave a random x.
            weighing=Weighing(
                A.shape[1], problem.parts, self._least_variance, trusted_below=1, learning_rate=1
            ),
            # With a margin, since the error is relative to an x that is not yet known.
            goal=0.9 * min(problem.plan.tol, 1) ** 2,
        )
        posteriors.scalars["push"], posteriors.scalars["outward"] = 1, self._outward
        # A table is checked against what it has done, so then the rule keeps that.
        self._fields = self._room_for_fields() if posteriors.is_tabulated else None
        self._rule: Rule | None = None
        precision = 1 / np.maximum(start.variance, self._least_variance)
        self._turns.take_prior(list(range(count)), start.x, precision.tolist(), backend.threads)
        self._turns.read_variances(self.variances)

    def renew(self, x: Array, errors: Array) -> None:
        posteriors, threads = self.posteriors, self.problem.backend.threads
        self.problem.budget.spend()
        if self._fields is None:
            self._rule = self._rule or posteriors.rule(None)
            self._turns.renew(self._rule, False, x, threads)
        else:
            # One table serves the whole pass, so all the patterns assume the same variance.
            assumed = self.variances["omega"] + self.variances["excess"]
            posteriors.scalars["assumed"] = np.minimum(assumed, 1)
            self._turns.renew(posteriors.rule(self._fields), True, x, threads)
            posteriors.check_tables(self._fields)
        self._turns.read_variances(self.variances)

    def data(self, rows: Array) -> Array:
        problem = self.problem
        data = np.empty((len(rows), problem.A.shape[1]), problem.signals.dtype)
        self._turns.gather(rows.tolist(), data, problem.backend.threads)
        return data

    def take(self, rows: Array, fit: Fit, precision: Array) -> None:
        threads, x_variance = self.problem.backend.threads, self.variances["x"].copy()
        self._turns.take_prior(rows.tolist(), fit.signal, precision.tolist(), threads)
        self._turns.read_variances(self.variances)
        # The fit also knows how much it has shrunk x where the light is dim.
        x_variance[rows] = fit.variance
        self.variances["x"] = x_variance

    def keep(self, problem: Problem, rows: Array) -> None:
        super().keep(problem, rows)
        self._turns.keep(rows.tolist())
        self._rule, self._fields = None, None if self._fields is None else self._fields[rows]


def _at_each_point(light: Gram, problem: Problem) -> Array:
    """The light as a profile of the prior's precision.

    Where it counts as none, a mask's faint tail would still ask for a huge x, so x is held there.
    """
    profile = light.multiply(np.ones((1, problem.A.shape[1]), problem.y.dtype), problem.backend)
    return np.where(profile > 0, profile, 1)
