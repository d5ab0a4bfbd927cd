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

import unsquare as us
from unsquare.cli.file_options import (
    add_arithmetic,
    add_detector,
    add_inputs,
    add_run,
    noise,
    plot_path,
)
from unsquare.cli.options import COUNT, LARGEST, SEED, add_lengths, within
from unsquare.cli.report import exit_status, report_files, report_items
from unsquare.solvers.methods import METHOD_NAMES
from unsquare.stacks.optics import FLIPS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s PATTERNS [--masks FILE | --matrix FILE | --positions FILE | --plain] "
        "[--distance LENGTH ...] -o OUT [options]"
    )
    add_inputs(parser, lone_patterns=True)
    _add_optics(parser)
    _add_scan(parser)
    add_detector(parser, fitted=True)
    _add_solver(parser)
    add_run(parser, plotted="the image and how well it was found")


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
    add_arithmetic(add)


def run(arguments: argparse.Namespace) -> int:
    options = {name: value for name, value in vars(arguments).items() if name != "command"}
    options["noise"] = noise(options.pop("gain"), options.pop("sigma"), options.pop("noiseless"))
    names = [name for word in options["refine"] for name in word.split(",") if name]
    options["refine"] = "auto" if names == ["auto"] else () if names == ["none"] else names
    options["plot"] = plot = plot_path(arguments)
    kept = plot is not None and not arguments.force and plot.exists()
    summary = us.reconstruct_files(**options, progress=sys.stderr.isatty())
    if summary.reading:
        print(summary.reading)
    report_items(summary)
    if summary.remedy:
        print(summary.remedy)
    report_files(summary.output, summary.residual, plot, kept=kept)
    return exit_status(summary)
