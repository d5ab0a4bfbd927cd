"""The noise of a block's items: as the user states it, or as their values betray it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unsquare._arrays import Array
from unsquare._statistics import sample_step
from unsquare.channels.base import Channel
from unsquare.channels.camera import CameraNoise
from unsquare.channels.dark_values import FEWEST_DARK, noise_from_dark_values
from unsquare.channels.gaussian import GaussianNoise
from unsquare.channels.noiseless import Noiseless
from unsquare.channels.poisson import PoissonNoise
from unsquare.channels.shot import ShotNoise

_SAMPLE = 2048
NATIVE = (Noiseless, GaussianNoise, PoissonNoise, ShotNoise, CameraNoise)
# A gain of this share of the read noise is as good as none.
_NO_GAIN = 1e-3
# So is a read noise of this share of the gain.
_NO_READ = 0.05


@dataclass(frozen=True)
class Noise:
    """What message passing assumes: a kind of channel, with each item's level relative to E|z|²."""

    kind: type[Channel]
    level: Array
    stated: Channel | None = None
    parameters: Array | None = None  # A row of any further ones for each item.
    most: Array | None = None  # If the level is a learned gain, the most that y bears out.

    @classmethod
    def given(cls, channel: Channel, mean: Array) -> Self:
        # A subclass may have changed the likelihood, so it does not inherit a rule.
        kind = type(channel) if type(channel) in NATIVE else Channel
        return cls(
            kind,
            kind.relative_level(channel, mean),
            channel,
            kind.relative_parameters(channel, mean),
        )

    @classmethod
    def learned(cls, lessons: Sequence["Lesson"]) -> Self:
        """Of items whose channels are of one kind."""
        if isinstance(lessons[0].channel, Noiseless):
            return cls(Noiseless, np.zeros(len(lessons)))
        each = [cls.given(it.channel, np.array([it.mean])) for it in lessons]
        rows = [it.parameters for it in each if it.parameters is not None]
        most = np.array([it.most_gain / it.mean for it in lessons])
        level = np.concatenate([it.level for it in each])
        return cls(
            each[0].kind,
            level,
            None,
            np.vstack(rows) if rows else None,
            most if each[0].kind in (ShotNoise, CameraNoise) else None,
        )

    @property
    def is_native(self) -> bool:
        """Whether the core has its posterior. If not, y need not even be an intensity."""
        return self.kind in NATIVE

    @property
    def has_shot(self) -> bool:
        return self.kind in (PoissonNoise, ShotNoise, CameraNoise)

    @property
    def has_read(self) -> bool:
        return self.kind in (GaussianNoise, CameraNoise)

    def read(self, row: int) -> float:
        """An item's read noise, if it also has shot noise."""
        return 0.0 if self.parameters is None else float(self.parameters[row, 0])

    def subset(self, rows: Array) -> Self:
        arrays = {name: v[rows] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Lesson:
    """What one item's values show, in units of their mean."""

    channel: Channel
    most_gain: float = 0
    mean: float = 1
    """E|z|², which clipping takes below the mean of y."""

    def as_camera(self) -> Self:
        """The nearest noise of the kind that has all the others as its limits."""
        gain, read = (
            getattr(self.channel, "gain", self.most_gain),
            getattr(self.channel, "sigma", 1e-9),
        )
        gain, read = max(gain, _NO_GAIN * read), max(read, _NO_READ * gain)
        camera = CameraNoise(gain, read, getattr(self.channel, "clipped", False))
        return replace(self, channel=camera, most_gain=max(self.most_gain, gain))


EXACT = Lesson(Noiseless())


def learned_noise(y: Array, *, real_field: bool, speckled: Callable[[], bool]) -> list[Lesson]:
    """For rows of y over its mean. ``speckled`` says whether the fields are Gaussian.

    Noise that leaves no value at or below zero is near enough Gaussian on the amplitudes, and
    G-VAMP learns that as it goes.
    """
    return [
        _lesson_of(row, real_field, speckled) if lowest <= 0 else EXACT
        for row, lowest in zip(y, np.fmin.reduce(y, axis=1), strict=True)
    ]


def _lesson_of(y: Array, real_field: bool, speckled: Callable[[], bool]) -> Lesson:
    """y has NaN where there is no measurement."""
    step = counting_step(y)
    # The values of at most one count say all that is needed of photons, and are few.
    low = y[y <= 1.5 * step]
    sigma, dark = read_noise(low), np.count_nonzero(low <= 0)
    signed = sigma > 1e-5
    clipped = not signed and is_clipped(low, step)
    if (signed or clipped) and dark >= FEWEST_DARK and speckled():
        found = noise_from_dark_values(y[~np.isnan(y)], real=real_field)
        if found is not None and (found.gain or clipped):
            gain = found.gain or _NO_GAIN * found.read
            channel = (
                CameraNoise(gain, found.read, clipped) if found.read else ShotNoise(gain, clipped)
            )
            return Lesson(
                channel, max(found.most_gain, gain), channel.mean_intensity(np.ones(1))[0]
            )
    if signed:
        # At a few photons the shot noise is the larger, and shows as variance beyond speckle's.
        y = y[~np.isnan(y)]
        beyond = float(y.var()) - (2 if real_field else 1) * (1 + 10 / len(y) ** 0.5)
        return Lesson(GaussianNoise(max(sigma, beyond**0.5 if 0.1 < beyond < 30 else 0)))
    gain = float(np.min(low, where=low > 0, initial=np.inf))
    # Speckle of N photons is dark one time in N + 1; rounding to a step of 1/N, half as often.
    if 0.01 < gain < np.inf and dark / np.count_nonzero(~np.isnan(y)) > 0.75 * gain / (1 + gain):
        return Lesson(PoissonNoise(gain))
    return Lesson(Noiseless(), most_gain=step)


def is_clipped(y: Array, step: float) -> bool:
    """Noise that is clipped at zero piles up there. Counts have hardly more zeros than ones."""
    dark = np.count_nonzero(y <= 0)
    ones = np.count_nonzero(y < 1.5 * step) - dark
    return bool(max(ones * (1.1 + step), 0) + 4 * dark**0.5 * (step > 0) < dark)


def read_noise(y: Array) -> float:
    """Where the density of |z|² is flat across the noise, negative values have a median of −σ/2."""
    negative = y[y < 0]
    return -2 * float(np.median(negative)) if len(negative) >= 8 else 0.0


def scattered_step(y: Array) -> float:
    """What one photon adds, if dark counts are still apart after a flat field; or else zero."""
    positive = y[y > 0]
    if not 0 < len(positive) < np.count_nonzero(y >= 0):
        return 0.0
    ones = positive[positive < 1.6 * positive.min()]
    step = float(np.median(ones))
    # Values that fill that range evenly scatter by 0.13.
    return step if len(ones) >= FEWEST_DARK and ones.std() < 0.1 * step else 0.0


def counting_step(y: Array) -> float:
    """The step of which values differ by whole multiples, or zero if they are not so."""
    values = y[:: sample_step(len(y), _SAMPLE)]
    if np.count_nonzero(np.isnan(values)) > len(values) / 2:
        return counting_step(y[~np.isnan(y)])
    values = np.sort(values).astype(float)  # Any NaN comes last, and is at no distance that counts.
    gaps = np.diff(values)
    rounding = 8 * np.finfo(np.float32).eps * np.abs(values[1:])
    distinct = gaps > rounding
    if not distinct.any():
        return 0.0
    step = gaps[distinct].min()
    near = gaps[gaps < 8.5 * step] / step
    whole = np.abs(near - np.round(near)) < 0.1
    # Equal values are at a whole multiple of any step, so the others must be too.
    is_whole = whole.mean() > 0.9 and whole[near > 0.5].mean() > 0.5
    return float(step) if len(near) >= 8 and is_whole else 0.0
