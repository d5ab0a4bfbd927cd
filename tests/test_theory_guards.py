"""Inputs on which a plausible but wrong number is easy to return."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq

import unsquare as us
from unsquare import theory

MASK = us.CodedDiffraction.random((32, 32), 1, seed=0).masks


@pytest.mark.parametrize(
    "A", [us.CodedDiffraction(MASK, pattern_shape=(64, 64)), us.CodedDiffraction(MASK[[0] * 4])]
)
def test_measurements_that_repeat_each_other_are_refused(A):
    with pytest.raises(ValueError, match="independent measurements"):
        theory.predicted_overlap(us.preprocess.mild(), 4, ensemble=A)


@pytest.mark.parametrize("width", [0.2, 0.05, 0.02])
@pytest.mark.parametrize("start", np.arange(2, 8, 0.7))
def test_a_narrow_window_matches_its_closed_form(start, width):
    # For an indicator, K = 1/(s − 1) on the window, and y is exponential.
    end = start + width
    mass = np.exp(-start) - np.exp(-end)
    moment = (start + 1) * np.exp(-start) - (end + 1) * np.exp(-end)
    delta = 30 / mass
    k = brentq(lambda k: k * (moment - mass) - 1 / delta, 0, 10, xtol=1e-15)
    slope = 1 / delta - mass * k**2
    found = theory.predicted_overlap(lambda y: (y > start) & (y < end), delta)
    assert found == pytest.approx(slope / (slope + moment * k**2), abs=1e-4)


class Quantised(us.Channel):
    support = (0, np.inf, 1)

    def log_likelihood(self, y, amplitude):
        return np.where(np.floor(amplitude**2 / 4) == y, 0, -np.inf)


class Negated(us.Channel):
    def log_likelihood(self, y, amplitude):
        return stats.norm.logpdf(y, -(amplitude**2), 2)


@pytest.mark.parametrize("channel", [Quantised(), Negated()])
def test_channels_that_are_nearly_noiseless_far_out_have_the_noiseless_bound(channel):
    assert theory.information_threshold(channel) == pytest.approx(1)


def test_a_square_orthogonal_matrix_tells_nothing():
    assert theory.mmse(1, field="real", ensemble="orthogonal") == pytest.approx(1)
    assert theory.mmse(1.01, field="real", ensemble="orthogonal") == 0


@pytest.mark.parametrize("noise", [us.PoissonNoise, us.GaussianNoise])
def test_noise_too_faint_to_integrate_gives_the_limit_of_faint_noise(noise):
    for function in (theory.spectral_threshold, lambda c: theory.state_evolution(1.5, c).mse):
        assert function(noise(1e-15)) == pytest.approx(function(noise(1e-6)), abs=1e-4)


@pytest.mark.parametrize("noise", [us.PoissonNoise(1e13), us.GaussianNoise(1e6)])
def test_noise_too_strong_to_integrate_points_to_the_units(noise):
    with pytest.raises(ValueError, match="mean_intensity in the same units"):
        theory.information_threshold(noise)


def test_the_strongest_gaussian_noise_keeps_the_noiseless_bound():
    assert theory.information_threshold(us.GaussianNoise(1e4)) == pytest.approx(1)
