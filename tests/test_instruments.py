"""Masks, matrices and detectors as they come in a laboratory."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

import unsquare as us
from reference import assert_recovered, camera, complex_photo, distance, gaussian, photons

MEASURED = Path(__file__).parents[2] / "shared" / "data"
measured = pytest.mark.skipif(not MEASURED.exists(), reason="the measured data are not at hand")
signals = pytest.mark.parametrize(
    "x", [complex_photo(4), gaussian((128, 128)), camera(4)], ids=["complex", "white", "real"]
)


def masks(count, side=128, **options):
    return us.CodedDiffraction.random((side, side), count, seed=0, **options).masks


def beam(side, steepness):
    across = np.linspace(-1, 1, side, dtype=np.float32) ** 2
    return np.exp(-steepness * np.add.outer(across, across))


OPERATORS = {
    "sign": lambda: us.CodedDiffraction(masks(4, kind="sign")),
    "binary": lambda: us.CodedDiffraction(masks(8, kind="binary")),
    "beam": lambda: us.CodedDiffraction(masks(4, kind="phase") * beam(128, 3)),
    "aperture": lambda: us.CodedDiffraction(masks(4) * (beam(128, 1) > 0.4)),
    "unequal": lambda: us.CodedDiffraction(masks(4) * np.float32([1, 0.1, 3, 0.3])[:, None, None]),
    "elements of 2": lambda: us.CodedDiffraction(masks(4, 64).repeat(2, 1).repeat(2, 2)),
    "elements of 8": lambda: us.CodedDiffraction(masks(4, 16).repeat(8, 1).repeat(8, 2)),
    "oversampled": lambda: us.CodedDiffraction(masks(2), pattern_shape=(256, 256)),
}


@signals
@pytest.mark.parametrize("name", OPERATORS)
def test_masks_that_are_not_white(name, x):
    A = OPERATORS[name]()
    lit = np.any(A.masks != 0, axis=0)
    result = us.reconstruct(A, us.measure(A, x), real=np.isrealobj(x))
    assert_recovered(result, x * lit, 1e-3)
    assert not result.x[~lit].any()
    assert (f"{np.count_nonzero(~lit)} of {lit.size} unknowns are not lit" in result.message) == (
        not lit.all()
    )


@pytest.mark.parametrize(("steepness", "bound"), [(1, 0.01), (2, 0.1), (3, 0.3)])
def test_one_pattern_under_a_beam(steepness, bound):
    A = us.CodedDiffraction(masks(1, 512, kind="phase") * beam(512, steepness))
    assert_recovered(us.reconstruct(A, us.measure(A, camera()), real=True), camera(), bound)


@signals
def test_noise_under_a_steep_beam(x):
    A = us.CodedDiffraction(masks(4) * beam(128, 4))
    y, noise = photons(A, x, 100)
    auto, flat = (
        us.reconstruct(A, y, noise=noise, prior=p, real=np.isrealobj(x)) for p in ("auto", "flat")
    )
    assert_recovered(auto, x, 1.05 * us.relative_error(flat.x, x))


def ill_conditioned(dtype):
    left, _, right = np.linalg.svd(gaussian((900, 150)), full_matrices=False)
    return (left * np.geomspace(1, 1e3, 150) @ right).astype(dtype)


MATRICES = {
    "mirrors": lambda: np.random.default_rng(0).random((1200, 150)) < 0.5,
    "real": lambda: gaussian((900, 150), dtype=float),
    "uneven rows": lambda: gaussian((900, 150)) * np.geomspace(1, 1e3, 900)[:, np.newaxis],
    "dead rows": lambda: gaussian((900, 150)) * (np.arange(900) % 5 > 0)[:, np.newaxis],
    "ill-conditioned": lambda: ill_conditioned(np.complex128),
    "ill-conditioned, single": lambda: ill_conditioned(np.complex64),
}


@pytest.mark.parametrize("name", MATRICES)
def test_matrices_that_are_not_gaussian(name):
    matrix, x = MATRICES[name](), gaussian(150, 1)
    result = us.reconstruct(matrix, us.measure(matrix, x))
    twin = np.isrealobj(matrix) and us.squared_overlap(result.x, x) < 0.5
    assert_recovered(result, x.conj() if twin else x, 1e-3)
    assert ("conjugate" in result.message) == np.isrealobj(matrix)


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, aslinearoperator])
@pytest.mark.parametrize("name", ["uneven rows", "ill-conditioned"])
def test_those_matrices_in_other_forms(name, form):
    matrix, x = MATRICES[name](), gaussian(150, 1)
    assert_recovered(us.reconstruct(form(matrix), us.measure(matrix, x)), x, 1e-3)


@pytest.mark.parametrize("name", ["mirrors", "real"])
def test_a_real_signal_under_a_real_matrix_need_not_be_declared(name):
    matrix, x = MATRICES[name](), np.abs(gaussian(150, 1))
    assert_recovered(us.reconstruct(matrix, us.measure(matrix, x)), x, 1e-3)


def test_a_real_matrix_stored_as_complex_has_the_conjugate_too():
    matrix = MATRICES["real"]() + 0j
    assert "conjugate" in us.reconstruct(matrix, us.measure(matrix, gaussian(150, 1))).message


def test_photon_noise_on_uneven_rows():
    matrix, x = gaussian((2400, 150)) * np.geomspace(1, 30, 2400)[:, np.newaxis], gaussian(150, 1)
    y, _ = photons(matrix, x, 1000)
    result = us.reconstruct(matrix, y)
    assert_recovered(result, x, 0.015)
    assert result.residual == pytest.approx(
        distance(np.abs(matrix @ result.x), np.sqrt(y)), rel=1e-3
    )


A = us.CodedDiffraction(masks(4))


@signals
@pytest.mark.parametrize("gap", ["valid", "masked", np.nan, np.inf, np.uint32(2**32 - 1)])
def test_a_beamstop_dead_pixels_and_a_gap(gap, x):
    x = 1000 * x
    valid = np.random.default_rng(0).random((128, 128)) > 0.05
    valid[:5, :5] = valid[:, 60:66] = False
    y = np.round(us.measure(A, x)).astype(np.uint32)
    y = np.where(valid, y, 7 if isinstance(gap, str) else gap)
    if gap == "masked":
        y = np.ma.array(y, mask=np.broadcast_to(~valid, y.shape))
    result = us.reconstruct(A, y, real=np.isrealobj(x), valid=valid if gap == "valid" else None)
    assert_recovered(result, x, 1e-3)
    assert (
        f"{4 * np.count_nonzero(~valid)} of {y.size} measurements were left out" in result.message
    )


@signals
def test_saturation(x):
    y = us.measure(A, x)
    level = np.quantile(y, 0.85)
    assert_recovered(
        us.reconstruct(A, np.minimum(y, level), real=np.isrealobj(x), saturation=level), x, 1e-3
    )


@signals
@pytest.mark.parametrize(
    "learned", [(), ("background",), ("exposure",), ("background", "exposure")]
)
def test_background_and_exposure(learned, x):
    truth = {"background": 0.4, "exposure": np.array([0.7, 1.2, 1.5, 0.6])}
    y = us.measure(A, x) * truth["exposure"][:, None, None] + truth["background"]
    result = us.reconstruct(A, y, real=np.isrealobj(x), **truth | dict.fromkeys(learned, "auto"))
    assert_recovered(result, x, 1e-3)
    for name in learned:
        assert getattr(result, name) == pytest.approx(truth[name], rel=0.01)


def test_background_and_exposure_are_learned_from_noisy_counts_for_each_item():
    x, exposure = 50 * complex_photo(4), np.array([0.7, 1.2, 1.5, 0.6])
    rates = us.measure(A, x) * exposure[:, None, None] + np.array([200, 500])[:, None, None, None]
    result = us.reconstruct(
        A, np.random.default_rng(0).poisson(rates), background="auto", exposure="auto"
    )
    np.testing.assert_allclose(result.background, [200, 500], rtol=0.01)
    np.testing.assert_allclose(result.exposure, [exposure, exposure], rtol=0.01)


@signals
def test_saturation_after_a_hot_pixel_and_unequal_exposures(x):
    exposure, dark = np.array([0.25, 0.5, 1, 2.25]), np.zeros((128, 128))
    y = us.measure(A, x) * exposure[:, None, None]
    dark[3, 3] = level = 3 * y.mean()
    detector = {"saturation": level, "background": dark, "exposure": exposure}
    result = us.reconstruct(A, np.minimum(y + dark, level), real=np.isrealobj(x), **detector)
    assert_recovered(result, x, 1e-3)
    assert f"{np.count_nonzero(y + dark >= level)} measurements are saturated" in result.message


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(("background", "read_noise"), [(0.2, 0), (0, 0.01)])
def test_few_photons_with_a_background_or_read_noise(count, background, read_noise):
    x, rng = complex_photo(4), np.random.default_rng(0)
    x *= np.sqrt(count / np.mean(np.abs(x) ** 2))
    y = rng.poisson(us.measure(A, x) + background) + rng.normal(0, read_noise, A.measurement_shape)
    assert_recovered(us.reconstruct(A, y, background=background), x, 0.3)


def test_negative_values_after_dark_subtraction():
    x, rng = 10 * complex_photo(4), np.random.default_rng(0)
    y = rng.poisson(us.measure(A, x) + 5) - 5 + rng.normal(0, 2, A.measurement_shape)
    assert_recovered(us.reconstruct(A, y), x, 0.13)


@pytest.mark.parametrize("units", [1e-20, 1e-13, 128**2, 1e13, 1e20])
def test_units_only_scale_the_image(units):
    x = complex_photo(4)
    result = us.reconstruct(A, us.measure(A, x) * np.float32(units))
    assert_recovered(result, x * np.sqrt(units), 1e-4)


def test_a_memory_map_is_streamed(tmp_path):
    x = 50 * camera(4)
    stack = np.lib.format.open_memmap(tmp_path / "stack.npy", "w+", np.uint16, (200, 4, 128, 128))
    stack[:] = us.measure(A, x, us.PoissonNoise(), seed=0)
    tracemalloc.start()
    result = us.reconstruct(A, stack, real=True, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.converged.all()
    assert peak - result.x.nbytes < stack.nbytes / 2


@measured
@pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")
def test_the_measured_siemens_star():
    """Its model is only approximate, by about as much as the verdict allows."""
    data = np.load(MEASURED / "siemens-star.npz")
    light = np.sum(np.abs(data["masks"]) ** 2, axis=0)
    result = us.reconstruct(us.CodedDiffraction(data["masks"]), data["intensities"])
    found, reference = (image[light > 0.1 * light.max()] for image in (result.x, data["reference"]))
    assert np.sqrt(us.squared_overlap(found - found.mean(), reference - reference.mean())) >= 0.74
    assert "the model is wrong" in result.message
    assert us.relative_error(found, reference) < result.error_estimate


@measured
@pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")
def test_the_measured_fibre_is_recovered_or_said_not_to_be():
    matrix, x = np.load(MEASURED / "fibre-matrix.npy"), gaussian(110)
    result = us.reconstruct(matrix, us.measure(matrix, x))
    errors = us.relative_error(
        (matrix @ result.x).reshape(2, -1), (matrix @ x).reshape(2, -1), ndim=1
    )
    assert not result.converged or errors.max() < 1e-3


@pytest.mark.parametrize("quantile", [0.8, 0.95])
def test_saturation_behind_binary_masks(quantile):
    A = us.CodedDiffraction.random((128, 128), 8, kind="binary", seed=1)
    x = camera(4) * A.masks.any(axis=0)
    y = us.measure(A, x)
    level = float(np.quantile(y, quantile))
    assert_recovered(us.reconstruct(A, np.minimum(y, level), saturation=level), x, 1e-3)


@pytest.mark.parametrize("seed", [0, 1, 2, 8, 10])
def test_full_steps_do_not_unsettle_noisy_binary_masks(seed):
    A = us.CodedDiffraction.random((64, 64), 8, kind="binary", seed=seed)
    x = gaussian((64, 64), seed) * A.masks.any(axis=0)
    noise = us.GaussianNoise(0.03 * float(us.measure(A, x).mean()))
    y = us.measure(A, x, noise, seed=seed)
    found, least_squares = (us.reconstruct(A, y, noise=noise, method=m) for m in ("auto", "lbfgs"))
    assert least_squares.converged, least_squares.message
    assert us.relative_error(found.x, x) < 0.7 * us.relative_error(least_squares.x, x)
