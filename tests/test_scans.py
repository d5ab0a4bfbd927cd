"""From the frames of a scan to an image, an instrument and a verdict."""

from functools import cache

import numpy as np
import pytest

import scans
import unsquare as us
from problems import READERS, needs_samples

pytestmark = pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")

GUESS = scans.beam(32, defocus=1, coma=0).astype(np.complex64)
SPACE = us.FreeSpace(60, wavelength=0.2, pixel=1)
POSITIONS, Y, X, PROBE = scans.scan()


def solve(y=Y, positions=POSITIONS, probe=GUESS, **options):
    return us.reconstruct(us.Ptychography(probe, positions, centered=False), y, **options)


usual = cache(solve)


def assert_right(result, truth, most):
    assert result.converged, result.message
    assert result.error_estimate / 3 < (error := scans.error(result, truth)) < most
    assert error < 2 * result.error_estimate


def assert_refused(result, *words):
    assert not result.converged
    assert result.error_estimate >= 1
    assert all(text in result.message for text in words), result.message


@pytest.mark.parametrize(("photons", "most"), [(1e3, 0.15), (1e5, 0.03), (1e7, 0.006)])
def test_a_wrong_defocus_at_any_dose(photons, most):
    positions, y, x, _ = scans.scan(photons, seed=1)
    assert_right(solve(y, positions), x, most)


def test_the_result_needs_no_clean_up_and_explains_the_frames():
    result = usual()
    x = result.x[result.field_of_view]
    assert np.abs(x).mean() == pytest.approx(1, abs=1e-3)
    plane = np.c_[np.ones(len(x)), np.argwhere(result.field_of_view)]
    slopes = np.linalg.lstsq(plane * abs(x[:, None]) ** 0.5, np.sin(np.angle(x)) * abs(x) ** 0.5)[0]
    assert np.abs(slopes[1:]).max() < 1e-4
    misfit = np.linalg.norm(us.measure(result.operator, result.x) ** 0.5 - Y**0.5) / Y.sum() ** 0.5
    assert misfit == pytest.approx(result.residual, rel=1e-3)
    assert (result.exposure, result.background, result.operator.probe.ndim) == (None, None, 2)
    np.testing.assert_allclose(result.operator.positions, POSITIONS, atol=1e-9)
    assert "origin" in result.message


def test_the_refined_instrument_serves_the_next_sample():
    x = scans.specimen(X.shape, np.random.default_rng(5))
    y = np.abs(scans.fields(PROBE[None], POSITIONS, x)[:, 0]) ** 2
    y = np.random.default_rng(0).poisson(y * 1e5 / y[0].sum())
    result = us.reconstruct(usual().operator, y, refine=())
    assert result.operator is usual().operator
    assert_right(result, x, 0.05)


@pytest.mark.parametrize("seed", range(3))
def test_exact_data_and_a_known_probe_give_x_itself(seed):
    positions, y, x, probe = scans.scan(None, seed=seed)
    result = solve(y, positions, probe)
    assert result.converged
    assert us.relative_error(result.x[result.field_of_view], x[result.field_of_view]) < 1e-4


def test_the_prior_and_the_poisson_loss_beat_the_amplitude_loss():
    positions, y, x, probe = scans.scan(3e3)
    plain, auto = (solve(y, positions, probe, method=method) for method in ("lbfgs", "auto"))
    assert scans.error(auto, x) < 0.8 * scans.error(plain, x)


def test_positions_that_are_a_pixel_off():
    positions, y, x, _ = scans.scan(jitter=1, seed=2)
    assert_right(result := solve(y, positions), x, 0.04)
    assert 0.8 < np.std(result.operator.positions - positions) < 1.2


def test_a_second_mode():
    positions, y, x, _ = scans.scan(second=0.15, seed=3)
    assert_right(result := solve(y, positions), x, 0.04)
    assert result.operator.probe.ndim == 3
    assert result.residual < (0.25 * y.size / y.sum()) ** 0.5  # That of the photons alone.
    assert scans.error(result, x) < 0.7 * scans.error(solve(y, positions, refine="probe"), x)


def test_exposures_and_a_background_are_learned_or_held():
    positions, y, x, _ = scans.scan(None, seed=4)
    rng = np.random.default_rng(0)
    exposure = rng.uniform(0.7, 1.3, len(y))
    y = rng.poisson(y * exposure[:, None, None] * 1e5 / y[0].sum() + 3)
    assert_right(result := solve(y, positions), x, 0.06)
    assert result.background == pytest.approx(3, rel=0.15)
    # A steady trend in them is the same as one in the object.
    plane, ratios = np.c_[np.ones(len(y)), positions], np.log(result.exposure / exposure)
    assert np.std(ratios - plane @ np.linalg.lstsq(plane, ratios)[0]) < 0.03
    assert_right(held := solve(y, positions, exposure=exposure, background=3), x, 0.06)
    assert (held.exposure, held.background) == (None, None)


def under_a_gaussian(phase, photons=1e6):
    """With this probe a quadratic factor in x trades with the exposures and the positions."""
    at = np.arange(32) - 16
    probe = np.exp(np.add.outer(at**2, at**2) * (0.047j - 0.024))
    rows, columns = np.indices(X.shape) - len(X) / 2
    x = np.exp(0.3j * np.angle(X) + 1j * phase(rows, columns))
    y = np.abs(scans.fields(probe[None], POSITIONS, x)[:, 0]) ** 2
    return np.random.default_rng(0).poisson(y * photons / y[0].sum()), probe, x


@pytest.mark.parametrize("guessed", [False, True])
@pytest.mark.parametrize("curvature", [0.001, 0.002])
def test_a_slow_phase_is_not_taken_for_exposures(curvature, guessed):
    y, probe, x = under_a_gaussian(lambda r, c: curvature * (r**2 + c**2))
    assert_right(solve(y, probe=us.guess_probe(y, POSITIONS) if guessed else probe), x, 0.04)


def test_a_strong_lens_is_right_or_refused():
    y, _, x = under_a_gaussian(lambda r, c: 0.005 * (r**2 + c**2))
    result = solve(y, probe=us.guess_probe(y, POSITIONS))
    assert not result.converged or scans.error(result, x) < 2 * result.error_estimate < 0.5


def test_a_faint_lattice_stays_in_x():
    y, probe, x = under_a_gaussian(lambda r, c: (np.cos(1.26 * r) + np.cos(1.26 * c)) / 2, 1.5e3)
    assert_right(solve(y, probe=probe), x, 1.5 * scans.error(solve(y, probe=probe, refine=()), x))


def test_a_beam_that_fades():
    exposure = np.interp(np.hypot(*(POSITIONS - 21).T), [0, 30], [1, 0.6])
    positions, y, x, _ = scans.scan(1e6)
    y = np.random.default_rng(0).binomial(y, exposure[:, None, None])
    assert (result := solve(y, positions)).converged
    assert scans.error(result, x) < 0.02


def test_read_noise():
    y = Y + np.random.default_rng(0).normal(0, 4, Y.shape)
    assert_right(solve(y), X, 0.06)


def test_a_regular_grid():
    positions, y, x, _ = scans.scan(1e7, step=5, rough=0)
    assert_right(result := solve(y, positions), x, 0.03)
    assert "regular grid" in result.message


@pytest.mark.parametrize("centered", [False, True])
def test_no_probe_and_a_beamstop(centered):
    valid = np.ones((32, 32), bool)
    valid[0, 0] = valid[5, 7] = False
    y, valid = (
        np.fft.fftshift(a, (-2, -1)) if centered else a for a in (np.where(valid, Y, 0), valid)
    )
    probe = us.guess_probe(y, POSITIONS, valid=valid, centered=centered)
    result = us.reconstruct(us.Ptychography(probe, POSITIONS, centered=centered), y, valid=valid)
    assert_right(result, X, 0.04)


def test_the_near_field_with_no_probe():
    positions, y, x, _ = scans.scan(1e6, near=True, count=8, jitter=0.5)
    probe = us.guess_probe(y, positions, propagation=SPACE)
    A = us.Ptychography(probe, positions, propagation=SPACE)
    assert_right(us.reconstruct(A, y), x, 0.04)
    assert_refused(us.reconstruct(A.replace(positions=-positions), y), "positions * [-1, -1]")


def microscope(defocus):
    rng, at = np.random.default_rng(0), np.arange(24) - 12
    steps = 4 * (np.indices((7, 7)).reshape(2, -1).T - 3) + rng.integers(-1, 2, (49, 2))
    squares, f = np.add.outer(at**2, at**2), np.fft.fftfreq(72, 1 / 72)
    x = np.fft.ifft2(
        np.fft.fft2(scans.specimen((72, 72), rng)) * (np.add.outer(f**2, f**2) < 17**2)
    )
    y = scans.microscope(x, (squares < 6.5**2) * np.exp(1j * defocus * squares / 42), steps)
    lengths = {"wavelength": 0.5, "pixel": 2, "na": 6.5 / 96, "upsampling": 3}
    return us.FourierPtychography((24, 24), steps / 96, **lengths), rng.poisson(1e4 * y), x


def test_fourier_ptychography_finds_its_pupil():
    A, y, x = microscope(defocus=1.5)
    assert_right(result := us.reconstruct(A, y), x, 0.05)
    pupil = result.operator.pupil
    assert np.angle(pupil[12, 17] * pupil[12, 7] / pupil[12, 12] ** 2) == pytest.approx(
        1.79, abs=0.2
    )
    assert result.field_of_view is None
    assert_refused(us.reconstruct(A.replace(sines=A.sines * [1, -1]), y), "sines * [1, -1]")


@pytest.mark.parametrize(
    ("wrong", "remedy"),
    [
        (lambda p: p[:, ::-1], "(positions[:, ::-1])"),
        (lambda p: p * [-1, 1], "(positions * [-1, 1])"),
        (lambda p: p * [1, -1], "(positions * [1, -1])"),
        (lambda p: -p, "(positions * [-1, -1])"),
        (lambda p: (p * [1, -1])[:, ::-1], "(positions[:, ::-1] * [1, -1])"),
    ],
)
def test_the_orientation_that_fits_is_named(wrong, remedy):
    assert_refused(solve(positions=wrong(POSITIONS)), "orientation", remedy)


def test_it_is_named_for_a_probe_that_was_guessed_under_the_wrong_one():
    swapped = POSITIONS[:, ::-1]
    assert_refused(solve(Y, swapped, us.guess_probe(Y, swapped)), "positions[:, ::-1])")


def test_scans_that_cannot_be_solved_say_why():
    shuffled = np.random.default_rng(0).permutation(POSITIONS)
    assert_refused(solve(positions=shuffled), "positions do not belong")
    positions, y, *_ = scans.scan(step=17, count=6)
    assert_refused(solve(y, positions), "overlap too little")
    centred = np.fft.fftshift(Y, (1, 2))
    assert_refused(us.reconstruct(us.Ptychography(GUESS, POSITIONS), centred), "centered=True")
    assert_refused(solve(centred), "centered=True")
    assert_refused(us.reconstruct(us.Ptychography(GUESS, POSITIONS, centered=True), Y), "=False")
    assert_refused(solve(positions=POSITIONS / 30))
    assert_refused(solve(Y[:3], POSITIONS[:3]), "too few")
    assert_refused(solve(np.random.default_rng(0).poisson(5, Y.shape)))


def test_a_window_that_strays_off_x_is_brought_back():
    A = us.Ptychography(GUESS, POSITIONS)
    assert A.refined(A.modes, A.places - 40).positions.min() == -15.75


def test_a_scan_in_two_parts():
    positions = np.r_[POSITIONS, POSITIONS + np.array([0, 100])]
    assert_refused(solve(np.r_[Y, Y], positions), "2 parts")


@pytest.mark.parametrize("most", [1, 5, 30, 70])
def test_too_few_passes(most):
    assert_refused(result := solve(max_passes=most), "max_passes")
    assert result.passes <= most


def test_blank_frames_and_gaps_are_left_out():
    y = Y.astype(np.int32)
    y[[20, 21, 22]], y[57] = 0, np.random.default_rng(0).poisson(0.05, (32, 32))
    y[:, 9], y[3, 4, 5] = -1, 2**31 - 1
    assert_right(result := solve(y), X, 0.04)
    assert "4 blank frames were left out: 20, 21, 22, 57" in result.message


def test_the_resolution_follows_the_dose():
    positions, y, *_ = scans.scan(300)
    faint, bright = solve(y, positions), usual()
    assert 1 <= bright.resolution < 1.5 < faint.resolution < 12
    assert bright.agreement[1:8].min() > 0.95


def test_a_series_agrees_with_its_scans_alone():
    seen = []
    series = solve(np.array([Y, 0 * Y]), callback=seen.append)
    assert series.converged.tolist() == [True, False]
    np.testing.assert_array_equal(series.x[0], usual().x)
    np.testing.assert_array_equal(series.operator[0].probe, usual().operator.probe)
    assert seen[-1].x.shape == X.shape


def test_a_start_is_used():
    known = {"probe": PROBE, "refine": (), "max_passes": 3}
    assert solve(x0=X, **known).residual < 0.8 * solve(**known).residual


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"refine": ("pupil",)}, "among"),
        ({"refine": "probe", "real": True}, "refine must be"),
        ({"y": Y[:, :5]}, "shape"),
        ({"positions": POSITIONS * 1e-8}, "pixels"),
        ({"y": 0 * Y}, "no light"),
        ({"probe": np.array([GUESS, GUESS]), "method": "gvamp"}, "one mode"),
    ],
)
def test_mistakes(options, cause):
    with pytest.raises(ValueError, match=cause):
        solve(**options)


@needs_samples
def test_a_measured_star():
    data = np.load(READERS.parent / "scans/farfield-star.npz")
    y, positions = data["intensities"], data["positions"]
    middle = np.argsort(np.hypot(*(positions - positions.mean(axis=0)).T))[:80]
    y, positions, valid = y[middle], positions[middle], data["valid"]
    result = solve(y, positions, us.guess_probe(y, positions, valid=valid), valid=valid)
    assert result.converged
    assert result.residual < 0.0945


def test_a_prior_that_is_asked_for_is_used_beside_the_refining():
    positions, y, x, _ = scans.scan(1e4, second=0.1)
    flat, mixture = (solve(y, positions, prior=name) for name in ("flat", "mixture"))
    assert "Refined the probe" in mixture.message
    assert scans.error(mixture, x) < 0.8 * scans.error(flat, x)
    inside = np.ones(x.shape, bool)
    inside[30:45] = False
    wrong = solve(y, positions, prior=us.priors.Support(inside))
    assert not wrong.x[~inside].any()
    assert_refused(wrong, "contradict the prior")


def test_a_bright_scan_under_a_rough_probe_is_finished():
    positions, y, x, _ = scans.scan(1e7, seed=1, side=64, count=14, step=9, rough=3)
    assert_right(solve(y, positions, scans.beam(64, 1.05, 0).astype(np.complex64)), x, 0.008)
