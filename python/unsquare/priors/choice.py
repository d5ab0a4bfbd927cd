"""From the ``prior`` argument to a `Prior`."""

import math
from collections.abc import Callable
from typing import TypeAlias

from numpy.typing import ArrayLike

from unsquare._arrays import Array, Shape
from unsquare.priors.base import Prior
from unsquare.priors.compact import Compact
from unsquare.priors.function import Function
from unsquare.priors.mixture import Mixture, WhereItHelps
from unsquare.priors.pointwise import NonNegative, Sparse
from unsquare.priors.spectrum import LearnedSpectrum

PriorLike: TypeAlias = str | Prior | Callable[[Array, float], ArrayLike]

_NAMED: dict[str, Callable[[], Prior | None]] = {
    "flat": lambda: None,
    "spectrum": LearnedSpectrum,
    "mixture": Mixture,
    "nonnegative": NonNegative,
    "sparse": Sparse,
    "compact": Compact,
}


def as_prior(prior: PriorLike, signal_shape: Shape, *, spatial: bool) -> Prior | None:
    """None stands for the flat prior. ``spatial`` says that the axes are those of space."""
    if isinstance(prior, Prior):
        return prior
    if callable(prior):
        return Function(prior)
    if not isinstance(prior, str) or prior not in ["auto", *_NAMED]:
        raise ValueError(
            f"expected a prior among {['auto', *_NAMED]}, one from us.priors or a function, "
            f"but got {prior!r}"
        )
    if prior == "auto":
        learnable = spatial and len(signal_shape) <= 3 and math.prod(signal_shape) >= 256
        if learnable and WhereItHelps.suits(signal_shape):
            return WhereItHelps()
        return LearnedSpectrum() if learnable else None
    return _NAMED[prior]()
