"""The holograms, modulator bench and lone pattern that ``unsquare simulate`` makes of an image."""

import numpy as np

import unsquare as us
from unsquare._arrays import Array, Shape
from unsquare._resources import require_memory
from unsquare.operators import NearField

_OVERSAMPLING = 3


def simulate_bench(
    x: Array, space: us.FreeSpace, masks: Array | None, binning: int
) -> dict[str, Array]:
    A = NearField(x.shape[-2:], space, masks=masks, binning=binning)
    lengths = {"distances": space.distance, "wavelength": space.wavelength, "pixel": space.pixel}
    arrays = {name: np.array(value) for name, value in (lengths | {"binning": binning}).items()}
    return (
        arrays
        | ({} if masks is None else {"masks": masks})
        | {"intensities": us.measure(A, x), "truth": x}
    )


def coarse_masks(
    shape: Shape, count: int, kind: str, element: int, rng: np.random.Generator
) -> Array:
    """Each of the modulator's elements covers so many points down and across."""
    few = [-(-side // element) for side in shape]
    masks = us.CodedDiffraction.random(few, count, kind=kind, seed=rng).masks
    rows, columns = (np.arange(side) // element for side in shape)
    return np.asarray(masks[:, rows[:, np.newaxis], columns])


def as_particle(photo: Array) -> Array:
    """A photo's grey, cut to a lopsided outline, which tells the object from its twin."""
    grey = photo.reshape(-1, *photo.shape[-2:]).mean(axis=0)
    down, across = np.ix_(*(np.linspace(-1, 1, side) for side in grey.shape))
    angle = np.arctan2(down, across)
    outline = 0.82 + 0.1 * np.cos(3 * angle) + 0.08 * np.sin(2 * angle + 1)
    return np.asarray((0.3 + 0.7 * grey) * (np.hypot(down, across) < outline), np.float32)


def simulate_plain(x: Array, beamstop: float, centered: bool) -> dict[str, Array]:
    """x lies in the middle of an empty array."""
    margins = [(0, 0)] * (x.ndim - 2) + [((_OVERSAMPLING - 1) * n // 2,) * 2 for n in x.shape[-2:]]
    require_memory(32 * _OVERSAMPLING**2 * x.size, "the lone pattern")
    x = np.pad(x, margins)
    y = us.measure(us.CodedDiffraction.plain(x.shape[-2:], centered=centered), x)
    radius = np.hypot(*np.ix_(*(np.fft.fftfreq(n, 1 / n) for n in x.shape[-2:])))
    valid = (np.fft.fftshift(radius) if centered else radius) >= beamstop
    flags = {"plain": np.array(True), "centered": np.array(centered)}
    return flags | {"intensities": y * valid, "truth": x} | ({"valid": valid} if beamstop else {})
