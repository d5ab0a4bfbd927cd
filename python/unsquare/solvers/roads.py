"""Which solver a call takes."""

from collections.abc import Callable
from typing import Any

from unsquare.channels.learn import NATIVE
from unsquare.operators import CodedDiffraction, NearField
from unsquare.operators.windows import Windowed
from unsquare.priors import Compact, Support
from unsquare.solvers.benches.solve import solve_bench
from unsquare.solvers.block import solve_blocks
from unsquare.solvers.call import Call
from unsquare.solvers.lone.solve import solve_lone
from unsquare.solvers.scans.solve import solve_scan


def road(call: Call) -> Callable[[Call], dict[str, Any]]:
    """What returns the fields of its `Result`. A call that can go no way is refused."""
    if _is_refining(call):
        return solve_scan if isinstance(call.A, Windowed) else solve_bench
    return solve_lone if _is_lone(call) else solve_blocks


def _has_native_noise(call: Call) -> bool:
    return call.channel is None or type(call.channel) in NATIVE


def _is_refining(call: Call) -> bool:
    """Whether the instrument is fitted along with x."""
    A, own = call.A, "a method or a channel of your own"
    usual = call.plan.method == "auto" and _has_native_noise(call)
    if isinstance(A, Windowed):
        usual, own = usual and not call.real, "a method, a real x or a channel of your own"
    elif not isinstance(A, NearField):
        if call.refine and call.detector.learned:
            raise ValueError(
                "the response needs a known background and exposures; learn them first"
            )
        return bool(call.refine)
    if not usual:
        A.require_linear(own)
        if call.refine:
            raise ValueError(f"{own} holds the instrument as it is, so refine must be ()")
    return usual


def _is_lone(call: Call) -> bool:
    """Whether x is found by reflections."""
    A, prior = call.A, call.plan.prior
    if not (isinstance(A, CodedDiffraction) and A.is_plain and call.plan.method == "auto"):
        return False
    if call.insists and not isinstance(prior, Compact | Support):
        return False
    if not call.detector.learned and _has_native_noise(call):
        return True
    if isinstance(prior, Compact) or (not call.insists and A.pattern_shape == A.signal_shape):
        raise ValueError(
            'a lone pattern cannot take background="auto", exposure="auto" or a channel of your '
            "own while its support is learned: give known values, and a built-in noise or none"
        )
    return False
