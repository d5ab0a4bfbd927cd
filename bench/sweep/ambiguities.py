"""Why the data may not determine x, decided from the set-up and the truth, never from a result.

Each function gives its reason, or nothing. An ambiguous problem can be wrong but never solved.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

FAINTEST_LINK = 0.01
"""The share of a pattern's peak illumination below which it ties no points together."""

RAREST_COINCIDENCE = 1e-3


def too_few(measurements: int, lit_points: int, *, real: bool) -> str:
    unknowns = lit_points if real else 2 * lit_points
    return "no more intensities than real unknowns" if measurements <= unknowns else ""


def unjoined(illumination: np.ndarray, x: np.ndarray) -> str:
    """Patterns that share no bright point of x, even through others, have no common phase."""
    light = illumination.reshape(len(illumination), -1)
    seen = (light > FAINTEST_LINK * light.max(axis=1, keepdims=True)) & (x.ravel() != 0)
    seen = seen[seen.any(axis=1)]
    pieces, _ = connected_components(seen @ seen.T)
    return "no pattern joins the pieces" if pieces > 1 else ""


def movable(x: np.ndarray, mask_count: int) -> str:
    """Whether a few points behind quaternary masks could give the same patterns from elsewhere."""
    points = np.count_nonzero(x)
    if points <= 2:
        return "one point can move, and two can trade their moduli"
    # Shifted, or shifted and inverted, they fit where every mask repeats its relative phases.
    coincidences = 2 * x.size * 0.25 ** ((points - 1) * (mask_count - 1))
    return "the masks may repeat elsewhere" if coincidences > RAREST_COINCIDENCE else ""
