"""Simulate what an instrument would record of an image, for reconstruct.

The file holds the intensities, the instrument and the truth. By default that is coded diffraction,
and each colour of a photo is one item. For the others a photo is one sample.

examples:
  unsquare simulate photo.jpg -o data.h5
  unsquare simulate fields.npy -o data.h5 --n-masks 6 --photons 100 --seed 1
  unsquare simulate photo.jpg -o scan.cxi --scan --photons 100
  unsquare simulate photo.jpg -o holograms.h5 --distance 2mm 3mm 5mm 8mm --photons 1e4
  unsquare simulate photo.jpg -o bench.h5 --distance 6mm --n-masks 8 --photons 1e4
  unsquare simulate photo.jpg -o lone.h5 --plain --beamstop 2
"""

import argparse
import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

import unsquare as us
from unsquare._arrays import Array, Shape
from unsquare._resources import require_memory
from unsquare.cli.options import COUNT, SEED, add_lengths, within
from unsquare.cli.simulated_bench import as_particle, coarse_masks, simulate_bench, simulate_plain
from unsquare.cli.simulated_scan import as_cxi, as_sample, simulate_scan
from unsquare.files import open_array
from unsquare.files.stored import blaming, in_memory, sized
from unsquare.output.containers import write_container
from unsquare.output.safety import check_output
from unsquare.photos import is_photo, read_photo
from unsquare.stacks.items import Frames, framings
from unsquare.stacks.layout import flag, refuse
from unsquare.stacks.optics import Optics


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
    add("--force", action="store_true", help="replace OUT")

    add = parser.add_argument_group("a ptychographic scan").add_argument
    add("--scan", action="store_true", help="in the far field, in place of masks")
    add(
        "--frame", **within(8, 1e5, int), metavar="N", help="a scan's frames are N × N; default: 64"
    )
    add("--step", **within(0.1, 1e5), metavar="PIXELS", help="of a scan; default: an eighth of N")

    about = "Holograms, or with --n-masks a modulator's patterns. By default 633nm and 4um pixels."
    add = parser.add_argument_group("the near field", about).add_argument
    add_lengths(parser, add)
    add("--element", **COUNT, metavar="N", help="a mask's elements are N × N; default: 4")

    add = parser.add_argument_group("a lone pattern").add_argument
    add("--plain", action="store_true", help="of the image in an empty array three times as wide")
    add("--beamstop", **within(0, 1e7), metavar="PIXELS", help="its radius; default: none")


def run(arguments: argparse.Namespace) -> int:
    chosen = [name for name in _KINDS if name and getattr(arguments, name)]
    if len(chosen) > 1:
        raise ValueError(f"expected only one of {' and '.join(map(flag, chosen))}")
    simulate, own = _KINDS[chosen[0] if chosen else ""]
    for name, (_, others) in _KINDS.items():
        refuse(
            arguments,
            {*others} - {*own},
            flag(name) if name else f"masks, not to {flag(chosen[0])}" if chosen else "",
        )
    with ExitStack() as resources:
        images = _open_images(arguments.image, resources)
        check_output(arguments.output, images.stored.paths, replace=arguments.force)
        _require_room(images, arguments.n_masks or 4)
        x = images.read()
    if not x.any():
        raise ValueError(f"{arguments.image}: is all zero, so it has no diffraction pattern")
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
        arguments.n_masks or 4,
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
    if len(x) == 3 and x.ndim == 3 and is_photo(Path(arguments.image)):
        arrays["color_axis"] = np.array(0)
    return arrays | ({"gain": np.array(noise.gain)} if noise else {}), y.shape


def _bench(
    x: Array, arguments: argparse.Namespace, rng: np.random.Generator
) -> tuple[dict[str, Array], Shape]:
    refuse(arguments, ["centered"], "the far field")
    optics = Optics(
        arguments.wavelength or "633nm", None, arguments.distance, None, arguments.pixel or "4um"
    )
    space = us.FreeSpace(
        optics.distance, wavelength=float(optics.wavelength or 0), pixel=float(optics.pixel or 0)
    )
    x, masks = as_sample(x) if is_photo(Path(arguments.image)) else x, None
    if arguments.n_masks:
        kind, element = arguments.mask_kind or "phase", arguments.element or 4
        masks = coarse_masks(x.shape[-2:], arguments.n_masks, kind, element, rng)
    else:
        refuse(arguments, ["mask_kind", "element"], "--n-masks")
    with blaming(arguments.image):
        return _counted(simulate_bench(x, space, masks, arguments.binning or 1), arguments, rng)


def _plain(
    x: Array, arguments: argparse.Namespace, rng: np.random.Generator
) -> tuple[dict[str, Array], Shape]:
    x = as_particle(x) if is_photo(Path(arguments.image)) else x
    with blaming(arguments.image):
        return _counted(
            simulate_plain(x, arguments.beamstop or 0, arguments.centered), arguments, rng
        )


def _counted(
    arrays: dict[str, Array], arguments: argparse.Namespace, rng: np.random.Generator
) -> tuple[dict[str, Array], Shape]:
    """With photons the intensities are counts times the gain, and so still in the truth's units."""
    y = arrays["intensities"]
    if arguments.photons is not None:
        if not y.any():
            raise ValueError("no light reaches the detector")
        noise = us.PoissonNoise(float(y.mean(dtype=np.float64)) / arguments.photons)
        arrays = arrays | {
            "intensities": noise.sample(np.sqrt(y), rng),
            "gain": np.array(noise.gain),
        }
    return arrays, y.shape


_Simulate = Callable[
    [Array, argparse.Namespace, np.random.Generator], tuple[dict[str, Array], Shape]
]
# By the option that chooses it: each kind, and the options that it takes.
_KINDS: dict[str, tuple[_Simulate, list[str]]] = {
    "": (_coded, ["n_masks", "mask_kind"]),
    "scan": (_scan, ["frame", "step"]),
    "distance": (_bench, ["n_masks", "mask_kind", "wavelength", "pixel", "binning", "element"]),
    "plain": (_plain, ["beamstop"]),
}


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
