"""Simulate the coded diffraction patterns of an image, in a file that reconstruct takes as it is.

The file holds intensities, masks, centered and truth. Each colour of a photo is one item.

examples:
  unsquare simulate photo.jpg -o data.h5
  unsquare simulate fields.npy -o data.h5 --n-masks 6 --photons 100 --seed 1
"""

import argparse
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import unsquare as us
from unsquare._arrays import Array
from unsquare._options import require_positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("image", metavar="IMAGE", help="a photo, or an array of one image or a stack of them")
    add("-o", "--output", required=True, type=Path, metavar="OUT", help=".h5 or .npz")
    add("--n-masks", type=int, default=4, metavar="L", help="patterns an item; default: 4")
    add(
        "--mask-kind",
        choices=["quaternary", "octanary", "phase", "sign", "binary"],
        default="quaternary",
        help="default: quaternary (±1, ±i)",
    )
    add("--photons", type=float, metavar="N", help="mean count a measurement; default: no noise")
    add("--centered", action="store_true", help="put the zero frequency in the middle")
    add("--seed", type=int, default=0, help="draws the masks and the noise; default: 0")
    add("--force", action="store_true", help="replace OUT")


def run(arguments: argparse.Namespace) -> int:
    from unsquare.files.containers import write_container
    from unsquare.files.safety import check_output
    from unsquare.files.stored import blaming, sized

    x, sources = _read_images(arguments.image)
    check_output(arguments.output, sources, replace=arguments.force)
    rng = np.random.default_rng(arguments.seed)
    A = us.CodedDiffraction.random(
        x.shape[-2:],
        arguments.n_masks,
        kind=arguments.mask_kind,
        seed=rng,
        centered=arguments.centered,
    )
    noise = None
    if arguments.photons is not None:
        require_positive(arguments.photons, "--photons")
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


def _read_images(source: str) -> tuple[Array, tuple[Path, ...]]:
    from unsquare.files import open_array
    from unsquare.photos import is_photo, read_photo
    from unsquare.stacks.items import framings

    if is_photo(path := Path(source)):
        planes = read_photo(path)
        return planes[0] if len(planes) == 1 else planes, (path,)
    with ExitStack() as resources:
        stored = open_array(source, resources, "image")
        if len(stored.shape) < 2:
            raise ValueError(f"{stored.label}: has shape {stored.shape}, so it is not an image")
        return next(framings(stored, 2, None)).read(), stored.paths
