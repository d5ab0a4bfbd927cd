"""Simulated lensless benches, in NumPy alone, and seeded families of them with faults."""

import functools
from dataclasses import dataclass, field

import numpy as np
import scipy.ndimage
import skimage.data

import unsquare as us

WAVELENGTH, PIXEL = 633e-9, 4e-6
DISTANCES = np.array([2.1e-3, 3.4e-3, 5.2e-3, 7.9e-3])
PHOTOS = "camera", "coffee", "chelsea", "astronaut", "coins", "moon", "text", "brick"


def space(distance, wavelength=WAVELENGTH, pixel=PIXEL):
    return us.FreeSpace(distance, wavelength=wavelength, pixel=pixel)


def fields(x, distances, masks=1, shifts=(0, 0), wavelength=WAVELENGTH, pixel=PIXEL):
    down, across = np.ix_(*map(np.fft.fftfreq, x.shape))
    rate = np.sqrt(wavelength**-2 - (down**2 + across**2) / pixel**2 + 0j) - 1 / wavelength
    z = np.reshape(distances, (-1, 1, 1))
    rows, columns = np.reshape(shifts, (-1, 2)).T[..., None, None]
    turns = z * rate.real - rows * down - columns * across
    transfer = np.exp(2j * np.pi * turns - 2 * np.pi * np.abs(z * rate.imag))
    return np.fft.ifft2(transfer * np.fft.fft2(masks * x))


def middle(values, shape):
    return values[
        ...,
        *(
            slice((n - m) // 2, (n - m) // 2 + m)
            for n, m in zip(values.shape[-2:], shape, strict=True)
        ),
    ]


def binned(y, binning):
    rows, columns = np.floor_divide(y.shape[1:], binning)
    y = middle(y, (rows * binning, columns * binning))
    return y.reshape(-1, rows, binning, columns, binning).sum(axis=(2, 4))


@functools.cache
def photo(name, shape):
    image = getattr(skimage.data, name)() / 255
    image = image[..., 1] if image.ndim == 3 else image
    steps = np.divide(image.shape, shape)
    image = scipy.ndimage.gaussian_filter(image, np.maximum(steps - 1, 0) / 2)
    return image[
        np.ix_(*((np.arange(n) * s).astype(int) for n, s in zip(shape, steps, strict=True)))
    ]


def sample(shape, phase=1.5, absorption=0.4, names=("coffee", "chelsea")):
    dark, deep = (photo(name, tuple(shape)) for name in names)
    return (1 - absorption + absorption * dark) * np.exp(1j * phase * deep)


def shown(shape, count=8, block=4, seed=0):
    """Phases from 0 to 2π on square blocks."""
    phases = np.random.default_rng(seed).random((count, *(-(-n // block) for n in shape)))
    return 2 * np.pi * phases.repeat(block, 1).repeat(block, 2)[:, : shape[0], : shape[1]]


def counted(y, x, photons=1e4, seed=0):
    """Counts, and x in their units."""
    factor = photons / y.mean()
    return np.random.default_rng(seed).poisson(y * factor), x * np.sqrt(factor)


def error(result, x, *, any_factor=False):
    view = slice(None) if result.field_of_view is None else result.field_of_view
    found, x = result.x[view].astype(complex).ravel(), x[view].ravel()
    if any_factor and found.any():
        found *= np.vdot(found, x) / np.vdot(found, found)
    return us.relative_error(found, x)


# Faults that the model can express, and then those that it cannot.
MENDABLE = "none", "distance", "shifts", "exposure", "response", "crop", "binning", "few", "close"
FOREIGN = "fill", "integrating", "edges", "blur", "flicker", "stray", "swapped", "held wrong"


@dataclass
class Problem:
    A: us.NearField
    y: np.ndarray
    x: np.ndarray
    options: dict = field(default_factory=dict)


def problem(fault, masked, seed):
    rng = np.random.default_rng([seed, masked, (MENDABLE + FOREIGN).index(fault)])
    shape = tuple(4 * rng.integers(14, 34, 2))
    x = _any_sample(shape, rng)
    count = rng.integers(4, 10) if masked else rng.integers(3, 7)
    count = 2 if fault == "few" else 8 if fault == "binning" else count
    farthest = shape[0] * PIXEL**2 / WAVELENGTH * np.exp(rng.uniform(-1, 1.3))
    farthest *= {"close": 10 ** rng.uniform(-3, -1), "crop": 0.3, "edges": 0.3}.get(fault, 1)
    z = farthest if masked else farthest * np.cumsum(rng.uniform(0.5, 1.5, count)) / count
    phases = shown(shape, count, rng.choice([1, 2, 4, 4, 8]), rng) + rng.choice([0, -np.pi, 2])
    masks = np.exp(1j * phases) if masked else 1
    told = {"masks": masks.astype(np.complex64)} if masked else {}
    true = {"distances": z, "masks": masks}
    if fault in ("distance", "held wrong"):
        errors = rng.uniform(-0.05, 0.05, np.shape(z)) * (1 if fault == "distance" else 0.2)
        true["distances"] = z * (1 + errors * (1 if masked else np.arange(count) > 0))
    if fault == "shifts":
        true["shifts"] = rng.normal(0, rng.choice([0.3, 3]), (count, 2)) * (np.c_[:count] > 0)
    if fault == "response" and masked:
        true["masks"] = np.exp(
            1j * rng.uniform(0.8, 1.15) * (phases + rng.uniform(0, 0.3) * np.sin(phases))
        )
    y = _foreign(fault, np.abs(fields(x, **true)) ** 2, x, true, rng)
    if fault == "crop":
        y = middle(y, camera := tuple(int(n * rng.uniform(0.6, 0.9)) for n in shape))
        told["pattern_shape"] = camera
    if fault == "binning":
        y, told["binning"] = binned(y, 2), 2
    if fault == "exposure":
        y = y * (factors := np.exp(rng.normal(0, 0.3, (count, 1, 1)))) / factors.mean()
    y, x = counted(y, x, 10 ** rng.uniform(2, 5), rng)
    if rng.random() < 0.5:  # A camera's levels.
        gain = rng.uniform(0.2, 3)
        y, x = np.round(gain * (y + rng.normal(0, 3, y.shape))), x * np.sqrt(gain)
    options = {"refine": ()} if fault == "held wrong" else {}
    return Problem(us.NearField(shape, space(z), **told), y, x, options)


def _any_sample(shape, rng):
    kind = rng.integers(6)
    if kind > 1:
        names = tuple(rng.choice(PHOTOS, 2))
        return sample(shape, np.exp(rng.uniform(-1.5, 1.6)), rng.choice([0, 0.3, 0.7, 1]), names)
    rows, columns = np.indices(shape)
    depth = np.zeros(shape)
    for _ in range(rng.integers(2, 12)):
        down, across, radius = *(rng.uniform(0.2, 0.8, 2) * shape), rng.uniform(2, 12)
        depth += np.sqrt(
            np.maximum(1 - ((rows - down) ** 2 + (columns - across) ** 2) / radius**2, 0)
        )
    return np.exp((1j * rng.uniform(0.5, 3) - 0.1) * depth) if kind else 1 - 0.98 * (depth > 0) + 0j


def _foreign(fault, y, x, true, rng):
    def finer(values, times):
        return np.repeat(np.repeat(values, times, -1), times, -2) if np.ndim(values) else values

    if fault == "fill":  # Each point of the modulator, or pixel of the camera, has a dead rim.
        rim = np.tile([0.92, 1, 0.92], max(x.shape)) ** 1.5
        rim = np.outer(rim[: 3 * x.shape[0]], rim[: 3 * x.shape[1]])
        wave = finer(x, 3) * (rim if np.ndim(true["masks"]) else 1)
        z = fields(wave, true["distances"], finer(true["masks"], 3), pixel=PIXEL / 3)
        return binned(np.abs(z) ** 2 * rim, 3) / 9
    if fault == "integrating":
        z = fields(finer(x, 2), true["distances"], finer(true["masks"], 2), pixel=PIXEL / 2)
        return binned(np.abs(z) ** 2, 2) / 4
    if fault == "edges":  # The sample does not repeat.
        wave = np.pad(x, 40, "reflect")
        masks = true["masks"]
        masks = np.pad(masks, [(0, 0), (40, 40), (40, 40)]) if np.ndim(masks) else masks
        return middle(np.abs(fields(wave, true["distances"], masks)) ** 2, x.shape)
    if fault == "blur":
        return scipy.ndimage.gaussian_filter(y, (0, *[rng.uniform(0.3, 0.8)] * 2), mode="wrap")
    if fault == "flicker":
        ripple = scipy.ndimage.gaussian_filter(rng.normal(size=y.shape), (0, 12, 12), mode="wrap")
        return y * np.exp(rng.uniform(0.005, 0.05) * ripple / ripple.std())
    if fault == "stray":
        return y + rng.uniform(0.01, 0.2) * y.mean()
    return y[[0, 2, 1, *range(3, len(y))]] if fault == "swapped" else y
