import pickle

import numpy as np
import pylops
import pytest
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

import unsquare as us
from reference import distance, explicit_data_matrix, gaussian


def wrapped(matrix):
    return LinearOperator(
        matrix.shape, lambda x: matrix @ x, lambda z: matrix.conj().T @ z, dtype=matrix.dtype
    )


FORMS = [
    np.asarray,
    np.ndarray.tolist,
    scipy.sparse.csr_array,
    scipy.sparse.coo_matrix,
    wrapped,
    lambda matrix: pylops.MatrixMult(matrix, dtype=matrix.dtype),
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [float, complex])
def test_every_form_of_a_matrix_gives_the_same_results(form, dtype):
    matrix, x = 3 * gaussian((150, 20), 0, dtype), gaussian(20, 1)
    y = us.measure(form(matrix), x)
    assert distance(y, np.abs(matrix @ x) ** 2) < 1e-12
    assert (
        distance(us.data_matrix(form(matrix), y) @ x, explicit_data_matrix(matrix, y) @ x) < 1e-12
    )
    assert distance(us.spectral(form(matrix), y).x, us.spectral(us.Dense(matrix), y).x) < 1e-8


def test_the_norm_of_a_large_operator_is_estimated():
    matrix = gaussian((1500, 1100))
    estimate = us.as_operator(wrapped(matrix)).squared_norm
    assert estimate == pytest.approx(np.linalg.norm(matrix) ** 2, rel=0.02)


def test_an_operator_may_return_its_own_input():
    identity = LinearOperator((5, 5), lambda x: x, lambda z: z, dtype=complex)
    x, weights = gaussian(5), np.arange(5.0)
    assert distance(us.data_matrix(identity, weights) @ x, weights * gaussian(5)) < 1e-12
    np.testing.assert_array_equal(x, gaussian(5))


def test_an_adjoint_without_the_conjugate_is_refused():
    masks = gaussian((4, 64))
    A = LinearOperator(
        (256, 64),
        lambda x: np.fft.fft(masks * x, norm="ortho").ravel(),
        lambda z: (masks * np.fft.ifft(z.reshape(4, 64), norm="ortho")).sum(axis=0),
        dtype=complex,
    )
    with pytest.raises(ValueError, match=r"adjoint.*conjugate"):
        us.spectral(A, np.ones(256))


@pytest.mark.parametrize(
    ("A", "message"),
    [
        (LinearOperator((4, 4), lambda x: x, dtype=float), "rmatvec"),
        (LinearOperator((4, 4), np.fft.fft, np.fft.ifft, dtype=float), "complex values"),
        (LinearOperator((4, 4), lambda x: x * np.nan, lambda z: z, dtype=float), "finite"),
        (scipy.sparse.csr_array((4, 4)), "not zero"),
    ],
)
def test_broken_operators_are_refused(A, message):
    with pytest.raises(ValueError, match=message):
        us.spectral(A, np.ones(4))


def test_a_subclass_that_fails_for_its_adjoint_is_told_so():
    matrix = us.Dense.gaussian(240, 40, seed=0).matrix

    class Transposed(us.Operator):
        def forward_rows(self, x, threads):
            return x @ matrix.T

        def backward_rows(self, z, threads):
            return z @ matrix

    A = Transposed((40,), (240,), complex)
    with pytest.warns(us.ConvergenceWarning):
        result = us.reconstruct(A, us.measure(A, gaussian(40)), max_passes=300)
    assert "the adjoint of A (backward_rows) does not match" in result.message


def test_a_result_is_pickled_without_a_users_operator():
    A = wrapped(us.Dense.gaussian(240, 40, seed=0).matrix)
    result = us.reconstruct(A, us.measure(A, gaussian(40)))
    copy = pickle.loads(pickle.dumps(result))
    np.testing.assert_array_equal(copy.x, result.x)
    assert copy.operator is None
    assert result.operator.shape == A.shape
