"""How each instrument is fitted: its optics, its unknowns, its starts and its own objections.

Importing a file registers its instrument. No solver imports one.
"""

from unsquare.instruments import diffraction, fourier_ptychography, near_field, own, ptychography

__all__ = ["diffraction", "fourier_ptychography", "near_field", "own", "ptychography"]
