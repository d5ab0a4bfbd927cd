"""AMP, G-VAMP and gradient descent against the papers' predictions."""

from functools import partial

import numpy as np
import pytest

import unsquare as us
from reference import gaussian
from unsquare import theory

pytestmark = pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")


@pytest.mark.parametrize(
    ("field", "delta", "noise"),
    [
        ("complex", 1.8, None),
        ("real", 2, None),
        ("real-signal", 0.9, None),
        ("real", 3, us.GaussianNoise(0.5)),
        ("real", 3, us.PoissonNoise(0.3)),
    ],
)
def test_amp_follows_state_evolution_step_by_step(field, delta, noise):
    d, steps, real = 2560, 12, field != "complex"
    A = us.Dense.gaussian(int(delta * d), d, real=field == "real", seed=0, dtype=np.float32)
    x, w = (gaussian((16, d), seed, float if real else complex) for seed in (1, 2))
    overlaps = [[] for _ in x]

    def record(iterate):
        overlaps[iterate.item[0]].append(us.squared_overlap(iterate.x, x[iterate.item]))

    us.reconstruct(
        A,
        us.measure(A, x, noise, seed=3),
        real=real,
        noise=noise,
        method="amp",
        x0=0.3 * x + 0.3**0.5 * w,
        max_passes=steps + 10,
        callback=record,
    )
    predicted = theory.amp_state_evolution(delta, noise, snr=0.3, steps=steps, field=field)
    found = np.array([(item + [np.nan] * steps)[:steps] for item in overlaps])
    assert np.nanmean(found, axis=0) == pytest.approx(predicted.overlap[1:], abs=0.03)


@pytest.mark.parametrize("method", ["amp", "gradient"])
@pytest.mark.parametrize("real", [False, True])
def test_exact_recovery_through_gaps_and_in_any_units(method, real):
    A = us.Dense(1e3 * us.Dense.gaussian(1600, 200, real=real, seed=0).matrix)
    x = gaussian((3, 200), 1, A.dtype)
    valid = np.arange(1600) % 9 > 0
    result = us.reconstruct(A, us.measure(A, x) * valid, real=real, method=method, valid=valid)
    assert result.converged.all()
    assert us.relative_error(result.x, x, ndim=1).max() < 1e-6


def test_amp_takes_a_users_channel():
    class Counts(us.PoissonNoise):
        pass

    A, x = us.Dense.gaussian(1200, 200, seed=0), gaussian(200)
    y = us.measure(A, x, us.PoissonNoise(0.2), seed=1)
    own, built_in = (
        us.reconstruct(A, y, noise=kind(0.2), method="amp").x for kind in (Counts, us.PoissonNoise)
    )
    assert us.relative_error(own, built_in) < 0.01 < us.relative_error(own, x) < 0.35


def test_amp_claims_no_false_accuracy_on_a_matrix_it_is_not_made_for():
    A, x = us.ProductOfGaussians(1200, 200, 1.5, seed=0), gaussian((6, 200))
    result = us.reconstruct(A, us.measure(A, x), method="amp", max_passes=500)
    errors = us.relative_error(result.x, x, ndim=1)
    assert np.all(~result.converged | (errors < 3 * result.error_estimate + 1e-9))


@pytest.mark.parametrize(("delta", "recovered"), [(2.5, 0), (3.5, 6)])
def test_gradient_descent_sets_in_where_the_slides_say(delta, recovered):
    A, x = us.PartialDFT(int(2000 * delta), 2000, seed=0), gaussian((6, 2000))
    y = us.measure(A, x)
    start = us.spectral(A, y, method="tap").x
    result = us.reconstruct(A, y, method="gradient", x0=start, max_passes=1000)
    assert np.count_nonzero(us.relative_error(result.x, x, ndim=1) < 1e-4) == recovered


@pytest.mark.parametrize(
    ("ensemble", "field", "delta", "noise"),
    [
        ("dft", "complex", 1.5, None),
        ("dft", "complex", 2.6, None),
        ("dft", "complex", 6, us.PoissonNoise()),
        ("dft", "real-signal", 2, us.GaussianNoise(0.5)),
        ("dct", "real", 3, us.GaussianNoise(0.5)),
        ("hadamard", "real", 2, None),
        ("hadamard", "real", 4, us.PoissonNoise()),
    ],
)
def test_gvamp_reaches_its_fixed_point_on_the_fast_transforms(ensemble, field, delta, noise):
    solver = partial(
        us.reconstruct, method="gvamp", prior="flat", noise=noise, real=field != "complex"
    )
    (curve,) = us.experiments.sweep(
        {"G-VAMP": solver}, [delta], d=8192, ensemble=ensemble, field=field, noise=noise, signals=6
    ).values()
    predicted = theory.state_evolution(delta, noise, field=field, ensemble="orthogonal")
    assert curve.overlap.mean() == pytest.approx(predicted.overlap, abs=0.03)
