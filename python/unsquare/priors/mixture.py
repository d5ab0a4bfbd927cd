"""The block mixture as a prior: blended with the learned spectrum, by the risk of each."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array, Shape, working_dtype
from unsquare._statistics import sample_step
from unsquare.backends import cpu
from unsquare.priors.base import STALLED, Attentive, Denoiser, Prior, Progress, Signals, hold_norm
from unsquare.priors.blocks import BlockMixture
from unsquare.priors.canvas import SIDE, Canvas, holds_blocks
from unsquare.priors.spectrum import LearnedSpectrum

# The posterior variance above which blocks show too little to learn from.
_MURKY = 0.25
# Factors on the members' divergences. The amplitude's is only approximate, so it must win clearly.
_HANDICAPS = np.array([1, 1, 1.02])
# Within this of its correlation and its kurtosis, "auto" takes x for white noise. That is three
# times what chance does on the fewest points.
_WHITE, _SAMPLE = 0.15, 4096
# On fewer points the classes cost about as much as they gain.
_FEWEST_POINTS = 48 * 48
# A member with less weight is left out of some calls: at first this many, then twice that.
_IDLE, _FIRST_REST = 0.05, 4
_SPECTRUM, _BLOCKS, _POLAR = range(3)


class Mixture(Prior):
    """A Gaussian mixture on the cosine transforms of 8 × 8 blocks, learned from the signal itself.

    It is blended with `LearnedSpectrum`, which takes over where that does better.
    """

    learned = adaptive = True
    stalled = 0.0
    """The share of the variance that an iteration must leave, for the blocks to be worth trying."""

    def denoiser(self, signals: Signals, units: Array) -> Denoiser:
        spectrum = LearnedSpectrum().denoiser(signals, units)
        if not holds_blocks(signals):
            return spectrum
        return _Blend(signals, spectrum, len(units), self.stalled)

    @property
    def for_search(self) -> Prior:
        return LearnedSpectrum()

    def subspace(self, signals: Signals) -> Callable[[Array], Array]:
        return LearnedSpectrum().subspace(signals)


class WhereItHelps(Mixture):
    """What "auto" stands for on images: the spectrum alone, until that stops making progress."""

    stalled = STALLED

    @staticmethod
    def suits(shape: Shape) -> bool:
        return math.prod(shape) >= _FEWEST_POINTS and sum(side >= SIDE for side in shape) >= 2


@dataclass
class _Members:
    """A column for each denoiser in the blend. Errors are in units of the noise's variance."""

    present: Array
    divergence: Array
    error: Array  # By its own model.


class _Blend(Attentive):
    """Each member estimates the noise, which is small, so that no digits cancel."""

    def __init__(self, signals: Signals, spectrum: Denoiser, count: int, stalled: float) -> None:
        self._signals, self._spectrum, self._stalled = signals, spectrum, stalled
        self._size = 2 if signals.real else 3
        self._earlier = np.full(count, np.inf if stalled else 0)
        self._on = np.zeros(count, bool)
        self._asleep = np.zeros((count, self._size), int)  # For how many more calls.
        self._rest = np.full((count, self._size), _FIRST_REST)
        self._settling, self._rough = np.zeros((2, count), bool)
        self._work: _Work | None = None

    def observe(self, progress: Progress, items: Array) -> None:
        self._settling[items], self._rough[items] = progress.settling, progress.passing

    def __call__(self, noisy: Array, variance: Array, out: Array, items: Array) -> Array:
        present = self._asleep[items] <= 0
        present[:, _BLOCKS:] &= present[:, [_BLOCKS]]
        alpha = np.ones(len(items))
        if present[:, _SPECTRUM].all():
            alpha = self._spectrum(noisy, variance, out, items)
        elif len(rows := np.flatnonzero(present[:, _SPECTRUM])):
            part = np.empty_like(out[rows])
            alpha[rows] = self._spectrum(noisy[rows], variance[rows], part, items[rows])
            out[rows] = part
        slow = self._settling[items] | (variance >= self._stalled * self._earlier[items])
        starting = slow & (variance * alpha < _MURKY) & ~self._on[items]
        if self._stalled and starting.any():
            starting &= _has_structure(noisy, lit_evenly=self._signals.beam is None)
        self._on[items] |= starting
        self._earlier[items] = variance
        self._asleep[items] -= 1
        present[:, _BLOCKS:] &= self._on[items, np.newaxis]
        if not present[:, _BLOCKS].any():
            return alpha

        self._work = work = self._work or _Work(self._signals, len(self._on))
        members = _Members(present, *(np.ones((2, 1, self._size)) * alpha[:, np.newaxis]))
        noises = work.noises(noisy, variance, out, items, self._rough[items], members)
        overlaps = np.zeros((len(items), self._size, self._size))
        used = np.flatnonzero(present.any(axis=0)).tolist()
        for i, j in itertools.combinations_with_replacement(used, 2):
            overlaps[:, i, j] = overlaps[:, j, i] = self._signals.backend.dots(noises[i], noises[j])
        overlaps /= variance[:, None, None] * self._signals.lit_points
        overlaps[~(present[:, :, None] & present[:, None, :] & np.isfinite(overlaps))] = 0
        weights = _least_risk(overlaps, members)
        self._tire(items, present & present[:, [_BLOCKS]], weights)

        # Where the members or the shifts disagree, their mean is better than each one's model says.
        # Moving further from the input then makes the divergence the error, as G-VAMP assumes.
        alpha = (weights * members.divergence).sum(axis=1)
        spread = np.einsum("ri,rii->r", weights, overlaps) - _quadratic(weights, overlaps)
        error = np.clip((weights * members.error).sum(axis=1) - spread, alpha / 2, alpha)
        reach = 1 + np.minimum((alpha - error) / np.maximum(1 - 2 * alpha + error, 1e-3), 0.5)
        terms = ((-reach * weights[:, i], noises[i]) for i in used)
        power = self._signals.backend.combine(out, (1, noisy), *terms)
        alpha = 1 - reach * (1 - alpha)
        hold_norm(self._signals, out, power, alpha * variance * present[:, _BLOCKS])
        return np.asarray(alpha)

    def _tire(self, items: Array, tried: Array, weights: Array) -> None:
        """Rest the members that were of no use, for longer each time."""
        needed = weights >= _IDLE
        # A rough call is no fair trial of the blocks.
        needed[:, _BLOCKS] = (weights[:, _BLOCKS:].sum(axis=1) >= _IDLE) | self._rough[items]
        rest = self._rest[items]
        self._asleep[items] = np.where(tried & ~needed, rest, self._asleep[items])
        self._rest[items] = np.where(tried, np.where(needed, _FIRST_REST, 2 * rest), rest)
        self._asleep[items[~needed[:, _BLOCKS]], _SPECTRUM] = 0


class _Work:
    """The classes and the memory, which only a solve that uses the blocks needs."""

    def __init__(self, signals: Signals, count: int) -> None:
        self._signals, rows = signals, (count, math.prod(signals.shape))
        canvas = Canvas(signals)
        self._blocks = BlockMixture(signals, canvas, count, real=signals.real)
        self._noises = [np.empty(rows, signals.dtype) for _ in range(2 if signals.real else 3)]
        if not signals.real:
            self._amplitudes = BlockMixture(signals, canvas, count, real=True)
            precision = working_dtype(signals.dtype, real=True)
            self._real = [np.empty(rows, precision) for _ in range(2)]

    def noises(
        self,
        noisy: Array,
        variance: Array,
        filtered: Array,
        items: Array,
        rough: Array,
        members: _Members,
    ) -> list[Array]:
        """What each member takes away. It fills in ``members``."""
        noises = [noise[: len(noisy)] for noise in self._noises]
        if members.present[:, _SPECTRUM].any():
            self._signals.backend.combine(noises[_SPECTRUM], (1, noisy), (-1, filtered))
        for noise, present in zip(noises, members.present.T, strict=True):
            if 0 < np.count_nonzero(present) < len(present):
                noise[~present] = 0  # Whatever is there has no weight, but may be NaN.
        rows = np.flatnonzero(members.present[:, _BLOCKS])
        blocks = self._blocks.remove(noisy, variance, noises[_BLOCKS], rows, items, rough)
        members.divergence[rows, _BLOCKS] = alpha = (
            blocks.divergence.sum(axis=1) / blocks.divergence.shape[1] + blocks.learning
        )
        members.error[rows, _BLOCKS] = alpha - blocks.disagreement
        if self._signals.real or not (chosen := members.present[rows, _POLAR]).any():
            return noises

        # A mixture on the amplitude alone learns by itself that an object is pure phase.
        rows, threads = rows[chosen], self._signals.threads
        amplitudes, their_noise = (values[: len(noisy)] for values in self._real)
        cpu.polar_amplitudes(noisy, noises[_BLOCKS], amplitudes, rows.tolist(), threads)
        radial = self._amplitudes.remove(amplitudes, variance / 2, their_noise, rows, items, rough)
        dark = variance[:, np.newaxis]
        sums = cpu.polar_noise(
            noisy, noises[_BLOCKS], their_noise, dark, noises[_POLAR], rows.tolist(), threads
        )
        taken, growth = sums.T / self._signals.lit_points
        first, second = blocks.divergence[chosen].T
        across = second + (first - second) * np.sin(self._blocks.mixtures["turn"][items[rows]]) ** 2
        along = taken * radial.divergence[:, 0] + (1 - taken) * (first + second - across)
        alpha = ((1 + growth) * across + along + blocks.learning[chosen] + radial.learning) / 2
        disagreement = blocks.disagreement[chosen] * second / (first + second)
        members.divergence[rows, _POLAR] = alpha
        members.error[rows, _POLAR] = alpha - disagreement - radial.disagreement / 2
        return noises


def _has_structure(rows: Array, *, lit_evenly: bool) -> Array:
    """Whether neighbours correlate, or the values are not Gaussian.

    A beam alone would do the latter. Blocks would learn only it, and lose 10% where it is dim.
    """
    step = sample_step(rows.shape[1], _SAMPLE)
    values, power = rows[:, :-1:step], np.abs(rows[:, :-1:step]) ** 2
    related = np.abs(np.vecdot(values, rows[:, 1::step])) > _WHITE * power.sum(axis=1)
    peaked = np.mean(power**2, axis=1) / power.mean(axis=1) ** 2 / (2 + np.isrealobj(rows))
    return np.asarray(related | (lit_evenly & (np.abs(peaked - 1) > _WHITE)))


def _quadratic(weights: Array, matrices: Array) -> Array:
    return np.asarray(np.einsum("...i,...ij,...j->...", weights, matrices, weights))


@dataclass(frozen=True)
class _Faces:
    """The faces of a simplex of weights, on the first axis. The second broadcasts over rows."""

    members: Array  # Whether each may have a weight.
    pairs: Array  # Whether both of a pair may.
    system: Array  # The constraints: the weights sum to one, and those outside are zero.

    @staticmethod
    @functools.cache
    def of(size: int) -> "_Faces":
        members = np.array(list(itertools.product([False, True], repeat=size))[1:])[:, None, ::-1]
        system = np.zeros((len(members), 1, size + 1, size + 1))
        system[..., :size, :size] = np.eye(size) * ~members[..., np.newaxis]
        system[..., size, :size] = system[..., :size, size] = members
        return _Faces(members, members[..., np.newaxis] & members[..., np.newaxis, :], system)


def _least_risk(overlaps: Array, members: _Members) -> Array:
    """Weights, not negative and of sum one, that minimise Stein's estimate wᵀGw + 2wᵀα − 1.

    The best lies inside one face of the simplex, so each face is solved.
    """
    count, size = members.present.shape
    if np.count_nonzero(members.present) == count:
        return members.present.astype(float)
    faces, alpha = _Faces.of(size), members.divergence * _HANDICAPS[:size]
    ridge = 1e-6 * np.einsum("rii->r", overlaps)[:, None, None] + 1e-12
    system = faces.system.repeat(count, axis=1)
    system[..., :size, :size] += faces.pairs * (overlaps + ridge * np.eye(size))
    target = np.ones((*system.shape[:3], 1))
    target[..., :size, 0] = -alpha * faces.members
    weights = np.linalg.solve(system, target)[..., :size, 0]
    allowed = ((weights >= 0) & (members.present | ~faces.members)).all(axis=2)
    risk = _quadratic(weights, overlaps) + 2 * np.vecdot(weights, alpha)
    return np.asarray(weights[np.where(allowed, risk, np.inf).argmin(axis=0), np.arange(count)])
