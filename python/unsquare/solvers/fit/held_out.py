"""What a fit leaves in the measurements that it has seen, and in those that it has not."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare._statistics import sample_step
from unsquare.solvers.fit import limits
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.state import Fit

_SAMPLED = 2**16
_RUN = 1024


def places_to_hold(shape: Shape, wanted: float, side: int, rng: np.random.Generator) -> Array:
    """About so many flat places in frames of that shape, in order.

    They lie in square patches, since neighbours give each other away. Every frame and every part
    of the detector has its share of them, so that they are as bright as the rest.
    """
    count, *frame = shape
    patch = [side if axis < 2 else 1 for axis in range(len(frame))]
    grid = np.floor_divide(frame, patch)
    cells, total = int(grid.prod()), int(wanted / math.prod(patch))
    if not (cells and total):
        return np.zeros(0, np.int64)
    chosen = np.resize(rng.permutation(cells), total if total < cells else total // cells * cells)
    which = np.resize(rng.permutation(count), len(chosen))
    which = (which + np.arange(len(chosen)) // math.lcm(cells, count)) % count
    corners = np.multiply(np.unravel_index(chosen, grid), np.c_[patch])
    places = [
        np.ravel_multi_index((which, *(corners + np.c_[list(offset)])), shape)
        for offset in np.ndindex(*patch)
    ]
    return np.unique(places).astype(np.int64)


@dataclass(frozen=True)
class Misfit:
    """A fit beside the watched measurements."""

    experiment: Experiment
    fit: Fit

    @cached_property
    def amplitudes(self) -> Array:
        return self.experiment.predicted(self.fit)

    @cached_property
    def deviances(self) -> Array:
        """Of the held values. Unlike the amplitude loss, a deviance is least for the true mean."""
        return self._deviances(self.experiment.watched.held)

    @cached_property
    def held(self) -> float:
        """The mean deviance of the held values; with none, that of the others."""
        return float(self.deviances.mean()) if len(self.deviances) else self.fitted

    @cached_property
    def fitted(self) -> float:
        """The mean deviance of a sample of the values that are not held."""
        y = self._fitted_values
        sample = np.arange(0, len(y), sample_step(len(y), _SAMPLED))
        deviances = self._deviances(sample[~np.isnan(y[sample])])
        return float(deviances.mean()) if len(deviances) else 0

    @cached_property
    def inflation(self) -> float:
        """The noise over what the fit leaves of it. That is as much less as the held is more."""
        return max(self.held / self.fitted, 1) ** 0.25 if self.fitted > 0 else 1

    def gain_over(self, other: "Misfit") -> float:
        """The share by which the held misfit is lower."""
        return 1 - self.held / (other.held + 1e-30)

    def surely_beats(self, other: "Misfit") -> bool:
        """Whether the held misfit is lower by two standard errors."""
        first, second = (misfit.experiment.watched.labels for misfit in (self, other))
        _, ours, theirs = np.intersect1d(first, second, assume_unique=True, return_indices=True)
        falls = other.deviances[theirs] - self.deviances[ours]
        return len(falls) > 0 and bool(falls.mean() > 2 * falls.std() / math.sqrt(len(falls)))

    @cached_property
    def frames(self) -> tuple[Array, Array]:
        """The fitted intensities that are more than bounds, and the model's amplitudes."""
        return self.experiment.kept("frames", self.fit, self._as_frames)

    def _as_frames(self) -> tuple[Array, Array]:
        experiment, y = self.experiment, self._fitted_values
        if (saturated := experiment.watched.saturated) is not None:
            y = np.where(saturated, np.nan, y)
        return experiment.as_frames(y), experiment.as_frames(self.amplitudes)

    @cached_property
    def systematic(self) -> float:
        """The share of the misfit that is no noise, which is white and of a likely size."""
        y, model = (_runs(values.ravel()) for values in self.frames)
        allowed = limits.NOISE_MARGIN / self.inflation**2
        beyond = self.experiment.detector.systematic_share(y, model, allowed)
        return max(beyond, self.experiment.uneven_share(self))

    @cached_property
    def unpredicted(self) -> float:
        """Of the held values' contrast, beyond their noise, the share that the fit misses."""
        experiment, held = self.experiment, self.experiment.watched.held
        gains = self._deviances(held, experiment.featureless(held)) - self.deviances
        chance, is_suspect = self.held + gains.mean(), self.systematic > limits.SLIGHT
        # A weak sample's lead may be lost in the noise of so few values, or in that of the fit.
        doubt = gains.std() / math.sqrt(len(gains)) + min(self.held - self.fitted, self.fitted) / 2
        lead = gains.mean() + (0 if is_suspect else doubt)
        if not lead > 0 and (experiment.shows_contrast or is_suspect):
            return 1
        wrong = self.systematic * self.held / self.inflation**2
        return float(wrong / (max(chance - self.held, 0) + wrong + 1e-30)) if is_suspect else 0

    def is_suspect(self, tol: float) -> bool:
        """Whether it may well be more than noise."""
        # Behind fine masks, a wrong model leaves a misfit that is white and even.
        large = self.held > limits.LARGE_MISFIT and not self.experiment.detector.is_evident
        return large or (
            self.held > tol**2 and (self.systematic > limits.SLIGHT or self.unpredicted > 0)
        )

    @cached_property
    def _fitted_values(self) -> Array:
        y = self.experiment.watched.y.copy()
        y[self.experiment.watched.held] = np.nan
        return y

    def _deviances(self, places: Array, light: Array | float | None = None) -> Array:
        """Half of Poisson's, under the model or else under that light."""
        detector, watched = self.experiment.detector, self.experiment.watched
        floor = detector.shot / 4 + detector.read + 1e-9
        y = np.maximum(watched.y[places], 0).astype(float) + floor
        model = self.amplitudes[places].astype(float) ** 2 if light is None else light
        if watched.saturated is not None:
            model = np.where(watched.saturated[places], np.minimum(model, y), model)
        excess = (model + floor) / y - 1
        return np.asarray(y * (excess - np.log1p(excess)) / 2)


def _runs(values: Array) -> Array:
    """A sample in which neighbours stay together."""
    if len(values) <= _SAMPLED:
        return values
    starts = np.linspace(0, len(values) - _RUN, _SAMPLED // _RUN).astype(int)
    return np.asarray(values[starts[:, np.newaxis] + np.arange(_RUN)].ravel())
