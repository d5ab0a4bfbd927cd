"""The core's pass over the patterns in turn, against its equations in NumPy."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import fft, special

import unsquare as us
from reference import distance, gaussian
from unsquare import _core
from unsquare.backends import MESSAGE_SCALARS, MESSAGE_VARIANCES, Weighing

# One for each layout, and some whose last strip is short.
SHAPES = [(16, 64), (24, 40), (33, 27), (1000,), (97,), (4, 6, 64), (5, 7, 9), (3, 200)]
START = 0.3


def by_numpy(masks, y, start, profile, passes):
    """x, what the patterns alone say of it, and its variance. Each turn solves for x afresh."""
    real, light = np.isrealobj(start), np.abs(masks) ** 2
    worth, waves = 2 if real else 1, np.zeros(masks.shape, complex)
    precisions, excesses = np.zeros((2, len(masks)))

    def totals():
        field = np.tensordot(worth * precisions, masks.conj() * waves, 1)
        return field.real if real else field, np.tensordot(worth * precisions, light, 1)

    def fit():
        field, precision = totals()
        precision = precision + profile / START
        return (field + profile / START * start) / precision, precision

    for turn in range(passes * len(masks)):
        (x, precision), k = fit(), turn % len(masks)
        fitted = np.mean(light[k] / precision)
        beta = precisions[k] * fitted
        omega = fft.fftn(masks[k] * x - beta * waves[k], norm="ortho") / (1 - beta)
        variance, power = fitted / (1 - beta), light[k].mean()
        if turn == len(masks):  # Only the last of the first turns has seen the noise well.
            excesses[:] = excesses[-1]
        assumed = variance + excesses[k if turn >= len(masks) else k - 1]
        kappa = 2 * np.sqrt(y[k]) * np.abs(omega) / assumed
        cosine = special.i1e(kappa) / special.i0e(kappa)
        move = np.sqrt(y[k]) * cosine * np.sign(omega) - omega
        moved = np.mean(np.abs(move) ** 2) / assumed
        alpha = min(np.mean(y[k] * (1 - cosine**2)) / assumed, max(1 - moved / 2, 0.5))
        seen = assumed * (moved / (1 - alpha)) ** (1 / (1 + (assumed / power) ** 2))
        excesses[k] = max(seen - variance, 0)
        precisions[k] = 1 / (seen * alpha / (1 - alpha) + excesses[k])
        outward = np.mean((move * omega.conj()).real) / power
        waves[k] = fft.ifftn(omega + (move - outward / 2 * omega) / (1 - alpha), norm="ortho")
    (x, precision), (field, weight) = fit(), totals()
    data = light.mean(axis=0) * field / np.maximum(weight, 1e-30)
    return x, data, np.mean((weight > 0) / precision)


class Run:
    def __init__(self, A, y, start, profile=None, goal=0.0, threads=1):
        d, self.threads, self.rows = A.shape[1], threads, list(range(len(y)))
        dtype = A.real_dtype if np.isrealobj(start) else A.dtype
        self.x = start.reshape(len(y), d).astype(dtype)
        engine, real = A.engine(1, 1), np.isrealobj(start)
        profile = None if profile is None else profile.reshape(1, d).astype(A.real_dtype)
        weighing = Weighing(d, 2, 1e-14, trusted_below=1, learning_rate=1)
        self.turns = _core.in_turn(engine, len(y), profile, 1, real, 1 + real, weighing, goal)
        scalars = np.zeros(len(y), MESSAGE_SCALARS)
        scalars["outward"] = 0.5
        packed = engine.pack(y.reshape(len(y), -1).astype(A.real_dtype), np.nan, 1)
        self.rule = _core.message_rule("noiseless", packed, None, scalars, False)
        self.turns.take_prior(self.rows, self.x, [1 / START] * len(y), threads)

    def passes(self, count):
        """x, the data and the variances, after that many more."""
        for _ in range(count):
            self.turns.renew(self.rule, False, self.x, self.threads)
        data, variances = np.empty_like(self.x), np.empty(len(self.x), MESSAGE_VARIANCES)
        self.turns.gather(self.rows, data, self.threads)
        self.turns.read_variances(variances)
        return self.x.copy(), data, variances


def problem(shape, count, kind="quaternary", real=False, items=1, **options):
    """In the solvers' units: the operator, the intensities, a start and the truth."""
    masks = us.CodedDiffraction.random(shape, count, kind=kind, dtype=complex, seed=0).masks
    masks = masks / np.sqrt(np.mean(np.abs(masks) ** 2))
    start, rest = (gaussian((items, *shape), seed, float if real else complex) for seed in (1, 2))
    start = start * np.sqrt(1 - START)
    x = start + np.sqrt(START) * rest
    A = us.CodedDiffraction(masks.astype(options.pop("dtype", "D")), ndim=len(shape), **options)
    return A, us.measure(A, x), start, x


@settings(max_examples=60)
@given(
    st.sampled_from(SHAPES),
    st.integers(2, 5),
    st.sampled_from(["quaternary", "phase", "octanary", "binary"]),
    st.booleans(),
    st.sampled_from("FD"),
    st.sampled_from(["auto", "fftw"]),
    st.booleans(),
)
@example((33, 27), 3, "octanary", False, "F", "fftw", True)
def test_two_passes_are_those_of_numpy(shape, count, kind, real, dtype, transform, profiled):
    A, y, start, _ = problem(shape, count, kind, real, dtype=dtype, transform=transform)
    uneven = kind in ("octanary", "binary")
    profile = np.random.default_rng(0).uniform(0.5, 2, shape) if profiled and uneven else None
    x, data, variances = Run(A, y, start, profile).passes(2)
    expected = by_numpy(A.masks, y[0], start[0], 1 if profile is None else profile, 2)
    # The core's Bessel ratio is good to a thousandth.
    assert distance(x[0], expected[0].ravel()) < 2e-3
    assert distance(data[0], expected[1].ravel()) < 2e-3
    assert variances["x"][0] == pytest.approx(expected[2], rel=0.01)


@pytest.mark.parametrize("kind", ["quaternary", "octanary"])
@pytest.mark.parametrize("transform", ["auto", "fftw"])
def test_threads_and_other_items_change_nothing(kind, transform):
    A, y, start, _ = problem((200, 256), 3, kind, items=3, dtype="F", transform=transform)
    together = Run(A, y, start, threads=2).passes(2)
    for item, threads in enumerate([1, 2, 3]):
        alone = Run(A, y[[item]], start[[item]], threads=threads).passes(2)
        for found, expected in zip(alone, together, strict=True):
            np.testing.assert_array_equal(found[0], expected[item])


@pytest.mark.parametrize("count", [3, 4, 8])
def test_the_error_falls_as_state_evolution_says(count):
    """Near x a turn makes its precision the sum of the others, so they grow as an n-step Fibonacci
    sequence, with n one less than the patterns."""
    growth = max(np.roots([1] + [-1] * (count - 1)).real)
    A, y, start, truth = problem((128, 128), count)
    run = Run(A, y, start)
    (before, _, _), (after, _, variances) = run.passes(4), run.passes(1)
    errors = [us.relative_error(x[0], truth.ravel()) for x in (before, after)]
    assert errors[1] / errors[0] == pytest.approx(growth ** (-count / 2), rel=0.1)
    assert errors[1] == pytest.approx(np.sqrt(variances["x"][0]), rel=0.1)


def test_a_pass_stops_at_its_goal():
    A, y, start, _ = problem((64, 64), 12)
    whole = Run(A, y, start).passes(1)[2]["x"][0]
    stopped = Run(A, y, start, goal=30 * whole).passes(1)[2]["x"][0]
    assert 12 * whole < stopped <= 30 * whole  # A turn at most doubles the precision.


def test_a_pass_that_begins_beyond_its_goal_takes_every_pattern():
    A, y, start, _ = problem((24, 40), 4)
    beyond, plain = (Run(A, y, start, goal=goal).passes(2)[0] for goal in (2 * START, 0))
    np.testing.assert_array_equal(beyond, plain)


def test_the_core_refuses_what_would_take_it_out_of_bounds():
    A, y, start, _ = problem((8, 8), 2, items=2)
    run, other = Run(A, y, start), Run(*problem((8, 8), 3, items=2)[:3])
    turns, x, weighing = run.turns, run.x, Weighing(64, 2, 0, 1, 1)
    padded = A.replace(pattern_shape=(9, 9)).engine(1, 1)
    for call in [
        lambda: _core.in_turn(padded, 1, None, 1, False, 1, weighing, 0),
        lambda: _core.in_turn(A.engine(1, 1), 1, np.ones((1, 63)), 1, False, 1, weighing, 0),
        lambda: turns.keep([2]),
        lambda: turns.keep([0, 0]),
        lambda: turns.take_prior([0], x, [1], 1),
        lambda: turns.take_prior([0, 1], x, [1], 1),
        lambda: turns.gather([0, 1], x.real.copy(), 1),
        lambda: turns.renew(other.rule, False, x, 1),
        lambda: turns.renew(_core.weights_rule(np.ones((1, A.packed_length))), False, x, 1),
        lambda: turns.renew(run.rule, False, x[:1], 1),
        lambda: turns.read_variances(np.empty(1, MESSAGE_VARIANCES)),
        lambda: turns.read_variances(np.empty(2, MESSAGE_SCALARS)),
    ]:
        with pytest.raises(ValueError, match=r"expected|differ|another"):
            call()
