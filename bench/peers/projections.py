"""Over-relaxed projections, one pattern after another: the best that a user could write by hand."""

from functools import partial

import numpy as np
import scipy.fft

from .base import Recipe, Watcher

RELAXATION = 1.3


def recipe(masks: np.ndarray, y: np.ndarray) -> Recipe:
    """For masks of modulus one, in SciPy: in single precision, in place, from a constant."""
    workers = 2 if masks[0].size > 2**16 else 1  # A second one slows small transforms.
    options = {"norm": "ortho", "overwrite_x": True, "workers": workers}
    fft, ifft = partial(scipy.fft.fft2, **options), partial(scipy.fft.ifft2, **options)

    def run(iterations: int, watcher: Watcher | None) -> np.ndarray:
        amplitudes, unmasks = np.sqrt(y), RELAXATION * masks.conj()
        x = np.full(masks.shape[1:], np.sqrt(y.mean()), masks.dtype)
        for iteration in range(1, iterations + 1):
            for mask, unmask, amplitude in zip(masks, unmasks, amplitudes, strict=True):
                z = fft(mask * x)
                change = np.abs(z)
                change += np.finfo(change.dtype).tiny
                np.divide(amplitude, change, out=change)
                change -= 1
                z *= change
                z = ifft(z)
                z *= unmask
                x += z
            if watcher and watcher(iteration, x):
                break
        return x

    return Recipe(f"projections in turn, over-relaxed by {RELAXATION}", run)
