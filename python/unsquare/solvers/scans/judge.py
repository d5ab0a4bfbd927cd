"""Whether a scan's fit can be believed, and how to say so. It takes no pass."""

import math
from collections.abc import Iterator

import numpy as np

from unsquare.operators.windows import intensity
from unsquare.solvers.scans import limits
from unsquare.solvers.scans.gauge import trends
from unsquare.solvers.scans.scan import Fit, Scan
from unsquare.solvers.scans.search import Evidence
from unsquare.solvers.scans.trials import Axes, filled


def judge(scan: Scan, found: Evidence, passes: int) -> tuple[bool, float, str]:
    """Whether it has converged, its error and its message."""
    error = 1.0
    if found.spread is not None:
        # Noise averages over all the measurements that each unknown has. A wrong model need not.
        redundancy = scan.frames.counts.sum() / 2 / np.count_nonzero(found.view)
        wrong = found.systematic * min(max(found.systematic / limits.SLIGHT - 1, 0), 1)
        error = found.spread.error * math.sqrt(limits.WIDENING**2 + wrong * redundancy)
        # Frames with few neighbours can hide errors from the refit too.
        error *= math.hypot(1, 1 / max(found.overlap, limits.LEAST_OVERLAP))
        error = math.hypot(error, found.grid_error, _traded(scan, found.fit))
    reason = next(_objections(scan, found, error), None)
    if reason is not None:
        return (
            False,
            min(max(error, 1), 2**0.5),
            " ".join([f"Not recovered: {reason}", *_notes(scan, found)]),
        )
    lines = [f"Converged in {passes} passes, to an estimated error of {error:.2g}."]
    if found.systematic > limits.SLIGHT:
        lines.append(f"That allows for {found.systematic:.0%} of the misfit that is no noise.")
    return True, error, " ".join([*lines, *_refinements(scan, found), *_notes(scan, found)])


def _moved(scan: Scan, fit: Fit) -> float:
    """How far the positions have, as a root mean square."""
    return math.sqrt((fit.places - scan.A.places)[scan.used].var(axis=0).sum())


def _traded(scan: Scan, fit: Fit) -> float:
    """The error in x from a trend that the exposures should have, or should not."""
    if "exposure" not in fit.learned or scan.A.is_spectral:
        return 0
    logs, basis = np.log(fit.exposure[scan.used]), trends(fit.places[scan.used], 2)
    trend = basis @ np.linalg.lstsq(basis, logs)[0]
    by_chance = np.std(logs - trend) / 2 * math.sqrt((2 if fit.drifts else 15) / len(logs))
    return math.hypot(by_chance, np.std(trend) * (fit.drifts and "probe" in fit.learned))


def _objections(scan: Scan, found: Evidence, error: float) -> Iterator[str]:
    A, name = scan.A, scan.A.counted
    if scan.A.is_far and (looks := looks_centred(scan.frames.pattern)) != A.centered:
        failed = (found.unpredicted or 0) >= limits.UNPREDICTED
        if failed or not A.centering_stated:
            where = "in the middle" if looks else "at the corners"
            yield f"the frames seem to have their zero frequency {where}. Pass centered={looks}."
    if found.other_axes:
        likeliest, *mirror = (axes.words(name) for axes in found.other_axes)
        yield f"the {name} have the wrong orientation. They fit with {likeliest}." + "".join(
            f" A {A.lens} of the opposite defocus would give the mirror image, with {words}."
            for words in mirror
        )
    if len(scan.used) < 4:
        yield f"{len(scan.used)} frames are too few to check one another."
    held = f"the {A.lens} is wrong, " * ("probe" not in found.fit.learned)
    if found.unpredicted is None:
        yield "there were too few passes to hold frames out and judge the fit. Raise max_passes."
    elif found.unpredicted >= limits.UNPREDICTED and found.overlap >= 2 * limits.LEAST_OVERLAP:
        yield (
            f"the fit does not predict frames that it has not seen, so {A.mismatch_words}. "
            f"Or {held}there is too little light, or nothing in the beam."
        )
    elif found.unpredicted >= limits.UNPREDICTED or found.overlap < limits.LEAST_OVERLAP:
        yield (
            f"the frames overlap too little: by this {A.lens}, {max(found.overlap, 0):.1f} others "
            "see what one does. Scan in smaller steps, so that two or more do."
        ) + f" Or else {A.mismatch_words}." * (found.unpredicted >= limits.UNPREDICTED)
    if found.twin:
        yield (
            f"the probe has turned into the twin of the given one. Either the {name} have the "
            f"wrong orientation, and fit with {Axes().opposite.words(name)}, or its defocus has "
            "the wrong sign."
        )
    if found.spread is None:
        yield "the passes ran out before the fit had settled and been measured. Raise max_passes."
    moved = _moved(scan, found.fit)
    if moved > limits.ASTRAY and found.systematic > limits.SLIGHT:
        yield (
            f"the {name} have moved by {moved:.2g} points and still do not fit, so the fit has "
            f"probably gone astray. Check their scale, or give a better {A.lens}."
        )
    if (parts := _parts(scan, found)) > 1:
        yield f"the scan is in {parts} parts that do not overlap, so each has a phase of its own."
    if found.moved_by_prior > 2 * error:
        yield "the frames contradict the prior: it moves x by far more than they leave open."
    if not error <= limits.LARGEST_ERROR:
        yield f"the frames leave x open by {error:.2g}. There is too little light, or overlap."


def looks_centred(pattern: np.ndarray) -> bool:
    """Whether the light of a far field is nearer the middle of its frame than the corners."""
    waves = np.ix_(*(np.cos(2 * np.pi * np.arange(n) / n) for n in pattern.shape))
    return bool(np.sum(filled(pattern) * sum(waves)) < 0)


def _parts(scan: Scan, found: Evidence) -> int:
    from scipy.ndimage import label

    if scan.A.is_spectral:
        return 1
    light = scan.overlaps(found.fit, scan.used).scatter(intensity(found.fit.modes))
    parts = label(light > 0.1 * light[found.view].min())[0]
    sizes = np.bincount(parts[found.view])
    return int(np.count_nonzero(sizes > 0.01 * sizes.sum()))


def _refinements(scan: Scan, found: Evidence) -> Iterator[str]:
    fit, A = found.fit, scan.A
    words = {
        "probe": f"the {A.lens}" + f" in {len(fit.modes)} modes" * (len(fit.modes) > 1),
        "positions": f"the positions (by {_moved(scan, fit):.2g} points)",
        "exposure": "the exposures",
        "background": "a background",
    }
    if refined := [text for name, text in words.items() if name in fit.learned]:
        yield f"Refined {', '.join(refined)}."
    if fit.learned & {"probe", "positions"}:
        yield "The error leaves out the origin, a ramp of phase and a factor."
    if found.grid_error:
        yield "The scan is on a regular grid, so whatever repeats with it was given to the probe."


def _notes(scan: Scan, found: Evidence) -> Iterator[str]:
    count, n = scan.A.measurement_shape[0], len(scan.used) * math.prod(scan.A.pattern_shape)
    if len(blank := np.setdiff1d(np.arange(count), scan.used)):
        listed = ", ".join(map(str, blank[:10])) + ", …" * (len(blank) > 10)
        yield f"{len(blank)} blank frames were left out: {listed}."
    if (gaps := n - int(scan.frames.counts[scan.used].sum())) > 0:
        yield f"{gaps} of {n} measurements were left out as not valid."
