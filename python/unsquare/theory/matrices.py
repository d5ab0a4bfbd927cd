"""Which ensemble a name, a list of eigenvalues or an operator stands for."""

import math
from typing import TypeAlias

import numpy as np

from unsquare._arrays import Array
from unsquare._resources import require_memory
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

EnsembleLike: TypeAlias = "str | Ensemble | OperatorLike"

_ORTHOGONAL = Spectrum([1.0])
_ENSEMBLES: dict[str, Ensemble] = {
    "gaussian": GaussianProduct(math.inf),
    "orthogonal": _ORTHOGONAL,
    "unitary": _ORTHOGONAL,
    "haar": _ORTHOGONAL,
}


def as_ensemble(ensemble: EnsembleLike, field: str) -> tuple[Ensemble, float]:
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
        real = field == "real-signal"
        if A.pattern_shape != A.signal_shape or diversity(A, A.gram(real=real), real) < 1:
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
