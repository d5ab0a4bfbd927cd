"""Simulate the coded diffraction patterns of an image, or a scan of it, for reconstruct.

The file holds intensities, masks, centered and truth. Each colour of a photo is one item.
With --scan it has positions and a probe in place of masks, and a photo is one complex sample.

examples:
  unsquare simulate photo.jpg -o data.h5
  unsquare simulate fields.npy -o data.h5 --n-masks 6 --photons 100 --seed 1
  unsquare simulate photo.jpg -o scan.cxi --scan --photons 100
"""

import argparse
import math
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

import unsquare as us
from unsquare._arrays import Array, Shape
from unsquare._resources import require_memory
from unsquare.cli.options import COUNT, SEED, within
from unsquare.cli.simulated_scan import as_cxi, as_sample, simulate_scan
from unsquare.files import open_array
from unsquare.files.stored import blaming, in_memory, sized
from unsquare.output.containers import write_container
from unsquare.output.safety import check_output
from unsquare.photos import is_photo, read_photo
from unsquare.stacks.items import Frames, framings
from unsquare.stacks.layout import refuse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("image", metavar="IMAGE", help="a photo, or an array of one image or a stack of them")
    add(
        "-o", "--output", required=True, type=Path, metavar="OUT", help=".h5, .npz or a scan's .cxi"
    )
    add("--n-masks", **COUNT, metavar="L", help="patterns an item; default: 4")
    add(
        "--mask-kind",
        choices=["quaternary", "octanary", "phase", "sign", "binary"],
        help="default: quaternary (±1, ±i)",
    )
    add(
        "--photons",
        **within(1e-12, 1e15),
        metavar="N",
        help="mean count a measurement; default: no noise",
    )
    add("--centered", action="store_true", help="put the zero frequency in the middle")
    add("--seed", **SEED, default=0, help="draws the masks or positions, and the noise; default: 0")
    add("--scan", action="store_true", help="far-field ptychography in place of masks")
    add(
        "--frame", **within(8, 1e5, int), metavar="N", help="a scan's frames are N × N; default: 64"
    )
    add("--step", **within(0.1, 1e5), metavar="PIXELS", help="of a scan; default: an eighth of N")
    add("--force", action="store_true", help="replace OUT")


def run(arguments: argparse.Namespace) -> int:
    if arguments.scan:
        refuse(arguments, ["n_masks", "mask_kind"], "masks, not to --scan")
    else:
        refuse(arguments, ["frame", "step"], "--scan")
        arguments.n_masks = arguments.n_masks or 4
    with ExitStack() as resources:
        images = _open_images(arguments.image, resources)
        check_output(arguments.output, images.stored.paths, replace=arguments.force)
        _require_room(images, arguments.n_masks or 1)
        x = images.read()
    if not x.any():
        raise ValueError(f"{arguments.image}: is all zero, so it has no diffraction pattern")
    simulate = _scan if arguments.scan else _coded
    arrays, shape = simulate(x, arguments, np.random.default_rng(arguments.seed))
    write_container(arguments.output, arrays)
    print(f"Saved {arguments.output}: {sized(shape[:-2])} patterns of {sized(shape[-2:])}")
    return 0


def _scan(
    x: Array, arguments: argparse.Namespace, rng: np.random.Generator
) -> tuple[dict[str, Array], Shape]:
    x = as_sample(x) if is_photo(Path(arguments.image)) else x
    # A CXI file's frames are as the detector sees them.
    cxi = arguments.output.suffix.lower() == ".cxi"
    with blaming(arguments.image):
        centered = arguments.centered or cxi
        arrays = simulate_scan(x, arguments.frame, arguments.step, arguments.photons, centered, rng)
        return as_cxi(arrays) if cxi else arrays, arrays["intensities"].shape


def _coded(
    x: Array, arguments: argparse.Namespace, rng: np.random.Generator
) -> tuple[dict[str, Array], Shape]:
    A = us.CodedDiffraction.random(
        x.shape[-2:],
        arguments.n_masks,
        kind=arguments.mask_kind or "quaternary",
        seed=rng,
        centered=arguments.centered,
    )
    noise = None
    with blaming(arguments.image):
        y = us.measure(A, x)
        if arguments.photons is not None:
            noise = us.PoissonNoise(float(y.mean(dtype=np.float64)) / arguments.photons)
            y = us.measure(A, x, noise, seed=rng)
    arrays = {"intensities": y, "masks": A.masks, "centered": np.array(A.centered), "truth": x}
    return arrays | ({"gain": np.array(noise.gain)} if noise else {}), y.shape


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
