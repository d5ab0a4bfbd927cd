"""Recover images from patterns in files, one stack or thousands.

An input is PATH, PATH:NAME, a folder, or a glob in quotes: NumPy, HDF5 (NeXus, CXI, Eiger), MATLAB,
TIFF, PNG, BMP, CBF, EDF or CSV. The exit status is 0 if every item converged, 3 if some did not
(all are written), and 1 or 2 for an error.

examples:
  unsquare reconstruct data.h5 -o result.h5
  unsquare reconstruct scan.nxs:entry/data/data --masks masks.npy --centered -o result.h5
  unsquare reconstruct 'frames/*.tif' --masks slm/ --grey-range 0 256 --dark dark.tif -o x.tif
  unsquare reconstruct y.mat:Y --matrix y.mat:A --amplitudes -o x.npy --plot
  unsquare reconstruct data.h5 -o result.h5 --resume --scheduler tcp://head:8786

A ptychographic scan is a CXI file with no other argument (a near-field one with --focus), or any
frames with --positions, and --probe if there is one. Other instruments:
  unsquare reconstruct planes.tif --distance 1mm 2mm 4mm --wavelength 633nm --pixel 4um -o x.h5
  unsquare reconstruct bench.npz --distance 2mm --wavelength 633nm --pixel 4um -o x.h5
  unsquare reconstruct pattern.tif --plain --bad-pixels beamstop.tif -o x.h5
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import unsquare as us
from unsquare.cli.options import COUNT, LARGEST, POSITIVE, SEED, add_lengths, within
from unsquare.operators.diffraction import TRANSFORMS
from unsquare.output.failures import failures_path, in_ranges
from unsquare.solvers.methods import METHOD_NAMES
from unsquare.stacks.optics import FLIPS

if TYPE_CHECKING:
    from unsquare.stacks.stream import Summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s PATTERNS [--masks FILE | --matrix FILE | --positions FILE | --plain] "
        "[--distance LENGTH ...] -o OUT [options]"
    )
    parser.add_argument("patterns", metavar="PATTERNS", help="the intensities")
    _add_inputs(parser)
    _add_optics(parser)
    _add_scan(parser)
    _add_detector(parser)
    _add_solver(parser)
    _add_run(parser)


def _add_inputs(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("masks or matrix, and layout")
    add = group.add_mutually_exclusive_group().add_argument
    add("--masks", metavar="FILE", help="default: the array named masks beside the patterns")
    add("--matrix", metavar="FILE", help="n × d, in place of masks")
    add("--plain", action="store_true", help="no mask: a lone pattern of a compact object")
    add = group.add_mutually_exclusive_group().add_argument
    add("--phase-masks", action="store_true", help="the masks are phases in radians")
    add(
        "--grey-range",
        nargs=2,
        **within(-LARGEST, LARGEST),
        metavar=("ZERO", "TURN"),
        help="the masks are an SLM's grey levels; these two give phases of 0 and 2π",
    )
    add = group.add_argument
    add(
        "--centered",
        action=argparse.BooleanOptionalAction,
        help="the zero frequency is in the middle; default: as stored, or the smooth reading",
    )
    add("--stack-axis", type=int, metavar="N", help="default: last in MATLAB files, else first")
    add("--color-axis", type=int, metavar="N", help="holds colours; default: as a picture says")
    add("--mask-slowest", action="store_true", help="all items' first patterns come first")
    add("--padded", action="store_true", help="the patterns are larger than the masks")
    add("--ndim", type=int, choices=[1, 2, 3], help="axes of x; default: a 2-D array is one mask")
    add("--signal-shape", nargs="+", **COUNT, metavar="N", help="of x under a matrix, row-major")


def _add_optics(parser: argparse.ArgumentParser) -> None:
    about = (
        "A distance with no positions means the near field: holograms, or masks on a bench. These "
        "override the file. A LENGTH is written as 3.65mm, 55um or, in metres, 3.65e-3."
    )
    add = parser.add_argument_group("free space", about).add_argument
    add_lengths(parser, add)
    add("--energy", help="of a photon, as 12.4keV, in place of the wavelength")
    add("--detector-pixel", metavar="LENGTH", help="the detector's pitch")
    add("--margin", **within(0, 1e7, int), metavar="N", help="enlarge the grid on each side")
    add(
        "--refine",
        nargs="+",
        default=["auto"],
        metavar="NAME",
        help="none, or some of distance, response, probe, modes, positions, exposure, background; "
        "default: auto",
    )
    add(
        "--share-probe",
        "--share-bench",
        action="store_true",
        help="hold what the first item learns of the instrument for the rest",
    )


def _add_scan(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("ptychographic scans").add_argument
    add("--positions", metavar="FILE", help="rows and columns, or a table that names x and y")
    add("--position-unit", metavar="UNIT", help="px, m, mm, um or nm; default: as the header says")
    add("--swap-axes", action="store_true", help="exchange the positions' rows and columns")
    add("--flip", choices=FLIPS, help="reverse these axes of the positions, after any swap")
    add("--probe", metavar="FILE|guess", help="the first probe; default: as stored, or a guess")
    add("--focus", metavar="LENGTH", help="near field: focus to sample; inf for a parallel beam")


def _add_detector(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("detector")
    add = group.add_argument
    add("--amplitudes", action="store_true", help="the patterns are |Ax|, not |Ax|²")
    add("--valid", metavar="FILE", help="zero for pixels to ignore")
    add(
        "--bad-pixels", metavar="FILE", help="nonzero for pixels to ignore, as in a detector's mask"
    )
    add(
        "--saturation",
        **within(-LARGEST, LARGEST),
        metavar="LEVEL",
        help="from here up, only a lower bound",
    )
    add("--flat", metavar="FILE", help="a frame with no sample to divide by, or frames to average")
    add("--exposure", metavar="FILE|auto", help="a factor for each pattern; auto learns them")
    add = group.add_mutually_exclusive_group().add_argument
    add("--dark", metavar="FILE", help="a dark image to subtract, or frames to average")
    add(
        "--background",
        **within(-LARGEST, LARGEST, level),
        metavar="LEVEL|auto",
        help="a flat level to subtract",
    )
    add = group.add_argument
    add("--gain", **POSITIVE, help="Poisson noise, a photon adding this; default: learn the noise")
    add("--sigma", **POSITIVE, help="Gaussian noise, in the intensities' units; with --gain, both")
    add("--noiseless", action="store_true", help="no noise")


def _add_solver(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("solver").add_argument
    add("--real", action="store_true", help="x is real")
    add(
        "--prior",
        choices=["auto", "flat", "spectrum", "mixture", "nonnegative", "sparse", "compact"],
        default="auto",
    )
    add("--support", metavar="FILE", help="nonzero where x may be")
    add("--method", choices=METHOD_NAMES, default="auto")
    add("--x0", metavar="FILE", help="the start, for all items or for each")
    add("--warm-start", action="store_true", help="start each item from the last, for video")
    add("--seed", **SEED, default=0, help="draws the starts; default: 0")
    add("--tol", **within(0, LARGEST), help="stop at this estimated error")
    add("--max-passes", **COUNT, metavar="N", help="for each item")
    add("--precision", choices=["single", "double"], help="default: that of the masks or matrix")
    add("--transform", choices=TRANSFORMS, help="fftw does every FFT; default: auto, the quicker")


def _add_run(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output and running").add_argument
    add(
        "-o",
        "--output",
        required=True,
        type=Path,
        metavar="OUT",
        help=".h5 for every field; .npy or .tif for x; .png for its amplitude and phase",
    )
    add(
        "--plot",
        nargs="?",
        const="",
        metavar="FILE",
        help="draw the image and how well it was found; default: OUT's name with -plot.png",
    )
    add("--force", action="store_true", help="replace OUT, or discard an interrupted run")
    add("--resume", action="store_true", help="go on with an interrupted run")
    add("--scheduler", metavar="ADDRESS", help="solve on this Dask cluster")
    add("--threads", **COUNT, metavar="N", help="default: all cores, or 1 a task on a cluster")
    add("--chunk-size", **COUNT, metavar="N", help="items read, solved and saved at a time")


def level(text: str) -> float | str:
    return text if text == "auto" else float(text)


def run(arguments: argparse.Namespace) -> int:
    options = {name: value for name, value in vars(arguments).items() if name != "command"}
    options["noise"] = _noise(options.pop("gain"), options.pop("sigma"), options.pop("noiseless"))
    names = [name for word in options["refine"] for name in word.split(",") if name]
    options["refine"] = "auto" if names == ["auto"] else () if names == ["none"] else names
    if options["plot"] == "":
        options["plot"] = arguments.output.with_name(f"{arguments.output.stem}-plot.png")
    kept = options["plot"] and not arguments.force and Path(options["plot"]).exists()
    summary = us.reconstruct_files(**options, progress=sys.stderr.isatty())
    _report(summary)
    if kept:
        print(f"Kept {options['plot']} as it was")
    elif options["plot"]:
        drawn = np.isfinite(summary.residual).any()
        print(f"Saved {options['plot']}" if drawn else "No item was usable, so there is no plot")
    return 0 if summary.converged.all() else 3


def _noise(gain: float | None, sigma: float | None, noiseless: bool) -> us.Channel | None:
    if noiseless:
        if gain is not None or sigma is not None:
            raise ValueError("--noiseless goes with neither --gain nor --sigma")
        return us.Noiseless()
    if gain is None:
        return None if sigma is None else us.GaussianNoise(sigma)
    return us.PoissonNoise(gain) if sigma is None else us.CameraNoise(gain, sigma)


def _report(summary: "Summary") -> None:
    if summary.reading:
        print(summary.reading)
    if summary.centering == "decided":
        reading = "centred (--centered)" if summary.centered else "not centred (--no-centered)"
        print(f"Read the patterns as {reading}, since {summary.why_centered}.")
    count, converged = summary.converged.size, np.count_nonzero(summary.converged)
    if summary.resumed:
        print(f"Resumed with {summary.resumed} of {count} items already solved.")
    rate = (count - summary.resumed) / summary.seconds
    pace = f", {rate:,.1f} items/s" if rate >= 1 else ""
    print(f"{converged} of {count} items converged; {summary.seconds:.1f} s{pace}.")
    if count > 1 and converged < count:
        print(f"Not converged: {in_ranges(~summary.converged)}")
    print(f"Item {np.argmin(summary.converged)}: {summary.message}")
    if summary.remedy:
        print(summary.remedy)
    print(f"Saved {summary.output}")
    if (failures := failures_path(summary.output)).exists():
        print(f"Listed the items that failed in {failures}")
