"""The core's rules, against quadrature and closed forms."""

import numpy as np
import pytest

import unsquare as us
from reference import distance, for_the_mean, gaussian
from unsquare import _core
from unsquare.channels.quadrature import phase_average
from unsquare.channels.table import Table

COUNT = 3001


def through(rule_for, fields, y):
    """A rule applied to the fields as they are. Returns them, and its sums."""
    precision = y.dtype
    engine = _core.unfused(np.zeros(1, precision), np.copy, lambda z, real: z, COUNT, COUNT)
    x = fields.astype(np.result_type(precision, np.complex64))[np.newaxis]
    out = np.empty_like(x)
    sums = engine.run_pass(rule_for(engine.pack(y[np.newaxis], np.nan, 1)), x, out, 1, 1)
    return out[0], sums[0]


def posterior(name, level, y, omega, variance, real, more=None):
    def rule(packed):
        return _core.message_rule(
            name, packed, None, for_the_mean(variance, level), real, None, more
        )

    mean, sums = through(rule, omega, y)
    return mean, variance - sums[0] / COUNT


def draw(channel, variance, real, precision):
    kind = float if real else complex
    omega = np.sqrt(1 - variance) * gaussian(COUNT, 1, kind)
    z = omega + np.sqrt(variance) * gaussian(COUNT, 2, kind)
    return omega, channel.sample(np.abs(z), np.random.default_rng(3)).astype(precision)


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("variance", [0.5, 1e-2, 1e-4])
@pytest.mark.parametrize(
    ("name", "level", "accuracy"),
    [
        ("poisson", 10, 2e-3),
        ("poisson", 1, 2e-3),
        ("poisson", 0.1, 0.03),
        ("poisson", 1e-6, 0.03),
        ("gaussian", 0.01, 0.08),
        ("gaussian", 0.5, 0.08),
    ],
)
def test_posteriors_match_quadrature(name, level, accuracy, variance, real, precision):
    channel = {"poisson": us.PoissonNoise, "gaussian": us.GaussianNoise}[name](level)
    omega, y = draw(channel, variance, real, precision)
    modulus, spread = channel.posterior(y, np.abs(omega), variance, real=real)
    mean, found_spread = posterior(name, level, y, omega, variance, real)
    # G-VAMP uses how far the mean moves, and how much the variance falls.
    rounding = 2 * float(np.finfo(precision).eps)
    move = modulus * np.sign(omega) - omega
    assert np.std(mean - omega - move) < accuracy * np.std(move) + rounding
    fall = 1 - spread.mean() / variance
    assert 1 - found_spread / variance == pytest.approx(fall, rel=accuracy, abs=rounding)


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("variance", [0.5, 1e-2])
@pytest.mark.parametrize(
    ("channel", "accuracy"),
    [
        (us.ShotNoise(0.4), 0.12),
        (us.ShotNoise(0.4, clipped=True), 0.12),
        (us.ShotNoise(1e-3), 0.01),
        (us.CameraNoise(0.01, 0.03), 0.03),
        (us.CameraNoise(1e-4, 0.3, clipped=True), 0.03),
        (us.CameraNoise(0.3, 0.3), 0.2),  # The third moment of the counts is only roughly right.
    ],
    ids=repr,
)
def test_the_posteriors_of_cameras_match_quadrature(channel, accuracy, variance, real, precision):
    omega, y = draw(channel, variance, real, precision)
    more, some = channel.relative_parameters(np.ones(1)), slice(None, None, 10)
    more = None if more is None else more.astype(precision)
    mean, spread = posterior(channel.rule, channel.gain, y, omega, variance, real, more)
    modulus, _ = channel.posterior(y[some], np.abs(omega[some]), variance, real=real)
    move = (modulus - np.abs(omega[some])) * np.sign(omega[some])
    assert np.std((mean - omega)[some] - move) < accuracy * np.std(move)
    # The fall in variance is what the mean's derivative makes it.
    steps = [1e-3 * variance**0.5 * turn for turn in ((1,) if real else (1, 1j))]
    y, more = y.astype(float), None if more is None else more.astype(float)
    slopes = [
        (
            posterior(channel.rule, channel.gain, y, omega + step, variance, real, more)[0]
            - posterior(channel.rule, channel.gain, y, omega - step, variance, real, more)[0]
        )
        / (2 * step)
        for step in steps
    ]
    assert 1 - spread / variance == pytest.approx(1 - np.mean(slopes).real, rel=0.03)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("variance", [0.5, 1e-2, 1e-4])
@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("channel", [us.GaussianNoise(0.01), us.PoissonNoise(0.1)], ids=repr)
def test_a_table_matches_quadrature(channel, variance, real, precision):
    omega, y = draw(channel, variance, real, precision)
    table = Table(channel, y, 1.0, real=real)
    values = table.at(variance).astype(precision)[np.newaxis]
    mean, found_spread = posterior("table", 0, table.places, omega, variance, real, values)
    modulus, spread = channel.posterior(y, np.abs(omega), variance, real=real)
    move = modulus * np.sign(omega) - omega
    assert np.std(mean - omega - move) < 0.1 * np.std(move)
    assert variance - found_spread == pytest.approx(variance - spread.mean(), rel=0.05)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("variance", [0.9, 0.1, 1e-3])
def test_the_noiseless_posterior_matches_bessel_functions(variance, real):
    omega, y = draw(us.Noiseless(), variance, real, np.float64)
    cosine = phase_average((1 if real else 2) * np.sqrt(y) * np.abs(omega) / variance, real=real)[0]
    mean, spread = posterior("noiseless", 0, y, omega, variance, real)
    assert distance(mean - omega, np.sign(omega) * np.sqrt(y) * cosine - omega + 0j) < 2e-3
    assert spread == pytest.approx(np.mean(y * (1 - cosine**2)), rel=2e-3)


LOSSES = {
    "amplitude": lambda y, i: (np.sqrt(i) - np.sqrt(y)) ** 2,
    "intensity": lambda y, i: (i - y) ** 2 / 2,
    "poisson": lambda y, i: (i - y - (y + 1e-3) * np.log((i + 1e-3) / (y + 1e-3))) / 2,
}


@pytest.mark.parametrize("name", LOSSES)
def test_gradients_match_finite_differences_and_skip_gaps(name):
    z, y = draw(us.Noiseless(), 0.01, False, np.float64)
    y[::7] = np.nan
    gradient, sums = through(lambda packed: _core.gradient_rule(name, packed), z, y)
    loss = lambda fields: np.nansum(LOSSES[name](y, np.abs(fields) ** 2))  # noqa: E731
    step = 1e-6 * gaussian(COUNT, 5)
    assert sums[0] == pytest.approx(loss(z), rel=1e-8)
    assert 4 * np.vdot(gradient, step).real == pytest.approx(
        loss(z + step) - loss(z - step), rel=1e-5
    )
