"""Estimate images from patterns in files by the spectral method alone.

The estimate is the top eigenvector of D_n = (1/n) Σ T(y_i) a_i a_i*, as Mondelli and Montanari
define it. It is a first guess at x, not a finished or verified image: "converged" means only that
the eigenvector was found. Inputs, layouts and outputs are those of reconstruct, for masks in the
far field or a matrix. The exit status is 0 if every eigenvector was found, 3 if some were not (all
are written), and 1 or 2 for an error.

examples:
  unsquare spectral data.h5 -o estimate.h5 --plot
  unsquare spectral 'frames/*.tif' --masks slm/ --grey-range 0 256 --dark dark.tif -o x.tif
  unsquare spectral y.mat:Y --matrix y.mat:A --amplitudes --preprocess optimal --delta 4 -o x.npy

The paper's experiment on photographs, in short and in full, and its baseline:
  unsquare spectral data.h5 -o paper.h5 --paper
  unsquare spectral data.h5 -o paper.h5 --preprocess floored --method power --shift 100
  unsquare spectral data.h5 -o baseline.h5 --preprocess trimming --method power
"""

import argparse
import dataclasses
import math
import sys
from typing import Any

from unsquare.cli.file_options import (
    add_arithmetic,
    add_detector,
    add_inputs,
    add_run,
    noise,
    plot_path,
)
from unsquare.cli.options import COUNT, LARGEST, POSITIVE, SEED, allow_negative_values, within
from unsquare.cli.report import exit_status, report_files, report_items
from unsquare.data.calibration import is_auto
from unsquare.output.kinds import SPECTRAL_ESTIMATE
from unsquare.stacks.layout import Layout
from unsquare.stacks.spectral.preprocessing import FUNCTIONS, NamedPreprocess, formula

# Those of Maillard et al. take their weights from the noise, and have no T.
_LINEARISED = ["tap", "lamp", "lamp-bulk"]
METHODS = ["auto", "lanczos", "power", *_LINEARISED]
# Section 7.2 of the paper. The defaults of `preprocess.floored` are those of its equation (143).
_PAPER = {"preprocess": "floored", "method": "power", "shift": 100.0}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PATTERNS [--masks FILE | --matrix FILE] -o OUT [--paper] [options]"
    allow_negative_values(parser)
    add_inputs(parser, lone_patterns=False)
    add_detector(parser, fitted=False)
    _add_preprocess(parser)
    _add_eigensolver(parser)
    add_run(parser, plotted="the estimate and each item's eigenvalue")


def _add_preprocess(parser: argparse.ArgumentParser) -> None:
    about = """\
T is a function of y / mean(y). With T* = (y − 1) / (y + √(δ/δ_u) − 1), where δ_u is 1,
or ½ for a real matrix:
  mild           (y − 1) / (y + 0.1)
  optimal        T*, equation (137) of the paper
  floored        max(T*, −40), equation (143)
  positive-part  max(T*, 0), equation (138)
  inverse        max(1 − 1/y, −40)
  subset         1 if y > 2, else 0, equation (139)
  trimming       y if y ≤ 9, else 0, equation (140)
  plain          y"""
    add = parser.add_argument_group("pre-processing", about).add_argument
    add(
        "--preprocess",
        choices=FUNCTIONS,
        metavar="NAME",
        help="default: mild, or the best for the noise of --gain, --sigma or --noiseless",
    )
    add("--delta", **POSITIVE, help="the δ of T*; default: the paper's 1.001 δ_u")
    add("--floor", **within(-math.inf, 1), help="the least value of optimal, floored or inverse")
    add("--threshold", **within(0, LARGEST), help="of subset or trimming, in place of 2 or 9")


def _add_eigensolver(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("eigensolver").add_argument
    add(
        "--paper",
        action="store_true",
        help="the paper's experiment: --preprocess floored --method power --shift 100, which stops "
        "at the paper's test or after 10,000 passes; other options vary it",
    )
    add(
        "--method",
        choices=METHODS,
        help="default: auto, which is lanczos; power is the paper's, the rest Maillard et al.'s",
    )
    add(
        "--shift",
        **within(-1e11, 1e11),
        metavar="ALPHA",
        help="the power iteration is on D_n + αI; default: an α that is large enough",
    )
    add(
        "--tol",
        **within(0, 1),
        help="power stops when |⟨x_t, x_{t−10}⟩| > 1 − TOL (1e-7), lamp at this residual (1e-3), "
        "and the others at this angle to the eigenvector (0.03)",
    )
    add(
        "--max-passes",
        **COUNT,
        metavar="N",
        help="for each item; default: 2,000, or 10,000 for power and lamp-bulk",
    )
    add("--real", action="store_true", help="x is real")
    add("--seed", **SEED, help="draws the start, which all items share; default: 0")
    add("--x0", metavar="FILE", help="the start, for all items or for each, in place of that")
    add("--warm-start", action="store_true", help="start each item from the last, for video")
    add_arithmetic(add)


def run(arguments: argparse.Namespace) -> int:
    # These import the readers of every format, which --help does not need.
    from unsquare.stacks.run import Run
    from unsquare.stacks.spectral.solver import SpectralSettings
    from unsquare.stacks.spectral.stream import Sources, spectral_files

    options = {name: value for name, value in vars(arguments).items() if value is not None}
    if arguments.paper:
        options = _PAPER | options
    if (channel := noise(arguments.gain, arguments.sigma, arguments.noiseless)) is not None:
        options["noise"] = channel
    _refuse_what_has_no_effect(options)
    plot = plot_path(arguments)
    kept = plot is not None and not arguments.force and plot.exists()
    options |= {"name": options.pop("preprocess", None), "plot": plot}

    sources = Sources(**_fields_of(Sources, options))
    for_all_items = {name: options[name] for name in options.keys() - vars(sources).keys()}
    summary = spectral_files(
        sources,
        Layout(**_fields_of(Layout, options)),
        NamedPreprocess(**_fields_of(NamedPreprocess, options)),
        SpectralSettings(**_fields_of(SpectralSettings, for_all_items)),
        Run(**_fields_of(Run, options), progress=sys.stderr.isatty()),
        centered=arguments.centered,
        threads=arguments.threads,
    )

    outcome = summary.outcome
    if summary.settings.preprocess is not None:
        print(f"T(y) = {formula(summary.settings.preprocess)}")
    report_items(outcome, "eigenvectors found")
    # Misread patterns have an eigenvector too, so no failure would prompt this advice.
    if summary.other_reading:
        print(summary.other_reading)
    report_files(outcome.output, outcome.scores, plot, kept=kept)
    print(SPECTRAL_ESTIMATE.attributes["note"])
    print("For an image with a verdict, use unsquare reconstruct.")
    return exit_status(outcome)


def _refuse_what_has_no_effect(options: dict[str, Any]) -> None:
    """Refuse the options that the spectral method would pass over. Absent ones are not keys."""
    method = options.get("method", "auto")
    if options["paper"] and method != "power":
        raise ValueError(
            f"--paper is the power iteration; for its T alone with --method {method}, "
            "give --preprocess floored"
        )
    if "shift" in options and method != "power":
        raise ValueError("--shift applies only to --method power")
    if "preprocess" in options and method in _LINEARISED:
        raise ValueError(f"--method {method} takes its weights from the noise, not --preprocess")
    if "preprocess" in options and "noise" in options:
        raise ValueError(
            "--gain, --sigma and --noiseless only choose the best T for that noise, so they go "
            "with neither --preprocess nor --paper"
        )
    if "seed" in options and "x0" in options:
        raise ValueError("--seed draws a start, so it does not go with --x0")
    for name in ("background", "exposure"):
        if is_auto(options.get(name)):
            raise ValueError(
                f"--{name} auto needs a fit to learn from; give its value, or use unsquare "
                "reconstruct"
            )


def _fields_of(group: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The options that are fields of that dataclass."""
    return {f.name: options[f.name] for f in dataclasses.fields(group) if f.name in options}
