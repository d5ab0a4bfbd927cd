"""Reproduce a figure of either paper: theory as lines, simulation as points.

Mondelli and Montanari:
  photo            Figure 1: spectral estimates of a photo from 4, 6 and 12 masks
  overlap          Figure 2: four pre-processing functions on Gaussian matrices
  masks            Figure 3: the overlap with a photo against the number of masks

Maillard, Krzakala, Lu, Loureiro and Zdeborová:
  gvamp            G-VAMP against state evolution, on each ensemble
  spectra          the eigenvalues of M_LAMP and M_TAP
  spectral-error   the error of each spectral method against δ
  image            the same on a photo
  descent          gradient descent from a spectral start

examples:
  unsquare figure masks
  unsquare figure overlap --size paper --time-limit 600    # run it again to go on
"""

import argparse
import math
import sys
import time
from pathlib import Path

from unsquare._options import require_choice
from unsquare.cli.options import COUNT, SEED, within
from unsquare.output.figures import check_figure, save_figure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="one of the figures above")
    parser.add_argument(
        "--size",
        choices=["quick", "medium", "paper"],
        default="medium",
        help="quick takes seconds, medium minutes and paper up to hours; default: medium",
    )
    parser.add_argument("-o", "--output", type=Path, help="default: NAME.png")
    parser.add_argument("--seed", **SEED, default=0, help="default: 0")
    parser.add_argument("--matrices", **COUNT, help="how many to draw at each δ")
    parser.add_argument(
        "--checkpoints",
        type=Path,
        metavar="FOLDER",
        help="keeps finished work; default: checkpoints, beside the output, unless quick",
    )
    parser.add_argument(
        "--time-limit",
        **within(0, math.inf),
        default=math.inf,
        metavar="SECONDS",
        help="then draw what is finished, and exit with status 3",
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def run(arguments: argparse.Namespace) -> int:
    from unsquare.experiments.figures import FIGURES, Studio

    require_choice(arguments.name, FIGURES, "figure")
    output: Path = arguments.output or Path(f"{arguments.name}.png")
    check_figure(output)
    default = None if arguments.size == "quick" else output.with_name("checkpoints")
    studio = Studio(
        arguments.name,
        arguments.size,
        arguments.seed,
        arguments.matrices,
        arguments.checkpoints or default,
        time.monotonic() + arguments.time_limit,
        progress=not arguments.quiet,
    )
    FIGURES[arguments.name](studio)
    save_figure(studio.figure, output, dpi=80)
    print(f"Saved {output}")
    if studio.complete:
        return 0
    print("The time ran out before the last trials: run this again to go on.", file=sys.stderr)
    return 3
