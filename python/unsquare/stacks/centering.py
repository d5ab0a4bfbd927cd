"""Where is the zero frequency? Both readings fit alike; the wrong one flips every other sign."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.files.stored import FileError, blaming, sized
from unsquare.operators import CodedDiffraction
from unsquare.operators.centering import neighbours
from unsquare.stacks.chunks import ChunkSolver
from unsquare.stacks.inputs import Inputs

_MOST_ITEMS = 3
_TRIAL_PASSES = 300


def with_centering(A: CodedDiffraction, centered: bool) -> CodedDiffraction:
    if A.centering_stated and A.centered == centered:
        return A
    ndim = len(A.signal_shape)
    return CodedDiffraction(
        A.masks, ndim=ndim, pattern_shape=A.pattern_shape, centered=centered, transform=A.transform
    )


def known_centering(inputs: Inputs, centered: bool | None) -> tuple[bool | None, str | None]:
    """Whether the patterns are centred, or None if that is still to be decided; and who says so."""
    if not isinstance(inputs.A, CodedDiffraction):
        if centered:
            raise ValueError("--centered applies only to masks")
        return None, None
    if "masks" not in inputs.opened and centered is None:
        centered = inputs.A.centered
    if centered is not None:
        return bool(centered), "given"
    flag = inputs.opened["intensities"].sibling("centered")
    if flag is None:
        return None, "decided"
    if math.prod(flag.shape) != 1:
        raise FileError(f"{flag.label}: is {sized(flag.shape)}, not one true or false value")
    return bool(flag.read().item()), "stored"


def decide_centering(inputs: Inputs, options: dict[str, Any]) -> bool:
    """Whether the patterns are centred, if one of the first usable items shows it clearly."""
    assert isinstance(inputs.A, CodedDiffraction)
    items = (inputs.read(range(i, i + 1)) for i in range(inputs.patterns.count))
    with blaming(inputs.opened["intensities"].label):
        return _vote(inputs.A, options, items)


def _vote(A: CodedDiffraction, options: dict[str, Any], items: Iterable[dict[str, Array]]) -> bool:
    # A start would favour the reading that it was made with.
    trial: dict[str, Any] = {"x0": None, "tol": 1e-3, "max_passes": _TRIAL_PASSES, "method": "auto"}
    plain, centred = (ChunkSolver(with_centering(A, c), options) for c in (False, True))
    solved = ((item, plain.solve(**item | trial)[0]) for item in items)
    usable = (pair for pair in solved if pair[1]["passes"] > 0)
    cause = "no item is usable"
    for item, first in itertools.islice(usable, _MOST_ITEMS):
        vote = -_smoothness(first["x"])
        if not first["converged"]:
            second = centred.solve(**item | trial)[0]
            other = _smoothness(second["x"])
            # A smooth prior makes any failed solve smooth, so then both readings must agree.
            vote = other if second["converged"] or other == vote else 0
            first = second if second["converged"] else first
        if vote:
            return vote > 0
        cause = "neither reading gives a clearly smooth image"
        if not first["converged"]:
            cause = f"a trial solve failed ({first['message']})"
    raise ValueError(
        "cannot tell whether the zero frequency is in the middle of each pattern (--centered) or "
        f"first (--no-centered), since {cause}; give one of these flags"
    )


def _smoothness(x: Array) -> int:
    return int(neighbours(x[np.newaxis])[0])
