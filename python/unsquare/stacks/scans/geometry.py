"""From a beamline's lengths to the size of x's pixels, and to the near field's propagation."""

import math
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array, Shape
from unsquare._options import require_positive
from unsquare.files.cxi import basis_vectors, beside
from unsquare.files.stored import FileError, Stored
from unsquare.files.units import ELECTRONVOLTS, METRES, PLANCK_TIMES_LIGHT, scale_of
from unsquare.operators import FreeSpace
from unsquare.stacks.layout import flag
from unsquare.stacks.optics import Optics


@dataclass(frozen=True)
class Geometry:
    pixel: Array | None = None
    """The height and width of a pixel of x in metres, if they are known."""
    propagation: FreeSpace | None = None
    missing: str = ""
    """The options that would give the pixel."""

    @property
    def datasets(self) -> dict[str, Array]:
        """For a result's file: with a near field, the arguments of its `FreeSpace`."""
        known = {} if self.propagation is None else vars(self.propagation)
        known = known | ({} if self.pixel is None else {"pixel": self.pixel})
        return {name: np.asarray(value) for name, value in known.items()}

    def agrees_with(self, other: "Geometry") -> bool:
        """To a tenth of a pixel in a thousand."""
        ours, theirs = self.datasets, other.datasets
        return ours.keys() == theirs.keys() and all(
            np.allclose(ours[name], theirs[name], rtol=1e-4, atol=0) for name in ours
        )


def find_geometry(frames: Stored, shape: Shape, options: Optics) -> Geometry:
    """``shape`` is that of a frame."""
    wavelength, distance = wavelength_of(frames, options), _distance(frames, options)
    pitch = _pitch(frames, options)
    lengths = {"wavelength": wavelength, "distance": distance, "detector_pixel": pitch}
    pixel = _pair(options.pixel)
    # A pixel that the file gives is for the file's own geometry.
    if pixel is None and (pitch is None or not any(getattr(options, name) for name in lengths)):
        pixel = _pair(stored_length(frames, "pixel", pair=True))
    missing = [flag(name) for name, value in lengths.items() if value is None]
    if options.focus is not None:
        focus, source = float(options.focus), pitch if pixel is None else pixel
        if wavelength is None or distance is None or source is None:
            raise FileError(f"{frames.label}: --focus also needs {' and '.join(missing)}")
        # Fresnel's scaling: a cone beam acts as a parallel one on a smaller detector, nearer by.
        if not (magnification := 1 + distance / focus) > 0:
            raise ValueError(
                "--focus is how far before the sample it lies; one between the sample and the "
                "detector turns the frames over, which is not supported"
            )
        pixel = source / magnification if pixel is None else pixel
        return _near(frames, distance / magnification, wavelength, pixel)
    if wavelength is None or distance is None:
        return Geometry(pixel, missing=" and ".join(missing))
    spread = wavelength * distance / np.array(shape)
    if pitch is not None:
        return Geometry(spread / pitch if pixel is None else pixel)
    # No far field has a detector whose pixels are smaller than those of x.
    if pixel is not None and np.all(spread / pixel < pixel):
        return _near(frames, distance, wavelength, pixel)
    return Geometry(pixel, missing=" and ".join(missing))


def _near(frames: Stored, distance: float, wavelength: float, pixel: Array) -> Geometry:
    if not math.isclose(*pixel, rel_tol=1e-4):
        raise FileError(f"{frames.label}: has oblong pixels, but the near field needs square ones")
    return Geometry(pixel, FreeSpace(distance, wavelength=wavelength, pixel=float(pixel[0])))


def wavelength_of(frames: Stored, options: Optics) -> float | None:
    if options.energy is not None:
        return PLANCK_TIMES_LIGHT / float(options.energy)
    if (given := options.wavelength or stored_length(frames, "wavelength")) is not None:
        return float(given)
    stored = beside(frames, "energy")
    if stored is None or (energy := _value(stored)) is None:
        return None
    # The standard says joules, but some beamlines write eV or keV.
    if (scale := scale_of(stored, ELECTRONVOLTS)) is None and 1e-9 < energy < 200:
        raise FileError(f"{stored.label}: {energy:g} may be in eV or in keV; give --energy")
    return float(
        PLANCK_TIMES_LIGHT / (energy * (scale or (ELECTRONVOLTS["J"] if energy < 1 else 1)))
    )


def _distance(frames: Stored, options: Optics) -> float | None:
    if options.distance is not None:
        if not isinstance(options.distance, float):
            raise ValueError("a scan has one --distance")
        return require_positive(options.distance, "--distance")
    if (given := stored_length(frames, "distance")) is not None:
        return float(given)
    corner = beside(frames, "corner_position")
    if corner is None or not (along := float(corner.read().flat[-1].real)) > 0:
        return None
    return along * (scale_of(corner, METRES) or 1)


def _pitch(frames: Stored, options: Optics) -> Array | None:
    if (given := options.detector_pixel or stored_length(frames, "detector_pixel")) is not None:
        return _pair(given)
    sizes = [stored_length(frames, f"{axis}_pixel_size") for axis in "yx"]
    if (basis := basis_vectors(frames)) is not None:
        lengths = np.linalg.norm(basis, axis=1)
        # Some programs store only the directions.
        if not np.allclose(lengths, 1):
            return np.asarray(lengths)
    return None if None in sizes else np.array(sizes)


def _pair(length: object) -> Array | None:
    return None if length is None else np.broadcast_to(np.asarray(length, float), 2)


def stored_length(frames: Stored, role: str, *, pair: bool = False) -> Array | None:
    """A length in metres. With ``pair`` it may be one for each axis."""
    stored = beside(frames, role)
    if stored is None or (value := _value(stored, pair=pair)) is None:
        return None
    return value * (scale_of(stored, METRES) or 1)


def _value(stored: Stored, *, pair: bool = False) -> Array | None:
    """The mean, if each frame has its own. Programs write zero or NaN for what they do not know."""
    values = np.abs(stored.read()).astype(float).ravel()
    value = values if pair and len(values) == 2 else values.mean()
    return value if np.all((value > 0) & np.isfinite(value)) else None
