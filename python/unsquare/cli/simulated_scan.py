"""The far-field scan that ``unsquare simulate --scan`` makes of an image."""

import math

import numpy as np

import unsquare as us
from unsquare._arrays import Array
from unsquare._resources import require_memory
from unsquare.files.cxi import as_entry
from unsquare.files.stored import sized

_APERTURE = 0.2  # Its radius, in cycles a pixel.
_BEAM = 0.25  # Its radius on the sample, in windows.
# A CXI file needs lengths: hard X-rays, on a counting detector.
_WAVELENGTH, _DISTANCE, _PITCH = 1e-10, 2.0, 75e-6


def as_sample(photo: Array) -> Array:
    """A photo's grey g, from 0 to 1, as the transmission (1 + g)/2 · exp(ig)."""
    grey = photo.reshape(-1, *photo.shape[-2:]).mean(axis=0)
    return np.asarray((1 + grey) / 2 * np.exp(1j * grey), np.complex64)


def simulate_scan(
    x: Array,
    frame: int | None,
    step: float | None,
    photons: float | None,
    centered: bool,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """With ``photons`` the intensities are counts, and the probe is in their units."""
    shape = x.shape[-2:]
    frame = frame or max(8, min(64, min(shape) // 2))
    if min(shape) <= frame:
        raise ValueError(f"is {sized(shape)}, too small to scan with frames of {frame}")
    room = np.subtract(shape, frame)
    counts = [math.ceil(n / (step or frame / 8)) + 1 for n in room.tolist()]
    size = math.prod([*x.shape[:-2], *counts, frame, frame])
    require_memory(12 * size, f"{sized(counts)} frames (see --step)")
    probe, positions = _probe(frame), _positions(counts, room, rng)
    y = us.measure(us.Ptychography(probe, positions, centered=centered, shape=shape), x)
    if photons is not None:
        factor = photons / float(y.mean(dtype=np.float64))
        probe = probe * math.sqrt(factor)
        for one in y.reshape(-1, frame, frame):
            one[:] = rng.poisson(one.astype(float) * factor)
    return {
        "intensities": y,
        "positions": positions,
        "probe": probe,
        "centered": np.array(centered),
        "truth": x,
    }


def as_cxi(scan: dict[str, Array]) -> dict[str, Array]:
    y = scan["intensities"]
    if y.ndim > 3:
        raise ValueError("is a stack, but a CXI file holds one scan; write .h5 or .npz")
    offsets = scan["positions"] * _WAVELENGTH * _DISTANCE / (y.shape[-1] * _PITCH)
    entry = as_entry(y, offsets, scan["probe"], _WAVELENGTH, _DISTANCE, _PITCH)
    return entry | {"truth": scan["truth"]}


def _probe(frame: int) -> Array:
    """The beam of a round lens, out of focus."""
    radius = np.hypot(*np.ix_(*[np.fft.fftfreq(frame)] * 2))
    pupil = (radius <= _APERTURE) * np.exp(-1j * np.pi * _BEAM * frame / _APERTURE * radius**2)
    probe = np.fft.fftshift(np.fft.ifft2(pupil))
    return np.asarray(probe / np.abs(probe).max(), np.complex64)


def _positions(counts: list[int], room: Array, rng: np.random.Generator) -> Array:
    """A raster from edge to edge, shaken so that nothing repeats with it."""
    grid = np.indices(counts).reshape(2, -1).T + rng.uniform(-0.3, 0.3, (math.prod(counts), 2))
    return np.asarray((grid - grid.min(axis=0)) / np.ptp(grid, axis=0) * room)
