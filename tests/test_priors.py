import numpy as np
import pytest
from skimage.restoration import denoise_tv_chambolle

import unsquare as us
from reference import assert_recovered, camera, complex_photo, distance, gaussian, photons
from unsquare import priors

RNG = np.random.default_rng(0)
DISC = np.hypot(*np.ogrid[-32:32, -32:32]) < 20
SPARSE = gaussian((64, 64)) * (RNG.random((64, 64)) < 0.1)


@pytest.mark.parametrize(
    ("prior", "x", "n_masks"),
    [
        (priors.Support(DISC), DISC * gaussian((64, 64)), 2),
        (priors.Support(DISC, nonnegative=True), DISC * camera(8), 1),
        ("nonnegative", np.maximum(gaussian((64, 64), dtype=float), 0), 1),
    ],
)
def test_a_prior_recovers_what_the_flat_one_cannot(prior, x, n_masks):
    A = us.CodedDiffraction.random(x.shape, n_masks, seed=0)
    y = us.measure(A, x)
    assert_recovered(us.reconstruct(A, y, prior=prior), x, 1e-3)
    with pytest.warns(us.ConvergenceWarning, match="too few measurements"):
        us.reconstruct(A, y, prior="flat", real=np.isrealobj(x))


@pytest.mark.parametrize("prior", ["sparse", priors.Sparse(0.1)])
def test_a_sparse_signal_from_fewer_measurements_than_any_other_needs(prior):
    x, A = SPARSE.ravel()[:400], us.Dense.gaussian(640, 400, seed=0)
    assert_recovered(us.reconstruct(A, us.measure(A, x), prior=prior), x, 1e-9)


def test_a_denoiser_is_given_the_users_units_and_beats_the_spectrum():
    x = 200 * camera(4)
    A = us.CodedDiffraction.random(x.shape, 1, seed=0)
    y, noise = photons(A, x, 10)
    ratios = []

    def total_variation(noisy, variance):
        ratios.append(np.mean((noisy - x) ** 2) / variance)
        return 200 * denoise_tv_chambolle(noisy / 200, weight=0.8 * np.sqrt(variance) / 200)

    learned = us.reconstruct(A, y, real=True, noise=noise, prior="spectrum")
    result = us.reconstruct(A, y, real=True, noise=noise, prior=total_variation)
    assert_recovered(result, x, 0.9 * us.relative_error(learned.x, x))
    assert ratios[-1] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("kind", ["quaternary", "octanary"])
@pytest.mark.parametrize(
    "x",
    [
        gaussian((64, 64)),
        gaussian(300),
        SPARSE,
        complex_photo(8) * (-1) ** np.arange(64),
        complex_photo(8),
    ],
    ids=["white", "line", "sparse", "tilted", "photo"],
)
def test_auto_is_never_noticeably_worse_than_flat(x, kind):
    A = us.CodedDiffraction.random(x.shape, 5, seed=0, kind=kind)
    y, noise = photons(A, x, 20)
    auto, flat = (us.reconstruct(A, y, noise=noise, prior=prior).x for prior in ("auto", "flat"))
    assert us.relative_error(auto, x) < 1.02 * us.relative_error(flat, x)


def test_a_matrix_learns_the_spectrum_only_if_told_the_signals_axes():
    x, matrix = complex_photo(32), gaussian((1280, 256))
    y, noise = photons(matrix, x.ravel(), 3)
    shaped = us.reconstruct(us.Dense(matrix, signal_shape=x.shape), y, noise=noise).x
    assert us.relative_error(shaped, x) < 0.9 * us.relative_error(
        us.reconstruct(matrix, y, noise=noise).x, x.ravel()
    )


@pytest.mark.parametrize("shape", [(700,), (40, 51), (9, 16, 11)], ids=str)
def test_the_band_filter_matches_numpy(shape):
    bands = priors.spectrum.Bands(shape, np.dtype(complex))
    x, impulse = gaussian(shape).reshape(1, -1), np.eye(1, np.prod(shape), dtype=complex)
    out = np.empty_like(x)
    bands.filter(impulse, np.arange(len(bands.sizes))[np.newaxis], out, 1)
    labels = np.rint(np.fft.fftn(out.reshape(shape)).real).astype(int)
    np.testing.assert_array_equal(np.bincount(labels.ravel()), bands.sizes)

    gains = RNG.random((1, len(bands.sizes)))
    power = bands.filter(x, gains, out, 1)[0]
    spectrum = np.fft.fftn(x.reshape(shape), norm="ortho")
    assert (
        distance(out.reshape(shape), np.fft.ifftn(gains[0, labels] * spectrum, norm="ortho"))
        < 1e-12
    )
    np.testing.assert_allclose(
        power * bands.sizes, np.bincount(labels.ravel(), np.abs(spectrum).ravel() ** 2)
    )


@pytest.mark.parametrize("tol", [0.01, 0.03])
def test_a_true_prior_is_believed_at_a_loose_tolerance(tol):
    x = DISC * camera(8)
    A = us.CodedDiffraction.random(x.shape, 4, seed=0)
    assert us.reconstruct(A, us.measure(A, x), prior="nonnegative", tol=tol).converged


@pytest.mark.parametrize("seed", range(4))
def test_a_sparse_signal_behind_masks_of_uneven_modulus(seed):
    x = np.exp(3j * camera(8)) * (np.random.default_rng(seed).random((64, 64)) < 0.1)
    A = us.CodedDiffraction.random(x.shape, 4, kind="octanary", seed=seed)
    assert_recovered(us.reconstruct(A, us.measure(A, x), prior="sparse"), x, 1e-4)
