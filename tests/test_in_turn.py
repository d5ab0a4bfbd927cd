"""Message passing in turn through `reconstruct`, against one group and against its own end."""

import warnings

import numpy as np
import pytest
import skimage.data
from hypothesis import given, settings
from hypothesis import strategies as st

import unsquare as us
from reference import gaussian
from unsquare.priors.blocks import BlockMixture
from unsquare.priors.spectrum import Bands

PHOTO = skimage.data.camera()[::6, ::5] / 255
X = PHOTO * np.exp(2j * skimage.data.astronaut()[::6, ::5, 0] / 255)


def as_one_group(A):
    same = A.replace()
    same.has_unitary_patterns = False
    return same


def counts(A, x, photons, seed=0):
    """Photon counts, and x in their units."""
    x = x * np.sqrt(photons / us.measure(A, x).mean())
    return np.random.default_rng(seed).poisson(us.measure(A, x)), x


def calls_of(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or method(*given))
    return calls


@settings(max_examples=25)
@given(
    st.sampled_from(["quaternary", "octanary", "phase"]),
    st.integers(3, 8),
    st.sampled_from([PHOTO, X, gaussian(X.shape)]),
    st.sampled_from([np.complex64, np.complex128]),
    st.integers(0, 99),
)
def test_exact_data_take_far_fewer_passes_than_one_group(kind, count, x, dtype, seed):
    A = us.CodedDiffraction.random(x.shape, count, kind=kind, dtype=dtype, seed=seed)
    y, real = us.measure(A, x), np.isrealobj(x)
    turns, at_once = (us.reconstruct(each, y, real=real) for each in (A, as_one_group(A)))
    assert turns.converged
    assert turns.passes <= 0.75 * at_once.passes + 2
    assert 0.8 < us.relative_error(turns.x, x) / turns.error_estimate < 1.25


@settings(max_examples=20)
@given(
    st.sampled_from([4, 8]),
    st.sampled_from([PHOTO, X, np.exp(2j * PHOTO)]),
    st.floats(np.log(30), np.log(1e4)),
    st.integers(0, 99),
)
def test_noisy_data_stop_near_the_end_of_one_group(count, x, log_photons, seed):
    A = us.CodedDiffraction.random(x.shape, count, seed=seed)
    (y, x), real = counts(A, x, np.exp(log_photons), seed), np.isrealobj(x)
    turns, at_once = (us.reconstruct(each, y, real=real) for each in (A, as_one_group(A)))
    error = us.relative_error(turns.x, x)
    assert turns.converged
    assert turns.passes <= 10
    assert error < 1.05 * us.relative_error(at_once.x, x)
    assert 0.8 < turns.error_estimate / error < 1.25


def test_a_tol_of_zero_goes_on_to_the_end():
    A = us.CodedDiffraction.random(X.shape, 4, seed=0)
    y, x = counts(A, X, 1000)
    quick, patient = (us.reconstruct(A, y, tol=tol) for tol in (None, 0))
    assert patient.converged
    assert patient.passes > quick.passes
    assert 1 < us.relative_error(quick.x, x) / us.relative_error(patient.x, x) < 1.04


@settings(max_examples=30)
@given(
    st.sampled_from(["quaternary", "octanary", "binary"]),
    st.integers(3, 12),
    st.sampled_from(["auto", "flat"]),
    st.sampled_from([np.complex64, np.complex128]),
    st.integers(0, 99),
)
def test_passes_at_the_level_of_rounding_stay_there(kind, count, prior, dtype, seed):
    A = us.CodedDiffraction.random(
        (24, 40), count + 6 * (kind == "binary"), kind=kind, dtype=dtype, seed=seed
    )
    x, lit, errors = gaussian((24, 40), seed), A.masks.any(axis=0), []

    def watch(iterate):
        errors.append(us.relative_error(iterate.x[lit], x[lit]) / np.finfo(dtype).eps)

    with warnings.catch_warnings(action="ignore", category=us.ConvergenceWarning):
        us.reconstruct(
            A, us.measure(A, x), prior=prior, method="gvamp", tol=0, max_passes=120, callback=watch
        )
    arrived = np.flatnonzero(np.array(errors) < 30)[0]
    assert max(errors[arrived : arrived + 15]) < 100


def test_the_prior_is_called_only_where_it_gains(monkeypatch):
    mixtures, filters = (
        calls_of(monkeypatch, BlockMixture, "remove"),
        calls_of(monkeypatch, Bands, "filter"),
    )
    A = us.CodedDiffraction.random(X.shape, 4, seed=0)
    assert us.reconstruct(A, us.measure(A, PHOTO), real=True).converged
    assert mixtures == filters == []
    assert us.reconstruct(A, counts(A, PHOTO, 300)[0], real=True).converged
    rough = [call[-1][0] for call in mixtures]
    assert 1 <= len(rough) <= 3
    assert not rough[-1]


@pytest.mark.parametrize("lost", [0.2, 0.35])
def test_gaps_in_exact_data_do_not_pass_for_noise(lost):
    A = us.CodedDiffraction.random(X.shape, 4, seed=0)
    valid = np.random.default_rng(0).random(A.measurement_shape) > lost
    assert us.relative_error(us.reconstruct(A, us.measure(A, X), valid=valid).x, X) < 1e-4


def test_a_missing_pattern_costs_only_its_own_share():
    A = us.CodedDiffraction.random(X.shape, 5, seed=0)
    y, x = counts(A, X, 300)
    without = us.reconstruct(us.CodedDiffraction(A.masks[1:]), y[1:])
    result = us.reconstruct(A, y, valid=np.arange(5)[:, None, None] > 0)
    assert result.converged
    assert us.relative_error(result.x, x) < 1.05 * us.relative_error(without.x, x)


def test_each_pattern_counts_by_its_own_noise():
    A = us.CodedDiffraction.random(X.shape, 6, seed=0)
    noise = np.geomspace(0.002, 0.05, 6)[:, None, None] * gaussian(A.measurement_shape)
    y = np.abs(A.forward(X) + noise) ** 2
    turns, at_once = (us.reconstruct(each, y) for each in (A, as_one_group(A)))
    assert us.relative_error(turns.x, X) < 0.6 * us.relative_error(at_once.x, X)
    assert us.relative_error(turns.x, X) < turns.error_estimate


def test_a_prior_that_is_too_sure_does_not_hold_exact_data():
    def blur(noisy, variance):
        smooth = (noisy + np.roll(noisy, 1, 0) + np.roll(noisy, 1, 1)) / 3
        return smooth + (noisy - smooth) * 0.003 / (0.003 + variance)

    A = us.CodedDiffraction.random(X.shape, 4, seed=0)
    assert us.relative_error(us.reconstruct(A, us.measure(A, X), prior=blur).x, X) < 1e-4


def test_items_of_a_block_each_keep_their_own_pace():
    A = us.CodedDiffraction.random((48, 52), 4, seed=0)
    x = np.stack([np.roll(X[:48, :52], shift, 0) for shift in range(12)])
    noise = np.resize([0, 1e-3, 0.03], 12)[:, None, None, None]
    y = np.abs(A.forward(x) + noise * gaussian((12, *A.measurement_shape))) ** 2
    result, alone = us.reconstruct(A, y), [us.reconstruct(A, each) for each in y]
    assert result.converged.all()
    assert result.passes.tolist() == [each.passes for each in alone]
    np.testing.assert_allclose(result.x, [each.x for each in alone], atol=1e-5)


def test_one_group_gets_its_turn_if_the_turns_fail(monkeypatch):
    from unsquare.solvers.methods.messages import InTurn

    monkeypatch.setattr(InTurn, "renew", lambda self, x, errors: self.problem.budget.spend())
    A = us.CodedDiffraction.random(X.shape, 2, seed=0)
    y, x = counts(A, X, 300)
    result = us.reconstruct(A, y)
    assert result.converged
    assert us.relative_error(result.x, x) < 1.25 * result.error_estimate < 0.1


@pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")
def test_the_faint_tails_of_masks_do_not_blow_x_up():
    rows, columns = np.ogrid[:32, :32]
    centres = [(row, column) for row in range(6, 18, 2) for column in range(6, 18, 2)]
    spots = np.array([np.exp(-((rows - r) ** 2 + (columns - c) ** 2) / 14) for r, c in centres])
    phases = us.CodedDiffraction.random((32, 32), len(spots), seed=0).masks
    A, x = us.CodedDiffraction((spots * phases).astype(np.complex64)), X[:32, :32]
    result = us.reconstruct(A, us.measure(A, x), method="gvamp")
    assert us.relative_error(result.x[6:17, 6:17], x[6:17, 6:17]) < 0.01


def test_an_estimate_that_is_lost_is_refused(monkeypatch):
    from unsquare.solvers.methods.messages import InTurn

    renew = InTurn.renew
    monkeypatch.setattr(InTurn, "renew", lambda self, x, e: (renew(self, x, e), x.fill(np.nan)))
    monkeypatch.setattr(InTurn, "data", lambda self, rows: self.problem.zeros()[rows] * np.nan)
    A = us.CodedDiffraction.random(X.shape, 4, seed=0)
    with pytest.warns(us.ConvergenceWarning):
        result = us.reconstruct(A, us.measure(A, X), method="gvamp")
    assert not result.converged
    assert np.isfinite(result.x).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_and_noisy_pattern_does_not_keep_the_starts_from_agreeing(seed):
    masks = np.array(us.CodedDiffraction.random((48, 48), 4, seed=seed).masks)
    masks[seed] /= 10
    y, x = counts(A := us.CodedDiffraction(masks), X[:48, 20:68], 300, seed)
    result = us.reconstruct(A, y)
    assert result.converged
    assert us.relative_error(result.x, x) < min(2 * result.error_estimate, 0.05)


@pytest.mark.parametrize("factor", [0, 0.3, 3, 10])
def test_a_mask_of_another_strength_does_as_well_as_in_one_group(factor):
    masks = np.array(us.CodedDiffraction.random(PHOTO.shape, 4, seed=0).masks)
    masks[0] *= factor
    A = us.CodedDiffraction(masks)
    y, x = counts(A, PHOTO, 300)
    turns, together = (us.reconstruct(B, y, real=True) for B in (A, as_one_group(A)))
    assert turns.converged
    assert us.relative_error(turns.x, x) < 1.08 * us.relative_error(together.x, x)
    assert us.relative_error(turns.x, x) < 1.25 * turns.error_estimate
