"""Detectors' marks for gaps are left out, and noise that resembles them is not."""

import numpy as np
import pytest

import unsquare as us
from problems import problem, worst_error

X, MASKS, Y = problem()
A = us.CodedDiffraction(MASKS, centered=False)
COUNTS = np.random.default_rng(0).poisson(Y / 100).astype(np.int32)
GOOD = np.ones((21, 25), bool)
GOOD[7:9], GOOD[3, 4] = False, False


def marked(values):
    y = np.where(GOOD, values, -1)
    y[..., 3, 4] = -2
    return y


@pytest.mark.parametrize("dtype", ["i2", "i4", "u4", "f4"])
@pytest.mark.parametrize("solve", [us.reconstruct, us.spectral])
def test_marks_give_what_valid_gives(dtype, solve):
    expected = solve(A, COUNTS.astype(dtype), valid=GOOD)
    np.testing.assert_array_equal(solve(A, marked(COUNTS).astype(dtype)).x, expected.x)


def test_marks_are_seen_before_a_background_and_beside_other_gaps():
    y = marked(COUNTS[0] + 5.0)
    y[2] = np.nan
    expected = us.reconstruct(A, y, background=5, valid=GOOD)
    np.testing.assert_array_equal(us.reconstruct(A, y, background=5).x, expected.x)


@pytest.mark.parametrize("change", [((0, 7, 0), 3), ((0, 0, 0), -1), ((..., 0, 0), -3)])
@pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")
def test_negative_noise_is_data(change):
    y = marked(COUNTS[0])
    y[change[0]] = change[1]
    assert "left out" not in us.reconstruct(A, y).message


def test_under_a_matrix_the_items_are_the_frames():
    M, rng = us.Dense.gaussian(400, 20, seed=0), np.random.default_rng(0)
    y = rng.poisson(us.measure(M, 10 * rng.standard_normal((4, 20))))
    noisy = y + rng.integers(-1, 2, y.shape) - 1 * (y == 0)
    assert noisy.min() == -2
    assert not any("left out" in message for message in us.reconstruct(M, noisy).message)
    y[:, :30] = -1
    assert all("30 of 400" in message for message in us.reconstruct(M, y).message)


@pytest.mark.usefixtures("in_scratch")
def test_marks_are_not_squared_with_amplitudes():
    us.reconstruct_files(marked(np.sqrt(Y)), "x.npy", operator=A, amplitudes=True)
    assert worst_error(np.load("x.npy"), X) < 1e-3


@pytest.mark.usefixtures("in_scratch")
@pytest.mark.parametrize(
    "shapes", [(Y.shape, GOOD.shape), (GOOD.shape, Y.shape), (GOOD.shape,) * 2]
)
def test_bad_pixels_and_valid_combine(shapes):
    valid, bad = (np.random.default_rng(i).random(shape) for i, shape in enumerate(shapes))
    valid, bad = valid > 0.05, 4 * (bad < 0.05)
    y = np.where(valid & (bad == 0), Y, 1e6)
    us.reconstruct_files(y, "x.npy", operator=A, valid=valid, bad_pixels=bad)
    assert worst_error(np.load("x.npy"), X) < 1e-3
