"""A wrong image is never passed off as right, and the message says why."""

import warnings

import numpy as np
import pytest
import scipy.sparse

import unsquare as us
import verdicts
from reference import camera, complex_photo, gaussian

X = complex_photo(8)
A = us.CodedDiffraction.random(X.shape, 4, seed=0)
Y = us.measure(A, X)


@pytest.mark.parametrize("kind", verdicts.SOLVABLE)
def test_solvable_problems_converge(kind):
    assert [verdicts.trial(kind, seed) for seed in range(10)] == [(True, False)] * 10


@pytest.mark.parametrize("kind", verdicts.DOUBTFUL)
def test_no_doubtful_problem_is_passed_off(kind):
    assert not any(verdicts.trial(kind, seed)[1] for seed in range(6))


def failure(operator, y, **options):
    with pytest.warns(us.ConvergenceWarning) as caught:
        result = us.reconstruct(operator, y, **options)
    assert [warning.filename for warning in caught] == [__file__]
    assert not result.converged
    assert np.isfinite(result.x).all()
    return result.message


def test_too_few_measurements_are_set_against_the_threshold():
    matrix = gaussian((100, 64))
    message = failure(matrix, us.measure(matrix, gaussian(64, 1)))
    assert "too few measurements: δ = 1.56" in message
    assert "threshold of 2" in message


@pytest.mark.parametrize("operator", [A, us.Dense.gaussian(8 * 256, 256, seed=0)])
def test_amplitudes_are_named(operator):
    x = X if operator is A else gaussian(256)
    assert "seems to hold amplitudes" in failure(operator, np.sqrt(us.measure(operator, x)))


def test_a_background_is_not_taken_for_amplitudes():
    assert "background='auto'" in failure(A, Y + 0.5 * Y.mean())


@pytest.mark.parametrize("y", [Y[::-1], Y[:, ::-1]], ids=["order", "flip"])
def test_foreign_masks_are_named(y):
    assert "masks do not belong" in failure(A, y)


@pytest.mark.parametrize(
    "x", [X, gaussian(X.shape), np.abs(X) + 0.2j * gaussian(X.shape, 1, float)]
)
def test_a_complex_signal_solved_as_real_is_named(x):
    assert "seems to be complex" in failure(A, us.measure(A, x), real=True)


@pytest.mark.parametrize("shape", [(64, 64), (63, 61)])
def test_centred_patterns_are_named_only_when_they_are_misread(shape):
    x = X[: shape[0], : shape[1]]
    centred = us.CodedDiffraction.random(shape, 4, seed=0, centered=True)
    y = us.measure(centred, x)
    assert "centered=True" in failure(us.CodedDiffraction(centred.masks), y)
    assert "centered=" not in us.reconstruct(centred, y).message


@pytest.mark.parametrize("method", ["auto", "gvamp", "lbfgs", "projections"])
def test_a_repeated_mask_adds_nothing(method):
    repeated = us.CodedDiffraction(A.masks[:1] * np.exp(1j * np.arange(4))[:, None, None])
    assert "repeat each other" in failure(
        repeated, us.measure(repeated, gaussian(X.shape)), method=method
    )


def test_a_real_photo_is_not_called_complex():
    signs = us.CodedDiffraction.random((128, 128), 1, kind="sign", seed=0)
    message = failure(signs, us.measure(signs, np.abs(complex_photo(4))), real=True)
    assert "too few measurements" in message


def test_two_points_that_can_swap_their_moduli_are_not_passed_off():
    pair = us.CodedDiffraction.random(2, 6, kind="phase", seed=0)
    assert "different signals" in failure(pair, us.measure(pair, [1, 2j]))


def test_halves_that_no_mask_joins_are_not_passed_off():
    left = np.arange(64) < 32
    masks = (
        us.CodedDiffraction.random(X.shape, 8, seed=0).masks * np.stack([left, ~left] * 4)[:, None]
    )
    split = us.CodedDiffraction(masks)
    assert "parts that no measurement joins" in failure(split, us.measure(split, X))
    blocks = np.kron(np.eye(3), gaussian((60, 10)))
    assert "parts that no measurement joins" in failure(blocks, us.measure(blocks, gaussian(30)))
    large = scipy.sparse.block_diag([scipy.sparse.coo_array(gaussian((1800, 300)))] * 2)
    assert "parts that no measurement joins" in failure(large, us.measure(large, gaussian(600)))


def test_an_unknown_seen_by_one_row_is_not_passed_off():
    matrix = gaussian((400, 50))
    matrix[:, 0] = 20 * np.eye(400)[0]
    failure(matrix, us.measure(matrix, gaussian(50, 1)))


def test_one_pattern_of_a_sparse_signal_is_not_passed_off():
    single = us.CodedDiffraction(A.masks[:1])
    x = gaussian(X.shape) * (np.random.default_rng(1).random(X.shape) < 0.005)
    failure(single, us.measure(single, x), prior="sparse")


@pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")
def test_an_overfitted_start_is_not_believed():
    x, two = gaussian(X.shape), us.CodedDiffraction(A.masks[:1])
    y = us.measure(two, x)
    fit = us.reconstruct(two, y, method="projections")
    assert fit.residual < 1e-4
    assert not fit.converged
    assert not us.reconstruct(two, y, x0=fit.x).converged


def never_wrong(A, x, y=None, **options):
    with warnings.catch_warnings(action="ignore", category=us.ConvergenceWarning):
        result = us.reconstruct(A, us.measure(A, x) if y is None else y, **options)
    assert not result.converged or us.relative_error(result.x, x) < 2 * result.error_estimate + 1e-3
    return result


@pytest.mark.parametrize("faint", [1e-4, 1e-3])
def test_bright_points_in_the_wrong_place_are_not_passed_off(faint):
    x = faint * gaussian((64, 64))
    x[[5, 40], [50, 9]] += [1, 1.5]
    result = never_wrong(us.CodedDiffraction.random(x.shape, 4, seed=0), x)
    assert result.converged or "few bright points" in result.message


@pytest.mark.parametrize("seed", [3019, 5003], ids=["a rival fit", "few spare intensities"])
def test_a_small_noisy_problem_gets_a_wide_error(seed):
    assert not verdicts.trial("small dense, noisy", seed)[1]


@pytest.mark.parametrize("photons", [None, 300])
@pytest.mark.parametrize("offset", [0.1, 0.2, 0.3])
def test_a_prior_that_the_data_contradict_is_not_believed(offset, photons):
    x = camera(8) - offset
    A = us.CodedDiffraction.random(x.shape, 4, seed=0)
    y = us.measure(A, x, photons and us.PoissonNoise(np.mean(x**2) / photons), seed=0)
    result = never_wrong(A, x, y, prior="nonnegative")
    assert result.converged or "contradict the prior" in result.message


@pytest.mark.parametrize("photons", [1, 30, 1e4])
@pytest.mark.parametrize("n_masks", [2, 8])
def test_noise_does_not_pass_for_a_contradicted_prior(n_masks, photons):
    x = np.maximum(camera(8) - 0.3, 0)
    A = us.CodedDiffraction.random(x.shape, n_masks, seed=0)
    y = us.measure(A, x, us.PoissonNoise(np.mean(x**2) / photons), seed=0)
    assert never_wrong(A, x, y, prior="nonnegative").reason in (None, "no_better_than_blank")


def test_a_real_signal_under_a_real_matrix_keeps_its_notes():
    A, x = us.Dense.gaussian(400, 40, real=True, seed=0), gaussian(40, dtype=float)
    message = us.reconstruct(A, us.measure(A, x), valid=np.arange(400) >= 7).message
    assert "7 of 400" in message
    assert "real=True" in message
