"""The products as a careful user writes them: in place, with conjugates made beforehand."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import scipy.fft

import unsquare as us
from unsquare.benchmark import by_hand

from .base import Products


def _numpy_diffraction(masks: np.ndarray) -> Products:
    return Products(**vars(by_hand.numpy_diffraction(masks)))


def _scipy_diffraction(masks: np.ndarray) -> Products:
    workers = 2 if masks.size > 2**16 else 1  # A second one slows small transforms.
    options = {"axes": range(1, masks.ndim), "norm": "ortho", "workers": workers}
    products = by_hand.diffraction(
        masks,
        partial(scipy.fft.fftn, overwrite_x=True, **options),
        partial(scipy.fft.ifftn, **options),
        partial(scipy.fft.ifftn, overwrite_x=True, **options),
    )
    return Products(**vars(products))


def _numpy_dense(matrix: np.ndarray) -> Products:
    return Products(lambda x: x @ matrix.T, lambda z: (z.conj() @ matrix).conj())


def scipy_partial(A: us.PartialDFT | us.PartialDCT) -> Products:
    n, d = A.shape
    there, back = (scipy.fft.idct, scipy.fft.dct) if A.is_real else (scipy.fft.fft, scipy.fft.ifft)
    phases = (np.sqrt(n / d) * A.phases).astype(A.dtype)
    conjugates = phases.conj()

    def forward(x: np.ndarray) -> np.ndarray:
        padded = np.zeros(n, A.dtype)
        padded[A.columns] = phases * x
        return there(padded, norm="ortho", overwrite_x=True)

    def backward(z: np.ndarray, overwrite: bool = False) -> np.ndarray:
        return back(z, norm="ortho", overwrite_x=overwrite)[A.columns] * conjugates

    return Products(forward, backward, partial(backward, overwrite=True))


NUMPY = SimpleNamespace(diffraction=_numpy_diffraction, dense=_numpy_dense)
SCIPY = SimpleNamespace(diffraction=_scipy_diffraction, dense=lambda matrix: None)
