"""Longer steps for phases that vary slowly, which intensities hardly show."""

import math

import numpy as np

from unsquare._arrays import Array, DType
from unsquare.operators.windows import intensity
from unsquare.solvers.fit.charts import Waves

_MOST_WAVES = 128
_LAGS = 2 ** np.arange(7)
_LINES = 24
_CAUTION = 0.02
"""Times the misfit, the least that a slow phase is taken to be seen. From 0.3 to 0.002 the
simulations take about as many passes."""
_SLOW_PRIOR = 100
"""One over the variance, in radians², that noise may give the slowest wave of phase in a step."""


def under_probe(power: Array, probe: Array, fresnel: float) -> Waves:
    """For a scan's image, with that light times its squared modulus.

    A wave of phase moves light sideways. That shows once it is moved by the size of its grains or,
    in the near field, of the wave itself. ``fresnel`` is that field's spread, or else zero.
    """
    beam = np.fft.fftshift(intensity(np.fft.fft2(probe))) if fresnel else intensity(probe)
    axes, blurs, turns = [], [], []
    for axis, n in enumerate(power.shape):
        profile = beam.sum(axis=1 - axis) / beam.sum()
        at = np.arange(len(profile))
        width = math.sqrt(profile @ (at - profile @ at) ** 2 + 0.25) * (fresnel / len(at) or 1)
        waves = np.pi / n * np.arange(min(n, _MOST_WAVES))
        blur, turn = (waves * width) ** 2, fresnel * waves**2 / (4 * np.pi)
        slow = ~(blur + turn**2 > 2.5)
        cosines = np.cos(np.outer(waves[slow], np.arange(n) + 0.5))
        axes.append((cosines / np.linalg.norm(cosines, axis=1, keepdims=True)).astype(power.dtype))
        blurs.append(blur[slow])
        turns.append(turn[slow])
    seen = -np.expm1(-np.add.outer(*blurs) - np.add.outer(*turns) ** 2)
    seen = np.maximum(seen, 1e-2 if fresnel else 1e-3)
    seen[0, 0] = 1
    steps = np.sqrt((1 / seen - 1) * power.sum() / (np.sum(power**2) + 1e-30))
    return Waves(axes[0], axes[1], steps.astype(power.dtype))


def through_space(x: Array, light: Array, wave: Array, spreads: Array, noise: float) -> Waves:
    """For a whole plane under that light, whose wave is seen at those `FreeSpace.spread`s."""
    real, shape = light.dtype, x.shape
    radii = np.geomspace(0.5 / max(shape), 0.71, 128)
    seen = _seen(radii, spreads, _coherence(wave))
    fastest = radii[np.argmax(np.r_[seen[:-1] > 0.25, True])]
    most = [min(int(fastest * n), _MOST_WAVES // 3, (n - 1) // 2) for n in shape]
    orders = [np.arange(-k, k + 1) for k in most]
    down, across = (hartley(k, n, real) for k, n in zip(orders, shape, strict=True))
    radius = np.hypot(*np.ix_(orders[0] / shape[0], orders[1] / shape[1]))
    seen = np.exp(np.interp(np.log(radius + 1e-30), np.log(radii), np.log(seen + 1e-12)))
    power = (np.abs(x[::3, ::3]) ** 2 * light[::3, ::3]).astype(float) + 1e-30
    usual = np.sum(power**2) / power.sum()
    # Noise must not drive a wave far beyond what a sample has: about a radian at the slowest.
    squares = np.add.outer(orders[0] ** 2, orders[1] ** 2)
    least = noise * (_CAUTION + squares * _SLOW_PRIOR / (usual * x.size))
    gains = np.maximum(1 / (seen + least) - 2, 0) * (radius > 0) * (radius <= fastest)
    return Waves(down, across, np.sqrt(gains / usual).astype(real))


def hartley(orders: Array, length: int, real: DType) -> Array:
    """Waves that are real and orthonormal, with so many periods each."""
    at = np.arange(length)
    table = np.sin(2 * np.pi * at / length + np.pi / 4) * np.sqrt(2 / length)
    return np.asarray(table.astype(real)[np.outer(orders, at) % length])


def _seen(frequencies: Array, spreads: Array, coherence: Array) -> Array:
    """The share of a wave of phase that the amplitudes show; at most about a half.

    Under a smooth beam it is sin² χ, with χ = π · spread · f². The wave also moves light sideways
    by spread · f, which shows once that is further than the beam is coherent.
    """
    moves = np.abs(np.outer(spreads, frequencies))
    kept = np.interp(moves**2, np.r_[0, _LAGS**2], np.r_[1, coherence])
    return np.asarray(np.mean(1 - kept * np.cos(2 * np.pi * moves * frequencies), axis=0) / 2)


def _coherence(wave: Array) -> Array:
    """For each lag, how well the wave on both sides of a point predicts its phase there."""
    total = np.zeros(len(_LAGS))
    for lines in wave[:: -(-len(wave) // _LINES)], wave.T[:: -(-len(wave.T) // _LINES)]:
        lines = lines.astype(complex)
        back, power = np.sign(lines).conj() ** 2, np.sum(np.abs(lines) ** 2) + 1e-300
        for i, lag in enumerate(_LAGS):
            total[i] += np.sum(np.roll(lines, lag, 1) * np.roll(lines, -lag, 1) * back).real / power
    return np.asarray(np.minimum.accumulate(np.clip(total / 2, 0, 1)))
