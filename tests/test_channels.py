import numpy as np
import pytest
from scipy.special import erfcx, i0e, i1e

import unsquare as us
from reference import distance, gaussian, numpy_forward

A = us.CodedDiffraction.random((128, 128), 4, seed=0)
X = 3 * gaussian((128, 128))
CLEAN = np.abs(numpy_forward(A.masks, X)) ** 2


@pytest.mark.parametrize("noise", [None, us.Noiseless()])
def test_without_noise_y_is_the_squared_modulus(noise):
    y = us.measure(A, np.stack([X, 2 * X]), noise)
    assert y.dtype == np.float32
    assert distance(y, np.stack([CLEAN, 4 * CLEAN])) < 1e-5


def test_gaussian_noise_has_its_sigma():
    noise = us.measure(A, X, us.GaussianNoise(0.7), seed=0) - CLEAN
    assert noise.mean() == pytest.approx(0, abs=0.01)
    assert noise.std() == pytest.approx(0.7, rel=0.01)


def test_poisson_noise_counts_in_steps_of_its_gain():
    y = us.measure(A, X, us.PoissonNoise(gain=2.5), seed=0)
    assert not np.any(y % 2.5)
    assert y.mean() == pytest.approx(CLEAN.mean(), rel=0.01)
    assert np.var(y - CLEAN) == pytest.approx(2.5 * CLEAN.mean(), rel=0.03)


def test_the_seed_decides_the_noise():
    first, again, other = (us.measure(A, X, us.PoissonNoise(), seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("sigma", [0.01, 0.3, 2])
@pytest.mark.parametrize("count", [50, 5000])
def test_expected_intensity_under_gaussian_noise_matches_the_papers_formula(sigma, count):
    y = np.linspace(-4 * sigma, 12, count)
    t = sigma - y / sigma
    expected = sigma * (np.sqrt(2 / np.pi) / erfcx(t / np.sqrt(2)) - t)
    found = us.GaussianNoise(sigma).expected_intensity(y, 1.0, real=False)
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("gain", [0.01, 1, 30])
def test_quadrature_of_a_likelihood_matches_the_poisson_formula(real, gain):
    channel, y = us.PoissonNoise(gain), gain * np.array([0, 1, 2, 7, 40, 300.0])
    general = us.Channel.expected_intensity(channel, y, 2.0, real=real)
    np.testing.assert_allclose(general, channel.expected_intensity(y, 2.0, real=real), rtol=1e-6)


class Speckle(us.Channel):
    """The mean of sixteen exponential looks at each intensity."""

    def log_likelihood(self, y, amplitude):
        return -16 * (y / amplitude**2 + 2 * np.log(amplitude)) + 15 * np.log(y)

    def sample(self, amplitude, rng):
        return amplitude**2 * rng.gamma(16, 1 / 16, amplitude.shape)


def test_a_users_channel_serves_measure_and_spectral():
    small, x = us.CodedDiffraction.random((32, 32), 8, seed=0), gaussian((32, 32))
    y = us.measure(small, x, Speckle(), seed=0)
    assert us.squared_overlap(us.spectral(small, y, noise=Speckle()).x, x) > 0.85


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: us.GaussianNoise(-1), "sigma"),
        (lambda: us.PoissonNoise(0), "gain"),
        (lambda: us.measure(A, X * np.nan), "finite"),
        (lambda: us.measure(A, X * 1e25), "overflow"),
        (lambda: us.measure(A, X, us.PoissonNoise(1e-20)), "too many"),
    ],
)
def test_bad_input_says_what_was_expected(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_noise_must_be_a_channel():
    with pytest.raises(TypeError, match="Channel"):
        us.measure(A, X, "poisson")


class Within(us.Channel):
    """y is uniform within 0.05 of the intensity."""

    def log_likelihood(self, y, amplitude):
        return np.where(np.abs(y - amplitude**2) < 0.05, np.log(10), -np.inf)

    def sample(self, amplitude, rng):
        return amplitude**2 + rng.uniform(-0.05, 0.05, amplitude.shape)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("variance", [0.5, 1e-2, 1e-5])
@pytest.mark.parametrize(
    ("channel", "accuracy"), [(us.GaussianNoise(0.02), 1e-6), (Speckle(), 1e-6), (Within(), 0.02)]
)
def test_the_posterior_matches_a_fine_grid(channel, accuracy, variance, real):
    kind = float if real else complex
    a = np.abs(gaussian(40, 1, kind))
    y = channel.sample(np.abs(a + variance**0.5 * gaussian(40, 2, kind)), np.random.default_rng(3))
    sigma = np.sqrt(variance if real else variance / 2)
    edges = np.linspace(np.maximum(a - 10 * sigma, 0), a + 10 * sigma, 8001)
    r = (edges[1:] + edges[:-1]) / 2
    kappa = r * a / sigma**2
    weight = np.exp(channel.log_likelihood(y, r) - (r - a) ** 2 / (2 * sigma**2))
    weight *= 1 + np.exp(-2 * kappa) if real else r * i0e(kappa)
    cosine = np.tanh(kappa) if real else i1e(kappa) / i0e(kappa)
    mean = np.average(r * cosine, 0, weight)
    spread = np.average(r**2, 0, weight) - mean**2
    found = channel.posterior(y, a, variance, real=real)
    assert np.abs(found[0] - mean).mean() < accuracy * variance**0.5
    assert np.abs(found[1] - spread).mean() < accuracy * variance


def test_a_posterior_far_from_its_prior_is_found():
    # Both are narrow Gaussians in the amplitude, of variance 1e-8, some 7,000 deviations apart.
    class Narrow(us.Channel):
        def log_likelihood(self, y, amplitude):
            return -((y - amplitude) ** 2) / 2e-8

    mean, variance = Narrow().posterior(np.array([1.0, 3.0]), np.array(2.0), 1e-8, real=True)
    np.testing.assert_allclose(mean, [1.5, 2.5], rtol=1e-9)
    np.testing.assert_allclose(variance, 5e-9, rtol=1e-5)


def test_a_bounded_likelihood_serves_reconstruct():
    small, x = us.CodedDiffraction.random((24, 24), 6, seed=0), gaussian((24, 24))
    result = us.reconstruct(small, us.measure(small, x, Within(), seed=0), noise=Within())
    assert result.converged
    assert us.relative_error(result.x, x) < 0.02
