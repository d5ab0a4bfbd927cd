"""What any search hands to the judge."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array
from unsquare.backends.cpu import squared_norms
from unsquare.data.reasons import Reason


@dataclass(frozen=True)
class Objection:
    """A cause not to believe an estimate."""

    reason: Reason
    words: str
    """They follow "Not recovered:", and name a remedy."""
    bounded: bool = False
    """Whether the estimate of the error holds in spite of it."""
    final: bool = False
    """Whether no further attempt can remove it."""


@dataclass(frozen=True)
class Tally:
    """How many of an item's measurements there are, and how many say less than their value."""

    total: int
    missing: int
    """Left out for any cause, outliers included."""
    saturated: int = 0


@dataclass(frozen=True)
class Evidence:
    """What a search has found out about one item's estimate."""

    error: float
    """The relative error, as it would be if no objection holds."""
    contrast: float
    """What `own_contrast` gives for the field of view."""
    tally: Tally
    objections: Sequence[Objection] = ()
    """Those that only this search or its instrument can raise, the most telling first."""
    systematic: float = 0
    """The share of the misfit's variance that is no noise."""
    noise_is_stated: bool = False
    """Whether the user has stated all of that noise."""
    is_complex: bool = False
    """Whether x was said to be real, but a complex one fits far better."""
    findings: Sequence[str] = ()
    """Sentences that hold only if the estimate is believed."""
    notes: Sequence[str] = ()
    """Sentences that hold in any case."""


def own_contrast(x: Array, noise: float) -> float:
    """‖x − mean x‖ / ‖x‖ for the truth. ``noise`` is the relative error that has added to x's."""
    if x.size < 2:
        return 1  # A lone number is no picture.
    mean = x.mean()
    varying = float(squared_norms(np.reshape(x - mean, (1, -1)))[0])
    share = varying / (varying + abs(complex(mean)) ** 2 * x.size or 1)
    # A signal with no mean keeps its contrast, since the noise adds to its norm as well.
    return math.sqrt(max(share - noise**2 * (1 - share), 0))
