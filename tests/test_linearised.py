"""L_n, M_LAMP and M_TAP against explicit matrices, and their eigenvectors against the theory."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unsquare as us
from reference import distance, gaussian
from unsquare import theory

NOISE = us.PoissonNoise(0.5)


def explicit(n, d, real=False, seed=0):
    """The operator in odd units, y, and by the papers' formulas A and j."""
    A = us.Dense(7 * us.Dense.gaussian(n, d, real=real, seed=seed).matrix)
    x = gaussian(d, seed + 1, A.dtype) / 7
    y = us.measure(A, x, NOISE, seed=seed + 2)
    y[0] += NOISE.gain  # Never all zero.
    counts, half_beta = y / NOISE.gain, 0.5 if real else 1
    j = (counts + half_beta) / (counts.mean() + half_beta) - 1
    return A, y, A.matrix * np.sqrt(n) / np.linalg.norm(A.matrix), j


@settings(max_examples=20)
@given(st.integers(2, 30), st.integers(1, 12), st.booleans())
def test_the_operators_are_the_papers_matrices(n, d, real):
    A, y, a, j = explicit(n, d, real)
    back, J = a.conj().T, np.diag(j)
    for make, matrix in (
        (us.linearised_amp, np.block([[back @ J @ a, -back @ J @ J], [a, -J]])),
        (us.lamp_matrix, (a @ back - np.eye(n)) @ J),
        (us.tap_matrix, back @ np.diag(np.maximum(j / (1 + j), -40)) @ a - np.eye(d)),
    ):
        M, v = make(A, y, noise=NOISE), gaussian(len(matrix))
        assert M @ np.eye(len(matrix)) == pytest.approx(matrix, abs=1e-10)
        assert M.H @ v == pytest.approx(matrix.conj().T @ v, abs=1e-10)


@pytest.mark.parametrize("real", [False, True])
def test_the_methods_find_the_explicit_eigenvectors(real):
    A, y, a, j = explicit(480, 80, real)
    values, vectors = np.linalg.eig((a @ a.conj().T - np.eye(480)) * j)
    estimates = a.conj().T @ (j[:, np.newaxis] * vectors)
    tap_values, tap_vectors = np.linalg.eigh(a.conj().T * (j / (1 + j)) @ a - np.eye(80))
    top, near = values.real.argmax(), np.abs(values - 1).argmin()
    for method, value, vector in (
        ("tap", tap_values[-1], tap_vectors[:, -1]),
        ("lamp", values[top], estimates[:, top]),
        ("lamp-bulk", values[near], estimates[:, near]),
    ):
        result = us.spectral(A, y, method=method, noise=NOISE, tol=1e-5)
        assert result.eigenvalue == pytest.approx(value, abs=1e-4)
        assert us.squared_overlap(result.x, vector) > 1 - 1e-7
    largest = np.linalg.eigvals(us.linearised_amp(A, y, noise=NOISE) @ np.eye(560)).real.max()
    assert largest == pytest.approx(values[top].real)


@pytest.mark.parametrize(
    ("kind", "field", "delta", "noise"),
    [
        (us.PartialDFT, "complex", 4, None),
        (us.PartialDFT, "complex", 6, us.PoissonNoise()),
        (us.PartialDFT, "real-signal", 2, None),
        (us.PartialDCT, "real", 4, us.GaussianNoise(0.5)),
    ],
)
def test_overlaps_and_eigenvalues_are_as_predicted(kind, field, delta, noise):
    A, real = kind(delta * 8192, 8192, seed=0, dtype=np.float32), field != "complex"
    x = gaussian((6, 8192), 1, float if real else complex)
    y = us.measure(A, x, noise, seed=2)
    model = {"field": field, "ensemble": A}
    optimal = theory.optimal_preprocess(noise, field=field)
    best = theory.predicted_overlap(optimal, delta, noise, **model)
    lamp = theory.lamp_prediction(delta, noise, **model)
    for method, overlap, value in (
        ("tap", best, 0),
        ("lamp-bulk", best, 1),
        ("lamp", lamp.overlap, lamp.eigenvalue),
    ):
        result = us.spectral(A, y, method=method, noise=noise, real=real)
        assert us.squared_overlap(result.x, x, ndim=1).mean() == pytest.approx(overlap, abs=0.03)
        assert result.eigenvalue.mean() == pytest.approx(value, abs=0.03, rel=0.03)


@pytest.mark.parametrize("noise", [us.Noiseless(), NOISE, us.GaussianNoise(0.3)])
def test_a_noise_selects_the_theorys_optimal_function(noise):
    A = us.PartialDFT(3000, 500, seed=0)
    y = us.measure(A, gaussian(500), noise, seed=1)
    optimal = theory.optimal_preprocess(noise, mean_intensity=y.mean())
    expected = us.spectral(A, y, preprocess=optimal, tol=1e-6)
    assert distance(us.spectral(A, y, noise=noise, tol=1e-6).x, expected.x) < 1e-3
    assert distance(us.spectral(A, y, tol=1e-6).x, expected.x) > 1e-2


@pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")
@pytest.mark.parametrize("method", ["auto", "tap", "lamp", "lamp-bulk"])
@pytest.mark.parametrize(("delta", "noise"), [(1.5, None), (30, us.GapChannel.balanced())])
def test_no_overlap_below_the_threshold_or_on_the_gap_channel(method, delta, noise):
    A, x = us.PartialDFT(int(8192 * delta), 8192, seed=0, dtype=np.float32), gaussian((4, 8192))
    result = us.spectral(A, us.measure(A, x, noise, seed=1), method=method, noise=noise)
    assert us.squared_overlap(result.x, x, ndim=1).mean() < 0.02
    if method.startswith("lamp"):
        assert not result.converged.any()
        assert "No eigenvalue" in result.message[0]


@pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")
@pytest.mark.parametrize("method", ["tap", "lamp", "lamp-bulk"])
@pytest.mark.parametrize(("n", "d"), [(1, 1), (2, 1), (3, 2), (400, 50)])
@pytest.mark.parametrize("limit", [1, 5, 30])
def test_tiny_problems_and_the_limit_on_passes(method, n, d, limit):
    A, y, _, _ = explicit(n, d)
    seen = []
    result = us.spectral(A, y, method=method, max_passes=limit, callback=seen.append)
    assert np.isfinite(result.x).all()
    assert max([result.passes, *(iterate.passes for iterate in seen)]) <= limit


@pytest.mark.parametrize("method", ["tap", "lamp", "lamp-bulk"])
def test_gaps_are_ignored(method):
    A, y, _, _ = explicit(600, 50)
    valid = np.arange(600) % 7 > 0
    first, second = (
        us.spectral(A, np.where(valid, y, junk), method=method, noise=NOISE, valid=valid)
        for junk in (0, 1e6)
    )
    assert np.array_equal(first.x, second.x)


def test_bad_input_names_its_cause():
    A, y, _, _ = explicit(40, 5)
    with pytest.raises(ValueError, match="not from a preprocess"):
        us.spectral(A, y, method="tap", preprocess=us.preprocess.mild())
    with pytest.raises(ValueError, match="one item"):
        us.lamp_matrix(A, [y, y])
    with pytest.raises(ValueError, match="all zero"):
        us.linearised_amp(A, 0 * y)
