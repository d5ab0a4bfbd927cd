"""Takes a flat field, a frame with no sample, out of the patterns."""

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array

# Of the flat field's mean. Dividing by less would only make noise large.
_DEAD = 0.02


def flattened(y: Array, flat: Array, dark: ArrayLike, saturation: float | None) -> Array:
    """Each pixel is given the mean gain. The dark level stays in, to be taken out later.

    Dead and saturated pixels become gaps, since one level no longer marks the latter.
    """
    with np.errstate(all="ignore"):
        gain = np.subtract(flat, dark, dtype=y.dtype)
        known = np.isfinite(gain) & (gain > 0) & (saturation is None or flat < saturation)
        if not known.any():
            raise ValueError("the flat field is nowhere brighter than the dark level")
        gain = gain / gain.mean(
            axis=tuple(range(max(gain.ndim - y.ndim + 1, 0), gain.ndim)), keepdims=True, where=known
        )
        known = known & (gain > _DEAD) & (saturation is None or y < saturation)
        return np.where(known, (y - dark) / gain + dark, np.nan).astype(y.dtype, copy=False)
