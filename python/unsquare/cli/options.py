"""Numeric options, whose errors name the option and its range."""

import argparse
import math
import re
from collections.abc import Callable
from typing import Any

from unsquare.operators.diffraction import TRANSFORMS


def within(least: float, most: float, kind: Callable[[str], Any] = float) -> dict[str, Any]:
    """Arguments for ``add_argument``. A word that ``kind`` lets through is not checked."""

    class Within(argparse.Action):
        def __call__(self, _: Any, namespace: Any, values: Any, option: str | None = None) -> None:
            for value in values if isinstance(values, list) else [values]:
                if not isinstance(value, str) and not least <= value <= most:
                    upper = "up" if most == math.inf else f"to {most:g}"
                    raise ValueError(f"{option} must be from {least:g} {upper}, not {value}")
            setattr(namespace, self.dest, values)

    return {"type": kind, "action": Within}


# A level is squared with --amplitudes, and again in a variance.
LARGEST = 1e70
SEED = within(0, math.inf, int)
COUNT = within(1, 1e15, int)
POSITIVE = within(1 / LARGEST, LARGEST)
TRANSFORM: dict[str, Any] = {
    "choices": TRANSFORMS,
    "help": "fftw does the passes' FFTs; default: auto, the quicker",
}


def allow_negative_values(parser: argparse.ArgumentParser) -> None:
    """Before Python 3.14, argparse takes values such as -50um and -1e3 for options."""
    parser._negative_number_matcher = re.compile(r"-\.?\d")


def add_lengths(parser: argparse.ArgumentParser, add: Callable[..., object]) -> None:
    """Those of free space, through ``add``."""
    allow_negative_values(parser)
    add(
        "--distance",
        nargs="+",
        metavar="LENGTH",
        help="sample to detector; or one for each pattern",
    )
    add("--wavelength", metavar="LENGTH", help="of the light")
    add("--pixel", metavar="LENGTH", help="of x")
    add(
        "--binning",
        **COUNT,
        metavar="N",
        help="a pixel of the camera sums N × N of x's; default: 1",
    )
