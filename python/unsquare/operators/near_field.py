"""A lensless bench: masks or none, free space, and a camera."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from unsquare._arrays import Array, Shape, numeric, require_finite, working_dtype
from unsquare._options import as_integer, as_precision, as_shape
from unsquare._resources import require_memory, thread_count
from unsquare.backends import Engine, cpu
from unsquare.backends.cpu import squared_norms
from unsquare.operators.instrument import CAMERA, Summing
from unsquare.operators.light import well_lit
from unsquare.operators.propagation import FreeSpace, as_space
from unsquare.operators.ptychography import as_pairs

# The columns of the core's table of frames. Its distances are in wavelengths.
DISTANCE, SHIFT, EXPOSURE = 0, slice(1, 3), 3
NO_RESPONSE = (1, 0, 0, 0, 0, 0, 0, 0)
_LONGEST_SIDE = 2**24


class NearField(Summing):
    """z_l = ifft2(H_l · fft2(masks[l] · x)), where H_l is the transfer function of free space.

    With no masks these are in-line holograms.

    Args:
        shape: That of x and of the grid, which is periodic.
        propagation: The space up to the camera: one distance, or one for each pattern.
        masks: ``(L, *shape)``, or one mask for all the distances. They are copied.
        pattern_shape: The camera's pixels, which lie in the middle. By default they fill the grid.
        binning: Each pixel sums the intensities of so many points down and across.
        shifts: ``(L, 2)``: how far each pattern has moved down and to the right, in points of x.
        dtype: Sets the precision. By default it is that of the masks, or single.
    """

    spatial = True
    mismatch_words = (
        "the geometry is not the one that made these patterns: check the distances, the "
        "wavelength, the pixel and the order of the patterns"
    )

    def __init__(
        self,
        shape: Sequence[int],
        propagation: FreeSpace,
        *,
        masks: ArrayLike | None = None,
        pattern_shape: Sequence[int] | None = None,
        binning: int = 1,
        shifts: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        grid, self.propagation = as_shape(shape, "shape"), as_space(propagation)
        if len(grid) != 2 or max(grid) >= _LONGEST_SIDE:
            raise ValueError(f"expected the rows and columns of an image as shape, but got {grid}")
        self.binning = as_integer(binning, "binning")
        pixels = _camera(grid, pattern_shape, self.binning)
        given = None if masks is None else numeric(masks, "masks")
        if given is not None and (given.ndim not in (2, 3) or given.shape[-2:] != grid):
            raise ValueError(f"expected masks of shape (L, *{grid}), but got {given.shape}")
        planes = np.size(propagation.distance)
        count = planes if given is None or given.size == math.prod(grid) else len(given)
        if planes not in (1, count):
            raise ValueError(
                f"expected one distance, or one for each of the {count} masks, but got {planes}"
            )
        usual = np.complex64 if given is None else working_dtype(given.dtype, real=False)
        precision = as_precision(usual if dtype is None else dtype, real=False)
        size = (3 * count + 12) * math.prod(grid) * precision.itemsize
        require_memory(size, f"{count} patterns on a grid of {grid}")
        super().__init__(grid, (count, *pixels), precision)

        self.masks = None
        if given is not None:
            self.masks = np.array(np.broadcast_to(given, (count, *grid)), precision, order="C")
            require_finite(self.masks, "masks")
            self.masks.flags.writeable = False
        self.shifts = as_pairs(np.zeros((count, 2)) if shifts is None else shifts, "shifts")
        if len(self.shifts) != count or np.any(np.abs(self.shifts) > grid):
            raise ValueError(f"expected shifts within the grid for each of the {count} patterns")
        self.parameters = ("distance", "positions", "exposure", "grid", "magnification", *CAMERA)
        self.is_coded = self.masks is not None and any(
            (one != self.masks[0]).any() for one in self.masks
        )
        """Whether the patterns differ by their masks. One mask for all is like a part of x."""
        self.counted = "masks" if self.is_coded else "distances"
        if self.is_coded:
            self.parameters += ("response",)

    def arguments(self) -> dict[str, Any]:
        names = "propagation", "masks", "pattern_shape", "binning", "shifts", "dtype"
        return {"shape": self.signal_shape} | {name: getattr(self, name) for name in names}

    def placed(self, distances: Array, shifts: Array) -> Self:
        """With those of each pattern. If one distance served all, one still does."""
        own = np.reshape(
            distances[: np.size(self.propagation.distance)], np.shape(self.propagation.distance)
        )
        within = np.clip(shifts, np.negative(self.signal_shape), self.signal_shape)
        return self.replace(propagation=replace(self.propagation, distance=own), shifts=within)

    @property
    def distances(self) -> Array:
        """One for each pattern."""
        return np.broadcast_to(self.propagation.distance, self.pattern_count)

    @property
    def spread(self) -> float:
        """`FreeSpace.spread` between the planes that differ most. Masks count as a plane."""
        span = np.abs(self.distances).max() if self.is_coded else np.ptp(self.distances)
        return float(self.propagation.spread(span))

    @property
    def camera(self) -> tuple[slice, ...]:
        """The points of the grid that it covers."""
        sides = zip(self.signal_shape, self.field_shape[1:], strict=True)
        return tuple(slice((n - seen) // 2, (n - seen) // 2 + seen) for n, seen in sides)

    @property
    def field_shape(self) -> Shape:
        """That of `forward`, which has every point of a pixel."""
        return self.pattern_count, *(self.binning * n for n in self.pattern_shape)

    @property
    def table(self) -> Array:
        distances = self.distances / self.propagation.wavelength
        return np.column_stack([distances, self.shifts, np.ones(self.pattern_count)])

    @cached_property
    def grid(self) -> Any:
        sine = self.propagation.wavelength / self.propagation.pixel
        geometry = self.signal_shape, self.pattern_shape, self.binning, sine
        return cpu.near_grid(np.zeros(1, self.real_dtype), *geometry)

    @cached_property
    def native(self) -> Any:
        return cpu.near_field(self.grid, self.table, self.masks, None, thread_count(None))

    @cached_property
    def passed(self) -> Array:
        """Σ |mask|² at each point."""
        if self.masks is None:
            return np.broadcast_to(self.real_dtype.type(self.pattern_count), self.signal_shape)
        parts = self.masks.view(self.real_dtype)
        squares = np.einsum("lij,lij->ij", parts, parts)
        return np.asarray(squares[:, ::2] + squares[:, 1::2])

    @cached_property
    def squared_norm(self) -> float:
        """Exact unless waves fade."""
        masks = None if self.masks is None else self.masks.reshape(self.pattern_count, -1)
        total = self.pattern_count * self.shape[1] if masks is None else squared_norms(masks).sum()
        whole = math.prod(self.field_shape[1:]) == self.shape[1] and not self.propagation.fades
        return float(total) if whole or self.binning > 1 else super().squared_norm

    @cached_property
    def field_of_view(self) -> Array | None:
        inside = np.zeros(self.signal_shape, bool)
        inside[self.camera] = True
        if self.masks is not None and self.passed.any():
            lit = well_lit(self.passed.ravel() / self.passed.max()).reshape(inside.shape)
            inside = inside & lit if (inside & lit).any() else lit
        inside.flags.writeable = False
        return None if inside.all() else inside

    def amplitude_rows(self, x: Array, threads: int) -> Array:
        native, flaws = self.native, self.flaws(self.signal_shape)
        warps = None if self.warps is None else self.warps @ [1, 1j]
        rest, sizes = (self.table, NO_RESPONSE, 0, threads, flaws, warps), np.ones((len(x), 1))
        if flaws is not None:  # The core's sensor wants a light of about one.
            sizes[:, 0] = np.sqrt(squared_norms(x) * self.squared_norm / math.prod(self.shape))
            x = (x / np.where(sizes > 0, sizes, 1)).astype(x.dtype)
        packed = np.concatenate([native.amplitudes(row[np.newaxis], *rest) for row in x])
        packed *= sizes.astype(packed.dtype)
        return np.asarray(native.unpack(packed, threads))

    def require_linear(self, what: str) -> None:
        if self.binning > 1:
            raise ValueError(
                f"{what} needs a camera that does not bin, but binning is {self.binning}"
            )

    def engine(self, items: int, threads: int) -> Engine:
        self.require_linear("this method")
        engine: Engine = self.native
        return engine

    def block_size(self, threads: int) -> int:
        return 1

    def _fields(self, x: Array, threads: int) -> Array:
        require_memory(len(x) * math.prod(self.field_shape) * self.dtype.itemsize, "the fields")
        z = np.empty((len(x), *self.field_shape), self.dtype)
        whole = np.empty((self.pattern_count, *self.signal_shape), self.dtype)
        for row, out in zip(x, z, strict=True):
            self.native.forward(row[np.newaxis], whole.reshape(len(whole), -1), threads)
            out[:] = whole[:, *self.camera]
        return z.reshape(len(x), -1)

    def _signals(self, z: Array, threads: int) -> Array:
        x = np.empty((len(z), self.shape[1]), self.dtype)
        whole = np.zeros((self.pattern_count, *self.signal_shape), self.dtype)
        for row, out in zip(z, x, strict=True):
            whole[:, *self.camera] = row.reshape(self.field_shape)
            self.native.backward(out[np.newaxis], whole.reshape(len(whole), -1), threads)
        return x


def _camera(grid: Shape, pattern_shape: Sequence[int] | None, binning: int) -> Shape:
    most = tuple(n // binning for n in grid)
    if not min(most):
        raise ValueError(f"expected a binning of at most {min(grid)}, but got {binning}")
    pixels = most if pattern_shape is None else as_shape(pattern_shape, "pattern_shape")
    if len(pixels) != 2 or np.any(np.greater(pixels, most)):
        raise ValueError(
            f"expected a pattern_shape of at most {most}, which fills a grid of {grid} with a "
            f"binning of {binning}, but got {pixels}"
        )
    return pixels
