"""What an operator tells the judge of itself, and what y tells of its detector."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import unsquare as us
import verdicts
from reference import diffraction_matrix, distance, gaussian
from unsquare._statistics import dimension, fisher_quantile
from unsquare.channels.detector import Detector
from unsquare.operators.diversity import diversity
from verdicts import opaque, phases

RNG = np.random.default_rng(0)
BEAM = np.exp(-np.add.outer(*[np.linspace(-2, 2, 32) ** 2] * 2))


def test_the_light_of_a_users_operator_is_that_of_its_matrix():
    masks = phases(RNG, (3, 32, 32)) * BEAM
    matrix = diffraction_matrix(masks)
    light = np.sum(np.abs(matrix) ** 2, axis=0)
    exact = us.as_operator(opaque(us.CodedDiffraction(masks)))
    assert distance(exact.relative_light, light / light.mean()) < 1e-10
    assert exact.gram(real=False).diagonal

    # Half a detector leaves AᴴA no longer diagonal, and the light the same.
    cropped = us.as_operator(opaque(us.Dense(matrix[::2])))
    assert np.median(cropped.relative_light / exact.relative_light) == pytest.approx(1, abs=0.1)
    assert np.mean(cropped.field_of_view != exact.field_of_view) < 0.05


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (phases, True),
        (verdicts.stripes, False),
        (verdicts.two_windows, False),
        (lambda rng, shape: phases(rng, (shape[0], 8, 8)).repeat(4, 1).repeat(4, 2), False),
        (lambda rng, shape: np.tile(phases(rng, (shape[0], 16, 16)), (2, 2)), False),
    ],
    ids=["white", "stripes", "windows", "coarse", "tiles"],
)
def test_only_white_masks_are_random(make, expected, seed, hidden):
    A = us.CodedDiffraction(make(np.random.default_rng(seed), (4, 32, 32)))
    assert us.as_operator(opaque(A) if hidden else A).is_random is expected


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("copy", [np.copy, np.conj, lambda m: m * (-1) ** np.arange(64)])
def test_a_mask_that_repeats_an_earlier_one_lowers_the_diversity(copy, real):
    first, second = phases(RNG, (2, 64, 64))
    A = us.CodedDiffraction(np.stack([first, second, copy(first), copy(second)]))
    expected = 1 if copy is np.conj and not real else 0.5
    assert diversity(A, A.gram(real=real), real) == pytest.approx(expected, abs=0.1)


@given(
    shift=st.tuples(st.integers(1, 5), st.integers(0, 7)), twin=st.booleans(), real=st.booleans()
)
def test_a_look_alike_is_found_wherever_the_masks_repeat_around_x(shift, twin, real):
    rng = np.random.default_rng(shift)
    masks, x = phases(rng, (4, 12, 12)), np.zeros((12, 12), float if real else complex)
    x[:3, :3] = gaussian((3, 3), 1, x.dtype)
    patch = masks[:, 2::-1, 2::-1].conj() if twin else masks[:, :3, :3]
    down, across = 3 + shift[0], shift[1]
    masks[:, down : down + 3, across : across + 3] = patch * phases(rng, (4, 1, 1))
    A = us.CodedDiffraction(masks)
    misfits = [
        distance(us.measure(A, other), us.measure(A, x))
        for _, other in A.look_alikes(x)
        if us.squared_overlap(other, x) < 0.5
    ]
    assert min(misfits) < 1e-10


def test_an_operator_may_declare_its_own_field_of_view():
    A = us.as_operator(opaque(us.CodedDiffraction.random(600, 6, seed=0)))
    A.field_of_view = np.arange(600) < 500
    result = us.reconstruct(A, us.measure(A, gaussian(600)))
    assert result.field_of_view is A.field_of_view
    assert "100 of 600 unknowns" in result.message


@pytest.mark.parametrize("intensity", [0, 0.1, 0.5, 1, 3, 10, 100])
def test_the_noise_of_an_amplitude_matches_a_simulation(intensity):
    draws = {
        Detector(1, 0, True, 0): RNG.poisson(intensity, 200_000),
        Detector(0, 1, True, 0): RNG.normal(intensity, 1, 200_000),
    }
    for detector, y in draws.items():
        misfit = np.sqrt(np.maximum(y, 0)) - np.sqrt(intensity)
        assert detector.amplitude_variance(np.array(intensity)) == pytest.approx(
            np.mean(misfit**2), rel=0.2
        )


@pytest.mark.parametrize("photons", [3, 100, 3000])
def test_counts_are_told_from_a_cameras_levels_and_from_exact_values(photons):
    speckle = RNG.exponential(photons, 30_000)

    def detector(y):
        return Detector.of((y / y.mean()).astype(np.float32), y.mean(), None, corrected=False)

    counts = detector(RNG.poisson(speckle))
    assert counts.known
    assert counts.shot == pytest.approx(1 / photons, rel=0.05)
    assert not detector(np.round(3 * RNG.poisson(speckle) + RNG.normal(0, 6, speckle.shape))).known
    assert detector(speckle).known
    assert not detector(speckle).is_evident


@pytest.mark.parametrize(("upper", "lower"), [(2, 16), (8, 32), (30, 30), (200, 20), (1000, 1000)])
def test_fishers_quantile_is_close_and_on_the_safe_side(upper, lower):
    exact = scipy.stats.f.isf(scipy.stats.norm.sf(3.5), upper, lower)
    assert 0.95 * exact < fisher_quantile(upper, lower, 3.5) < 1.3 * exact


@pytest.mark.parametrize("directions", [3, 40])
def test_draws_show_how_many_directions_they_lie_in(directions):
    basis = np.linalg.qr(gaussian((300, directions), dtype=float))[0].T
    assert dimension(list(gaussian((60, directions), 1, float) @ basis)) == pytest.approx(
        directions, rel=0.2
    )
