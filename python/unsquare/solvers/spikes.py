"""Hot and dead pixels and cosmic rays in images, where each stands out from its neighbours."""

import math

import numpy as np

from unsquare._arrays import Array
from unsquare._statistics import sample_step
from unsquare.channels.detector import Detector

FAR = 7
"""In deviations of the noise, which exceeds it once in 10¹¹ values."""
MOST = 0.02
"""Of the measurements. More than this are no accidents, but a flaw in the model."""
SAMPLE = 2**14


def is_gross(y: Array, expected: Array) -> Array:
    """A wrong model is far out in places too, but seldom by twice the light."""
    return np.asarray((y > 2 * expected) | (y < expected / 4))


def spikes_in_smooth(pattern: Array, variance: float) -> Array:
    """The pixels that break a pattern which is sampled finely. ``variance`` is an amplitude's.

    Two hot pixels may touch, and dead ones may lie in a line.
    """
    around = np.sort(_neighbours(pattern), axis=0)  # Gaps come last.
    known = np.count_nonzero(~np.isnan(around), axis=0)
    high, low = (
        np.maximum(np.take_along_axis(around, np.clip(rank, 0, len(around) - 1)[None], 0)[0], 0)
        for rank in (known - 2, known // 4)
    )
    expected = np.clip(pattern, np.minimum(low, high), high)
    misfit = np.sqrt(np.maximum(pattern, 0)) - np.sqrt(expected)
    found = is_gross(pattern, expected) & (misfit**2 > FAR**2 * variance) & (known >= 3)
    return np.asarray(found & (found.mean() <= MOST))


def stuck_pixels(frames: Array, variance: float) -> Array:
    """The pixels that are far from their neighbours in every one of a few frames, and the same way.

    Their neighbours may be any speckle. ``variance`` is an amplitude's.
    """
    if len(frames) < 2 or frames.ndim != 3:
        return np.zeros(frames.shape[1:], bool)
    most, mean = np.fmax.reduce(frames), frames.mean(axis=0)
    known = np.nan_to_num(mean, nan=1)
    around = sum(np.roll(known, step, axis) for step in (1, -1) for axis in (0, 1)) / 4
    is_dead = (most < around / 16) & (around > FAR**2 * variance / len(frames))
    is_hot = np.fmin.reduce(frames) > 3 * around + FAR**2 * variance
    found = is_dead | is_hot
    return np.asarray(found & (found.mean() <= MOST))


def spikes_in_fringes(pattern: Array, detector: Detector) -> Array:
    """The pixels with thrice their neighbours' amplitude, which no oversampled peak has."""
    amplitudes = np.sqrt(np.maximum(pattern, 0))
    around = np.fmax.reduce(_neighbours(amplitudes), axis=0)
    noise = math.sqrt(detector.shot / 4 + detector.read)
    return np.asarray((amplitudes > 3 * around) & (amplitudes - around > FAR * noise))


def spikes_in_speckle(frames: Array) -> Array:
    """The values that far outshine all the rest. Speckle has one such in a million."""
    sample = frames.ravel()[:: sample_step(frames.size, SAMPLE)]
    found = frames > 3 * np.quantile(np.append(sample[~np.isnan(sample)], 0), 0.99)
    if found.any():
        found &= _stand_alone(np.sqrt(np.maximum(frames, 0)))
    return np.asarray(found & (found.mean() <= MOST))


def deviation_of(frames: Array, amplitudes: Array, detector: Detector) -> float:
    """That of the misfit of an amplitude, whatever a few outliers do."""
    step = sample_step(frames.size, SAMPLE)
    sizes = np.abs(np.sqrt(np.maximum(frames.ravel()[::step], 0)) - amplitudes.ravel()[::step])
    # A tenth of Gaussian values are beyond 1.645 deviations. One photon in the dark is no fault.
    usual = np.quantile(np.append(sizes[~np.isnan(sizes)], 0), 0.9) / 1.645
    return max(float(usual), math.sqrt(detector.shot / 4 + detector.read))


def refuted(frames: Array, amplitudes: Array, deviation: float) -> Array:
    """The values that a fit's amplitudes show to be accidents. NaN is never one."""
    sizes = np.abs(np.sqrt(np.maximum(frames, 0)) - amplitudes)
    found = sizes > FAR * deviation
    if found.any():
        found &= is_gross(frames, amplitudes**2) & _stand_alone(sizes)
    return np.asarray(found)


def _stand_alone(sizes: Array) -> Array:
    """Whether each is well above its nearest neighbours' mean. On a track it is twice that."""
    sizes = np.nan_to_num(sizes)
    rolled = [np.roll(sizes, step, axis) for step in (1, -1) for axis in range(1, sizes.ndim)]
    return np.asarray(sizes > 1.7 * sum(rolled) / len(rolled))


def _neighbours(pattern: Array) -> Array:
    """Those that touch each pixel in its last two axes, on a new first axis."""
    axes = tuple(range(pattern.ndim))[-2:]
    steps = (np.subtract(step, 1) for step in np.ndindex(*[3] * len(axes)))
    return np.array([np.roll(pattern, step, axes) for step in steps if step.any()])
