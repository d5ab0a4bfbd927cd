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
        if not 1e-3 < self.pixel / self.wavelength < 1e12:
            raise ValueError(
                f"expected pixel and wavelength in one unit, but got {self.pixel:g} and "
                f"{self.wavelength:g}"
            )

    def transfer(self, shape: Shape) -> Array:
        """For each distance, the factor on each frequency, with zero first."""
        sines = (np.fft.fftfreq(n, self.pixel / self.wavelength) ** 2 for n in shape)
        squares = sum(np.ix_(*sines), np.zeros(()))
        # cos θ − 1, in a form that does not cancel. Waves past the horizon fade either way.
        lag = -squares / (1 + np.sqrt(1 - squares + 0j))
        turns = np.reshape(self.distance, (-1, *(1 for _ in shape))) / self.wavelength
        return np.asarray(np.exp(2 * np.pi * (1j * turns * lag.real - np.abs(turns * lag.imag))))
