"""Two flaws of a bench's model that x itself shows: light that wraps round, and gaps in masks."""

import math

import numpy as np

from unsquare._arrays import Array
from unsquare.operators import NearField

_LINES = 16


def element_grid(A: NearField, x: Array) -> float:
    """The part of x that repeats with the masks' elements. Gaps between those would be there."""
    if A.masks is None or not A.is_coded:
        return 0
    # A beam is the same in every mask, so only their ratios show where the elements end.
    sides = []
    for masks in A.masks.swapaxes(1, 2), A.masks:
        lines = masks[:, :: -(-masks.shape[1] // _LINES)]
        lines = lines * np.sign(lines[:1]).conj() / (np.abs(lines).max(axis=0) + 1e-30)
        edges = np.flatnonzero((np.abs(np.diff(lines)) > 0.01).any(axis=(0, 1)))
        sides.append(max(int(np.gcd.reduce(np.diff(edges[1:-1]))), 1) if len(edges) > 5 else 1)
    if sides == [1, 1]:
        return 0
    from scipy.ndimage import uniform_filter

    smooth = uniform_filter(size := np.abs(x), sides)
    weights = (
        smooth
        if A.field_of_view is None
        else smooth * (uniform_filter(1.0 * A.field_of_view, sides) > 0.99)
    )
    counts = np.floor_divide(x.shape, sides)
    detail = ((size - smooth) * weights)[: counts[0] * sides[0], : counts[1] * sides[1]]
    pattern = detail.reshape(counts[0], sides[0], counts[1], sides[1]).sum(axis=(0, 2))
    # A sample's own detail repeats a little by chance.
    beyond = max(pattern.var() - 3 * np.sum(detail**2) / pattern.size, 0)
    return float(math.sqrt(beyond) * pattern.size / (np.sum(smooth * weights) + 1e-30))


def wrapped_share(A: NearField, x: Array) -> float:
    """Of the light on the farthest camera, the share whose rays have left the grid on their way."""
    far = int(np.argmax(np.abs(A.distances)))
    wave, space, staying = x if A.masks is None else x * A.masks[far], A.propagation, 1.0
    for lines, seen in zip((wave.T, wave), A.camera, strict=True):
        lines, n = lines[:: -(-len(lines) // _LINES)], lines.shape[1]
        power = np.sum(np.abs(np.fft.fft(lines)) ** 2, axis=0, dtype=float)
        before = np.r_[0, np.cumsum(np.sum(np.abs(lines) ** 2, axis=0, dtype=float))]
        moves = space.spread(A.distances[far]) * np.fft.fftfreq(n)
        ends = np.array([[seen.start], [seen.stop]]) - moves
        # The light that starts between those ends: on the grid itself, and on all its copies.
        direct = np.interp(ends, np.arange(n + 1), before)
        repeated = np.interp(ends % n, np.arange(n + 1), before) + ends // n * before[-1]
        arriving = float(np.diff(repeated, axis=0)[0] @ power)
        staying *= float(np.diff(direct, axis=0)[0] @ power) / arriving if arriving > 0 else 1
    return 1 - staying
