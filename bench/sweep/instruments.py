"""The linear models: each as its user would hand it over, and again in NumPy to make the data."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.fft
import scipy.sparse
from numpy.random import Generator
from numpy.typing import DTypeLike
from scipy.sparse.linalg import LinearOperator

import unsquare as us

from ..signals import Shape, intensity
from .draws import chance, pick, radius

Map = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Instrument:
    A: LinearOperator | np.ndarray | scipy.sparse.sparray
    field: Map
    """Ax in double precision, with the patterns along its first axis."""
    illumination: np.ndarray
    """The light on each point of x, for each pattern or for all together."""
    is_real: bool = False

    def intensity(self, x: np.ndarray) -> np.ndarray:
        return intensity(self.field(x.astype(complex)))


def _in_some_precision(rng: Generator, values: np.ndarray) -> np.ndarray:
    single = np.complex64 if np.iscomplexobj(values) else np.float32
    return values.astype(single) if chance(rng, 0.7) else values


def diffraction(
    rng: Generator, masks: np.ndarray, *, oversampling: int = 1, centered: bool | None = None
) -> Instrument:
    """Far-field patterns. Their user says so if they are centred, and otherwise says nothing."""
    masks = _in_some_precision(rng, masks)
    axes = tuple(range(1, masks.ndim))
    pattern_shape = tuple(oversampling * n for n in masks.shape[1:])
    centered = chance(rng, 0.5) if centered is None else centered

    def field(x: np.ndarray) -> np.ndarray:
        z = scipy.fft.fftn(masks * x, pattern_shape, axes, norm="ortho")
        return scipy.fft.fftshift(z, axes) if centered else z

    said = {"centered": True} if centered else {}
    A = us.CodedDiffraction(masks, ndim=len(axes), pattern_shape=pattern_shape, **said)
    return Instrument(A, field, intensity(masks))


def matrix(
    rng: Generator, entries: np.ndarray, shape: Shape, *, sparse: bool = False
) -> Instrument:
    entries = _in_some_precision(rng, entries)
    if sparse:
        A = scipy.sparse.csr_array(entries)
    else:
        A = us.Dense(entries, signal_shape=shape) if chance(rng, 0.5) else entries
    light = intensity(entries).sum(axis=0).reshape(1, *shape)
    return Instrument(A, lambda x: entries @ x.ravel(), light, np.isrealobj(entries))


class UsersOperator(us.Operator):
    """A subclass with no more than the manual asks for."""

    def __init__(
        self, field: Map, adjoint: Map, shape: Shape, patterns: Shape, dtype: DTypeLike
    ) -> None:
        super().__init__(shape, patterns, dtype)
        self._to_field, self._from_field = field, adjoint

    def forward_rows(self, x: np.ndarray, threads: int) -> np.ndarray:
        return np.array([self._to_field(row.reshape(self.signal_shape)).ravel() for row in x])

    def backward_rows(self, z: np.ndarray, threads: int) -> np.ndarray:
        shape = self.measurement_shape
        return np.array([self._from_field(row.reshape(shape)).ravel() for row in z])


def _home_made(rng: Generator, field: Map, adjoint: Map, illumination: np.ndarray) -> Instrument:
    shape = illumination.shape[1:]
    sample = field(np.zeros(shape, np.complex64))
    if chance(rng, 0.5):
        A = UsersOperator(field, adjoint, shape, sample.shape, sample.dtype)
    else:
        A = LinearOperator(
            (sample.size, math.prod(shape)),
            matvec=lambda x: field(x.reshape(shape)).ravel(),
            rmatvec=lambda z: adjoint(z.reshape(sample.shape)).ravel(),
            dtype=sample.dtype,
        )
    return Instrument(A, field, illumination)


def _fft(values: np.ndarray) -> np.ndarray:
    return scipy.fft.fft2(values, norm="ortho")


def _ifft(values: np.ndarray) -> np.ndarray:
    return scipy.fft.ifft2(values, norm="ortho")


def near_field(rng: Generator, masks: np.ndarray, spreads: np.ndarray) -> Instrument:
    """Angular-spectrum propagation behind one mask or many, over one distance or many.

    A spread is λz/pixel²: the pixels over which light from one point has fanned out.
    """
    wavelength = pick(rng, (0.1, 0.25, 0.5))  # In pixels.
    rows, columns = (scipy.fft.fftfreq(n) for n in masks.shape[1:])
    axial = np.sqrt(wavelength**-2 - rows[:, None] ** 2 - columns**2) - 1 / wavelength
    distances = spreads[:, None, None] / wavelength
    transfer = _in_some_precision(rng, np.exp(2j * np.pi * distances * axial))
    masks = masks.astype(transfer.dtype)
    return _home_made(
        rng,
        lambda x: _ifft(transfer * _fft(masks * x)),
        lambda z: (masks.conj() * _ifft(transfer.conj() * _fft(z))).sum(axis=0),
        intensity(masks),
    )


def raster(rng: Generator, shape: Shape, side: int, step: float) -> np.ndarray:
    """The corners of windows that cover the image, each up to a point off the grid."""
    spans = np.subtract(shape, side)
    lines = [np.linspace(0, span, math.ceil(span / step) + 1).round() for span in spans]
    grid = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, 2).astype(int)
    return np.clip(grid + rng.integers(-1, 2, grid.shape), 0, spans)


def placed(window: np.ndarray, corners: np.ndarray, shape: Shape) -> np.ndarray:
    """The window at each corner, as a mask of the whole image. It wraps at the edges."""
    padded = np.pad(window, [(0, n - side) for n, side in zip(shape, window.shape, strict=True)])
    return np.array([np.roll(padded, corner, axis=(0, 1)) for corner in corners])


def _cutter(window: np.ndarray, corners: np.ndarray, shape: Shape) -> tuple[Map, Map]:
    """The map from an image to its weighted windows, and the adjoint."""
    places = corners.T[:, :, None, None] + np.indices(window.shape)[:, None]
    sources = np.ravel_multi_index(tuple(places), shape, mode="wrap")
    weights = np.broadcast_to(window, sources.shape).ravel()
    cut = scipy.sparse.csr_array(
        (weights, (np.arange(sources.size), sources.ravel())), (sources.size, math.prod(shape))
    )
    paste = cut.conj().T
    return (
        lambda image: (cut @ image.ravel()).reshape(sources.shape),
        lambda windows: (paste @ windows.ravel()).reshape(shape),
    )


def scan(rng: Generator, probe: np.ndarray, corners: np.ndarray, shape: Shape) -> Instrument:
    """Far-field ptychography with a known probe."""
    cut, paste = _cutter(_in_some_precision(rng, probe), corners, shape)
    illumination = placed(intensity(probe), corners, shape)
    return _home_made(rng, lambda x: _fft(cut(x)), lambda z: paste(_ifft(z)), illumination)


def led_array(rng: Generator, shape: Shape, reach: float) -> tuple[Instrument, bool]:
    """Fourier ptychography with lamps out to that frequency, and whether it sees all of x."""
    side = pick(rng, (12, 16))
    distance, cutoff = radius((side, side)), rng.uniform(0.35, 0.48)
    pupil = (distance < cutoff) * np.exp(1j * rng.uniform(-2, 2) * (distance / cutoff) ** 2)
    step = round(rng.uniform(0.65, 0.9) * cutoff * side)
    counts = [round(reach * n / step) for n in shape]
    lines = [step * np.arange(-count, count + 1) for count in counts]
    corners = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2) - side // 2
    cut, paste = _cutter(_in_some_precision(rng, pupil), corners, shape)
    instrument = _home_made(
        rng,
        lambda x: _ifft(cut(_fft(x))),
        lambda z: _ifft(paste(_fft(z))),
        np.ones((1, *shape)),
    )
    return instrument, bool(placed(pupil, corners, shape).any(axis=0).all())
