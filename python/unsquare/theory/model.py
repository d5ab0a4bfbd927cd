"""Turns the arguments that every function shares into one checked model."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, numeric
from unsquare._options import require_positive
from unsquare._resources import require_memory
from unsquare.channels import Channel, GapChannel, GaussianNoise, Noiseless, PoissonNoise
from unsquare.channels.choice import as_channel
from unsquare.operators import (
    CodedDiffraction,
    Dense,
    GivenSpectrum,
    Haar,
    Operator,
    OperatorLike,
    ProductOfGaussians,
    as_operator,
)
from unsquare.operators.diversity import diversity
from unsquare.operators.partial import PartialTransform
from unsquare.theory.ensembles import Ensemble, GaussianProduct, Spectrum
from unsquare.theory.law import Law
from unsquare.theory.output_error import OutputError
from unsquare.theory.priors import GaussBernoulli

EnsembleLike: TypeAlias = "str | Ensemble | OperatorLike"
PriorLike: TypeAlias = str | GaussBernoulli
Values: TypeAlias = Any
"""A float for a scalar argument, and otherwise an array of the argument's shape."""

# The β of z and that of x.
_FIELDS = {"complex": (2, 2), "real": (1, 1), "real-signal": (2, 1)}
_ORTHOGONAL = Spectrum([1.0])
_ENSEMBLES: dict[str, Ensemble] = {
    "gaussian": GaussianProduct(math.inf),
    "orthogonal": _ORTHOGONAL,
    "unitary": _ORTHOGONAL,
    "haar": _ORTHOGONAL,
}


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
    if field not in _FIELDS:
        raise ValueError(f"expected a field among {list(_FIELDS)}, but got {field!r}")
    if not isinstance(prior, GaussBernoulli):
        if prior != "gaussian":
            raise ValueError(f'expected "gaussian" or a GaussBernoulli as prior, but got {prior!r}')
        prior = GaussBernoulli(1.0)
    require_positive(mean_intensity, "mean_intensity")
    beta, signal_beta = _FIELDS[field]
    matrices, least_delta = _as_ensemble(ensemble, field)
    channel = as_channel(channel)
    # A user's channel may change between calls, so only the built-in ones are remembered.
    frozen = type(channel) in (Noiseless, GaussianNoise, PoissonNoise, GapChannel)
    make: Callable[[Channel, int, float], Law] = _cached_law if frozen else Law
    law = make(channel, beta, float(mean_intensity))
    return Model(law, matrices, prior, signal_beta, least_delta)


def real_values(values: ArrayLike, name: str) -> Array:
    array = numeric(values, name)
    if array.dtype.kind == "c":
        raise ValueError(f"expected a real {name}, but got {array.dtype}")
    return array.astype(np.float64)


def shaped(values: ArrayLike, like: Array) -> Values:
    array = np.reshape(values, np.shape(like))
    return array if array.ndim else float(array)


def forget() -> None:
    """Drop the tables kept for recent channels."""
    _cached_law.cache_clear()
    _output_error.cache_clear()


_cached_law = functools.lru_cache(maxsize=32)(Law)
_output_error = functools.lru_cache(maxsize=32)(OutputError)


def _as_ensemble(ensemble: EnsembleLike, field: str) -> tuple[Ensemble, float]:
    """The ensemble that the formulas take, and the least δ of the user's."""
    if isinstance(ensemble, str):
        if ensemble not in _ENSEMBLES:
            raise ValueError(
                f"expected an ensemble among {list(_ENSEMBLES)}, a GaussianProduct, a Spectrum "
                f"or an operator, but got {ensemble!r}"
            )
        ensemble = _ENSEMBLES[ensemble]
    elif isinstance(ensemble, list | tuple | np.ndarray) and np.ndim(ensemble) == 1:
        ensemble = Spectrum(ensemble)
    elif not isinstance(ensemble, Ensemble):
        ensemble = _ensemble_of(as_operator(ensemble), field)
    stacked = field == "real-signal"
    if isinstance(ensemble, Ensemble):
        return ensemble.with_conjugate() if stacked else ensemble, ensemble.least_delta
    spectrum = _spectrum_of(as_operator(ensemble), field)
    return spectrum, spectrum.least_delta / (2 if stacked else 1)


def _ensemble_of(A: Operator, field: str) -> Ensemble | Operator:
    """The ensemble that A was drawn from, or A itself if only its spectrum can tell."""
    if A.is_real != (field == "real"):
        kind, fields = (
            ("real", '"real"') if A.is_real else ("complex", '"complex" or "real-signal"')
        )
        raise ValueError(f"a {kind} operator needs field={fields}, but got {field!r}")
    if isinstance(A, Haar | PartialTransform):
        return _ORTHOGONAL
    if isinstance(A, ProductOfGaussians):
        return GaussianProduct(A.gamma)
    if isinstance(A, GivenSpectrum) and field != "real-signal":
        return Spectrum(A.eigenvalues)
    return A


def _spectrum_of(A: Operator, field: str) -> Spectrum:
    if isinstance(A, CodedDiffraction):
        spectrum = _spectrum_of_masks(A.masks, field)
        if A.pattern_shape != A.signal_shape or diversity(A, field == "real-signal") < 1:
            raise ValueError(
                "the theory needs independent measurements; oversampled patterns and masks that "
                "repeat each other do worse than it predicts"
            )
        return spectrum
    n, d = A.shape
    require_memory(16 * d * (2 * n + 2 * d), f"the spectrum of an operator of shape {A.shape}")
    matrix = A.matrix if isinstance(A, Dense) else A @ np.eye(d, dtype=A.dtype)
    if field == "real-signal":
        matrix = np.vstack([matrix.real, matrix.imag])
    matrix = matrix.astype(np.result_type(matrix, np.float64), copy=False)
    return Spectrum(np.linalg.eigvalsh(matrix.conj().T @ matrix))


def _spectrum_of_masks(masks: Array, field: str) -> Spectrum:
    """AᴴA is diagonal. Simulations follow its spectrum if the masks scramble the signal."""
    power = np.square(np.abs(masks), dtype=np.float64)
    # Beyond what chance gives independent entries.
    limit = (0.1 + 25 / masks.size) * power.mean()
    if abs(masks.mean()) ** 2 > limit:
        raise ValueError("the theory needs masks of mean zero; others, such as 0/1, do worse")
    if field == "real-signal" and abs(np.square(masks).mean()) ** 2 > limit * power.mean():
        raise ValueError(
            "real masks make the patterns of a real signal symmetric, which cancels what its "
            'being real gains: use field="complex"'
        )
    return Spectrum(power.sum(axis=0).ravel())
