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
from unsquare.priors.blocks import BlockMixture
from unsquare.priors.canvas import Canvas


def spans(size, shift):
    """Each block's place, and the points that it answers for."""
    for first in range(shift - 8, size, 8):
        if own := range(max(first, 0), min(first + 8, size)):
            start = min(own.start, size - 8)
            yield slice(start, start + 8), slice(own.start - start, own.stop - start)


def slow_sweep(image, classes, deviation, turn):
    noise, energy = np.zeros_like(image), np.zeros((len(classes), 64, 16))
    for k in range(8):
        shifted = spans(image.shape[0], k), spans(image.shape[1], 3 * k % 8)
        for (down, own_rows), (across, own_columns) in itertools.product(*shifted):
            c = dctn(image[down, across], norm="ortho").ravel() / deviation
            phase = np.sign(c[0]) * np.exp(1j * turn) if len(classes) == 2 else 1
            parts, kept = [(c / phase).real, (c / phase).imag], 0
            share = np.ones((8, 8))[own_rows, own_columns].size / 64
            for part, table, unit, total in zip(parts, classes, (1, 1j), energy, strict=False):
                chances = softmax(table[0] - part[1:] ** 2 @ table[2:] / 2)
                kept = kept + unit * part * (table[1:] @ chances)
                total += share * np.outer(part**2, chances)
            block = idctn((kept * phase * deviation).reshape(8, 8), norm="ortho")
            noise[down, across][own_rows, own_columns] += block[own_rows, own_columns] / 8
    return noise, energy


def sweep(images, classes, threads=1):
    rows = images.reshape(1, -1)
    noise, table = np.full_like(rows, np.nan), classes.astype(rows.real.dtype).reshape(1, -1)
    settings = np.array([[0.7, 0.3]])
    sums = _core.block_mixture(rows, noise, [0], images.shape[-2:], table, settings, None, threads)
    return noise.reshape(images.shape), sums.reshape(len(classes), -1)


def random_classes(parts):
    return np.random.default_rng(1).random((parts, 65, 16))


@settings(max_examples=12)
@given(st.integers(8, 27), st.integers(8, 41), st.sampled_from("fdFD"))
def test_the_sweep_matches_the_definition(height, width, kind):
    image, classes = 1 + gaussian((height, width), dtype=kind), random_classes(1 + kind.isupper())
    noise, sums = sweep(image, classes)
    expected, energy = slow_sweep(image.astype(np.result_type(image, float)), classes, 0.7, 0.3)
    accuracy = 2e-5 if kind in "fF" else 1e-10
    assert distance(noise, expected) < accuracy
    assert distance(sums[:, 16:-2].reshape(energy.shape), energy) < accuracy
    assert sums[0, :16].sum() == pytest.approx(image.size / 8, rel=1e-5)


def test_planes_are_apart_and_threads_change_nothing():
    images, classes = gaussian((2, 203, 260), dtype=np.complex64), random_classes(2)
    noise, sums = sweep(images, classes)
    np.testing.assert_array_equal(noise[1], sweep(images[1], classes)[0])
    for found, expected in zip(sweep(images, classes, threads=3), (noise, sums), strict=True):
        np.testing.assert_array_equal(found, expected)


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
        blocks.remove(noisy, np.array([0.0025]), noise, row, row)
        removal = blocks.remove(noisy + step * probe, np.array([0.0025]), noise, row, row)
        found.append(noise[0])
    measured = 1 - np.mean((found[1] - found[0]) * probe) / 1e-6
    assert removal.divergence[0, 0] == pytest.approx(measured, abs=0.015)


@pytest.mark.parametrize(
    "change",
    [{"plane": (7, 16)}, {"plane": (9, 9)}, {"rows": [1]}, {"rows": [0, 0]}, {"rows": []}],
    ids=str,
)
def test_the_core_refuses_what_would_take_it_out_of_bounds(change):
    arguments = {"noisy": np.ones((1, 112)), "noise": np.ones((1, 112)), "rows": [0]}
    arguments |= {"plane": (8, 14), "classes": np.ones((1, 65 * 16)), "settings": np.ones((1, 2))}
    _core.block_mixture(**arguments, beam=None, threads=1)
    with pytest.raises(ValueError, match="expected"):
        _core.block_mixture(**arguments | change, beam=None, threads=1)
