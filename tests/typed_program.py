"""A user's program, for ``mypy --strict``: in the checkout, and against the installed wheel."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import unsquare as us


def report(iterate: us.Iterate) -> None:
    print(iterate.passes, iterate.item, iterate.x.shape)


def shrink(noisy: NDArray[Any], variance: float) -> NDArray[Any]:
    return np.asarray(noisy / (1 + variance))


rng = np.random.default_rng(0)
x = rng.standard_normal((16, 16))
A = us.CodedDiffraction.random((16, 16), n_masks=6, kind="octanary", seed=0, dtype=np.complex128)
assert_type(A, us.CodedDiffraction)
noises: list[us.Channel] = [us.Noiseless(), us.GaussianNoise(0.1), us.PoissonNoise(gain=0.01)]
y = us.measure(A, x, noises[-1], seed=0)
assert_type(y, NDArray[Any])
assert_type(A.backward(A.forward(x)), NDArray[Any])

operators: list[us.Operator] = [
    us.CodedDiffraction(A.masks, ndim=2, pattern_shape=(20, 20), centered=True),
    us.Dense(rng.standard_normal((64, 8)), signal_shape=(2, 4)),
    us.Dense.gaussian(64, 8, real=True, seed=0),
    us.as_operator(rng.standard_normal((64, 8))),
]
print(us.data_matrix(A, us.preprocess.mild()(y)) @ x.ravel())

for preprocess in (us.preprocess.optimal(6), us.preprocess.floored(), us.preprocess.subset(2)):
    first = us.spectral(A, y, preprocess=preprocess, method="lanczos", real=True, threads=1)
    assert_type(first, us.SpectralResult)
    print(first.eigenvalue, first.passes, us.squared_overlap(first.x, x, ndim=2))

result = us.reconstruct(A, y, real=True, noise=noises[-1], x0=first.x, callback=report)
assert_type(result, us.Result)
if result.converged:
    print(float(result.error_estimate), int(result.passes), result.residual, result.message)
print(us.relative_error(us.align(result.x, x), x) < 0.1)

us.reconstruct(A, y, prior="spectrum", valid=y > 0, background="auto", progress="patterns")
us.reconstruct(A, y, prior=us.priors.Support(x != 0), method="gvamp", tol=1e-3, max_passes=500)
us.reconstruct(A, y, prior=shrink, saturation=1e3, exposure="auto", seed=1)


def misspelt() -> None:
    """Strict mode reports an ignore that is not needed, so each of these must be an error."""
    us.reconstruct(A, y, reel=True)  # type: ignore[call-arg]
    us.spectral(A, y, tol="small")  # type: ignore[arg-type]
    us.reconstrut(A, y)  # type: ignore[attr-defined]
