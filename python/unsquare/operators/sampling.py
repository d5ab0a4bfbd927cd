"""How an operator samples signals that are real, or complex."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from unsquare.operators.base import Operator
from unsquare.operators.diversity import diversity
from unsquare.operators.gram import Gram


@dataclass(frozen=True)
class Sampling:
    A: Operator
    real: bool
    rough: bool = field(default=False, kw_only=True)  # AᴴA need not be factorised.

    @cached_property
    def gram(self) -> Gram:
        """AᴴA / δ."""
        return self.A.gram(real=self.real, rough=self.rough)

    @property
    def delta(self) -> float:
        return self.A.shape[0] / self.A.shape[1]

    @cached_property
    def scale(self) -> float:
        """What A is multiplied by, so that E|z|² is E|x|²."""
        return self.A.unit_scale * math.sqrt(self.delta)

    @cached_property
    def real_field(self) -> bool:
        return self.real and self.A.is_real

    @property
    def parts(self) -> int:
        """The real numbers in each z, of which an intensity is one."""
        return 1 if self.real_field else 2

    @cached_property
    def has_conjugates(self) -> bool:
        return not self.real and "conjugate" in self.A.symmetries

    @property
    def nominal_oversampling(self) -> float:
        """Real numbers in z for each in x: δ, or twice that for a real x with complex fields."""
        return self.delta * self.stacking

    @cached_property
    def oversampling(self) -> float:
        """The same, counting only the measurements that tell something new."""
        return self.nominal_oversampling * diversity(self.A, self.gram, self.real)

    @property
    def repeats(self) -> float:
        """How many times over each thing is measured."""
        return self.nominal_oversampling / self.oversampling

    @cached_property
    def noise_gain(self) -> float:
        """The mean of one over the light, counting the points outside the field of view as zero."""
        gram, view = self.gram, self.A.field_of_view
        seen = 1.0 if view is None else view.mean()
        bright = np.cumsum(gram.share[::-1])[::-1] <= seen + gram.share / 2
        return float(gram.mean(lambda value: bright / value) / gram.lit_share)

    @property
    def stacking(self) -> int:
        """On a real x, a complex A acts as it would stacked on its conjugate."""
        return 2 if self.real and not self.A.is_real else 1

    @cached_property
    def blind_share(self) -> float:
        """Of the directions of x: mixtures of lit points that A does not see."""
        if self.gram.lit_share == 1 or self.gram.diagonal:
            return 0
        lit = 1 if self.A.relative_light is None else float(np.mean(self.A.relative_light > 0))
        return max(lit - self.gram.lit_share - 1e-9, 0)
