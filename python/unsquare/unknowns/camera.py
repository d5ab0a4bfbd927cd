"""The flaws that any camera may have, whatever optics lie before it."""

from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.unknown import Unknown
from unsquare.unknowns.blur import Blur, Nonlinearity
from unsquare.unknowns.stray_light import Glow, PixelBackground


def camera_flaws(*, each_pixel: bool = True) -> list[Unknown[Experiment]]:
    """``each_pixel`` says that the frames differ enough to tell a pixel's background from x."""
    return [Blur(), Nonlinearity(), Glow(), *([PixelBackground()] if each_pixel else [])]
