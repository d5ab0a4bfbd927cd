"""One function for each experiment of the two papers. Each draws on a `Studio`."""

from collections.abc import Callable

from unsquare.experiments.figures import maillard, mondelli, spectra
from unsquare.experiments.figures.studio import Studio

FIGURES: dict[str, Callable[[Studio], None]] = {
    "photo": mondelli.photo,
    "overlap": mondelli.overlap,
    "masks": mondelli.masks,
    "gvamp": maillard.gvamp,
    "spectra": spectra.spectra,
    "spectral-error": maillard.spectral_error,
    "image": maillard.image,
    "descent": maillard.descent,
}

__all__ = ["FIGURES", "Studio"]
