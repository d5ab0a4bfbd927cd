"""Free space between a sample and a detector."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from unsquare._arrays import Array, Shape, real_numeric, require_finite
from unsquare._options import require_positive


@dataclass(frozen=True)
class FreeSpace:
    """Angular-spectrum propagation, exp(2πi z (√(λ⁻² − f²) − 1/λ)), on a periodic grid.

    Args:
        distance: z, or one for each pattern. All lengths are in any one unit.
        wavelength: λ.
        pixel: The grid's spacing.
    """

    distance: Any
    _: KW_ONLY
    wavelength: float
    pixel: float

    def __post_init__(self) -> None:
        distance = real_numeric(self.distance, "distance").astype(float)
        require_finite(distance, "distance")
        if distance.ndim > 1:
            raise ValueError(f"expected one distance or a list, but got shape {distance.shape}")
        plain = tuple(distance.tolist()) if distance.ndim else float(distance)
        object.__setattr__(self, "distance", plain)
        for name in ("wavelength", "pixel"):
            object.__setattr__(self, name, require_positive(getattr(self, name), name))
        if not distance.size:
            raise ValueError("expected at least one distance")
        farthest = float(np.abs(distance).max())
        # A pixel in microns among metres looks like hard X-rays that have not begun to spread.
        still = self.pixel > 1e5 * self.wavelength and 0 < self.spread(farthest) < 3e-3
        if still or not 1e-3 < self.pixel / self.wavelength < 1e12:
            raise ValueError(
                f"expected pixel, wavelength and distance in one unit, but got {self.pixel:g}, "
                f"{self.wavelength:g} and {farthest:g}"
            )
        if not farthest < 1e15 * self.wavelength:
            raise ValueError(f"a distance of {farthest:g} has too many wavelengths to count")

    def spread(self, distance: Any) -> Any:
        """λz / pixel²: twice the points by which the finest detail moves sideways."""
        return distance / self.pixel * self.wavelength / self.pixel

    @property
    def fades(self) -> bool:
        """Whether the grid is so fine that it holds waves past the horizon."""
        return self.wavelength**2 > 2 * self.pixel**2

    def transfer(self, shape: Shape) -> Array:
        """For each distance, the factor on each frequency, with zero first."""
        sines = (np.fft.fftfreq(n, self.pixel / self.wavelength) ** 2 for n in shape)
        squares = sum(np.ix_(*sines), np.zeros(()))
        # cos θ − 1, in a form that does not cancel. Waves past the horizon fade either way.
        lag = -squares / (1 + np.sqrt(1 - squares + 0j))
        turns = np.reshape(self.distance, (-1, *(1 for _ in shape))) / self.wavelength
        return np.asarray(np.exp(2 * np.pi * (1j * turns * lag.real - np.abs(turns * lag.imag))))


def as_space(propagation: object) -> FreeSpace:
    if not isinstance(propagation, FreeSpace):
        raise TypeError(f"expected a FreeSpace as propagation, but got {propagation!r}")
    return propagation
