"""Coded diffraction: the far field of a signal behind each of several masks."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from unsquare._arrays import (
    Array,
    DType,
    Seed,
    Shape,
    numeric,
    require_finite,
    working_dtype,
)
from unsquare._options import (
    as_flag,
    as_generator,
    as_integer,
    as_precision,
    as_shape,
    require_choice,
)
from unsquare._resources import require_memory, thread_count
from unsquare.backends import Backend, Cpu, Engine, cpu
from unsquare.backends.cpu import squared_norms
from unsquare.operators.base import Operator
from unsquare.operators.centering import neighbours, patterns_look_centred
from unsquare.operators.gram import Gram, Identity, of_light
from unsquare.operators.instrument import Instrument
from unsquare.operators.light import well_lit
from unsquare.operators.look_alikes import behind_masks
from unsquare.operators.randomness import (
    are_own_twins,
    lines_all_differ,
    lines_are_random,
    sample_lines,
)

TRANSFORMS = ("auto", "fftw")

_FAINT = 1e-4
_LEAST_PLAIN_SIDE = 4
_QUARTER_TURNS = np.array([1, 1j, -1, -1j])

# Each entry is drawn uniformly from its kind's alphabet. The octanary masks of Candès, Li and
# Soltanolkotabi have modulus √3 one time in five, and otherwise √½.
_ALPHABETS = {
    "quaternary": _QUARTER_TURNS,
    "octanary": np.outer(np.sqrt([0.5, 0.5, 0.5, 0.5, 3]), _QUARTER_TURNS).ravel(),
    "sign": np.array([1, -1]),
    "binary": np.array([0, 1]),
}


class CodedDiffraction(Instrument):
    """z_l = fftn(masks[l] · x, s=pattern_shape, norm="ortho"), then ``fftshift`` if centred.

    Args:
        masks: ``(L, *shape)``, with one to three axes in ``shape``. They are copied, and their
            dtype sets the precision.
        ndim: The number of axes of x. A 2-D ``masks`` needs it: 2 for one mask, 1 for L lines.
        pattern_shape: The size to which each product is padded with zeros at its end.
        centered: Whether the zero frequency is in the middle of a pattern. If this is not stated
            it is taken as false, and a result that looks otherwise is not converged.
        transform: ``"fftw"`` gives every transform to FFTW; ``"auto"`` takes the core's own where
            they are quicker. The results differ only by rounding.
    """

    parameters = ("response",)
    spatial = True
    has_full_rows = True  # If the masks are random, which is when it is asked.
    may_hide_places = False  # `look_alikes` tries them all.
    counted = "masks"
    mismatch_words = (
        "the masks do not belong to these patterns: check their order and orientation, and that of "
        "the patterns"
    )

    def __init__(
        self,
        masks: ArrayLike,
        *,
        ndim: int | None = None,
        pattern_shape: int | Sequence[int] | None = None,
        centered: bool | None = None,
        transform: str = "auto",
    ) -> None:
        require_choice(transform, TRANSFORMS, "transform")
        stack = _as_stack(numeric(masks, "masks"), ndim)
        shape = stack.shape[1:]
        pattern = shape if pattern_shape is None else as_shape(pattern_shape, "pattern_shape")
        if len(pattern) != len(shape) or any(p < s for p, s in zip(pattern, shape, strict=True)):
            raise ValueError(
                f"expected a pattern_shape of at least the masks' {shape} on each axis, "
                f"but got {pattern}"
            )
        dtype = working_dtype(stack.dtype, real=False)
        _require_room(len(stack), shape, pattern, dtype.itemsize)
        super().__init__(shape, (len(stack), *pattern), dtype)
        stack = np.require(stack, dtype, ["C", "A"])
        light = squared_norms(stack.reshape(len(stack), -1))
        self.squared_norm = float(light.sum())
        if not math.isfinite(self.squared_norm):
            require_finite(stack, "masks")
        self.centering_stated = centered is not None
        self.centered = self.centering_stated and as_flag(centered, "centered")
        self.transform = transform
        self.has_unitary_patterns = pattern == shape
        self.is_plain = len(stack) == 1 and _is_clear(stack[0], pattern)
        """Whether there is one pattern, of two or three axes, and its mask is a constant."""
        self._passed = light / (light.mean() or 1)
        self._lines, self._own_twins = sample_lines(stack), are_own_twins(stack)
        self._native = cpu.diffraction(stack, pattern, self.centered, thread_count(None), transform)

    @classmethod
    def random(
        cls,
        shape: int | Sequence[int],
        n_masks: int,
        *,
        kind: str = "quaternary",
        seed: Seed = None,
        dtype: DTypeLike = np.complex64,
        pattern_shape: int | Sequence[int] | None = None,
        centered: bool = False,
        transform: str = "auto",
    ) -> Self:
        """Masks with independent entries.

        ``kind`` is ``"quaternary"`` (the paper's ±1, ±i), ``"octanary"``, ``"phase"`` (uniform on
        the circle), ``"sign"`` (±1) or ``"binary"`` (0, 1).
        """
        require_choice(kind, [*_ALPHABETS, "phase"], "kind")
        sizes, count = as_shape(shape, "shape"), as_integer(n_masks, "n_masks")
        precision = as_precision(dtype, real=False)
        _require_room(count, sizes, sizes, precision.itemsize)
        rng = as_generator(seed)
        masks = np.empty((count, *sizes), precision)
        for mask in masks:
            if kind == "phase":
                mask[...] = np.exp(2j * np.pi * rng.random(sizes))
            else:
                alphabet = _ALPHABETS[kind].astype(precision)
                mask[...] = alphabet[rng.integers(len(alphabet), size=sizes, dtype=np.uint8)]
        return cls(
            masks,
            ndim=len(sizes),
            pattern_shape=pattern_shape,
            centered=centered,
            transform=transform,
        )

    @classmethod
    def plain(
        cls,
        shape: Sequence[int],
        *,
        centered: bool | None = None,
        dtype: DTypeLike = np.complex64,
        transform: str = "auto",
    ) -> Self:
        """One pattern and no mask, as in coherent diffractive imaging. x has the pattern's shape,
        and `reconstruct` takes it to be compact: zero in most of that."""
        sizes, precision = as_shape(shape, "shape"), as_precision(dtype, real=False)
        if len(sizes) not in (2, 3) or min(sizes) < _LEAST_PLAIN_SIDE:
            raise ValueError(
                f"expected a shape of two or three axes, each of {_LEAST_PLAIN_SIDE} pixels or "
                f"more, but got {sizes}: a lone pattern of one axis does not determine its object"
            )
        _require_room(1, sizes, sizes, precision.itemsize)
        return cls(np.ones((1, *sizes), precision), centered=centered, transform=transform)

    @cached_property
    def symmetries(self) -> tuple[str, ...]:
        return ("phase", "twin", "place") if self.is_plain else super().symmetries

    @property
    def masks(self) -> Array:
        """A read-only copy of the masks, ``(L, *signal_shape)``."""
        masks = self._native.masks().reshape(-1, *self.signal_shape)
        masks.flags.writeable = False
        return masks

    @property
    def n_masks(self) -> int:
        return self.measurement_shape[0]

    def forward_rows(self, x: Array, threads: int) -> Array:
        z = np.empty((len(x), self.shape[0]), self.dtype)
        self._native.forward(x, z, threads)
        return z

    def amplitude_rows(self, x: Array, threads: int) -> Array:
        amplitudes = np.empty((len(x), self.shape[0]), self.real_dtype)
        self._native.amplitudes(x, amplitudes, threads)
        return amplitudes

    def backward_rows(self, z: Array, threads: int) -> Array:
        x = np.empty((len(z), self.shape[1]), self.dtype)
        self._native.backward(z.astype(self.dtype, copy=False), x, threads)
        return x

    def make_conditioned(self) -> tuple[Operator, Array | None]:
        """Masks that all pass the same light, if these differ much."""
        if np.ptp(self._passed) < 0.4 + 10 / math.sqrt(self.shape[1]):
            return self, None
        weights = np.where(self._passed > 0, 1 / np.maximum(self._passed, 1e-30), 0)
        masks = (self.masks.T * np.sqrt(weights).astype(self.real_dtype)).T
        even = CodedDiffraction(
            masks,
            ndim=masks.ndim - 1,
            pattern_shape=self.pattern_shape,
            centered=self.centered,
            transform=self.transform,
        )
        return even, weights.astype(self.real_dtype).repeat(math.prod(self.pattern_shape))

    def make_light(self) -> Array | None:
        if self._native.is_even():
            return None
        light = self._native.light(self.unit_scale, thread_count(None))[0]
        return None if np.ptp(light) < 16 * np.finfo(self.dtype).eps else light

    def make_gram(self, dtype: DType) -> Gram:
        # AᴴA is diagonal: the light that all the masks together let through at each point.
        if self.relative_light is None:
            return Identity()
        return of_light(self.relative_light, self.signal_shape, self.real_dtype)

    def test_randomness(self) -> bool:
        # Under a narrow beam, an error over all the points would say nothing of the lit ones.
        light = self.relative_light
        wide = light is None or well_lit(light, _FAINT).sum() >= np.count_nonzero(light) / 2
        white = wide and lines_are_random(self._lines, even=self._native.is_even())
        return bool(white) and not self._own_twins

    def is_plainly_diverse(self, *, real: bool) -> bool:
        sampled = self.is_random and len(self._lines[-1]) == self.n_masks
        unpadded = self.pattern_shape == self.signal_shape
        return sampled and unpadded and lines_all_differ(self._lines[-1], real=real)

    def look_alikes(self, x: Array) -> Iterator[tuple[str, Array]]:
        yield from behind_masks(self.masks, x, self.pattern_shape)
        yield from super().look_alikes(x)

    def misread(self, x: Array) -> Array:
        opposite = np.vecdot(x[:, 1:], x[:, :-1]).real < 0  # Which seldom leaves more to do.
        return neighbours(x.reshape(-1, *self.signal_shape)) < 0 if opposite.any() else opposite

    def data_look_misread(self, y: Array) -> bool:
        patterns = y.reshape(self.measurement_shape)
        return not self.centering_stated and patterns_look_centred(self.masks, patterns)

    def make_backend(self, threads: int) -> Backend:
        return Cpu(threads, self.transform)

    def engine(self, items: int, threads: int) -> Engine:
        return self._native

    def block_size(self, threads: int) -> int:
        # Enough small items to outweigh the calls, few enough to stay in cache.
        per_thread = 2**18 // self.shape[0]
        return max(1, threads * min(per_thread, 256))

    def arguments(self) -> dict[str, Any]:
        return {
            "masks": self.masks,
            "ndim": len(self.signal_shape),
            "pattern_shape": self.pattern_shape,
            "centered": self.centered if self.centering_stated else None,
            "transform": self.transform,
        }


def _as_stack(masks: Array, ndim: int | None) -> Array:
    if ndim is None:
        if masks.ndim == 2:
            raise ValueError(
                f"masks of shape {masks.shape} could be one 2-D mask or {len(masks)} 1-D ones: "
                "pass ndim=2 or ndim=1"
            )
        ndim = max(1, masks.ndim - 1)
    ndim = as_integer(ndim, "ndim")
    if ndim not in (1, 2, 3) or masks.ndim not in (ndim, ndim + 1):
        raise ValueError(
            "expected masks of shape (L, *shape), with ndim = 1, 2 or 3 axes in shape, "
            f"but got {masks.shape} and ndim={ndim}"
        )
    return masks if masks.ndim > ndim else masks[np.newaxis]


def _is_clear(mask: Array, pattern: Shape) -> bool:
    wide = len(pattern) > 1 and min(pattern) >= _LEAST_PLAIN_SIDE
    return bool(wide and mask.flat[0] != 0 and np.all(mask == mask.flat[0]))


def _require_room(count: int, shape: Shape, pattern: Shape, itemsize: int) -> None:
    # The masks twice, one set of fields, and the transforms' scratch.
    values = 2 * count * math.prod(shape) + (count + 3) * math.prod(pattern)
    require_memory(values * itemsize, f"{count} patterns of shape {pattern}")
