"""Compares estimators on the same random problems, across δ."""

import itertools
import math
import operator
import time
import warnings
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from tqdm.auto import tqdm

from unsquare._arrays import Array, numeric, standard_normal, working_dtype
from unsquare._options import as_integer, as_level, as_precision, require_choice
from unsquare._resources import require_memory
from unsquare.channels import Channel
from unsquare.compare import relative_error, squared_overlap
from unsquare.errors import ConvergenceWarning
from unsquare.experiments.checkpoint import Checkpoint
from unsquare.measurement import measure
from unsquare.operators import (
    Dense,
    Haar,
    Operator,
    OperatorLike,
    PartialDCT,
    PartialDFT,
    PartialHadamard,
    as_operator,
)

Estimator = Callable[[Operator, Array], Any]
"""estimator(A, y) returns an estimate for each item of the batch y, or a result with those as x."""
Draw = Callable[[int, int, np.random.Generator], OperatorLike]
"""draw(n, d, rng) returns a random operator."""

_MEMORY_FOR_EACH_TRIAL = 128
_DENSE: dict[str, Callable[..., Operator]] = {
    "gaussian": Dense.gaussian,
    "haar": Haar,
    "orthogonal": Haar,
    "unitary": Haar,
}
_FAST: dict[str, Callable[..., Operator]] = {
    "dft": PartialDFT,
    "dct": PartialDCT,
    "hadamard": PartialHadamard,
}


@dataclass(frozen=True, eq=False)
class Curve:
    """One estimator's scores: a row for each δ, a column for each trial, NaN if not yet run."""

    delta: Array
    """n/d, after rounding to whole sizes."""
    overlap: Array
    """The squared overlap with the signal."""
    mse: Array
    """The squared relative error, up to the global phase."""


def sweep(
    estimators: Mapping[str, Estimator],
    deltas: ArrayLike,
    *,
    d: int | None = None,
    n: int | None = None,
    signal: ArrayLike | None = None,
    ensemble: str | Draw = "gaussian",
    field: str = "complex",
    noise: Channel | None = None,
    matrices: int = 1,
    signals: int = 1,
    dtype: DTypeLike = np.float32,
    seed: int = 0,
    checkpoint: str | PathLike[str] | None = None,
    time_limit: float = math.inf,
    progress: bool | str = False,
) -> dict[str, Curve]:
    """Score each estimator at each δ, on ``matrices`` × ``signals`` problems that all share.

    Args:
        estimators: By name, functions such as ``functools.partial(us.spectral, preprocess=T)``.
            Their `ConvergenceWarning` is silenced, since a sweep crosses thresholds.
        deltas: The values of n/d.
        d: The number of unknowns. Give this, ``n`` or ``signal``.
        n: The number of measurements, if that is to stay fixed.
        signal: A batch of signals along the first axis, in place of ones uniform on the sphere.
        ensemble: ``"gaussian"``, ``"haar"``, ``"dft"``, ``"dct"``, ``"hadamard"``, or a function
            ``draw(n, d, rng)`` that returns an operator.
        field: ``"complex"``, ``"real"`` (A and x both) or ``"real-signal"``.
        noise: The channel. Random signals have E|z|² = 1 under the named ensembles.
        matrices: How many operators to draw at each δ.
        signals: How many random signals each operator measures, as one batch.
        dtype: The precision of the named ensembles.
        seed: With the sizes and the operator's number, it alone decides each problem.
        checkpoint: A JSON file that keeps each score. A later call skips what it holds, and may add
            estimators, δ or matrices. It knows functions by name only: rename one that you change.
        time_limit: Start nothing new after this many seconds; what is left stays NaN.
        progress: Show a progress bar; a string is its label.
    """
    require_choice(field, ("complex", "real", "real-signal"), "field")
    if not isinstance(estimators, Mapping) or not all(map(callable, estimators.values())):
        raise ValueError("expected estimators to map names to functions of (A, y)")
    if [d, n].count(None) + (signal is None) != 2:
        raise ValueError("expected exactly one of d, n and signal")
    given = None if signal is None else numeric(signal, "signal")
    if given is not None:
        if given.ndim < 2:
            raise ValueError("expected signal to have a batch axis first: pass signal[np.newaxis]")
        if given.dtype.kind == "c" and field != "complex":
            raise ValueError(f"field={field!r} needs a real signal, but got {given.dtype}")
        signals, d = len(given), given[0].size
    matrices, signals = as_integer(matrices, "matrices"), as_integer(signals, "signals")
    shapes = _shapes(deltas, n, d)
    trials = len(estimators) * len(shapes) * matrices * signals
    require_memory(_MEMORY_FOR_EACH_TRIAL * trials, f"the scores of {matrices:,} matrices")
    if operator.index(seed) < 0:
        raise ValueError(f"expected a seed of zero or more, but got {seed}")
    draw = _as_draw(ensemble, field, dtype)
    settings = {
        "seed": operator.index(seed),
        "ensemble": ensemble if isinstance(ensemble, str) else "a function",
        "field": field,
        "noise": noise and f"{type(noise).__name__}{vars(noise)}",
        "signals": signals,
        "signal checksum": None if given is None else zlib.crc32(given.tobytes()),
        "dtype": as_precision(dtype, real=True).name,
    }
    store = Checkpoint(checkpoint, settings)
    deadline = time.monotonic() + as_level(time_limit, "time_limit")

    def key(name: str, shape: tuple[int, int], matrix: int) -> str:
        return f"{name}, {shape[0]} x {shape[1]}, matrix {matrix}"

    def problem(shape: tuple[int, int], matrix: int) -> tuple[Operator, Array, Array]:
        rng = np.random.default_rng([seed, *shape, matrix])
        A = as_operator(draw(*shape, rng))
        if A.shape != shape or A.is_real != (field == "real"):
            raise ValueError(
                f"expected an operator of shape {shape} for field={field!r}, "
                f"but the ensemble gave {A.dtype} of shape {A.shape}"
            )
        x = _on_sphere(rng, signals, A, field != "complex") if given is None else given
        x = x.reshape(signals, *A.signal_shape)
        return A, x, measure(A, x, noise, seed=rng)

    # Matrix by matrix, so that a sweep cut short still covers every δ.
    problems = list(itertools.product(range(matrices), shapes))
    label = progress if isinstance(progress, str) else "sweep"
    for matrix, shape in tqdm(problems, label, disable=not progress, unit="matrix"):
        drawn = None
        for name, estimator in estimators.items():
            if key(name, shape, matrix) not in store.results and time.monotonic() < deadline:
                drawn = drawn or problem(shape, matrix)
                store.add(key(name, shape, matrix), _score(name, estimator, *drawn))

    def curve(name: str) -> Curve:
        missing = np.full((2, signals), np.nan)
        rows = [
            np.hstack([store.results.get(key(name, shape, i), missing) for i in range(matrices)])
            for shape in shapes
        ]
        return Curve(np.divide(*np.transpose(shapes)), *np.stack(rows, axis=1))

    return {name: curve(name) for name in estimators}


def _shapes(deltas: ArrayLike, n: int | None, d: int | None) -> list[tuple[int, int]]:
    values = numeric(deltas, "deltas").ravel()
    if values.dtype.kind == "c" or not np.all((values > 0) & (values < math.inf)):
        raise ValueError(f"expected positive, finite deltas, but got {values}")
    size = as_integer(d, "d") if n is None else as_integer(n, "n")
    if n is None:
        return [(max(1, round(size * delta)), size) for delta in values.tolist()]
    return [(size, max(1, round(size / delta))) for delta in values.tolist()]


def _as_draw(ensemble: str | Draw, field: str, dtype: DTypeLike) -> Draw:
    if callable(ensemble):
        return ensemble
    if ensemble in _FAST:
        return lambda n, d, rng: _FAST[ensemble](n, d, seed=rng, dtype=dtype)
    if ensemble in _DENSE:
        return lambda n, d, rng: _DENSE[ensemble](n, d, real=field == "real", seed=rng, dtype=dtype)
    raise ValueError(
        f"expected an ensemble among {[*_DENSE, *_FAST]} or a function, but got {ensemble!r}"
    )


def _on_sphere(rng: np.random.Generator, count: int, A: Operator, real: bool) -> Array:
    dtype = working_dtype(A.dtype, real=real)
    require_memory(count * A.shape[1] * dtype.itemsize, f"{count:,} signals")
    x = standard_normal(rng, (count, A.shape[1]), dtype)
    x *= math.sqrt(A.shape[1]) / np.linalg.norm(x, axis=1, keepdims=True)
    return x


def _score(name: str, estimator: Estimator, A: Operator, x: Array, y: Array) -> list[list[float]]:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        result = estimator(A, y.copy())
    estimate = np.asarray(getattr(result, "x", result))
    if estimate.shape != x.shape or not np.isfinite(estimate).all():
        raise ValueError(
            f"expected {name!r} to return finite estimates of shape {x.shape}, "
            f"but got {estimate.dtype} of shape {estimate.shape}"
        )
    overlap = squared_overlap(estimate, x, ndim=x.ndim - 1)
    return [overlap.tolist(), (relative_error(estimate, x, ndim=x.ndim - 1) ** 2).tolist()]
