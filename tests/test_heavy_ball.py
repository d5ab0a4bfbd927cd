"""The heavy ball that ends the default method on exact data, against G-VAMP alone."""

import numpy as np
import pytest
import skimage.data
from hypothesis import given, settings
from hypothesis import strategies as st

import unsquare as us
from reference import gaussian
from unsquare.solvers.problem import Problem

PHOTO = skimage.data.camera()[::8, ::7] / 255
X = PHOTO * np.exp(2j * PHOTO[::-1])


@pytest.fixture
def gradients(monkeypatch):
    """The losses of the passes that took a gradient."""
    names, gradient = [], Problem.gradient

    def counted(problem, x, out, loss="amplitude"):
        names.append(loss)
        return gradient(problem, x, out, loss)

    monkeypatch.setattr(Problem, "gradient", counted)
    return names


@settings(max_examples=25)
@given(
    st.sampled_from(["quaternary", "octanary", "phase"]),
    st.integers(3, 8),
    st.sampled_from([PHOTO, X, gaussian(X.shape)]),
    st.sampled_from([np.complex64, np.complex128]),
    st.integers(0, 99),
)
def test_it_takes_the_passes_of_gvamp_and_knows_its_error(kind, count, x, dtype, seed):
    A = us.CodedDiffraction.random(x.shape, count, kind=kind, dtype=dtype, seed=seed)
    y, real = us.measure(A, x), np.isrealobj(x)
    ball, plain = (us.reconstruct(A, y, real=real, method=name) for name in ("auto", "gvamp"))
    assert ball.converged == plain.converged
    assert ball.passes <= 1.05 * plain.passes + 2
    assert 0.6 < us.relative_error(ball.x, x) / ball.error_estimate < 1.3


def test_most_passes_on_an_image_are_its_own(gradients):
    A = us.CodedDiffraction.random(X.shape, 4, seed=0)
    result = us.reconstruct(A, us.measure(A, X))
    assert gradients.count("amplitude") > result.passes / 2


@pytest.mark.parametrize("noise", [1e-4, 1e-3, 1e-2])
def test_faint_noise_is_left_to_gvamp(noise):
    A = us.CodedDiffraction.random(X.shape, 4, seed=0)
    y = np.abs(A.forward(X) + noise * gaussian(A.measurement_shape)) ** 2
    ball, plain = (us.reconstruct(A, y, method=name) for name in ("auto", "gvamp"))
    np.testing.assert_array_equal(ball.x, plain.x)
    assert ball.passes <= plain.passes + 16


def test_exact_and_noisy_items_share_a_block():
    A = us.CodedDiffraction.random((32, 37), 4, seed=0)
    x = np.stack([np.roll(X[::2, ::2], shift, 0) for shift in range(12)])
    noise = np.resize([0, 0, 1e-3], 12)[:, None, None, None]
    y = np.abs(A.forward(x) + noise * gaussian((12, *A.measurement_shape))) ** 2
    result = us.reconstruct(A, y)
    errors = us.relative_error(result.x, x, ndim=2)
    assert result.converged.all()
    assert np.all(errors < np.maximum(1e-4, 3 * noise.ravel()))
    np.testing.assert_allclose(errors / result.error_estimate, 1, atol=0.5)
