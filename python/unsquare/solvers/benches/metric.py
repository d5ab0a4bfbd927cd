"""Unknowns in which the loss of a bench is about equally stiff every way, as L-BFGS needs."""

import numpy as np

from unsquare._arrays import Array, DType
from unsquare.operators.near_field import DISTANCE, EXPOSURE, SHIFT
from unsquare.solvers.benches import limits
from unsquare.solvers.benches.bench import Bench, Fit
from unsquare.solvers.joint import Part, scaled

_DIM = 0.02  # Of the most light. Where there is less, steps are no longer for it.
_MOST_WAVES = 40
_LAGS = 2 ** np.arange(7)
_LINES = 24


def point_scales(bench: Bench, pull: float) -> Array:
    """An amplitude sees half of a change in x."""
    return np.asarray((bench.light / 2 + max(_DIM * float(bench.light.max()) / 2, pull)) ** -0.5)


def slow_phase(bench: Bench, fit: Fit, *, still: bool) -> tuple[Array, Array, Array]:
    """Waves down and across, and the step for each product of two."""
    real, shape = bench.light.dtype, fit.x.shape
    if still or bench.near is None or bench.real:
        return np.ones((1, shape[0]), real), np.ones((1, shape[1]), real), np.zeros((1, 1), real)
    space = bench.near.propagation
    spreads = space.spread(fit.table[:, DISTANCE] * space.wavelength)
    coherence = _coherence(fit.x if bench.near.masks is None else fit.x * bench.near.masks[0])
    radii = np.geomspace(0.5 / max(shape), 0.71, 128)
    seen = _seen(radii, spreads, coherence)
    fastest = radii[np.argmax(np.r_[seen[:-1] > 0.25, True])]
    most = [min(int(fastest * n), _MOST_WAVES, (n - 1) // 2) for n in shape]
    orders = [np.arange(-k, k + 1) for k in most]
    down, across = (waves(k, n, real) for k, n in zip(orders, shape, strict=True))
    radius = np.hypot(*np.ix_(orders[0] / shape[0], orders[1] / shape[1]))
    seen = np.exp(np.interp(np.log(radius + 1e-30), np.log(radii), np.log(seen + 1e-12)))
    power = (np.abs(fit.x[::3, ::3]) ** 2 * bench.light[::3, ::3]).astype(float) + 1e-30
    light = np.sum(power**2) / power.sum()
    # Noise must not drive a wave far beyond what a sample has: about a radian at the slowest.
    least = fit.noise * (
        limits.CAUTION
        + np.add.outer(orders[0] ** 2, orders[1] ** 2) * limits.SLOW_PRIOR / (light * fit.x.size)
    )
    gains = np.maximum(1 / (seen + least) - 2, 0) * (radius > 0) * (radius <= fastest)
    return down, across, np.sqrt(gains / light).astype(real)


def waves(orders: Array, length: int, real: DType) -> Array:
    """Hartley's, which are real and orthonormal, with so many periods each."""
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


def groups(bench: Bench, name: str) -> Array:
    """A row for each unknown of that name, true where it lies in the table."""
    assert bench.near is not None
    count = bench.near.pattern_count
    columns = {"distance": [DISTANCE], "positions": range(4)[SHIFT], "exposure": [EXPOSURE]}[name]
    frames = np.eye(count, dtype=bool)[bench.lit]
    if name == "distance" and np.size(bench.near.propagation.distance) == 1:
        frames = np.ones((1, count), bool)
    # With no code, the first frame defines where x is. It always defines its size.
    if name == "exposure" or not bench.near.is_coded:
        frames = frames[1:]
    found = [np.outer(row, np.arange(4) == column) for column in columns for row in frames]
    return np.reshape(found, (-1, count * 4)).astype(float)


def table_part(members: Array, stiffness: Array, real: DType) -> Part:
    """For those `groups`, given the stiffness of each entry of the table."""
    scales = (members @ stiffness.ravel() + 1e-30) ** -0.5
    return Part(
        len(members),
        lambda u: ((u * scales) @ members).reshape(stiffness.shape),
        lambda gradient: (members @ gradient.ravel() * scales).astype(real),
    )


def background_part(bench: Bench) -> Part:
    return scaled(np.array(2 / np.sqrt(bench.count)), np.zeros(1, bench.light.dtype))
