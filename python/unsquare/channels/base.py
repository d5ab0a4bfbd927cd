"""What every channel is, and what it gets for supplying a likelihood."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from unsquare._arrays import Array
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
        """The one parameter of the core's posterior, for each E|z|²."""
        return np.zeros_like(mean)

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

        This integrates the likelihood, at 32 to 100 points a measurement. Override it with a
        closed form to make `reconstruct` quick.
        """
        return posterior_moments(self.log_likelihood, y, modulus, variance, real=real)

    def expected_intensity(self, y: Array, mean: float, *, real: bool) -> Array:
        """E[|z|² | y] for a Gaussian field with E|z|² = mean: the m(y) of spectral theory."""
        values, inverse = np.unique(y, return_inverse=True)
        moments = self.posterior(values, np.zeros(values.shape), mean, real=real)
        return moments[1][inverse].reshape(y.shape)
