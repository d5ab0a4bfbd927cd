import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unsquare as us
from reference import camera, diffraction_matrix, distance, explicit_data_matrix, gaussian
from unsquare import preprocess


def problem(shape=(24, 20), n_masks=6, dtype=np.complex64, seed=0):
    A = us.CodedDiffraction.random(shape, n_masks, seed=seed, dtype=dtype)
    x = gaussian(shape, seed + 1)
    return A, x, us.measure(A, x)


def paper_iterates(masks, y, start, alpha=100, tol=1e-7):
    y = y.astype(float) / y.mean(dtype=float)
    weights = np.maximum((y - 1) / (y + np.sqrt(1.001) - 1), -40)
    iterates = [start / np.linalg.norm(start)]
    while len(iterates) <= 10 or abs(np.vdot(iterates[-1], iterates[-11])) <= 1 - tol:
        z = weights * np.fft.fft2(masks * iterates[-1], norm="ortho")
        x = (masks.conj() * np.fft.ifft2(z, norm="ortho")).mean(axis=0) + alpha * iterates[-1]
        iterates.append(x / np.linalg.norm(x))
    return iterates[1:]


@pytest.mark.parametrize(
    ("dtype", "error", "slack"), [(np.complex64, 2e-5, 3), (np.complex128, 1e-11, 0)]
)
def test_power_is_the_papers_iteration_and_stops_where_it_does(dtype, error, slack):
    A, _, y = problem(dtype=dtype)
    start, seen = gaussian(A.signal_shape, 5), []
    expected = paper_iterates(A.masks, y, start)
    result = us.spectral(
        A,
        y,
        preprocess=preprocess.floored(),
        method="power",
        shift=100,
        x0=start,
        callback=seen.append,
    )
    assert result.converged
    assert abs(result.passes - len(expected)) <= slack
    for step in (0, 1, 10, 100, 1000):
        assert seen[step].passes == step + 1
        found = seen[step].x / np.linalg.norm(seen[step].x)
        assert us.relative_error(found, expected[step]) < error


@pytest.mark.parametrize(("n_masks", "published"), [(4, 0.755), (6, 0.88), (12, 0.96)])
def test_a_photo_gives_the_papers_overlaps(n_masks, published):
    x = camera(2)
    A = us.CodedDiffraction.random(x.shape, n_masks, seed=0)
    y = us.measure(A, x)
    slow = us.spectral(A, y, preprocess=preprocess.floored(), method="power", shift=100)
    fast = us.spectral(A, y, preprocess=preprocess.floored())
    overlap = us.squared_overlap(slow.x, x)
    assert overlap == pytest.approx(published, abs=0.02)
    assert us.squared_overlap(fast.x, x) == pytest.approx(overlap, abs=0.005)
    assert fast.passes <= slow.passes / 30
    assert slow.eigenvalue == pytest.approx(1 / n_masks, abs=0.01)
    assert us.squared_overlap(us.spectral(A, y).x, x) > overlap - 0.015


FUNCTIONS = [
    preprocess.mild(),
    preprocess.floored(),
    preprocess.trimming(),
    preprocess.subset(),
    preprocess.plain(),
    lambda y: preprocess.mild()(y) - 5,
    lambda y: preprocess.mild()(y) + 100,
]


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(
    ("options", "dtype", "angle"),
    [
        ({}, np.complex64, 0.05),
        ({"tol": 1e-3}, np.complex64, 2e-3),
        ({"tol": 1e-9}, np.complex128, 2e-9),
        ({"tol": 0}, np.complex128, 1e-10),
    ],
)
def test_it_finds_the_top_eigenpair_of_the_explicit_matrix(function, real, options, dtype, angle):
    A = us.CodedDiffraction.random((11, 12), 10, kind="octanary", seed=0, dtype=dtype)
    y = us.measure(A, gaussian((11, 12), 1, float if real else complex))
    D = explicit_data_matrix(diffraction_matrix(A.masks), function(y / y.mean(dtype=float)))
    values, vectors = np.linalg.eigh(D.real if real else D)
    result = us.spectral(A, y, preprocess=function, real=real, **options)
    assert result.converged
    assert np.isrealobj(result.x) == real
    unit = result.x.ravel() / np.linalg.norm(result.x)
    assert us.relative_error(unit, vectors[:, -1]) < angle
    assert result.eigenvalue == pytest.approx(values[-1], abs=angle * np.ptp(values) / 10)


@given(d=st.integers(1, 12), real=st.booleans(), single=st.booleans(), seed=st.integers(0, 999))
def test_tiny_problems_are_solved_to_rounding(d, real, single, seed):
    A = us.Dense.gaussian(6 * d + 2, d, real=real, seed=seed, dtype="f4" if single else "f8")
    y = us.measure(A, gaussian(d, seed, A.dtype))
    D = explicit_data_matrix(A.matrix, preprocess.mild()(y / y.mean(dtype=float)))
    result = us.spectral(A, y, tol=0)
    assert result.converged
    assert result.eigenvalue == pytest.approx(
        np.linalg.eigvalsh(D)[-1], abs=1e-4 if single else 1e-12
    )


def test_it_does_not_stop_at_the_edge_of_the_bulk():
    # Just above the threshold of trimming, the outlier takes some fifty passes to emerge.
    A, _, y = problem((256, 256), 7)
    default = us.spectral(A, y, preprocess=preprocess.trimming())
    exact = us.spectral(A, y, preprocess=preprocess.trimming(), tol=1e-4)
    assert us.squared_overlap(default.x, exact.x) > 0.995


@pytest.mark.parametrize("function", FUNCTIONS[:6])
def test_power_chooses_a_shift_that_finds_the_top(function):
    A, _, y = problem(n_masks=12)
    result = us.spectral(A, y, preprocess=function, method="power")
    assert result.converged
    assert us.squared_overlap(result.x, us.spectral(A, y, preprocess=function).x) > 0.99


def test_too_small_a_shift_is_not_called_converged():
    A, _, y = problem()
    with pytest.warns(us.ConvergenceWarning, match="shift of 0 is too small"):
        result = us.spectral(A, y, preprocess=preprocess.floored(), method="power", shift=0)
    assert not result.converged


def test_running_out_of_passes_is_reported():
    A, _, y = problem()
    with pytest.warns(us.ConvergenceWarning, match="after 3 passes"):
        result = us.spectral(A, y, max_passes=3)
    assert (result.passes, result.converged) == (3, False)


def test_the_result_has_the_signals_norm_and_a_real_sum():
    x = camera(8) * np.exp(2j)
    A = us.CodedDiffraction.random(x.shape, 8, seed=0)
    estimate = us.spectral(A, us.measure(A, x)).x
    assert np.linalg.norm(estimate) == pytest.approx(np.linalg.norm(x), rel=1e-5)
    assert abs(np.angle(estimate.sum())) < 1e-5


@pytest.mark.parametrize(("units", "mask_units"), [(1e-26, 1), (1e26, 1), (1, 1e-15), (1, 1e15)])
def test_units_do_not_matter(units, mask_units):
    A, _, y = problem()
    scaled = us.spectral(us.CodedDiffraction(A.masks * mask_units), y * np.float32(units)).x
    assert (
        distance(scaled.astype(complex) * mask_units / np.sqrt(units), us.spectral(A, y).x) < 1e-3
    )


def test_the_seed_decides_the_result_and_inputs_are_left_alone():
    A, _, y = problem((256, 256), 4)
    y.flags.writeable = False
    first, again, other = (us.spectral(A, y, seed=seed).x for seed in (3, 3, 4))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("method", ["auto", "power"])
@pytest.mark.parametrize("dense", [False, True])
def test_a_batch_equals_its_items_and_bad_ones_spoil_nothing(dense, method):
    A = us.Dense.gaussian(400, 50, seed=0) if dense else problem(dtype=complex)[0]
    y = us.measure(A, gaussian((2, 4, *A.signal_shape), 2))
    y[0, 1], y[1, 2] = 0, np.nan
    with pytest.warns(us.ConvergenceWarning, match="2 of 8 items.*all zero"):
        batch = us.spectral(A, y, method=method)
    assert batch.x.shape == (2, 4, *A.signal_shape)
    assert np.argwhere(~batch.converged).tolist() == [[0, 1], [1, 2]]
    assert not batch.x[1, 2].any()
    for index in map(tuple, np.argwhere(batch.converged)):
        solo = us.spectral(A, y[index], method=method)
        assert batch.passes[index] == solo.passes
        assert distance(batch.x[index], solo.x) < 1e-6


@pytest.mark.parametrize("gap", ["valid", np.nan, np.inf, "integer"])
def test_gaps_are_left_out(gap):
    A, x, _ = problem(n_masks=8)
    y = np.round(us.measure(A, 100 * x)).astype(np.uint32 if gap == "integer" else np.float32)
    valid = np.arange(20) != 3
    expected = us.spectral(A, y, valid=valid).x
    y[..., 3] = {"valid": 1e9, "integer": 2**32 - 1}.get(gap, gap)
    found = us.spectral(A, y, valid=valid if gap == "valid" else None).x
    assert distance(found, expected) < 1e-4
    assert us.squared_overlap(found, x) > 0.85


@pytest.mark.parametrize(
    ("noise", "delta", "real", "predicted"),
    [(us.GaussianNoise(0.5), 4, False, 0.563), (us.PoissonNoise(), 3, True, 0.575)],
)
def test_noise_gives_the_overlap_that_theory_predicts(noise, delta, real, predicted):
    A = us.Dense.gaussian(1500 * delta, 1500, real=real, seed=0, dtype=np.float32)
    x = gaussian((6, 1500), 1, A.dtype)
    result = us.spectral(A, us.measure(A, x, noise, seed=2), noise=noise)
    assert us.squared_overlap(result.x, x, ndim=1).mean() == pytest.approx(predicted, abs=0.04)


def test_zeros_and_negative_values_are_safe_by_default():
    A, x, y = problem(n_masks=8)
    assert us.squared_overlap(us.spectral(A, np.where(y < 0.1, -0.1, y)).x, x) > 0.8


def test_progress_goes_to_standard_error(capsys):
    A, _, y = problem()
    us.spectral(A, np.stack([y, y]), progress="planes")
    captured = capsys.readouterr()
    assert not captured.out
    assert "planes" in captured.err
    assert "2/2" in captured.err


def test_an_exception_in_the_callback_stops_the_solve():
    A, _, y = problem()
    with pytest.raises(ZeroDivisionError):
        us.spectral(A, y, callback=lambda iterate: 1 / (iterate.passes - 3))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.zeros((6, 24, 20))}, "all zero"),
        ({"y": -np.ones((6, 24, 20))}, "positive mean"),
        ({"y": np.ones((6, 20, 24))}, r"shape \(6, 24, 20\)"),
        ({"y": np.ones((0, 6, 24, 20))}, "empty"),
        ({"y": np.ones((6, 24, 20), complex)}, "real intensities"),
        ({"valid": np.ones(7, bool)}, "broadcast"),
        ({"valid": np.full(20, 0.5)}, "boolean"),
        ({"valid": False}, "no valid"),
        ({"method": "svd"}, "power"),
        ({"preprocess": lambda y: y[:5]}, "shape"),
        ({"preprocess": lambda y: y * np.inf}, "finite"),
        ({"preprocess": preprocess.subset(1e6)}, "zero for every"),
        ({"x0": np.zeros((24, 20))}, "not all zero"),
        ({"x0": np.ones(3)}, "shape"),
        ({"shift": np.nan}, "finite"),
        ({"tol": -1}, "tol"),
        ({"max_passes": 0}, "max_passes"),
        ({"threads": 0}, "threads"),
    ],
)
def test_bad_input_says_what_was_expected(change, message):
    A, _, y = problem()
    with pytest.raises(ValueError, match=message):
        us.spectral(A, **{"y": y, **change})
