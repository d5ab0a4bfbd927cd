"""The legs that a start goes through, as the core's `Leg` describes them.

Each schedule begins with a support that is too tight and lets it out, which breaks up mixtures of
the object and its twin; shrinking a loose one does not. An evolution strategy chose the numbers on
the objects of ``tests/particles.py``, and none of them is sharp.
"""

from enum import Enum, IntEnum, auto
from typing import NamedTuple

import numpy as np

_BLIND = 1e12
"""A floor so high that a step ignores the pattern."""


class Values(IntEnum):
    COMPLEX = 0
    REAL = 1
    NONNEGATIVE = 2


class Manner(Enum):
    USUAL = auto()
    FAINT = auto()
    """For an object with wide, faint parts."""
    HELD = auto()
    """The support that was given does not change until the object is found."""
    FIRM = auto()
    """The support is kept to the bright part of the object."""


class Leg(NamedTuple):
    steps: int
    beta: float = 0
    momentum: float = 0
    values: Values = Values.COMPLEX
    floor: float = 0
    blur: float = 0
    share: float = 0
    contrast: float = 0

    @property
    def passes(self) -> int:
        return self.steps + (self.blur > 0)


class Annealing(NamedTuple):
    """Hybrid input-output, with a blur and a share that fall geometrically through these values."""

    steps: int
    beta: float
    blurs: tuple[float, ...]
    shares: tuple[float, ...]
    contrast: float
    floor: float = 0
    """In photons."""

    def legs(self, passes: float, values: Values, quantum: float) -> list[Leg]:
        count = max(1, round(passes / (self.steps + 1)))
        common = self.steps, self.beta, 0, values, self.floor * quantum
        return [
            Leg(*common, blur, share, self.contrast)
            for blur, share in zip(_fall(self.blurs, count), _fall(self.shares, count), strict=True)
        ]


# For objects that are not negative, and for others.
_FINDING = (
    Annealing(9, 0.65, (2.2, 0.65), (0.17, 0.05, 0.004), 1.5),
    Annealing(6, 0.62, (1.9, 0.45), (0.23, 0.11, 0.024), 1.3),
)
_FINDING_FAINT = (
    Annealing(8, 0.57, (3.2, 0.4), (0.45, 0.012, 0.004), 1.9),
    Annealing(7, 0.61, (1.45, 0.15), (0.24, 0.046, 0.0025), 1.6),
)
_WIDENING = (
    Annealing(7, 0.85, (0.6,), (0.04, 0.03), 1.9, 0.5),
    Annealing(12, 1.0, (0.55, 0.65), (0.1, 0.016), 1.5, 0.4),
)
_SHARPENING = (
    Annealing(9, 0.9, (0.22, 0.15), (0.02, 0.002), 1.9, 0.7),
    Annealing(12, 1.1, (0.15, 0.35), (0.075, 0.005), 2.0, 0.4),
)
_POLISH = (
    Leg(0, momentum=0.9, floor=0.15, blur=0.45, share=0.005, contrast=6),
    Leg(0, momentum=0.9, floor=0.15, blur=0.3, share=0.006, contrast=4),
)
_POLISHED = 0.15, 0.35
"""The share of the passes that go to it."""


def finding(passes: float, values: Values, manner: Manner) -> list[Leg]:
    """From a random start."""
    table = _FINDING_FAINT if manner == Manner.FAINT else _FINDING
    legs = table[values != Values.NONNEGATIVE].legs(passes, values, 0)
    if manner == Manner.HELD:
        legs = [leg._replace(blur=0) for leg in legs]
    return [*legs, Leg(10, momentum=0.8, values=values)]


def widening(passes: float, values: Values, quantum: float) -> list[Leg]:
    """From an object that was found, on a wider part of the pattern."""
    legs = _WIDENING[values != Values.NONNEGATIVE].legs(passes, values, quantum)
    return [*_wrapping(legs[0]), *legs, Leg(3, momentum=0.5, values=values)]


def finishing(passes: float, values: Values, quantum: float, tightness: float) -> list[Leg]:
    """On the whole pattern: reflections for the finest detail, and then a descent.

    A tightness below one lets fainter points in, but fewer of their neighbours, and still begins
    tight enough to cut off the fringe that a shift by part of a point leaves.
    """
    kind, root = values != Values.NONNEGATIVE, tightness**0.5
    usual, polish = _SHARPENING[kind], _POLISH[kind]
    steps = max(2, round(passes * _POLISHED[kind] / 4))
    legs = usual._replace(
        blurs=tuple(blur * root for blur in usual.blurs),
        shares=(usual.shares[0] * root, usual.shares[1] * tightness),
    ).legs(passes - 4 * steps, values, quantum)
    last = Leg(2 * steps, momentum=polish.momentum, values=values, floor=polish.floor * quantum)
    polish = last._replace(
        steps=steps,
        blur=polish.blur * root,
        share=polish.share * tightness,
        contrast=polish.contrast,
    )
    return [*_wrapping(legs[0]), *legs, polish, polish, last]


def firmly(legs: list[Leg]) -> list[Leg]:
    """For flawed data, whose flaws a support that grows would take in as ghosts."""
    # A long descent would fit the flaws too.
    return [
        leg._replace(share=max(leg.share, 0.13), steps=2 if leg.momentum else leg.steps)
        for leg in legs
    ]


def refitting(values: Values) -> list[Leg]:
    """A short descent from a mean of starts, in a wide support."""
    return [*_wrapping(Leg(1, values=values, blur=2, share=0.006)), Leg(12, 0, 0.6, values)]


def _wrapping(like: Leg) -> list[Leg]:
    """Cuts a start to its own support, which fills in the frequencies that it lacks."""
    blind = Leg(1, values=like.values, floor=_BLIND)
    return [blind._replace(blur=like.blur, share=like.share), blind]


def _fall(through: tuple[float, ...], count: int) -> list[float]:
    places = np.linspace(0, len(through) - 1, count)
    return list(np.exp(np.interp(places, range(len(through)), np.log(through))))
