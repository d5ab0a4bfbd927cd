"""Hot pixels are found, left out and counted. Real bright measurements are not."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unsquare as us
from reference import assert_recovered, camera, complex_photo, gaussian, photons

X = complex_photo(8)
RANDOM = us.CodedDiffraction.random(X.shape, 4, seed=0)
BINARY = us.CodedDiffraction.random(X.shape, 14, seed=0, kind="binary")


def spoilt(y, count, size, seed=0):
    hot = y.copy()
    hot.flat[np.random.default_rng(seed).choice(y.size, count, replace=False)] += size * y.mean()
    return hot


def counted(message):
    found = re.search(r"(\d+) measurements? w\w+ left out as hot", message)
    return int(found[1]) if found else 0


@settings(max_examples=20)
@given(st.sampled_from([None, 30, 1e4]), st.integers(1, 60), st.floats(1, 5), st.integers(0, 99))
def test_hot_pixels_of_any_size_cost_nothing(count, hot, decades, seed):
    y = photons(RANDOM, X, count)[0] if count else us.measure(RANDOM, X)
    clean = us.reconstruct(RANDOM, y)
    result = us.reconstruct(RANDOM, spoilt(y, hot, 10**decades, seed))
    assert_recovered(result, X, max(1.1 * us.relative_error(clean.x, X), 1e-4))
    assert (counted(clean.message), counted(result.message)) == (0, hot)
    assert f"in {result.passes} passes" in result.message


@pytest.mark.parametrize("options", [{}, {"saturation": 60000}, {"noise": us.PoissonNoise()}])
def test_one_pixel_at_the_top_of_sixteen_bits_beside_a_beamstop(options):
    x = 8 * X
    y = us.measure(RANDOM, x, us.PoissonNoise(), seed=0).astype(np.uint16)
    valid = np.ones(X.shape, bool)
    valid[:3, :3] = False
    clean = us.reconstruct(RANDOM, y, valid=valid)
    y[1, 20, 30] = 60000
    result = us.reconstruct(RANDOM, y, valid=valid, **options)
    assert_recovered(result, x, 1.02 * us.relative_error(clean.x, x))
    assert counted(result.message) == 1
    assert "36 of 16384 measurements were left out as not valid" in result.message


@pytest.mark.parametrize("size", [30, 3000])
def test_a_zero_order_stays_while_hot_pixels_go(size):
    y = photons(BINARY, X, 300)[0]
    clean, result = (us.reconstruct(BINARY, values) for values in (y, spoilt(y, 40, size)))
    assert y.max() > 1000 * y.mean()
    assert (counted(clean.message), counted(result.message)) == (0, 40)
    assert result.converged
    assert us.relative_error(result.x, X) < 1.1 * us.relative_error(clean.x, X)


@pytest.mark.parametrize("count", [None, 1000])
def test_a_peak_that_the_signal_really_has_is_taken_back(count):
    x = X + 0.3 * RANDOM.masks[0].conj()  # Which focuses the first pattern.
    y = photons(RANDOM, x, count)[0] if count else us.measure(RANDOM, x)
    result = us.reconstruct(RANDOM, y)
    assert y.max() > 500 * y.mean()
    assert counted(result.message) == 0
    assert result.converged
    assert us.relative_error(result.x, x) < 0.03


@pytest.mark.parametrize(
    "noise",
    [us.PoissonNoise(3), us.GaussianNoise(1e-4), us.ShotNoise(0.3), us.CameraNoise(0.1, 0.1)],
    ids=repr,
)
def test_no_noise_passes_for_hot_pixels(noise):
    x = camera(4)
    A = us.CodedDiffraction.random(x.shape, 4, seed=0)
    assert counted(us.reconstruct(A, us.measure(A, x, noise, seed=1), real=True).message) == 0


def test_leaving_them_out_does_not_excuse_a_wrong_model():
    flawed = us.CodedDiffraction(
        RANDOM.masks * np.exp(0.15j * gaussian(RANDOM.masks.shape, dtype="f"))
    )
    result = us.reconstruct(RANDOM, spoilt(us.measure(flawed, X), 10, 100))
    assert counted(result.message) == 10
    assert "the model is wrong" in result.message
    assert result.error_estimate > us.relative_error(result.x, X)


def test_each_item_has_its_own_and_keeps_to_its_passes():
    y = us.measure(RANDOM, X)
    stack = np.stack([spoilt(y, 3, 5), y, spoilt(y, 7, 500)])
    assert [counted(text) for text in us.reconstruct(RANDOM, stack).message] == [3, 0, 7]
    assert us.reconstruct(RANDOM, stack[2], max_passes=25).passes <= 25


@pytest.mark.parametrize("size", [15, 100])
@pytest.mark.parametrize("line", [np.s_[..., 30], np.s_[..., 31], np.s_[:, 30]], ids=str)
def test_a_hot_line_is_found_wherever_it_lies(line, size):
    x = complex_photo(4)[:96, :96]
    A = us.CodedDiffraction.random(x.shape, 4, seed=0)
    y = photons(A, x, 20)[0]
    clean = us.reconstruct(A, y)
    y[line] = size * y.mean()
    assert_recovered(us.reconstruct(A, y), x, 1.1 * us.relative_error(clean.x, x))
