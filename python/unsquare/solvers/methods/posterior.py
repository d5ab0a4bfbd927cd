"""The measurements' half of an iteration of message passing."""

import numpy as np

from unsquare._arrays import Array
from unsquare.backends import MESSAGE_SCALARS, Rule
from unsquare.channels.table import SMALLEST, Table, posterior_in_units
from unsquare.solvers.problem import Problem


class Posteriors:
    """The channel of one run's items: the core's own, or else a table while that is good enough."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._tables, noise = problem, [], problem.noise
        self.scalars = np.zeros(len(problem), MESSAGE_SCALARS)
        """What the rule reads for each item. The method sets them, and may revise the noise."""
        self.scalars["noise"] = noise.level
        self.scalars["most_noise"] = 0 if noise.most is None else noise.most
        channel = None if noise.is_native else noise.stated
        if channel is not None and (problem.count - problem.saturated_count).min() >= SMALLEST:
            rows = zip(self._measured(), problem.mean, strict=True)
            self._tables = [Table(channel, y, mean, real=problem.real_field) for y, mean in rows]
            self._places = self._or_bounds(np.stack([table.places for table in self._tables]))

    @property
    def is_tabulated(self) -> bool:
        return bool(self._tables)

    @property
    def has_rule(self) -> bool:
        """Whether the core can take the posterior by itself."""
        return self._problem.noise.is_native or self.is_tabulated

    def keep(self, problem: Problem, rows: Array) -> None:
        """Go on with those rows, which are that problem."""
        self._problem, self.scalars = problem, self.scalars[rows]
        if self._tables:
            self._tables, self._places = [self._tables[row] for row in rows], self._places[rows]

    def rule(self, fields: Array | None) -> Rule:
        """The core's rule, which keeps ω in ``fields``. A table is for the assumed variance."""
        if not self._tables:
            noise = self._problem.noise
            return self._rule(noise.kind.rule, self._problem.y, fields, noise.parameters)
        variances = zip(self._tables, self.scalars["assumed"], strict=True)
        values = np.stack([table.at(variance) for table, variance in variances])
        return self._rule("table", self._places, fields, values)

    def check_tables(self, fields: Array) -> None:
        """Give the tables up if what the rule has left in ``fields`` is not the channel's."""
        if not all(map(_agrees, self._tables, fields)):
            self._tables = []

    def run_pass(self, fields: Array, signal: Array, out: Array) -> Array:
        """Renew ω in ``fields`` as the scalars say, and take its posterior.

        Returns the sums of how far the variance fell, of |ẑ − ω|², and of (ẑ − ω) · ω.
        """
        problem, scalars = self._problem, self.scalars
        if self.has_rule:
            sums = problem.run_pass(self.rule(fields), signal, out)
            if self._tables:
                self.check_tables(fields)
            return sums

        # One pass only makes ω. A second one, which leaves ω alone, applies the posterior.
        problem.run_pass(self._rule("given", problem.y, fields), signal, out)
        moduli = np.hypot(*np.split(fields, 3, axis=1)[:2])
        means, falls = self._integrated(moduli, scalars["assumed"])
        scalars["push"], scalars["keep"], scalars["keep_gain"] = 0, 1, 0
        sums = problem.run_pass(self._rule("given", self._or_bounds(means), fields), signal, out)
        return np.asarray(sums + np.outer([1, 0, 0], falls))

    def _rule(
        self, name: str, y: Array, fields: Array | None, parameters: Array | None = None
    ) -> Rule:
        problem, more = self._problem, None if parameters is None else parameters.astype(y.dtype)
        return problem.backend.message_rule(
            name, y, fields, self.scalars, problem.real_field, problem.saturated, more
        )

    def _integrated(self, moduli: Array, variances: Array) -> tuple[Array, Array]:
        """|E[z | y]| where y is measured, and each row's sum of how far the variance fell."""
        problem, channel = self._problem, self._problem.noise.stated
        assert channel is not None
        means, falls = np.full_like(moduli, np.nan), np.empty(len(moduli))
        for row, (y, variance) in enumerate(zip(self._measured(), variances, strict=True)):
            at, mean, real = ~np.isnan(y), problem.mean[row], problem.real_field
            means[row, at], left = posterior_in_units(
                channel, y[at], moduli[row, at], variance, mean, real=real
            )
            falls[row] = np.sum(variance - left)
        return means, falls

    def _measured(self) -> Array:
        y, saturated = self._problem.y, self._problem.saturated
        return y if saturated is None else np.where(saturated, np.nan, y)

    def _or_bounds(self, values: Array) -> Array:
        """With y itself where that is saturated."""
        y, saturated = self._problem.y, self._problem.saturated
        return values if saturated is None else np.where(saturated, y, values)


def _agrees(table: Table, message: Array) -> bool:
    if not table.unchecked:
        return True
    real, imaginary, gain = message.reshape(3, -1)[:, table.checked].astype(float)
    moduli = np.hypot(real, imaginary)
    return table.agrees(moduli, gain * moduli)
