"""The mixture as a prior, alone and shared among colours."""

import numpy as np
import pytest
import skimage.data
from hypothesis import given, settings
from hypothesis import strategies as st

import unsquare as us
from reference import assert_recovered, camera, complex_photo, gaussian, photons
from unsquare.backends import Cpu

PHOTO, COMPLEX, PHASE = camera(4), complex_photo(4), np.exp(2j * camera(4))
RADIUS = np.hypot(*np.ogrid[-64:64, -64:64])
RGB = np.moveaxis(skimage.data.astronaut()[::5, ::5] / 255, -1, 0)


def problem(x, n_masks, count, beam=1, **options):
    A = us.CodedDiffraction.random(x.shape, n_masks, seed=0, **options)
    A = us.CodedDiffraction((A.masks * beam).astype(A.dtype), centered=False, ndim=x.ndim)
    return A, photons(A, x, count)[0] if count else us.measure(A, x)


def against_spectrum(A, y, x, **options):
    """The result, and the spectrum's error."""
    real = np.isrealobj(x)
    plain = us.reconstruct(A, y, real=real, prior="spectrum")
    return us.reconstruct(A, y, real=real, **options), us.relative_error(plain.x, x)


@pytest.mark.parametrize(
    ("x", "n_masks", "count", "share", "options"),
    [
        (PHOTO, 1, None, 0.2, {}),
        (PHOTO[:101, :117], 1, 10, 0.85, {}),
        (PHOTO, 4, 1, 0.85, {"dtype": complex}),
        (COMPLEX, 1, None, 0.4, {}),
        (COMPLEX, 4, 10, 0.8, {"kind": "octanary"}),
        (PHASE, 1, None, 0.03, {}),
        (PHASE, 1, 300, 0.45, {"kind": "octanary"}),
        (np.stack([PHOTO, PHOTO.T, PHOTO[::-1]], axis=-1), 2, 30, 0.8, {}),
    ],
)
def test_the_default_beats_the_spectrum_and_knows_its_error(x, n_masks, count, share, options):
    result, plain = against_spectrum(*problem(x, n_masks, count, **options), x)
    assert_recovered(result, x, share * plain)


@pytest.mark.parametrize(
    "x",
    [
        gaussian((64, 64), dtype=float),
        gaussian((64, 64), dtype=float) * (gaussian((64, 64), 1, float) > 2),
        skimage.data.grass()[:90, :75] / 255,
        np.sign(gaussian((64, 64), dtype=float)),
    ],
    ids=["white", "points", "grass", "signs"],
)
@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize("prior", ["auto", "mixture"])
def test_it_is_never_noticeably_worse_than_the_spectrum(x, count, prior):
    result, plain = against_spectrum(*problem(x, 4, count), x, prior=prior)
    assert_recovered(result, x, 1.02 * plain)


@pytest.mark.parametrize(("x", "n_masks"), [(PHOTO, 2), (COMPLEX, 3), (gaussian((96, 96)), 3)])
def test_an_exact_problem_never_switches_it_on(x, n_masks):
    A, y = problem(x, n_masks, None)
    auto, plain = (
        us.reconstruct(A, y, real=np.isrealobj(x), prior=prior) for prior in ("auto", "spectrum")
    )
    np.testing.assert_array_equal(auto.x, plain.x)


@settings(max_examples=25)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=3), st.sampled_from("fdFD"))
def test_it_denoises_a_signal_of_any_shape(shape, kind):
    shape = (*shape[:-1], shape[-1] + 2000 // int(np.prod(shape)) * shape[-1])
    x = np.sqrt(2) * np.cos(sum(np.ix_(*(np.linspace(0, 7, size) for size in shape)))).ravel()
    noisy = (x + 0.1 * gaussian(x.size, dtype=kind)).astype(kind)[np.newaxis]
    signals, out = us.priors.Signals(shape, noisy.dtype, Cpu(1)), np.empty_like(noisy)
    denoise = us.priors.Mixture().denoiser(signals, np.ones(1))
    (alpha,) = denoise(noisy, np.array([0.01]), out, np.arange(1))
    assert np.mean(np.abs(out[0] - x) ** 2) < 0.005
    assert 0 < alpha < 0.5


@pytest.mark.parametrize(
    "beam",
    [np.exp(-((RADIUS / 70) ** 2)), RADIUS < 58, 1 + 0.4 * np.cos(0.5 * np.arange(128))],
    ids=["gaussian", "iris", "fringes"],
)
def test_it_learns_the_object_and_not_the_beam(beam):
    lit = np.broadcast_to(beam, PHASE.shape) > 0
    result = us.reconstruct(*problem(PHASE, 1, 1000, beam))
    assert result.converged
    error = us.relative_error(result.x[lit], PHASE[lit])
    # An even beam gives 0.024, and the prior on x times these beams up to 0.04.
    assert error < 0.029
    assert result.error_estimate == pytest.approx(error, rel=0.25)


@pytest.mark.parametrize("x", [(RADIUS < 35) * COMPLEX, np.exp(-((RADIUS / 25) ** 2)) * COMPLEX])
def test_the_error_of_a_compact_object_is_measured(x):
    result = us.reconstruct(*problem(x, 1, None))
    assert result.converged
    assert 0.6 < result.error_estimate / us.relative_error(result.x, x) < 2


def test_a_batch_equals_its_items():
    x = np.stack(
        [
            PHOTO[::2, ::2],
            gaussian((64, 64), dtype=float),
            PHOTO[:64, :64],
            1 + 0.3 * (RADIUS[::2, ::2] < np.median(RADIUS)),
        ]
    )
    A = us.CodedDiffraction.random((64, 64), 3, seed=0)
    y = us.measure(A, x, us.PoissonNoise(0.02), seed=0)
    together = us.reconstruct(A, y, real=True)
    for found, item in zip(together.x, y, strict=True):
        assert us.relative_error(found, us.reconstruct(A, item, real=True).x) < 1e-4


def test_a_fit_that_least_squares_rescued_gets_the_prior_too(monkeypatch):
    x = complex_photo(8)
    A, y = problem(x, 12, 100, kind="binary")
    flat = us.reconstruct(A, y, prior="flat")
    monkeypatch.setattr("unsquare.solvers.verdict.limits.MOST_WEAKNESS", 0)  # No message passing.
    result = us.reconstruct(A, y, prior="mixture")
    assert result.converged
    error = us.relative_error(result.x, x)
    assert error < 0.95 * us.relative_error(flat.x, x)
    assert 0.8 < result.error_estimate / error < 2


def colors(x, n_masks, gain):
    A = us.CodedDiffraction.random(x.shape[-2:], n_masks, seed=0)
    return A, us.measure(A, x, gain and us.PoissonNoise(gain), seed=1)


@pytest.mark.parametrize(
    ("x", "n_masks", "gain"),
    [
        (RGB, 1, 0.03),
        (
            RGB * np.array([1, 0.5, 2])[:, None, None],
            4,
            0.005,
        ),  # Each shows its noise in its own way.
        (RGB * np.exp(1j * (2 * RGB[0].T + np.arange(3)[:, None, None])), 4, 0.03),
    ],
)
def test_colors_gain_by_sharing_a_prior(x, n_masks, gain):
    A, y = colors(x, n_masks, gain)
    apart, joined = (us.reconstruct(A, y, real=np.isrealobj(x), color_axis=a) for a in (None, 0))
    errors = us.relative_error(joined.x, x, ndim=2)
    assert joined.converged.all()
    assert np.mean(errors / us.relative_error(apart.x, x, ndim=2)) < 0.92
    np.testing.assert_allclose(joined.error_estimate, errors, rtol=0.25)


@pytest.mark.parametrize(
    ("x", "n_masks", "gain"),
    [(np.stack([PHOTO, PHOTO.T, PHOTO[::-1]]), 4, 0.03), (np.stack([PHOTO] * 3), 1, None)],
    ids=["unrelated", "alike and exact"],
)
def test_colors_that_would_lose_stay_apart(x, n_masks, gain):
    A, y = colors(x, n_masks, gain)
    apart, joined = (us.reconstruct(A, y, real=True, color_axis=axis).x for axis in (None, 0))
    assert us.relative_error(joined, x) < 1.02 * us.relative_error(apart, x)


def test_the_color_axis_may_be_any_of_a_batch_or_of_a_dask_array():
    import dask.array

    A, y = colors(np.stack([RGB[:, :64, :64], RGB[:, 30:94, 20:84]], axis=1), 3, 0.03)
    y[2, 1] = 0
    with pytest.warns(us.ConvergenceWarning, match="1 of 6"):
        result = us.reconstruct(A, y, real=True, color_axis=0)
    assert result.message[2, 1].startswith("Not solved")
    np.testing.assert_array_equal(
        result.x[:, 0], us.reconstruct(A, y[:, 0], real=True, color_axis=0).x
    )
    lazy = us.reconstruct(
        A, dask.array.from_array(y, chunks=(1, 1, -1, -1, -1)), real=True, color_axis=0
    )
    np.testing.assert_allclose(lazy.compute().x, result.x, atol=1e-4)
    with pytest.raises(ValueError, match=r"color_axis.*\(3, 2\)"):
        us.reconstruct(A, y, color_axis=2)


def test_colors_with_a_background_to_learn_and_a_hot_pixel():
    x = RGB[:, :64, :64]
    A, y = colors(x, 4, 0.01)
    clean = us.reconstruct(A, y, real=True, color_axis=0)
    y += np.float32([0.05, 0.1, 0.2])[:, None, None, None]
    y[1, 0, 5, 5] = 100
    result = us.reconstruct(A, y, real=True, color_axis=0, background="auto")
    np.testing.assert_allclose(result.background, [0.05, 0.1, 0.2], atol=0.01)
    assert ["1 measurement was left out" in text for text in result.message] == [False, True, False]
    assert us.relative_error(result.x, x) < 1.1 * us.relative_error(clean.x, x)


@pytest.mark.parametrize(("n_masks", "count"), [(2, 30), (8, 30), (1, None)])
@pytest.mark.parametrize("depth", [0.3, 0.45, 0.7, 0.9])
def test_fringes_in_the_beam_do_not_mislead_it(depth, n_masks, count):
    A, y = problem(PHOTO, n_masks, count, beam=1 + depth * np.cos(np.arange(128) / 3))
    result, plain = against_spectrum(A, y, PHOTO)
    assert us.relative_error(result.x, PHOTO) <= min(plain, 1.5 * result.error_estimate)
