"""How well y and a Gaussian message locate z: the channel's part in every state evolution.

With ω ~ N(0, 1 − V), z ~ N(ω, V) and y drawn from z, err(V) is the mean of Var[z | y, ω].
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline
from scipy.special import expit, log_expit

from unsquare._arrays import Array
from unsquare.channels.quadrature import phase_average
from unsquare.theory.amplitudes import log_amplitude_density
from unsquare.theory.law import Law
from unsquare.theory.panels import Panels, enumerate_runs

# The range of logit V. Beyond it V is taken for one or for zero.
TOP, BOTTOM = 12.0, -28.0
_KNOTS = np.r_[
    TOP, 9.5, 7.3, 5.5, 4.1, 3, 2, 1.2:-4.5:-0.625, -5.2:-10:-0.9, -11, -12.5, -14:-29:-2
]
_COARSE = 1e-5
_DEVIATIONS = 5.5


class OutputError:
    """err(V) by quadrature over y, then |ω|, then r, and a table of it for the iterations."""

    def __init__(self, law: Law) -> None:
        self._law = law
        if law.noiseless:
            self._y, self._probability, _ = law.rule_on(law.panels, negligible=1e-10)
        else:
            self._y, self._probability, _ = law.rule_on(law.resolve(_COARSE), negligible=2e-8)
            # The less y says, the smaller a difference V − err(V) is, and the finer its rule.
            tolerance = np.clip(1e-4 * (law.beta / 2 / law.gaussian_threshold) ** 4, 1e-8, 1e-4)
            self._amplitudes = law.amplitudes(self._y, float(tolerance))

    def integrate(self, variance: float) -> tuple[float, float]:
        """err(V) and V − err(V) = E|ẑ − ω|². Either may be tiny, so each has its own sum."""
        beta = self._law.beta
        owner, a, a_weight = self._messages(variance)
        message, r, weight = self._amplitudes_given(owner, a, variance)
        centre = a[message, np.newaxis]
        cosine, log_mean = phase_average(r * (beta / variance * centre), real=beta == 1)
        weight = weight * np.exp(log_mean - beta / (2 * variance) * (r - centre) ** 2)

        def total(values: Array) -> Array:
            return np.bincount(message, np.einsum("ij,ij->i", weight, values), len(a))

        evidence = np.maximum(total(np.ones_like(r)), 1e-300)
        along = r * cosine
        mean = total(along) / evidence
        spread = total((along - mean[message, np.newaxis]) ** 2 + (r - along) * (r + along))
        joint = evidence * a_weight
        joint *= np.exp(log_amplitude_density(a / math.sqrt(1 - variance), beta))
        # Normalising for each y supplies every factor that depends on y alone.
        joint *= self._probability[owner] / np.maximum(np.bincount(owner, joint)[owner], 1e-300)
        return float(joint @ (spread / evidence)), float(joint @ (mean - a) ** 2)

    def gain(self, logit: Array) -> Array:
        """k = V / err(V) − 1, the precision that y adds relative to the message's, at logit V."""
        spline, slope = self._table
        inside = np.clip(logit, spline.t[0], TOP)
        below = np.minimum(logit - inside, 0)
        gain: Array = np.exp(spline(inside) + slope * below + _log_product(logit))
        return gain

    def log_evidence(self, logit: Array) -> Array:
        """(2/β)(Ψ(V) − Ψ(1)) with Ψ = E log p(y | ω, V), from Ψ′ = −(β/2)(V − err) / V²."""
        grid = np.linspace(min(BOTTOM, logit.min()), 2 * TOP, 400)
        slope = expit(-grid) / (1 + 1 / self.gain(grid))
        integral = make_interp_spline(grid, slope, k=5).antiderivative()
        evidence: Array = integral(grid[-1]) - integral(np.minimum(logit, grid[-1]))
        return evidence

    @cached_property
    def _table(self) -> "tuple[BSpline[np.float64], float]":
        """log(k / (V (1 − V))) against logit V, and its slope below the last knot."""
        values: list[float] = []
        for index, logit in enumerate(_KNOTS):
            error, explained = self.integrate(float(expit(logit)))
            values.append(math.log(max(explained, 1e-300) / error) - float(_log_product(logit)))
            slope = (values[-1] - values[-2]) / (logit - _KNOTS[index - 1]) if index else 0.0
            # Once the noise outweighs the message's, k is V times a Fisher information.
            if logit < -5 and abs(slope) < 3e-3:
                slope = 0.0
                break
        # k is a power of V at one end and of 1 − V at the other.
        straight: Any = [(2, 0.0), (3, 0.0)]
        knots = _KNOTS[: len(values)]
        return make_interp_spline(knots[::-1], values[::-1], 5, bc_type=(straight, straight)), slope

    def _messages(self, variance: float) -> tuple[Array, Array, Array]:
        """Nodes a = |ω| for each y. Given z, ω is N((1 − V) z, V (1 − V))."""
        rows = np.arange(len(self._y))
        shrink = 1 - variance
        margin = _DEVIATIONS * math.sqrt(variance * shrink / self._law.beta)
        if self._law.noiseless:
            low = high = self._law.exact_amplitude(self._y)
            marks = [(rows, shrink * low + margin * offset) for offset in (-0.5, 0, 0.5)]
            margin *= 1.3
        else:
            panels, low, high = self._amplitudes.panels, self._amplitudes.low, self._amplitudes.high
            inner = panels.select(panels.low > low[panels.owner])
            jump_owner, jumps = self._amplitudes.jumps
            marks = [(inner.owner, shrink * inner.low)]
            marks += [(jump_owner, shrink * jumps + margin * offset) for offset in (-1, 0, 1)]
        first, last = np.maximum(shrink * low - margin, 0), shrink * high + margin
        # Below this |ω| the phase, or the sign, is in doubt.
        marks += [(rows, first), (rows, last), (rows, np.full(len(rows), margin / 3))]
        owner, edges = (np.concatenate(parts) for parts in zip(*marks, strict=True))
        messages = Panels.between(np.clip(edges, first[owner], last[owner]), owner)
        messages = messages.narrowed(1 + 2 * margin)
        a, weight = messages.rule()
        return np.repeat(messages.owner, a.shape[1]), a.ravel(), weight.ravel()

    def _amplitudes_given(
        self, owner: Array, a: Array, variance: float
    ) -> tuple[Array, Array, Array]:
        """Rows of nodes r, each with its message's index and the weights p(y | r) r^(β−1) dr."""
        if self._law.noiseless:
            r = self._law.exact_amplitude(self._y)[owner, np.newaxis]
            return np.arange(len(a)), r, np.ones_like(r)
        panels = self._amplitudes.panels
        counts = np.bincount(panels.owner, minlength=len(self._y))
        message, place = enumerate_runs(counts[owner])
        _, low, high = panels.select((np.cumsum(counts) - counts)[owner[message]] + place)
        margin = (_DEVIATIONS + 0.5) * math.sqrt(variance / self._law.beta)
        low, high = np.maximum(low, a[message] - margin), np.minimum(high, a[message] + margin)
        # One panel can resolve either side of the message's bell, but not both.
        middle = np.where(high - low > margin, (low + high) / 2, high)
        pieces = Panels(message, low, high).split(middle)
        pieces = pieces.select(pieces.high > pieces.low)
        r, weight = pieces.rule()
        weight *= np.exp(self._law.log_likelihood(self._y[owner[pieces.owner], np.newaxis], r))
        return pieces.owner, r, weight * r if self._law.beta == 2 else weight


def _log_product(logit: Array) -> Array:
    """log(V (1 − V))."""
    value: Array = log_expit(logit) + log_expit(-logit)
    return value
