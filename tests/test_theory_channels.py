"""The theory of users' own channels, from nothing but a likelihood."""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import unsquare as us
from unsquare import theory


class Wrapped(us.Channel):
    """Hides a built-in channel's type and closed forms."""

    def __init__(self, inner, log_factor=0.0):
        self.inner, self.log_factor = inner, log_factor

    def log_likelihood(self, y, amplitude):
        return self.inner.log_likelihood(y, amplitude) + self.log_factor


class Counts(us.Channel):
    def log_likelihood(self, y, amplitude):
        return special.xlogy(y, amplitude**2) - amplitude**2 - special.gammaln(y + 1)


class Speckle(us.Channel):
    """y is exponential with mean |z|². The formula is finite for a negative y too."""

    def log_likelihood(self, y, amplitude):
        return -y / amplitude**2 - 2 * np.log(amplitude)


class Uniform(us.Channel):
    def __init__(self, half_width):
        self.half_width = half_width

    def log_likelihood(self, y, amplitude):
        inside = np.abs(y - amplitude**2) < self.half_width
        return np.where(inside, -math.log(2 * self.half_width), -np.inf)

    def sample(self, amplitude, rng):
        return amplitude**2 + self.half_width * rng.uniform(-1, 1, amplitude.shape)


class OneBit(us.Channel):
    """Whether |z|² > 1.3, wrong one time in ten."""

    def log_likelihood(self, y, amplitude):
        return np.log(np.where((y > 0.5) == (amplitude**2 > 1.3), 0.9, 0.1))

    def sample(self, amplitude, rng):
        return ((amplitude**2 > 1.3) ^ (rng.random(amplitude.shape) < 0.1)).astype(float)

    def mean_intensity(self, mean_y):
        return np.ones_like(mean_y)


class DeclaredOneBit(OneBit):
    support = (0, 1, 1)
    sample = us.Channel.sample


class Quantised(us.Channel):
    def log_likelihood(self, y, amplitude):
        return np.where(np.floor(amplitude**2 / 0.3) == np.round(y / 0.3), 0, -np.inf)

    def sample(self, amplitude, rng):
        return 0.3 * np.floor(amplitude**2 / 0.3)


class DarkLevel(Wrapped):
    def log_likelihood(self, y, amplitude):
        return super().log_likelihood(y - 1000, amplitude)


class LogNormal(us.Channel):
    def log_likelihood(self, y, amplitude):
        return stats.lognorm.logpdf(y, 0.3, scale=amplitude**2)

    def sample(self, amplitude, rng):
        return amplitude**2 * rng.lognormal(0, 0.3, amplitude.shape)


class Outliers(us.Channel):
    """Narrow noise, and one time in five broad noise."""

    def log_likelihood(self, y, amplitude):
        error = y - amplitude**2
        narrow, broad = -0.5 * (error / 0.02) ** 2, -0.5 * (error / 2) ** 2
        mixture = np.logaddexp(narrow + math.log(0.8 / 0.02), broad + math.log(0.2 / 2))
        return mixture - 0.5 * math.log(2 * math.pi)


@pytest.mark.parametrize("field", ["real", "complex"])
@pytest.mark.parametrize(
    ("own", "built_in", "intensity"),
    [
        (Counts(), us.PoissonNoise(), 3.0),
        (Counts(), us.PoissonNoise(), 2000.0),
        (DarkLevel(us.GaussianNoise(0.5)), us.GaussianNoise(0.5), 1.0),
        (Wrapped(us.GaussianNoise(200)), us.GaussianNoise(200), 500.0),
    ],
)
def test_a_bare_likelihood_gives_the_built_in_results(own, built_in, intensity, field):
    options = {"field": field, "mean_intensity": intensity}

    def results(channel):
        best = theory.optimal_preprocess(channel, **options)
        return [
            theory.spectral_threshold(channel, **options),
            theory.information_threshold(channel, **options),
            theory.predicted_overlap(best, 4, channel, **options),
            theory.state_evolution(4, channel, **options).mse,
        ]

    np.testing.assert_allclose(results(own), results(built_in), rtol=1e-4)


def test_a_likelihood_on_positive_values_only():
    # With an exponential intensity, p(y) = 2 K₀(2√y) and m(y) = √y K₁(2√y) / K₀(2√y).
    def integrand(w):
        return w * special.k0(w) * (w / 2 * special.k1(w) / special.k0(w) - 1) ** 2

    expected = 1 / integrate.quad(integrand, 0, 100)[0]
    assert theory.spectral_threshold(Speckle()) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("half_width", [0.01, 0.7])
def test_a_likelihood_with_moving_jumps(half_width):
    def integrand(y):
        low, high = max(y - half_width, 0), y + half_width
        mass = math.exp(-low) - math.exp(-high)
        return (low * math.exp(-low) - high * math.exp(-high)) ** 2 / mass / (2 * half_width)

    expected = 1 / integrate.quad(integrand, -half_width, 60, points=[half_width])[0]
    assert theory.spectral_threshold(Uniform(half_width)) == pytest.approx(expected, rel=1e-6)
    assert theory.information_threshold(Uniform(half_width)) == 1


@pytest.mark.parametrize("channel", [OneBit(), DeclaredOneBit()])
def test_a_likelihood_with_two_values(channel):
    one = 0.1 + 0.8 * math.exp(-1.3)
    expected = one * (1 - one) / (0.8 * 1.3 * math.exp(-1.3)) ** 2
    assert theory.spectral_threshold(channel) == pytest.approx(expected, rel=1e-8)


def test_a_likelihood_on_bins():
    # Within a bin the intensity has the variance of a truncated exponential.
    lost = stats.truncexpon.var(0.3)
    assert theory.spectral_threshold(Quantised()) == pytest.approx(1 / (1 - lost), rel=1e-8)
    assert theory.information_threshold(Quantised()) == 1


@pytest.mark.parametrize("variance", [0.6, 1e-2, 1e-5])
def test_the_error_across_a_jump(variance):
    deviation, edge = math.sqrt(variance), math.sqrt(1.3)

    def explained(omega):
        ends = (np.array([-edge, edge]) - omega) / deviation
        one = 0.9 - 0.8 * np.diff(special.ndtr(ends))[0]
        shift = 0.8 * deviation * np.diff(stats.norm.pdf(ends))[0]
        return 2 * shift**2 / (one * (1 - one)) * stats.norm.pdf(omega, scale=(1 - variance) ** 0.5)

    ends = max(edge - 9 * deviation, 0), edge + 9 * deviation
    step = theory.amp_state_evolution(1, OneBit(), field="real", snr=1 / variance - 1, steps=1)
    found = step.snr[1] * variance**2
    assert found == pytest.approx(integrate.quad(explained, *ends)[0], rel=1e-3)


def test_a_likelihood_with_a_narrow_peak_on_a_broad_one():
    y = np.linspace(-16, 45, 60001)
    density, weighted = np.zeros((2, len(y)))
    for share, sigma in [(0.8, 0.02), (0.2, 2)]:
        part = share * stats.exponnorm.pdf(y, 1 / sigma, scale=sigma)
        density += part
        weighted += (y - sigma**2) * part + share * sigma**2 * stats.norm.pdf(y, scale=sigma)
    expected = 1 / np.trapezoid((weighted - density) ** 2 / density, y)
    assert theory.spectral_threshold(Outliers()) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("channel", "delta"), [(Uniform(0.7), 4), (OneBit(), 8), (LogNormal(), 4)])
def test_the_optimal_preprocess_of_an_own_channel_does_as_predicted(channel, delta):
    A = us.CodedDiffraction.random((128, 128), delta, seed=0)
    x = np.exp(2j * np.pi * np.random.default_rng(1).random((128, 128)))
    best = theory.optimal_preprocess(channel)
    y = us.measure(A, x, channel, seed=2)
    found = us.squared_overlap(us.spectral(A, y, preprocess=best, noise=channel).x, x)
    assert found == pytest.approx(
        theory.predicted_overlap(best, delta, channel, ensemble=A), abs=0.03
    )


@pytest.mark.parametrize("log_factor", [math.log(2), -0.01, -np.inf, np.nan])
def test_a_likelihood_that_does_not_integrate_to_one_is_refused(log_factor):
    with pytest.raises(ValueError, match="integrate to one"):
        theory.spectral_threshold(Wrapped(us.GaussianNoise(0.5), log_factor))


def test_a_likelihood_that_integrates_to_one_only_on_average_is_refused():
    class Tilted(Wrapped):
        def log_likelihood(self, y, amplitude):
            return super().log_likelihood(y, amplitude) + 2 * np.log(amplitude)

    with pytest.raises(ValueError, match="integrate to one"):
        theory.mmse(3, Tilted(us.GaussianNoise(0.5)))


def test_a_channel_may_change_between_calls():
    channel = Uniform(0.1)
    before = theory.spectral_threshold(channel)
    channel.half_width = 1.0
    assert theory.spectral_threshold(channel) > before + 0.1


@pytest.mark.parametrize(("real", "a2"), [(True, 2.75824418), (False, 2.33286882)])
def test_the_balanced_gap_channel(real, a2):
    assert us.GapChannel.balanced(real=real).a2 == pytest.approx(a2, abs=1e-7)
    channel, field = us.GapChannel.balanced(0.3, real=real), "real" if real else "complex"
    assert theory.spectral_threshold(channel, field=field) == math.inf
    assert theory.preprocess_threshold(np.sign, channel, field=field) == math.inf
    assert not theory.predicted_overlap(lambda y: y, [2, 50, 1e4], channel, field=field).any()
    assert theory.state_evolution(1e3, channel, field=field).mse == 1
    with pytest.raises(ValueError, match="no preprocess works"):
        theory.optimal_preprocess(channel, field=field)


@pytest.mark.parametrize(("field", "transition"), [("real", 13.9), ("complex", 50.1)])
def test_the_best_estimator_sees_through_the_gap_channel(field, transition):
    channel = us.GapChannel.balanced(real=field == "real")
    below, above = theory.mmse([transition - 0.1, transition + 0.1], channel, field=field)
    assert below == 1
    assert above < 0.2
    assert theory.information_threshold(channel, field=field) < transition


def test_the_gap_channel_supplies_the_norm_that_its_data_lack():
    A = us.CodedDiffraction.random((64, 64), 30, seed=0)
    x = 5 * np.exp(2j * np.pi * np.random.default_rng(1).random((64, 64)))
    channel = us.GapChannel.balanced(intensity=25)
    y = us.measure(A, x, channel, seed=2)
    estimate = us.spectral(A, y, preprocess=np.sign, noise=channel).x
    assert np.linalg.norm(estimate) == pytest.approx(np.linalg.norm(x), rel=1e-4)
    assert us.squared_overlap(estimate, x) < 0.01


@pytest.mark.parametrize("make", [lambda: us.GapChannel(2, 1), lambda: us.GapChannel.balanced(1.5)])
def test_bad_gap_channels_are_refused(make):
    with pytest.raises(ValueError, match="a1"):
        make()
