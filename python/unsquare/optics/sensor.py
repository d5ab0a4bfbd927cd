"""A camera's flaws among a fit's values, and in the form that the core's `Sensor` takes."""

from collections.abc import Collection
from typing import Any

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare.operators import Operator
from unsquare.operators.instrument import Instrument
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.state import OBJECT, Fit

BLUR, NONLINEARITY, GLOW, PIXELS = "blur", "nonlinearity", "glow", "pixel background"
PERFECT: dict[str, Any] = {
    BLUR: np.zeros(3),  # The shares of the light that go one, two and three pixels each way.
    NONLINEARITY: np.zeros(1),  # The c by which a light I reads as I / (1 + c I).
    GLOW: np.zeros((1, 1)),  # Two images that are added to every frame: a smooth one,
    PIXELS: np.zeros((1, 1)),  # and one that is not.
}
STRAY = frozenset(["background", GLOW, PIXELS])
_NUMBERS = 4


def stated_camera(A: Operator) -> dict[str, Any]:
    """The values of its flaws before any fit."""
    return PERFECT | {"background": 0.0} | (A.camera_marks if isinstance(A, Instrument) else {})


def flaws_of(
    fit: Fit, shape: Shape, wanted: Collection[str] = (), binning: int = 1
) -> Array | None:
    """For images of that shape. None if the camera is perfect and no slope by a flaw is wanted.

    They include the flat background, since only all the stray light together is never negative.
    """
    if not any(name in wanted or fit[name].any() for name in PERFECT):
        return None
    stray = np.broadcast_to(fit[GLOW] + fit[PIXELS] + fit["background"] / binning**2, shape)
    parts = fit[BLUR], fit[NONLINEARITY], stray.ravel()
    return np.concatenate(parts, dtype=fit[OBJECT].real.dtype)


def stray_level(experiment: Experiment, fit: Fit) -> float:
    """The mean of all the stray light on a pixel."""
    images = (experiment.from_sensor(fit[name]) for name in (GLOW, PIXELS) if fit[name].any())
    return float(fit["background"] + experiment.binning**2 * sum(map(np.mean, images)))


def slopes_by_flaws(derivatives: Array | None, shape: Shape, binning: int = 1) -> dict[str, Any]:
    if derivatives is None:
        return {}
    blur, nonlinearity, stray = np.split(derivatives / 2, [_NUMBERS - 1, _NUMBERS])
    images = dict.fromkeys([GLOW, PIXELS], stray.reshape(shape))
    level = stray.sum(dtype=float) / binning**2
    return {BLUR: blur, NONLINEARITY: nonlinearity, **images, "background": level}
