"""What real cameras and stages get wrong is learned by default, and only when it is there."""

import pickle
import re

import h5py
import numpy as np
import pytest
from scipy.ndimage import affine_transform, gaussian_filter

import benches
import scans
import unsquare as us
from benches import DISTANCES, counted, error, fields, middle, sample, space
from test_scans import assert_right, solve
from unsquare.data.gaps import clipping_level
from unsquare.solvers.verdict.rings import RINGS, ring_correlation, ring_numbers

pytestmark = pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")

SHAPE = 64, 80
X = sample(SHAPE)
MASKS = np.exp(1j * benches.shown(SHAPE, 6, 2)).astype(np.complex64)
NEAR = DISTANCES / 4
HOLOGRAMS = us.NearField(SHAPE, space(NEAR))
BENCH = us.NearField(SHAPE, space(1e-3), masks=MASKS)
FRINGES, SPECKLE = np.abs(fields(X, NEAR)) ** 2, np.abs(fields(X, 1e-3, MASKS)) ** 2


def number(result, pattern):
    found = re.search(pattern.replace("#", r"([-+.\d]+)"), result.message)
    assert found, result.message
    return float(found[1])


def recovered(A, light, most, x=X, photons=1e4):
    """``light`` is in the units of |Ax|²."""
    y = np.random.default_rng(0).poisson(photons * light)
    result = us.reconstruct(A, y)
    assert result.converged, result.message
    assert error(result, x * photons**0.5) < min(most, 2 * result.error_estimate)
    return result


def blurred(light, width):
    return gaussian_filter(light, (0, width, width), mode="wrap")


def glow(shape):
    rows, columns = np.ogrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
    return np.exp(-3 * ((rows - 0.3) ** 2 + (columns + 0.2) ** 2))


@pytest.mark.parametrize(("A", "light"), [(HOLOGRAMS, FRINGES), (BENCH, SPECKLE)])
def test_a_perfect_camera_is_left_alone(A, light):
    result = recovered(A, light, 0.02)
    assert "Refined" not in result.message
    assert result.operator is A


def test_a_blur_behind_masks():
    result = recovered(BENCH, blurred(SPECKLE, 0.6), 0.02)
    assert number(result, r"blur of the frames \(# pixels") == pytest.approx(0.6, abs=0.03)
    predicted = us.measure(pickle.loads(pickle.dumps(result.operator)), result.x)
    np.testing.assert_allclose(predicted, 1e4 * blurred(SPECKLE, 0.6), rtol=0.05, atol=150)
    y, x = counted(blurred(np.abs(fields(X.conj(), 1e-3, MASKS)) ** 2, 0.6), X.conj())
    assert error(us.reconstruct(result.operator, y, refine=()), x) < 0.02
    y, x = counted(SPECKLE, X)
    assert error(us.reconstruct(result.operator, y), x) < 0.01
    faint = us.measure(result.operator, 1e-10 * result.x)
    np.testing.assert_allclose(1e20 * faint, predicted, rtol=1e-3, atol=1)


def test_a_stack_keeps_the_blur(tmp_path):
    np.save(
        tmp_path / "y.npy", [counted(light, X)[0] for light in (SPECKLE, blurred(SPECKLE, 0.6))]
    )
    us.reconstruct_files(tmp_path / "y.npy", tmp_path / "x.h5", operator=BENCH)
    with h5py.File(tmp_path / "x.h5") as file:
        none, shares = file["blur"]
    assert np.isnan(none).all()
    assert 2 * shares @ [1, 4, 9] == pytest.approx(0.36, rel=0.1)


@pytest.mark.parametrize(("A", "light"), [(HOLOGRAMS, FRINGES), (BENCH, SPECKLE)])
def test_a_response_that_is_not_linear(A, light):
    result = recovered(A, light / (1 + 0.2 * light / light.max()), 0.02)
    assert number(result, r"response \(#% low") == pytest.approx(100 / 6, abs=4)


def test_an_offset_under_holograms():
    result = recovered(HOLOGRAMS, FRINGES + 0.08, 0.02)
    assert result.background == pytest.approx(800, rel=0.15)


@pytest.mark.parametrize(
    ("stray", "words"),
    [
        (0.15 * glow(SHAPE), "a glow"),
        (0.03 * np.random.default_rng(1).exponential(size=SHAPE), "a background for each pixel"),
    ],
    ids=["glow", "pixels"],
)
def test_stray_light_behind_masks(stray, words):
    result = recovered(BENCH, SPECKLE + stray, 0.012)
    assert words in result.message
    assert result.background == pytest.approx(1e4 * stray.mean(), rel=0.15)


def test_a_known_background_and_a_refusal_to_refine_hold_the_camera():
    y, _ = counted(blurred(SPECKLE, 0.4) + 0.15 * glow(SHAPE), X)
    assert "glow" not in us.reconstruct(BENCH, y, background=0).message
    assert "Refined" not in us.reconstruct(BENCH, y, refine=()).message
    only = us.reconstruct(BENCH, y, refine=("blur",)).message
    assert "blur" in only
    assert "glow" not in only


@pytest.mark.parametrize(("A", "light"), [(HOLOGRAMS, FRINGES), (BENCH, SPECKLE)])
def test_a_limit_that_nobody_stated(A, light):
    y, x = counted(light, X)
    dark = np.random.default_rng(1).integers(90, 110, SHAPE)
    y = np.minimum(y + dark, int(np.quantile(y, 0.98)))
    result = us.reconstruct(A, y, background=dark)
    assert f"{np.count_nonzero(y == y.max())} measurements are saturated" in result.message
    assert error(result, x) < min(0.02, 2 * result.error_estimate)


def test_what_is_not_a_limit():
    rng = np.random.default_rng(0)
    counts = rng.poisson(300 * rng.exponential(size=20_000))
    stuck = np.r_[counts, [60_000] * 40]
    for y in counts, stuck, rng.poisson(20, 10**6), np.full(99, 255), np.minimum(counts / 7, 99):
        assert clipping_level(y) == np.inf
    assert clipping_level(np.minimum(counts, 1023)) == 1023


def test_dead_pixels_under_holograms():
    is_dead = np.random.default_rng(1).random(SHAPE) < 0.01
    result = recovered(HOLOGRAMS, FRINGES * ~is_dead, 0.02)
    assert number(result, "# measurements were left out as hot") == 4 * is_dead.sum()


@pytest.mark.parametrize(("zoom", "degrees"), [(0.01, 0), (0, 0.8)])
def test_holograms_that_grow_or_turn(zoom, degrees):
    waves, centre = fields(X, NEAR), np.divide(SHAPE, 2)
    for wave, share in zip(waves, np.linspace(0, 1, 4), strict=True):
        cosine, sine = np.cos(angle := np.radians(degrees) * share), np.sin(angle)
        turn = np.array([[cosine, sine], [-sine, cosine]]) / (1 + zoom * share)
        wave[:] = affine_transform(wave, turn, centre - turn @ centre, order=5, mode="grid-wrap")
    result = recovered(HOLOGRAMS, np.abs(waves) ** 2, 0.03)
    assert number(result, "size \\(by up to #%") == pytest.approx(100 * zoom, abs=0.15)
    assert number(result, "turn \\(# degrees") == pytest.approx(degrees, abs=0.15)
    y, x = counted(np.abs(waves) ** 2, X, seed=1)
    assert error(us.reconstruct(result.operator, y, refine=()), x) < 0.03


WIDE = sample((256, 256))
CUT = middle(np.abs(fields(WIDE, NEAR)) ** 2, SHAPE)


def test_a_sample_that_runs_past_the_camera():
    result = recovered(HOLOGRAMS, CUT, 0.06, middle(WIDE, SHAPE))
    assert "used a grid of" in result.message
    assert result.x.shape == result.operator.signal_shape == SHAPE
    assert result.field_of_view is None


@pytest.mark.parametrize("max_passes", [90, 130, 170, 4000])
def test_a_wider_grid_never_shows_outside(max_passes):
    shapes, support = set(), us.priors.Support(np.ones(SHAPE, bool))
    result = us.reconstruct(
        HOLOGRAMS,
        counted(CUT, WIDE)[0],
        prior=support,
        max_passes=max_passes,
        callback=lambda iterate: shapes.add(iterate.x.shape),
    )
    assert shapes == {result.x.shape} == {SHAPE}
    assert result.passes <= max_passes


@pytest.mark.parametrize("offset", [-1.5e-4, 0, 2e-4])
def test_the_plane_of_the_sample(offset):
    rows, columns = np.indices((96, 96))
    spots = (40, 35, 9), (60, 62, 7), (32, 64, 5)
    depth = sum(np.maximum(1 - np.hypot(rows - a, columns - b) ** 2 / r**2, 0) for a, b, r in spots)
    x, distances = np.exp((1j - 0.15) * np.sqrt(depth)), DISTANCES / 2
    A = us.NearField(x.shape, space(distances + offset))
    result = recovered(A, np.abs(fields(x, distances)) ** 2, 0.01, x)
    assert ("sharper in another plane" in result.message) == bool(offset)
    np.testing.assert_allclose(result.operator.distances, distances, atol=2e-5)
    held = us.reconstruct(A, us.measure(result.operator, result.x), refine=("exposure",))
    assert held.operator is A


ROWS, COLUMNS = np.indices((64, 64))
BUMP = np.exp(-((ROWS - 32) ** 2 + (COLUMNS - 32) ** 2) / 32)
LATTICE = np.cos(np.pi * ROWS / 4) + np.cos(np.pi * COLUMNS / 4)


@pytest.mark.parametrize("absorption", [0, 0.15])
@pytest.mark.parametrize("phase", [3 * BUMP, LATTICE, LATTICE[:, :1] + 0 * ROWS], ids=range(3))
def test_the_focus_of_a_lens_is_not_taken_for_its_plane(phase, absorption):
    x, distances = np.exp((1j - absorption) * phase), 2 * DISTANCES
    result = recovered(
        us.NearField(x.shape, space(distances)), np.abs(fields(x, distances)) ** 2, 0.02, x
    )
    assert "sharper" not in result.message


def scanned(true_of=lambda places: places, slide=0):
    """The stated positions, the expected photons and x. The beam slides by so many pixels."""
    positions, _, _, probe = scans.scan(None)
    x = scans.specimen((100, 100), np.random.default_rng(1))
    light = []
    for place, time in zip(true_of(positions) + 10, np.linspace(-0.5, 0.5, 100), strict=True):
        ramp = np.exp(2j * np.pi * slide * time * np.arange(100) / 32)
        light.append(np.abs(scans.fields(probe[None], [place], x * ramp)[0, 0]) ** 2)
    rows, columns = us.Ptychography(probe, positions).signal_shape
    return positions, np.array(light) * 5e5 / np.sum(light[0]), x[10:, 10:][:rows, :columns]


def solved_scan(positions, light, x, most=0.025):
    result = solve(np.random.default_rng(0).poisson(light), positions)
    assert_right(result, x, most)
    return result


def test_a_scan_that_is_turned_and_too_large():
    def true_of(places):
        turned = ((places - places.mean(axis=0)) @ [1, 1j]) * 0.96 * np.exp(0.05j)
        return np.c_[turned.real, turned.imag] + places.mean(axis=0)

    result = solved_scan(*scanned(true_of), 0.03)
    assert number(result, "turned by # degrees") == pytest.approx(np.degrees(0.05), abs=0.3)
    assert number(result, "scaled by #%") == pytest.approx(-4, abs=1)


def test_a_beam_whose_direction_drifts():
    result = solved_scan(*scanned(slide=0.6))
    assert number(result, r"direction \(# pixels") == pytest.approx(0.6, abs=0.05)


@pytest.mark.parametrize("has_free_modes", [True, False])
def test_a_fly_scan(has_free_modes, monkeypatch):
    """Free modes can describe a travel too, and take its place where they fit better."""
    if not has_free_modes:
        monkeypatch.setattr("unsquare.unknowns.modes.Modes.proposal", lambda *_: None)
    steps = np.linspace(-1.3, 1.3, 9)
    positions, _, x = scanned()
    light = np.mean([scanned(lambda at, s=s: at + np.array([0, s]))[1] for s in steps], axis=0)
    held = solve(np.random.default_rng(0).poisson(light), positions, refine=("probe",))
    result = solved_scan(positions, light, x, 0.8 * scans.error(held, x))
    if not has_free_modes:
        assert number(result, r"frame \(# points") == pytest.approx(12**0.5 * steps.std(), rel=0.1)
    assert len(result.operator.probe) == 3


def test_a_scan_through_a_camera_that_blurs():
    positions, light, x = scanned()
    result = solved_scan(positions, blurred(light, 0.7), x)
    assert number(result, r"blur of the frames \(# pixels") == pytest.approx(0.7, abs=0.1)
    misfit = us.measure(result.operator, result.x) ** 0.5 - blurred(light, 0.7) ** 0.5
    assert np.linalg.norm(misfit) < 0.02 * light.sum() ** 0.5


def test_the_probe_of_a_result_file_brings_its_blur(tmp_path):
    positions, light, _ = scanned()
    y = np.random.default_rng(0).poisson(blurred(light, 0.7))
    np.savez(frames := tmp_path / "y.npz", patterns=y, positions=positions, centered=False)
    first, second = tmp_path / "first.h5", tmp_path / "second.h5"
    us.reconstruct_files(
        f"{frames}:patterns", first, probe=scans.beam(32), refine=("probe", "blur")
    )
    assert us.reconstruct_files(
        f"{frames}:patterns", second, probe=first, refine=()
    ).converged.all()


def test_counts_over_a_flat_field_keep_their_noise():
    positions, light, _ = scanned()
    rng = np.random.default_rng(0)
    y = rng.poisson(light)
    plain, flattened = (solve(y / f, positions) for f in (1, 1 + 0.003 * rng.normal(size=(32, 32))))
    assert flattened.error_estimate == pytest.approx(plain.error_estimate, rel=0.3)
    assert "no noise" not in flattened.message


def test_a_support_on_a_scan_whose_rehearsal_takes_a_part():
    positions, y, x, _ = scans.scan(side=64, count=12, step=6)
    probe, support = scans.beam(64), us.priors.Support(np.ones(x.shape, bool))
    assert solve(y, positions, probe, prior=support).converged


def test_frames_with_too_few_valid_pixels():
    positions, light, _ = scanned()
    valid = np.hypot(*np.ix_(*[np.fft.fftfreq(32, 1 / 32)] * 2)) < 3.5
    result = solve(np.random.default_rng(0).poisson(light), positions, valid=valid)
    assert result.reason == "too_few_measurements"


def test_the_resolution_of_a_crystal_is_beyond_its_empty_rings():
    shape, rng = (1, 128, 128), np.random.default_rng(0)
    spots = 10 * np.isin(ring_numbers(shape[1:]), (0, 9, 15, 19)).reshape(shape)
    halves = [spots + rng.normal(size=shape) + 1j * rng.normal(size=shape) for _ in range(2)]
    assert ring_correlation(*halves, 1)[1] == RINGS / 20


@pytest.mark.parametrize("phase", [0.3, 1.5])
def test_the_contrast_error_is_over_the_samples_own_contrast(phase):
    x = sample(SHAPE, phase, 0)
    result = recovered(BENCH, np.abs(fields(x, 1e-3, MASKS)) ** 2, 0.02, x)
    contrast = np.linalg.norm(x - x.mean()) / np.linalg.norm(x)
    assert result.contrast_error == pytest.approx(result.error_estimate / contrast, rel=0.05)


def test_a_sample_that_the_noise_hides_is_no_better_than_a_blank():
    x = sample(SHAPE, 0.01, 0)
    result = us.reconstruct(BENCH, counted(np.abs(fields(x, 1e-3, MASKS)) ** 2, x, 30)[0])
    assert result.reason == "no_better_than_blank"
