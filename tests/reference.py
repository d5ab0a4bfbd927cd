"""Slow, obvious versions of what the library does, and the tests' inputs."""

import functools

import numpy as np
import pytest
import skimage.data

import unsquare as us


def gaussian(shape, seed=0, dtype=np.complex128):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = (values + 1j * rng.standard_normal(shape)) / np.sqrt(2)
    return values.astype(dtype)


def camera(step=1):
    return skimage.data.camera()[::step, ::step] / 255


def complex_photo(step=1):
    return camera(step) * np.exp(2j * skimage.data.astronaut()[::step, ::step, 0] / 255)


def photons(A, x, count, seed=1):
    """Intensities at that many photons a measurement, and their channel."""
    noise = us.PoissonNoise(float(us.measure(A, x).mean()) / count)
    return us.measure(A, x, noise, seed=seed), noise


def assert_recovered(result, x, bound):
    """Converged, within the bound, and with an error estimate that is true wherever it matters."""
    error = us.relative_error(result.x, x)
    assert result.converged, result.message
    assert error < bound
    if error > 1e-3:
        assert result.error_estimate == pytest.approx(error, rel=0.25)


def distance(found, expected):
    assert found.shape == expected.shape
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def tolerance(dtype):
    return 1e-5 if np.finfo(dtype).bits == 32 else 1e-12


def diffraction_matrix(masks, pattern_shape=None, centered=False):
    """The explicit matrix, from the definition of the DFT and with no FFT."""
    shape = masks.shape[1:]
    factors = []
    for points, size in zip(shape, pattern_shape or shape, strict=True):
        frequencies = np.arange(size) - (size // 2 if centered else 0)
        turns = np.outer(frequencies, np.arange(points)) % size / size
        factors.append(np.exp(-2j * np.pi * turns) / np.sqrt(size))
    dft = functools.reduce(np.kron, factors)
    return np.concatenate([dft * mask.ravel() for mask in masks])


def numpy_forward(masks, x, pattern_shape=None, centered=False):
    axes = tuple(range(1, masks.ndim))
    z = np.fft.fftn(masks.astype(complex) * x, pattern_shape, axes, norm="ortho")
    return np.fft.fftshift(z, axes) if centered else z


def numpy_backward(masks, z, centered=False):
    axes = tuple(range(1, masks.ndim))
    z = np.fft.ifftshift(z, axes) if centered else z
    padded = np.fft.ifftn(z.astype(complex), axes=axes, norm="ortho")
    return (masks.conj() * padded[tuple(slice(size) for size in masks.shape)]).sum(axis=0)


def explicit_data_matrix(matrix, weights):
    matrix = matrix.astype(np.result_type(matrix, float))
    scale = matrix.shape[1] / np.linalg.norm(matrix) ** 2
    return scale * matrix.conj().T @ (weights.reshape(-1, 1) * matrix)


def for_the_mean(variance, noise=0):
    """The scalars with which the core's message rule returns the posterior's mean."""
    scalars = np.zeros(1, us.backends.MESSAGE_SCALARS)
    scalars[["echo", "reach", "assumed", "noise"]] = 1, 1, variance, noise
    return scalars
