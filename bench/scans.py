"""Scans to measure on: three measured ones if their files are at hand, and simulated ones."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import unsquare as us
from unsquare.data.intensities import Intensities
from unsquare.instruments.ptychography import Scan
from unsquare.solvers.budget import ItemBudget

from .signals import photo

MEASURED = Path(__file__).resolve().parents[1] / "../shared/data/scans"


class FarField(NamedTuple):
    """Frames have the zero frequency first, and positions are the windows' corners in pixels."""

    probe: np.ndarray
    positions: np.ndarray
    y: np.ndarray
    valid: np.ndarray

    def operator(self) -> us.Ptychography:
        return us.Ptychography(self.probe, self.positions, centered=False)

    def with_three_modes(self) -> "FarField":
        """The probe, and the probe times a ramp along each axis at 15% of its norm."""
        ramp = np.linspace(-1, 1, len(self.probe))
        weak = [self.probe * ramp[:, np.newaxis], self.probe * ramp]
        weak = [mode * 0.15 * np.linalg.norm(self.probe) / np.linalg.norm(mode) for mode in weak]
        return self._replace(probe=np.array([self.probe, *weak], np.complex64))

    def residual(self, predicted: np.ndarray) -> float:
        """‖|Ax| − √y‖ / ‖√y‖ over the valid pixels, from the frames that a fit predicts."""
        misfit = np.square(np.sqrt(predicted) - np.sqrt(self.y, dtype=np.float32))
        top, bottom = (part.sum(axis=0, dtype=float)[self.valid].sum() for part in (misfit, self.y))
        return float(np.sqrt(top / bottom))


def as_scan(A: us.Ptychography, y: np.ndarray, valid: np.ndarray | None, threads: int) -> Scan:
    """The joint fit's own view of some frames, for what no public call does."""
    frames, budget = Intensities(A, y, valid).frames(0, A), ItemBudget.of(1, np.inf)
    return Scan.of(A, frames, None, budget, np.random.default_rng(0), threads)


def measured(name: str) -> dict[str, np.ndarray] | None:
    path = MEASURED / f"{name}.npz"
    if not path.exists():
        return None
    with np.load(path) as file:
        return dict(file)


def star() -> FarField | None:
    if found := measured("farfield-star"):
        return FarField(*(found[name] for name in ("probe", "positions", "intensities", "valid")))
    return None


def simulated(rows: int, columns: int, side: int = 64) -> FarField:
    """A rough grid under a defocused probe, with 16-bit counts of 50 photons a pixel.

    The object is one photo, mirrored as often as needed, so a larger scan is no smoother.
    """
    rng, f = np.random.default_rng(0), np.fft.fftfreq(side)
    squares = f[:, np.newaxis] ** 2 + f**2
    spectrum = (squares < 0.2**2) * np.exp(1.25j * np.pi * side * squares)
    probe = np.fft.fftshift(np.fft.ifft2(spectrum)).astype(np.complex64)
    grid = np.mgrid[:rows, :columns].reshape(2, -1).T
    positions = (grid + rng.uniform(-1 / 3, 1 / 3, grid.shape)) * side / 7
    positions -= positions.min(axis=0)
    A = us.Ptychography(probe, positions, centered=False)
    tile = (0.5 + 0.5 * photo((256, 256))) * np.exp(1.5j * photo((256, 256), "astronaut"))
    height, width = A.signal_shape
    y = us.measure(A, np.pad(tile, [(0, height), (0, width)], "symmetric")[:height, :width])
    counts = rng.poisson(y.reshape(-1, side, side) * (50 / y.mean())).astype(np.uint16)
    return FarField(probe, positions, counts, np.ones((side, side), bool))
