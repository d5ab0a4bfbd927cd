"""The windowed pass, against NumPy and finite differences."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scans
import unsquare as us
from reference import distance, gaussian
from unsquare.backends import cpu
from unsquare.data.frames import Frames
from unsquare.operators.windows import Overlaps
from unsquare.optics.sweeps import swept
from unsquare.solvers.budget import ItemBudget
from unsquare.solvers.fit.descent import Objective
from unsquare.solvers.fit.experiment import experiment_for
from unsquare.solvers.fit.held_out import Misfit

SPACE = us.FreeSpace(30, wavelength=0.5, pixel=1)
SHAPES = [(64, 64), (20, 27), (8, 8), (100, 100), (3, 50), (1, 1), (24, 128)]


def random_scan(shape, modes=2, dtype=complex, count=7, **options):
    positions = np.random.default_rng(0).uniform(-30, -10, (count, 2))
    A = us.Ptychography(gaussian((modes, *shape), 1, dtype), positions, **options)
    return A, gaussian(A.signal_shape, 2, dtype)


def expected_fields(A, x):
    near = A.propagation is not None
    transfer = scans.fresnel(A.pattern_shape, 30, 0.5) if near else None
    z = scans.fields(A.probe.astype(complex), A.positions - A.positions.min(axis=0), x, transfer)
    return np.fft.fftshift(z, axes=(2, 3)) if A.centered else z


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("options", [{}, {"centered": True}, {"propagation": SPACE}])
@pytest.mark.parametrize(("dtype", "bound"), [(np.complex64, 1e-5), (np.complex128, 1e-12)])
def test_fields_intensities_and_adjoint(shape, options, dtype, bound):
    A, x = random_scan(shape, dtype=dtype, **options)
    z, other = A.forward(x), gaussian(A.field_shape, 3, dtype)
    assert z.dtype == dtype
    assert distance(z, expected := expected_fields(A, x)) < bound
    assert distance(us.measure(A, x), np.sum(np.abs(expected) ** 2, axis=1)) < bound
    gap = abs(np.vdot(other, z) - np.vdot(A.backward(other), x))
    assert gap < bound * np.linalg.norm(z) * np.linalg.norm(other)


@given(st.tuples(st.integers(1, 40), st.integers(1, 40)), st.integers(2, 3), st.booleans())
def test_any_shape(shape, modes, centered):
    A, x = random_scan(shape, modes, count=3, centered=centered)
    assert distance(A.forward(x), expected_fields(A, x)) < 1e-12


@pytest.mark.parametrize(("shape", "times"), [((16, 16), 4), ((15, 20), 3)])
def test_fourier_ptychography_follows_its_formula(shape, times):
    steps = np.random.default_rng(0).integers(-9, 10, (12, 2))
    pupil, lengths = gaussian(shape), {"wavelength": 0.5, "pixel": 2, "na": 0.05}
    sines = steps * 0.5 / 2 / np.array(shape)
    A = us.FourierPtychography(shape, sines, **lengths, pupil=pupil, upsampling=times)
    x, z = gaussian(A.signal_shape, 1), gaussian(A.measurement_shape, 2)
    assert distance(us.measure(A, x), scans.microscope(x, pupil, steps)) < 1e-12
    assert np.vdot(z, A.forward(x)) == pytest.approx(np.vdot(A.backward(z), x))
    clear = us.FourierPtychography(shape, [[0, 0], [0, 0.2]], **lengths)
    assert clear.upsampling == 2
    bright, dark = us.measure(clear, np.ones(clear.signal_shape))
    np.testing.assert_allclose(bright, 1, rtol=1e-5)
    assert dark.max() < 0.1


def scan_and_fit(A, y, threads=2, valid=None, dark=None, saturation=np.inf):
    frames, budget = Frames(y, valid, dark, saturation, A.real_dtype), ItemBudget.of(1, np.inf)
    scan = experiment_for(A).of(A, frames, None, budget, np.random.default_rng(0), threads)
    canvas = gaussian((fit := scan.stated())["object"].shape, 4, A.dtype)
    return scan, fit.with_values({"object": canvas, "exposure": np.linspace(0.8, 1.2, len(y))})


def fourier():
    sines = np.random.default_rng(0).uniform(-0.1, 0.1, (40, 2))
    A = us.FourierPtychography((16, 16), sines, wavelength=0.5, pixel=2, na=0.09)
    return A.replace(pupil=A.pupil.astype(complex)), gaussian(A.signal_shape)


@pytest.mark.parametrize(
    "make",
    [lambda: random_scan((64, 64)), lambda: random_scan((9, 21), propagation=SPACE), fourier],
    ids=["far", "near", "Fourier"],
)
@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("poisson", [False, True])
def test_every_gradient_is_the_slope_of_the_loss(make, exact, poisson, monkeypatch):
    (A, x), rng = make(), np.random.default_rng(0)
    y = us.measure(A, x)
    scan, fit = scan_and_fit(A, y, saturation=np.quantile(y, 0.9))
    monkeypatch.setattr(type(scan), "shifts_exactly", lambda *_: exact)
    monkeypatch.setattr(type(scan), "counts_photons", lambda *_: poisson)
    flaws = {"background": 0.1, "blur": np.array([0.1, 0.02, 0]), "nonlinearity": np.array([0.1])}
    fit = replace(fit, noise=0.1, smoothness=1).with_values(flaws)
    objective = Objective(scan, fit.freeing(*(unknown.name for unknown in scan.unknowns)))
    assert len(objective.charts) >= 5
    at = 0.01 * rng.standard_normal((1, objective.size))
    objective.gradient(at, gradient := np.empty_like(at), "")
    ends = np.cumsum([chart.size for chart in objective.charts])
    for first, stop in zip([0, *ends], ends, strict=False):
        step = np.zeros_like(at)
        step[0, first:stop] = 1e-5 * rng.standard_normal(stop - first)
        ahead, behind = (objective.gradient(at + s * step, 0 * at, "").item() for s in (1, -1))
        assert (ahead - behind) / 4 == pytest.approx(np.vdot(gradient, step), rel=1e-3)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "u4", "i4", "i8", "f4", "f8", ">u2", "f2"])
@pytest.mark.parametrize("each", [False, True])
@pytest.mark.parametrize("saturation", [np.inf, 80])
def test_the_loss_of_frames_as_they_are_stored(dtype, each, saturation, monkeypatch):
    (A, _), rng = random_scan((12, 10)), np.random.default_rng(0)
    y = rng.integers(5, 100, A.measurement_shape).astype(dtype)
    valid, dark = (np.broadcast_to(v, y.shape) for v in rng.random((2, 7 if each else 1, 12, 10)))
    y[2, 3, 4] = np.nan if y.dtype.kind == "f" else np.iinfo(y.dtype).max
    valid = valid > 0.2 if each else np.broadcast_to(valid[0] > 0.2, y.shape)
    scan, fit = scan_and_fit(A, y, valid=valid, dark=dark, saturation=saturation)
    known = valid & (y < 100)
    data = np.where(known, np.minimum(y, saturation) - dark, 0)
    z = scans.fields(fit["probe"], fit["positions"], fit["object"])
    model = fit["exposure"][:, None, None] * np.sum(np.abs(z) ** 2, axis=1) * data[known].mean()
    model = np.where(y >= saturation, np.minimum(model, data), model)
    expected = np.linalg.norm((model**0.5 - data**0.5)[known]) / data.sum() ** 0.5
    monkeypatch.setattr(type(scan), "shifts_exactly", lambda *_: True)
    assert scan.residual(Misfit(scan, fit)) == pytest.approx(expected, rel=1e-9)


@given(st.tuples(st.integers(1, 20), st.integers(1, 20)), st.integers(1, 9), st.integers(0, 99))
def test_sums_over_the_windows(shape, count, seed):
    rng = np.random.default_rng(seed)
    places, weights = rng.uniform(0, 11, (count, 2)), rng.random(count)
    canvas, window = rng.random(np.add(shape, 11)), rng.random(shape)
    cuts = [np.s_[a : a + shape[0], b : b + shape[1]] for a, b in np.round(places).astype(int)]
    overlaps, total = Overlaps(places, weights, shape, canvas.shape), np.zeros_like(canvas)
    for cut, weight in zip(cuts, weights, strict=True):
        total[cut] += weight * window
    windows = np.array([canvas[cut] for cut in cuts])
    np.testing.assert_allclose(overlaps.scatter(window), total)
    np.testing.assert_allclose(overlaps.gather(canvas), np.tensordot(weights, windows, 1))
    np.testing.assert_allclose(overlaps.weigh(canvas, window), np.tensordot(windows, window))


@given(st.tuples(st.integers(1, 80), st.integers(1, 40)), st.integers(0, 99))
def test_the_total_variation_and_its_gradient(shape, seed):
    def variation(x):
        steps = (np.diff(x, axis=axis, append=x.take([-1], axis)) for axis in (0, 1))
        return np.sum(np.sqrt(sum(np.abs(step) ** 2 for step in steps) + 0.3**2) - 0.3)

    x, step = gaussian((2, *shape), seed)
    found = cpu.variation(x, 0.3, 2, gradient := np.zeros_like(x), 2)
    assert found == pytest.approx(variation(x))
    slope = (variation(x + 1e-6 * step) - variation(x - 1e-6 * step)) / 2e-6
    assert np.vdot(gradient, step).real == pytest.approx(slope, abs=1e-5)


def test_sums_repeat_and_threads_agree():
    A, x = random_scan((64, 64), dtype=np.complex64, count=40)

    def run(threads):
        scan, fit = scan_and_fit(A, us.measure(A, x), threads)
        fit = swept(scan, fit.freeing("probe"), 1)
        loss, slopes = scan.evaluator(fit)(fit, ["probe"])
        return np.concatenate([[loss], slopes["object"].ravel(), slopes["probe"].ravel()])

    for threads in (2, 3):
        np.testing.assert_array_equal(run(threads), run(threads))
    assert distance(run(3), run(1)) < 0.05  # A sweep's floor is the sum of each thread's.


def test_one_mode_is_a_linear_operator_with_a_spectral_estimate():
    positions = np.random.default_rng(0).integers(9, size=(60, 2))
    A = us.Ptychography(np.exp(6j * np.random.default_rng(1).random((16, 16))), positions)
    x = gaussian(A.signal_shape)
    np.testing.assert_allclose(A @ x.ravel(), A.forward(x).ravel())
    view = A.field_of_view
    assert us.squared_overlap(us.spectral(A, us.measure(A, x)).x[view], x[view]) > 0.3
    with pytest.raises(ValueError, match="one mode"):
        us.spectral(several := random_scan((8, 8))[0], np.ones(several.measurement_shape))


@pytest.mark.parametrize("make", [lambda: random_scan((8, 9), propagation=SPACE), fourier])
def test_pickling(make):
    A, x = make()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(A)).forward(x), A.forward(x))


def test_waves_past_the_horizon_fade_in_both_directions():
    ahead, back = us.FreeSpace([3, -3], wavelength=4, pixel=1).transfer((8, 8))
    np.testing.assert_allclose(back, ahead.conj())
    assert abs(ahead[4, 0]) == pytest.approx(np.exp(-2 * np.pi * 3 * (1 / 4 - 1 / 16) ** 0.5))


PROBE, PLACES = np.ones((4, 4)), np.zeros((5, 2))
LENGTHS = {"wavelength": 5e-7, "pixel": 2e-6, "na": 0.1}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: us.Ptychography(np.ones(4), PLACES), r"\(modes, h, w\)"),
        (lambda: us.Ptychography(0 * PROBE, PLACES), "all zero"),
        (lambda: us.Ptychography(PROBE * np.nan, PLACES), "probe must be finite"),
        (lambda: us.Ptychography(PROBE, PLACES.T), r"\(K, 2\)"),
        (lambda: us.Ptychography(PROBE, PLACES + np.inf), "positions must be finite"),
        (lambda: us.Ptychography(PROBE, [[0, 0], [1e9, 1e9]]), "memory"),
        (lambda: us.Ptychography(PROBE, [[0, 0], [50, 0]], shape=(9, 9)), "covers the windows"),
        (
            lambda: us.Ptychography(PROBE, PLACES, propagation=replace(SPACE, distance=[1, 2])),
            "one",
        ),
        (lambda: us.FreeSpace(1, wavelength=-1, pixel=1), "wavelength"),
        (lambda: us.FourierPtychography((32, 32), PLACES + 30, **LENGTHS), "sines"),
        (lambda: us.FourierPtychography((32, 32), PLACES, **LENGTHS | {"pixel": 2}), "one unit"),
        (lambda: us.FourierPtychography((32, 32), PLACES, **LENGTHS, pupil=PROBE), "pupil"),
    ],
)
def test_mistakes(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
