"""How well two independent images agree in each ring of frequency, and their resolution."""

import functools
import math

import numpy as np

from unsquare._arrays import Array, Shape

RINGS = 32
_FEWEST_POINTS = 9
"""With fewer independent points in a ring, the half-bit curve would ask for all but one."""
_CLEAR = 0.7
"""Beyond their resolution, simulated scans have rings that correlate by up to a half."""


def unmeasured_rings() -> dict[str, float | Array]:
    """The fields of a `Result` that come from here, for an item that has none."""
    return {"resolution": math.nan, "agreement": np.full(RINGS, math.nan)}


@functools.lru_cache(maxsize=1)
def ring_numbers(shape: Shape) -> Array:
    """Flat, with the zero frequency first. It is `RINGS` from half a turn a point outwards."""
    squares = sum(np.ix_(*(np.fft.fftfreq(n) ** 2 for n in shape)))
    rings: Array = np.minimum(2 * RINGS * np.sqrt(squares), RINGS).astype(np.intp).ravel()
    rings.flags.writeable = False
    return rings


def ring_correlation(first: Array, second: Array, share: float) -> tuple[Array, float]:
    """The correlation of two spectra in each ring, and the half-period at which it falls
    below van Heel and Schatz's half-bit curve, beyond the last ring that clearly agrees.

    Their first axis lists components, which are summed. ``share`` is the part of the array that the
    object fills, since only that part of a ring's points are independent.
    """
    rings = ring_numbers(first.shape[1:])

    def totals(a: Array, b: Array) -> Array:
        return np.bincount(rings, (a * b.conj()).real.sum(axis=0).ravel(), RINGS + 1)[:RINGS]

    powers = np.sqrt(totals(first, first) * totals(second, second))
    agreement = np.where(powers > 0, totals(first, second) / (powers + 1e-300), math.nan)
    points = np.bincount(rings, minlength=RINGS + 1)[:RINGS] * len(first) / 2
    root = np.sqrt(np.maximum(points * share, _FEWEST_POINTS))
    needed = (0.2071 + 1.9102 / root) / (1.2071 + 0.9102 / root)
    is_telling = points > _FEWEST_POINTS
    # The rings between a crystal's spots are empty, and say nothing of its resolution.
    clear = np.flatnonzero(is_telling & (agreement > np.maximum(needed, _CLEAR)))
    failing = np.flatnonzero(is_telling & (agreement < needed))
    failing = failing[failing > clear.max(initial=-1)]
    return agreement, RINGS / max(failing[0], 0.5) if len(failing) else 1.0
