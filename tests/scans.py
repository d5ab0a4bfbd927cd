"""Scans simulated with NumPy alone, and the error of a fit up to what no frame shows."""

import numpy as np
import skimage.data
from numpy.fft import fft2, fftfreq, fftshift, ifft2, ifftshift
from scipy.ndimage import gaussian_filter
from scipy.optimize import minimize


def ramp(shape, shift):
    return np.exp(
        -2j * np.pi * np.add.outer(*(t * fftfreq(n) for t, n in zip(shift, shape, strict=True)))
    )


def fields(modes, positions, x, transfer=None):
    """For each frame and mode. The corner is the nearest pixel, and the probe moves by the rest."""
    shape, found = modes.shape[1:], []
    for position in positions:
        row, column = corner = np.floor(position + 0.5).astype(int)
        moved = ramp(shape, position - corner)
        wave = ifft2(fft2(modes) * moved) * x[row : row + shape[0], column : column + shape[1]]
        far = fft2(wave, norm="ortho")
        found.append(far if transfer is None else ifft2(far * transfer / moved, norm="ortho"))
    return np.array(found)


def fresnel(shape, distance, wavelength):
    """The angular spectrum's factor, for a pixel of one."""
    squares = np.add.outer(*(fftfreq(n) ** 2 for n in shape))
    return np.exp(2j * np.pi * distance * (np.sqrt(wavelength**-2 - squares) - 1 / wavelength))


def beam(side, defocus=1.25, coma=2.0):
    """From a round lens. Its width is about a quarter of the window for each unit of defocus."""
    f = fftfreq(side)
    squares = np.add.outer(f**2, f**2)
    phase = np.pi * side * defocus * squares + coma * (5 * f[:, None]) ** 3
    return fftshift(ifft2((squares < 0.2**2) * np.exp(1j * phase)))


def speckle(side, rng):
    at = (np.arange(side) - side / 2) / (0.4 * side)
    phase = 8 * gaussian_filter(rng.standard_normal((side, side)), 2)
    return np.exp(1j * phase - np.add.outer(at**2, at**2) ** 3)


def with_second(probe, share):
    other = probe * (np.arange(len(probe)) - len(probe) / 2)
    return [probe, other * share**0.5 * np.linalg.norm(probe) / np.linalg.norm(other)]


def specimen(shape, rng):
    """A random part of one photo for the amplitude, and of another for the phase."""
    photos = skimage.data.camera(), skimage.data.astronaut()[..., 0]
    corners = rng.integers(60, 260, (2, 2))
    a, b = (
        p[r:, c:][: shape[0], : shape[1]] / 255 for p, (r, c) in zip(photos, corners, strict=True)
    )
    return (0.5 + 0.5 * a) * np.exp(1.5j * b)


def scan(
    photons=1e5, *, seed=0, side=32, count=10, step=4.5, rough=1.5, jitter=0, second=0, near=False
):
    """The stated positions, y, x and the true probe. ``photons`` is for a frame, or None."""
    rng = np.random.default_rng(seed)
    positions = step * np.indices((count, count)).reshape(2, -1).T
    positions = positions + rng.uniform(-rough, rough, positions.shape)
    positions -= positions.min(axis=0)
    x = specimen(np.ceil(positions.max(axis=0)).astype(int) + side + 12, rng)
    probe = speckle(side, rng) if near else beam(side)
    modes = with_second(probe, second) if second else [probe]
    true = positions + 6 + jitter * rng.standard_normal(positions.shape)
    transfer = fresnel((side, side), 60, 0.2) if near else None
    y = np.sum(np.abs(fields(np.array(modes), true, x, transfer)) ** 2, axis=1)
    y = y if photons is None else rng.poisson(y * photons / y.sum(axis=(1, 2)).mean())
    return positions, y, x[6:-6, 6:-6], probe


def microscope(x, pupil, steps):
    """The frames of Fourier ptychography, for lamps so many points of the spectrum off the axis."""
    spectrum, (h, w) = fftshift(fft2(x)), pupil.shape
    corners = np.array(x.shape) // 2 - (h // 2, w // 2) - steps
    waves = [pupil * spectrum[r : r + h, c : c + w] for r, c in corners]
    return np.abs(ifft2(ifftshift(waves, axes=(1, 2))) * pupil.size / x.size) ** 2


def error(result, truth):
    """Over the field of view, after the best shift, ramp of phase and factor."""
    view = np.ones(truth.shape, bool) if result.field_of_view is None else result.field_of_view
    plane, wanted = np.c_[np.ones(view.sum()), np.argwhere(view)], truth[view]
    spectrum = fft2(np.pad(result.x.astype(complex), 8, "edge"))

    def at(shift):
        found = ifft2(spectrum * ramp(spectrum.shape, shift))[8:-8, 8:-8][view]
        for _ in range(3):
            turn = found * wanted.conj()
            phase = np.angle(turn * turn.sum().conj())
            found = found * np.exp(-1j * plane @ np.linalg.lstsq(plane, phase)[0])
        found *= np.vdot(found, wanted) / np.vdot(found, found)
        return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)

    options = {"xatol": 0.02, "fatol": 1e-5, "initial_simplex": [[0, 0], [0.5, 0], [0, 0.5]]}
    return minimize(at, [0, 0], method="Nelder-Mead", options=options).fun
