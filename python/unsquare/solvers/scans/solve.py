"""A scan's frames, from the user's units to the solver's and back."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array, Seed, real_numeric
from unsquare._options import as_generator
from unsquare._resources import keeps_to_threads, require_memory, thread_count
from unsquare.backends import Cpu
from unsquare.channels import Channel
from unsquare.channels.detector import Detector
from unsquare.data.batch import Batch
from unsquare.data.frames import Frames
from unsquare.data.intensities import Intensities
from unsquare.data.result import unsolved_fields
from unsquare.operators import FreeSpace, Operator, Ptychography
from unsquare.operators.ptychography import LEAST_SPAN
from unsquare.operators.windows import Windowed, intensity
from unsquare.solvers.call import Call
from unsquare.solvers.joint import Meter
from unsquare.solvers.scans import limits
from unsquare.solvers.scans.changes import Request
from unsquare.solvers.scans.gauge import norm
from unsquare.solvers.scans.judge import judge
from unsquare.solvers.scans.scan import MARGIN, Fit, Scan
from unsquare.solvers.scans.search import Evidence, search
from unsquare.solvers.scans.trials import Axes, Trials
from unsquare.solvers.verdict.rings import unmeasured_rings

_NEAREST = 8


def solve_scan(call: Call) -> dict[str, Any]:
    """The fields of a `Result`. Its field of view is what all the solved items share."""
    A, intensities = call.A, call.intensities
    assert isinstance(A, Windowed)
    require_memory((96 + 2 * call.threads) * A.shape[1] * A.real_dtype.itemsize, "a scan's fit")
    batch, views, learned = call.batch(scan_fields(A)), [], set[str]()
    starts = None if call.x0 is None else batch.starts(call.x0)
    with batch.showing(call.progress, "reconstruct"):
        for item in range(intensities.count):
            items, frames = np.array([item]), intensities.frames(item, A)
            if not frames.has_light:
                intensities.unusable[item] = "y has no light, or no valid and finite value"
                continue
            scan = make_scan(
                A, frames, call.channel, call.plan.entropy, call.threads, call.max_passes
            )
            start = scan.start(A.modes, A.places, scan.used, intensities.exposures(items)[0])
            if starts is not None:
                start = _started_at(scan, start, starts(items))
            if batch.watched:
                scan.meter.report = _reporter(scan, batch, items)
            found = search(scan, start, _request(call, scan))
            batch.record(items, **(fields := _fields(scan, found)))
            learned |= found.fit.learned
            views.append((fields["converged"], found.view))
    intensities.require_some_usable()
    view = np.logical_and.reduce([v for good, v in views if good] or [views[0][1]])
    inner = None if A.is_spectral else view[MARGIN:-MARGIN, MARGIN:-MARGIN].copy()
    unlearned = dict.fromkeys({"background", "exposure"} - learned)
    return batch.finish(intensities.unusable) | unlearned | {"field_of_view": inner}


def scan_fields(A: Operator) -> dict[str, Any]:
    """As `unsolved_fields`, for a scan."""
    fields = unsolved_fields(["background", "exposure"], A.pattern_count)
    return fields | unmeasured_rings() | {"operator": None}


def _request(call: Call, scan: Scan) -> Request:
    optional, asked = (
        frozenset("probe" if name == "pupil" else name for name in names) for names in call.unknowns
    )
    asked |= {"probe"} if "modes" in asked else set()
    plan = call.plan

    def unit(fit: Fit) -> float:
        return norm(_in_user_units(scan, fit)[0]) / (norm(scan.x(fit)) or 1)

    return Request(
        optional - asked,
        asked,
        float(plan.prior is not None or not call.insists),
        plan.tol,
        plan.prior,
        call.insists,
        unit,
    )


def _reporter(scan: Scan, batch: Batch, items: Array) -> Callable[[int, Fit], None]:
    return lambda passes, fit: batch.report(items, passes, lambda _: _in_user_units(scan, fit)[0])


def _fields(scan: Scan, found: Evidence) -> dict[str, Any]:
    fit, passes = found.fit, int(min(math.ceil(scan.meter.spent), scan.meter.most))
    converged, error, message = judge(scan, found, passes)
    x, modes, exposure = _in_user_units(scan, fit)
    changed = fit.learned & {"probe", "positions"}
    refined = scan.A.refined(modes, fit.places - MARGIN) if changed else scan.A
    spread = {} if found.spread is None else vars(found.spread)
    return {
        "x": x.reshape(1, -1),
        "converged": converged,
        "error_estimate": error,
        "residual": found.residual,
        "passes": passes,
        "message": message,
        "operator": np.fromiter([refined], object),
        "background": fit.background * scan.frames.mean,
        "exposure": exposure,
        **{name: spread[name] for name in spread.keys() & {"resolution", "agreement"}},
    }


def make_scan(
    A: Windowed, frames: Frames, noise: Channel | None, entropy: int, threads: int, most: float
) -> Scan:
    span = np.ptp(A.places, axis=0).max()
    if not A.is_spectral and len(A.places) > 1 and span < LEAST_SPAN:
        raise ValueError(f"expected positions in pixels of x, but they span only {span:.3g}")
    detector = Detector.of(frames.sampled, frames.mean, noise, corrected=frames.corrected)
    rng = np.random.default_rng(entropy)
    return Scan(A, frames, detector, Cpu(threads), Meter(most), rng, _not_blank(A, frames))


def _not_blank(A: Windowed, frames: Frames) -> Array:
    from scipy.spatial import KDTree

    levels = frames.levels
    # In Fourier ptychography, frames beside the brightest are dark by right.
    doubtful = np.flatnonzero((levels < limits.BLANK * levels.max()) & (not A.is_spectral))
    lit = levels > 0
    if len(doubtful) and len(levels) > _NEAREST:
        around = KDTree(A.places).query(A.places[doubtful], _NEAREST + 1)[1]
        lit[doubtful] = levels[doubtful] >= limits.BLANK * np.quantile(levels[around], 0.6, axis=1)
    return np.flatnonzero(lit & (frames.counts > 0))


def _started_at(scan: Scan, start: Fit, x0: Array) -> Fit:
    canvas = np.pad(scan.A.to_canvas(x0.reshape(scan.A.signal_shape)), MARGIN, "edge")
    beam, overlaps = intensity(start.modes), scan.overlaps(start, scan.used)
    wanted, found = (np.sum(overlaps.gather(np.abs(c) ** 2) * beam) for c in (start.canvas, canvas))
    return replace(
        start, canvas=(canvas * math.sqrt(wanted / max(found, 1e-30))).astype(scan.A.dtype)
    )


def _in_user_units(scan: Scan, fit: Fit) -> tuple[Array, Array, Array]:
    """x, the modes and the exposures. A refined probe carries the units of y, or else x does."""
    A, level = scan.A, fit.exposure[scan.used].mean() if "exposure" in fit.learned else 1
    unit, x = math.sqrt(scan.frames.mean * level), scan.x(fit)
    modes = fit.modes * unit
    if scan.A.is_spectral or "probe" not in fit.learned:
        factor = math.sqrt(
            np.sum(intensity(modes.astype(complex))) * len(A.places) / A.squared_norm
        )
        x = x * factor * (np.sign(x.sum()).conj() or 1)
        modes = modes / factor if "probe" in fit.learned else A.modes
    exposure = np.zeros(len(A.places))
    exposure[scan.used] = fit.exposure[scan.used] / level
    return np.array(x, A.dtype), modes, exposure


@keeps_to_threads
def guess_probe(
    y: ArrayLike,
    positions: ArrayLike,
    *,
    valid: ArrayLike | None = None,
    centered: bool | None = None,
    propagation: FreeSpace | None = None,
    seed: Seed = 0,
    threads: int | None = None,
) -> Array:
    """A probe of one mode, in single precision, that `reconstruct` can start from.

    Its spectrum is the root of the mean frame. In the far field, about twenty values of defocus are
    each fitted briefly to the middle of the scan, and frames that were left out choose among them.
    The arguments are those of `Ptychography` and `reconstruct`.
    """
    shape = y.shape if isinstance(y, np.ndarray) else real_numeric(y, "y").shape
    if len(shape) != 3:
        raise ValueError(f"expected the frames of one scan, (K, h, w), as y, but got {shape}")
    A = Ptychography(
        np.ones(shape[1:], np.complex64), positions, centered=centered, propagation=propagation
    )
    frames = Intensities(A, y, valid).frames(0, A)
    if not frames.has_light:
        raise ValueError("expected frames with some light, but y has none that is valid")
    scan = make_scan(
        A, frames, None, int(as_generator(seed).integers(2**62)), thread_count(threads), math.inf
    )
    if len(scan.used) < 4:
        raise ValueError(
            f"expected four frames or more that are not blank, but got {len(scan.used)}"
        )
    with np.errstate(all="ignore"):
        trial = Trials(scan, np.ones(len(A.places))).guess(Axes())
    return np.asarray(trial.modes[0] * math.sqrt(frames.mean))
