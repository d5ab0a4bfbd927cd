"""Values from the papers and from independent quadratures."""

import math

import numpy as np
import pytest

import unsquare as us
from unsquare import theory
from unsquare.channels.quadrature import phase_average, posterior_moments
from unsquare.theory.model import build_model
from unsquare.theory.weak_recovery import second_moment

PRODUCT = theory.GaussianProduct(0.5)
gaussian = us.GaussianNoise


def photons(count):
    return us.PoissonNoise(1 / count)


def named(name, channel, field, delta=None):
    kind, _, level = name.partition(":")
    if kind in ("T*", "T*_delta"):
        tuned_to = None if kind == "T*" else delta
        return theory.optimal_preprocess(channel, tuned_to, field=field, floor=-math.inf)
    if kind == "mm_clip":
        return us.preprocess.floored()
    return (us.preprocess.subset if kind == "subset" else us.preprocess.trimming)(float(level))


@pytest.mark.parametrize(
    ("field", "channel", "mean", "variance"),
    [
        ("real", gaussian(0.3), 1.13772227, 0.140785422),
        ("real", photons(2), 1.10750251, 0.235438866),
        ("complex", gaussian(0.3), 1.01471494, 0.394835418),
        ("complex", photons(2), 0.972908903, 0.442611827),
    ],
)
def test_posteriors(field, channel, mean, variance):
    y, modulus = np.array(1.5), np.array(0.8)
    found = posterior_moments(channel.log_likelihood, y, modulus, 0.5, real=field == "real")
    np.testing.assert_allclose(found, [mean, variance], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("beta", "mean", "variance"), [(1, 1.17705168, 0.114549349), (2, 1.05369913, 0.389718148)]
)
def test_noiseless_posteriors(beta, mean, variance):
    amplitude = np.sqrt(1.5)
    found = amplitude * phase_average(beta * amplitude * 0.8 / 0.5, real=beta == 1)[0]
    np.testing.assert_allclose([found, 1.5 - found**2], [mean, variance], rtol=0, atol=1e-7)


@pytest.mark.parametrize(("field", "expected"), [("real", 1.90021255), ("complex", 1.800113)])
def test_second_moment(field, expected):
    law = build_model(gaussian(0.5), field).law
    assert second_moment(law, 0.5) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("field", "channel", "ensemble", "expected", "tolerance"),
    [
        ("real", None, "gaussian", 0.5, 1e-06),
        ("real", gaussian(0.1), "gaussian", 0.502094724, 1e-05),
        ("real", gaussian(0.5), "gaussian", 0.541644175, 1e-05),
        ("real", gaussian(1.0), "gaussian", 0.646590598, 1e-05),
        ("real", photons(1), "gaussian", 0.75, 1e-06),
        ("complex", None, "gaussian", 1.0, 1e-06),
        ("complex", gaussian(0.1), "gaussian", 1.00922049, 1e-05),
        ("complex", gaussian(0.5), "gaussian", 1.18963221, 1e-05),
        ("complex", gaussian(1.0), "gaussian", 1.70005648, 1e-05),
        ("complex", photons(1), "gaussian", 2.0, 1e-06),
        ("real", None, "gaussian", 0.5, 0.0001),
        ("real", None, "haar", 1.5, 0.0001),
        ("real", None, PRODUCT, 0.166666667, 0.0001),
        ("complex", None, "gaussian", 1.0, 0.0001),
        ("complex", None, "haar", 2.0, 0.0001),
        ("complex", None, PRODUCT, 0.333333333, 0.0001),
    ],
)
def test_spectral_threshold(field, channel, ensemble, expected, tolerance):
    found = theory.spectral_threshold(channel, field=field, ensemble=ensemble)
    assert found == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("field", "channel", "expected", "tolerance"),
    [
        ("real", gaussian(0.5), 0.5, 1e-09),
        ("real", us.GapChannel(0.5, 2.75824418), 8.81280849, 0.001),
        ("complex", gaussian(0.5), 1.0, 1e-09),
        ("complex", us.GapChannel(0.5, 2.33286882), 29.6139627, 0.001),
    ],
)
def test_information_threshold(field, channel, expected, tolerance):
    assert theory.information_threshold(channel, field=field) == pytest.approx(
        expected, abs=tolerance
    )


@pytest.mark.parametrize(
    ("field", "channel", "ensemble", "name", "delta", "expected"),
    [
        ("complex", None, "gaussian", "T*", 2, 0.338095655),
        ("complex", None, "gaussian", "T*", 4, 0.734490379),
        ("complex", None, "gaussian", "T*_delta", 4, 0.602327309),
        ("complex", None, "gaussian", "subset:2", 6, 0.428358756),
        ("complex", None, "gaussian", "trim:5.25", 6, 0.362599527),
        ("complex", photons(1), "gaussian", "T*", 4, 0.339091328),
        ("complex", gaussian(0.5), "gaussian", "T*", 4, 0.563431264),
        ("real", None, "gaussian", "T*", 2, 0.638881278),
        ("real", None, "gaussian", "T*_delta", 2, 0.485823712),
        ("real", None, "gaussian", "trim:7", 6, 0.519890696),
        ("real", photons(1), "gaussian", "T*", 3, 0.575027143),
        ("complex", None, "haar", "mm_clip", 4, 0.755396376),
        ("complex", None, "haar", "trim:9", 12, 0.785567719),
        ("complex", photons(1), "haar", "T*", 6, 0.542395915),
        ("complex", None, "haar", "T*", 3, 0.570096159),
        ("real", None, "haar", "T*", 2, 0.597166973),
    ],
)
def test_overlap(field, channel, ensemble, name, delta, expected):
    preprocess = named(name, channel, field, delta)
    found = theory.predicted_overlap(preprocess, delta, channel, field=field, ensemble=ensemble)
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("ensemble", "name", "first", "second"),
    [("gaussian", "T*_delta", 0.324888318, 0.25), ("haar", "mm_clip", 0.251101693, 0.140315475)],
)
def test_eigenvalues(ensemble, name, first, second):
    found = theory.spectral_prediction(named(name, None, "complex", 4), 4, ensemble=ensemble)
    assert found.eigenvalue == pytest.approx(first, abs=1e-4)
    assert found.second_eigenvalue == pytest.approx(second, abs=1e-3)


@pytest.mark.parametrize(
    ("field", "name", "expected"),
    [
        ("complex", "subset:2", 1.84726404),
        ("complex", "trim:5.25", 2.34649617),
        ("real", "subset:2.75", 0.868973252),
        ("real", "trim:7", 1.48674486),
    ],
)
def test_threshold_of_a_preprocess(field, name, expected):
    found = theory.preprocess_threshold(named(name, None, field), field=field)
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("field", "delta", "expected"), [("real", 1, 0.330975287), ("complex", 1.8, 0.341863416)]
)
def test_amp_after_three_steps(field, delta, expected):
    found = theory.amp_state_evolution(delta, snr=0.3, steps=3, field=field)
    assert found.overlap[3] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("channel", "ensemble", "overlap", "eigenvalue"),
    [(photons(1), "gaussian", 0.2857, 2), (None, "haar", 0.5714, 3)],
)
def test_lamp(channel, ensemble, overlap, eigenvalue):
    found = theory.lamp_prediction(4, channel, ensemble=ensemble)
    assert found.overlap == pytest.approx(overlap, abs=2e-4)
    assert found.eigenvalue == pytest.approx(eigenvalue)


@pytest.mark.parametrize(("field", "expected"), [("real", 0.253413297), ("complex", 0.358243403)])
def test_channel_error(field, expected):
    assert theory.channel_error(0.5, field=field) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("field", "ensemble", "information", "algorithmic"),
    [
        ("real", "gaussian", 1, 1.12847),
        ("real", "orthogonal", 1, 1.58392),
        ("real", PRODUCT, 0.5, 0.52815),
        ("real", theory.GaussianProduct(2), 1, 1.0563),
        ("complex", "gaussian", 2, 2.02671),
        ("complex", "unitary", 2, 2.26398),
        ("complex", PRODUCT, 1, 1.0002),
        ("complex", theory.GaussianProduct(2), 2, 2.0004),
    ],
)
def test_exact_recovery(field, ensemble, information, algorithmic):
    found = theory.exact_recovery_thresholds(field=field, ensemble=ensemble)
    assert found.information == pytest.approx(information)
    assert found.algorithmic == pytest.approx(algorithmic, abs=2e-4)


@pytest.mark.parametrize(
    ("field", "channel", "ensemble", "delta", "expected"),
    [
        ("real", None, "gaussian", 1, 0.523736),
        ("complex", None, "gaussian", 1.8, 0.461201),
        ("real", None, "haar", 1.55, 0.859286),
        ("complex", None, "haar", 2.2, 0.684169),
        ("complex", None, PRODUCT, 0.7, 0.789024),
        ("complex", photons(1), "gaussian", 4, 0.536414),
        ("complex", photons(1), "haar", 6, 0.285638),
        ("complex", photons(10), "haar", 4, 0.043169),
        ("real", photons(3), "haar", 4, 0.026399),
        ("complex", gaussian(0.5), "haar", 4, 0.150778),
        ("real", gaussian(0.5), "gaussian", 2, 0.134949),
    ],
)
def test_state_evolution(field, channel, ensemble, delta, expected):
    found = theory.state_evolution(delta, channel, field=field, ensemble=ensemble)
    assert found.mse == pytest.approx(expected, abs=1e-4)


def test_state_evolution_with_a_sparse_prior():
    found = theory.state_evolution(4, photons(3), ensemble="haar", prior=theory.GaussBernoulli(0.2))
    assert found.mse == pytest.approx(0.0247, abs=1e-4)


def test_state_evolution_with_a_given_spectrum():
    found = theory.state_evolution(1.8, ensemble=theory.Spectrum([0.4, 1.6]))
    assert found.mse == pytest.approx(0.625, abs=1e-3)
