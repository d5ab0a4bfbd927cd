"""The noise of a block's items, as message passing uses it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unsquare._arrays import Array
from unsquare.channels import Channel, GaussianNoise, Noiseless, PoissonNoise
from unsquare.solvers.problem import Problem


@dataclass(frozen=True)
class Noise:
    """A channel that the core knows by ``name``, with each item's level relative to E|z|².

    Any other has the name ``"given"``, and ``channel`` supplies its posterior.
    """

    name: str
    level: Array
    channel: Channel | None = None

    @property
    def stiffness(self) -> float:
        """How much stiffer the likelihood of a complex z is along x itself than on average."""
        return 2 if self.name in ("noiseless", "poisson") else 4

    def subset(self, rows: Array) -> Self:
        return replace(self, level=self.level[rows])

    def posterior_pass(
        self, problem: Problem, message: Array, signal: Array, out: Array, step: list[Array]
    ) -> Array:
        """Update ω by ``step`` (push, keep, keep_gain, reach, variance) and take its posterior.

        Returns the sums of how far the variance fell, of |ẑ − ω|², and of (ẑ − ω) · ω.
        """

        def run(y: Array, x: Array, step: list[Array]) -> Array:
            steps = np.array([*step, self.level]).T
            rule = problem.backend.message_rule(
                self.name, y, message, steps, problem.real_field, problem.saturated
            )
            return problem.run_pass(rule, x, out)

        sums = run(problem.y, signal, step)
        if self.channel is None:
            return sums
        # That pass only made ω. A second one, which leaves ω alone, applies the posterior.
        moduli = np.hypot(*np.split(message, 3, axis=1)[:2])
        means, falls = problem.y.copy(), np.empty(len(problem))
        for row, (y, mean) in enumerate(zip(problem.y, problem.mean, strict=True)):
            valid, unit = ~np.isnan(y), np.sqrt(mean)
            if problem.saturated is not None:
                valid &= problem.saturated[row] == 0
            modulus, variance = self.channel.posterior(
                y[valid] * mean,
                moduli[row, valid] * unit,
                step[-1][row] * mean,
                real=problem.real_field,
            )
            means[row, valid], falls[row] = modulus / unit, np.sum(step[-1][row] - variance / mean)
        zero = np.zeros(len(problem))
        still = [zero, zero + 1, zero, *step[3:]]
        return np.asarray(run(means, signal, still) + np.outer([1, 0, 0], falls))


def given_noise(channel: Channel, mean: Array) -> Noise:
    # A subclass may have changed the likelihood, so only the exact types go to the core.
    if type(channel) is Noiseless:
        return Noise("noiseless", np.zeros_like(mean))
    if type(channel) is GaussianNoise:
        return Noise("gaussian", np.clip(channel.sigma / mean, 1e-9, 1e6))
    if type(channel) is PoissonNoise:
        return Noise("poisson", np.clip(channel.gain / mean, 1e-14, 1e6))
    return Noise("given", np.zeros_like(mean), channel)


def learned_noise(problem: Problem) -> list[tuple[Array, Noise]]:
    """Group the items by the noise that their values betray: each group's rows, and its noise.

    Negative values show Gaussian noise, and many zeros below a smallest step show single photons.
    Any other noise is near enough Gaussian on the amplitudes, and G-VAMP learns that as it goes.
    """
    lowest = np.fmin.reduce(problem.y, axis=1)
    found = [
        _noise_of(y[~np.isnan(y)], problem.real_field) if low <= 0 else ("noiseless", 0.0)
        for y, low in zip(problem.y, lowest, strict=True)
    ]
    names, levels = (np.array(values) for values in zip(*found, strict=True))
    groups = {str(name): np.flatnonzero(names == name) for name in np.unique(names)}
    return [(rows, Noise(name, levels[rows])) for name, rows in groups.items()]


def _noise_of(y: Array, real_field: bool) -> tuple[str, float]:
    negative = y[y < 0]
    # Where the density of |z|² is flat across the noise, the negative values have a median of −σ/2.
    if len(negative) >= 8 and (sigma := -2 * float(np.median(negative))) > 1e-5:
        # At a few photons the shot noise is the larger, and shows as variance beyond speckle's.
        beyond = float(y.var()) - (2 if real_field else 1) * (1 + 10 / len(y) ** 0.5)
        return "gaussian", max(sigma, beyond**0.5 if 0.1 < beyond < 30 else 0)
    gain = float(np.min(y, where=y > 0, initial=np.inf))
    # Speckle of N photons is dark one time in N + 1; rounding to a step of 1/N, half as often.
    if gain > 0.01 and np.mean(y == 0) > 0.75 * gain / (1 + gain):
        return "poisson", gain
    return "noiseless", 0.0
