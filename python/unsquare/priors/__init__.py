"""Priors: what is known of x before it is measured."""

from unsquare.priors.base import Denoiser, Prior, Signals
from unsquare.priors.choice import PriorLike, as_prior
from unsquare.priors.compact import Compact
from unsquare.priors.function import Function
from unsquare.priors.mixture import Mixture
from unsquare.priors.pointwise import NonNegative, Sparse, Support
from unsquare.priors.spectrum import LearnedSpectrum

__all__ = [
    "Compact",
    "Denoiser",
    "Function",
    "LearnedSpectrum",
    "Mixture",
    "NonNegative",
    "Prior",
    "PriorLike",
    "Signals",
    "Sparse",
    "Support",
    "as_prior",
]
