"""The options of the subcommands that take patterns in files to results in a file."""

import argparse
from collections.abc import Callable
from pathlib import Path

import unsquare as us
from unsquare.cli.options import COUNT, LARGEST, POSITIVE, TRANSFORM, within


def add_inputs(parser: argparse.ArgumentParser, *, lone_patterns: bool) -> None:
    """Add the patterns, the masks or matrix, and the options that say how files are laid out."""
    parser.add_argument("patterns", metavar="PATTERNS", help="the intensities")
    group = parser.add_argument_group("masks or matrix, and layout")
    add = group.add_mutually_exclusive_group().add_argument
    add("--masks", metavar="FILE", help="default: the array named masks beside the patterns")
    add("--matrix", metavar="FILE", help="n × d, in place of masks")
    if lone_patterns:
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


def add_detector(parser: argparse.ArgumentParser, *, fitted: bool) -> None:
    """Add the detector's options. Only a model that is ``fitted`` learns levels and uses bounds."""
    auto = "|auto" if fitted else ""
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
        help="from here up, only a lower bound" if fitted else "values are cut off at this level",
    )
    add("--flat", metavar="FILE", help="a frame with no sample to divide by, or frames to average")
    add(
        "--exposure",
        metavar=f"FILE{auto}",
        help="a factor for each pattern" + ("; auto learns them" if fitted else ""),
    )
    add = group.add_mutually_exclusive_group().add_argument
    add("--dark", metavar="FILE", help="a dark image to subtract, or frames to average")
    add(
        "--background",
        **within(-LARGEST, LARGEST, level),
        metavar=f"LEVEL{auto}",
        help="a flat level to subtract",
    )
    add, default = group.add_argument, "learn the noise" if fitted else "no model of the noise"
    add("--gain", **POSITIVE, help=f"Poisson noise, a photon adding this; default: {default}")
    add("--sigma", **POSITIVE, help="Gaussian noise, in the intensities' units; with --gain, both")
    add("--noiseless", action="store_true", help="no noise")


def add_arithmetic(add: Callable[..., object]) -> None:
    """Add, through ``add``, the options that say how the operator is applied."""
    add("--precision", choices=["single", "double"], help="default: that of the masks or matrix")
    add("--transform", **TRANSFORM)


def add_run(parser: argparse.ArgumentParser, *, plotted: str) -> None:
    """Add the output and the options of a long run. ``plotted`` says what ``--plot`` draws."""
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
        help=f"draw {plotted}; default: OUT's name with -plot.png",
    )
    add("--force", action="store_true", help="replace OUT, or discard an interrupted run")
    add("--resume", action="store_true", help="go on with an interrupted run")
    add("--scheduler", metavar="ADDRESS", help="solve on this Dask cluster")
    add("--threads", **COUNT, metavar="N", help="default: all cores, or 1 a task on a cluster")
    add("--chunk-size", **COUNT, metavar="N", help="items read, solved and saved at a time")


def level(text: str) -> float | str:
    return text if text == "auto" else float(text)


def noise(gain: float | None, sigma: float | None, noiseless: bool) -> us.Channel | None:
    """The channel that ``--gain``, ``--sigma`` and ``--noiseless`` stand for, if any is given."""
    if noiseless:
        if gain is not None or sigma is not None:
            raise ValueError("--noiseless goes with neither --gain nor --sigma")
        return us.Noiseless()
    if gain is None:
        return None if sigma is None else us.GaussianNoise(sigma)
    return us.PoissonNoise(gain) if sigma is None else us.CameraNoise(gain, sigma)


def plot_path(arguments: argparse.Namespace) -> Path | None:
    """Where ``--plot`` says to draw, if it is given."""
    if arguments.plot == "":
        return Path(arguments.output.with_name(f"{arguments.output.stem}-plot.png"))
    return None if arguments.plot is None else Path(arguments.plot)
