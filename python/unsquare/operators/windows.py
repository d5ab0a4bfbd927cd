"""What scans share: a probe on overlapping windows of a canvas, and the core's pass over them."""

import math
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, DType, Shape
from unsquare._resources import require_memory, thread_count
from unsquare.backends import cpu
from unsquare.operators.instrument import Summing
from unsquare.operators.propagation import FreeSpace, as_space

# The columns of the core's table of frames.
INDEX, CORNER, SHIFT, REST, EXPOSURE = 0, slice(1, 3), slice(3, 5), slice(5, 7), 7
TILTS = slice(8, 10)


class Windowed(Summing):
    """z_km = P(modes[m] · the window of the canvas at places[k]), and y_k = Σ_m |z_km|².

    The canvas is x, or something that holds the same.
    """

    lens: str
    """What its users call the probe."""
    centered = False
    propagation: FreeSpace | None = None
    spatial = True
    counted = "positions"
    mismatch_words = "the positions do not belong to these frames: check their order and their unit"

    def __init__(
        self, signal_shape: Shape, canvas_shape: Shape, modes: Array, places: Array, engine: Any
    ) -> None:
        count, (_, *frame) = len(places), modes.shape
        require_memory((8 * math.prod(canvas_shape) + 16 * modes.size) * modes.itemsize, "a scan")
        super().__init__(signal_shape, (count, *frame), modes.dtype)
        self.canvas_shape, self.modes, self.places = canvas_shape, modes, places
        self.squared_norm = count * float(np.sum(intensity(modes.astype(complex))))
        modes.flags.writeable = places.flags.writeable = False
        self.native = engine

    @abstractmethod
    def to_canvas(self, x: Array) -> Array:
        """For one signal. It keeps lengths and angles."""

    @abstractmethod
    def from_canvas(self, canvas: Array) -> Array:
        """Its adjoint, and its inverse."""

    @abstractmethod
    def refined(self, modes: Array, places: Array) -> Self:
        """The same instrument, on the same canvas, with those."""

    @property
    def field_shape(self) -> Shape:
        """That of `forward`, which has an axis of modes if there are several."""
        count, *frame = self.measurement_shape
        return (count, len(self.modes), *frame) if len(self.modes) > 1 else self.measurement_shape

    def amplitude_rows(self, x: Array, threads: int) -> Array:
        y = np.empty((len(x), self.shape[0]), self.real_dtype)
        for row, out in zip(x, y, strict=True):
            self.native.intensities(self._canvas(row), self.modes, self._table(), out, threads)
        if (flaws := self.flaws(self.pattern_shape)) is not None:
            means = y.mean(axis=1, keepdims=True)  # The core's sensor wants a light of about one.
            np.divide(y, means, out=y, where=means > 0)
            cpu.sense(y.reshape(-1, *self.pattern_shape), flaws)
            y *= means
        return np.sqrt(y, out=y)

    def require_linear(self, what: str) -> None:
        if len(self.modes) > 1:
            raise ValueError(
                f"{what} needs a {self.lens} of one mode, but it has {len(self.modes)}"
            )

    def _fields(self, x: Array, threads: int) -> Array:
        size = math.prod(self.field_shape)
        require_memory(len(x) * size * self.dtype.itemsize, "the fields of a scan")
        z = np.empty((len(x), size), self.dtype)
        for row, out in zip(x, z, strict=True):
            self.native.forward(self._canvas(row), self.modes, self._table(), out, threads)
        return z

    def _signals(self, z: Array, threads: int) -> Array:
        x, canvas = (
            np.empty((len(z), self.shape[1]), self.dtype),
            np.empty(self.canvas_shape, self.dtype),
        )
        for row, out in zip(z, x, strict=True):
            fields = np.require(row, self.dtype, ["C", "A"])
            self.native.backward(canvas, self.modes, self._table(), fields, threads)
            out[:] = self.from_canvas(canvas).ravel()
        return x

    def _canvas(self, x: Array) -> Array:
        return np.require(self.to_canvas(x.reshape(self.signal_shape)), self.dtype, ["C", "A"])

    def _table(self) -> Array:
        room = np.subtract(self.canvas_shape, self.pattern_shape)
        return self.keep(
            "table", lambda: frame_table(self.places, np.arange(len(self.places)), 0, room)
        )


def frame_table(
    places: Array, rows: Array, least: int, most: Array, steps: int | None = None
) -> Array:
    """For the core: those frames, with corners between the bounds and exposures of one.

    The probe moves by all the rest of each place or, to save time, by the nearest of ``steps``
    fractions of a pixel, and frames that share one are put together.
    """
    table = np.zeros((len(rows), TILTS.stop))
    wanted = places[rows]
    near = wanted if steps is None else np.round(wanted * steps) / steps
    corners = np.clip(np.floor(near + 0.5), least, most)
    table[:, INDEX], table[:, CORNER], table[:, EXPOSURE] = rows, corners, 1
    table[:, SHIFT], table[:, REST] = near - corners, wanted - near
    return table[np.lexsort(table[:, SHIFT].T)] if steps != 1 else table


def make_engine(dtype: DType, shape: Shape, centered: bool, space: FreeSpace | None) -> Any:
    """The core's scan. With no ``space`` its detector is in the far field."""
    gap = None
    if space is not None:
        if (count := np.size(as_space(space).distance)) != 1:
            raise ValueError(f"a scan has one distance, not {count}")
        gap = np.asarray(space.distance).item() / space.wavelength, space.wavelength / space.pixel
    return cpu.scan(np.zeros(1, dtype).real.copy(), shape, centered, gap)


class Overlaps:
    """Sums of real images over all the windows, with each place rounded."""

    def __init__(self, places: Array, weights: ArrayLike, frame: Shape, canvas: Shape) -> None:
        self._frame, self._canvas = frame, canvas
        self._placings = np.empty((len(places), 3))
        self._placings[:, :2] = np.clip(np.floor(places + 0.5), 0, np.subtract(canvas, frame))
        self._placings[:, 2] = weights

    def scatter(self, window: Array) -> Array:
        """The canvas with that window, times its weight, added at each place."""
        canvas = np.empty(self._canvas, window.dtype)
        cpu.scatter(self._placings, np.ascontiguousarray(window), canvas, thread_count(None))
        return canvas

    def gather(self, canvas: Array) -> Array:
        """The weighted sum of the windows of a canvas."""
        window = np.empty(self._frame, canvas.dtype)
        cpu.gather(self._placings, np.ascontiguousarray(canvas), window, thread_count(None))
        return window

    def weigh(self, canvas: Array, window: Array) -> Array:
        """For each place, the sum of the canvas times the window there."""
        canvas, window = np.ascontiguousarray(canvas), np.ascontiguousarray(window, canvas.dtype)
        return cpu.weigh(self._placings, canvas, window, thread_count(None))


def intensity(modes: Array) -> Array:
    return np.asarray(np.sum(modes.real**2 + modes.imag**2, axis=0))
