"""Finds distances and shifts that are too far out for a descent, from the patterns' likeness."""

from dataclasses import replace

import numpy as np
import scipy

from unsquare._arrays import Array
from unsquare.operators.near_field import DISTANCE, SHIFT
from unsquare.solvers.benches import limits, metric
from unsquare.solvers.benches.bench import Bench, Fit

_MOST_TRIES = 15
_SIDE = 256


def registered(bench: Bench, start: Fit, best: Fit, names: frozenset[str]) -> Fit | None:
    """A new start, with each frame where a rough x gives the pattern most like its own.

    That x is clear behind masks, and otherwise the first hologram taken back to the sample.
    Returns None if the ``best`` fit so far has its frames there already.
    """
    A = bench.near
    if A is None or not names or not bench.meter.allows(8 * _MOST_TRIES):
        return None
    seen = np.sqrt(np.maximum(bench.frames(bench.y), 0))
    seen = np.where(np.isnan(seen), np.nanmean(seen, axis=(1, 2), keepdims=True), seen)
    np.nan_to_num(seen, copy=False)
    rough = start
    if A.masks is None:
        fields = np.zeros((A.pattern_count, *A.signal_shape), A.dtype)
        first = int(np.argmax(bench.lit))
        fields[first][A.camera] = (
            (seen[first] - seen[first].mean()).repeat(A.binning, 0).repeat(A.binning, 1)
        )
        A.native.backward(
            (x := np.empty_like(start.x)).reshape(1, -1),
            fields.reshape(len(fields), -1),
            bench.backend.threads,
        )
        rough = replace(start, x=x + seen[first].mean())
    measured = _spectra(seen).conj()
    # How far a frame may have moved, in the order of a correlation.
    moves = np.stack(
        np.meshgrid(*(np.fft.fftfreq(n, 1 / n) for n in measured.shape[1:]), indexing="ij"), -1
    ).reshape(-1, 2)
    near = np.flatnonzero(
        np.all(np.abs(moves) <= np.divide(measured.shape[1:], 4) * ("positions" in names), axis=1)
    )
    members = metric.groups(bench, "distance").reshape(-1, len(seen), 4)[:, :, DISTANCE] * (
        "distance" in names
    )

    def likeness(changes: Array) -> tuple[Array, Array]:
        """For each frame at its distance times one plus that, the best correlation and its move."""
        table = start.table.copy()
        table[:, DISTANCE] *= 1 + changes
        model = _spectra(bench.frames(bench.amplitudes(replace(rough, table=table))))
        found = scipy.fft.ifft2(model * measured).real.reshape(len(seen), -1)[:, near]
        return found.max(axis=1), moves[near[found.argmax(axis=1)]]

    # In steps that turn the finest detail by half a turn against the coarsest, and then finer ones.
    space = A.propagation
    finest = 2 / (space.spread(np.abs(A.distances).max()) + 1e-9)
    changes, reach = np.zeros(len(seen)), limits.FARTHEST
    while members.any():
        tries = np.linspace(-reach, reach, 2 * min(int(reach / finest) + 1, _MOST_TRIES) + 1)
        scores = np.array([likeness(changes + change * members.any(axis=0))[0] for change in tries])
        changes += tries[np.argmax(scores @ members.T, axis=0)] @ members
        if (reach := tries[1] - tries[0]) <= finest or not bench.meter.allows(4 * _MOST_TRIES):
            break
    table = start.table.copy()
    table[:, DISTANCE] *= 1 + changes
    free = metric.groups(bench, "positions").sum(axis=0).reshape(table.shape)[:, SHIFT]
    table[:, SHIFT] -= likeness(changes)[1] * A.binning * free
    apart = np.abs(table - best.table - [best.plane, 0, 0, 0])
    if (
        apart[:, SHIFT].max() <= A.binning
        and space.spread(apart[:, DISTANCE].max() * space.wavelength) <= 2
    ):
        return None
    return replace(start, table=table)


def _spectra(frames: Array) -> Array:
    """Of the middle of each, with its mean taken out and a norm of one."""
    middle = frames[:, *(slice(max(n - _SIDE, 0) // 2, (n + _SIDE) // 2) for n in frames.shape[1:])]
    middle = middle - middle.mean(axis=(1, 2), keepdims=True)
    sizes = np.sqrt(np.sum(middle**2, axis=(1, 2), keepdims=True)) + 1e-30
    return np.asarray(scipy.fft.fft2(middle / sizes))
