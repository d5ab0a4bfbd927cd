"""A problem: what the user hands over, and what only the scorer knows."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

import unsquare as us

from . import ambiguities
from .detectors import Detector, any_detector
from .instruments import Instrument


@dataclass(frozen=True)
class Problem:
    instrument: Instrument
    detector: Detector
    y: np.ndarray
    options: dict[str, object]
    truth: np.ndarray
    """In the units of y."""
    ambiguity: str
    """Why the data do not determine x; empty if they do."""
    has_twin: bool = False

    @property
    def light(self) -> np.ndarray:
        return self.instrument.illumination.sum(axis=0)

    @property
    def right_answers(self) -> list[np.ndarray]:
        """The truth, and its image under a symmetry that the instrument has for every x."""
        if self.has_twin:
            return [self.truth, np.flip(self.truth).conj()]
        return [self.truth, self.truth.conj()] if self.instrument.is_real else [self.truth]

    def solve(self, **changes: object) -> us.Result:
        return us.reconstruct(self.instrument.A, self.y, **self.options | changes)


def observe(
    rng: Generator,
    instrument: Instrument,
    x: np.ndarray,
    detector: Detector | None = None,
    *,
    intensity: np.ndarray | None = None,
    ambiguity: str = "",
    **options: object,
) -> Problem:
    """Records the patterns of x, or ``intensity`` in their place. The options are the solver's."""
    detector = detector or any_detector(rng)
    reading = detector.read(rng, instrument.intensity(x) if intensity is None else intensity)
    y = reading.y if isinstance(instrument.A, us.Operator) else reading.y.ravel()
    measurements = np.count_nonzero(np.broadcast_to(options.get("valid", True), y.shape))
    lit_points = np.count_nonzero(instrument.illumination.any(axis=0))
    ambiguity = (
        ambiguity
        or ambiguities.too_few(measurements, lit_points, real=bool(options.get("real")))
        or ambiguities.unjoined(instrument.illumination, x)
    )
    truth = np.sqrt(reading.scale) * x
    return Problem(instrument, detector, y, reading.options | options, truth, ambiguity)
