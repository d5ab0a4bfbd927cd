"""One pattern with no mask: the core's steps, the search, the verdict and the options."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from scipy import fft, ndimage

import unsquare as us
from particles import beamstop, drawn, error, particle, pattern, registered
from unsquare.backends import cpu
from unsquare.solvers.lone import places
from unsquare.solvers.lone.error import Fit
from unsquare.solvers.lone.pattern import Pattern
from unsquare.solvers.lone.schedule import Leg, Values
from unsquare.solvers.verdict.rings import RINGS, ring_correlation

pytestmark = pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")

CRYSTAL = Path(__file__).parents[2] / "shared/data/scans/cdi-bragg.npz"
SHAPES = st.lists(st.integers(4, 21), min_size=2, max_size=3).map(tuple)
SEEDS = st.integers(0, 2**16)
# What a few steps may round away of values of about one, in units of the precision's epsilon.
ROUNDING = 100


def problem(kind="texture", shape=(48, 48), photons=1e7, seed=0):
    rng = np.random.default_rng(seed)
    x = particle(kind, shape, rng)
    return x, pattern(x, photons, rng)


def solve(y, centered=None, dtype=np.complex64, **options):
    A = us.CodedDiffraction.plain(y.shape, centered=centered, dtype=dtype)
    return us.reconstruct(A, y, **options)


def assert_found(result, x, most=0.05):
    assert result.converged, result.message
    assert error(result.x, x) <= min(most, 2 * result.error_estimate)


def assert_refused(result, words):
    assert not result.converged
    assert words in result.message
    assert result.error_estimate == 1


def gaussian(rng, shape):
    return rng.standard_normal((*shape, 2)) @ [1, 1j]


# The core


def by_numpy(u, support, least, most, allowed, leg):
    """The iterate, support and misfit after a leg; and how near any step came to a jump."""
    before, clearance = u, np.inf
    for step in range(leg.steps):
        z = fft.fftn(u, norm="ortho")
        now, wanted = np.abs(z) ** 2 + leg.floor, np.clip(np.abs(z) ** 2, least, most) + leg.floor
        p = fft.ifftn(z * np.sqrt(wanted / now), norm="ortho")
        p = p if leg.values == Values.COMPLEX else p.real
        inside = support * (p.real > 0) if leg.values == Values.NONNEGATIVE else support
        if leg.values == Values.NONNEGATIVE and leg.beta != 0:
            # Where p changes sign, the step jumps from p to u - beta · p.
            clearance = min(clearance, np.abs(p).min())
        u = inside * p + (1 - inside) * (u - leg.beta * p) * (leg.beta != 0)
        u = u if leg.values == Values.COMPLEX else u.real
        u, before = u + leg.momentum * (u - before) * (0 < step < leg.steps - 1), u
    squares = sum(np.ix_(*((2 * np.pi * fft.fftfreq(n)) ** 2 for n in u.shape)))
    blurred = fft.ifftn(fft.fftn(np.abs(p)) * (1 - squares * leg.blur**2 / 32) ** 16).real
    outside, peak = np.average(blurred, weights=1 - support), (blurred * allowed).max()
    q = blurred * allowed / min(max(leg.share * peak, leg.contrast * outside), peak / 2)
    misfit = np.sum((np.sqrt(wanted) - np.sqrt(now)) ** 2)
    return (u, q**4 / (1 + q**4), misfit), clearance


@given(
    SHAPES | st.sampled_from([(64, 64), (6, 128), (4, 6, 64), (50, 107)]),
    st.sampled_from(Values),
    st.sampled_from([(0.8, 0), (0, 0), (0, 0.9)]),
    st.sampled_from([np.float32, np.float64]),
    SEEDS,
    st.sampled_from(["auto", "fftw"]),
)
# FFTW takes these, and their points do not fill the last strip.
@example((19, 4), Values.COMPLEX, (0.8, 0), np.float32, 0, "auto")
@example((11, 5), Values.NONNEGATIVE, (0, 0), np.float64, 40932, "auto")
@example((40, 36), Values.COMPLEX, (0.8, 0), np.float32, 0, "fftw")
def test_the_steps_are_those_of_numpy(shape, values, kind, dtype, seed, transform):
    rng = np.random.default_rng(seed)
    least = rng.exponential(1, shape) * (rng.random(shape) < 0.9)
    most = np.where(rng.random(shape) < 0.8, least, np.inf)
    u, support, allowed = gaussian(rng, shape), rng.random(shape), rng.random(shape) < 0.9
    leg = Leg(4, *kind, values, 0.1, 0.7, rng.uniform(0, 0.5), rng.uniform(0, 1.2))
    expected, clearance = by_numpy(u, support, least, most, allowed, leg)
    assume(clearance > ROUNDING * np.finfo(dtype).eps)  # Or rounding picks the side of the jump.
    engine = cpu.reflections(
        *(a.astype(dtype) for a in (least, most, allowed)), transform == "fftw"
    )
    state = u[None].astype(np.result_type(dtype, 1j)), support[None].astype(dtype)
    misfit = engine.run(*state, np.array([leg], float), 1)
    for found, wanted in zip((*state, misfit), expected, strict=True):
        np.testing.assert_allclose(found[0], wanted, 2e-4, 2e-4 if dtype == np.float32 else 1e-7)


def test_the_core_refuses_arrays_that_do_not_fit():
    ones, legs = np.ones((4, 6), np.float32), np.array([Leg(1)], float)
    with pytest.raises(ValueError, match="one shape"):
        cpu.reflections(ones, ones[1:], ones)
    engine = cpu.reflections(ones, ones, ones)
    for u, support, table in [
        (ones[1:], ones[1:], legs),
        (ones, ones[1:], legs),
        (ones, ones, legs[:, 1:].copy()),
        (ones, ones, legs * np.nan),
    ]:
        with pytest.raises(ValueError, match="expected"):
            engine.run(u + 0j, support, table, 1)


# Places and rings


@given(SHAPES, SEEDS, st.booleans())
def test_a_moved_twin_is_brought_back(shape, seed, twin):
    rng = np.random.default_rng(seed)
    shape = tuple(n + 8 for n in shape)
    z = fft.fftn(ndimage.gaussian_filter(gaussian(rng, shape), 0.7, mode="wrap"))
    moved = ndimage.fourier_shift(z.conj() if twin else z, rng.uniform(-9, 9, len(shape)))
    assert places.aligned(moved * np.exp(6j * rng.random()), z).distance < 0.01
    x = fft.ifftn(z)
    rolled = np.roll(np.flip(x).conj() if twin else x, rng.integers(9), rng.integers(len(shape)))
    np.testing.assert_array_equal(places.placed(rolled, x), x)


@pytest.mark.parametrize("shape", [(128, 96), (40, 48, 44)], ids=str)
def test_the_resolution_is_where_agreement_ends(shape):
    rng = np.random.default_rng(0)
    shared = sum(np.ix_(*(fft.fftfreq(n) ** 2 for n in shape))) < 1 / 4**2
    first, other = gaussian(rng, (2, 1, *shape))
    agreement, resolution = ring_correlation(first, np.where(shared, first, other), 1)
    assert resolution == 2
    np.testing.assert_allclose(agreement[2 : RINGS // 2], 1)
    assert np.abs(agreement[RINGS // 2 :]).max() < 0.15


def test_the_looseness_of_hidden_modes_is_that_of_the_matrix():
    rng, shape = np.random.default_rng(0), (12, 15)
    inside, exact = rng.random(shape) < 0.4, beamstop(shape, 2) & (rng.random(shape) < 0.9)
    seen = Pattern(1.0 * exact, exact, exact, None, None, "auto")
    fit = Fit(seen, Values.COMPLEX, [inside + 0j] * 2, *np.ones((3, 1)), inside, firm=False)
    columns = fft.fft2(np.eye(inside.size).reshape(-1, *shape)[inside.ravel()], norm="ortho")
    shares = np.linalg.svd(columns[:, ~exact], compute_uv=False) ** 2
    np.testing.assert_allclose(fit.looseness[::-1], shares / (1 - shares))


# The search


@pytest.mark.parametrize(("shape", "photons"), [((128, 128), 1e8), ((48, 48, 48), 1e9)], ids=str)
def test_a_particle_behind_a_beamstop(shape, photons):
    good = 0
    for seed in range(10):
        x, y = problem("balls", shape, photons, seed)
        result = solve(y, valid=beamstop(shape, 2.5))
        good += result.converged and error(result.x, x) <= min(0.05, 2 * result.error_estimate)
    assert good >= 9


@pytest.mark.parametrize("kind", ["crystal", "texture", "pieces", "wavy"])
@pytest.mark.parametrize("shape", [(63, 50), (25, 32, 27)], ids=str)
def test_other_objects_and_sizes(kind, shape):
    x, y = problem(kind, shape, 1e8)
    valid = beamstop(shape, 1.5)
    valid[..., 9] = False
    result = solve(fft.fftshift(y), centered=True, valid=fft.fftshift(valid))
    assert_found(result, x)
    assert "twin" in result.message
    misfit = (np.abs(fft.fftn(result.x, norm="ortho")) - np.sqrt(y))[valid]
    assert result.residual == pytest.approx(np.linalg.norm(misfit) / y[valid].sum() ** 0.5, 1e-3)
    centre = ndimage.center_of_mass(np.abs(result.x))
    np.testing.assert_allclose(centre, np.array(shape) // 2, atol=1)


@pytest.mark.parametrize(("dtype", "most"), [(np.complex64, 1e-4), (np.complex128, 1e-9)])
@pytest.mark.parametrize("unit", [1e-40, 1, 1e35])
def test_exact_data_in_any_units(dtype, most, unit):
    x, y = problem(photons=None)
    result = solve(y * unit, dtype=dtype)
    assert_found(result, x, most)
    assert result.x.dtype == dtype
    assert np.linalg.norm(result.x.astype(complex)) == pytest.approx((y.sum() * unit) ** 0.5, 1e-3)


def test_a_peak_off_the_centre_is_a_ramp():
    x, y = problem("crystal", (32, 32, 32), 1e8)
    result = solve(np.roll(y, (3, -4), (0, 2)))
    assert_found(result, fft.ifftn(np.roll(fft.fftn(x), (3, -4), (0, 2))))
    assert "ramp" in result.message


def test_less_light_gives_a_coarser_resolution():
    bright, dim = (solve(problem("pieces", (96, 96), photons)[1]) for photons in (1e8, 5e3))
    assert bright.resolution == 1
    assert dim.resolution > 1.5
    assert dim.agreement.shape == (RINGS,)
    assert dim.error_estimate > 10 * bright.error_estimate


@pytest.mark.skipif(not CRYSTAL.exists(), reason="needs the measured crystal")
def test_the_measured_crystal():
    with np.load(CRYSTAL) as file:
        result = solve(file["intensities"][67:131, 94:158, 95:159], centered=True)
    assert result.residual <= 0.11
    body = np.abs(result.x) > 0.3 * np.abs(result.x).max()
    assert ndimage.label(body)[1] == 1
    assert body.mean() < 0.01


# The verdict


@pytest.mark.parametrize(
    "trouble", ["dim", "beamstop", "undersampled", "extended", "incoherent", "symmetric", "soft"]
)
def test_troubled_patterns_are_refused_or_covered(trouble):
    for seed in range(8):
        x, y, valid = drawn(trouble, seed)
        result = solve(y, valid=valid)
        assert not result.converged or error(result.x, x) <= 2 * result.error_estimate


def test_each_failure_names_its_cause():
    rng, (_, y) = np.random.default_rng(0), problem()
    assert_refused(solve(fft.fftshift(y)), "centered=True")
    assert_refused(solve(fft.fftshift(y), prior="nonnegative"), "centered=True")
    assert_refused(solve(np.roll(y, 4, 0), real=True), "not symmetric")
    assert_refused(solve(y, valid=beamstop(y.shape, 9)), "beamstop")
    assert_refused(solve(problem(photons=150)[1]), "too little light")
    assert_refused(solve(pattern(rng.random((48, 48)))), "oversampled")
    assert_refused(solve(rng.exponential(1, (48, 48))), "oversampled")
    assert_refused(solve(rng.poisson(100, (48, 48))), "flat")


def test_a_stated_centring_is_trusted():
    x, y = problem()
    result = solve(fft.fftshift(y), centered=False)
    assert_found(result, x * (-1) ** np.indices(x.shape).sum(axis=0))
    assert "centered= were wrong" in result.message


@settings(max_examples=25)
@given(SHAPES, SEEDS, st.sampled_from(["auto", "nonnegative"]), st.integers(1, 3000))
def test_no_pattern_gives_what_is_not_a_number(shape, seed, prior, most):
    rng = np.random.default_rng(seed)
    y = rng.exponential(1, shape) ** rng.integers(9) * (rng.random(shape) < rng.random() ** 3)
    y.flat[rng.integers(y.size)] = 1
    result = solve(
        y, valid=(rng.random(shape) < rng.random()) | (y == 1), prior=prior, max_passes=most
    )
    assert np.isfinite(result.x).all()
    assert 0 <= result.error_estimate <= 1
    assert result.passes <= most


# Options


@pytest.mark.parametrize("margin", [0, 3])
@pytest.mark.parametrize("kind", ["balls", "wavy"])
def test_a_support_is_obeyed(kind, margin):
    x, y = problem(kind, (64, 64), 1e8)
    x = np.roll(x, (25, -9), (0, 1))
    support = ndimage.maximum_filter(x != 0, 2 * margin + 1, mode="wrap")
    prior = us.priors.Support(support, nonnegative=kind == "balls")
    result = us.reconstruct(us.CodedDiffraction(np.ones((1, 64, 64), np.complex64)), y, prior=prior)
    assert_found(result, x)
    assert not result.x[~support].any()
    assert kind != "balls" or result.x.min() == 0


def test_a_support_that_is_too_small_is_not_believed():
    x, y = problem()
    result = solve(y, prior=us.priors.Support(ndimage.binary_erosion(x, iterations=3)))
    assert not result.converged


def test_padding_is_a_support_and_a_constant_mask_a_factor():
    x = np.random.default_rng(0).uniform(0.2, 1, (14, 17))
    A = us.CodedDiffraction(np.full((1, 14, 17), 3j), pattern_shape=(28, 36))
    result = us.reconstruct(A, us.measure(A, x), real=True)
    assert result.converged
    assert min(us.relative_error(image, x) for image in (result.x, np.flip(result.x))) < 1e-6


def test_a_real_object_may_change_sign():
    x, y = problem("signed", (28, 28, 28), 1e9)
    result = solve(y, real=True)
    assert_found(result, x)
    assert result.x.dtype == np.float32


def test_x0_chooses_the_twin_and_the_place():
    x, y = problem()
    for image in (np.roll(x, 7, 0), np.flip(x)):
        result = solve(y, x0=ndimage.gaussian_filter(image, 0.7))
        assert (
            us.relative_error(result.x / np.linalg.norm(result.x), image / np.linalg.norm(x)) < 0.02
        )


def test_a_detectors_flaws():
    x, y = problem()
    level = np.sort(y.ravel())[-6]
    assert_found(solve(np.minimum(y, level), saturation=level), x)
    assert_found(solve(3 * y + 50, background=50, exposure=3), x)
    assert_found(solve(np.where(beamstop(y.shape, 1.5), y, np.nan), noise=us.PoissonNoise()), x)
    noisy = y + np.random.default_rng(0).normal(0, 10, y.shape)
    assert_found(solve(noisy, noise=us.GaussianNoise(10)), x)


def test_only_the_seed_changes_the_result():
    y = problem("crystal")[1]
    one, three, other = solve(y, threads=1), solve(y, threads=3), solve(y, seed=1)
    np.testing.assert_array_equal(one.x, three.x)
    assert one.message == three.message
    assert not np.array_equal(one.x, other.x)


def test_tol_and_max_passes_stop_it_sooner():
    y = problem(photons=None)[1]
    assert solve(y, dtype=complex, tol=1e-2).passes < solve(y, dtype=complex).passes
    for most in (1, 30, 200):
        result = solve(y, max_passes=most)
        assert_refused(result, "max_passes")
        assert result.passes <= most


def test_a_batch_with_a_callback_and_a_pickled_operator():
    objects, patterns = zip(problem(), problem("crystal"), strict=True)
    A, seen = pickle.loads(pickle.dumps(us.CodedDiffraction.plain((48, 48)))), []
    assert A.symmetries == ("phase", "twin", "place")
    y = np.array([*patterns, np.zeros((48, 48))])[:, np.newaxis]
    result = us.reconstruct(A, y, callback=seen.append)
    assert result.converged.tolist() == [True, True, False]
    assert result.agreement.shape == (3, RINGS)
    for item, x in enumerate(objects):
        np.testing.assert_array_equal(result.x[item], solve(patterns[item]).x)
        last = [it for it in seen if it.item == (item,)][-1]
        assert last.passes == result.passes[item]
        assert np.linalg.norm(last.x) == pytest.approx(np.linalg.norm(result.x[item]), 0.05)
        assert us.squared_overlap(registered(last.x, x), x) > 0.9


def test_a_named_method_takes_the_general_search():
    result = solve(problem()[1], method="projections", max_passes=20)
    assert result.agreement is None


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda y: us.CodedDiffraction.plain(64), "two or three axes"),
        (lambda y: us.CodedDiffraction.plain((1, 64)), "two or three axes"),
        (lambda y: solve(y, background="auto"), "give known values"),
        (lambda y: solve(y, prior=us.priors.Support(np.ones((3, 3)))), r"shape \(48, 48\)"),
        (
            lambda y: us.reconstruct(us.CodedDiffraction.random(y.shape, 1), y, prior="compact"),
            "one pattern with no mask",
        ),
    ],
)
def test_what_is_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call(problem()[1])


@pytest.mark.parametrize("seed", range(8))
def test_a_late_round_does_not_vouch_for_one_of_several_solutions(seed):
    """The motif may be turned about, so only a first round that agrees by luck can mislead."""
    x = np.zeros((64, 64))
    for row, column in (22, 22), (24, 36), (37, 29):
        x[row : row + 5, column] = x[row + 4, column : column + 3] = 1
    result = solve(pattern(x, 1e7, np.random.default_rng(0)), seed=seed)
    assert not result.converged or result.passes < 2000


@pytest.mark.parametrize("unit", [1e90, 1e-100])
def test_units_that_single_precision_cannot_hold(unit):
    assert_refused(solve(unit * problem()[1].astype(float)), "Rescale y")


def test_a_smooth_object_that_fills_its_frame_is_refused_or_covered():
    """It lies near a constant, and so do all the starts that fill the frame."""
    A, believed = us.CodedDiffraction(np.ones((1, 16, 20)), pattern_shape=(32, 40)), 0
    for seed in range(40):
        noise = np.random.default_rng(seed).standard_normal((2, 16, 20))
        modulus, phase = scipy.ndimage.gaussian_filter(noise, (0, 2, 2))
        x = np.exp(2 * modulus + 2j * phase)
        result = us.reconstruct(A, us.measure(A, x))
        error = min(us.relative_error(result.x, form) for form in (x, np.flip(x).conj()))
        assert error < 2 * result.error_estimate + 1e-3, seed
        believed += result.converged
    assert believed >= 20
