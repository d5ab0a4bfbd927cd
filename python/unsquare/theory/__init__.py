"""How many measurements are needed, and how good the estimate will be, as d grows at fixed δ = n/d.

The functions share these arguments:

- ``delta``: a number or an array, whose shape the results take.
- ``channel``: a `Channel`; by default, no noise.
- ``field``: ``"complex"``, ``"real"`` (A and x both) or ``"real-signal"`` (real x, complex A).
- ``ensemble``: ``"gaussian"``, ``"orthogonal"`` (or ``"unitary"``, ``"haar"``), a
  `GaussianProduct`, a `Spectrum` or an operator.
- ``prior``: ``"gaussian"`` or a `GaussBernoulli`.
- ``mean_intensity``: E|z|², in the channel's units.
"""

from unsquare.theory.ensembles import GaussianProduct, Spectrum
from unsquare.theory.optimal import optimal_preprocess
from unsquare.theory.priors import GaussBernoulli
from unsquare.theory.recovery import (
    ExactRecoveryThresholds,
    FixedPoint,
    Trajectory,
    amp_state_evolution,
    channel_error,
    exact_recovery_thresholds,
    mmse,
    replica_potential,
    state_evolution,
)
from unsquare.theory.spectral import (
    LampPrediction,
    SpectralPrediction,
    lamp_prediction,
    predicted_overlap,
    preprocess_threshold,
    spectral_prediction,
)
from unsquare.theory.weak_recovery import information_threshold, spectral_threshold

__all__ = [
    "ExactRecoveryThresholds",
    "FixedPoint",
    "GaussBernoulli",
    "GaussianProduct",
    "LampPrediction",
    "SpectralPrediction",
    "Spectrum",
    "Trajectory",
    "amp_state_evolution",
    "channel_error",
    "exact_recovery_thresholds",
    "information_threshold",
    "lamp_prediction",
    "mmse",
    "optimal_preprocess",
    "predicted_overlap",
    "preprocess_threshold",
    "replica_potential",
    "spectral_prediction",
    "spectral_threshold",
    "state_evolution",
]
