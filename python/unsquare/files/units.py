"""Lengths and energies as people write them: 3.65mm, 55 µm, 3.65e-3, 12.4keV."""

import math
import re
from collections.abc import Mapping

from unsquare._options import as_number
from unsquare.files.stored import FileError, Stored

METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9, "A": 1e-10, "pm": 1e-12}
ELECTRONVOLTS = {"eV": 1.0, "keV": 1e3, "J": 1 / 1.602176634e-19}
PLANCK_TIMES_LIGHT = 1.2398419843320026e-6
"""A photon's wavelength in metres, times its energy in electronvolts."""

_SPELLINGS = {
    "[µμ]m|microns?|micromet(er|re)s?": "um",
    "met(er|re)s?": "m",
    "millimet(er|re)s?": "mm",
    "nanomet(er|re)s?": "nm",
    "å|[aå]ngstr[oö]ms?": "A",
    "joules?": "J",
    "px|pix|pixels?": "px",
}


def unit_named(word: str) -> str | None:
    """A key of either table, or "px", if the word is some spelling of one."""
    spellings = {name.lower(): name for name in METRES | ELECTRONVOLTS} | _SPELLINGS
    word = word.strip().lower()
    return next((name for text, name in spellings.items() if re.fullmatch(text, word)), None)


def as_length(value: float | str, name: str) -> float:
    """In metres, which a bare number is in. The caller checks its range."""
    return _quantity(value, name, METRES, "a length such as 3.65mm, 55um or 3.65e-3")


def as_energy(value: float | str, name: str) -> float:
    """In electronvolts, which a bare number is in."""
    return _quantity(value, name, ELECTRONVOLTS, "an energy such as 12.4keV or 780eV")


def scale_of(stored: Stored, units: Mapping[str, float]) -> float | None:
    """What turns an array's values into the base of those units, if it names its own."""
    if not stored.unit:
        return None
    if (unit := unit_named(stored.unit) or "") not in units:
        raise FileError(f"{stored.label}: is in {stored.unit!r}, not in one of {', '.join(units)}")
    return units[unit]


def _quantity(value: float | str, name: str, units: Mapping[str, float], example: str) -> float:
    if not isinstance(value, str):
        number = as_number(value, name)
    elif parts := re.fullmatch(
        r"\s*([+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|inf))\s*(\S*)\s*", value
    ):
        factor = units.get(unit_named(parts[2]) or "", math.nan) if parts[2] else 1
        number = float(parts[1]) * factor
    else:
        number = math.nan
    if math.isnan(number):
        raise ValueError(f"expected {example} as {name}, but got {value!r}")
    return number
