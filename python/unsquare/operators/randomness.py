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
    count = min(len(masks), _MOST_MASKS)
    some = np.array([[i * (len(masks) - 1) // max(count - 1, 1)] for i in range(count)])
    samples = []
    for axis in (axis for axis in range(1, masks.ndim) if masks.shape[axis] > 3):
        others = [other for other in range(masks.ndim) if other != axis]
        moved = masks.transpose(*others, axis)[:, np.newaxis, ..., :_LONGEST_LINE]
        total = math.prod(moved.shape[1:-1])
        lines = min(total, _LINES if moved.shape[-1] < 128 else _LINES // 2)
        chosen = [(2 * line + 1) * total // (2 * lines) for line in range(lines)]
        samples.append(moved[(some, *np.unravel_index(chosen, moved.shape[1:-1]))])
    return samples


def lines_are_random(samples: list[Array], *, even: bool) -> bool:
    """As `rows_are_random`, from a few lines of each mask, which costs far less than a pass.

    What tells two patterns apart is one mask over the other, so that ratio must be white.
    ``even`` says that the masks have one modulus everywhere.
    """
    return bool(samples) and all(_are_white(lines, even=even) for lines in samples)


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
    first, second = np.nonzero(np.tri(len(lines), k=-1, dtype=bool))
    products = [lines[first] * lines[second].conj()]
    if real:
        products += [lines[first] * lines[second], lines * lines]
    every = np.concatenate(products)
    peaks = np.abs(np.fft.fft(every)).max(axis=-1, initial=0)
    return bool((peaks <= 0.4 * np.abs(every).sum(axis=-1)).all())


def _are_white(lines: Array, *, even: bool) -> bool:
    sizes, lit_share = np.abs(lines), 1.0
    phases = lines * (1 / (sizes + 1e-30))
    if not even:
        power = sizes * sizes
        lit: Array = np.asarray(power.all(axis=0))
        if not lit.any() or (power.any(axis=0) & ~lit).any():
            return False
        if _has_windows(power[:, lit] / power[:, lit].sum(axis=0), None):
            return False
        phases, lit_share = phases[:, lit.any(axis=1)], np.count_nonzero(lit) / lit.size
    ratios = phases[1:] * phases[:-1].conj() if len(phases) > 1 else phases
    spectra = np.abs(np.fft.fft(ratios)) ** 2
    _, count, length = spectra.shape
    spectra *= length / spectra.sum(axis=-1, keepdims=True)
    # Speckle has E|z| = 0.886, and nothing in common between lines.
    scatter = 1 / math.sqrt(lit_share * spectra.size)
    modulus, common = np.sqrt(spectra).sum() / spectra.size, spectra.sum(axis=1) / count - 1
    shared = count * np.vdot(common, common) / common.size
    return bool(abs(modulus - 0.886) < 0.013 + 0.6 * scatter and shared < 1.1 + 16 * scatter)
