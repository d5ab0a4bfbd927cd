"""Photographs as signals."""

import warnings
from pathlib import Path

import numpy as np

from unsquare._arrays import Array
from unsquare._extras import require
from unsquare.files.opening import READERS
from unsquare.files.stored import blaming, require_room

_MEMORY_FOR_EACH_PIXEL = 48
SAMPLE_SHAPE = 400, 600
"""The sample photo's own. An enlarged photo is smoother, and so easier for a learned prior."""


def is_photo(path: Path) -> bool:
    """Whether the file is one picture, and not an array or a stack of pages."""
    suffix = path.suffix.lower()
    if not path.is_file():
        return False
    if suffix == ".png":
        open_image = require("PIL.PngImagePlugin", "demo").PngImageFile
        with blaming(path, "cannot be read: "), open_image(path) as picture:
            return not picture.is_animated
    if suffix not in (".tif", ".tiff"):
        return suffix == ".bmp" or suffix not in READERS
    with blaming(path, "cannot be read: "), require("tifffile", "files").TiffFile(path) as file:
        page = file.pages.first
        return len(file.pages) == 1 and page.dtype.kind in "bu" and page.axes in ("YX", "YXS")


def read_photo(path: Path) -> Array:
    """The upright photo as ``(1 or 3, height, width)``, with its brightest value at one."""
    pillow, operations = require("PIL.Image", "demo"), require("PIL.ImageOps", "demo")
    with (
        blaming(path, "cannot be read as a photo: "),
        warnings.catch_warnings(action="ignore", category=pillow.DecompressionBombWarning),
        pillow.open(path) as stored,
    ):
        require_room(stored.size[::-1], _MEMORY_FOR_EACH_PIXEL, "a photo")
        # A camera's JPEG may carry previews, which Pillow counts as frames.
        if getattr(stored, "is_animated", False) and stored.format != "MPO":
            raise ValueError(f"it has {stored.n_frames} frames, not one")
        image = operations.exif_transpose(stored)
    grey = pillow.getmodebase(image.mode) == "L"
    planes = _planes(image.convert("F") if grey else image.convert("RGBA").convert("RGB"))
    if not 0 < planes.max() < np.inf:
        raise ValueError(f"{path} is black or not finite, so it has no diffraction pattern")
    planes /= planes.max()
    return planes


def sample_photo(height: int = 820, width: int = 1280) -> Array:
    """scikit-image's cup of coffee (Rachel Michetti, CC0), resampled to that size."""
    image = require("PIL.Image", "demo").fromarray(require("skimage.data", "demo").coffee())
    return _planes(require("PIL.ImageOps", "demo").fit(image, (width, height))) / 255


def _planes(image: object) -> Array:
    return np.ascontiguousarray(np.moveaxis(np.atleast_3d(np.array(image, np.float32)), -1, 0))
