"""One learned prior for the colours of a picture, which mostly have the same detail."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from unsquare._arrays import Array
from unsquare._statistics import sample_step
from unsquare.backends import column
from unsquare.priors.base import STALLED, Attentive, Denoiser, Prior, Progress, Signals, hold_norm
from unsquare.priors.canvas import holds_blocks

_SAMPLE = 2**15
# Details are differences between points this far apart.
_APART = 2
# Of the noise's variance: the least power that a mixture of colours is taken to have.
_FAINTEST = 0.01
# Colours whose details correlate less lose more by being mixed than they gain.
_UNRELATED = 0.3
# Of the noise's variance, the share that is the solver's own error. Behind one operator, alike
# colours make alike errors, and joining them would understate the error: twofold from a third of
# a complex signal's noise, and by 30% at 0.4 of a real one's.
_JOIN_BELOW, _PART_ABOVE = (0.28, 0.45), 0.7


class Colors(Prior):
    """The items of a solve are turned to their principal components, and each of those is denoised.

    The first has nearly all the detail but no more noise than one colour. The others are smooth.
    """

    learned = True

    def __init__(self, each: Prior) -> None:
        self._each, self.adaptive = each, each.adaptive

    def denoiser(self, signals: Signals, units: Array) -> Denoiser:
        make = partial(self._each.denoiser, signals, units)
        shared = len(units) > 1 and holds_blocks(signals)
        return Together(signals, make, len(units)) if shared else make()

    @property
    def for_search(self) -> Prior:
        return self._each.for_search

    def subspace(self, signals: Signals) -> Callable[[Array], Array] | None:
        return self._each.subspace(signals)


class Together(Attentive):
    """Colours are denoised apart until what is left is mostly the detector's noise."""

    def __init__(self, signals: Signals, make: Callable[[], Denoiser], count: int) -> None:
        self._signals, self._apart, self._joined = signals, make(), make()
        # Each over the deviation of its noise. A colour that has finished stays as it was.
        self._seen = np.zeros((count, math.prod(signals.shape)), signals.dtype)
        self._axes, self._related = np.eye(count), np.eye(count, dtype=bool)
        self._earlier = np.inf
        self._own_share, self._settling = 1.0, False

    def observe(self, progress: Progress, items: Array) -> None:
        # While one colour has not emerged, joined ones would agree on noise.
        emerged = np.all(progress.own_share != 1)
        self._own_share = float(progress.own_share.mean()) if emerged else 1.0
        self._settling, count = bool(progress.settling.all()), len(self._seen)
        alike = Progress(
            np.full(count, self._own_share),
            np.full(count, self._settling),
            np.full(count, progress.passing.all()),
        )
        for denoiser in (self._apart, self._joined):
            if isinstance(denoiser, Attentive):
                denoiser.observe(alike, np.arange(count))

    def __call__(self, noisy: Array, variance: Array, out: Array, items: Array) -> Array:
        count, dots = len(self._seen), self._signals.backend.dots
        stalled, self._earlier = variance.mean() > STALLED * self._earlier, variance.mean()
        noise_rules = self._own_share < _JOIN_BELOW[self._signals.real]
        joining = (stalled or self._settling) and noise_rules and len(items) == count
        if self._own_share > _PART_ABOVE:
            self._related = np.eye(count, dtype=bool)
        if (joined := self._related.sum() > count) or joining:
            self._seen[items] = noisy * column(variance**-0.5, out)
            self._seen[~np.isfinite(dots(self._seen, self._seen))] = 0  # It must spoil no other.
            covariance = self._covariance()
            if not joined:
                sizes = np.sqrt(np.maximum(np.diag(covariance).real, _FAINTEST))
                self._related |= np.abs(covariance) > _UNRELATED * np.outer(sizes, sizes)
            if self._related.sum() > count:
                self._axes = _in_order_of(self._axes, np.linalg.eigh(covariance * self._related)[1])
                return self._denoise_components(variance, out, items)
        return self._apart(noisy, variance, out, items)

    def _denoise_components(self, variance: Array, out: Array, items: Array) -> Array:
        dots, axes = self._signals.backend.dots, self._axes
        parts = axes.conj().T.astype(out.dtype) @ self._seen
        power = np.maximum(dots(parts, parts) / self._signals.lit_points - 1, _FAINTEST)
        power *= self._signals.lit_points / parts.shape[1]
        parts *= column(power**-0.5, parts)
        clean = np.empty_like(parts)
        alpha = np.abs(axes[items]) ** 2 @ self._joined(
            parts, 1 / power, clean, np.arange(len(axes))
        )
        back = np.sqrt(variance)[:, np.newaxis] * axes[items] * np.sqrt(power)
        np.matmul(back.astype(out.dtype), clean, out=out)
        hold_norm(self._signals, out, dots(out, out), alpha * variance)
        return np.asarray(alpha)

    def _covariance(self) -> Array:
        """Of the colours' details, without their noise. It holds any phases between them."""
        step = sample_step(self._seen.shape[1], _SAMPLE)
        details = self._seen[:, _APART::step] - self._seen[:, :-_APART:step]
        details = details.astype(np.result_type(details, float))
        noise = 2 * self._signals.lit_points / self._seen.shape[1] * np.eye(len(details))
        return np.asarray(details @ details.conj().T / max(details.shape[1], 1) - noise)


def _in_order_of(earlier: Array, axes: Array) -> Array:
    """Each column in the place of the earlier one most like it, whose prior it takes over."""
    likeness, ordered = np.abs(earlier.conj().T @ axes), np.empty_like(axes)
    for _ in range(len(axes)):
        place, axis = np.unravel_index(likeness.argmax(), likeness.shape)
        ordered[:, place], likeness[place], likeness[:, axis] = axes[:, axis], -1, -1
    return ordered
