"""An object that fills only a small part of its array."""

from dataclasses import dataclass

from unsquare._arrays import Array
from unsquare.priors.base import Denoiser, Prior, Signals


@dataclass(frozen=True)
class Compact(Prior):
    """x is zero outside a support that is learned from a lone pattern, by reflections."""

    def denoiser(self, signals: Signals, units: Array) -> Denoiser:
        raise ValueError(
            'prior="compact" is for one pattern with no mask, in two or three axes '
            '(CodedDiffraction.plain), and method="auto". Otherwise try "sparse" or a Support.'
        )
