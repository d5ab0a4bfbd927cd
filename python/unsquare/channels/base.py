"""What every channel is, and what it gets for supplying a likelihood."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from unsquare._arrays import Array, in_pieces
from unsquare.channels.quadrature import posterior_moments


class Channel(ABC):
    """A law p(y | r) of the measurement y given the amplitude r = |z|.

    A subclass supplies `log_likelihood`, and `sample` if `measure` is to use it. Every method
    is given floating-point arrays.
    """

    rule: ClassVar[str] = "given"
    """The core's name for the posterior. "given" is whatever `posterior` returns."""
    stiffness: ClassVar[float] = 4
    """How much stiffer the likelihood of a complex z is along x itself than on average."""

    def relative_level(self, mean: Array) -> Array:
        """The first parameter of the core's posterior, for each E|z|²."""
        return np.zeros_like(mean)

    def relative_parameters(self, mean: Array) -> Array | None:
        """A row of any further ones."""
        return None

    @abstractmethod
    def log_likelihood(self, y: Array, amplitude: Array) -> Array:
        """log p(y | amplitude), a density or a probability, for arrays that broadcast."""

    def sample(self, amplitude: Array, rng: np.random.Generator) -> Array:
        """One y for each amplitude."""
        raise NotImplementedError(f"{type(self).__name__} needs a sample method to be simulated")

    def mean_intensity(self, mean_y: Array) -> Array:
        """E|z|², given the mean of y. Override it if y is not an unbiased intensity."""
        return mean_y

    def posterior(
        self, y: Array, modulus: Array, variance: float, *, real: bool
    ) -> tuple[Array, Array]:
        """|E[z | y]| and Var[z | y] for z ~ N(ω, variance) with |ω| = modulus.

        This integrates the likelihood, at 32 to 100 points a measurement. Override it if you
        have a closed form, or a likelihood with several narrow peaks, which that can miss.
        """
        return posterior_moments(self.log_likelihood, y, modulus, variance, real=real)

    def expected_intensity(self, y: Array, mean: float, *, real: bool) -> Array:
        """E[|z|² | y] for a Gaussian field with E|z|² = mean: the m(y) of spectral theory."""
        values, inverse = np.unique(y, return_inverse=True)
        moments = self.posterior(values, np.zeros(values.shape), mean, real=real)
        return moments[1][inverse].reshape(y.shape)


class SmoothChannel(Channel):
    """One whose y is an intensity with noise, so that m(y) can be interpolated."""

    @property
    @abstractmethod
    def grain(self) -> float:
        """The scale on which m(y) bends near zero. Far from zero it is nearly straight."""

    def expected_intensity(self, y: Array, mean: float, *, real: bool) -> Array:
        if y.size <= 1024:
            return super().expected_intensity(y, mean, real=real)
        low, high = np.arcsinh(np.array([y.min(), y.max()], np.float64) / self.grain)
        grid, step = np.linspace(low, high, 1024, retstep=True)
        values = super().expected_intensity(knots := self.grain * np.sinh(grid), mean, real=real)
        if step < 1e-9:
            return np.full(y.shape, values[0])
        slopes, intensity = np.diff(values) / np.diff(knots), np.empty(y.shape)
        # As numpy.interp, whose search for the knot is ten times slower than this formula.
        for piece, out in in_pieces(y, intensity):
            at = np.clip((np.arcsinh(piece / self.grain) - low) / step, 0, 1022).astype(np.intp)
            out[:] = values.take(at) + slopes.take(at) * (piece - knots.take(at))
        return intensity
