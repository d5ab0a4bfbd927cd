import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unsquare as us
from reference import distance, explicit_data_matrix, gaussian, tolerance
from unsquare.backends import Cpu


@given(
    n=st.sampled_from([1, 2, 17, 100, 1031]),
    d=st.sampled_from([1, 3, 16, 131]),
    dtype=st.sampled_from(["f4", "f8", "c8", "c16"]),
    layout=st.sampled_from(["C", "F", "strided", "swapped"]),
    signal=st.sampled_from([float, complex]),
    items=st.sampled_from([1, 2, 5]),
)
def test_products_match_the_matrix(n, d, dtype, layout, signal, items):
    matrix = gaussian((n, 2 * d), 0, dtype)[:, ::2]
    stored = {
        "C": matrix.copy("C"),
        "F": matrix.copy("F"),
        "strided": matrix,
        "swapped": matrix.astype(matrix.dtype.newbyteorder()),
    }[layout]
    A = us.Dense(stored)
    x, z = gaussian((items, d), 1, signal), gaussian((items, n), 2, signal)
    weights = 1 + np.abs(gaussian(n, 3, np.float32))
    assert distance(A.forward(x), x @ matrix.T) < tolerance(dtype)
    assert distance(A.backward(z), z @ matrix.conj()) < tolerance(dtype)
    expected = explicit_data_matrix(matrix, weights) @ x.T
    assert distance(us.data_matrix(A, weights) @ x.T, expected) < tolerance(dtype)


@pytest.mark.parametrize("order", "CF")
def test_a_contiguous_matrix_is_not_copied(order):
    matrix = gaussian((9, 4)).copy(order)
    assert np.shares_memory(us.Dense(matrix).matrix, matrix)


def test_a_signal_keeps_its_axes_through_pickling():
    matrix, x = gaussian((30, 6)), gaussian((2, 3))
    A = pickle.loads(pickle.dumps(us.Dense(matrix, signal_shape=(2, 3))))
    assert distance(A.forward(x), matrix @ x.ravel()) < 1e-12
    assert us.spectral(A, us.measure(A, x)).x.shape == (2, 3)


@pytest.mark.parametrize("real", [False, True])
def test_gaussian_entries_have_variance_one_over_d(real):
    A = us.Dense.gaussian(600, 100, real=real, seed=0)
    assert np.isrealobj(A.matrix) == real
    assert np.mean(np.abs(A.matrix) ** 2) == pytest.approx(1 / 100, rel=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: us.Dense(np.ones(3)), r"\(n, d\)"),
        (lambda: us.Dense(np.ones((0, 3))), "empty"),
        (lambda: us.Dense([[1, np.nan]]), "finite"),
        (lambda: us.Dense(np.ones((3, 4)), signal_shape=(3, 2)), "4 points"),
        (lambda: us.Dense.gaussian(0, 3), "positive"),
    ],
)
def test_bad_input_says_what_was_expected(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_one_signal_needs_no_factorisation_of_a_large_matrix(monkeypatch):
    A, x = us.Dense.gaussian(4100, 1001, seed=0, dtype=np.float32), gaussian(1001)
    with monkeypatch.context() as patch:
        patch.setattr(us.Dense, "make_gram", lambda *_: pytest.fail("it was factorised"))
        exact = us.reconstruct(A, us.measure(A, x))
    assert exact.converged
    assert us.relative_error(exact.x, x) < 1e-4

    # Noise needs G-VAMP, and so the factorisation, which later solves then use.
    y = us.measure(A, x, us.PoissonNoise(0.001), seed=0)
    first, again = us.reconstruct(A, y), us.reconstruct(A, y)
    assert first.converged
    assert us.relative_error(first.x, x) == pytest.approx(first.error_estimate, rel=0.25)
    assert again.passes < 60 < first.passes
    np.testing.assert_array_equal(again.x, first.x)


def test_a_matrix_with_an_unlit_column_takes_no_shortcut():
    matrix = gaussian((4100, 1001), 0, np.complex64)
    assert us.Dense(matrix).gram(real=False, rough=True).costly
    assert not us.Dense(matrix * (np.arange(1001) != 7)).gram(real=False, rough=True).costly


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.complex128])
def test_the_gram_matrix_matches_numpy(dtype, order):
    matrix, x = np.asarray(gaussian((70, 20), 0, dtype), order=order), gaussian((1, 20), 1, dtype)
    wide = matrix.astype(complex)
    expected = wide.conj().T @ wide @ x[0] * 20 / np.linalg.norm(wide) ** 2
    gram = us.Dense(matrix).gram(real=np.isrealobj(x))
    assert distance(gram.multiply(x, Cpu(1))[0], expected) < tolerance(dtype)
