"""One pattern in the solver's units, and what it shows of its object before any fit."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from unsquare._arrays import Array, Shape
from unsquare.backends import cpu
from unsquare.channels.detector import Detector
from unsquare.solvers.lone import limits
from unsquare.solvers.lone.places import (
    frequencies,
    outer,
    power,
    resized,
    to_image,
    to_spectrum,
    turned,
)
from unsquare.solvers.verdict.rings import ring_numbers


@dataclass(frozen=True)
class Grid:
    """The frequencies that fit in some shape. Fewer of them give the same field in fewer points."""

    engine: Any
    allowed: Array
    cost: float
    """Of a step, in passes over the whole pattern."""


@dataclass(frozen=True)
class Pattern:
    y: Array
    """With a mean of about one, its centre first, and zero where it is not valid."""
    valid: Array
    exact: Array
    """Valid, and not saturated."""
    detector: Detector
    allowed: Array | None
    """The support that was given."""
    transform: str
    """The operator's choice of who makes the Fourier transforms of the steps."""
    _grids: dict[Shape, Grid] = field(default_factory=dict)

    @property
    def shape(self) -> Shape:
        return self.y.shape

    @cached_property
    def amplitudes(self) -> Array:
        return np.asarray(np.sqrt(np.maximum(self.y, 0)))

    @cached_property
    def light(self) -> float:
        return power(self.amplitudes)

    @cached_property
    def gaps(self) -> Array:
        """A row of signed indices for each pixel that is not exact."""
        shape = np.array(self.shape)
        indices = np.array(np.unravel_index(np.flatnonzero(~self.exact), self.shape)).T
        return np.asarray((indices + shape // 2) % shape - shape // 2)

    @property
    def quantum(self) -> float:
        """About the least intensity that can be told from none."""
        return float(self.detector.shot + self.detector.read)

    @cached_property
    def whole(self) -> Grid:
        return self._grid(self.y, self.exact)

    def tapered(self, shape: Shape) -> Grid:
        """The middle of the pattern, faded out so that its object is blurred but still compact."""
        if shape not in self._grids:
            y, exact = resized(self.y, shape), resized(self.exact, shape)
            fade = outer([np.cos(frequencies(n) / 2) ** 2 for n in shape], y.dtype)
            self._grids[shape] = self._grid(y * fade, exact)
        return self._grids[shape]

    def split(self, rng: np.random.Generator) -> list[Grid]:
        """Two patterns with independent noise, as if each had half of the photons."""
        shot, read = float(self.detector.shot), float(self.detector.read)
        noise = np.sqrt(shot * self.amplitudes**2 + read**2) * self.exact
        noise[rng.random(self.shape, np.float32) < 0.5] *= -1
        return [self._grid(self.y + sign * noise, self.exact) for sign in (1, -1)]

    def _grid(self, y: Array, exact: Array) -> Grid:
        allowed = np.ones(y.shape, y.dtype)
        if self.allowed is not None and y.shape == self.shape:
            allowed = self.allowed.astype(y.dtype)
        elif self.allowed is not None:
            blurred = np.abs(to_image(resized(to_spectrum(self.allowed.astype(y.dtype)), y.shape)))
            allowed = (blurred > limits.COARSE_SUPPORT * blurred.max()).astype(y.dtype)
        engine = cpu.reflections(y, np.where(exact, y, math.inf), allowed, self.transform == "fftw")
        return Grid(engine, allowed, y.size / self.y.size)

    @cached_property
    def extent(self) -> Array:
        """Roughly the share of each axis that the object spans, up to a half.

        The pattern's transform is the object's autocorrelation. Dividing out the pattern's fall
        leaves that of the edges, to which a gap adds nothing and noise a level floor.
        """
        rings, valid = ring_numbers(self.shape), self.valid.ravel()
        counts = np.maximum(np.bincount(rings, valid), 1)
        level = np.bincount(rings, self.amplitudes.ravel()) / counts
        weight = level / (level**2 + 4 * self.quantum + 1e-30)
        level, weight = (values.astype(self.y.dtype)[rings] for values in (level, weight))
        speckle = (self.amplitudes.ravel() - level) * weight * valid
        lags = np.abs(to_spectrum(speckle.reshape(self.shape))) ** 2
        lags.flat[0] = 0
        shares = []
        for axis, length in enumerate(self.shape):
            profile = np.einsum(lags, range(lags.ndim), [axis])[: length // 2 + 1]
            total = np.cumsum(np.maximum(profile - np.quantile(profile, 0.1), 0))
            shares.append((np.searchsorted(total, limits.WITHIN * total[-1]) + 1) / length)
        return np.asarray(np.minimum(shares, 0.5))

    def coarse_shape(self, detail: float = 1) -> Shape:
        """In which the object has just enough points for a start to find it."""
        points, least = limits.COARSE_POINTS[self.y.ndim], limits.LEAST_SIDE[self.y.ndim]
        wanted = detail * np.maximum(points / self.extent, least)
        step = 16 if self.y.ndim == 2 else 8  # Which keeps the lanes of a vector full.
        return tuple(
            min(length, step * scipy.fft.next_fast_len(round(side / step), real=True))
            for length, side in zip(self.shape, wanted, strict=True)
        )

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether it looks the same turned half round, as a real object's does (Friedel's law)."""
        a, exact = (resized(v, self.coarse_shape()) for v in (self.amplitudes, self.exact))
        mates, both = turned(a), turned(exact) & exact
        for axis, length in enumerate(a.shape):  # The lowest frequency of a part has no mate.
            np.moveaxis(both, axis, 0)[length // 2] &= length % 2 == 1
        noise = self.quantum * int(np.count_nonzero(both & (a + mates > 0)))
        return power((a - mates)[both]) <= 2 * limits.ASYMMETRY**2 * power(a[both]) + noise

    def misfit(self, fitted: Array) -> Array:
        """Of some amplitudes. Any will do in a gap, and any large one where y is saturated."""
        misfit = fitted - self.amplitudes
        return np.where(self.exact, misfit, np.minimum(misfit, 0))
