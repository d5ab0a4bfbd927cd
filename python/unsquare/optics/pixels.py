"""A lattice of the camera's pixels under a fit. A flaw's score and stiffness on it take no pass."""

import math
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.held_out import Misfit
from unsquare.solvers.fit.state import Fit
from unsquare.solvers.fit.unknown import Promise

_VALUES = 2**17
"""A flaw that so many do not show moves x by less than the noise does."""


@dataclass(frozen=True)
class Pixels:
    """Its arrays have an entry for each watched frame and each pixel of the lattice."""

    amplitudes: Array
    """The model's, at every pixel."""
    rows: Array
    columns: Array
    slopes: Array
    """Half of the loss's derivative by the light."""
    weights: Array
    """The stiffness against a change of the light."""
    share: float
    """Of all the measurements that are fitted."""

    @classmethod
    def of(cls, experiment: Experiment, fit: Fit, most: float = _VALUES) -> "Pixels":
        """About the ``most`` values, or up to four times as many."""
        y, amplitudes = Misfit(experiment, fit).frames
        return cls.among(experiment, fit, y, amplitudes, max(math.isqrt(int(y.size / most)), 1))

    @classmethod
    def among(
        cls, experiment: Experiment, fit: Fit, y: Array, amplitudes: Array, step: int = 1
    ) -> "Pixels":
        lattice = np.s_[:, step // 2 :: step, step // 2 :: step]
        rows, columns = (np.arange(n)[lattice[1]] for n in y.shape[1:])
        y, model = np.maximum(y[lattice], 0), amplitudes[lattice]
        is_valid = ~np.isnan(y)
        # In the dark, read noise and a tenth of a photon bound the loss's curvature.
        floor = experiment.detector.read**2 / (4 * fit.noise + 1e-30) + 0.4 * fit.noise + 1e-9
        weights = is_valid / (4 * (model**2 + floor))
        # Only the misfit of the fit's own loss has no part that x could take up.
        misfits = (
            model**2 - y if experiment.counts_photons(fit) else 2 * model * (model - np.sqrt(y))
        )
        slopes = np.where(is_valid, misfits * weights, 0)
        share = max(int(np.count_nonzero(is_valid)), 1) / experiment.count
        return cls(amplitudes, rows, columns, slopes, weights, share)

    def light(self, down: int = 0, across: int = 0) -> Array:
        """The model's, so many pixels from each."""
        lines = self.amplitudes.take(self.rows + down, 1, mode="wrap")
        return np.asarray(lines.take(self.columns + across, 2, mode="wrap") ** 2)

    def laplacian(self, reach: int = 1) -> Array:
        """What each pixel would gain by trading its light with the four that are so far away."""
        around = [(reach, 0), (-reach, 0), (0, reach), (0, -reach)]
        return np.asarray(sum(self.light(*step) for step in around) - 4 * self.light())

    def warped(self) -> Array:
        """The light's derivatives by a magnification and by a turn, on a new first axis."""
        down, across = (
            (self.light(*step) - self.light(*-step)) / 2 for step in np.eye(2, dtype=int)
        )
        rows, columns = np.ix_(self.rows, self.columns)
        height, width = self.amplitudes.shape[1:]
        rows, columns = (
            (at - n / 2).astype(down.dtype) for at, n in ((rows, height), (columns, width))
        )
        return np.array([down * rows + across * columns, across * rows - down * columns])

    def stiffness(self, changes: Array) -> Array:
        """The matrix of the whole loss, for some changes of the light on a new first axis."""
        flat = changes.reshape(len(changes), -1)
        products = np.einsum("ai,bi->ab", flat * self.weights.ravel(), flat)
        return np.asarray(products / self.share, float)

    def gain_by_adding(self, change: Array) -> float:
        """What the best positive multiple of that change takes off these pixels' loss."""
        slope = min(float(np.sum(self.slopes * change, dtype=float)), 0)
        return slope**2 / (float(np.sum(self.weights * change**2, dtype=float)) + 1e-30)

    def promise(self, gain: float, count: float) -> Promise:
        """For all the data, from what some numbers gain on these pixels."""
        return Promise(gain / self.share, count / self.share, 1 / self.share)
