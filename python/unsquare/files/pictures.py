"""PNG and BMP through Pillow, and the detectors' CBF and EDF through FabIO."""

import copy
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from unsquare._arrays import Array, DType, Shape
from unsquare._extras import require
from unsquare.data.gaps import gap_value
from unsquare.files.stored import (
    Colors,
    Contents,
    Index,
    Stored,
    in_memory,
    refusing_damage,
    require_length,
    require_room,
)


def open_picture(path: Path, resources: ExitStack) -> Contents:
    """Levels as they are stored, and every frame of an animation."""
    kind = path.suffix[1:].capitalize()
    # Image.open would warn of a large picture, whether or not it fits.
    open_image = getattr(require(f"PIL.{kind}ImagePlugin", "files"), f"{kind}ImageFile")
    with open_image(path) as header:
        shape, deep, packing = header.size[::-1], header.mode.startswith("I"), header.tile[0][3]
        if not deep and ";16B" in packing:
            raise ValueError("it has 16 bits and colour or transparency; save it as plain grey")
        grey, dtype = deep or header.mode in "1L", np.dtype(np.uint16 if deep else np.uint8)
        require_room(shape, 3 * (dtype.itemsize if grey else 4), "a picture")
        # The picture for viewers that cannot animate may be no frame.
        frames = range(header.info.get("default_image", 0), getattr(header, "n_frames", 1))
        header.verify()
    image = resources.enter_context(open_image(path))
    stretch = {"L;2": 85, "L;4": 17}.get(packing, 1)  # Pillow takes these up to 255.

    def colours(number: int) -> Array:
        image.seek(frames[number])
        return np.asarray(image.convert("RGBA"))[..., :3]

    def frame(number: int) -> Array:
        if not grey:
            return only_grey(colours(number))
        image.seek(frames[number])
        return np.asarray(np.asarray(image) // dtype.type(stretch))

    def opener() -> Stored:
        # A palette only colours the display, and a run in colour may begin with a black frame.
        tried = {0, len(frames) // 2, len(frames) - 1} if image.mode in ("RGB", "RGBA") else ()
        if all(is_grey(colours(number)) for number in tried):
            return _frames(len(frames), frame, shape, dtype)
        stored = _frames(len(frames), colours, (*shape, 3), dtype)
        return replace(stored, colors=Colors(len(stored.shape) - 1, 3))

    return {"": opener}


def is_grey(colours: Array) -> bool:
    """A plane at a time, since NumPy is slow along so short an axis."""
    first, *others = np.moveaxis(colours, -1, 0)[:3]
    return all(np.array_equal(first, plane) for plane in others)


def only_grey(colours: Array) -> Array:
    if not is_grey(colours):
        raise ValueError("it is in colour, not grey")
    return colours[..., 0]


def open_cbf(path: Path, resources: ExitStack) -> Contents:
    _require_one_whole_image(path.read_bytes())
    with refusing_damage("fabio.cbfimage"), require("fabio.cbfimage", "files").CbfImage() as image:
        try:
            values = image.read(path).data
            fits = values.size == int(image.header.get("X-Binary-Number-of-Elements", values.size))
        except AssertionError:  # FabIO found too few.
            fits = False
    if not fits:
        raise ValueError("it is damaged: its dimensions do not fit its number of values")
    return {"": lambda: in_memory(values)}


def _require_one_whole_image(cbf: bytes) -> None:
    """FabIO waits for ever for values that do not begin, and takes what follows for lost ones."""
    _, *sections = re.split(rb"--CIF-BINARY-FORMAT-SECTION--(?!--)", cbf)
    if len(sections) > 1:
        raise ValueError(f"it holds {len(sections)} images; save each to a file of its own")
    header, begun, rest = b"".join(sections).partition(b"\x0c\x1a\x04\xd5")
    if not begun or not (size := re.search(rb"X-Binary-Size:\s*(\d+)", header)):
        raise ValueError("it is truncated, or holds no CBF image")
    require_length(len(rest.partition(b"--CIF-BINARY-FORMAT-SECTION")[0]), int(size[1]))


def open_edf(path: Path, resources: ExitStack) -> Contents:
    with refusing_damage("fabio.edfimage"):
        image = resources.enter_context(require("fabio.edfimage", "files").EdfImage()).read(path)
    frames = list(image.frames())
    if image.incomplete_file or len({(one.shape, one.dtype) for one in frames}) > 1:
        raise ValueError("it is truncated, or its frames differ in shape or type")

    def frame(number: int) -> Array:
        with refusing_damage("fabio.edfimage"):
            values = np.array(copy.copy(frames[number]).data)  # A frame keeps what it has read.
        if dummy := float(frames[number].header.get("Dummy", 0)):
            margin = float(frames[number].header.get("DDummy", 0))
            values[np.abs(values - dummy) <= margin] = gap_value(values.dtype)
        return values

    return {"": lambda: _frames(len(frames), frame, frames[0].shape, frames[0].dtype)}


def _frames(count: int, frame: Callable[[int], Array], shape: Shape, dtype: DType) -> Stored:
    require_room(shape, dtype.itemsize, "a frame")

    def fetch(index: Index) -> Array:
        return np.stack([frame(number)[index[1:]] for number in range(count)[index[0]]])

    one = Stored(shape, dtype, lambda index: frame(0)[index])
    return one if count == 1 else Stored((count, *shape), dtype, fetch)
