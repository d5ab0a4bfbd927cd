"""`reconstruct` on holograms and modulator benches, whose data NumPy makes."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import benches
import unsquare as us
from benches import DISTANCES, binned, counted, error, fields, middle, sample, shown, space
from reference import gaussian

SHAPE = (96, 104)
X, PHASES = sample(SHAPE), shown(SHAPE)
MASKS = np.exp(1j * PHASES).astype(np.complex64)
HOLOGRAMS = us.NearField(SHAPE, space(DISTANCES))
BENCH = us.NearField(SHAPE, space(6e-3), masks=MASKS)
CELL = Path(__file__).parents[2] / "shared/data/scans/inline-cell.npz"


def data(distances=DISTANCES, masks=1, shifts=(0, 0), x=X, photons=1e4):
    return counted(np.abs(fields(x, distances, masks, shifts)) ** 2, x, photons)


def quietly(A, y, **options):
    with warnings.catch_warnings(action="ignore", category=us.ConvergenceWarning):
        return us.reconstruct(A, y, **options)


def assert_found(result, x, most):
    assert result.converged, result.message
    assert error(result, x) <= most
    assert 0.5 < error(result, x) / result.error_estimate < 2


@pytest.fixture(scope="module")
def exact_model_error():
    y, x = data(6e-3, MASKS)
    result = us.reconstruct(BENCH, y)
    assert result.operator is BENCH
    assert_found(result, x, 0.005)
    return error(result, x)


def test_four_holograms_need_no_refining():
    y, x = data()
    result = us.reconstruct(HOLOGRAMS, y)
    assert_found(result, x, 0.012)
    assert result.operator is HOLOGRAMS
    assert result.exposure is result.background is result.field_of_view is None
    misfit = np.abs(fields(result.x, DISTANCES)) - np.sqrt(y)
    assert result.residual == pytest.approx(np.linalg.norm(misfit) / np.sqrt(y.sum()), rel=1e-3)


@pytest.mark.parametrize(("off", "scale"), [(0.02, 1), (0.05, 1), (-0.05, 4)])
def test_the_distances_of_holograms_are_found(off, scale):
    true = scale * DISTANCES * (1 + off * np.array([0, 1, -1, 1]))
    y, x = data(true)
    result = us.reconstruct(us.NearField(SHAPE, space(scale * DISTANCES)), y)
    assert_found(result, x, 0.012)
    np.testing.assert_allclose(result.operator.distances, true, rtol=2e-4)
    assert "Refined the distances" in result.message


@pytest.mark.parametrize("size", [0.4, 7])
def test_shifts_and_exposures_are_found(size):
    shifts, exposure = (
        size * np.array([[0, 0], [1, -0.4], [0.3, 1], [-1, 0.7]]),
        [0.8, 1.2, 0.7, 1.3],
    )
    y, x = counted(np.abs(fields(X, DISTANCES, 1, shifts)) ** 2 * np.c_[exposure][..., None], X)
    result = us.reconstruct(HOLOGRAMS, y)
    assert_found(result, x, 0.012)
    np.testing.assert_allclose(result.operator.shifts, shifts, atol=0.02)
    np.testing.assert_allclose(result.exposure, exposure, rtol=1e-3)
    told = us.reconstruct(result.operator, y, exposure=exposure, refine=())
    assert_found(told, x, 0.012)
    assert told.exposure is None


@pytest.mark.parametrize(
    "distances", [[-20e-6, 0, 20e-6], [0, 1e-6, 2e-6, 3e-6], 5e-3 + 1e-5 * np.arange(4), [0, 0, 0]]
)
@pytest.mark.parametrize("photons", [1e4, 1e7])
def test_planes_too_close_claim_no_phase(distances, photons):
    y, x = data(distances, photons=photons)
    result = quietly(us.NearField(SHAPE, space(distances)), y)
    if result.converged:
        assert error(result, x) < 2 * result.error_estimate
    else:
        assert "too close" in result.message


@pytest.mark.parametrize("off", [0.01, -0.05])
def test_a_benchs_distance_is_found(off, exact_model_error):
    y, x = data(6e-3 * (1 + off), MASKS)
    result = us.reconstruct(BENCH, y)
    assert_found(result, x, 1.5 * exact_model_error)
    assert result.operator.propagation.distance == pytest.approx(6e-3 * (1 + off), rel=1e-4)


@pytest.mark.parametrize("wrap", [0, -np.pi, 1.234])
def test_a_phase_gain_is_found_wherever_the_modulator_wraps(wrap, exact_model_error):
    true = np.exp(0.9j * (PHASES + wrap))
    y, x = data(6e-3, true)
    result = us.reconstruct(BENCH.replace(masks=np.exp(1j * (PHASES + wrap))), y)
    assert_found(result, x, 1.5 * exact_model_error)
    assert us.relative_error(result.operator.masks, true) < 2e-3
    # It then serves other samples.
    others = [data(6e-3, true, x=sample(SHAPE, names=(a, "moon"))) for a in ("camera", "coins")]
    stack = us.reconstruct(result.operator, [y for y, _ in others], refine=())
    assert stack.converged.all()
    assert (
        us.relative_error(stack.x, [x for _, x in others], ndim=2).max() < 1.5 * exact_model_error
    )


@pytest.mark.parametrize("kind", ["leaking mirrors", "unmodulated light", "grey"])
def test_other_responses_are_found(kind):
    on, grey = 1.0 * (np.pi < PHASES), PHASES / (2 * np.pi)
    stated, true = {
        "leaking mirrors": (on, on + 0.1j * (1 - on)),
        "unmodulated light": (MASKS, 0.85 * MASKS + 0.15),
        "grey": (grey, grey**2 * np.exp(0.3j * grey)),
    }[kind]
    y, x = data(6e-3, true)
    assert_found(us.reconstruct(BENCH.replace(masks=stated), y), x, 0.008)


def test_coded_diffraction_learns_its_response_on_request():
    phases = shown(SHAPE, 5, 1)
    y, x = counted(np.abs(np.fft.fft2(np.exp(0.85j * phases) * X, norm="ortho")) ** 2, X)
    A = us.CodedDiffraction(np.exp(1j * phases).astype(np.complex64), centered=False)
    assert error(held := quietly(A, y), x) > 0.05
    assert held.operator is A
    result = us.reconstruct(A, y, refine=("response",))
    assert_found(result, x, 0.006)
    assert us.relative_error(result.operator.masks, np.exp(0.85j * phases)) < 2e-3


def test_a_camera_that_bins_is_refined_as_well():
    def solve(distance, masks):
        y, x = counted(binned(np.abs(fields(X, distance, masks)) ** 2, 2), X)
        return us.reconstruct(BENCH.replace(binning=2, pattern_shape=None), y), x

    assert_found(*(exact := solve(6e-3, MASKS)), 0.025)
    assert_found(*solve(6.06e-3, np.exp(0.9j * PHASES)), 1.5 * error(*exact))


@pytest.mark.parametrize("seed", range(4))
def test_a_fill_factor_that_is_not_told_is_owned_up_to(seed):
    case = benches.problem("fill", True, seed)
    result = quietly(case.A, case.y)
    assert (
        not result.converged
        or 0.5 < error(result, case.x, any_factor=True) / result.error_estimate < 2
    )


def test_a_sample_that_does_not_repeat_needs_a_larger_grid():
    wide = sample((256, 256))
    y, x = counted(middle(np.abs(fields(wide, DISTANCES / 4)) ** 2, SHAPE), wide)
    with pytest.warns(us.ConvergenceWarning, match="enlarge the grid"):
        us.reconstruct(us.NearField(SHAPE, space(DISTANCES / 4)), y, refine=())
    result = us.reconstruct(us.NearField((144, 160), space(DISTANCES / 4), pattern_shape=SHAPE), y)
    assert result.field_of_view.sum() == y[0].size
    assert "enlarge" not in result.message
    assert_found(result, middle(x, (144, 160)), 0.04)


def test_a_deep_phase_leaves_no_vortices():
    y, x = data(x=sample(SHAPE, 7, 0.5, ("coffee", "camera")))
    assert_found(us.reconstruct(HOLOGRAMS, y), x, 0.012)


@pytest.mark.parametrize(("dtype", "most"), [(np.complex64, 5e-5), (np.complex128, 1e-10)])
@pytest.mark.parametrize("A", [HOLOGRAMS, BENCH])
def test_exact_data_give_x_to_the_tolerance(A, dtype, most):
    A = A.replace(dtype=dtype)
    result = us.reconstruct(A, us.measure(A, X))
    assert result.converged
    assert result.x.dtype == dtype
    assert error(result, X) < most


def test_the_prior_helps_and_one_that_is_asked_for_is_obeyed():
    y, x = data(photons=100)
    found = {name: us.reconstruct(HOLOGRAMS, y, prior=name) for name in ("flat", "mixture", "auto")}
    assert error(found["auto"], x) < 0.7 * error(found["flat"], x)
    assert error(found["mixture"], x) < 0.7 * error(found["flat"], x)
    inside = np.pad(np.ones((40, 44), bool), [(28, 28), (30, 30)])
    y, x = data(DISTANCES[:1], x=X * inside)
    result = quietly(us.NearField(SHAPE, space(DISTANCES[0])), y, prior=us.priors.Support(inside))
    assert not result.x[~inside].any()
    assert not result.converged or error(result, x) < 2 * result.error_estimate
    with pytest.warns(us.ConvergenceWarning, match="contradict the prior"):
        us.reconstruct(HOLOGRAMS, data()[0], prior=us.priors.Support(inside))


def test_a_real_sample_needs_half_the_patterns():
    y, x = data(6e-3, MASKS[:2], x=np.abs(X))
    result = us.reconstruct(BENCH.replace(masks=MASKS[:2], shifts=None), y, real=True)
    assert result.x.dtype == np.float32
    assert_found(result, x, 0.008)


def test_one_hologram_is_not_enough():
    with pytest.warns(us.ConvergenceWarning, match="Take more patterns"):
        us.reconstruct(us.NearField(SHAPE, space(3e-3)), data(3e-3)[0])


@pytest.mark.parametrize("spoil", ["order", "noise", "wavelength"])
@pytest.mark.parametrize("A", [HOLOGRAMS, BENCH])
def test_data_of_another_instrument_are_refused(A, spoil):
    masks, z = (1, DISTANCES) if A.masks is None else (MASKS, 6e-3)
    x = sample(SHAPE, 3, 0.7, ("camera", "astronaut"))
    y = data(np.multiply(z, 2 if spoil == "wavelength" else 1), masks, x=x)[0]
    if spoil == "order":
        y = np.roll(y, 2, axis=0)
    if spoil == "noise":
        y = np.random.default_rng(0).exponential(1e4, y.shape).round()
    with pytest.warns(us.ConvergenceWarning):
        us.reconstruct(A, y, max_passes=800)


def test_gaps_saturation_and_stray_light():
    y, x = data(6e-3, MASKS)
    valid = np.random.default_rng(0).random(SHAPE) > 0.1
    spoiled = np.where(valid, np.minimum(y + 500, 30_000), 7)
    result = us.reconstruct(BENCH, spoiled, valid=valid, saturation=30_000)
    assert_found(result, x, 0.006)
    assert result.background == pytest.approx(500, rel=0.02)
    assert "left out as not valid" in result.message


def test_a_batch_refines_each_item_and_passes_over_a_dark_one():
    y = [data(DISTANCES * [1, 1.02, 1, 1])[0], np.zeros((4, *SHAPE)), data()[0]]
    result = quietly(HOLOGRAMS, y)
    assert result.converged.tolist() == [True, False, True]
    assert result.operator[0].distances[1] == pytest.approx(1.02 * DISTANCES[1], rel=1e-3)
    assert result.operator.tolist()[1:] == [None, HOLOGRAMS]


def test_the_callback_sees_the_sample_and_a_start_is_used():
    (y, x), seen = data(), []
    result = us.reconstruct(HOLOGRAMS, y, callback=seen.append)
    assert [one.passes for one in seen] == sorted(one.passes for one in seen)
    assert seen[-1].passes <= result.passes
    assert us.relative_error(seen[-1].x, x) < 0.012 < us.relative_error(seen[0].x, x)
    us.reconstruct(HOLOGRAMS, y, x0=5j * x, callback=(seen := []).append)
    assert us.relative_error(seen[0].x, x) < 1e-3


@pytest.mark.parametrize("most", [1, 5, 39, 45, 70])
def test_the_passes_are_kept_to(most):
    y, x = data(DISTANCES * [1, 1.03, 1, 1])
    result = quietly(HOLOGRAMS, y, max_passes=most)
    assert result.passes <= most
    assert (
        error(result, x) < 2 * result.error_estimate
        if result.converged
        else "max_passes" in result.message
    )


def test_a_named_method_holds_the_bench():
    y, x = data(6e-3, MASKS)
    assert error(quietly(BENCH, y, method="lbfgs", x0=np.ones(SHAPE)), x) < 0.006
    with pytest.raises(ValueError, match="refine must be"):
        us.reconstruct(BENCH, y, method="lbfgs", refine="distance")
    with pytest.raises(ValueError, match="does not bin"):
        us.reconstruct(BENCH.replace(binning=2, pattern_shape=None), y[:, ::2, ::2], method="gvamp")


def test_masks_that_mix_well_take_a_white_signal_from_three_patterns():
    x, masks = gaussian((48, 48)), np.exp(1j * shown((48, 48), 3, 1)).astype(np.complex64)
    A = us.NearField(x.shape, space(0.1), masks=masks)
    result = us.reconstruct(A, us.measure(A, x))
    assert result.converged
    assert error(result, x) < 1e-3


@settings(max_examples=25)
@given(
    st.sampled_from(benches.MENDABLE[:5]), st.booleans(), st.integers(0, 99), st.integers(-30, 30)
)
def test_any_bench_that_the_model_can_express_is_solved_in_any_units(fault, masked, seed, power):
    case = benches.problem(fault, masked, seed)
    result = quietly(case.A, case.y * 4.0**power)
    found = error(result, case.x * 2.0**power)
    assert found < 0.25
    assert not result.converged or found < 3 * result.error_estimate


@settings(max_examples=40)
@given(st.data())
def test_no_tiny_or_odd_bench_breaks_the_solver(data):
    shape = data.draw(st.tuples(st.integers(1, 20), st.integers(1, 20)))
    count, rng = data.draw(st.integers(1, 5)), np.random.default_rng(data.draw(st.integers(0, 9)))
    masks = data.draw(st.sampled_from([None, "phase", "binary"]))
    masks = masks and us.CodedDiffraction.random(shape, count, kind=masks, seed=rng).masks + (
        masks == "binary"
    ) * np.eye(*shape)
    z = data.draw(st.sampled_from([0, 1e-4, 1.0])) * np.arange(1, count + 1)
    A = us.NearField(
        shape, space(z), masks=masks, binning=data.draw(st.integers(1, min(2, *shape)))
    )
    y = data.draw(st.sampled_from([0.3, 1e3])) * us.measure(A, gaussian(shape) + 1)
    refine = data.draw(st.sampled_from(["auto", A.parameters]))
    result = quietly(A, rng.poisson(y) + 1e-9, refine=refine, max_passes=200)
    assert np.isfinite(result.x).all()
    assert np.isfinite(us.measure(result.operator, result.x)).all()


@pytest.mark.skipif(not CELL.exists(), reason="needs the measured holograms")
def test_the_measured_cell():
    file = np.load(CELL)
    near = np.abs(file["distances"]) <= 50e-6
    y, cell = file["intensities"][near] / file["flat"], file["support"]
    lengths = float(file["wavelength"]), float(file["pixel"])
    result = us.reconstruct(us.NearField(cell.shape, space(file["distances"][near], *lengths)), y)
    assert result.residual <= 0.043
    change = np.abs(result.x / np.median(np.abs(result.x)) / np.sign(result.x[~cell].sum()) - 1)
    assert np.median(change[cell]) > 5 * np.median(change[~cell])


@pytest.mark.parametrize("in_every_frame", [False, True])
@pytest.mark.parametrize("A", [HOLOGRAMS, BENCH])
def test_hot_pixels_are_left_out_and_counted(A, in_every_frame):
    y, x = data() if A.masks is None else data(6e-3, MASKS)
    hot = np.random.default_rng(0).random(y.shape[in_every_frame:]) < 0.001
    clean, result = (us.reconstruct(A, values) for values in (y, np.where(hot, 3e5, y)))
    assert_found(result, x, 1.1 * error(clean, x))
    assert (
        f"{np.broadcast_to(hot, y.shape).sum()} measurements were left out as hot" in result.message
    )
    assert "hot" not in clean.message


@pytest.mark.parametrize("turns", [0.3, 1, 3])
@pytest.mark.parametrize("A", [HOLOGRAMS, BENCH])
def test_a_wedge_in_the_sample_is_not_taken_for_shifts(A, turns):
    rows, columns = np.ogrid[-1 : 1 : SHAPE[0] * 1j, -1 : 1 : SHAPE[1] * 1j]
    wedge = X * np.exp(-((rows**2 + columns**2) ** 2) * 4 + 1j * np.pi * turns * columns)
    y, x = data(x=wedge) if A.masks is None else data(6e-3, MASKS, x=wedge)
    result = us.reconstruct(A, y)
    assert error(result, x) < min(0.03, 2 * result.error_estimate)
    assert result.operator is A


def test_mirrors_under_a_beam_need_no_response():
    beam = np.exp(-np.add.outer(*(np.linspace(-1, 1, side) ** 2 for side in SHAPE)))
    masks = ((np.pi < PHASES) * beam).astype(np.complex64)
    y, x = data(6e-3, masks)
    result = us.reconstruct(A := BENCH.replace(masks=masks), y)
    assert_found(result, x, 0.02)
    assert result.operator is A


def test_one_mask_for_all_planes_holds_the_first_distance():
    y, x = data(true := DISTANCES * [1, 1.02, 0.98, 1.02], MASKS[0])
    result = us.reconstruct(us.NearField(SHAPE, space(DISTANCES), masks=MASKS[0]), y)
    assert result.operator.distances[0] == true[0]
    assert not result.converged or error(result, x) < 2 * result.error_estimate


@pytest.mark.parametrize(
    ("unit", "order"), [(1e3, [0, 1, 2, 3]), (1, [1, 0, 2, 3]), (1, [3, 2, 1, 0])]
)
def test_holograms_in_another_unit_or_order_are_refused_or_covered(unit, order):
    y, x = data()
    result = quietly(us.NearField(SHAPE, space(unit * DISTANCES)), y[order])
    assert result.error_estimate > max(error(result, x) / 2, 0.1)


def test_a_blank_frame_is_left_out():
    y, x = data(6e-3, MASKS)
    y[3] = 0
    assert_found(us.reconstruct(BENCH, y), x, 0.006)
