"""Whether an operator is random enough for the theory of message passing.

A false "no" only costs passes, since the error is then measured. So each test asks for much.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from unsquare._arrays import Array, standard_normal
from unsquare.backends import Backend

if TYPE_CHECKING:
    from unsquare.operators.base import Operator

_ROWS = 4
_FEWEST_ROWS = 16
_LINES = 6
_LONGEST_LINE = 4096
_MOST_MASKS = 8
# E|z|⁴/(E|z|²)² over its Gaussian value. Rows of one pattern are orthogonal, which gives three
# patterns 1.5; mask elements of two pixels give 2.25 times that.
_MOST_KURTOSIS = 1.65


def rows_are_random(A: "Operator", backend: Backend) -> bool:
    """Whether a few rows each see all of x, and are correlated with every other row alike."""
    n, gram = A.shape[0], A.gram(real=False, rough=True)
    chosen = np.random.default_rng(0).integers(n // _ROWS or 1, size=_ROWS)
    chosen += np.arange(_ROWS) * n // _ROWS
    impulses = np.zeros((_ROWS, n), np.result_type(A.dtype, np.complex64))
    impulses[np.arange(_ROWS), chosen] = 1
    rows = gram.whiten(A.backward_rows(impulses, backend.threads))
    if not rows.any(axis=1).all() or _has_windows(np.abs(rows) ** 2, A.relative_light):
        return False
    fields = A.forward_rows(gram.whiten(rows), backend.threads).astype(complex)
    fields[np.arange(_ROWS), chosen] = 0
    overlaps = np.abs(fields) ** 2
    overlaps /= overlaps.mean(axis=1, keepdims=True) + 1e-300
    # A row that meets none of these belongs to a part of x that they do not see.
    apart = overlaps.mean(axis=0) < 1e-5
    if apart.any():
        signal = standard_normal(np.random.default_rng(0), (1, A.shape[1]), A.dtype)
        if A.forward_rows(signal, backend.threads)[0, apart].any():
            return False
    # Phases on the rows or columns of a real matrix hide its conjugate solution.
    turns = (fields[0] * fields[-1].conj()) ** 2
    if not A.is_real and abs(turns.sum()) > 0.95 * np.abs(turns).sum():
        return False
    return bool(0.65 < np.mean(overlaps**2) / (3 if A.is_real else 2) < _MOST_KURTOSIS)


def is_thinly_seen(touches: Any) -> bool:
    """Whether few rows of a matrix of booleans, dense or sparse, touch one of its columns."""
    seen = np.asarray(touches.sum(axis=0))
    return bool(((seen > 0) & (seen < _FEWEST_ROWS)).any())


def _has_windows(power: Array, light: Array | None) -> bool:
    """Whether rows of squared moduli have bright and dark stretches."""
    lit = power if light is None else power[:, light > 0]
    change = lit / lit.mean(axis=1, keepdims=True) - 1
    alike = np.mean(change[:, 1:] * change[:, :-1]) if lit.shape[1] > 1 else 1
    return bool(alike > 1e-3 + 4 * np.mean(change**2) / math.sqrt(change.size))


def sample_lines(masks: Array) -> list[Array]:
    """For each axis, (masks, lines, points along it), from all over the other axes."""
    some = np.linspace(0, len(masks) - 1, min(len(masks), _MOST_MASKS)).astype(int)[:, np.newaxis]
    samples = []
    for axis in np.flatnonzero(np.array(masks.shape[1:]) > 3):
        moved = np.moveaxis(masks, axis + 1, -1)[:, np.newaxis, ..., :_LONGEST_LINE]
        count = math.prod(moved.shape[1:-1])
        lines = min(count, _LINES if moved.shape[-1] < 128 else _LINES // 2)
        chosen = (2 * np.arange(lines) + 1) * count // (2 * lines)
        samples.append(moved[(some, *np.unravel_index(chosen, moved.shape[1:-1]))])
    return samples


def lines_are_random(samples: list[Array]) -> bool:
    """As `rows_are_random`, from a few lines of each mask, which costs far less than a pass.

    What tells two patterns apart is one mask over the other, so that ratio must be white.
    """
    return bool(samples) and all(map(_are_white, samples))


def are_own_twins(masks: Array) -> bool:
    """Whether the masks look the same, conjugated and turned about the middle of their grid."""
    shape = np.array(masks.shape[1:])[:, np.newaxis]
    points = np.array(np.unravel_index(np.arange(64) * 7919 % masks[0].size, masks.shape[1:]))
    for opposite in (-points % shape, shape - 1 - points):
        pairs = masks[(slice(2), *points)].astype(complex) * masks[(slice(2), *opposite)]
        turns = pairs[0] * pairs[1].conj() if len(pairs) > 1 else pairs[0]
        if abs(turns.sum()) > 0.95 * np.abs(turns).sum():
            return True
    return False


def lines_all_differ(lines: Array, *, real: bool) -> bool:
    """Whether no mask is near another times a ramp, nor for a real x near the conjugate of one."""
    first, second = np.triu_indices(len(lines), 1)
    products = [lines[first] * lines[second].conj()]
    if real:
        products += [lines[first] * lines[second], lines * lines]
    every = np.concatenate(products)
    peaks = np.abs(np.fft.fft(every)).max(axis=-1, initial=0)
    return bool((peaks <= 0.4 * np.abs(every).sum(axis=-1)).all())


def _are_white(lines: Array) -> bool:
    sizes = np.abs(lines)
    power = sizes * sizes
    lit: Array = np.asarray(power.all(axis=0))
    if not lit.any() or (power.any(axis=0) & ~lit).any():
        return False
    shares = power[:, lit] / power[:, lit].sum(axis=0)
    if _has_windows(shares, None):
        return False
    phases = (lines * (1 / (sizes + 1e-30)))[:, lit.any(axis=1)]
    ratios = phases[1:] * phases[:-1].conj() if len(phases) > 1 else phases
    spectra = np.abs(np.fft.fft(ratios)) ** 2
    spectra /= spectra.mean(axis=-1, keepdims=True)
    # Speckle has E|z| = 0.886, and nothing in common between lines.
    scatter = math.sqrt(lit.size / np.count_nonzero(lit) / spectra.size)
    shared = np.mean((spectra.mean(axis=1) - 1) ** 2) * spectra.shape[1]
    return bool(
        abs(np.sqrt(spectra).mean() - 0.886) < 0.013 + 0.6 * scatter and shared < 1.1 + 16 * scatter
    )
