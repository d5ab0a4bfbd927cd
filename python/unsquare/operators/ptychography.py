"""Ptychography: a probe scanned over a sample, seen in the far or the near field."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, numeric, real_numeric, require_finite, working_dtype
from unsquare._options import as_flag, as_shape
from unsquare._resources import require_memory
from unsquare.operators.instrument import CAMERA
from unsquare.operators.light import well_lit
from unsquare.operators.propagation import FreeSpace
from unsquare.operators.windows import Overlaps, Windowed, intensity, make_engine

# At the rim of a scan the error climbs faster than the light falls, as fewer frames overlap.
DIM = 0.3
# In pixels. Positions that span less are no scan, or are in some other unit.
LEAST_SPAN = 1


class Ptychography(Windowed):
    """Frame k is Σ_m |fft2(probe[m] · the window of x at positions[k], norm="ortho")|².

    Args:
        probe: ``(h, w)`` or ``(modes, h, w)``. It is copied, and its dtype sets the precision.
        positions: ``(K, 2)``, the row and column of each window's corner in pixels of x. They may
            be fractional, which moves the probe by a Fourier shift.
        centered: Whether the zero frequency is in the middle of a frame. If this is not stated it
            is taken as false, and frames that look otherwise are not converged.
        propagation: For the near field, the space up to the detector, in place of ``fft2``.
        origin: The position of x's first pixel. By default, the least row and the least column.
        shape: That of x. By default it just covers the windows.
    """

    lens = "probe"
    parameters = ("probe", "modes", "positions", "exposure", *CAMERA)

    def __init__(
        self,
        probe: ArrayLike,
        positions: ArrayLike,
        *,
        centered: bool | None = None,
        propagation: FreeSpace | None = None,
        origin: ArrayLike | None = None,
        shape: Sequence[int] | None = None,
    ) -> None:
        given = numeric(probe, "probe")
        if given.ndim not in (2, 3):
            raise ValueError(f"expected a probe of (h, w) or (modes, h, w), but got {given.shape}")
        require_memory(4 * given.size * 16, "the probe")
        modes = np.array(given, working_dtype(given.dtype, real=False), order="C", ndmin=3)
        require_finite(modes, "probe")
        if not modes.any():
            raise ValueError("expected a probe that is not all zero")
        frame, self.positions = modes.shape[1:], as_pairs(positions, "positions")
        self.origin = (
            self.positions.min(axis=0) if origin is None else as_pairs([origin], "origin")[0]
        )
        places = self.positions - self.origin
        if shape is None:
            shape = covering_shape(places.max(axis=0), frame)
        size = as_shape(shape, "shape")
        if (
            len(size) != 2
            or np.any(np.abs(2 * places + frame - size) > size)
            or np.any(np.less(size, frame))
        ):
            raise ValueError(f"expected a shape that covers the windows, but got {size}")
        self._flat, self.propagation = given.ndim == 2, propagation
        self.centering_stated = centered is not None or propagation is not None
        self.centered = centered is not None and as_flag(centered, "centered")
        engine = make_engine(
            modes.dtype,
            frame,
            self.centered and propagation is None,
            propagation,
        )
        super().__init__(size, size, modes, places, engine)

    @property
    def probe(self) -> Array:
        """Read-only, with an axis of modes if it was given one or has several."""
        return self.modes[0] if self._flat else self.modes

    @property
    def is_far(self) -> bool:
        """Whether the frames are diffraction patterns, which have a zero frequency."""
        return self.propagation is None

    def to_canvas(self, x: Array) -> Array:
        return x

    def from_canvas(self, canvas: Array) -> Array:
        return canvas

    def arguments(self) -> dict[str, Any]:
        return {
            "probe": self.probe,
            "positions": self.positions,
            "centered": self.centered if self.centering_stated else None,
            "propagation": self.propagation,
            "origin": self.origin,
            "shape": self.signal_shape,
        }

    def replace(self, **values: Any) -> Self:
        """A copy with other values for some arguments. New positions get a new origin and shape."""
        anew = {"origin": None, "shape": None} if "positions" in values else {}
        return super().replace(**anew | values)

    def refined(self, modes: Array, places: Array) -> Self:
        probe = modes[0] if self._flat and len(modes) == 1 else modes
        # A fit that has failed may have sent a window off x.
        half = np.divide(self.pattern_shape, 2) - 0.25
        places = np.clip(places, -half, np.subtract(self.signal_shape, self.pattern_shape) + half)
        return super().replace(probe=probe, positions=places + self.origin)

    def make_light(self) -> Array | None:
        modes = self.modes.astype(complex)
        overlaps = Overlaps(self.places, 1, self.pattern_shape, self.signal_shape)
        light = overlaps.scatter(intensity(modes / np.abs(modes).max())).ravel()
        light[light < 1e-12 * light.max()] = 0
        return np.asarray(light / light.mean())

    @cached_property
    def field_of_view(self) -> Array | None:
        assert self.relative_light is not None
        inside = well_lit(self.relative_light, DIM).reshape(self.signal_shape)
        inside.flags.writeable = False
        return None if inside.all() else inside

    def test_randomness(self) -> bool:
        return False


def covering_shape(span: Array, frame: Sequence[int]) -> list[int]:
    """The least x that holds windows whose corners span so many rows and columns."""
    return [int(n) for n in np.ceil(np.minimum(span, 1e12) - 1e-6) + frame]


def as_pairs(values: Any, name: str) -> Array:
    pairs = np.array(real_numeric(values, name), float)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"expected {name} of shape (K, 2), but got {pairs.shape}")
    require_finite(pairs, name)
    pairs.flags.writeable = False
    return pairs
