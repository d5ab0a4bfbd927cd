"""Isolated objects, their lone patterns, and errors up to the twin and the place."""

import numpy as np
from scipy import fft, ndimage

KINDS = ("balls", "strained", "crystal", "texture", "pieces", "wavy", "halo", "signed")


def particle(kind, shape, rng, extent=0.42):
    """An object that spans about ``extent`` of each axis."""
    axes = len(shape)
    r = np.stack(np.meshgrid(*((np.arange(n) - n / 2) / n / extent for n in shape), indexing="ij"))

    def smooth(width):
        field = ndimage.gaussian_filter(rng.standard_normal(shape), width, mode="wrap")
        return field / field.std()

    def balls(count, spread, radii):
        x = np.zeros(shape)
        for _ in range(count):
            centre = rng.uniform(-spread, spread, axes).reshape(-1, *[1] * axes)
            depth = np.maximum(rng.uniform(*radii) ** 2 - ((r - centre) ** 2).sum(axis=0), 0)
            x += np.sqrt(depth) if axes == 2 else (depth > 0) * rng.uniform(0.6, 1)
        return x / x.max()

    def facets():
        normals = rng.standard_normal((5 * axes, axes))
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        inside = [np.tensordot(normal, r, 1) < rng.uniform(0.3, 0.45) for normal in normals]
        return np.all(inside, axis=0) & ((r**2).sum(axis=0) < 0.3)

    size = extent * min(shape)
    cluster = balls(9, 0.26, (0.13, 0.24))
    return {
        "balls": lambda: cluster,
        "strained": lambda: cluster * np.exp(2j * cluster),
        "crystal": lambda: facets() * np.exp(0.6j * smooth(size / 6)),
        "texture": lambda: facets() * np.exp(0.5 * smooth(1)),
        "pieces": lambda: balls(5, 0.4, (0.07, 0.14)),
        "wavy": lambda: (cluster > 0) * np.exp(0.25 * smooth(1.5) + 1j * smooth(size / 12)),
        "halo": lambda: balls(3, 0.15, (0.1, 0.2)) + 0.06 * facets(),
        "signed": lambda: facets() * (0.5 + smooth(size / 12)),
    }[kind]()


def pattern(x, photons=None, rng=None):
    """Counts, with the zero frequency first; or exact intensities."""
    y = np.abs(fft.fftn(x, norm="ortho")) ** 2
    return y if photons is None else rng.poisson(y * (photons / y.sum())).astype(float)


def beamstop(shape, radius):
    """True for the pixels that it leaves."""
    return sum(k**2 for k in np.ix_(*(fft.fftfreq(n, 1 / n) for n in shape))) >= radius**2


def registered(x, truth):
    """x or its twin, moved by whole points and scaled to lie nearest the truth."""
    found = []
    for image in (x, np.flip(x).conj()):
        match = np.abs(fft.ifftn(fft.fftn(truth) * fft.fftn(image).conj()))
        shift = np.unravel_index(match.argmax(), match.shape)
        found.append((match.max(), np.roll(image, shift, range(x.ndim))))
    best = max(found, key=lambda pair: pair[0])[1].astype(complex)
    return best * np.vdot(best, truth) / (np.vdot(best, best) or 1)


def error(x, truth):
    return np.linalg.norm(registered(x, truth) - truth) / np.linalg.norm(truth)


TROUBLES = (
    "none", "exact", "gaps", "dim", "beamstop", "undersampled", "extended", "noise", "centred",
    "background", "incoherent", "read noise", "hot pixels", "symmetric", "soft",
)  # fmt: skip


def drawn(trouble, seed, axes=2):
    """An object, its pattern and the valid pixels, with sizes, light and a beamstop by chance."""
    rng = np.random.default_rng([TROUBLES.index(trouble), seed, axes])
    shape = tuple(rng.integers(*{2: (48, 112), 3: (24, 37)}[axes], axes).tolist())
    extent = rng.uniform(*((0.6, 1.1) if trouble == "undersampled" else (0.22, 0.46)))
    x = particle(KINDS[seed % len(KINDS)], shape, rng, extent)
    if trouble == "extended":
        x = x + rng.uniform(0.1, 1) * np.abs(ndimage.gaussian_filter(rng.normal(0, 9, shape), 2))
    if trouble == "symmetric":  # Or nearly, which invites a mixture of the twins.
        x = x + rng.uniform(0.5, 1) * np.flip(x).conj()
    if trouble == "soft":  # A support then says little.
        x = ndimage.gaussian_filter(x, rng.uniform(1, 2.5) / (axes - 1))
    y = pattern(x)
    if trouble == "incoherent":
        y = ndimage.gaussian_filter(y, rng.uniform(0.4, 0.9), mode="wrap")
    if trouble == "background":
        y = y + y.mean() * 10 ** rng.uniform(-3, -1)
    if trouble == "noise":
        y = rng.exponential(1, shape) if seed % 2 else np.ones(shape)
    photons = 10 ** rng.uniform(*((2.5, 5.5) if trouble == "dim" else (6, 9)))
    if trouble != "exact":
        y = rng.poisson(y * (photons / y.sum())).astype(float)
    if trouble == "read noise":
        y += rng.normal(0, rng.uniform(1, 10), shape)
    if trouble == "hot pixels":
        y.flat[rng.integers(y.size, size=5)] += y.max() * 10 ** rng.uniform(-4, -1)
    speckles = rng.uniform(1.2, 3.5) if trouble == "beamstop" else rng.choice([0, 0.5, 1])
    valid = beamstop(shape, speckles / extent)
    if trouble == "gaps":
        for axis in range(-2, 0):
            np.moveaxis(valid, axis, 0)[rng.integers(12) :][: rng.integers(1, 5)] = False
    return (x, fft.fftshift(y), fft.fftshift(valid)) if trouble == "centred" else (x, y, valid)
