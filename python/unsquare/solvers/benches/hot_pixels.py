"""Hot and dead pixels and cosmic rays, of which a slow phase would make much."""

import math
from dataclasses import replace

import numpy as np

from unsquare._arrays import Array
from unsquare._statistics import sample_step
from unsquare.solvers.benches import limits
from unsquare.solvers.benches.bench import Bench
from unsquare.solvers.benches.misfit import Misfit


def without_spikes(measured: Bench) -> Bench:
    """A first fit can bend to a few very bright pixels, and then no longer refutes them."""
    y = measured.whole[0]
    sample = y[:: sample_step(len(y), limits.HELD[2])]
    spikes = y > limits.SPIKE * np.quantile(np.r_[sample[sample == sample], 0], 0.99)
    if spikes.any():
        spikes &= _stand_alone(measured, np.sqrt(np.maximum(y, 0)))
    return _without(measured, spikes) if 0 < spikes.mean() <= limits.MOST_HOT else measured


def screened(measured: Bench, misfit: Misfit) -> Bench | None:
    """That bench without the pixels that the fit refutes; None if the fit's own bench will do."""
    bench, fit = misfit.bench, misfit.amplitudes
    sizes = np.abs(np.sqrt(np.maximum(measured.whole[0], 0)) - fit)
    if measured.saturated is not None:
        sizes[measured.saturated[0] > 0] = 0
    sample = sizes[:: sample_step(len(sizes), limits.HELD[2])]
    if len(sample := sample[sample == sample]) < limits.HELD[0]:
        return None
    # A tenth of Gaussian values are beyond 1.645 deviations. One photon in the dark is no fault.
    deviation = max(
        np.quantile(sample, 0.9) / 1.645, math.sqrt(bench.detector.shot / 4 + bench.detector.read)
    )
    hot = sizes > limits.HOT * deviation * misfit.inflation
    if hot.any():
        # A wrong model is far out in places too, but seldom by twice the light, and never alone.
        y = measured.whole[0]
        hot &= (y > 2 * fit**2) | (y < fit**2 / 4)
        hot &= _stand_alone(measured, sizes)
    if hot.sum() == bench.hot or hot.sum() > limits.MOST_HOT * measured.count:
        return None
    return _without(measured, hot)


def _without(measured: Bench, hot: Array) -> Bench:
    whole, fitted = (np.where(hot, np.nan, values) for values in (measured.whole, measured.y))
    return replace(measured, whole=whole, y=fitted, hot=int(hot.sum()))


def _stand_alone(bench: Bench, sizes: Array) -> Array:
    """Whether each is well above the mean of its four neighbours. On a track it is twice that."""
    frames = np.nan_to_num(bench.frames(sizes))
    around = sum(np.roll(frames, step, axis) for step in (1, -1) for axis in (1, 2)) / 4
    alone = (frames > 1.7 * around).astype(frames.dtype).reshape(1, -1)
    return np.asarray(bench.engine.pack(alone, 0, bench.backend.threads)[0] > 0)
