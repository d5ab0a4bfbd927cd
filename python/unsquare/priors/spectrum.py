"""A stationary Gaussian prior whose power spectrum is learned from the signal itself."""

import functools
import math
from collections.abc import Callable

import numpy as np

from unsquare._arrays import Array, DType, Shape, working_dtype
from unsquare.backends import cpu
from unsquare.priors.base import Denoiser, Prior, Signals

_LOW_FREQUENCY = 1 / 16
_LEAST_IN_BAND = 24


class LearnedSpectrum(Prior):
    """Wiener's filter on bands of frequencies, with each band's power taken from the periodogram.

    A white signal gets a flat gain, so nothing is lost by it.
    """

    learned = True

    def denoiser(self, signals: Signals, units: Array) -> Denoiser:
        bands = _bands_for(signals)
        power = np.ones((len(units), len(bands.sizes)))
        calls = np.zeros(len(units), int)
        # The variance and the mean gain of the step before.
        earlier, passed = np.full(len(units), np.inf), np.zeros(len(units))
        scatter = np.sqrt((2 if signals.real else 1) / bands.sizes)
        share = bands.sizes / bands.sizes.sum()

        def learn(periodogram: Array, noise: Array, items: Array) -> None:
            found = noise * cpu.power_above_noise(periodogram / noise, scatter)
            # Under strong noise, whose variance is itself uncertain, little is learned.
            held = power[items]
            found += (held - found) / (1 + ((held + 1) / ((scatter + 0.3) * noise)) ** 2)
            # The total is known to be about one.
            total = (found * share).sum(axis=1, keepdims=True)
            power[items] = found / np.maximum(total / 1.2, 1) + np.maximum(0.7 - total, 0)

        def denoise(noisy: Array, variance: Array, out: Array, items: Array) -> Array:
            noise = variance[:, np.newaxis]
            # The power is that of the step before, which lets one pass both filter and measure;
            # unless that step's noise hid much that now shows, or so little passes that a few
            # percent of that noise, taken for signal, would outweigh it.
            stale = (passed[items] < 0.05) | (
                (passed[items] < 0.5) & (variance < 0.87 * earlier[items])
            )
            if stale.any():
                periodogram = bands.filter(noisy, power[items], None, signals.threads)
                learn(periodogram[stale], noise[stale], items[stale])
            calls[items] += 1
            gains = power[items] / (power[items] + noise)
            mean: Array = (gains * share).sum(axis=1)
            # For a white signal the filter is a mere factor; but keep looking. Nor is it worth its
            # pass while it removes next to nothing from a noise that is falling fast anyway.
            white = ((power[items] - 1) ** 2 * share).sum(axis=1) < 0.01
            idle = (mean > 0.95) & (variance < 0.6 * earlier[items])
            plain = idle | (white & (calls[items] % 6 > 0))
            earlier[items], passed[items], factor = variance, mean, 1 / (1 + variance)
            if plain.all():
                signals.backend.combine(out, (factor, noisy))
            else:
                gains[plain] = factor[plain, np.newaxis]
                periodogram = bands.filter(noisy, gains, out, signals.threads)
                learn(periodogram[~plain], noise[~plain], items[~plain])
            return np.where(plain, factor, mean)

        return denoise

    def subspace(self, signals: Signals) -> Callable[[Array], Array]:
        def low_pass(x: Array) -> Array:
            bands, out = _bands_for(signals), np.empty_like(x)
            bands.filter(x, np.tile(bands.low, (len(x), 1)), out, signals.threads)
            return out

        return low_pass


class Bands:
    """Rings of frequencies a quarter of an octave wide, cut by direction where they are large."""

    def __init__(self, shape: Shape, dtype: DType, transform: str = "auto") -> None:
        if len(shape) > 3:
            raise ValueError(
                f"the learned spectrum needs a signal of one to three axes, not {shape}"
            )
        # Frequencies of either sign share a band, so the labels are found on one corner.
        corner = np.ix_(*(np.arange(size // 2 + 1, dtype=np.float32) / size for size in shape))
        radius = np.sqrt(sum(frequency**2 for frequency in corner))
        ring = np.ceil(4 * np.log2(np.maximum(radius * max(shape), 0.8))).astype(np.intp) + 1
        mirror = np.ix_(*(np.minimum(np.arange(size), size - np.arange(size)) for size in shape))
        copies = math.prod(np.ix_(*(np.bincount(index.ravel()) for index in mirror)))
        ring_sizes = np.bincount(ring.ravel(), np.broadcast_to(copies, ring.shape).ravel())
        merged = _merge_small(ring_sizes)
        label = merged[ring]
        if len(shape) > 1:
            # Edges along the axes, the frame's among them, put much of an image's power near them.
            slant = corner[-1] ** 2 / np.maximum(radius**2, 1e-30)
            sector = np.searchsorted([0.003, 0.15, 0.85, 0.997], slant)
            label = 5 * label + np.where(ring_sizes[ring] >= 32 * _LEAST_IN_BAND, sector, 0)
        sizes = np.bincount(label.ravel(), np.broadcast_to(copies, ring.shape).ravel())
        used = np.flatnonzero(sizes)
        label = (np.cumsum(sizes > 0) - 1)[label]
        self.sizes = sizes[used]
        self.low = np.bincount(label.ravel(), radius.ravel()) < _LOW_FREQUENCY * np.bincount(
            label.ravel()
        )
        self.low[0] = True

        self._precision = working_dtype(dtype, real=True)
        self._transform = cpu.diffraction(np.ones((1, *shape), dtype), shape, False, 1, transform)
        everywhere = label.astype(self._precision)[mirror].reshape(1, -1)
        self._labels = self._transform.pack(everywhere, 0, 1).astype(np.uint8)

    def filter(self, x: Array, gains: Array, out: Array | None, threads: int) -> Array:
        """Apply each row's gains into ``out``, and return its mean power in each band before."""
        room = np.empty_like(x) if out is None else out
        rule = cpu.bands_rule(self._labels, gains.astype(self._precision))
        sums = self._transform.run_pass(rule, x, room, 1, threads, out is None)
        return np.asarray(sums / self.sizes)


_kept_bands = functools.lru_cache(maxsize=2)(Bands)


def _bands_for(signals: Signals) -> Bands:
    dtype = working_dtype(signals.dtype, real=False)
    return _kept_bands(signals.shape, dtype, signals.backend.transform)


def _merge_small(sizes: Array) -> Array:
    """A label for each ring, such that no label has too few frequencies to average over."""
    labels = np.empty(len(sizes), np.intp)
    label, held = 0, 0.0
    for ring, size in enumerate(sizes):
        if held >= _LEAST_IN_BAND and sizes[ring:].sum() >= _LEAST_IN_BAND:
            label, held = label + 1, 0.0
        labels[ring] = label
        held += size
    return labels
