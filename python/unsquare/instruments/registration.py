"""Finds distances and shifts that are too far out for a descent, from the patterns' likeness."""

from collections.abc import Collection
from typing import TYPE_CHECKING, cast

import numpy as np
import scipy

from unsquare._arrays import Array
from unsquare.solvers.fit.experiment import Offer
from unsquare.solvers.fit.findings import Findings
from unsquare.solvers.fit.state import OBJECT, Fit

if TYPE_CHECKING:
    from unsquare.instruments.near_field import Bench

_MOST_TRIES = 15
_SIDE = 256
_FARTHEST = 0.07
"""Of a distance: how far from the stated one the search looks."""


def registered(found: Findings, allowed: Collection[str]) -> Offer | None:
    """A new start, with each frame where a rough x gives the pattern most like its own.

    Returns None if the fit leaves only noise, or has its frames there already.
    """
    bench, best = cast("Bench", found.experiment), found.fit
    if not found.misfit.is_suspect(0) or not bench.budget.allows(8 * _MOST_TRIES):
        return None
    A, stated = bench.A, bench.stated()
    distances, shifts = _likeliest(bench, stated, moves_distances="distance" in allowed)
    apart = np.abs(distances - best["distance"]).max() * A.propagation.wavelength
    if np.abs(shifts - best["positions"]).max() <= A.binning and A.propagation.spread(apart) <= 2:
        return None
    start = stated.with_values({"distance": distances, "positions": shifts})
    start = start.freeing(*(name for name in ("distance", "positions") if name in allowed))
    # If the shifts are held, only a tilt of the beam can have moved the patterns.
    return Offer(start if "positions" in allowed else bench.shifts.restored(bench, start, stated))


def _likeliest(bench: "Bench", start: Fit, *, moves_distances: bool) -> tuple[Array, Array]:
    """The distances and the shifts. The rough x is clear, or else the first hologram taken back."""
    A = bench.A
    seen = np.sqrt(np.maximum(bench.as_frames(bench.fitted), 0))
    seen = np.where(np.isnan(seen), np.nanmean(seen, axis=(1, 2), keepdims=True), seen)
    np.nan_to_num(seen, copy=False)
    rough = start
    if A.masks is None:
        fields = np.zeros((A.pattern_count, *A.signal_shape), A.dtype)
        first = int(np.argmax(bench.is_lit))
        fields[first][A.camera] = (
            (seen[first] - seen[first].mean()).repeat(A.binning, 0).repeat(A.binning, 1)
        )
        A.native.backward(
            (x := np.empty_like(start[OBJECT])).reshape(1, -1),
            fields.reshape(len(fields), -1),
            bench.backend.threads,
        )
        rough = start.with_values({OBJECT: bench.object_of(x + seen[first].mean(), start)})
    measured = _spectra(seen).conj()
    # How far a frame may have moved, in the order of a correlation.
    moves = np.stack(
        np.meshgrid(*(np.fft.fftfreq(n, 1 / n) for n in measured.shape[1:]), indexing="ij"), -1
    ).reshape(-1, 2)
    near = np.flatnonzero(np.all(np.abs(moves) <= np.divide(measured.shape[1:], 4), axis=1))
    groups = bench.distance.groups
    members = 1.0 * (groups == np.c_[np.arange(groups.max() + 1 if moves_distances else 0)])

    def likeness(changes: Array) -> tuple[Array, Array]:
        """For each frame at its distance times one plus that, the best correlation and its move."""
        moved = rough.with_values({"distance": start["distance"] * (1 + changes)})
        model = _spectra(bench.as_frames(bench.amplitudes(moved)))
        found = scipy.fft.ifft2(model * measured).real.reshape(len(seen), -1)[:, near]
        return found.max(axis=1), moves[near[found.argmax(axis=1)]]

    # In steps that turn the finest detail by half a turn against the coarsest, and then finer ones.
    space = A.propagation
    finest = 2 / (space.spread(np.abs(A.distances).max()) + 1e-9)
    changes, reach = np.zeros(len(seen)), _FARTHEST
    while members.any():
        tries = np.linspace(-reach, reach, 2 * min(int(reach / finest) + 1, _MOST_TRIES) + 1)
        scores = np.array([likeness(changes + change * members.any(axis=0))[0] for change in tries])
        changes += tries[np.argmax(scores @ members.T, axis=0)] @ members
        if (reach := tries[1] - tries[0]) <= finest or not bench.budget.allows(4 * _MOST_TRIES):
            break
    moved = likeness(changes)[1] * A.binning * (bench.shifts.groups >= 0)[:, np.newaxis]
    return start["distance"] * (1 + changes), start["positions"] - moved


def _spectra(frames: Array) -> Array:
    """Of the middle of each, with its mean taken out and a norm of one."""
    middle = frames[:, *(slice(max(n - _SIDE, 0) // 2, (n + _SIDE) // 2) for n in frames.shape[1:])]
    middle = middle - middle.mean(axis=(1, 2), keepdims=True)
    sizes = np.sqrt(np.sum(middle**2, axis=(1, 2), keepdims=True)) + 1e-30
    return np.asarray(scipy.fft.fft2(middle / sizes))
