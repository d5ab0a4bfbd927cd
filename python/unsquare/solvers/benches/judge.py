"""Whether a bench's fit can be believed, and how to say so. It takes no pass."""

import math
from collections.abc import Iterator

import numpy as np

from unsquare._arrays import Array
from unsquare.operators import NearField
from unsquare.operators.near_field import DISTANCE, SHIFT
from unsquare.solvers.benches import limits
from unsquare.solvers.benches.bench import Fit
from unsquare.solvers.benches.search import Evidence

_LINES = 16


def judge(A: NearField, found: Evidence, passes: int) -> tuple[bool, float, str]:
    """Whether it has converged, its error and its message."""
    error, wrapped = 1.0, _wrapped(A, found.fit)
    wrong = found.systematic * min(max(found.systematic / limits.SLIGHT - 1, 0), 1)
    if found.spread is not None:
        scant = A.shape[0] < limits.AMPLE * A.shape[1] or A.field_shape[1:] != A.signal_shape
        widening = limits.WIDENING[scant and found.fit.smoothness > 0]
        # A refit shows what a misfit does to x, but not the part of a wrong model that x took up.
        error = max(
            widening * math.sqrt(found.spread.squared * (1 + limits.WRONG_MODEL * wrong)),
            found.rival,
        )
    notes = list(_notes(A, found, wrapped))
    if (reason := next(_objections(A, found, error, wrapped), None)) is not None:
        return False, min(max(error, 1), 2**0.5), " ".join([f"Not recovered: {reason}", *notes])
    lines = [f"Converged in {passes} passes, to an estimated error of {error:.2g}."]
    if wrong:
        lines.append(f"That allows for {found.systematic:.0%} of the misfit that is no noise.")
    return True, error, " ".join([*lines, *refinements(A.table, found.fit), *notes])


def _objections(A: NearField, found: Evidence, error: float, wrapped: float) -> Iterator[str]:
    bench, spread = found.misfit.bench, found.spread
    if not len(bench.held):
        yield "no pixels could be held out to judge the fit. Raise max_passes, or take more."
    if found.contradicted:
        yield "the patterns contradict the prior: they fit much better without it."
    if found.misfit.unpredicted >= limits.UNPREDICTED:
        masks = ", and that of the masks" * (A.masks is not None)
        yield f"the fit does not predict pixels that it has not seen, so {A.mismatch_words}{masks}."
    if _shows_wrapping(A, found, wrapped):
        yield "the patterns fit badly at their edges, where the model has light that wraps round."
    if spread is None:
        yield "the passes ran out before the fit had settled and been measured. Raise max_passes."
        return
    if spread.kept > limits.KEPT or found.rival > limits.LARGEST_ERROR / 2:
        yield f"the patterns leave the phase open. {_remedy(A)}"
    if (moved := _moved(A.table, found.fit)) > limits.ASTRAY[found.systematic > limits.SLIGHT]:
        yield (
            f"the distances have moved by {moved:.0%}, so the fit has probably gone astray. Check "
            f"them, the wavelength and the pixel. {_remedy(A)}"
        )
    if not error <= limits.LARGEST_ERROR:
        yield f"the patterns leave x open by {error:.2g}. There is too little light. {_remedy(A)}"


def _shows_wrapping(A: NearField, found: Evidence, wrapped: float) -> bool:
    """A camera that crops has other causes for a misfit at its edges."""
    crops = A.field_shape[1:] != A.signal_shape
    return found.rim > limits.RIM and wrapped > limits.WRAPPED * crops


def _remedy(A: NearField) -> str:
    if A.pattern_count > 1 and (spread := A.spread) < (side := max(A.signal_shape)) / 10:
        return (
            f"Over these distances the finest detail spreads by only {spread:.2g} of the {side} "
            "points, so the planes are too close to show it. If they are not, check the units."
        )
    return "Take more patterns, at other distances or behind masks, or give a Support as the prior."


def _moved(given: Array, fit: Fit) -> float:
    """The most that a distance has changed, as a share of the longest."""
    changes = np.abs(fit.table - given)[:, DISTANCE]
    return float(changes.max() / (np.abs(given[:, DISTANCE]).max() + 1e-30))


def refinements(given: Array, fit: Fit) -> Iterator[str]:
    shifts = np.hypot(*(fit.table - given)[:, SHIFT].T).max()
    words = {
        "distance": f"the distances (by up to {_percent(_moved(given, fit))})",
        "positions": f"the patterns' shifts (by up to {shifts:.2g} points)",
        "response": "the modulator's response",
        "exposure": "the exposures",
        "background": "a background",
    }
    if refined := [text for name, text in words.items() if name in fit.learned]:
        yield f"Refined {', '.join(refined)}."


def _notes(A: NearField, found: Evidence, wrapped: float) -> Iterator[str]:
    bench = found.misfit.bench
    if wrapped > limits.WRAPPED or _shows_wrapping(A, found, wrapped):
        yield (
            f"About {_percent(wrapped)} of the light wraps round the periodic grid into the camera. "
            "Unless the sample repeats, enlarge the grid and keep pattern_shape."
        )
    if (gaps := A.shape[0] - bench.count - len(bench.held)) > 0:
        yield f"{gaps} of {A.shape[0]} measurements were left out as not valid."


def _percent(share: float) -> str:
    return f"{100 * share:.{2 + (share >= 0.995)}g}%"


def _wrapped(A: NearField, fit: Fit) -> float:
    """Of the light on the farthest camera, the share whose rays have left the grid on their way."""
    far = int(np.argmax(np.abs(A.distances)))
    wave, space, total = fit.x if A.masks is None else fit.x * A.masks[far], A.propagation, 0.0
    for lines, seen in zip((wave.T, wave), A.camera, strict=True):
        lines, n = lines[:: -(-len(lines) // _LINES)], lines.shape[1]
        power = np.sum(np.abs(np.fft.fft(lines)) ** 2, axis=0, dtype=float)
        before = np.r_[0, np.cumsum(np.sum(np.abs(lines) ** 2, axis=0, dtype=float))]
        moves = space.spread(A.distances[far]) * np.fft.fftfreq(n)
        ends = np.array([[seen.start], [seen.stop]]) - moves
        # The light that starts between those ends: on the grid itself, and on all its copies.
        direct = np.interp(ends, np.arange(n + 1), before)
        repeated = np.interp(ends % n, np.arange(n + 1), before) + ends // n * before[-1]
        arriving = float(np.diff(repeated, axis=0)[0] @ power)
        total += 1 - float(np.diff(direct, axis=0)[0] @ power) / arriving if arriving > 0 else 0
    return min(total, 1)
