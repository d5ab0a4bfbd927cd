"""The options that describe a scan or a bench, and the readings of a scan's axes."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from unsquare._options import as_flag, as_integer, require_choice, require_positive
from unsquare.files.units import METRES, as_energy, as_length, unit_named
from unsquare.instruments.axes import Axes
from unsquare.stacks.layout import flag

FLIPS = {"rows": (-1, 1), "columns": (1, -1), "both": (-1, -1)}
FOR_SCANS = ["focus", "position_unit", "swap_axes", "flip"]
FOR_BENCHES = ["binning", "margin"]


@dataclass(frozen=True)
class Optics:
    """Each takes the place of what the file says. A length is in metres, or text such as "55um"."""

    wavelength: float | str | None = None
    energy: float | str | None = None
    """A photon's, in electronvolts or as text such as "12.4keV"."""
    distance: float | str | Sequence[float | str] | None = None
    """From the sample to the detector. A bench may have one for each pattern."""
    detector_pixel: float | str | None = None
    pixel: float | str | None = None
    """That of x, which otherwise follows from the others."""
    focus: float | str | None = None
    """For the near field, how far before the sample it lies; infinite for a parallel beam."""
    position_unit: str | None = None
    """A unit of length, or "px"."""
    swap_axes: bool = False
    flip: Literal["rows", "columns", "both"] | None = None
    """The positions' axes to reverse, after any swap."""
    binning: int | None = None
    """The points of x down and across one pixel of a bench's camera."""
    margin: int | None = None
    """The points by which a bench's grid is larger on each side, so that no light wraps round."""
    share_probe: bool = False
    """Hold the probe, or the bench, of the first item that converges for the rest."""

    def __post_init__(self) -> None:
        """Lengths and energies become numbers, and the unit gets its usual spelling."""
        plain = vars(self)
        for name in ("wavelength", "energy", "detector_pixel", "pixel", "focus"):
            if plain[name] is not None:
                value = (as_energy if name == "energy" else as_length)(plain[name], flag(name))
                plain[name] = value if name == "focus" else require_positive(value, flag(name))
        if self.distance is not None:
            plain["distance"] = _distances(self.distance)
        for name in FOR_BENCHES:
            if plain[name] is not None and not (
                name == "margin" and plain[name] is not False and plain[name] == 0
            ):
                plain[name] = as_integer(plain[name], flag(name))
        if self.focus == 0:
            raise ValueError("--focus cannot be zero; leave it out for the far field")
        if self.wavelength is not None and self.energy is not None:
            raise ValueError("expected --wavelength or --energy, not both")
        if self.position_unit is not None:
            plain["position_unit"] = unit_named(str(self.position_unit)) or self.position_unit
            require_choice(self.position_unit, ["px", *METRES], "--position-unit")
        if self.flip is not None:
            require_choice(self.flip, FLIPS, "--flip")
        for name in ("swap_axes", "share_probe"):
            plain[name] = as_flag(plain[name], name)

    @property
    def axes(self) -> Axes:
        return Axes((1, 0) if self.swap_axes else (0, 1), FLIPS.get(self.flip or "", (1, 1)))

    def remedy(self, message: str) -> str | None:
        """The options for each reading that a verdict names, which is on top of this one."""
        own, choices = self.axes, {}
        for axes in Axes.every():
            if axes != Axes() and (place := message.find(axes.words("positions"))) >= 0:
                signs = tuple(own.signs[i] * s for i, s in zip(axes.order, axes.signs, strict=True))
                words = ["--swap-axes"] * (own.order != axes.order)
                words += [f"--flip {name}" for name, flip in FLIPS.items() if flip == signs]
                choices[place] = " ".join(words) or "neither --swap-axes nor --flip"
        if not choices:
            return None
        given = "" if own == Axes() else ", in place of the reading that was given"
        return f"Run again with {', or with '.join(choices[i] for i in sorted(choices))}{given}."


def _distances(given: Any) -> float | list[float]:
    """Text may hold several. With no point in it, a comma between digits could be a decimal one."""
    parts = list(given) if isinstance(given, list | tuple) else np.ravel(given).tolist()
    if parts and all(isinstance(part, str) for part in parts):
        text = " ".join(parts).strip(" ,;")
        comma = "," if re.search(r"\.|\d[eE]", text) else r"(?<!\d),|,(?!\d)"
        # A unit after a space belongs to the number before it.
        parts = re.split(rf"\s*(?:;|{comma})\s*|\s+(?=[-+.\d])", text)
        # "2 3 5mm" surely does not mean two metres.
        if len({part[-1:].isalpha() for part in parts if part.strip("+-0.")}) > 1:
            raise ValueError(f"expected a unit on each length of --distance, but got {text!r}")
    lengths = [as_length(part, "--distance") for part in parts]
    if not lengths or not all(map(math.isfinite, lengths)):
        raise ValueError(f"expected one or more finite lengths as --distance, but got {given!r}")
    return lengths[0] if len(lengths) == 1 else lengths
