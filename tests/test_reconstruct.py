import numpy as np
import pytest
import scipy.sparse
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import unsquare as us
from reference import assert_recovered, camera, complex_photo, distance, gaussian, photons

METHODS = ["auto", "gvamp", "lbfgs", "lbfgs-poisson", "wirtinger", "projections"]


def diffraction(x, n_masks, **options):
    return us.CodedDiffraction.random(x.shape, n_masks, **{"seed": 0, **options})


TILT = np.exp(1j * np.add.outer(0.9 * np.arange(64), 2.0 * np.arange(64)))


@pytest.mark.parametrize(("dtype", "bound"), [(np.complex64, 1e-4), (np.complex128, 1e-10)])
@pytest.mark.parametrize(
    "x",
    [
        gaussian((100, 90)),
        gaussian((100, 90), dtype=float),
        camera(8) * TILT,
        complex_photo(4),
        camera(4),
        np.ones((64, 64), complex),
        gaussian(30),
        gaussian(30, dtype=float),
        gaussian(1009),
        gaussian((12, 14, 10)),
    ],
    ids=lambda x: f"{x.shape}-{x.dtype}",
)
def test_three_patterns_are_enough_and_two_for_a_real_signal(x, dtype, bound):
    real = np.isrealobj(x)
    A = diffraction(x, 2 if real else 3, dtype=dtype)
    result = us.reconstruct(A, us.measure(A, x), real=real)
    assert result.x.dtype == (A.real_dtype if real else dtype)
    assert_recovered(result, x, bound)


@given(shape=st.lists(st.integers(1, 9), min_size=1, max_size=3), seed=st.integers(0, 9999))
def test_any_small_signal_from_six_patterns(shape, seed):
    assume(np.prod(shape) != 2)  # Two points can always swap their moduli.
    x = gaussian(shape, seed)
    A = diffraction(x, 6, seed=seed + 1, kind="phase", dtype=complex)
    assert_recovered(us.reconstruct(A, us.measure(A, x)), x, 1e-8)


@pytest.mark.parametrize(("delta", "real"), [(2.4, False), (1.6, True)])
def test_gaussian_matrices_near_their_thresholds(delta, real):
    A = us.Dense.gaussian(int(delta * 600), 600, real=real, seed=0)
    x = gaussian((10, 600), 1, A.dtype)
    result = us.reconstruct(A, us.measure(A, x), real=real)
    assert us.relative_error(result.x, x, ndim=1).max() < 1e-10


@pytest.mark.parametrize(
    ("photo", "n_masks", "count", "bound"),
    [
        (camera, 1, None, 0.0065),
        (complex_photo, 1, None, 0.072),
        (complex_photo, 2, None, 0.0085),
        (camera, 1, 10, 0.095),
        (camera, 4, 1, 0.11),
        (camera, 4, 0.1, 0.17),
        (camera, 4, 1e6, 5e-4),
    ],
)
def test_photos_from_few_patterns_or_few_photons(photo, n_masks, count, bound):
    x = photo()
    A = diffraction(x, n_masks)
    y, noise = photons(A, x, count) if count else (us.measure(A, x), None)
    assert_recovered(us.reconstruct(A, y, real=np.isrealobj(x), noise=noise), x, bound)


@pytest.mark.parametrize(("n_masks", "count"), [(4, 100), (4, 1e4), (8, 100)])
@pytest.mark.parametrize("known", [False, True])
def test_the_flat_prior_reaches_the_cramer_rao_bound(n_masks, count, known):
    x = gaussian((128, 128))
    A = diffraction(x, n_masks)
    y, noise = photons(A, x, count)
    bound = np.sqrt((n_masks - 1) / (n_masks * (n_masks - 2) * count))
    assert_recovered(
        us.reconstruct(A, y, prior="flat", noise=noise if known else None), x, 1.05 * bound
    )


@pytest.mark.parametrize("x", [complex_photo(4), gaussian((128, 128))], ids=["photo", "white"])
@pytest.mark.parametrize("level", [1, 4, 30, 150, 1000, "gaussian"])
def test_learned_noise_does_as_well_as_given_noise(x, level):
    x = 37 * x
    A = diffraction(x, 6)
    if level == "gaussian":
        noise = us.GaussianNoise(0.2 * np.mean(np.abs(x) ** 2))
        y = us.measure(A, x, noise, seed=1)
    else:
        y, noise = photons(A, x, level)
    told, learned = us.reconstruct(A, y, noise=noise).x, us.reconstruct(A, y)
    error = us.relative_error(learned.x, x)
    assert error < 1.15 * us.relative_error(told, x)
    assert learned.error_estimate == pytest.approx(error, rel=0.25)


def test_a_users_channel_gives_what_the_built_in_one_does():
    class Counts(us.Channel):
        def log_likelihood(self, y, amplitude):
            return y * np.log(amplitude**2) - amplitude**2

    x = 4 * complex_photo(16)
    A = diffraction(x, 4)
    y = us.measure(A, x, us.PoissonNoise(), seed=1)
    own, native = (us.reconstruct(A, y, noise=noise) for noise in (Counts(), us.PoissonNoise()))
    assert us.relative_error(own.x, native.x) < 0.05 * native.error_estimate


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["diffraction", "dense", "real", "operator", "sparse"])
def test_every_method_on_every_operator(method, kind):
    x = gaussian((8, 10) if kind == "diffraction" else 80, 1, float if kind == "real" else complex)
    matrix = gaussian((640, 80), 0, x.dtype)
    A = {
        "diffraction": lambda: diffraction(x, 8, dtype=complex),
        "operator": lambda: aslinearoperator(matrix),
        "sparse": lambda: scipy.sparse.csr_array(matrix * (np.abs(matrix) > 0.7)),
    }.get(kind, lambda: matrix)()
    result = us.reconstruct(A, us.measure(A, x), method=method, real=kind == "real")
    assert_recovered(result, x, 1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_a_start_of_any_scale_saves_passes(method):
    x = gaussian((40, 40))
    A = diffraction(x, 6)
    y = us.measure(A, x)
    x0 = 1e6 * (x + 0.01 * gaussian(x.shape, 3))
    kept = x0.copy()
    warm = us.reconstruct(A, y, method=method, x0=x0)
    assert_recovered(warm, x, 1e-4)
    assert warm.passes < us.reconstruct(A, y, method=method).passes
    np.testing.assert_array_equal(x0, kept)


@pytest.mark.parametrize("method", ["auto", "projections"])
@pytest.mark.parametrize("real", [False, True])
def test_a_large_operator_is_solved_by_conjugate_gradients(method, real):
    x = gaussian(1100, 1, float if real else complex)
    inner = us.CodedDiffraction.random(1100, 6, kind="octanary", seed=0)
    A = LinearOperator(inner.shape, inner.matvec, inner.rmatvec, dtype=inner.dtype)
    assert_recovered(us.reconstruct(A, us.measure(A, x), real=real, method=method), x, 1e-4)


def test_the_fields_of_a_result():
    x = camera(8) * np.exp(2j)
    A = diffraction(x, 4)
    y, _ = photons(A, x, 1000)
    y.flags.writeable = False
    seen = []
    result = us.reconstruct(A, y, callback=seen.append)
    assert distance(result.x.real, camera(8)) < 0.02
    assert result.residual == pytest.approx(
        distance(np.abs(A.forward(result.x)), np.sqrt(y)), rel=1e-4
    )
    assert result.converged is True
    assert seen[-1].passes + 1 == result.passes
    np.testing.assert_array_equal(seen[-1].x, result.x)
    np.testing.assert_array_equal(us.reconstruct(A, y).x, result.x)


@pytest.mark.parametrize("dense", [False, True])
def test_a_batch_equals_its_items_and_bad_ones_spoil_nothing(dense):
    A = us.Dense.gaussian(6144, 1024, seed=0, dtype="f4") if dense else diffraction(camera(16), 6)
    x = np.stack([complex_photo(16), gaussian((32, 32))] * 4).reshape(8, *A.signal_shape)
    y = us.measure(A, x)
    y[2], y[3] = photons(A, x[2], 3)[0], photons(A, x[3], 500)[0]
    y[4], y[5] = 0, np.nan
    y[6] += 0.05 * gaussian(y[6].shape, 2, float)
    with pytest.warns(us.ConvergenceWarning, match="2 of 8 items"):
        batch = us.reconstruct(A, y.reshape(2, 4, *y.shape[1:]))
    assert batch.converged.tolist() == [[True] * 4, [False, False, True, True]]
    assert "all zero" in batch.message[1, 0]
    for item in np.flatnonzero(batch.converged):
        solo, index = us.reconstruct(A, y[item]), divmod(item, 4)
        assert us.relative_error(batch.x[index], solo.x) < 1e-4 + 0.1 * solo.error_estimate
        assert batch.residual[index] == pytest.approx(solo.residual, rel=0.01, abs=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("max_passes", [1, 12])
def test_running_out_of_passes_returns_a_finite_iterate(method, max_passes):
    x = gaussian((40, 40))
    A = diffraction(x, 4)
    with pytest.warns(us.ConvergenceWarning, match="max_passes"):
        result = us.reconstruct(A, us.measure(A, x), method=method, max_passes=max_passes)
    assert not result.converged
    assert np.isfinite(result.x).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.zeros((4, 8, 8))}, "all zero"),
        ({"y": np.ones((8, 8))}, r"shape \(4, 8, 8\)"),
        ({"method": "newton"}, "lbfgs"),
        ({"prior": "wavelet"}, "spectrum"),
        ({"prior": us.priors.Support(np.ones(3))}, r"shape \(8, 8\)"),
        ({"prior": lambda x, variance: x[1:]}, r"shape \(8, 8\)"),
        ({"x0": np.zeros((8, 8))}, "not all zero"),
        ({"x0": np.full((8, 8), np.nan)}, "finite"),
        ({"exposure": [1, 2]}, "broadcast"),
        ({"exposure": [1, 1, 1, 0]}, "positive"),
        ({"background": "learn"}, "numbers"),
        ({"saturation": np.nan}, "saturation"),
    ],
)
def test_bad_input_says_what_was_expected(change, message):
    A = diffraction(camera(64), 4)
    with pytest.raises(ValueError, match=message):
        us.reconstruct(A, **{"y": us.measure(A, camera(64)), **change})


def test_the_budget_of_passes_covers_every_stage():
    A, x = us.Dense.gaussian(200, 20, real=True, seed=0), gaussian(20)
    y = us.measure(A, x)
    with pytest.warns(us.ConvergenceWarning):
        assert us.reconstruct(A, y, max_passes=30).passes <= 30
    with pytest.warns(us.ConvergenceWarning):
        assert us.spectral(A, y, method="power", max_passes=30).passes <= 30


@pytest.mark.parametrize(("real", "rate"), [(False, 3**-0.5), (True, 7**-0.5)])
def test_near_the_signal_one_group_gains_as_fast_as_state_evolution_says(real, rate):
    x, errors = gaussian((2048,), dtype=float if real else complex), []
    A = us.PartialDFT(4 * 2048, 2048, seed=0, dtype=complex)
    watch = lambda iterate: errors.append(us.relative_error(iterate.x, x))  # noqa: E731
    us.reconstruct(A, us.measure(A, x), real=real, callback=watch)
    assert (errors[-1] / errors[-11]) ** 0.1 == pytest.approx(rate, rel=0.05)
