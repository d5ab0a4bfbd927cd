"""Predictions against the mean of simulations with at least 2,000 unknowns."""

import numpy as np
import pytest
from scipy import fft, special
from scipy.sparse.linalg import LinearOperator

import unsquare as us
from unsquare import preprocess, theory

D = 2000


def signal(shape, field, rng):
    x = rng.standard_normal(shape)
    if field == "complex":
        x = x + 1j * rng.standard_normal(shape)
    return x / np.sqrt(np.mean(np.abs(x) ** 2))


def simulate(A, field, function, channel=None, trials=12):
    """The mean overlap and top eigenvalue over several signals."""
    rng = np.random.default_rng(0)
    A = us.as_operator(A)
    x = np.stack([signal(A.signal_shape, field, rng) for _ in range(trials)])
    y = us.measure(A, x, channel, seed=1)
    result = us.spectral(A, y, preprocess=function, noise=channel, real=field != "complex")
    overlaps = us.squared_overlap(result.x, x, ndim=len(A.signal_shape))
    return overlaps.mean(), result.eigenvalue.mean()


def check(A, field, function, channel=None, **model):
    overlap, eigenvalue = simulate(A, field, function, channel)
    delta = A.shape[0] / A.shape[1]
    predicted = theory.spectral_prediction(function, delta, channel, field=field, **model)
    assert overlap == pytest.approx(predicted.overlap, abs=0.03)
    assert eigenvalue == pytest.approx(predicted.eigenvalue, rel=0.03)


@pytest.mark.parametrize(
    ("field", "delta", "function"),
    [
        ("complex", 3, preprocess.mild()),
        ("complex", 5, preprocess.subset(2)),
        ("real", 2, preprocess.optimal(2, real=True)),
        ("real", 6, preprocess.trimming(7)),
        ("real-signal", 1.5, preprocess.mild()),
        ("real-signal", 2, preprocess.positive_part()),
    ],
)
def test_gaussian_matrices(field, delta, function):
    A = us.Dense.gaussian(int(delta * D), D, real=field == "real", seed=2, dtype=np.float32)
    check(A, field, function)


@pytest.mark.parametrize("field", ["complex", "real-signal"])
@pytest.mark.parametrize(
    ("function", "masks"),
    [
        (preprocess.floored(), 4),
        (preprocess.positive_part(), 4),
        (preprocess.subset(), 6),
        (preprocess.trimming(), 12),
        (lambda y: np.minimum(np.floor(y), 4), 5),
    ],
)
def test_coded_diffraction(function, masks, field):
    A = us.CodedDiffraction.random((96, 96), masks, seed=2)
    check(A, field, function, ensemble=A)


@pytest.mark.parametrize("delta", [None, 6])
@pytest.mark.parametrize("field", ["complex", "real-signal"])
@pytest.mark.parametrize("channel", [us.GaussianNoise(0.5), us.PoissonNoise()])
def test_the_optimal_functions_under_noise(channel, field, delta):
    A = us.CodedDiffraction.random((96, 96), 6, seed=2)
    check(A, field, theory.optimal_preprocess(channel, delta, field=field), channel, ensemble=A)


@pytest.mark.parametrize("field", ["complex", "real-signal"])
def test_a_product_of_gaussians(field):
    left = us.Dense.gaussian(2 * D, D // 2, seed=2, dtype=np.float32)
    right = us.Dense.gaussian(D // 2, D, seed=3, dtype=np.float32)
    A = us.Dense(left.matrix @ right.matrix)
    check(A, field, preprocess.mild(), ensemble=theory.GaussianProduct(0.5))


def test_a_given_spectrum():
    rng = np.random.default_rng(2)
    eigenvalues = rng.permutation(np.resize([0, 0.5, 1, 1, 2.5], 4 * D))
    singular, phases = np.sqrt(eigenvalues), np.exp(2j * np.pi * rng.random(4 * D))
    left = us.CodedDiffraction.random(4 * D, 3, seed=3, dtype=complex)
    A = LinearOperator(
        left.shape,
        lambda x: left.matvec(singular * fft.fft(phases * x, norm="ortho")) / 3**0.5,
        lambda z: phases.conj() * fft.ifft(singular * left.rmatvec(z), norm="ortho") / 3**0.5,
        dtype=complex,
    )
    check(A, "complex", preprocess.mild(), ensemble=theory.Spectrum(eigenvalues))


@pytest.mark.parametrize("field", ["complex", "real-signal"])
def test_masks_of_uneven_modulus(field):
    A = us.CodedDiffraction.random((96, 96), 4, kind="octanary", seed=2)
    check(A, field, preprocess.mild(), ensemble=A)


def test_a_real_signal_gains_nothing_behind_real_masks():
    A = us.CodedDiffraction.random((96, 96), 4, kind="sign", seed=2)
    with pytest.raises(ValueError, match='use field="complex"'):
        theory.spectral_threshold(field="real-signal", ensemble=A)
    predicted = theory.predicted_overlap(preprocess.mild(), 4, ensemble=A)
    assert simulate(A, "real-signal", preprocess.mild())[0] == pytest.approx(predicted, abs=0.03)


@pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")
def test_no_overlap_below_the_threshold():
    channel = us.PoissonNoise(4)
    A = us.CodedDiffraction.random((96, 96), 3, seed=2)
    best = theory.optimal_preprocess(channel)
    assert theory.predicted_overlap(best, 3, channel, ensemble=A) == 0
    assert simulate(A, "complex", best, channel)[0] < 0.01


def test_amp_on_a_real_signal_step_by_step():
    delta, steps, trials = 0.9, 5, 16
    rng = np.random.default_rng(0)
    A = us.Dense.gaussian(int(delta * D), D, seed=2).matrix
    predicted = theory.amp_state_evolution(delta, snr=0.3, steps=steps, field="real-signal")
    x = np.stack([signal(D, "real", rng) for _ in range(trials)], axis=1)
    amplitude = np.abs(A @ x)
    field, score = 0.3 * x + 0.3**0.5 * rng.standard_normal(x.shape), np.zeros_like(amplitude)
    for step, variance in enumerate(predicted.mse[:-1], start=1):
        omega = variance * (A @ field - score)
        kappa = 2 * amplitude * np.abs(omega) / variance
        mean = np.sign(omega) * amplitude * special.i1e(kappa) / special.i0e(kappa)
        score = (mean - omega) / variance
        field = 2 * (A.conj().T @ score).real + variance * predicted.snr[step] * field
        overlap = us.squared_overlap(field.T, x.T, ndim=1).mean()
        assert overlap == pytest.approx(predicted.overlap[step], abs=0.03)
