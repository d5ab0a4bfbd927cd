"""What goes wrong without the user knowing. Each leaves a trace in the data.

Shifts average zero and exposures one, since no data show what all the patterns share.
"""

import numpy as np
import scipy.ndimage
from numpy.random import Generator

from .draws import between, chance, log_uniform, pick
from .instruments import Instrument


def _moved(instrument: Instrument, x: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """The intensities when each pattern sees x in another place."""
    views = (scipy.ndimage.shift(x, shift, mode="nearest") for shift in shifts - shifts.mean(0))
    return np.array([instrument.intensity(view)[index] for index, view in enumerate(views)])


def drifted(rng: Generator, instrument: Instrument, x: np.ndarray) -> np.ndarray:
    """The object creeps along a line, by up to three points in all."""
    angle = rng.uniform(0, 2 * np.pi)
    travel = np.linspace(0, log_uniform(rng, 0.1, 3), len(instrument.illumination))
    return _moved(instrument, x, np.outer(travel, [np.cos(angle), np.sin(angle)]))


def jittered(rng: Generator, instrument: Instrument, x: np.ndarray) -> np.ndarray:
    """The stage misses each position. A steady creep would pass for a sheared object."""
    shifts = rng.normal(0, log_uniform(rng, 0.05, 1), (len(instrument.illumination), 2))
    return _moved(instrument, x, shifts)


def unequally_exposed(rng: Generator, intensity: np.ndarray) -> np.ndarray:
    exposures = rng.lognormal(0, log_uniform(rng, 0.02, 0.5), (len(intensity), 1, 1))
    return intensity * exposures / exposures.mean()


def with_stray_light(rng: Generator, intensity: np.ndarray) -> np.ndarray:
    return intensity + log_uniform(rng, 0.01, 0.5) * intensity.mean()


def misprinted(rng: Generator, masks: np.ndarray) -> np.ndarray:
    """Phase masks as a modulator shows them: with noise, the wrong gain or crosstalk."""
    phases = np.angle(masks)
    noisy = rng.normal(phases, log_uniform(rng, 0.03, 0.5))
    stretched = phases * rng.uniform(0.75, 0.98)
    blurred = scipy.ndimage.gaussian_filter(phases, rng.uniform(0.3, 0.45), axes=(1, 2))
    return np.exp(1j * pick(rng, (noisy, stretched, blurred)))


def misfiled(rng: Generator, intensity: np.ndarray) -> np.ndarray:
    """Two patterns change places, or all are mirrored."""
    if chance(rng, 0.25):
        return np.flip(intensity, axis=between(rng, 1, 2))
    order = np.arange(len(intensity))
    pair = rng.choice(order, 2, replace=False)
    order[pair] = pair[::-1]
    return intensity[order]


def with_hot_pixels(rng: Generator, y: np.ndarray) -> np.ndarray:
    hot = y.copy()
    places = rng.choice(y.size, between(rng, 1, 5), replace=False)
    hot.flat[places] = log_uniform(rng, 20, 3000) * y.mean()
    return hot


def clipped(rng: Generator, y: np.ndarray) -> np.ndarray:
    return np.minimum(y, np.quantile(y, 1 - log_uniform(rng, 0.002, 0.1), method="lower"))
