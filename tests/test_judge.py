"""Instruments that are no random masks, ambiguous data and wrong models."""

import copy
import pickle

import dask.array
import h5py
import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.ndimage import fourier_shift
from scipy.sparse.linalg import LinearOperator

import unsquare as us
import verdicts
from reference import camera, complex_photo, gaussian, photons
from unsquare.solvers import block
from unsquare.solvers.verdict.assess import assess
from verdicts import opaque, phases, true_error

pytestmark = pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")
X = complex_photo(16) + 0.05


def generator(seed=0):
    return np.random.default_rng(seed)


def masked(masks):
    return us.CodedDiffraction(masks.astype(np.complex64), centered=False)


def solve(A, x, count=None, *, hidden=False, **options):
    """The result and its true error. A hidden operator is a user's own, on flat signals."""
    A, x = (opaque(A), x.ravel()) if hidden else (A, x)
    y = photons(A, x, count)[0] if count else us.measure(A, x)
    result = us.reconstruct(A, y, real=np.isrealobj(x), **options)
    return result, true_error(A, result, x)


def assert_believed(result, error, bound):
    assert result.converged, result.message
    assert error < bound
    assert error / 2 - 1e-3 < result.error_estimate < 2 * error + 1e-3


def assert_refused(result, words):
    assert not result.converged
    assert words in result.message
    assert result.error_estimate >= 1


@pytest.mark.parametrize("kind", verdicts.STRUCTURED)
def test_structured_instruments_converge_with_a_true_estimate(kind):
    for result, error in (verdicts.solved(kind, seed) for seed in range(4)):
        assert result.converged or error > 0.1, result.message
        assert error < 2 * result.error_estimate + 1e-3


@pytest.mark.parametrize("kind", verdicts.TREACHEROUS)
def test_no_treacherous_problem_is_passed_off(kind):
    assert not any(verdicts.trial(kind, seed)[1] for seed in range(5))


def holograms(distances, side=64):
    f = np.fft.fftfreq(side, 2.0)
    z = np.array(distances)[:, None, None]
    transfer = np.exp(-1j * np.pi * 0.532 * z * (f[:, None] ** 2 + f**2)).astype(np.complex64)
    return LinearOperator(
        (transfer.size, side**2),
        lambda x: np.fft.ifft2(transfer * np.fft.fft2(x.reshape(side, side))).ravel(),
        lambda y: np.fft.ifft2(
            np.sum(transfer.conj() * np.fft.fft2(y.reshape(z.size, side, side)), 0)
        ).ravel(),
        dtype=np.complex64,
    )


@pytest.mark.parametrize(
    "options", [{}, {"x0": np.ones(64**2)}, {"x0": np.ones(64**2), "method": "lbfgs"}]
)
def test_holograms_are_believed_as_far_as_they_show_the_phase(options):
    x = np.exp(1j * camera(8)).ravel()
    assert_believed(*solve(holograms([150, 250, 400, 600]), x, 1e4, **options), 0.012)
    result, error = solve(holograms([-4, 0, 4]), x, 1e4, **options)
    assert not result.converged or error < 2 * result.error_estimate


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("count", [None, 30, 1000])
@pytest.mark.parametrize("axis", [0, 1])
def test_pieces_that_no_measurement_joins(axis, count, hidden):
    line = np.arange(32).reshape((-1, 1) if axis else -1)
    A = masked(
        np.stack([phases(generator(i), X.shape) * (line < 19, line >= 13)[i % 2] for i in range(8)])
    )
    split = X * ((line < 12) + (line >= 20) * np.exp(2j))
    assert_refused(solve(A, split, count, hidden=hidden)[0], "parts that no measurement joins")
    signed = np.abs(X) * ((line < 12) * 1.0 - (line >= 20))
    assert_refused(solve(A, signed, count, hidden=hidden)[0], "different signals")
    assert_believed(*solve(A, X, count, hidden=hidden), 0.2)


@pytest.mark.parametrize("count", [None, 1000])
@pytest.mark.parametrize("n_masks", [4, 16])
def test_two_points_can_always_swap(n_masks, count):
    x = np.zeros((32, 32))
    x[[5, 20], [25, 9]] = 1, 0.7
    assert_refused(
        solve(us.CodedDiffraction.random(x.shape, n_masks, seed=0), x + 0j, count)[0],
        "equally well, such as",
    )


@pytest.mark.parametrize("real", [False, True])
def test_points_are_believed_only_where_no_other_place_fits(real):
    x = np.zeros((32, 32), float if real else complex)
    x[[5, 20, 11], [25, 9, 3]] = 1, 0.7, 0.9
    # Three points match elsewhere with a chance of 16^(1 − L) at each of 2,048 places and turns.
    few, many = (us.CodedDiffraction.random(x.shape, count, seed=0) for count in (2, 8))
    assert not solve(few, x)[0].converged
    assert_believed(*solve(many, x), 1e-3)
    assert_refused(solve(many, x, hidden=True)[0], "few bright points")


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("count", [None, 1000])
@pytest.mark.parametrize("period", [(1, 32), (32, 1), (16, 32)], ids=["columns", "rows", "tiles"])
def test_masks_that_repeat_along_an_axis(period, count, hidden):
    masks = np.tile(phases(generator(), (6, *period)), (32 // period[0], 32 // period[1]))
    assert not solve(masked(masks), X, count, hidden=hidden)[0].converged


def test_an_aperture_that_hides_the_detail():
    A, f = masked(phases(generator(), (12, 8, 8)).repeat(4, 1).repeat(4, 2)), np.fft.fftfreq(32)
    radius = np.hypot(f[:, None], f)
    assert not solve(A, X, 1000, valid=radius < 0.25, max_passes=2000)[0].converged
    assert_believed(*solve(A, X, 1000, valid=radius < 0.6), 0.05)


@pytest.mark.parametrize("count", [None, 1000])
def test_a_matrix_that_misses_a_mixture_of_unknowns(count):
    A = us.Dense(gaussian((400, 49)) @ gaussian((49, 50), 1))
    assert_refused(solve(A, gaussian(50, 2), count)[0], "different signals")


@pytest.mark.parametrize("count", [None, 1000])
def test_a_small_block_that_no_row_joins_to_the_rest(count):
    A = us.Dense(block_diag(gaussian((60, 10)) / 3, gaussian((900, 150), 1) / 12))
    assert_refused(solve(A, gaussian(160, 2), count)[0], "different signals")


@pytest.mark.parametrize("phased", [(512, 1), (1, 64)], ids=["rows", "columns"])
def test_phases_do_not_hide_that_a_matrix_is_real(phased):
    A = us.Dense(gaussian((512, 64), 0, float) * phases(generator(), phased))
    assert_refused(solve(A, gaussian(64, 1), 1000)[0], "conjugate")


def test_gaps_that_hide_some_unknowns():
    matrix = gaussian((800, 100))
    matrix[:600, :10] = 0
    assert not solve(us.Dense(matrix), gaussian(100, 1), valid=np.arange(800) < 600)[0].converged


@pytest.mark.parametrize("prior", ["sparse", us.priors.Support(np.arange(400) < 30)])
def test_a_prior_supplies_what_a_wide_matrix_misses(prior):
    x = gaussian(400, 1) * (np.arange(400) < 8)
    assert_believed(*solve(us.Dense(gaussian((300, 400))), x, prior=prior), 1e-3)


@pytest.mark.parametrize("shift", [0, 1])
@pytest.mark.parametrize("seed", range(4))
def test_masks_that_are_their_own_twins(seed, shift):
    masks = phases(generator(seed), (5, 32, 32))
    A = masked(masks * np.roll(np.flip(masks, (1, 2)), shift, (1, 2)).conj())
    assert not A.is_random
    assert not solve(A, X, max_passes=1000)[0].converged


@pytest.mark.parametrize("seed", range(4))
def test_a_tight_support_that_the_twin_fits_too(seed):
    x = np.zeros((48, 48))
    x[5:19, 20:34] = generator(seed).random((14, 14)) * np.linspace(0.3, 1, 14) ** 4 + 0.05
    prior = us.priors.Support(x != 0, nonnegative=True)
    assert not solve(masked(np.ones((1, 48, 48))), x, prior=prior, method="gvamp")[0].converged


def test_message_passing_on_a_plain_pattern_finds_the_twin():
    A = us.CodedDiffraction(np.ones((1, 8, 8), np.complex64), pattern_shape=(16, 16))
    assert_refused(solve(A, camera(64) + 0.1, method="gvamp")[0], "twin")


@pytest.mark.parametrize("shape", [(32, 32), (31, 29), (1024,), (8, 16, 8)], ids=str)
@pytest.mark.parametrize("element", [1, 4])
def test_centring_that_is_not_stated(shape, element):
    x = np.resize(np.linspace(0.5, 1.5, 64) * np.exp(1j * np.sin(np.arange(64) / 9)), shape)
    masks = phases(generator(), (6, *shape))[
        np.ix_(range(6), *(np.arange(n) // element for n in shape))
    ]
    made = {c: us.CodedDiffraction(masks, ndim=len(shape), centered=c) for c in (None, False, True)}
    y = us.measure(made[True], x)
    for A in made[None], pickle.loads(pickle.dumps(made[None])):
        assert A.centered is False
        assert_refused(us.reconstruct(A, y), "centered=True")
    assert us.reconstruct(made[True], y).converged
    assert us.reconstruct(made[None], us.measure(made[False], x)).converged


def test_unstated_centring_of_a_small_rough_image():
    x = 1 + 1.5 * gaussian((16, 16))
    centred = us.CodedDiffraction.random(x.shape, 6, seed=0, centered=True)
    result = us.reconstruct(us.CodedDiffraction(centred.masks), us.measure(centred, x))
    assert_refused(result, "centered=True")


def test_stated_centring_is_trusted():
    x = X * (-1) ** np.add.outer(np.arange(32), np.arange(32))
    result, error = solve(us.CodedDiffraction.random(x.shape, 4, seed=0), x)
    assert_believed(result, error, 1e-4)
    assert "changes sign from point to point" in result.message


def test_an_operator_keeps_its_unstated_centring_in_a_run_on_files(tmp_path):
    centred = us.CodedDiffraction.random(X.shape, 4, seed=0, centered=True)
    A = us.CodedDiffraction(centred.masks)
    summary = us.reconstruct_files(us.measure(centred, X), tmp_path / "x.npy", operator=A)
    assert not summary.converged
    assert "centered=True" in summary.message


@pytest.mark.parametrize("phase", [0.1, 0.3, 0.6])
@pytest.mark.parametrize("n_masks", [1, 2])
def test_a_slightly_complex_object_solved_as_real(n_masks, phase):
    x = camera(4) * np.exp(1j * phase * gaussian((128, 128), 1, float))
    A = us.CodedDiffraction.random(x.shape, n_masks, seed=0)
    result = us.reconstruct(A, photons(A, x, 100)[0], real=True)
    assert not result.converged or us.relative_error(result.x, x) < 2 * result.error_estimate


def drifting(step, count):
    """Eight patterns of an object that moves, and the object half way."""
    x, rng = complex_photo(8), generator()
    A = us.CodedDiffraction.random(x.shape, 8, seed=0)
    moved = [np.fft.ifft2(fourier_shift(np.fft.fft2(x), (0, step * (i - 3.5)))) for i in range(8)]
    y = np.stack([us.measure(A, frame)[i] for i, frame in enumerate(moved)])
    return A, rng.poisson(y * count / y.mean()), x * np.sqrt(count / y.mean())


def test_a_misfit_beyond_the_noise_does_not_average_away():
    A, y, x = drifting(0.04, 1000)
    learned, still = us.reconstruct(A, y), us.reconstruct(*drifting(0, 1000)[:2])
    assert "model is wrong" in learned.message
    assert learned.error_estimate > learned.residual > 2 * still.residual
    assert us.relative_error(learned.x, x) < learned.error_estimate
    assert "model is wrong" not in still.message
    assert still.error_estimate < still.residual
    assert_refused(us.reconstruct(A, y, noise=us.PoissonNoise()), "beyond the stated noise")


@pytest.mark.parametrize("element", [1, 4])
@pytest.mark.parametrize("gain", [0.4, 1, 3])
def test_a_cameras_read_noise_is_no_wrong_model(gain, element):
    x, rng = complex_photo(8) * 30, generator()
    A = masked(phases(rng, (6, 64 // element, 64 // element)).repeat(element, 1).repeat(element, 2))
    y = np.round(
        gain * rng.poisson(us.measure(A, x) / gain) + rng.normal(50, 3, A.measurement_shape)
    )
    for noise in None, us.PoissonNoise(gain):
        result = us.reconstruct(A, y, background=50, noise=noise)
        assert_believed(result, true_error(A, result, x), 0.1)
        assert "model is wrong" not in result.message


def test_a_failure_names_masks_only_where_there_are_some():
    A, x = holograms([50, 90, 140, 200], 32), np.exp(1j * camera(16)).ravel()
    result = us.reconstruct(A, generator().permutation(us.measure(A, x)), max_passes=1500)
    assert not result.converged
    assert "mask" not in result.message
    assert "contrast" not in result.message


def test_hot_pixels_are_named():
    A = us.CodedDiffraction.random(X.shape, 4, seed=0)
    y = us.measure(A, X)
    y[1, 20, 30] = y.sum()
    assert_refused(us.reconstruct(A, y, max_passes=500, method="gvamp"), "hot pixels")
    assert "1 measurement was left out as" in us.reconstruct(A, y).message


def windows():
    """A scan, as masks that are each a probe in one place."""
    down, across = np.indices(X.shape)
    squares = [
        (down - i) ** 2 + (across - j) ** 2 for i in (10, 14, 18, 22) for j in (10, 14, 18, 22)
    ]
    return masked(np.exp((-1 / 20 + 0.1j) * np.array(squares)))


@pytest.mark.parametrize("hidden", [False, True])
def test_a_dim_rim_does_not_condemn_the_middle(hidden):
    result, error = solve(windows(), X, 300, hidden=hidden)
    view = result.field_of_view.reshape(X.shape)
    assert view[9:24, 9:24].all()
    assert not view[[0, -1]].any()
    assert_believed(result, error, 0.05)
    assert np.abs(result.x).max() < 1.2 * np.abs(X).max()  # No noise is amplified in the rim.


@pytest.mark.parametrize("gain", [5, 30])
def test_a_hot_spot_leaves_the_rest_in_view(gain):
    masks = generator().integers(2, size=(12, 32, 32)).astype(float)
    masks[:, :3, :3] *= gain
    A = masked(masks)
    result, _ = solve(A, X, 1e4)
    assert result.field_of_view is None or result.field_of_view.mean() > 0.95
    assert us.relative_error(result.x, X) < 0.1


def test_a_field_of_view_that_is_something_else_is_refused():
    A = Counting(windows())
    A.field_of_view = 0.3
    with pytest.raises(TypeError, match="field_of_view"):
        us.reconstruct(A, np.ones(A.measurement_shape))


def test_a_saturated_item_costs_no_other():
    A = us.CodedDiffraction.random(X.shape, 6, seed=0)
    y = us.measure(A, np.stack([X] * 3))
    y[1] = level = 2 * y.max()
    result = us.reconstruct(A, y, saturation=level)
    assert result.converged.tolist() == [True, False, True]
    assert "every measurement is saturated" in result.message[1]


@pytest.mark.parametrize("kept", [3, 100, 900])
def test_an_estimate_is_a_number_however_few_the_data(kept):
    A, x = holograms([50, 90, 140, 200], 32), np.exp(1j * camera(16)).ravel()
    result = us.reconstruct(A, us.measure(A, x), valid=np.arange(4096) < kept, max_passes=500)
    assert not result.converged
    assert 1 <= result.error_estimate <= 2**0.5


def test_the_field_of_view_reaches_batches_dask_and_files(tmp_path):
    A = windows()
    y = np.stack([us.measure(A, X)] * 2)
    assert (
        us.reconstruct(us.CodedDiffraction.random(8, 6, seed=0), np.ones((6, 8))).field_of_view
        is None
    )
    assert us.reconstruct(A, y, max_passes=20).field_of_view is A.field_of_view
    lazy = us.reconstruct(A, dask.array.from_array(y), max_passes=20).compute()
    np.testing.assert_array_equal(lazy.field_of_view, A.field_of_view)
    us.reconstruct_files(y, tmp_path / "x.h5", operator=A, max_passes=20)
    with h5py.File(tmp_path / "x.h5") as file:
        np.testing.assert_array_equal(file["field_of_view"], A.field_of_view)


def test_a_matrix_is_calibrated_with_mirrors_at_little_more_cost_than_with_phases():
    rng, rows = generator(), gaussian((60, 128))
    passes = []
    for patterns in phases(rng, (1024, 128)), rng.integers(2, size=(1024, 128)).astype(float):
        gain = us.measure(patterns, rows).mean() / 200
        counts = rng.poisson(us.measure(patterns, rows) / gain) + rng.normal(0, 2, (60, 1024))
        result = us.reconstruct(patterns, gain * np.maximum(np.round(counts), 0))
        errors = np.minimum(
            *(us.relative_error(x, rows, ndim=1) for x in (result.x, result.x.conj()))
        )
        assert result.converged.mean() >= 0.95
        assert np.all(errors < 2 * result.error_estimate)
        passes.append(result.passes.mean())
    assert passes[1] < 5 * passes[0]


def mirrors(rng, d):
    return us.Dense(rng.integers(2, size=(9 * d, d)).astype(float))


def test_faint_light_behind_mirrors_is_believed():
    A, rows = mirrors(generator(), 128), gaussian((8, 128))
    solved = [solve(A, x, 25) for x in rows]
    assert sum(result.converged for result, _ in solved) >= 7
    assert all(error < 2 * result.error_estimate for result, error in solved)


def test_theory_does_not_vouch_for_fields_that_are_nearly_real():
    """Σx² is small, since x varies in quadrature with its mean. 100 passes measure nothing."""
    for rng in map(generator, range(12)):
        A, x = mirrors(rng, 80), rng.normal(0, 0.5, 80) + 1j * rng.normal(0, 0.9, 80)
        y = us.measure(A, x - x.mean() + 0.25)
        y += rng.normal(0, 0.003 * y.mean(), y.shape)
        assert not us.reconstruct(A, y, max_passes=100).converged


class Counting(us.Operator):
    def __init__(self, inner):
        super().__init__(inner.signal_shape, inner.measurement_shape, inner.dtype)
        self.inner, self.products = inner, 0

    def forward_rows(self, x, threads):
        self.products += len(x)
        return self.inner.forward_rows(x, threads)

    def backward_rows(self, z, threads):
        return self.inner.backward_rows(z, threads)


@pytest.mark.parametrize("most", [60, 300, None])
@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("spoil", [np.copy, np.sqrt, np.round], ids=lambda f: f.__name__)
@pytest.mark.parametrize("element", [1, 4])
def test_every_product_is_counted_and_none_is_beyond_the_limit(element, spoil, real, most):
    masks = (
        phases(generator(), (5, 32 // element, 32 // element)).repeat(element, 1).repeat(element, 2)
    )
    A = Counting(masked(masks))
    y = spoil(us.measure(A.inner, 20 * (np.abs(X) if real else X)))
    us.reconstruct(A, y, real=real, max_passes=most)  # What the operator keeps is no item's cost.
    A.products = 0
    assert us.reconstruct(A, y, real=real, max_passes=most).passes == A.products <= (most or 4000)


def test_the_judge_changes_nothing_and_takes_no_pass(monkeypatch):
    found, search = [], block.search
    monkeypatch.setattr(block, "search", lambda *given: found.extend(search(*given)) or found)
    result, _ = solve(windows(), X, 300)
    ((case, _),) = found
    before = copy.deepcopy([vars(candidate) for candidate in case.candidates])
    assert assess(case).error == result.error_estimate
    assert case.problem.budget.spent == result.passes
    assert repr([vars(candidate) for candidate in case.candidates]) == repr(before)
