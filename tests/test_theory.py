"""Closed forms, identities, bad input and the command."""

import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import unsquare as us
from unsquare import theory
from unsquare.cli import main

BETA = {"real": 1, "complex": 2}
fields = st.sampled_from(list(BETA))
few = settings(max_examples=15)
ENSEMBLES = ["gaussian", "haar", theory.GaussianProduct(0.7), theory.Spectrum([0, 1, 1, 2])]


@few
@given(fields, st.floats(-3, 6), st.floats(-6, 6))
def test_poisson_thresholds_in_any_units(field, log_photons, log_intensity):
    photons, intensity, half = 10**log_photons, 10**log_intensity, BETA[field] / 2
    channel = us.PoissonNoise(intensity / photons)
    for threshold in theory.spectral_threshold, theory.information_threshold:
        found = threshold(channel, field=field, mean_intensity=intensity)
        assert found == pytest.approx(half * (1 + half / photons), rel=1e-6)


@few
@given(st.floats(-3, 1), st.floats(-6, 6))
def test_gaussian_thresholds_in_any_units(log_sigma, log_intensity):
    sigma, intensity = 10**log_sigma, 10**log_intensity

    def integrand(y):
        density = stats.exponnorm.pdf(y, 1 / sigma, scale=sigma)
        m = y - sigma**2 + sigma**2 * stats.norm.pdf(y, scale=sigma) / density
        return density * (m - 1) ** 2

    y = sigma * np.sinh(np.linspace(-math.asinh(9), math.asinh(9 + 50 / sigma), 4001))
    channel = us.GaussianNoise(sigma * intensity)
    found = theory.spectral_threshold(channel, mean_intensity=intensity)
    assert found == pytest.approx(1 / integrate.simpson(integrand(y), x=y), rel=1e-6)
    assert theory.information_threshold(channel, mean_intensity=intensity) == 1


@few
@given(st.floats(0.05, 12))
def test_the_threshold_of_an_unannounced_jump(level):
    found = theory.preprocess_threshold(lambda y: y > level)
    # K = T / (s − T) takes one value, so the two conditions meet at δ = e^level / level²
    assert found == pytest.approx(math.exp(level) / level**2, rel=1e-5)


@pytest.mark.parametrize("ensemble", ENSEMBLES)
@pytest.mark.parametrize("field", BETA)
@pytest.mark.parametrize("channel", [None, us.GaussianNoise(0.7), us.PoissonNoise(0.4)])
def test_the_best_preprocess_and_message_passing_share_a_threshold(channel, field, ensemble):
    model = {"channel": channel, "field": field, "ensemble": ensemble}
    threshold = theory.spectral_threshold(**model)
    best = theory.optimal_preprocess(channel, field=field, floor=-math.inf)
    assert theory.preprocess_threshold(best, **model) == pytest.approx(threshold, rel=1e-4)
    below, above = theory.state_evolution(threshold * np.array([0.999, 1.001]), **model).mse
    assert below == 1 > above
    # Above it, the top eigenvalue of M_TAP is zero.
    assert theory.spectral_prediction(best, 5, **model).eigenvalue == pytest.approx(1 / 5)


@few
@given(st.sampled_from(ENSEMBLES), fields, st.floats(1.01, 12), st.floats(0.01, 5))
def test_methods_rank_as_they_must(ensemble, field, delta, offset):
    model = {"channel": us.PoissonNoise(0.25), "field": field, "ensemble": ensemble}
    best = theory.optimal_preprocess(model["channel"], field=field)
    errors = [
        theory.mmse(delta, **model),
        theory.state_evolution(delta, **model).mse,
        1 - theory.predicted_overlap(best, delta, **model),
        1 - theory.predicted_overlap(us.preprocess.Rational(offset), delta, **model),
    ]
    assert np.diff([0, *errors, 1]).min() > -1e-6


@pytest.mark.parametrize("field", BETA)
def test_noiseless_closed_forms(field):
    y, delta, half = np.array([0.0, 0.3, 1, 7]), np.array([0.3, 1.5, 9]), BETA[field] / 2
    expected = us.preprocess.optimal(3, real=field == "real")(y)
    np.testing.assert_allclose(
        theory.optimal_preprocess(delta=3, field=field)(y), expected, atol=1e-9
    )
    found = theory.lamp_prediction(delta, field=field).overlap
    np.testing.assert_allclose(found, np.maximum(delta - half, 0) / (delta + 2), atol=1e-8)


@pytest.mark.parametrize("variance", [0.97, 0.2, 1e-3, 1e-8])
def test_the_real_noiseless_error(variance):
    def integrand(w):
        return w * special.k1(w) / math.cosh(w * math.sqrt(1 - variance))

    expected = 2 / math.pi * variance**1.5 * integrate.quad(integrand, 0, 60)[0]
    assert theory.channel_error(variance, field="real") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("beta", [1, 2])
@pytest.mark.parametrize("snr", [0.01, 3, 500])
def test_the_sparse_prior_against_its_posterior_variance(beta, snr):
    fraction, slab = 0.1, 1 / (0.1 + snr)

    def integrand(square):
        zero, other = (
            stats.gamma.pdf(square, beta / 2, scale=2 * power / beta)
            for power in (snr, snr + snr**2 / fraction)
        )
        density = (1 - fraction) * zero + fraction * other
        chance = fraction * other / density
        return density * (chance * slab + chance * (1 - chance) * slab**2 * square)

    square = snr * np.geomspace(1e-18, 60 * (1 + snr / fraction), 4001)
    expected = integrate.simpson(integrand(square) * square, x=np.log(square))
    found = theory.GaussBernoulli(fraction).mmse(np.array(snr), beta)
    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("prior", ["gaussian", theory.GaussBernoulli(0.4)])
@pytest.mark.parametrize("ensemble", ENSEMBLES)
def test_the_potential_peaks_at_the_fixed_point(ensemble, prior):
    model = {"channel": us.PoissonNoise(0.5), "ensemble": ensemble, "prior": prior}
    variance = theory.state_evolution(4, **model).variance
    potential = theory.replica_potential([*variance * np.array([0.99, 1, 1.01]), 1], 4, **model)
    assert potential.argmax() == 1
    assert potential[-1] == pytest.approx(0, abs=1e-8)


def test_the_potential_against_a_sum_over_counts():
    def evidence(variance):
        omega = np.linspace(-8, 8, 161)[:, None, None]
        z = math.sqrt(1 - variance) * omega + math.sqrt(variance) * omega.ravel()
        weight = stats.norm.pdf(omega.ravel()) * 0.1
        p = stats.poisson.pmf(np.arange(60)[:, None], z**2) @ weight
        return weight @ special.xlogy(p, p).sum(axis=1)

    expected = 3 * (evidence(0.3) - evidence(1)) + (1 - 0.3 + math.log(0.3)) / 2
    found = theory.replica_potential(0.3, 3, us.PoissonNoise(), field="real")
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("model", "floor"),
    [
        ({"field": "real"}, 0),
        ({"ensemble": "unitary"}, 0),
        ({"field": "real", "ensemble": theory.GaussianProduct(0.5)}, 0.5),
        ({"ensemble": theory.Spectrum([0, 1, 1, 1])}, 0.25),
        ({"prior": theory.GaussBernoulli(0.3)}, 0),
    ],
)
def test_the_computational_gap(model, floor):
    found = theory.exact_recovery_thresholds(**model)
    delta = np.outer([found.information, found.algorithmic], [0.999, 1.001])
    assert (theory.mmse(delta, **model) > floor + 1e-6).tolist() == [[True, False], [False, False]]
    errors = theory.state_evolution(delta, **model).mse
    assert (errors > floor + 1e-6).tolist() == [[True, True], [True, False]]
    assert errors[1, 1] == pytest.approx(floor)


def test_faint_noise_moves_the_information_threshold_little():
    below, above = theory.mmse([1.99, 2.2], us.GaussianNoise(1e-4), ensemble="unitary")
    assert below == 1
    assert above < 1e-5 < theory.state_evolution(2.2, us.GaussianNoise(1e-4), ensemble="haar").mse


@pytest.mark.parametrize("prior", ["gaussian", theory.GaussBernoulli(0.5)])
def test_amp_ends_where_gvamp_does(prior):
    delta, channel = [1, 3, 6], us.PoissonNoise(0.5)
    steps = theory.amp_state_evolution(delta, channel, snr=0.05, steps=300, prior=prior)
    assert steps.mse.shape == (3, 301)
    expected = theory.state_evolution(delta, channel, prior=prior).mse
    np.testing.assert_allclose(steps.mse[:, -1], expected, atol=1e-8)
    assert not theory.amp_state_evolution(6, snr=0, steps=50).snr.any()
    assert theory.amp_state_evolution(6, snr=1, steps=2000).mse[-1] < 1e-20


def test_operators_stand_for_their_spectra():
    masks = us.CodedDiffraction.random((8, 8), 3, kind="phase", seed=0)
    assert theory.spectral_threshold(ensemble=masks) == pytest.approx(2)
    assert theory.exact_recovery_thresholds(ensemble=masks).algorithmic == pytest.approx(
        2.264, abs=1e-3
    )
    dense = us.Dense.gaussian(900, 300, seed=0)
    for field in "complex", "real-signal":
        found = theory.predicted_overlap(us.preprocess.mild(), 3, field=field, ensemble=dense)
        expected = theory.predicted_overlap(us.preprocess.mild(), 3, field=field)
        assert found == pytest.approx(expected, abs=0.005)


def test_results_take_the_shape_of_delta():
    grid = np.linspace(0.5, 6, 70).reshape(7, 10)
    for function in theory.mmse, lambda delta: theory.predicted_overlap(np.tanh, delta):
        assert type(function(6)) is float
        assert function(grid).shape == grid.shape
        assert function(grid)[-1, -1] == pytest.approx(function(6))


@pytest.mark.parametrize(
    ("preprocess", "channel"),
    [
        (us.preprocess.plain(), None),
        (us.preprocess.plain(), us.PoissonNoise()),
        (np.log, None),
        (lambda y: 1 / y, None),
        (lambda y: 1 / abs(y - 2.1), None),
        (lambda y: np.exp(y**2), None),
        (lambda y: 1 - 1 / y, us.GaussianNoise(0.3)),
    ],
)
def test_a_preprocess_unbounded_above_is_refused(preprocess, channel):
    with pytest.raises(ValueError, match=r"unbounded above|infinity"):
        theory.predicted_overlap(preprocess, 4, channel)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.mmse(0), "positive, finite delta"),
        (lambda: theory.mmse([2, math.nan]), "positive, finite delta"),
        (lambda: theory.mmse(2j), "real delta"),
        (lambda: theory.state_evolution(0.9, ensemble="haar"), "outside this ensemble's range"),
        (lambda: theory.mmse(0.9, field="real-signal", ensemble="haar"), "range"),
        (lambda: theory.predicted_overlap(np.tanh, 0.9, ensemble="haar"), "range"),
        (lambda: theory.predicted_overlap(lambda y: 1.0, 2), "shape"),
        (lambda: theory.predicted_overlap(np.arcsin, 2), "NaN"),
        (lambda: theory.predicted_overlap(2, np.tanh), "delta"),
        (lambda: theory.mmse(2, field="quaternion"), "field"),
        (lambda: theory.mmse(2, ensemble="fourier"), "ensemble"),
        (lambda: theory.mmse(2, ensemble=np.eye(3)), "real operator"),
        (lambda: theory.mmse(2, ensemble=[1, 2], field="real-signal"), "operator itself"),
        (lambda: theory.mmse(2, ensemble=us.CodedDiffraction(np.ones((2, 9, 9)))), "mean zero"),
        (lambda: theory.mmse(2, prior="flat"), "prior"),
        (lambda: theory.mmse(2, mean_intensity=0), "mean_intensity"),
        (lambda: theory.optimal_preprocess(delta=1), "above the threshold"),
        (lambda: theory.replica_potential(0, 2), "variance"),
        (lambda: theory.amp_state_evolution(2, snr=-1, steps=3), "snr"),
        (lambda: theory.Spectrum([1, -1]), "negative"),
        (lambda: theory.GaussianProduct(0), "gamma"),
        (lambda: theory.GaussBernoulli(1.5), "fraction"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--field real", [0.5, 0.5, 1, 1.1285]),
        ("--ensemble unitary", [2, 2, 2.264]),
        ("--field real-signal --ensemble orthogonal --photons 1", [1.5, 1, 1.132]),
        ("--sigma 0.5", [1, 1.1896, 2, 2.0267]),
        ("--ensemble product --gamma 0.5", [0.3333, 1, 1.0002]),
    ],
)
def test_the_command_prints_the_table(options, expected, capsys):
    assert main(["thresholds", *options.split()]) == 0
    rows = capsys.readouterr().out.splitlines()[3:]
    assert [float(row.split()[-1]) for row in rows] == expected


@pytest.mark.parametrize("options", ["--photons 0", "--sigma -1", "--gamma 2"])
def test_the_command_names_a_bad_option(options, capsys):
    assert main(["thresholds", *options.split()]) == 1
    assert options.split()[0] in capsys.readouterr().err


def test_the_command_draws(tmp_path):
    assert main(["thresholds", "--ensemble", "haar", "--plot", str(tmp_path / "error.svg")]) == 0
    assert "G-VAMP" in (tmp_path / "error.svg").read_text()


def test_the_theory_is_loaded_only_when_used():
    script = """
import sys, unsquare, unsquare.cli
slow = {"scipy.special", "scipy.optimize", "scipy.integrate", "unsquare.theory"}
assert not slow & set(sys.modules)
assert unsquare.theory.spectral_threshold() > 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)
