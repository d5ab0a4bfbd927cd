"""Operators, solvers and comparisons on odd shapes and scales, against explicit matrices."""

import pickle

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import odd
import unsquare as us
from reference import diffraction_matrix, explicit_data_matrix, gaussian, tolerance
from unsquare.solvers.methods import METHOD_NAMES

pytestmark = pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")

SEEDS = st.integers(0, 2**16)
BATCHES = array_shapes(min_dims=0, max_dims=2, max_side=3)
TRANSFORMS = {
    us.PartialDFT: lambda n: np.fft.fft(np.eye(n), norm="ortho"),
    us.PartialDCT: lambda n: scipy.fft.idct(np.eye(n), axis=0, norm="ortho"),
    us.PartialHadamard: lambda n: scipy.linalg.hadamard(n) / np.sqrt(n),
}


@st.composite
def diffractions(draw):
    shape = draw(array_shapes(max_dims=3, max_side=5) | array_shapes(max_dims=1, max_side=40))
    pattern = tuple(size + draw(st.sampled_from([0, 0, 1, 4])) for size in shape)
    given, masks = draw(odd.disguises(3 * gaussian((draw(st.integers(1, 8)), *shape), draw(SEEDS))))
    centered = draw(st.booleans())
    A = us.CodedDiffraction(given, ndim=len(shape), pattern_shape=pattern, centered=centered)
    return A, diffraction_matrix(masks, pattern, centered)


@st.composite
def matrices(draw):
    shape = draw(st.integers(1, 80)), draw(st.integers(1, 10))
    given, matrix = draw(odd.disguises(3 * gaussian(shape, draw(SEEDS))))
    forms = [given, scipy.sparse.csr_array(matrix), scipy.sparse.coo_matrix(matrix)]
    forms += [scipy.sparse.linalg.aslinearoperator(matrix)]
    if not matrix.imag.any():
        forms += [scipy.sparse.dok_array(matrix.real.astype(np.int8))]
    form = forms[draw(st.integers(0, len(forms) - 1))]
    return us.as_operator(form), form.toarray() * 1.0 if scipy.sparse.issparse(form) else matrix


@st.composite
def ensembles(draw):
    kind = draw(st.sampled_from([*TRANSFORMS, us.Haar, us.ProductOfGaussians, us.Dense.gaussian]))
    n = 2 ** draw(st.integers(0, 7)) if kind is us.PartialHadamard else draw(st.integers(1, 130))
    d = draw(st.integers(1, min(n, 12)))
    options = {"seed": draw(SEEDS), "dtype": draw(st.sampled_from([np.float32, float]))}
    if kind in TRANSFORMS:
        A = kind(n, d, **options)
        return A, np.sqrt(n / d) * TRANSFORMS[kind](n)[:, A.columns] * A.phases
    A = kind(n, d, real=draw(st.booleans()), **options)
    return A, A.matrix.astype(np.result_type(A.matrix, float))


OPERATORS = diffractions() | matrices() | ensembles()


def assert_product(found, matrix, rows, dtype):
    """Row by row, to rounding in the sizes of the factors."""
    rows = rows.reshape(-1, matrix.shape[1])
    bound = tolerance(dtype) * np.linalg.norm(matrix) * np.linalg.norm(rows)
    assert np.linalg.norm(np.reshape(found, (len(rows), -1)) - rows @ matrix.T) <= bound


@given(OPERATORS, BATCHES, st.data())
def test_every_product_is_the_matrixs(pair, batch, data):
    A, matrix = pair
    x_given, x = data.draw(odd.disguises(3 * gaussian(batch + A.signal_shape)))
    z_given, z = data.draw(odd.disguises(3 * gaussian(batch + A.measurement_shape)))
    fields, back = A.forward(x_given), pickle.loads(pickle.dumps(A)).backward(z_given)
    assert (fields.shape, back.shape) == (z.shape, x.shape)
    assert_product(fields, matrix, x, A.dtype)
    assert_product(back, matrix.conj().T, z, A.dtype)
    expected = np.abs(x.reshape(-1, A.shape[1]) @ matrix.T).reshape(z.shape) ** 2
    bound = tolerance(A.dtype) * (np.linalg.norm(matrix) * np.linalg.norm(x)) ** 2
    np.testing.assert_allclose(us.measure(A, x_given), expected, rtol=0, atol=bound)
    np.testing.assert_array_equal(x_given, x)
    np.testing.assert_array_equal(z_given, z)


@given(OPERATORS, st.sampled_from([(), (1,), (3,)]), st.data())
def test_scipys_interface_is_the_matrixs(pair, columns, data):
    A, matrix = pair
    cases = [(A, matrix), (A.H, matrix.conj().T), (A.T, matrix.T)]
    if matrix.any():
        weights, plain = data.draw(odd.disguises(3 * gaussian(A.measurement_shape, 0, float)))
        cases += [(us.data_matrix(A, weights), explicit_data_matrix(matrix, plain))]
    for operator, explicit in cases:
        v_given, v = data.draw(odd.disguises(3 * gaussian((explicit.shape[1], *columns))))
        found = operator @ v_given
        assert found.shape == (len(explicit), *columns)
        # Weights of both signs may cancel, but their rounding errors do not.
        bound = 10 * tolerance(A.dtype) * max(np.linalg.norm(explicit), 1) * np.linalg.norm(v)
        assert np.linalg.norm(found - explicit @ v) <= bound
        np.testing.assert_array_equal(v_given, v)


@given(OPERATORS, array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=5))
def test_a_wrong_or_empty_shape_is_refused(pair, shape):
    A = pair[0]
    calls = [(A.forward, A.signal_shape), (A.backward, A.measurement_shape)]
    calls += [(lambda x: us.measure(A, x), A.signal_shape)]
    calls += [(lambda y, f=f: f(A, y), A.measurement_shape) for f in (us.spectral, us.reconstruct)]
    for call, item in calls:
        for wrong in [(0, *item), (*shape, max(A.shape) + 1)]:
            with pytest.raises(ValueError, match=r"of shape|empty") as caught:
                call(np.ones(wrong))
            odd.assert_clear(caught.value)


def intensities(matrix, x, A):
    batch = x.shape[: x.ndim - len(A.signal_shape)]
    return np.abs(x.reshape(-1, A.shape[1]) @ matrix.T).reshape(batch + A.measurement_shape) ** 2


@given(OPERATORS, BATCHES, st.booleans(), st.sampled_from([1, 1e-30, 1e30]))
def test_spectral_finds_the_top_eigenvalue(pair, batch, real, unit):
    A, matrix = pair
    y = unit * intensities(matrix, gaussian(batch + A.signal_shape), A)
    if not y.any():
        return
    result = us.spectral(A, y, real=real, preprocess=np.sqrt, tol=1e-3)
    for item in np.ndindex(batch):
        D = explicit_data_matrix(matrix, np.sqrt(y[item] / y[item].mean()))
        top = np.linalg.eigvalsh(D.real if real else D)[-1]
        v = result.x[item].ravel().astype(complex)
        assert np.asarray(result.converged)[item]
        assert np.asarray(result.eigenvalue)[item] == pytest.approx(top, rel=1e-3)
        assert (np.vdot(v, D @ v) / np.vdot(v, v)).real == pytest.approx(top, rel=1e-3)


@given(
    OPERATORS,
    st.sampled_from(["power", "tap", "lamp", "lamp-bulk"]),
    st.sampled_from([None, us.PoissonNoise(0.1), us.GaussianNoise(0.1)]),
    st.booleans(),
)
def test_every_spectral_method_gives_the_norm_that_y_implies(pair, method, noise, real):
    A, matrix = pair
    if not (y := intensities(matrix, gaussian(A.signal_shape), A)).any():
        return
    x = us.spectral(A, y, method=method, noise=noise, real=real, max_passes=40).x
    expected = np.sqrt(y.sum() * A.shape[1]) / np.linalg.norm(matrix)
    assert np.linalg.norm(x) == pytest.approx(expected, rel=1e-4)


@given(
    OPERATORS,
    st.sampled_from([(), (2,)]),
    st.sampled_from(METHOD_NAMES),
    st.sampled_from(["auto", "spectrum", "sparse", "nonnegative", lambda x, v: x / (1 + v)]),
    st.booleans(),
    st.sampled_from([1, 1e-30, 1e30]),
)
def test_reconstruct_reports_its_true_residual(pair, batch, method, prior, real, unit):
    A, matrix = pair
    x = gaussian(batch + A.signal_shape)
    y = unit * intensities(matrix, np.abs(x) if real else x, A)
    if not y.any():
        return
    y.flags.writeable = False
    result = us.reconstruct(A, y, real=real, method=method, prior=prior, max_passes=60)
    assert result.x.shape == x.shape
    assert np.isfinite(result.error_estimate).all()
    misfit = np.sqrt(intensities(matrix, result.x, A)) - np.sqrt(y)
    residual = np.sqrt((misfit**2).reshape(*batch, -1).sum(-1) / y.reshape(*batch, -1).sum(-1))
    np.testing.assert_allclose(result.residual, residual, rtol=1e-2, atol=1e-4)


@given(array_shapes(), BATCHES, st.sampled_from([1, 2.0**-700, 2.0**700]), st.data())
def test_comparisons_match_their_formulas_at_any_scale(shape, batch, scale, data):
    (a_given, a), (b_given, b) = (
        data.draw(odd.disguises(1 + 3 * gaussian(batch + shape, seed))) for seed in (1, 2)
    )
    if scale != 1:
        a_given, b_given = a * scale, b * scale
    a, b = a.reshape(*batch, -1), b.reshape(*batch, -1)
    inner, sizes = (a.conj() * b).sum(-1), [np.linalg.norm(v, axis=-1) for v in (a, b)]
    overlap = np.abs(inner) ** 2 / np.maximum(sizes[0] * sizes[1], 1e-30) ** 2
    np.testing.assert_allclose(us.squared_overlap(a_given, b_given, ndim=len(shape)), overlap)
    turned = a * np.exp(1j * np.angle(inner))[..., np.newaxis]
    found = us.align(a_given, b_given, ndim=len(shape)).reshape(a.shape) / scale
    np.testing.assert_allclose(found, turned, rtol=1e-6)
    if sizes[1].all():
        error = np.linalg.norm(turned - b, axis=-1) / sizes[1]
        found = us.relative_error(a_given, b_given, ndim=len(shape))
        np.testing.assert_allclose(found, error, atol=1e-12)


@pytest.mark.parametrize("solver", [us.spectral, us.reconstruct])
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_a_start_does_not_matter(solver, scale):
    A, x = us.CodedDiffraction.random(40, 6, seed=0), gaussian(40)
    y, x0 = us.measure(A, x), x + gaussian(40, 1)
    np.testing.assert_allclose(solver(A, y, x0=scale * x0).x, solver(A, y, x0=x0).x, atol=1e-3)


@given(array_shapes(min_dims=0, min_side=0), st.data())
def test_preprocess_functions_match_their_formulas(shape, data):
    y_given, y = data.draw(odd.disguises(3 * gaussian(shape, 0, float)))
    y, positive = y.reshape(np.shape(y_given)), np.maximum(y, 0).reshape(np.shape(y_given))
    for T, expected in [
        (us.preprocess.mild(), (positive - 1) / (positive + 0.1)),
        (us.preprocess.floored(4.0, floor=-0.5), np.maximum((positive - 1) / (positive + 1), -0.5)),
        (us.preprocess.subset(1.5), y > 1.5),
        (us.preprocess.trimming(1.5), y * (y <= 1.5)),
        (us.preprocess.plain(), y),
    ]:
        assert np.shape(T(y_given)) == y.shape
        np.testing.assert_allclose(T(y_given), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("listed", [False, True])
def test_masked_intensities_are_ignored(listed):
    A, x = us.CodedDiffraction.random((16, 16), 6, seed=0), gaussian((16, 16))
    y = us.measure(A, x)
    y[:, 3] = 1e6
    masked = np.ma.masked_equal(y, 1e6)
    assert us.relative_error(us.reconstruct(A, list(masked) if listed else masked).x, x) < 1e-4
