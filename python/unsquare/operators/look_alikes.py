"""Other signals that may have the intensities of x: near it, elsewhere, or the other way up."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.fft import fftn, ifftn

from unsquare._arrays import Array, Shape, standard_normal

if TYPE_CHECKING:
    from unsquare.operators.base import Operator

SHIFTED = "x moved to another place"
TWIN = "the twin of x, conjugated and turned about"
CONJUGATE = "the conjugate of x"
TWISTED = "x with one more turn of phase from end to end"

_MOST_MASKS = 8


def behind_masks(masks: Array, x: Array, pattern: Shape) -> Iterator[tuple[str, Array]]:
    """No pattern shows where mask · x lies, nor which way up.

    So another signal has the same patterns if, where it lies, each mask over the next is what it
    was at x, up to a phase. A correlation finds the place where that comes nearest to holding.
    """
    axes = tuple(range(-x.ndim, 0))
    inside: Any = (..., *map(slice, x.shape))
    if x.dtype.kind == "f":  # To stay real is to pass for the same behind a conjugate mask.
        masks = np.concatenate([masks, masks[:1].conj()])
    masks = masks[np.argsort([-np.linalg.norm(mask * x) for mask in masks])[:_MOST_MASKS]]
    waves = np.zeros((len(masks), *pattern), masks.dtype)
    waves[inside] = masks * x
    # With one mask, any place will do that has light.
    first, second = (slice(None),) * 2 if len(masks) == 1 else (slice(-1), slice(1, None))
    ratios = fftn(np.sign(masks[first] * masks[second].conj()), pattern, axes)
    light, footprint = np.sum(np.abs(masks) ** 2, axis=0), fftn(waves[0] != 0)

    for name, moved in (SHIFTED, waves), (TWIN, np.flip(waves, axes).conj()):
        likeness = ifftn(
            ratios * fftn(moved[first] * moved[second].conj(), axes=axes).conj(), axes=axes
        )
        score = np.abs(likeness).sum(axis=0)
        # Among equals, the place that a support allows best, as the zeros of x show it.
        overlap = ifftn(footprint * fftn(np.abs(moved[0])).conj()).real
        score += 1e-3 * score.max() * overlap / (overlap.max() + 1e-30)
        if name == SHIFTED:
            score.flat[0] = 0
        shift = np.unravel_index(score.argmax(), pattern)
        turns = np.cumprod(np.r_[1, np.sign(likeness[(slice(None), *shift)]).conj()])[: len(masks)]
        shifted = np.roll(moved, shift, axes)[inside]
        other = np.tensordot(turns, masks.conj() * shifted, 1) / np.where(light > 0, light, 1)
        yield name, other


def column_phases(A: "Operator") -> Array:
    """If A is real but for a phase on each row and column, conj(x) times these fits as x does."""
    rng, total = np.random.default_rng(0), np.zeros(A.shape[1], complex)
    for row in rng.integers(A.shape[0], size=_MOST_MASKS):
        square = A.backward_rows(np.eye(1, A.shape[0], row, A.dtype), 1)[0] ** 2
        total += square * (np.sign(np.vdot(square, total)) or 1)
    return np.where(total == 0, 1, np.sign(total))


def plausible_change(
    rng: np.random.Generator, A: "Operator", x: Array, size: float, direction: Array | None = None
) -> Array:
    """For one row x: a change of about that relative size, within the field of view.

    Unless a direction is given it is white noise, and a factor that varies slowly: a phase, or for
    a real x a gain.
    """
    inside = np.ones(x.size, bool) if A.field_of_view is None else A.field_of_view.ravel()
    usual = np.sqrt(np.mean(np.abs(x[0, inside]) ** 2))
    if direction is None or not direction[0, inside].any():
        slow = slow_field(rng, _likely_shape(x[0]) if len(A.signal_shape) == 1 else A.signal_shape)
        factor = slow.ravel() * (1j if x.dtype.kind == "c" else 1)
        direction = x * factor + usual / 3 * standard_normal(rng, x.shape, x.dtype)
    change = direction * inside
    change = change * (size * usual / (np.sqrt(np.mean(np.abs(change[0, inside]) ** 2)) + 1e-30))
    # A larger one could take a single point to another fit.
    most = np.maximum(np.abs(x), usual) / 2
    return np.asarray(change * np.minimum(1, most / (np.abs(change) + 1e-30)), x.dtype)


def slow_field(rng: np.random.Generator, shape: Shape) -> Array:
    frequency = np.sqrt(sum(f**2 for f in np.ix_(*map(np.fft.fftfreq, shape))))
    frequency.flat[0] = np.inf
    spectrum = standard_normal(rng, shape, np.dtype(complex)) / frequency ** (0.75 * len(shape))
    field = ifftn(spectrum).real
    return np.asarray(field / (field.std() or 1))


def _likely_shape(x: Array) -> Shape:
    """A flat signal may be an image, whose rows are then alike."""
    size, widths = np.abs(x) - np.abs(x).mean(), np.arange(2, len(x) // 4 + 1)
    widths = widths[(len(x) % widths == 0) & (16 * widths**2 >= len(x))]
    width = max(widths.tolist(), key=lambda width: size[width:] @ size[:-width], default=0)
    return (len(x) // width, width) if width else x.shape
