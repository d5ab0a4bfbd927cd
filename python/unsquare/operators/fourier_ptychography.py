"""Fourier ptychography: a microscope's pictures of a sample lit from many directions."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from unsquare._arrays import Array, numeric, require_finite, working_dtype
from unsquare._options import as_integer, as_shape, require_positive
from unsquare._resources import require_memory, thread_count
from unsquare.operators.instrument import CAMERA
from unsquare.operators.ptychography import as_pairs
from unsquare.operators.windows import Windowed, make_engine


class FourierPtychography(Windowed):
    """Frame j is |ifft2(pupil(f) · O(f − sines[j]/λ))|², where O is the spectrum of x.

    A clear sample, x = 1, gives a bright-field frame of ones. The fields of `forward` are those of
    the formula up to phases that no intensity shows.

    Args:
        pattern_shape: That of a frame.
        sines: ``(K, 2)``, each illumination's direction sines along the rows and the columns.
        wavelength: λ, in the unit of ``pixel``.
        pixel: The size of a frame's pixel at the sample.
        na: The objective's numerical aperture.
        pupil: Centred, of ``pattern_shape``; its dtype sets the precision. By default a clear disc
            of radius na/λ, in single precision. One that is given is not cut at ``na``.
        upsampling: How many times finer x's grid is than a frame's. By default just enough.
    """

    lens = "pupil"
    parameters = ("pupil", "positions", "exposure", *CAMERA)
    counted = "sines"
    mismatch_words = "the sines do not belong to these frames: check their order, and the lengths"

    def __init__(
        self,
        pattern_shape: Sequence[int],
        sines: ArrayLike,
        *,
        wavelength: float,
        pixel: float,
        na: float,
        pupil: ArrayLike | None = None,
        upsampling: int | None = None,
    ) -> None:
        frame = as_shape(pattern_shape, "pattern_shape")
        if len(frame) != 2:
            raise ValueError(f"expected a pattern_shape of two axes, but got {frame}")
        require_memory(64 * math.prod(frame), "the pupil")
        self.sines, self.na = as_pairs(sines, "sines"), require_positive(na, "na")
        self.wavelength = require_positive(wavelength, "wavelength")
        self.pixel = require_positive(pixel, "pixel")
        if (widest := np.hypot(*self.sines.T).max()) > 2:
            raise ValueError(f"expected sines of angles, but one is {widest:.3g}")
        # Points of the spectrum for a sine of one.
        self._reach = np.multiply(frame, self.pixel / self.wavelength)
        if not 1 <= (radius := self.na * self._reach.min()) <= 4 * max(frame):
            raise ValueError(
                f"the pupil would have a radius of {radius:.3g} points in a frame of {frame}; "
                "give wavelength and pixel in one unit, and the pixel as it is at the sample"
            )
        self.pupil = (
            _disc(frame, self.na * self._reach) if pupil is None else _as_pupil(pupil, frame)
        )
        extent = np.abs(self.sines).max(axis=0) * self._reach
        needed = 2 * (extent + np.minimum(self.na * self._reach, np.divide(frame, 2))) / frame
        least = max(1, math.ceil(needed.max() - 1e-9))
        self.upsampling = least if upsampling is None else as_integer(upsampling, "upsampling")
        size = tuple(n * self.upsampling for n in frame)
        # Windows may reach past the spectrum, where their pupil is dark or x has nothing.
        self._rim = np.maximum(np.ceil(extent + np.subtract(frame, size) / 2) + 1, 0).astype(int)
        self.head_on = self._rim + np.floor_divide(size, 2) - np.floor_divide(frame, 2)
        """The window's place for light that comes head-on."""
        # |ifft2(v)| = |fft2(conj v)|, so the core sees the conjugates.
        modes = self.pupil.conj()[np.newaxis] / self.pupil.real.dtype.type(self.upsampling)
        canvas = tuple((size + 2 * self._rim).tolist())
        engine = make_engine(modes.dtype, frame, True, None)
        super().__init__(size, canvas, modes, self.head_on - self.sines * self._reach, engine)

    @property
    def _centre(self) -> tuple[int, ...]:
        """The point of x that goes to the origin, so that its spectrum varies slowly."""
        return tuple(n // 2 * self.upsampling for n in self.pattern_shape)

    @property
    def spectrum_mask(self) -> Array:
        """The part of the canvas that holds frequencies of x."""
        return np.pad(np.ones(self.signal_shape, bool), np.c_[self._rim, self._rim])

    def to_canvas(self, x: Array) -> Array:
        moved = np.roll(x, np.negative(self._centre), (0, 1))
        spectrum = scipy.fft.fft2(moved, norm="ortho", workers=thread_count(None))
        return np.pad(np.fft.fftshift(spectrum).conj(), np.c_[self._rim, self._rim])

    def from_canvas(self, canvas: Array) -> Array:
        inside = tuple(slice(a, a + n) for a, n in zip(self._rim, self.signal_shape, strict=True))
        spectrum = np.fft.ifftshift(canvas[inside]).conj()
        moved = scipy.fft.ifft2(spectrum, norm="ortho", workers=thread_count(None))
        return np.roll(moved, self._centre, (0, 1))

    def _fields(self, x: Array, threads: int) -> Array:
        return super()._fields(x, threads).conj()

    def _signals(self, z: Array, threads: int) -> Array:
        return super()._signals(z.conj(), threads)

    def arguments(self) -> dict[str, Any]:
        names = "pattern_shape", "sines", "wavelength", "pixel", "na", "pupil", "upsampling"
        return {name: getattr(self, name) for name in names}

    def refined(self, modes: Array, places: Array) -> Self:
        sines = self.sines + (self.places - places) / self._reach
        # A fit that has failed may have sent a lamp beyond the horizon.
        sines = np.where(np.hypot(*sines.T)[:, np.newaxis] < 1, sines, self.sines)
        return self.replace(pupil=modes[0].conj() * self.upsampling, sines=sines)

    def make_light(self) -> Array | None:
        return None

    def test_randomness(self) -> bool:
        return False


def _disc(frame: Sequence[int], radii: Array) -> Array:
    rows, columns = np.ix_(
        *((np.arange(n) - n // 2) / r for n, r in zip(frame, radii, strict=True))
    )
    return _as_pupil(np.hypot(rows, columns) <= 1, frame)


def _as_pupil(pupil: ArrayLike, frame: Sequence[int]) -> Array:
    given = numeric(pupil, "pupil")
    values = np.array(given, working_dtype(given.dtype, real=False), order="C")
    require_finite(values, "pupil")
    if values.shape != frame or not values.any():
        raise ValueError(
            f"expected a pupil of shape {frame} that is not all zero, but got {values.shape}"
        )
    values.flags.writeable = False
    return values
