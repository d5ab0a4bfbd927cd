"""Simulated measurements."""

import math

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, Seed, batch_shape, numeric, require_finite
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
    require_memory(math.prod(batch) * A.shape[0] * A.real_dtype.itemsize, "the intensities")
    require_finite(signals, "x")
    signals = signals.reshape(-1, *A.signal_shape)
    y = np.empty((len(signals), *A.measurement_shape), A.real_dtype)
    rng = as_generator(seed)
    step = A.block_size(thread_count(threads))
    for first in range(0, len(y), step):
        block = slice(first, first + step)
        with np.errstate(over="ignore", invalid="ignore"):
            y[block] = channel.sample(np.abs(A.forward(signals[block], threads=threads)), rng)
        if not np.isfinite(y[block]).all():
            raise ValueError(f"the intensities overflow {y.dtype}: scale x down or use double")
    return y.reshape(batch + A.measurement_shape)
