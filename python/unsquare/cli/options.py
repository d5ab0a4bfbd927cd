"""Numeric options, whose errors name the option and its range."""

import argparse
import math
from collections.abc import Callable
from typing import Any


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
