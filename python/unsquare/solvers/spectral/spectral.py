"""The spectral method of Mondelli and Montanari."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, Seed, in_pieces, standard_normal, working_dtype
from unsquare._options import (
    as_flag,
    as_generator,
    as_number,
    checked_weights,
    require_choice,
    require_function,
)
from unsquare._resources import keeps_to_threads, require_memory, thread_count
from unsquare.backends import Cpu
from unsquare.channels import Channel
from unsquare.channels.choice import as_channel
from unsquare.data.batch import Batch, Callback, as_limits, fix_phase
from unsquare.data.intensities import Block, Intensities
from unsquare.data.result import SpectralResult
from unsquare.operators import Operator, OperatorLike, as_operator
from unsquare.operators.sampling import Sampling
from unsquare.preprocess import Preprocess, inverse, mild
from unsquare.solvers.spectral import lamp
from unsquare.solvers.spectral.eigen import Eigensolver
from unsquare.solvers.spectral.linearised import Linearised

# Each method's default tol and max_passes.
_LIMITS = {
    "auto": (3e-2, 2_000),
    "lanczos": (3e-2, 2_000),
    "power": (1e-7, 10_000),
    "tap": (3e-2, 2_000),
    "lamp": (1e-3, 2_000),
    "lamp-bulk": (3e-2, 10_000),
}
_LAMP = {"lamp": lamp.dominant, "lamp-bulk": lamp.nearest_one}


@keeps_to_threads
def spectral(
    A: OperatorLike,
    y: ArrayLike,
    *,
    preprocess: Preprocess | None = None,
    method: str = "auto",
    shift: float | None = None,
    real: bool = False,
    noise: Channel | None = None,
    valid: ArrayLike | None = None,
    x0: ArrayLike | None = None,
    seed: Seed = 0,
    tol: float | None = None,
    max_passes: int | None = None,
    threads: int | None = None,
    progress: bool | str = False,
    callback: Callback | None = None,
) -> SpectralResult:
    """Estimate x from y ≈ |Ax|² as the top eigenvector of D_n = (1/n) Σ T(y_i) a_i a_i*.

    Args:
        A: An operator, a 2-D array, a sparse matrix or a ``LinearOperator``.
        y: The intensities. Leading axes are a batch.
        preprocess: T, a function of y / mean(y); see `unsquare.preprocess`. The default is
            `preprocess.mild`, or with ``noise`` that channel's optimal T*, cut off below at −40.
        method: ``"auto"`` (which is ``"lanczos"``), or ``"power"`` for the paper's iteration.
            The rest are from Maillard et al. and take no ``preprocess``: ``"tap"`` is the top
            eigenvector of M_TAP, ``"lamp"`` the dominant one of M_LAMP, and ``"lamp-bulk"`` its
            informative one nearest 1.
        shift: The α of the power iteration on D_n + αI. By default one that is large enough.
        real: Whether x is real. With a real A the eigenvector is real in any case.
        noise: The channel that made y.
        valid: False for measurements to ignore, broadcast against y. NaN, infinity and detectors'
            marks for gaps are always ignored.
        x0: The start, in place of a random one.
        seed: Draws the random start, which every item shares.
        tol: For Lanczos the estimated angle to the exact eigenvector (0.03). The power iteration
            stops when |⟨x_t, x_{t−10}⟩| > 1 − tol (1e-7), ``"lamp"`` at this residual (1e-3).
        max_passes: By default 2,000, or 10,000 for ``"power"`` and ``"lamp-bulk"``.
        threads: By default, all the cores.
        progress: Show a progress bar; a string is its label.
        callback: Called with an `Iterate` after each pass.
    """
    A = as_operator(A)
    channel = as_channel(noise)
    real = as_flag(real, "real")
    tol, max_passes = _limits(method, tol, max_passes)
    if shift is not None and not abs(shift := as_number(shift, "shift")) < 1e12:
        raise ValueError(f"expected a finite shift, below 1e12 in size, but got {shift}")
    require_function(preprocess, "preprocess")
    if preprocess is not None and method in ("tap", *_LAMP):
        raise ValueError(f"method={method!r} takes its weights from noise, not from a preprocess")
    optimal = noise is not None or method == "tap"
    workers = thread_count(threads)
    backend = Cpu(workers)
    intensities = Intensities(A, y, valid)
    n, d = A.shape
    dtype = working_dtype(A.dtype, real=real or A.is_real)
    copies = 60 if method == "lamp" else 3  # ARPACK keeps over twenty sets of complex fields.
    require_memory(
        7 * d * dtype.itemsize + copies * n * A.real_dtype.itemsize, "the spectral method"
    )
    failed = {"eigenvalue": math.nan, "passes": 0, "converged": False, "message": ""}
    run = Batch(intensities.batch, A.signal_shape, dtype, failed, callback)
    given = None if x0 is None else run.starts(x0)
    entropy = as_generator(seed).integers(2**63)

    def solve(block: Block) -> None:
        if given is None:
            x = standard_normal(np.random.default_rng(entropy), (1, d), dtype)
            x = x.repeat(len(block.items), axis=0)
        else:
            x = given(block.items)
        norms = np.sqrt(n * block.mean) * A.unit_scale

        def estimate(row: int) -> Array:
            copy = x[[row]]
            fix_phase(copy, norms[[row]])
            return copy

        def report(passes: int, rows: Sequence[int]) -> None:
            run.report(block.items[list(rows)], passes, lambda i: estimate(rows[i]))

        monitor = report if run.watched else None
        if method in _LAMP:
            slopes = block.expected(A, channel) - 1
            items = [Linearised(A, real, j, workers) for j in slopes]
            pairs = lamp.each(_LAMP[method], items, x, tol, max_passes, monitor)
        else:
            solver = Eigensolver(backend, tol, max_passes, monitor)
            find = partial(solver.power, shift=shift) if method == "power" else solver.lanczos
            pairs = find(
                A, A.to_packed(_weights(A, block, preprocess, channel, optimal), 0, backend), x
            )
            if method == "tap":
                pairs.value = pairs.value * Sampling(A, real).nominal_oversampling - 1
        fix_phase(x, norms)
        messages = [
            _message(*outcome, shift, method)
            for outcome in zip(pairs.converged, pairs.passes, pairs.value, strict=True)
        ]
        run.record(
            block.items,
            x,
            eigenvalue=pairs.value,
            passes=pairs.passes,
            converged=pairs.converged,
            message=messages,
        )

    with run.showing(progress, "spectral"):
        for block in intensities.blocks(A.block_size(workers), channel):
            solve(block)
    return SpectralResult(**run.finish(intensities.unusable))


def _weights(
    A: Operator, block: Block, preprocess: Preprocess | None, channel: Channel, optimal: bool
) -> Array:
    """T(y) for each item, and zero where y is not valid."""
    if preprocess is None:
        weights = block.expected(A, channel)
        function = inverse() if optimal else mild()
        for (piece,) in in_pieces(weights):
            piece[:] = function(piece)
        return weights
    weights = block.normalised(A.real_dtype)
    for row, values in enumerate(weights):
        kept = slice(None) if block.valid is None else block.valid[row]
        values[kept] = checked_weights(preprocess, values[kept])
    return weights


def _limits(method: str, tol: float | None, max_passes: int | None) -> tuple[float, int]:
    require_choice(method, _LIMITS, "method")
    tol, max_passes = as_limits(tol, max_passes)
    default_tol, default_passes = _LIMITS[method]
    return default_tol if tol is None else tol, max_passes or default_passes


def _message(converged: bool, passes: int, value: float, shift: float | None, method: str) -> str:
    if converged:
        return f"Converged in {passes} passes."
    if method in _LAMP:
        return (
            f"No eigenvalue of M_LAMP that carries the signal was found in {passes} passes. There "
            "is none below theory.spectral_threshold; above it, raise max_passes."
        )
    if shift is not None and value + shift <= 0:
        return f"A shift of {shift:g} is too small: the iteration found a negative eigenvalue."
    return (
        f"The eigenvector had not settled after {passes} passes. Its eigenvalue may not stand out, "
        "as with too few measurements for this preprocess; if it should, raise max_passes."
    )
