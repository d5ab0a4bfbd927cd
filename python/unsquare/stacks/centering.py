"""Where is the zero frequency? Both readings fit alike; the wrong one flips every other sign."""

import itertools
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from unsquare._arrays import Array
from unsquare.channels import Noiseless
from unsquare.data.intensities import Intensities
from unsquare.files.stored import FileError, blaming, sized
from unsquare.instruments.ptychography import looks_centred
from unsquare.operators import CodedDiffraction, Operator, Ptychography
from unsquare.operators.centering import neighbours
from unsquare.stacks.chunks import ChunkSolver
from unsquare.stacks.inputs import Inputs
from unsquare.stacks.scans.solver import ScanChunkSolver
from unsquare.stacks.settings import Settings

_MOST_ITEMS = 3
_TRIAL_PASSES = 300
_TRIAL_TOL = 0.1  # A rough image shows whether its neighbours are alike.


def has_far_field(A: Operator) -> TypeGuard[CodedDiffraction | Ptychography]:
    return isinstance(A, CodedDiffraction) or (isinstance(A, Ptychography) and A.is_far)


def with_centering(A: CodedDiffraction | Ptychography, centered: bool) -> Operator:
    if A.centering_stated and A.centered == centered:
        return A
    return A.replace(centered=centered)


def known_centering(inputs: Inputs, centered: bool | None) -> tuple[bool | None, str | None]:
    """Whether the patterns are centred, or None if that is still to be decided; and who says so."""
    if not has_far_field(inputs.A):
        if centered:
            raise ValueError("--centered applies only to far-field patterns and scans")
        return None, None
    if inputs.is_users and centered is None:
        centered = inputs.A.centered
    if centered is not None:
        return bool(centered), "given"
    flag = inputs.opened["intensities"].sibling("centered")
    if flag is None:
        return None, "decided"
    if math.prod(flag.shape) != 1:
        raise FileError(f"{flag.label}: is {sized(flag.shape)}, not one true or false value")
    return bool(flag.read().item()), "stored"


def reason(A: Operator) -> str:
    smooth = isinstance(A, CodedDiffraction) and not _is_lone(A)
    return "only that gives a smooth image" if smooth else "that is where the light is"


def _is_lone(A: CodedDiffraction) -> bool:
    return A.is_plain and A.pattern_shape == A.signal_shape


def decide_centering(inputs: Inputs, settings: Settings) -> bool:
    """Whether the patterns are centred, if one of the first usable items shows it clearly."""
    items = (inputs.read(range(i, i + 1)) for i in range(inputs.patterns.count))
    with blaming(inputs.opened["intensities"].label):
        if isinstance(inputs.A, Ptychography):
            return _by_light(ScanChunkSolver(inputs.A, settings), items)
        assert isinstance(inputs.A, CodedDiffraction)
        if _is_lone(inputs.A):
            return _by_peak(inputs.A, settings, items)
        return _vote(inputs.A, settings, items, inputs.other_reading)


def _by_light(solver: ScanChunkSolver, items: Iterable[dict[str, Array]]) -> bool:
    """A probe's light goes mostly straight on."""
    for item in items:
        own: dict[str, Any] = {name: item[name] for name in item.keys() - {"y", "positions"}}
        frames = solver.frames(item["y"], replace(solver.settings, **own))
        if frames.has_light:
            return looks_centred(frames.pattern)
    return False  # Nothing will be solved.


def _by_peak(A: CodedDiffraction, settings: Settings, items: Iterable[dict[str, Array]]) -> bool:
    """So does that of an object behind no mask."""
    for item in items:
        with suppress(ValueError):  # It has no light.
            intensities = Intensities(A, item["y"], item.get("valid", settings.valid))
            y = next(intensities.blocks(1, Noiseless())).y
            return looks_centred(y.reshape(A.pattern_shape))
    return False


def _vote(
    A: CodedDiffraction,
    settings: Settings,
    items: Iterable[dict[str, Array]],
    other_reading: str | None,
) -> bool:
    # A start would favour the reading that it was made with.
    trial = replace(
        settings, x0=None, tol=_TRIAL_TOL, max_passes=_TRIAL_PASSES, method="auto", refine=()
    )
    items = ({name: values for name, values in item.items() if name != "x0"} for item in items)
    plain, centred = (ChunkSolver(with_centering(A, c), trial) for c in (False, True))
    solved = ((item, plain.solve(**item)[0]) for item in items)
    usable = (pair for pair in solved if pair[1]["passes"] > 0)
    cause, failures = "no item is usable", []
    for item, first in itertools.islice(usable, _MOST_ITEMS):
        vote = -_smoothness(first["x"])
        if not first["converged"]:
            second = centred.solve(**item)[0]
            other = _smoothness(second["x"])
            # A smooth prior makes any failed solve smooth, so then both readings must agree.
            vote = other if second["converged"] or other == vote else 0
            first = second if second["converged"] else first
        if vote:
            return vote > 0
        cause = "neither reading gives a clearly smooth image"
        failures.append(not first["converged"])
        if not first["converged"]:
            cause = f"a trial solve failed ({first['message']})"
    if other_reading and failures and all(failures):
        raise ValueError(
            f"no trial solve converged. {other_reading} Otherwise give --centered or --no-centered"
        )
    raise ValueError(
        "cannot tell whether the zero frequency is in the middle of each pattern (--centered) or "
        f"first (--no-centered), since {cause}; give one of these flags"
    )


def _smoothness(x: Array) -> int:
    return int(neighbours(x[np.newaxis])[0])
