"""The ensembles' operators, against explicit matrices and under every solver."""

import pickle
from functools import partial

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st

import unsquare as us
from reference import distance, explicit_data_matrix, gaussian, tolerance
from unsquare import _core, theory
from unsquare.backends import Cpu
from unsquare.solvers.methods import METHOD_NAMES

TRANSFORMS = {
    us.PartialDFT: lambda n: scipy.fft.fft(np.eye(n), axis=0, norm="ortho"),
    us.PartialDCT: lambda n: scipy.fft.idct(np.eye(n), axis=0, norm="ortho"),
    us.PartialHadamard: lambda n: scipy.linalg.hadamard(n) / np.sqrt(n),
}


def two_levels(n, d, **options):
    return us.GivenSpectrum(n, np.resize([0.4, 1.6], d), **options)


DENSE = [us.Haar, partial(us.ProductOfGaussians, gamma=3), two_levels]
ALL = [*TRANSFORMS, *DENSE, *(partial(make, real=True) for make in DENSE)]


def check_transform(kind, n, d, dtype):
    A = kind(n, d, seed=0, dtype=dtype)
    matrix = np.sqrt(n / d) * TRANSFORMS[kind](n)[:, A.columns] * A.phases
    weights, close = 1 + gaussian(n, 3, float) ** 2, tolerance(dtype)
    D = explicit_data_matrix(matrix, weights)
    for entries in (float, complex):
        x, z = gaussian((3, d), 1, entries), gaussian((3, n), 2, entries)
        assert distance(A.forward(x), x @ matrix.T) < close
        assert distance(A.backward(z), z @ matrix.conj()) < close
        assert distance(us.data_matrix(A, weights).forward(x), x @ D.T) < close
        assert np.isrealobj(A.forward(x)) == np.isrealobj(x @ matrix.T)
    assert distance(matrix.conj().T @ matrix, n / d * np.eye(d)) < 1e-12


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [1, 2, 16, 1024])
@pytest.mark.parametrize("kind", TRANSFORMS)
def test_partial_transforms_are_scipys(kind, n, dtype):
    check_transform(kind, n, max(1, n // 3), dtype)


@settings(max_examples=30)
@given(st.sampled_from([us.PartialDFT, us.PartialDCT]), st.integers(1, 400), st.floats(0, 1))
def test_any_length_will_do(kind, n, share):
    check_transform(kind, n, max(1, round(share * n)), np.float64)


@pytest.mark.parametrize("kind", TRANSFORMS)
def test_a_long_transform_needs_no_matrix_and_ignores_threads(kind):
    A = kind(2**18, 2**16, seed=0, dtype=np.float32)
    x = gaussian((3, 2**16), dtype=A.dtype)
    assert distance(A.backward(A.forward(x, threads=3), threads=3), 4 * x) < 1e-5
    assert np.array_equal(A.forward(x, threads=1), A.forward(x, threads=3))


@pytest.mark.parametrize("make", ALL)
def test_pickles_seeds_and_the_gram_matrix(make):
    A = make(64, 20, seed=1)
    matrix = A @ np.eye(20)
    assert np.array_equal(pickle.loads(pickle.dumps(A)) @ np.eye(20), matrix)
    assert np.array_equal(make(64, 20, seed=1) @ np.eye(20), matrix)
    assert not np.allclose(make(64, 20, seed=2) @ np.eye(20), matrix)
    expected = explicit_data_matrix(matrix, np.ones(64))
    for real in (False, True):
        x = gaussian((2, 20), dtype=float if real else complex)
        image = x @ (expected.real if real else expected).T
        assert distance(A.gram(real=real).multiply(x, Cpu(1)), image) < 1e-12


def test_a_given_spectrum_is_kept_even_with_fewer_rows_than_columns():
    A = us.GivenSpectrum(4, [3, 0, 1, 0, 0, 4], seed=0)
    found = np.linalg.eigvalsh(A.matrix.conj().T @ A.matrix)
    assert found == pytest.approx([0, 0, 0, 0.5, 1.5, 2], abs=1e-12)


def test_haar_entries_have_no_preferred_sign():
    corners = [us.Haar(3, 3, real=True, seed=seed).matrix[0, 0] for seed in range(300)]
    assert abs(np.mean(corners)) < 0.1  # Three standard errors; LAPACK's own Q gives −0.5.


def test_a_product_has_its_rank_and_second_moment():
    A = us.ProductOfGaussians(600, 300, 0.5, seed=0)
    values = np.linalg.svd(A.matrix, compute_uv=False) ** 2
    assert np.count_nonzero(values > 1e-10) == 150
    assert values.mean() == pytest.approx(2, rel=0.03)
    assert np.mean(values**2) / values.mean() ** 2 == pytest.approx(1 + 1 / 2 + 2, rel=0.03)


@pytest.mark.parametrize("make", ALL)
def test_every_solver_takes_every_operator(make):
    A = make(1024, 100, seed=0, dtype=np.float32)
    x = gaussian((2, 100), 1, A.dtype)
    y = us.measure(A, x)
    for method in ("lanczos", "power", "tap", "lamp", "lamp-bulk"):
        assert us.squared_overlap(us.spectral(A, y, method=method).x, x, ndim=1).min() > 0.5
    for method in METHOD_NAMES:
        result = us.reconstruct(A, y, real=A.is_real, method=method)
        assert us.relative_error(result.x, x, ndim=1).max() < 1e-3, method


@pytest.mark.parametrize(
    ("A", "field", "weak"),
    [
        (us.Haar(12, 4), "complex", 2),
        (us.PartialDFT(10**6, 10**5), "real-signal", 1),
        (us.PartialDCT(12, 4), "real", 1.5),
        (us.PartialHadamard(16, 4), "real", 1.5),
        (us.ProductOfGaussians(12, 4, 0.5), "complex", 1 / 3),
        (two_levels(12, 4), "complex", 2 / 1.36),
    ],
)
def test_the_theory_knows_each_operators_ensemble(A, field, weak):
    assert theory.spectral_threshold(field=field, ensemble=A) == pytest.approx(weak)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: us.Haar(3, 4), "n ≥ d"),
        (lambda: us.PartialDFT(3, 4), "n ≥ d"),
        (lambda: us.PartialDCT(3, 0), "positive"),
        (lambda: us.PartialHadamard(12, 4), "power of two"),
        (lambda: us.ProductOfGaussians(8, 4, 0), "gamma"),
        (lambda: us.ProductOfGaussians(8, 4, np.nan), "gamma"),
        (lambda: us.GivenSpectrum(2, [1, 1, 1]), "at most 2"),
        (lambda: us.GivenSpectrum(4, [1, -1]), "negative"),
        (lambda: theory.spectral_threshold(ensemble=us.PartialDCT(8, 4)), 'field="real"'),
        (lambda: _core.partial([2], [[2]], np.ones((1, 1), complex), [0, 1], False), "within"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("make", ALL[:5])
def test_sizes_that_cannot_fit_are_refused(make):
    with pytest.raises(us.TooLargeError):
        make(2**44, 2**20)
