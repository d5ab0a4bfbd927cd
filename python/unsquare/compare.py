"""Comparisons of signals up to the global phase, which no intensity shows.

Each compares whole arrays. With ``ndim``, the last ``ndim`` axes are one signal and the others a
batch, with a phase and a result for each item.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, numeric, rescaled
from unsquare._options import as_integer
from unsquare._resources import require_memory


def squared_overlap(a: ArrayLike, b: ArrayLike, *, ndim: int | None = None) -> Any:
    """|⟨a, b⟩|² / (‖a‖² ‖b‖²), or zero if either is zero."""
    a, b = (rescaled(x)[0] for x in _flat_pair(a, b, ndim))
    norms = np.sqrt(np.vecdot(a, a).real * np.vecdot(b, b).real)
    overlap = np.abs(np.vecdot(a, b)) / np.where(norms == 0, 1, norms)
    return _scalar_or_array(np.minimum(overlap**2, 1))


def align(estimate: ArrayLike, truth: ArrayLike, *, ndim: int | None = None) -> Array:
    """``estimate`` times the phase (the sign, if both are real) that takes it nearest ``truth``."""
    turned = _aligned(*_flat_pair(estimate, truth, ndim))
    given = np.asarray(estimate)
    precision = np.result_type(
        given.dtype, np.complex64 if turned.dtype.kind == "c" else np.float32
    )
    return turned.reshape(given.shape).astype(precision)


def relative_error(estimate: ArrayLike, truth: ArrayLike, *, ndim: int | None = None) -> Any:
    """The least ‖e^{iφ} · estimate − truth‖ / ‖truth‖ over φ."""
    estimate, truth = _flat_pair(estimate, truth, ndim)
    size = _norm(truth)
    if np.any(size == 0):
        raise ValueError("expected a truth that is not all zero: the error is relative to it")
    return _scalar_or_array(_norm(_aligned(estimate, truth) - truth) / size)


def _flat_pair(first: ArrayLike, second: ArrayLike, ndim: int | None) -> tuple[Array, Array]:
    a, b = numeric(first, "the first signal"), numeric(second, "the second signal")
    if a.shape != b.shape:
        raise ValueError(f"expected signals of one shape, but got {a.shape} and {b.shape}")
    if ndim is not None and as_integer(ndim, "ndim") > a.ndim:
        raise ValueError(f"expected ndim from 1 to {a.ndim}, but got {ndim}")
    require_memory(64 * a.size, "the comparison")
    shape = (-1,) if ndim is None else (*a.shape[: -int(ndim)], -1)
    a, b = (x.astype(np.result_type(x, np.float64), copy=False).reshape(shape) for x in (a, b))
    return a, b


def _norm(x: Array) -> Array:
    x, size = rescaled(x)
    return np.asarray(np.sqrt(np.vecdot(x, x).real) * size[..., 0])


def _aligned(estimate: Array, truth: Array) -> Array:
    phase = np.sign(np.vecdot(rescaled(estimate)[0], rescaled(truth)[0]))
    turned: Array = estimate * np.where(phase == 0, 1, phase)[..., np.newaxis]
    return turned


def _scalar_or_array(values: Array) -> Any:
    return float(values) if np.ndim(values) == 0 else values
