"""What a peer supplies."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import unsquare as us
from unsquare.benchmark import by_hand

from ..signals import intensity

Watcher = Callable[[int, np.ndarray], bool]
Prediction = Callable[[], np.ndarray]
"""Gives the frames that a scan's fit predicts, as it now stands."""


class Products(by_hand.Products):
    """A library's products with A and its adjoint, and the simulated data that follow from them."""

    def measure(self, x: np.ndarray, noise: us.Channel | None) -> np.ndarray:
        y, rng = intensity(self.forward(x)), np.random.default_rng(1)
        if isinstance(noise, us.GaussianNoise):
            y += noise.sigma * rng.standard_normal(y.shape, y.dtype)
        elif isinstance(noise, us.PoissonNoise):
            np.multiply(rng.poisson(y / noise.gain), noise.gain, out=y)
        return y


class Recipe(NamedTuple):
    """A solver and its settings, from the masks or matrix to x.

    ``solve(iterations, watcher)`` shows each iterate to the watcher, if any, and stops on True.
    """

    settings: str
    solve: Callable[[int, Watcher | None], np.ndarray]
