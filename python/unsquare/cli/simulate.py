"""Simulate the coded diffraction patterns of an image, in a file that reconstruct takes as it is.

The file holds intensities, masks, centered and truth. Each colour of a photo is one item.

examples:
  unsquare simulate photo.jpg -o data.h5
  unsquare simulate fields.npy -o data.h5 --n-masks 6 --photons 100 --seed 1
"""

import argparse
import math
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

import unsquare as us
from unsquare._resources import require_memory
from unsquare.cli.options import COUNT, SEED, within
from unsquare.files import open_array
from unsquare.files.stored import blaming, in_memory, sized
from unsquare.output.containers import write_container
from unsquare.output.safety import check_output
from unsquare.photos import is_photo, read_photo
from unsquare.stacks.items import Frames, framings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("image", metavar="IMAGE", help="a photo, or an array of one image or a stack of them")
    add("-o", "--output", required=True, type=Path, metavar="OUT", help=".h5 or .npz")
    add("--n-masks", **COUNT, default=4, metavar="L", help="patterns an item; default: 4")
    add(
        "--mask-kind",
        choices=["quaternary", "octanary", "phase", "sign", "binary"],
        default="quaternary",
        help="default: quaternary (±1, ±i)",
    )
    add(
        "--photons",
        **within(1e-12, 1e15),
        metavar="N",
        help="mean count a measurement; default: no noise",
    )
    add("--centered", action="store_true", help="put the zero frequency in the middle")
    add("--seed", **SEED, default=0, help="draws the masks and the noise; default: 0")
    add("--force", action="store_true", help="replace OUT")


def run(arguments: argparse.Namespace) -> int:
    with ExitStack() as resources:
        images = _open_images(arguments.image, resources)
        check_output(arguments.output, images.stored.paths, replace=arguments.force)
        _require_room(images, arguments.n_masks)
        x = images.read()
    rng = np.random.default_rng(arguments.seed)
    A = us.CodedDiffraction.random(
        x.shape[-2:],
        arguments.n_masks,
        kind=arguments.mask_kind,
        seed=rng,
        centered=arguments.centered,
    )
    noise = None
    with blaming(arguments.image):
        if not x.any():
            raise ValueError("is all zero, so it has no diffraction pattern")
        y = us.measure(A, x)
        if arguments.photons is not None:
            noise = us.PoissonNoise(float(y.mean(dtype=np.float64)) / arguments.photons)
            y = us.measure(A, x, noise, seed=rng)
    arrays = {"intensities": y, "masks": A.masks, "centered": np.array(A.centered), "truth": x}
    write_container(arguments.output, arrays | ({"gain": np.array(noise.gain)} if noise else {}))
    print(f"Saved {arguments.output}: {sized(y.shape[:-2])} patterns of {sized(y.shape[-2:])}")
    return 0


def _open_images(source: str, resources: ExitStack) -> Frames:
    if is_photo(path := Path(source)):
        planes = read_photo(path)
        stored = in_memory(planes[0] if len(planes) == 1 else planes)
        stored = replace(stored, label=source, paths=(path,))
    else:
        stored = open_array(source, resources, "image")
    if len(stored.shape) < 2:
        raise ValueError(f"{stored.label}: has shape {stored.shape}, so it is not an image")
    return next(framings(stored, 2, None))


def _require_room(images: Frames, n_masks: int) -> None:
    """The images, their patterns, and the masks with a copy and one item's fields."""
    stored = images.stored
    patterns = math.prod(stored.shape) * (stored.dtype.itemsize + 4 * n_masks)
    with blaming(stored.label):
        size = patterns + 24 * n_masks * math.prod(images.shape)
        require_memory(size, f"{sized(stored.shape)} values with --n-masks {n_masks}")
