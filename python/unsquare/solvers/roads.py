"""Which search a call takes."""

from typing import Any

from unsquare.channels.learn import NATIVE
from unsquare.operators import CodedDiffraction
from unsquare.priors import Compact, Support
from unsquare.solvers.block import GeneralSearch
from unsquare.solvers.call import Call
from unsquare.solvers.driver import Search
from unsquare.solvers.fit.experiment import Experiment, experiment_for
from unsquare.solvers.fit.solve import FitSearch
from unsquare.solvers.lone.solve import LoneSearch


def search_for(call: Call) -> Search[Any]:
    """The search that suits a call. One that can go no way is refused."""
    if (kind := experiment_for(call.A)) is not None and _is_refining(call, kind):
        return FitSearch(call, kind)
    return LoneSearch(call) if _is_lone(call) else GeneralSearch(call)


def _has_native_noise(call: Call) -> bool:
    return call.channel is None or type(call.channel) in NATIVE


def _is_refining(call: Call, kind: type[Experiment]) -> bool:
    """Whether the instrument is fitted along with x."""
    if not kind.is_wanted(call):
        return False
    if kind.only_calibrates and call.refine:
        if call.detector.learned:
            names = " and ".join(sorted(call.refine))
            raise ValueError(
                f"the {names} needs a known background and exposures; learn them first"
            )
        return True
    obstacles = {
        "a method": call.plan.method != "auto",
        "a channel of your own": not _has_native_noise(call),
        "a real x": call.real and not kind.takes_real,
    }
    if (obstacle := next((name for name, holds in obstacles.items() if holds), None)) is None:
        return True
    call.A.require_linear(obstacle)
    if call.refine:
        raise ValueError(f"{obstacle} holds the instrument as it is, so refine must be ()")
    return False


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
