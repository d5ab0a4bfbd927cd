"""Grey PNG images, with their levels as stored."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from unsquare._arrays import Array
from unsquare._extras import require
from unsquare.files.stored import Contents, Index, Stored, require_room


def open_png(path: Path, resources: ExitStack) -> Contents:
    # Image.open would warn of a large picture, whether or not it fits.
    open_image = require("PIL.PngImagePlugin", "files").PngImageFile
    with open_image(path) as header:
        shape, deep = header.size[::-1], header.mode.startswith("I")
        if not deep and ";16" in header.tile[0][3]:
            raise ValueError("it has 16 bits and colour or transparency; save it as plain grey")
        grey, dtype = deep or header.mode == "L", np.dtype(np.uint16 if deep else np.uint8)
        require_room(shape, 3 * (dtype.itemsize if grey else 4), "a picture")
        header.verify()

    def fetch(index: Index) -> Array:
        with open_image(path) as image:
            if grey:
                return np.asarray(image)[index]
            colours = np.asarray(image.convert("RGBA"))[..., :3]
        if np.ptp(colours, axis=-1).any():
            raise ValueError("it is in colour, not grey")
        return colours[..., 0][index]

    return {"": lambda: Stored(shape, dtype, fetch)}
