"""Simulated measurements."""

import math

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, Seed, as_rows, batch_shape, in_pieces, numeric, require_finite
from unsquare._options import as_generator
from unsquare._resources import require_memory, thread_count
from unsquare.channels import Channel
from unsquare.channels.choice import as_channel
from unsquare.operators import OperatorLike, as_operator


def measure(
    A: OperatorLike,
    x: ArrayLike,
    noise: Channel | None = None,
    *,
    seed: Seed = None,
    threads: int | None = None,
) -> Array:
    """The intensities |Ax|², through ``noise`` if given. Leading axes of ``x`` are a batch."""
    A = as_operator(A)
    channel = as_channel(noise)
    signals = numeric(x, "x")
    batch = batch_shape(signals, A.signal_shape, "x")
    count, workers = math.prod(batch), thread_count(threads)
    step = min(count, A.block_size(workers))
    require_memory((count + 2 * step) * A.shape[0] * A.real_dtype.itemsize, "the intensities")
    require_finite(signals, "x")
    signals = signals.reshape(-1, *A.signal_shape)
    y, rng = np.empty((count, A.shape[0]), A.real_dtype), as_generator(seed)
    with np.errstate(over="ignore", invalid="ignore"):
        for first in range(0, count, step):
            rows = as_rows(signals[first : first + step], A.shape[1], A.dtype)
            amplitudes = A.amplitude_rows(rows, workers)
            for amplitude, out in in_pieces(amplitudes, y[first : first + step]):
                out[:] = channel.sample(amplitude, rng)
                if not np.isfinite(out).all():
                    raise ValueError(
                        f"the intensities overflow {y.dtype}: scale x down or use double"
                    )
    return y.reshape(batch + A.measurement_shape)
