"""Turns the arguments that every function shares into one checked model."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, real_numeric
from unsquare._options import require_choice, require_positive
from unsquare.channels import Channel, GapChannel, GaussianNoise, Noiseless, PoissonNoise
from unsquare.channels.choice import as_channel
from unsquare.theory.ensembles import Ensemble
from unsquare.theory.law import Law
from unsquare.theory.matrices import EnsembleLike, as_ensemble
from unsquare.theory.output_error import OutputError
from unsquare.theory.priors import GaussBernoulli

PriorLike: TypeAlias = str | GaussBernoulli
Values: TypeAlias = Any
"""A float for a scalar argument, and otherwise an array of the argument's shape."""

# The β of z and that of x.
_FIELDS = {"complex": (2, 2), "real": (1, 1), "real-signal": (2, 1)}
# Of σ or the gain over the mean intensity. Below it, noise moves no result by more than rounding.
_FAINTEST = 1e-10


@dataclass(frozen=True)
class Model:
    """A real x under a complex A is the complex model of A stacked on its conjugate.

    So formulas take ``ensemble`` as the stack's, and δ times `stacking`.
    """

    law: Law
    ensemble: Ensemble
    prior: GaussBernoulli
    signal_beta: int
    least_delta: float

    @property
    def stacking(self) -> int:
        return self.law.beta // self.signal_beta

    @property
    def output(self) -> OutputError:
        return _output_error(self.law)

    def stacked(self, delta: ArrayLike, *, strictly_above: bool = False) -> Array:
        """The δ that the formulas take, in the shape given."""
        values = real_values(delta, "delta")
        wrong = ~((values > 0) & (values < math.inf))
        if wrong.any():
            raise ValueError(f"expected a positive, finite delta, but got {values[wrong][0]:g}")
        stacked = values * self.stacking
        wrong = values < self.least_delta
        if strictly_above:
            wrong |= stacked <= self.ensemble.least_delta
        if wrong.any():
            raise ValueError(
                f"delta = {values[wrong][0]:g} is outside this ensemble's range: its rank needs a "
                f"delta {'above' if strictly_above else 'of at least'} {self.least_delta:g}"
            )
        return stacked

    def unstacked(self, threshold: float) -> float:
        """A threshold in the user's δ, which is never below the ensemble's range."""
        return max(float(threshold) / self.stacking, self.least_delta)


def build_model(
    channel: Channel | None,
    field: str,
    ensemble: EnsembleLike = "gaussian",
    mean_intensity: float = 1.0,
    prior: PriorLike = "gaussian",
) -> Model:
    require_choice(field, _FIELDS, "field")
    if not isinstance(prior, GaussBernoulli):
        if not isinstance(prior, str) or prior != "gaussian":
            raise ValueError(f'expected "gaussian" or a GaussBernoulli as prior, but got {prior!r}')
        prior = GaussBernoulli(1.0)
    mean_intensity = require_positive(mean_intensity, "mean_intensity")
    beta, signal_beta = _FIELDS[field]
    matrices, least_delta = as_ensemble(ensemble, field)
    channel = _within_reach(as_channel(channel), mean_intensity)
    # A user's channel may change between calls, so only the built-in ones are remembered.
    frozen = type(channel) in (Noiseless, GaussianNoise, PoissonNoise, GapChannel)
    make: Callable[[Channel, int, float], Law] = _cached_law if frozen else Law
    law = make(channel, beta, mean_intensity)
    return Model(law, matrices, prior, signal_beta, least_delta)


def _within_reach(channel: Channel, intensity: float) -> Channel:
    """Double precision cannot integrate noise that is far from the intensity in size."""
    if type(channel) is GaussianNoise:
        name, ratio, strongest = "sigma", channel.sigma / intensity, 1e4
    elif type(channel) is PoissonNoise:
        name, ratio, strongest = "gain", channel.gain / intensity, 1e12
    else:
        return channel
    if ratio > strongest:
        raise ValueError(
            f"the noise's {name} is {ratio:.3g} times the mean intensity, and the theory reaches "
            f"{strongest:g}; give mean_intensity in the same units"
        )
    return Noiseless() if ratio < _FAINTEST else channel


def real_values(values: ArrayLike, name: str) -> Array:
    return real_numeric(values, name).astype(np.float64)


def shaped(values: ArrayLike, like: Array) -> Values:
    array = np.reshape(values, np.shape(like))
    return array if array.ndim else float(array)


def forget() -> None:
    """Drop the tables kept for recent channels."""
    _cached_law.cache_clear()
    _output_error.cache_clear()


_cached_law = functools.lru_cache(maxsize=32)(Law)
_output_error = functools.lru_cache(maxsize=32)(OutputError)
