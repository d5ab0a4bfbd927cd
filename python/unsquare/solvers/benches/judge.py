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
    error, wrapped, grid = 1.0, _wrapped(A, found.fit), _with_the_elements(A, found.fit.x)
    wrong = found.systematic * min(max(found.systematic / limits.SLIGHT - 1, 0), 1)
    if found.spread is not None:
        scant = A.shape[0] < limits.AMPLE * A.shape[1] or A.field_shape[1:] != A.signal_shape
        widening = limits.SCANT_WIDENING if scant and found.fit.smoothness else limits.WIDENING
        # A refit shows what a misfit does to x, but not the part of a wrong model that x took up.
        error = widening * math.sqrt(found.spread.squared * (1 + limits.WRONG_MODEL * wrong))
        error = max(math.hypot(error, grid), found.rival)
    notes = list(_notes(A, found, wrapped))
    if (reason := next(_objections(A, found, error, wrapped), None)) is not None:
        return False, min(max(error, 1), 2**0.5), " ".join([f"Not recovered: {reason}", *notes])
    lines = [f"Converged in {passes} passes, to an estimated error of {error:.2g}."]
    if wrong:
        lines.append(f"That allows for {found.systematic:.0%} of the misfit that is no noise.")
    if grid > error / 2:
        lines.append("Much of it is a grid in x that may be the gaps between the masks' elements.")
    return True, error, " ".join([*lines, *_refinements(A.table, found.fit), *notes])


def _objections(A: NearField, found: Evidence, error: float, wrapped: float) -> Iterator[str]:
    bench, spread, suspect = found.misfit.bench, found.spread, found.systematic > limits.SLIGHT
    if not len(bench.held):
        yield "no pixels could be held out to judge the fit. Raise max_passes, or take more."
    if found.contradicted:
        yield "the patterns contradict the prior: they fit much better without it."
    if suspect and A.spread > limits.FAR_TOO_FAR * max(A.signal_shape):
        yield (
            f"light would cross the grid {A.spread / 2 / max(A.signal_shape):.0f} times, and the "
            "patterns do not fit. Give the distances, the wavelength and the pixel in one unit."
        )
    if (unpredicted := found.misfit.unpredicted) >= limits.UNPREDICTED:
        masks = ", and that of the masks" if A.is_coded else ""
        few = bench.count < (2 - bench.real) * A.shape[1] and A.field_of_view is None
        yield "the fit does not predict pixels that it has not seen" + (
            f". {_remedy(A)}" if few else f", so {A.mismatch_words}{masks}."
        )
    if (moved := _moved(A.table, found.fit)) > limits.ASTRAY:
        close = f" {_remedy(A)}" if A.spread < limits.LEAST_SPREAD else ""
        yield (
            f"the distances have moved by {moved:.0%}, so the fit has probably gone astray. Check "
            f"them, and the order of the patterns.{close}"
        )
    if _shows_wrapping(A, found, wrapped):
        yield "the patterns fit badly at their edges, where the model has light that wraps round."
    if spread is None:
        yield "the passes ran out before the fit had settled and been measured. Raise max_passes."
        return
    if spread.kept > limits.KEPT or found.rival > limits.LARGEST_ERROR / 2:
        yield f"the patterns leave the phase open. {_remedy(A)}"
    if unpredicted > limits.DOUBTFUL and error > limits.LARGEST_DOUBTFUL_ERROR:
        yield (
            f"the misfit is far beyond the noise, and leaves x open by {error:.2g}. "
            f"Perhaps {A.mismatch_words}."
        )
    if not error <= limits.LARGEST_ERROR:
        cause = (
            "Much of the misfit is no noise, so check the model"
            if suspect
            else "More light would help"
        )
        yield f"the patterns leave x open by {error:.2g}. {cause}. {_remedy(A)}"


def _shows_wrapping(A: NearField, found: Evidence, wrapped: float) -> bool:
    """A camera that crops has other causes for a misfit at its edges."""
    crops = A.field_shape[1:] != A.signal_shape
    return found.rim > limits.RIM and wrapped > limits.WRAPPED / (1 if crops else 20)


def _remedy(A: NearField) -> str:
    if A.pattern_count > 1 and (spread := A.spread) < (side := max(A.signal_shape)) / 10:
        return (
            f"Over these distances the finest detail spreads by only {spread:.2g} of the {side} "
            "points, so the planes are too close to show it. If they are not, check the units."
        )
    return "Take more patterns, at other distances or behind masks, or give a Support as the prior."


def _with_the_elements(A: NearField, x: Array) -> float:
    """The part of x that repeats with the masks' elements. Gaps between those would be there."""
    if A.masks is None or not A.is_coded:
        return 0
    # A beam is the same in every mask, so only their ratios show where the elements end.
    sides = []
    for masks in A.masks.swapaxes(1, 2), A.masks:
        lines = masks[:, :: -(-masks.shape[1] // _LINES)]
        lines = lines * np.sign(lines[:1]).conj() / (np.abs(lines).max(axis=0) + 1e-30)
        edges = np.flatnonzero((np.abs(np.diff(lines)) > 0.01).any(axis=(0, 1)))
        sides.append(max(int(np.gcd.reduce(np.diff(edges[1:-1]))), 1) if len(edges) > 5 else 1)
    if sides == [1, 1]:
        return 0
    from scipy.ndimage import uniform_filter

    smooth = uniform_filter(size := np.abs(x), sides)
    weights = (
        smooth
        if A.field_of_view is None
        else smooth * (uniform_filter(1.0 * A.field_of_view, sides) > 0.99)
    )
    counts = np.floor_divide(x.shape, sides)
    detail = ((size - smooth) * weights)[: counts[0] * sides[0], : counts[1] * sides[1]]
    pattern = detail.reshape(counts[0], sides[0], counts[1], sides[1]).sum(axis=(0, 2))
    # A sample's own detail repeats a little by chance.
    beyond = max(pattern.var() - 3 * np.sum(detail**2) / pattern.size, 0)
    return float(math.sqrt(beyond) * pattern.size / (np.sum(smooth * weights) + 1e-30))


def _moved(given: Array, fit: Fit) -> float:
    """The most that a distance has changed, as a share of the longest."""
    changes = np.abs(fit.table - given)[:, DISTANCE]
    return float(changes.max() / (np.abs(given[:, DISTANCE]).max() + 1e-30))


def _refinements(given: Array, fit: Fit) -> Iterator[str]:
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
    if "positions" in fit.learned:
        yield "The error leaves out a ramp of phase, which only moves the patterns."


def _notes(A: NearField, found: Evidence, wrapped: float) -> Iterator[str]:
    bench = found.misfit.bench
    if wrapped > limits.WRAPPED or _shows_wrapping(A, found, wrapped):
        yield (
            f"About {_percent(wrapped)} of the light wraps round the periodic grid into the "
            "camera. Unless the sample repeats, enlarge the grid beyond the camera."
        )
    if len(blank := np.flatnonzero(~bench.lit)):
        yield f"Blank patterns were left out: {', '.join(map(str, blank))}."
    if bench.hot:
        yield f"{bench.hot} measurements were left out as hot or dead pixels."
    if (
        gaps := int(A.shape[0] * bench.lit.mean())
        - np.count_nonzero(bench.whole == bench.whole)
        - bench.hot
    ) > 0:
        yield f"{gaps} of {A.shape[0]} measurements were left out as not valid."


def _percent(share: float) -> str:
    return f"{100 * share:.{2 + (share >= 0.995)}g}%"


def _wrapped(A: NearField, fit: Fit) -> float:
    """Of the light on the farthest camera, the share whose rays have left the grid on their way."""
    far = int(np.argmax(np.abs(A.distances)))
    wave, space, staying = fit.x if A.masks is None else fit.x * A.masks[far], A.propagation, 1.0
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
        staying *= float(np.diff(direct, axis=0)[0] @ power) / arriving if arriving > 0 else 1
    return 1 - staying
