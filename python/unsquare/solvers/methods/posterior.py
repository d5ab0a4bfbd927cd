"""The measurements' half of an iteration of message passing."""

import numpy as np

from unsquare._arrays import Array
from unsquare.channels.table import SMALLEST, Table, posterior_in_units
from unsquare.solvers.problem import Problem


class Posteriors:
    """Of one run's items: the core's own, or else a table's while that is good enough."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._tables, channel = problem, [], problem.noise.stated
        self.level = problem.noise.level.copy()
        """Of each item's noise, which the method may revise."""
        measured = problem.count - problem.saturated_count
        if channel is not None and not problem.noise.is_native and measured.min() >= SMALLEST:
            rows = zip(self._measured(), problem.mean, strict=True)
            self._tables = [Table(channel, y, mean, real=problem.real_field) for y, mean in rows]
            self._places = self._or_bounds(np.stack([table.places for table in self._tables]))

    def keep(self, problem: Problem, rows: Array) -> None:
        """Go on with those rows, which are that problem."""
        self._problem, self.level = problem, self.level[rows]
        if self._tables:
            self._tables, self._places = [self._tables[row] for row in rows], self._places[rows]

    def run_pass(self, message: Array, signal: Array, out: Array, step: list[Array]) -> Array:
        """Update ω by ``step`` (push, keep, keep_gain, reach, variance) and take its posterior.

        Returns the sums of how far the variance fell, of |ẑ − ω|², and of (ẑ − ω) · ω.
        """
        problem, noise = self._problem, self._problem.noise

        def run(name: str, y: Array, step: list[Array], parameters: Array | None = None) -> Array:
            steps = np.array([*step, self.level]).T
            more = None if parameters is None else parameters.astype(y.dtype)
            rule = problem.backend.message_rule(
                name, y, message, steps, problem.real_field, problem.saturated, more
            )
            return problem.run_pass(rule, signal, out)

        if noise.is_native:
            return run(noise.kind.rule, problem.y, step, noise.parameters)
        if self._tables:
            values = [table.at(v) for table, v in zip(self._tables, step[-1], strict=True)]
            sums = run("table", self._places, step, np.stack(values))
            if not all(map(_agrees, self._tables, message)):
                self._tables = []
            return sums

        # One pass only makes ω. A second one, which leaves ω alone, applies the posterior.
        run("given", problem.y, step)
        means, falls = self._integrated(np.hypot(*np.split(message, 3, axis=1)[:2]), step[-1])
        zero = np.zeros(len(problem))
        sums = run("given", self._or_bounds(means), [zero, zero + 1, zero, *step[3:]])
        return np.asarray(sums + np.outer([1, 0, 0], falls))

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
