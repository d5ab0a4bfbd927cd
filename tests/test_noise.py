"""Shot noise and camera noise: their laws, their learning, and a user's channel as a table."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import unsquare as us
from reference import assert_recovered, camera, complex_photo, for_the_mean, gaussian
from unsquare import _core
from unsquare.channels.learn import learned_noise
from unsquare.channels.table import Table

PHOTO = 255 * camera(4)
A = us.CodedDiffraction.random(PHOTO.shape, 4, seed=0)


def own(channel):
    """The same law, of which the core knows nothing. It counts how often it is evaluated."""

    class Own(us.Channel):
        evaluations = 0

        def log_likelihood(self, y, amplitude):
            self.evaluations += np.broadcast(y, amplitude).size
            return channel.log_likelihood(y, amplitude)

        def mean_intensity(self, mean_y):
            return channel.mean_intensity(mean_y)

    return Own()


@settings(max_examples=30)
@given(st.floats(0.1, 30), st.floats(0.05, 12), st.floats(-3, 3), st.booleans())
def test_the_cameras_likelihood_is_the_sum_over_counts(sigma, amplitude, deviations, clipped):
    y = amplitude**2 + deviations * np.hypot(sigma, 0.7 * amplitude)
    levels = 0.5 * np.arange(2000)
    read = stats.norm(levels, sigma)
    terms = read.cdf(0) if clipped and y <= 0 else read.pdf(y)
    expected = np.log(stats.poisson.pmf(levels / 0.5, amplitude**2 / 0.5) @ terms)
    found = us.CameraNoise(0.5, sigma, clipped).log_likelihood(np.array(y), np.array(amplitude))
    assert found == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("clipped", [False, True])
def test_shot_noise_has_its_law(clipped):
    channel, law = us.ShotNoise(2, clipped), stats.norm(2.25, 1.5 * 2**0.5)
    y = channel.sample(np.full(20000, 1.5), np.random.default_rng(0))
    assert np.mean(y <= 0) == pytest.approx(law.cdf(0), abs=0.01)
    assert np.mean(y < 4) == pytest.approx(law.cdf(4), abs=0.01)
    expected = [law.logcdf(0) if clipped else law.logpdf(0), law.logpdf(3)]
    np.testing.assert_allclose(channel.log_likelihood(np.array([0.0, 3]), np.array(1.5)), expected)


@pytest.mark.parametrize("channel", [us.ShotNoise(5, True), us.CameraNoise(1, 4, True)], ids=repr)
def test_clipping_is_taken_out_of_the_mean(channel):
    y = channel.sample(2 * np.abs(gaussian(10**6)), np.random.default_rng(1))
    assert y.mean() > 4.2
    assert channel.mean_intensity(y.mean(keepdims=True)) == pytest.approx(4, rel=0.005)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("clipped", [False, True])
@pytest.mark.parametrize(
    ("gain", "sigma"), [(0.02, 0), (0.4, 0), (1, 0.2), (0.1, 0.1), (0.03, 0.06)], ids=str
)
def test_the_dark_values_show_the_noise(gain, sigma, clipped, real):
    channel = us.CameraNoise(gain, sigma, clipped) if sigma else us.ShotNoise(gain, clipped)
    z = gaussian(2**18, dtype=float if real else complex)
    y = channel.sample(np.abs(z), np.random.default_rng(1))
    (lesson,) = learned_noise((y / y.mean())[np.newaxis], real_field=real, speckled=lambda: True)
    assert type(lesson.channel) is type(channel)
    assert lesson.channel.clipped is clipped
    assert lesson.channel.gain / lesson.mean == pytest.approx(gain, rel=0.15)
    assert getattr(lesson.channel, "sigma", 0) / lesson.mean == pytest.approx(sigma, rel=0.1)


@pytest.mark.parametrize("sigma", [0.003, 0.1, 1])
def test_read_noise_alone_shows_no_gain(sigma):
    y = us.GaussianNoise(sigma).sample(np.abs(gaussian(2**16)), np.random.default_rng(1))
    (lesson,) = learned_noise((y / y.mean())[np.newaxis], real_field=False, speckled=lambda: True)
    assert type(lesson.channel) is us.GaussianNoise


@pytest.mark.parametrize(
    "channel",
    [
        *(us.ShotNoise(alpha**2, clipped=True) for alpha in (9, 27, 81)),
        us.ShotNoise(81**2),
        us.CameraNoise(2000, 2000),
        us.CameraNoise(200, 400, clipped=True),
    ],
    ids=repr,
)
def test_learned_noise_is_as_good_as_the_exact_likelihood(channel):
    y = us.measure(A, PHOTO, channel, seed=1)
    exact = us.relative_error(us.reconstruct(A, y, real=True, noise=own(channel)).x, PHOTO)
    for noise, unit in (None, 1e-9), (channel, 1):
        result = us.reconstruct(A, y * unit, real=True, noise=noise)
        assert_recovered(result, PHOTO * unit**0.5, 10 ** (0.3 / 20) * exact)


def test_a_wrong_model_does_not_pass_for_shot_noise():
    flawed = us.CodedDiffraction(A.masks * np.exp(0.2j * gaussian(A.masks.shape, dtype="f")))
    y = us.measure(flawed, PHOTO, us.ShotNoise(81, clipped=True), seed=1)
    result = us.reconstruct(A, y, real=True)
    assert "the model is wrong" in result.message
    assert result.error_estimate > us.relative_error(result.x, PHOTO)


def test_an_offset_that_is_too_large_does_not_pass_for_shot_noise():
    y = us.measure(A, PHOTO, us.GaussianNoise(200), seed=1)
    clean, shifted = (us.reconstruct(A, values, real=True) for values in (y, y - 60))
    assert_recovered(shifted, PHOTO, 1.6 * us.relative_error(clean.x, PHOTO))


class Scrambled(us.Channel):
    """Counts, stored under labels in no order."""

    counts = us.PoissonNoise(0.002)
    labels = np.random.default_rng(0).permutation(4096)

    def log_likelihood(self, y, amplitude):
        counts = np.argsort(self.labels)[np.round(y).astype(int)]
        return self.counts.log_likelihood(0.002 * counts, amplitude)

    def sample(self, amplitude, rng):
        return self.labels[np.round(self.counts.sample(amplitude, rng) / 0.002).astype(int)]


@pytest.mark.parametrize("channel", [us.GaussianNoise(0.02), us.PoissonNoise(0.05)], ids=repr)
def test_a_table_gives_the_native_answer_from_few_integrals(channel):
    x = np.stack([complex_photo(4), complex_photo(4).T])
    y, user = us.measure(A, x, channel, seed=1), own(channel)
    y[0, 0, :5] = np.nan
    native, result = (
        us.reconstruct(A, y, noise=noise, saturation=1.5) for noise in (channel, user)
    )
    assert result.converged.all()
    assert us.relative_error(result.x, x) < 1.01 * us.relative_error(native.x, x)
    np.testing.assert_allclose(result.error_estimate, native.error_estimate, rtol=0.03)
    assert user.evaluations < 32 * y.size  # Which one pass of integrals would take.


def test_a_table_that_misses_its_channel_is_given_up():
    counts, rng = Scrambled(), np.random.default_rng(1)
    z = gaussian(8192)
    moduli = np.abs(z + 0.05 * gaussian(8192, 2))
    for channel, trusted in (counts.counts, True), (counts, False):
        y = channel.sample(0.5 * np.abs(z), rng) / 0.25
        table = Table(own(channel), y, 0.25, real=False)
        values = table.at(0.0025)[np.newaxis]
        rule = _core.message_rule(
            "table", table.places[np.newaxis], None, for_the_mean(0.0025), False, None, values
        )
        engine = _core.unfused(np.zeros(1), np.copy, lambda z, real: z, 8192, 8192)
        means = np.empty((1, 8192), complex)
        engine.run_pass(rule, moduli[np.newaxis] + 0j, means, 1, 1)
        at = table.checked
        assert table.agrees(moduli[at], (means[0].real - moduli)[at]) is trusted
