"""Each method of `spectral`, and the same eigenvector from the peers."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

import unsquare as us
from unsquare.photos import sample_photo

from ..peers.by_hand import SCIPY
from ..results import ONE_THREAD, OURS, Figure, Row, timed
from ..run import Run
from ..signals import diffraction, label, white
from ..solves import product_call

# Twice the angle that our default tolerance aims for.
ANGLE = 0.06
T = us.preprocess.optimal(4)


def rows(run: Run) -> Iterator[Row]:
    yield same_eigenvector(run)
    x = sample_photo(*run.shape(820, 1280))[1]
    yield estimate(run, "default", x)
    x = sample_photo(*run.shape(256, 256))[1]
    for method in "power", "tap", "lamp", "lamp-bulk":
        yield estimate(run, f'`"{method}"`', x, method=method)
    for noise in us.GaussianNoise(0.02), us.PoissonNoise(0.02):
        yield estimate(run, f"T* of `{type(noise).__name__}`", x, noise=noise)


def estimate(
    run: Run, name: str, x: np.ndarray, noise: us.Channel | None = None, method: str = "auto"
) -> Row:
    A = diffraction(x.shape)
    y = us.measure(A, x, noise, seed=1)
    solve = partial(us.spectral, A, y, method=method, noise=noise)
    result = solve()
    calls = {OURS: solve, ONE_THREAD: partial(solve, threads=1), "product": product_call(A, y)}
    times = run.race(calls)
    return timed(
        f"{label(x.shape)}, {name}",
        times,
        Figure("squared overlap", us.squared_overlap(result.x, x)),
        Figure("passes", result.passes),
        Figure("products a pass", times[OURS] / result.passes / times["product"]),
    )


def arpack(masks: np.ndarray, y: np.ndarray, effort: int) -> np.ndarray:
    """SciPy's eigensolver on SciPy's FFT, to a residual of 1 / effort."""
    shape, products, weights = masks.shape[1:], SCIPY.diffraction(masks), T(y / y.mean())
    D = LinearOperator(
        (masks[0].size,) * 2,
        lambda v: products.weighted(weights, v.reshape(shape)),
        dtype=masks.dtype,
    )
    start = white((D.shape[0],))
    return eigsh(D, 1, which="LA", v0=start, ncv=10, tol=1 / effort)[1].reshape(shape)


def angle(a: np.ndarray, b: np.ndarray) -> float:
    return math.acos(min(1, us.squared_overlap(a, b)) ** 0.5)


def same_eigenvector(run: Run) -> Row:
    """Each peer gets the least effort, in steps of 30%, that brings it as near as we must be."""
    x = sample_photo(*run.shape(256, 256))[1]
    A = diffraction(x.shape)
    masks, y = np.array(A.masks), us.measure(A, x)
    exact = us.spectral(A, y, preprocess=T, tol=1e-4).x
    calls = {OURS: lambda: us.spectral(us.CodedDiffraction(masks), y, preprocess=T).x}
    solvers = {"SciPy": arpack} | {name: peer.eigenvector for name, peer in run.peers.items()}
    for name, solver in solvers.items():
        for effort in np.geomspace(20, 1000, 16).astype(int).tolist():
            if angle(solver(masks, y, effort), exact) < ANGLE:
                calls[name] = partial(solver, masks, y, effort)
                break
    times = dict.fromkeys(solvers, math.inf) | run.race(calls)
    case = f"{label(x.shape)}, the eigenvector for T*_δ, from the masks"
    return timed(case, times, Figure("angle", angle(calls[OURS](), exact), at_most=ANGLE))
