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
