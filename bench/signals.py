"""Signals and operators to measure on."""

import numpy as np
import skimage.data
import skimage.transform
from numpy.typing import DTypeLike

import unsquare as us

Shape = tuple[int, ...]

GOAL = 1e-4
"""The relative error of a finished image."""


def label(shape: Shape) -> str:
    if len(shape) > 1 and len(set(shape)) == 1:
        return f"{shape[0]}{'²³'[len(shape) - 2]}"
    return " × ".join(map(str, shape))


def white(shape: Shape, dtype: DTypeLike = np.complex64) -> np.ndarray:
    # Not seed 0: that would be the very vector from which a solver starts.
    real, imaginary = np.random.default_rng(2017).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def photo(shape: Shape, name: str = "camera") -> np.ndarray:
    """One of scikit-image's photos, or its red channel, between 0 and 1."""
    image = np.atleast_3d(getattr(skimage.data, name)())[..., 0]
    return skimage.transform.resize(image / 255, shape).astype(np.float32)


def complex_photo(shape: Shape, modulus: str = "camera", phase: str = "astronaut") -> np.ndarray:
    return photo(shape, modulus) * np.exp(2j * photo(shape, phase))


def diffraction(shape: Shape, n_masks: int = 4, **options: object) -> us.CodedDiffraction:
    return us.CodedDiffraction.random(shape, n_masks, seed=0, **options)


def intensity(z: np.ndarray) -> np.ndarray:
    y = np.abs(z)
    return np.square(y, out=y)
