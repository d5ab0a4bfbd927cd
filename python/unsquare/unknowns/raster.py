"""On a regular grid of positions, whatever repeats with it may be the probe's or the object's."""

import math

import numpy as np
import scipy

from unsquare._arrays import Array
from unsquare.optics.windows import WindowOptics, innermost
from unsquare.solvers.fit.state import OBJECT, Fit
from unsquare.solvers.fit.unknown import Convention

_REPEATING = 0.8
"""A wave that keeps this much of its power when it is averaged over the places lies on a grid."""


def without_raster(optics: WindowOptics, fit: Fit) -> Convention:
    """The repeating part is given to the probe."""
    view = optics.on_canvas(optics.view(fit))
    step = math.sqrt(np.count_nonzero(view) / len(optics.used))
    if not _is_regular(fit["positions"][optics.used], step):
        return Convention(fit)
    from scipy.ndimage import gaussian_filter

    overlaps, beam, inside = (
        optics.overlaps(fit),
        optics.beam(fit),
        view.astype(optics.A.real_dtype),
    )
    light, lit = optics.light(fit) + 1e-3 * optics.light(fit).max(), overlaps.gather(inside) + 0.1

    def repeating(values: Array) -> tuple[Array, Array]:
        """The mean window, and that spread back over the canvas."""
        window = (
            overlaps.gather(inside * values.real) + 1j * overlaps.gather(inside * values.imag)
        ) / lit
        spread = overlaps.scatter(beam * window.real) + 1j * overlaps.scatter(beam * window.imag)
        return window, spread / light

    def size(values: Array) -> float:
        return math.sqrt(np.mean(np.abs(values[view]) ** 2))

    # Slow changes repeat in any scan.
    canvas = fit[OBJECT]
    smooth = gaussian_filter(canvas * inside, step / 2) / (gaussian_filter(inside, step / 2) + 1e-9)
    detail = (canvas - smooth) * smooth.conj() / (np.abs(smooth) ** 2 + 0.01 * size(smooth) ** 2)
    window, pattern = repeating(repeating(detail)[1])
    values = {OBJECT: canvas * np.exp(-pattern), "probe": fit["probe"] * np.exp(window)}
    return Convention(
        fit.with_values({name: value.astype(canvas.dtype) for name, value in values.items()}),
        # By chance, an object repeats as much of its detail as a mean over so many cells keeps.
        size(detail - pattern) / math.sqrt(len(optics.used)),
        "The scan is on a regular grid, so whatever repeats with it was given to the probe.",
    )


def _is_regular(places: Array, step: float) -> bool:
    """Whether some wave with a period of under two steps has much the same phase at every place."""
    points = np.floor(places[innermost(places, 100)] + 0.5).astype(int)
    points -= points.min(axis=0)
    comb = np.zeros(
        [scipy.fft.next_fast_len(4 * int(n) + 4, real=True) for n in points.max(axis=0)], "f"
    )
    np.add.at(comb, tuple(points.T), 1 / len(points))
    fine = np.hypot(*np.ix_(np.fft.fftfreq(len(comb)), np.fft.rfftfreq(comb.shape[1]))) > 0.5 / step
    return bool(np.max(np.abs(scipy.fft.rfft2(comb)) ** 2, where=fine, initial=0) > _REPEATING)
