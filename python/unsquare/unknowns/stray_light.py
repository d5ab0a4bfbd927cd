"""A background that differs across the camera: a smooth glow, and a level for each pixel."""

from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.optics.pixels import Pixels
from unsquare.optics.sensor import GLOW, PIXELS
from unsquare.solvers.fit.charts import Chart, Linear, whitening
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.state import Fit, Slopes
from unsquare.solvers.fit.unknown import Promise
from unsquare.unknowns.flaw import CameraFlaw

_DEGREE = 6
"""Of the glow's polynomials along each axis, which then follow a lamp a third of the frame wide."""
_SPARE = 4
"""The pixels' variance over that of their fitted levels, which noise holds back."""


class _Polynomials:
    """Smooth images of the camera, in coordinates of unit stiffness."""

    def __init__(self, optics: Experiment, pixels: Pixels) -> None:
        lines = (np.linspace(-1, 1, n) for n in pixels.amplitudes.shape[1:])
        self._down, self._across = (
            np.polynomial.legendre.legvander(
                np.fft.ifftshift(line) if optics.starts_at_middle else line,
                min(_DEGREE, len(line) // 4),
            )
            for line in lines
        )
        self._lattice = self._down[pixels.rows], self._across[pixels.columns]
        down, across = (np.einsum("ia,ic->iac", lines, lines) for lines in self._lattice)
        weights = pixels.weights.sum(axis=0, dtype=float) / pixels.share
        stiffness = np.einsum("iac,ibd->abcd", down, np.tensordot(weights, across, 1))
        self._shape = stiffness.shape[:2]
        self.size = stiffness[0, 0].size
        self._steps = whitening(stiffness.reshape(self.size, self.size))

    def image(self, u: Array, *, on_lattice: bool = False) -> Array:
        down, across = self._lattice if on_lattice else (self._down, self._across)
        return np.asarray(down @ (self._steps @ u).reshape(self._shape) @ across.T)

    def adjoint(self, slope: Array, *, on_lattice: bool = False) -> Array:
        down, across = self._lattice if on_lattice else (self._down, self._across)
        return np.asarray((down.T @ slope @ across).ravel() @ self._steps)


class Glow(CameraFlaw):
    name, part_of = GLOW, "background"

    def charts(self, optics: Experiment, fit: Fit) -> list[Chart]:
        glows = _Polynomials(optics, Pixels.of(optics, fit))
        return [
            Linear(
                GLOW,
                glows.size,
                lambda u: optics.on_sensor(glows.image(u)),
                lambda slope: glows.adjoint(optics.from_sensor(slope)),
            )
        ]

    def promise(self, optics: Experiment, fit: Fit, slopes: Slopes) -> Promise:
        """That of Newton's step, as far as it leaves the stray light positive."""
        glows = _Polynomials(optics, pixels := Pixels.of(optics, fit))
        gradient = glows.adjoint(pixels.slopes.sum(axis=0) / pixels.share, on_lattice=True)
        step = np.maximum(glows.image(-gradient, on_lattice=True), -fit["background"])
        return pixels.promise(pixels.gain_by_adding(step), glows.size)

    def words(self, optics: Experiment, fit: Fit, stated: Fit) -> str:
        return "a glow across the camera"


def steepest_glow(optics: Experiment, fit: Fit) -> Array:
    """The glow with a mean square of one by which the loss falls fastest."""
    glows = _Polynomials(optics, pixels := Pixels.of(optics, fit))
    step = -glows.image(glows.adjoint(pixels.slopes.sum(axis=0), on_lattice=True))
    return optics.on_sensor(step / (np.sqrt(np.mean(step**2)) + 1e-30))


class _HeldPixels(Chart):
    """A level for each pixel, with the loss pull · ‖levels‖²."""

    names = (PIXELS,)

    def __init__(self, optics: Experiment, stiffness: Array, pull: float) -> None:
        self._optics, self._pull, self.size = optics, pull, stiffness.size
        self._scales, self._latest = (stiffness + pull) ** -0.5, np.zeros(0)

    def move(self, u: Array, values: dict[str, Any]) -> None:
        change = self._optics.on_sensor(self._scales * u.reshape(self._scales.shape))
        values[PIXELS] = self._latest = values[PIXELS] + change

    def pull_back(self, u: Array, slopes: Slopes, out: Array) -> float:
        pull = self._pull * self._optics.binning**2
        out[:] = (
            self._scales * self._optics.from_sensor(slopes[PIXELS] + pull * self._latest)
        ).ravel()
        return pull * float(np.sum(self._latest**2, dtype=float))


class PixelBackground(CameraFlaw):
    name, part_of = PIXELS, "background"

    def charts(self, optics: Experiment, fit: Fit) -> list[Chart]:
        pixels, levels = Pixels.of(optics, fit, np.inf), optics.from_sensor(fit[PIXELS])
        variance = _SPARE * optics.binning**4 * float(np.mean(levels**2)) + 1e-20
        return [
            _HeldPixels(optics, pixels.weights.sum(axis=0) / pixels.share, fit.noise / variance)
        ]

    def size(self, fit: Fit) -> int:
        return int(fit[PIXELS].size)

    def promise(self, optics: Experiment, fit: Fit, slopes: Slopes) -> Promise:
        pixels = Pixels.of(optics, fit)
        stiffness = pixels.weights.sum(axis=0)
        gains = np.minimum(pixels.slopes.sum(axis=0), 0) ** 2 / (stiffness + 1e-30)
        # Noise calls for light at half of the pixels, and so many scatter far less than a few.
        return pixels.promise(float(gains.sum()), np.count_nonzero(stiffness) / 5)

    def freed(self, optics: Experiment, fit: Fit, slopes: Slopes) -> Fit:
        """With about half of Newton's step, whose size tells how far the pixels scatter."""
        pixels = Pixels.of(optics, fit, np.inf)
        stiffness = pixels.weights.sum(axis=0)
        step = -pixels.slopes.sum(axis=0) / (stiffness + np.median(stiffness) + 1e-30)
        return fit.freeing(PIXELS).with_values({PIXELS: optics.on_sensor(step)})

    def words(self, optics: Experiment, fit: Fit, stated: Fit) -> str:
        return "a background for each pixel"
