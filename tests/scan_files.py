"""Small scans made with NumPy alone, and CXI files laid out from the standard."""

import numpy as np
from scipy.ndimage import gaussian_filter

from problems import save_hdf5

FRAME, SIDE = 32, 60
WAVELENGTH, DISTANCE, PITCH = 1.5e-10, 1.6, 75e-6
PIXEL = 1e-7  # λz / (N · pitch)
DETECTOR, SOURCE = "entry_1/instrument_1/detector_1", "entry_1/instrument_1/source_1"

_ROWS, _COLUMNS = np.indices((FRAME, FRAME)) - FRAME // 2
_SQUARES = _ROWS**2 + 0.8 * _COLUMNS**2
PROBE = (100 * np.exp(-((_SQUARES / 70) ** 2) + 0.05j * _SQUARES)).astype(np.complex64)


def scan(seed=0, propagate=None):
    """x, 64 whole positions from zero to the edge, and centred frames of counts."""
    rng = np.random.default_rng(seed)
    smooth = gaussian_filter(rng.standard_normal((2, SIDE, SIDE)), (0, 1.5, 1.5))
    x = np.exp(0.5 * smooth[0] + 2j * smooth[1])
    grid = 4 * np.indices((8, 8)).reshape(2, -1).T
    positions = np.clip(grid + rng.integers(-1, 2, grid.shape), 0, SIDE - FRAME)
    waves = np.array([PROBE * x[r : r + FRAME, c : c + FRAME] for r, c in positions])
    fields = np.fft.fftshift(np.fft.fft2(waves, norm="ortho"), (1, 2))
    fields = fields if propagate is None else propagate(waves)
    return x, positions, rng.poisson(np.abs(fields) ** 2).astype(np.int32)


def mismatch(found, truth):
    """Over the middle, up to a factor, a ramp of phase and a shift of a pixel or two."""

    def apart(a, b):
        ratio = a * b.conj()
        slopes = np.angle([np.vdot(ratio[:-1], ratio[1:]), np.vdot(ratio[:, :-1], ratio[:, 1:])])
        a = a * np.exp(-1j * np.tensordot(slopes, np.indices(a.shape), 1))
        return np.linalg.norm(a * np.vdot(a, b) / np.vdot(a, a) - b) / np.linalg.norm(b)

    shifts = np.indices((5, 5)).reshape(2, -1).T - 2
    middle = np.s_[18:-18, 18:-18]
    return min(apart(np.roll(found, s, (0, 1))[middle], truth[middle]) for s in shifts)


def save_cxi(path, positions, y, pixel=PIXEL, **changes):
    """Rows run down and columns towards −x, and the sample moves against the beam's place on it."""
    rows, columns = positions.T * pixel
    datasets = {
        "entry_1/data_1/data": y,
        "entry_1/sample_1/geometry_1/translation": np.c_[columns + 1e-3, rows - 2e-3, 0 * rows],
        f"{DETECTOR}/distance": DISTANCE,
        f"{DETECTOR}/x_pixel_size": PITCH,
        f"{DETECTOR}/y_pixel_size": PITCH,
        f"{SOURCE}/wavelength": WAVELENGTH,
    }
    save_hdf5(path, **{k: v for k, v in (datasets | changes).items() if v is not None})
