"""The two eigenvectors of M_LAMP that carry the signal, each as an estimate of x."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import scipy.sparse.linalg

from unsquare._arrays import Array
from unsquare.backends import Cpu
from unsquare.preprocess import inverse
from unsquare.solvers.spectral.eigen import Eigenpairs, Eigensolver, Monitor
from unsquare.solvers.spectral.linearised import Linearised

Outcome = tuple[float, int, bool]
"""The eigenvalue, the passes, and whether it converged."""
Solver = Callable[[Linearised, Array, float, int, Callable[[int], None]], Outcome]
"""solver(model, x, tol, max_passes, report) turns the start x, one row, into the estimate."""

_NEWTON_STEPS = 12


class _OutOfPassesError(Exception):
    pass


def each(
    solver: Solver,
    models: Sequence[Linearised],
    x: Array,
    tol: float,
    max_passes: int,
    monitor: Monitor | None,
) -> Eigenpairs:
    def report(row: int, passes: int) -> None:
        if monitor is not None:
            monitor(passes, [row])

    outcomes = [
        solver(model, x[row : row + 1], tol, max_passes, partial(report, row))
        for row, model in enumerate(models)
    ]
    return Eigenpairs(*(np.array(values) for values in zip(*outcomes, strict=True)))


def dominant(
    model: Linearised, x: Array, tol: float, max_passes: int, report: Callable[[int], None]
) -> Outcome:
    """The eigenvalue of largest real part, by ARPACK. x changes only at the end."""
    start = model.forward(x)[0]
    # For a real x the map is linear over the real numbers only, so it takes the parts of u.
    parts = start.view(x.dtype)
    passes = 1

    def product(u: Array) -> Array:
        nonlocal passes
        if passes >= max_passes:
            raise _OutOfPassesError
        passes += 1
        report(passes)
        fields = np.ascontiguousarray(u).view(start.dtype)
        return model.exchange(model.j * fields).ravel().view(x.dtype)

    size = len(parts)
    try:
        if size < 3:  # Too small for ARPACK.
            values, vectors = np.linalg.eig(np.c_[*map(product, np.eye(size, dtype=x.dtype))])
        else:
            matrix = scipy.sparse.linalg.LinearOperator((size, size), product, dtype=x.dtype)
            values, vectors = scipy.sparse.linalg.eigs(
                matrix, 1, which="LR", v0=parts, tol=tol, maxiter=max_passes
            )
    except (_OutOfPassesError, scipy.sparse.linalg.ArpackError):
        return np.nan, passes, False
    top = values.real.argmax()
    u = vectors[:, top]
    u = np.ascontiguousarray(u.real if x.dtype.kind == "f" else u, x.dtype)
    if (estimate := model.backward(model.j * u.view(start.dtype))).any():
        x[:] = estimate
    # Any eigenvalue but a real one above 1 belongs to the bulk.
    value = complex(values[top])
    return value.real, passes, value.real > 1 and abs(value.imag) <= (1e-4 + 10 * tol) * value.real


def nearest_one(
    model: Linearised, x: Array, tol: float, max_passes: int, report: Callable[[int], None]
) -> Outcome:
    """The informative eigenvalue θ that tends to 1, without inverting anything.

    M_LAMP u = θu means that x = AᴴJu has eigenvalue 1 under Aᴴ diag(j / (θ + j)) A. So Newton's
    method moves θ from 1, which is M_TAP, until the top eigenvalue of that Hermitian matrix is 1.
    The weights have the floor of T*, which also covers their pole at j = −θ.
    """
    A, j, floored = model.A, model.j, inverse()
    n, d = A.shape
    copies = model.stacking
    theta, passes = 1.0, 0

    def monitor(more: int, _: Sequence[int]) -> None:
        report(passes + more)

    for _ in range(_NEWTON_STEPS):
        weights = floored(1 + j / theta)
        solver = Eigensolver(Cpu(model.threads), tol, max_passes - passes, monitor)
        pairs = solver.lanczos(A, A.to_packed(weights[np.newaxis], 0, solver.backend), x)
        passes += int(pairs.passes[0])
        if not pairs.converged[0] or passes + 2 > max_passes:
            break
        # The eigenvalue's derivative is the mean of the weights' derivative under |Ax|².
        intensity = np.abs(model.forward(x)[0]) ** 2 / np.vdot(x, x).real
        passes += 1
        slope = -copies * float(intensity @ (weights * (1 - weights) * (weights > floored.floor)))
        if not slope > 0:  # As below the threshold, where no such θ exists.
            break
        step = theta * (1 - copies * n / d * float(pairs.value[0])) / slope
        if abs(step) <= max(tol**2, 100 * np.finfo(x.dtype).eps):
            return theta + step, passes, True
        theta += min(max(step, -0.1), 0.1)
    return theta, passes, False
