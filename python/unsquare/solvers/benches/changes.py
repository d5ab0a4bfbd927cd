"""Changes to the model of a bench: which unknowns promise a gain, and how to take them back."""

from dataclasses import replace

import numpy as np

from unsquare._arrays import Array
from unsquare.backends import cpu
from unsquare.operators.near_field import DISTANCE, EXPOSURE, SHIFT
from unsquare.solvers.benches import limits, metric
from unsquare.solvers.benches.bench import BY_BACKGROUND, BY_TABLE, TABLE_STIFFNESS, Bench, Fit
from unsquare.solvers.benches.descent import IN_TABLE
from unsquare.solvers.benches.misfit import Misfit


def freed(
    bench: Bench, fit: Fit, required: frozenset[str], optional: frozenset[str], *, settled: bool
) -> Fit:
    """Learning what is required, and what promises more than noise would. A response has its wrap
    placed again whenever the misfit has halved."""
    names, modulator = (required | optional) - fit.learned, bench.modulator
    responds = "response" in names or bool(fit.response and fit.noise < fit.response.misfit / 2)
    if not (names or responds) or not bench.meter.allows(1):
        return fit
    waves = (
        np.empty((modulator.frames, fit.x.size), fit.x.dtype) if modulator and responds else None
    )
    # The core sums the slope of a background only if there is some.
    lit = replace(fit, background=fit.background or 1e-9 * ("background" in names))
    loss, sums = bench.run(lit, np.empty_like(fit.x), slopes=bool(names), waves=waves)

    def promise(name: str) -> tuple[float, float]:
        """The gain, and that of noise with a variance of one."""
        if name in IN_TABLE:
            members = metric.groups(bench, name)
            if name == "exposure":  # What all the frames ask for is the size of x.
                by_light, light = (sums[:, at][:, EXPOSURE] for at in (BY_TABLE, TABLE_STIFFNESS))
                by_light -= light * by_light.sum() / (light.sum() + 1e-30)
            slopes, stiffness = (
                members @ sums[:, at].ravel() for at in (BY_TABLE, TABLE_STIFFNESS)
            )
            return np.sum(slopes**2 / (4 * stiffness + 1e-30)), len(members) + 5
        if name == "background":
            return min(sums[:, BY_BACKGROUND].sum(), 0) ** 2 / bench.count, 6
        assert modulator is not None
        assert waves is not None
        return modulator.promise(fit.x, waves)

    gains = {name: promise(name) for name in sorted(names - required)}
    least = 0 if settled else limits.EARLY_GAIN
    worthy = {
        n: gain
        for n, (gain, chance) in gains.items()
        if gain > max(limits.CHANCE * chance / bench.count, least) * loss
    }
    # One large fault makes everything promise something.
    taken = names & required | {
        name for name, gain in worthy.items() if gain > limits.RUNNER_UP * max(worthy.values())
    }
    fit = (lit if "background" in taken else fit).learning(*taken) if taken else fit
    if modulator and waves is not None and "response" in fit.learned:
        return replace(fit, response=modulator.placed(fit.response, fit.x, waves, fit.noise))
    return fit


def untilted(bench: Bench, fit: Fit, given: Fit) -> Fit:
    """A ramp of phase in x moves each pattern in proportion to its distance. So that part of the
    shifts is given to x. Both fits are at the sample."""
    assert bench.near is not None
    space, moves = bench.near.propagation, (fit.table - given.table)[bench.lit, SHIFT]
    spreads = space.spread(fit.table[bench.lit, DISTANCE] * space.wavelength)
    # If the first frame is held, x moves to make up for its share.
    first = 0 if bench.near.is_coded else spreads[0]
    slopes = (spreads - first) @ moves / (np.sum((spreads - first) ** 2) + 1e-30)
    x, slopes = fit.x, slopes * (not bench.real)
    for axis, (n, slope) in enumerate(zip(x.shape, slopes, strict=True)):
        back, ramp = (
            np.expand_dims(np.exp(2j * np.pi * slope * at), 1 - axis)
            for at in (first * np.fft.fftfreq(n), np.arange(n))
        )
        x = np.fft.ifft(np.fft.fft(x, axis=axis) * back, axis=axis) * ramp
    return replace(fit, x=np.ascontiguousarray(x, fit.x.dtype))


def without(bench: Bench, fit: Fit, name: str, given: Array) -> Fit:
    """With that part of the bench as it was stated. ``given`` is its table."""
    fit = replace(fit, learned=fit.learned - {name})
    if name in IN_TABLE:
        own = metric.groups(bench, name).any(axis=0).reshape(given.shape)
        return replace(fit, table=np.where(own, given, fit.table))
    return replace(fit, background=0.0) if name == "background" else replace(fit, response=None)


def smoothed(bench: Bench, fit: Fit) -> Fit:
    """With MacKay's weight: the noise that the fit has taken up, over the roughness that it has.

    A change of less than twice is not worth a new descent.
    """
    if not len(bench.held):
        return fit
    taken = fit.noise * bench.count * (Misfit(bench, fit).inflation ** 2 - 1)
    rough = cpu.roughness(fit.x, 0, np.zeros_like(fit.x), bench.backend.threads)
    weight = min(taken / (rough + 1e-30), float(bench.light.max()))
    return (
        fit
        if fit.smoothness / 2 <= weight <= 2 * fit.smoothness
        else replace(fit, smoothness=weight)
    )
