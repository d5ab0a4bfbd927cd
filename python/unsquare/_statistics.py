"""Small statistics: samples, and how far to trust a mean square of few random directions."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from unsquare._arrays import Array


def fisher_quantile(upper: float, lower: float, deviations: float) -> float:
    """Of a ratio of two mean squares with these degrees of freedom, so far above its median.

    Each χ² has Wilson and Hilferty's quantile, and their logarithms add in squares.
    """
    logarithms = (
        3 * math.log(max(1 - 2 / (9 * n) + z * math.sqrt(2 / (9 * n)), 0.1))
        for n, z in ((max(upper, 1), deviations), (max(lower, 1), -deviations))
    )
    return math.exp(math.hypot(*logarithms))


def dimension(draws: Sequence[Array]) -> float:
    """Two random vectors in ν directions have a mean squared cosine of 1/ν. One gives one."""
    pairs = list(itertools.combinations((draw.astype(complex) for draw in draws), 2))
    lengths = sum(np.vdot(a, a).real * np.vdot(b, b).real for a, b in pairs)
    return float(lengths / (sum(np.vdot(a, b).real ** 2 for a, b in pairs) + 1e-300)) or 1


def participation(rows: Array) -> Array:
    """For each row, how many equal points would have its Σ|x|² and Σ|x|⁴."""
    power = np.abs(rows).astype(float) ** 2
    return np.asarray(power.sum(axis=1) ** 2 / (np.sum(power**2, axis=1) + 1e-300))


def realness(x: Array) -> Array:
    """|Σx²| / Σ|x|² for each row, or for what varies about its mean if that is more.

    It is one if the values lie on a line in the complex plane, and near zero if they favour none.
    """
    both = np.stack([x, x - x.mean(axis=1, keepdims=True)])
    sizes = np.vecdot(both, both).real + 1e-30
    return np.asarray(np.max(np.abs(np.vecdot(both.conj(), both)) / sizes, axis=0))


def sample_step(length: int, size: int) -> int:
    """The step that takes about ``size`` of so many values, and meets every column of a frame."""
    return next(n for n in itertools.count(max(length // size, 1)) if math.gcd(n, length) == 1)
