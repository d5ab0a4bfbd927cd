"""The core's sweep of the block mixture, against SciPy's cosine transform."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.fft import dctn, idctn
from scipy.special import softmax

from reference import camera, distance, gaussian
from unsquare import _core
from unsquare.backends import Cpu
from unsquare.priors import Signals
from unsquare.priors.blocks import BlockMixture, mixture_type
from unsquare.priors.canvas import Canvas


def spans(size, shift):
    """Each block's place, and the points that it answers for."""
    for first in range(shift - 8, size, 8):
        if own := range(max(first, 0), min(first + 8, size)):
            start = min(own.start, size - 8)
            yield slice(start, start + 8), slice(own.start - start, own.stop - start)


def slow_sweep(image, classes, v, turn, shifts):
    """The noise, and each part's counts and energies."""
    noise, deviation = np.zeros_like(image), np.sqrt(v)
    counts, energy = np.zeros((len(classes), 16)), np.zeros((len(classes), 64, 16))
    for k in [1, 4, 7, 2, 5, 0, 3, 6][:shifts]:
        shifted = spans(image.shape[0], k), spans(image.shape[1], 3 * k % 8)
        for (down, own_rows), (across, own_columns) in itertools.product(*shifted):
            c = dctn(image[down, across], norm="ortho").ravel() / deviation
            phase = np.sign(c[0]) * np.exp(1j * turn) if len(classes) == 2 else 1
            parts, kept = [(c / phase).real, (c / phase).imag], 0
            share = np.ones((8, 8))[own_rows, own_columns].size / 64
            for i, unit in enumerate((1, 1j)[: len(classes)]):
                part, variances = parts[i], 1 + classes[i]["power"] / v
                misfit = (part[:, np.newaxis] ** 2 / variances + np.log(variances))[1:].sum(axis=0)
                chances = softmax(np.log(classes[i]["weight"]) - misfit / 2)
                kept = kept + unit * part * ((1 / variances) @ chances)
                counts[i] += share * chances
                energy[i] += share * np.outer(part**2, chances)
            block = idctn((kept * phase * deviation).reshape(8, 8), norm="ortho")
            noise[down, across][own_rows, own_columns] += block[own_rows, own_columns] / shifts
    return noise, counts, energy


V = 0.49


def sweep(images, mixture, shifts=8, threads=1):
    """The noise, what the core says of it, and the mixture that it has learned."""
    rows, learned, plane = images.reshape(1, -1), mixture.copy(), images.shape[-2:]
    noise = np.full_like(rows, np.nan)
    removal = _core.block_mixture(
        rows, noise, [0], plane, learned, [0], [V], [shifts], None, threads
    )
    return noise.reshape(images.shape), removal, learned


def random_mixture(parts):
    rng, mixture = np.random.default_rng(1), np.zeros(1, mixture_type(parts))
    mixture["turn"], mixture["parts"]["learned_at"] = 0.3, V
    mixture["parts"]["weight"] = rng.dirichlet(np.ones(16), parts)
    mixture["parts"]["power"] = 3 * rng.random((parts, 64, 16))
    return mixture


@settings(max_examples=16)
@given(st.integers(8, 27), st.integers(8, 41), st.sampled_from("fdFD"), st.sampled_from([2, 8]))
def test_the_sweep_matches_the_definition(height, width, kind, shifts):
    image, mixture = 1 + gaussian((height, width), dtype=kind), random_mixture(1 + kind.isupper())
    noise, _, learned = sweep(image, mixture, shifts)
    classes, exact = mixture["parts"][0], image.astype(np.result_type(image, float))
    expected, counts, energy = slow_sweep(exact, classes, V, 0.3, shifts)
    accuracy = 2e-5 if kind in "fF" else 1e-10
    assert distance(noise, expected) < accuracy

    # The step of EM, in which the old variances count as one block.
    counts = counts[:, np.newaxis]
    mean = (energy + 1 + classes["power"] / V) / (counts + 1)
    scatter = np.sqrt(2 / (counts * min(1, 3 / shifts) + 1))
    above = (mean - 1) / scatter
    power = V * scatter * np.maximum(above**3 / (1 + above**2), 0.2)
    assert distance(learned["parts"]["power"][0, :, 1:], power[:, 1:]) < accuracy
    weights = (counts[:, 0] + 1) / (image.size * shifts / 64 + 16)
    assert distance(learned["parts"]["weight"][0], weights) < accuracy


@pytest.mark.parametrize("begun", [False, True])
def test_threads_change_nothing(begun):
    images = gaussian((2, 203, 260), dtype=np.complex64)
    mixture = random_mixture(2) if begun else np.zeros(1, mixture_type(2))
    for found, expected in zip(
        sweep(images, mixture, threads=3), sweep(images, mixture), strict=True
    ):
        np.testing.assert_array_equal(found, expected)


def test_planes_are_apart():
    images, mixture = gaussian((2, 203, 260), dtype=np.complex64), random_mixture(2)
    np.testing.assert_array_equal(sweep(images, mixture)[0][1], sweep(images[1], mixture)[0])


def errors_of_calls(x, calls):
    """Over the noise's deviation, for one mixture that is called with each (deviation, rough)."""
    signals, row, found = Signals(x.shape, x.dtype, Cpu(1)), np.arange(1), []
    blocks = BlockMixture(signals, Canvas(signals), 1, real=True)
    for deviation, rough in calls:
        added = deviation * gaussian(x.size, 1, float)[np.newaxis]
        noise, variance = np.empty_like(added), np.array([deviation**2])
        blocks.remove(x.ravel() + added, variance, noise, row, row, np.array([rough]))
        found.append(distance(noise, added))
    return found


def test_a_first_call_is_nearly_as_good_as_a_tenth():
    errors = errors_of_calls(camera(2).astype(float), [(0.05, False)] * 10)
    assert errors[0] < 1.02 * errors[-1]


@pytest.mark.parametrize("deviation", [0.03, 0.01, 1e-4])
def test_detail_that_more_noise_had_hidden_is_kept(deviation):
    x = camera(2).astype(float)
    after_more = errors_of_calls(x, [(0.05, False), (deviation, False)])[-1]
    assert after_more < 1.05 * errors_of_calls(x, [(deviation, False)])[-1]


def test_a_rough_call_learns_what_an_enlarged_image_is_like_at_every_shift():
    x = camera(4).astype(float).repeat(2, axis=0).repeat(2, axis=1)
    after_rough = errors_of_calls(x, [(0.01, True), (0.01, False)])[-1]
    assert after_rough < 1.05 * errors_of_calls(x, [(0.01, False)] * 2)[-1]


def test_the_divergence_matches_a_finite_difference():
    x = camera(4)[:101, :90]
    noisy, probe = (
        (x + 0.05 * gaussian(x.shape, 1, float)).reshape(1, -1),
        np.sign(gaussian(x.size, 2, float)),
    )
    signals, row = Signals(x.shape, noisy.dtype, Cpu(1)), np.arange(1)
    found = []
    for step in (0, 1e-6):
        blocks, noise = BlockMixture(signals, Canvas(signals), 1, real=True), np.empty_like(noisy)
        call = np.array([0.0025]), noise, row, row, np.array([False])
        blocks.remove(noisy, *call)
        removal = blocks.remove(noisy + step * probe, *call)
        found.append(noise[0])
    measured = 1 - np.mean((found[1] - found[0]) * probe) / 1e-6
    assert removal.divergence[0, 0] == pytest.approx(measured, abs=0.015)


@pytest.mark.parametrize(
    "change",
    [
        {"plane": (7, 16)},
        {"plane": (9, 9)},
        {"rows": [1]},
        {"rows": [0, 0]},
        {"rows": []},
        {"items": [1]},
        {"variances": []},
        {"shifts": [0]},
        {"shifts": [9]},
        {"mixtures": random_mixture(2)},
        {"mixtures": np.zeros(1)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_the_core_refuses_what_would_take_it_out_of_bounds(change):
    arguments = {"noisy": np.ones((1, 112)), "noise": np.ones((1, 112)), "rows": [0]}
    arguments |= {
        "plane": (8, 14),
        "mixtures": random_mixture(1),
        "items": [0],
        "variances": [V],
        "shifts": [8],
    }
    _core.block_mixture(**arguments, beam=None, threads=1)
    with pytest.raises(ValueError, match="expected"):
        _core.block_mixture(**arguments | change, beam=None, threads=1)
