"""Where a CXI file keeps a scan's instrument, and what its vectors and bits mean.

The beam runs along z and y is up. Everything is in SI units unless a dataset says otherwise.
"""

from dataclasses import replace

import numpy as np

from unsquare._arrays import Array
from unsquare.files.stored import FileError, Stored, sized
from unsquare.files.units import METRES, scale_of

_DETECTOR, _SOURCE = "instrument_1/detector_1", "instrument_1/source_1"
# Within an entry. The standard has no place for a probe, and programs have chosen these.
_PLACES = {
    "data": ["data_1/data", f"{_DETECTOR}/data"],
    "translation": [
        "data_1/translation",
        "sample_1/geometry_1/translation",
        "sample_1/geometry/translation",
        f"{_DETECTOR}/translation",
    ],
    "probe": [f"{_SOURCE}/probe", f"{_DETECTOR}/probe", f"{_SOURCE}/illumination"],
    "dark": [f"{_DETECTOR}/data_dark"],
    "bad_pixels": [f"{_DETECTOR}/mask"],
    "wavelength": [f"{_SOURCE}/wavelength", "sample_1/beam_1/incident_wavelength"],
    "energy": [
        f"{_SOURCE}/energy",
        "instrument_1/monochromator_1/energy",
        "sample_1/beam_1/incident_energy",
    ],
    **{
        name: [f"{_DETECTOR}/{name}"]
        for name in ("distance", "corner_position", "basis_vectors", "x_pixel_size", "y_pixel_size")
    },
}
# "Above the background" and "inside the support" are no faults.
_HARMLESS_BITS = 0x1000 | 0x10000
# The directions in which the numbers of the rows and the columns grow, unless the file says.
_USUAL_BASIS = np.array([[0.0, -1, 0], [-1, 0, 0]])


def places(role: str, entry: str = "entry_1") -> tuple[str, ...]:
    """The names that such a dataset may have in that entry, the likeliest first."""
    return tuple(f"{entry}/{place}" for place in _PLACES.get(role, ()))


def beside(frames: Stored, role: str) -> Stored | None:
    """The array of that name beside the frames, or else the one where their CXI entry has it."""
    usual = map(frames.sibling, places(role, frames.name.partition("/")[0]))
    if (named := frames.sibling(role)) or not (found := next(filter(None, usual), None)):
        return named
    if role != "bad_pixels" or found.dtype.kind not in "iu":
        return found
    return replace(found, fetch=lambda index: found.read(index).astype(int) & ~_HARMLESS_BITS)


def basis_vectors(frames: Stored) -> Array | None:
    """2 × 3: the step from a pixel to the next row's, and to the next column's."""
    if (stored := beside(frames, "basis_vectors")) is None:
        return None
    # Some programs transpose it, and some repeat it for each frame.
    if stored.shape[-2:] not in ((2, 3), (3, 2)):
        raise FileError(f"{stored.label}: is {sized(stored.shape)}, not two vectors of x, y and z")
    basis = stored.read().astype(float).reshape(-1, *stored.shape[-2:])[0]
    basis = basis if len(basis) == 2 else basis.T
    if not np.isfinite(basis).all() or not np.cross(*basis).any():
        raise FileError(f"{stored.label}: does not hold two different directions")
    return np.asarray(basis * (scale_of(stored, METRES) or 1))


def probe_offsets(translation: Stored) -> Array:
    """Where the beam meets the sample, along the rows and columns. It is the sample that moves."""
    moves, basis = translation.read().astype(float), basis_vectors(translation)
    if moves.ndim == 2 and moves.shape[1] > 3:
        moves = moves.T
    if moves.ndim < 2 or moves.shape[-1] not in (2, 3):
        raise FileError(
            f"{translation.label}: is {sized(translation.shape)}, not x, y and z for each frame"
        )
    basis = _USUAL_BASIS if basis is None else basis / np.linalg.norm(basis, axis=1, keepdims=True)
    return np.asarray(-moves @ basis.T[: moves.shape[-1]])


def as_entry(
    frames: Array, offsets: Array, probe: Array, wavelength: float, distance: float, pitch: float
) -> dict[str, Array]:
    """The datasets of a far-field scan, whose detector has square pixels of ``pitch``."""
    corner = -pitch * (np.floor_divide(frames.shape[1:], 2) + 0.5) @ _USUAL_BASIS
    parts = {
        "data": frames,
        "translation": -offsets @ _USUAL_BASIS,
        "probe": probe,
        "wavelength": wavelength,
        "distance": distance,
        "corner_position": np.add(corner, [0, 0, distance]),
        "basis_vectors": pitch * _USUAL_BASIS,
        "x_pixel_size": pitch,
        "y_pixel_size": pitch,
    }
    entry = {places(role)[0]: np.asarray(value) for role, value in parts.items()}
    return {"cxi_version": np.array(160)} | entry
