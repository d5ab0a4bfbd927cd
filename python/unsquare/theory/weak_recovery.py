"""When an estimate can first correlate with x. Equation numbers are Mondelli and Montanari's."""

import math

import numpy as np

from unsquare._arrays import Array
from unsquare.channels import Channel
from unsquare.theory.amplitudes import Amplitudes
from unsquare.theory.law import Law
from unsquare.theory.matrices import EnsembleLike
from unsquare.theory.model import build_model

_TERMS = 256


def spectral_threshold(
    channel: Channel | None = None,
    *,
    field: str = "complex",
    ensemble: EnsembleLike = "gaussian",
    mean_intensity: float = 1.0,
) -> float:
    """The δ above which the best spectral estimate, and G-VAMP, correlate with x.

    It is δ_u for Gaussian matrices, and in general solves δ ⟨λ²⟩ / ⟨λ⟩² = 1 + δ_u.
    """
    model = build_model(channel, field, ensemble, mean_intensity)
    slope, offset = model.ensemble.spread()
    return model.unstacked((model.law.gaussian_threshold + (1 - offset)) / slope)


def information_threshold(
    channel: Channel | None = None, *, field: str = "complex", mean_intensity: float = 1.0
) -> float:
    """δ_ℓ: below it, no estimator correlates with x under a Gaussian matrix.

    It is the infimum over 0 < t < 1 of −(β/2) log(1 − t) / log f(t), equations (13) and (34).
    """
    model = build_model(channel, field, mean_intensity=mean_intensity)
    law = model.law
    growth = 1.0 if law.noiseless else _growth_exponent(law)
    # f(t) ≤ 1 / (1 − t), so an exponent of one is the most that any t could give.
    if growth < 1:
        t = 1 - np.geomspace(1e-3, 0.99, 2000)
        growth = max(growth, np.max(np.log(second_moment(law, t)) / -np.log1p(-t)))
    bound = law.beta / 2 / min(growth, 1) if growth > 1e-14 else math.inf
    return model.unstacked(min(bound, law.gaussian_threshold))  # δ_u is the limit at t = 0.


def second_moment(law: Law, t: Array) -> Array:
    """f(t) = Σ t^k E[E[L_k | y]²], with L_k the orthonormal Laguerre polynomials of β|z|²/2.

    The sum and the range of y are finite, so this falls short if f diverges as t nears one.
    """
    y, probability, _ = law.rule
    owner, r, weight = law.amplitudes(y).posterior(width=0.3)
    x, order = law.beta / 2 * r**2, law.beta / 2 - 1
    previous, current = np.zeros_like(x), weight
    coefficients = [1.0]
    for k in range(_TERMS):
        following = (2 * k + 1 + order - x) * current - math.sqrt(k * (k + order)) * previous
        previous, current = current, following / math.sqrt((k + 1) * (k + 1 + order))
        means = np.bincount(owner, np.einsum("ij->i", current), len(y))
        coefficients.append(float(probability @ means**2))
        if k > 16 and max(coefficients[-8:]) < 1e-8 * max(coefficients[1:]):
            break
    return np.polynomial.polynomial.polyval(t, coefficients)


def _growth_exponent(law: Law) -> float:
    """The η for which f(t) grows as (1 − t)^−η, which no truncated integral over y can show.

    Near t = 1, f sums E[p(y | r) | y] over the y of intensities up to 1 / (1 − t). So η is the
    power of the intensity at which that sum grows, far out in the tail.
    """
    y, _, m = law.rule
    # If large intensities show in y but the tail cannot be probed, only η = 1 gives a safe bound.
    unknown = 1.0 if m.max() > 10 else 0.0
    end = y.min() if m[y.argmin()] > m[y.argmax()] else y.max()
    far = law.support.nearest(end * np.array([1e5, 4e5]))
    if not 0 < far[0] < far[1] or not law.is_possible(far).all():
        return unknown
    guess = law.exact_amplitude(far)
    reach = 2 * max(float(guess[1]), 1e4)
    posterior = law.amplitudes(far, 1e-6, reach)
    rise = np.diff(np.log(posterior.expected_intensity))[0]
    if not rise > 0.1:
        return unknown
    squared = Amplitudes(
        lambda y, r: 2 * law.log_likelihood(y, r), law.beta, far, guess, 1e-6, reach
    )
    log_sums = np.log(far) + squared.log_density - posterior.log_density
    # The two points are far out but not at infinity, which leaves the third decimal in doubt.
    return round(float(np.diff(log_sums)[0] / rise), 2)
