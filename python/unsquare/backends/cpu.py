"""The processor. No other module imports the C++ core."""

import numpy as np
from numpy.typing import ArrayLike

from unsquare import _core
from unsquare._arrays import Array, DType
from unsquare.backends.base import Backend, Engine, Rule, Turns, Weighing

INSTRUCTION_SET = _core.INSTRUCTION_SET

# The engines of the operators, and what runs on them without returning to Python.
dense, diffraction, partial, unfused = _core.dense, _core.diffraction, _core.partial, _core.unfused
scan, recording, sense = _core.scan, _core.recording, _core.sense
near_field, near_grid, far_grid = _core.near_field, _core.near_grid, _core.far_grid
scatter, gather, weigh = _core.scatter, _core.gather, _core.weigh
image_chart, curvature, variation = _core.image_chart, _core.curvature, _core.variation
reflections = _core.reflections
bands_rule, block_mixture = _core.bands_rule, _core.block_mixture
polar_amplitudes, polar_noise = _core.polar_amplitudes, _core.polar_noise
power_above_noise = _core.power_above_noise
EigenSettings = _core.EigenSettings
top_eigenvectors, top_eigenvectors_of = _core.top_eigenvectors, _core.top_eigenvectors_of

_VECTOR_BYTES = 64


class Cpu(Backend):
    def zeros(self, rows: int, length: int, dtype: DType) -> Array:
        size = rows * length * dtype.itemsize
        raw = np.zeros(size + _VECTOR_BYTES, np.uint8)
        skip = -raw.ctypes.data % _VECTOR_BYTES
        return raw[skip : skip + size].view(dtype).reshape(rows, length)

    def put(self, values: Array) -> Array:
        return values

    def get(self, values: Array) -> Array:
        return values

    def combine(self, out: Array | None, *terms: tuple[ArrayLike, Array]) -> Array:
        weights = np.empty((len(terms), len(terms[0][1])))
        for row, (weight, _) in zip(weights, terms, strict=True):
            row[:] = weight
        return _core.combine(out, [term for _, term in terms], weights, self.threads)[:, 0]

    def dots(self, a: Array, b: Array) -> Array:
        return _core.dots(a, b, self.threads)[:, 0]

    def weights_rule(self, weights: Array) -> Rule:
        return _core.weights_rule(weights)

    def start_rule(self, y: Array, offset: float, centres: Array) -> Rule:
        return _core.start_rule(y, offset, centres[:, np.newaxis])

    def start_sums(self, y: Array, offset: float) -> Array:
        return _core.start_sums(y, offset, self.threads).T

    def gradient_rule(self, loss: str, y: Array, saturated: Array | None = None) -> Rule:
        return _core.gradient_rule(loss, y, saturated)

    def message_rule(
        self,
        channel: str,
        y: Array,
        fields: Array | None,
        scalars: Array,
        real: bool,
        saturated: Array | None,
        parameters: Array | None = None,
    ) -> Rule:
        return _core.message_rule(channel, y, fields, scalars, real, saturated, parameters)

    def weigh_messages(self, scalars: Array, sums: Array, weighing: Weighing) -> None:
        _core.weigh_messages(scalars, sums.T, weighing)

    def in_turn(
        self,
        masks: Engine,
        items: int,
        profile: Array | None,
        scale: float,
        real: bool,
        worth: float,
        weighing: Weighing,
        goal: float,
    ) -> Turns:
        return _core.in_turn(masks, items, profile, scale, real, worth, weighing, goal)


def squared_norms(rows: Array) -> Array:
    """‖row‖² for each row of any NumPy array, summed in double precision without a copy."""
    native = rows.dtype.char in "fdFD" and rows.dtype.isnative
    if native and rows.flags.c_contiguous and rows.flags.aligned and rows.size:
        return _core.squared_norms(rows, 1)[:, 0]
    if rows.dtype.kind == "c" and rows.strides[1] == rows.itemsize:
        rows = rows.view(rows.real.dtype)
    parts = (rows.real, rows.imag) if rows.dtype.kind == "c" else (rows,)
    norms: Array = np.sum([np.einsum("ij,ij->i", p, p, dtype=np.float64) for p in parts], axis=0)
    return norms
