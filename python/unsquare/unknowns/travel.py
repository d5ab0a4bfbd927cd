"""How far the probe moves during one frame, as it does in a fly scan."""

import math
from collections.abc import Iterator

import numpy as np
import scipy

from unsquare._arrays import Array
from unsquare.optics.pixels import Pixels
from unsquare.optics.smear import COPIES, TRAVEL
from unsquare.optics.windows import WindowOptics
from unsquare.solvers.fit.state import OBJECT, Fit, Slopes
from unsquare.solvers.fit.unknown import Direction, Promise, Unknown
from unsquare.unknowns.modes import MOST_MODES
from unsquare.unknowns.tilt import Tilt

_FIRST = 0.1
"""The variance at which it is scored, and starts."""


class Travel(Unknown[WindowOptics]):
    name, part_of, needs = TRAVEL, "modes", ("probe",)
    waits = is_shared = True
    least_gain = Tilt.least_gain

    def __init__(self, line: Array) -> None:
        self._line = line

    def review(self, fit: Fit) -> tuple[str, ...]:
        has_room = "probe" in fit.free and COPIES * len(fit["probe"]) <= MOST_MODES
        return (OBJECT,) if has_room and TRAVEL not in fit.free else ()

    def slow_directions(self, optics: WindowOptics, fit: Fit) -> Iterator[Direction]:
        """To first order in x's contrast, it is the same as a blur of x."""
        canvas, threads = fit[OBJECT], optics.backend.threads
        rows, columns = canvas.shape
        shape = (
            scipy.fft.next_fast_len(rows, real=True),
            scipy.fft.next_fast_len(columns, real=True),
        )
        down, across = np.ix_(*(np.fft.fftfreq(n).astype(canvas.real.dtype) for n in shape))
        first, second = (2 * np.pi * self._line).tolist()
        squares = (first * down + second * across) ** 2
        padded = np.pad(canvas, [(0, shape[0] - rows), (0, shape[1] - columns)], "edge")
        spectrum = scipy.fft.fft2(padded, workers=threads)
        # What the travel has blurred away cannot be sharpened.
        spectrum *= squares / (2 + squares * (1 + float(fit[TRAVEL])))
        change = scipy.fft.ifft2(spectrum, workers=threads)[:rows, :columns]
        yield {TRAVEL: np.array(1.0), OBJECT: np.ascontiguousarray(change)}

    def promise(self, optics: WindowOptics, fit: Fit, slopes: Slopes) -> Promise:
        pixels = Pixels.of(optics, fit)
        light = optics.as_frames(optics.amplitudes(self.freed(optics, fit, slopes))) ** 2
        change = light[:, pixels.rows][:, :, pixels.columns] - pixels.light()
        # Its line counts as a second number, so that a blur that scores as well goes first.
        return pixels.promise(pixels.gain_by_adding(change), 2)

    def freed(self, optics: WindowOptics, fit: Fit, slopes: Slopes) -> Fit:
        (direction,) = self.slow_directions(optics, fit)
        values = {name: fit[name] + _FIRST * change for name, change in direction.items()}
        return fit.with_values(values).freeing(TRAVEL)

    def restored(self, optics: WindowOptics, fit: Fit, stated: Fit) -> Fit | None:
        return None if fit[TRAVEL] > _FIRST else super().restored(optics, fit, stated)

    def words(self, optics: WindowOptics, fit: Fit, stated: Fit) -> str:
        return f"the travel during a frame ({math.sqrt(12 * max(fit[TRAVEL], 0)):.2g} points)"
