"""Hot pixels and cosmic rays: the few measurements that a fit to the others cannot explain."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array
from unsquare._statistics import sample_step
from unsquare.backends import column
from unsquare.channels import Channel
from unsquare.data.calibration import as_calibrated
from unsquare.data.intensities import Block
from unsquare.operators import Operator
from unsquare.solvers.driver import OUTLIERS, Fields, has_converged
from unsquare.solvers.spikes import FAR, MOST, SAMPLE
from unsquare.solvers.verdict import limits

# Among fewer measurements, nothing says what an ordinary misfit is.
_FEWEST = 256
# Speckle exceeds ln n + this many means in one item of a thousand.
_SPECKLE_TAIL = 7
# A misfit below this share of the usual amplitude is rounding, or as harmless.
_SLIGHT = 1e-3
# The share of the squared misfit that is worth another solve, if the last converged, and if not.
_WORTH, _WORTH_AFTER_FAILURE = 0.005, 0.1
# The share of the squared misfit in that tail. Gaussian values have a tenth there.
_HEAVY = 0.25
_ROUNDS, _LEAST_PASSES = 5, 30

PEAK = "peak"
"""A field that no result keeps: the misfits' 16-norm, over their root mean square."""


@dataclass(frozen=True)
class Screen:
    """Leaves out what looks wrong, solves, and takes back whatever the solution predicts."""

    A: Operator
    channel: Channel
    real: bool
    threads: int
    max_passes: float
    together: bool
    """Whether the items of a block share a prior, and so are solved again as one."""
    fit: Callable[[Block, Array, Array], Fields]
    """fit(some items, their rows in the block, the passes that they have spent)"""

    def solve(self, block: Block) -> Fields:
        """The block's fields, with how many measurements of each item are left out."""
        everything, spikes = np.arange(len(block.items)), self._spikes(block)
        spiky = spikes is not None and spikes.any(axis=1)
        if spikes is not None and not self._is_speckle:
            spikes = None  # They may well be real, so they are doubted only if the solve fails.
        counts = np.zeros_like(everything) if spikes is None else spikes.sum(axis=1)
        fields = self.fit(block.without(spikes, self.channel), everything, 0 * counts)
        peaked = self._may_matter(fields) & (fields["residual"] > limits.EXACT)
        doubtful = peaked | (counts > 0) | (spiky & ~has_converged(fields))
        doubtful &= self._can_go_on(fields)
        rows = np.flatnonzero(doubtful & (self.A.shape[0] >= _FEWEST))
        for group in [everything] * (len(rows) > 0) if self.together else rows[:, np.newaxis]:
            part, own = block.take(group), {name: values[group] for name, values in fields.items()}
            out = np.zeros(part.y.shape, bool) if spikes is None else spikes[group]
            own, out = self._revise(part, group, own, out)
            counts[group] = out.sum(axis=1)
            for name, values in own.items():
                fields[name][group] = values
        return fields | {OUTLIERS: counts}

    def _may_matter(self, fields: Fields) -> Array:
        """Whether some misfit may be far out and, if the fit has converged, be worth a solve.

        Among millions of counts a few always are far out. But the squares of those beyond t sum to
        at most Σ misfit¹⁶ / t¹⁴.
        """
        far, peak = FAR - 1, fields[PEAK]
        share = (peak / far) ** 14 * peak**2 / self.A.shape[0]
        return np.asarray((peak > far) & ((share > _WORTH) | ~has_converged(fields)))

    def _revise(
        self, block: Block, rows: Array, fields: Fields, out: Array
    ) -> tuple[Fields, Array]:
        """Until what is left out is what the fit refutes. If that never converges, it is undone."""
        first, first_out = fields, out
        for turn in range(_ROUNDS):
            if not self._can_go_on(fields).all():
                break
            fields["passes"] += 1
            found = self._refuted(block, fields, out)
            if turn == 0 and (spikes := self._spikes(block)) is not None:
                found |= spikes & ~has_converged(fields)[:, np.newaxis]
            if np.array_equal(found, out):
                break
            fields, out = (
                self.fit(block.without(found, self.channel), rows, fields["passes"]),
                found,
            )
        if (
            has_converged(fields).sum() <= has_converged(first).sum()
            and not has_converged(fields).all()
        ):
            return first | {"passes": fields["passes"]}, first_out
        return fields, out

    def _can_go_on(self, fields: Fields) -> Array:
        return np.asarray(fields["passes"] + _LEAST_PASSES <= self.max_passes)

    def _spikes(self, block: Block) -> Array | None:
        """Values that no speckle reaches. Where the light is uneven, they must also stand alone."""
        n, real_field = self.A.shape[0], self.real and self.A.is_real
        reach = (math.log(n) + _SPECKLE_TAIL) * (1 + real_field)
        rows = np.flatnonzero(block.y.max(axis=1) > reach * block.mean)
        if len(rows) == 0 or n < _FEWEST:
            return None
        spikes = np.zeros(block.y.shape, bool)
        for row in rows:
            y = block.y[row] if block.valid is None else block.y[row, block.valid[row]]
            sample = y[:: sample_step(len(y), SAMPLE)].astype(float)
            # Noise and a background lengthen the tail, so the mean is read off that tail itself.
            mean = np.quantile(sample, 1 - MOST) / (5.4 if real_field else 3.9)
            spikes[row] = (block.y[row] > 1.25 * reach * mean) & (mean > 0)
            if not self._is_speckle:
                at = np.flatnonzero(spikes[row])
                around = block.y[row].take(at[:, np.newaxis] + [-2, -1, 1, 2], mode="wrap")
                spikes[row, at] = block.y[row, at] > reach * np.median(around, axis=1)
        return spikes if spikes.any() else None

    @property
    def _is_speckle(self) -> bool:
        return self.A.conditioned()[1] is None and self.A.is_random

    def _misfits(self, block: Block, fields: Fields) -> tuple[Array, Array, Array]:
        """√y − |Ax|, which is zero where y allows any |Ax|; then y, and |Ax|. E|z|² is one."""
        block = as_calibrated(block, fields)
        y, x = block.normalised(self.A.real_dtype), fields["x"]
        x = x * column(block.mean**-0.5, x)
        fit = self.A.amplitude_rows(x, self.threads)
        misfit = np.sqrt(np.maximum(y, 0)) - fit
        if block.saturated is not None:
            misfit[block.saturated & (misfit < 0)] = 0
        return misfit if block.valid is None else misfit * block.valid, y, fit

    def _refuted(self, block: Block, fields: Fields, out: Array) -> Array:
        """What to leave out next, which is ``out`` itself unless the change is worth a solve."""
        found = out.copy()
        for row, (misfit, y, fit) in enumerate(zip(*self._misfits(block, fields), strict=True)):
            valid = np.ones(len(y), bool) if block.valid is None else block.valid[row]
            converged = has_converged(fields)[row]
            far = _far_from_fit(misfit, y, fit, np.flatnonzero(valid & ~out[row]))
            if not (converged or out[row].any()):
                far |= _heavy_tail(misfit)
            if not (converged and self._is_speckle):
                # Such a fit may be wrong in a few places, so only gross excesses count against y.
                far &= y > 2 * fit**2
            kept, worth = misfit[~out[row]], _WORTH if converged else _WORTH_AFTER_FAILURE
            matters = np.sum(misfit[far & ~out[row]] ** 2) > worth * (kept @ kept)
            cleared = converged and np.any(out[row] & ~far)
            if (matters or cleared) and far.sum() <= MOST * valid.sum():
                found[row] = far
        return found


def _heavy_tail(misfit: Array) -> Array:
    """The largest excesses, if they hold much of the misfit. A failed fit may have bent to them."""
    tail = misfit > np.quantile(misfit[:: sample_step(len(misfit), SAMPLE)], 1 - 0.75 * MOST)
    return np.asarray(tail & (np.sum(misfit[tail] ** 2) > _HEAVY * (misfit @ misfit)))


def _far_from_fit(misfit: Array, y: Array, fit: Array, trusted: Array) -> Array:
    """Where the misfit is far beyond that of measurements as bright, in amplitude and in intensity.

    Shot noise is even in the one and read noise in the other, so no noise is far in both.
    """
    sample = trusted[:: sample_step(len(trusted), SAMPLE)]
    sample = sample[np.argsort(fit[sample])]
    # Groups of like brightness, which are smallest at the two ends.
    ends = [size for size in 64 * 4 ** np.arange(5) if 3 * size <= len(sample)]
    groups = np.split(sample, [*ends, *(len(sample) - size for size in reversed(ends))])
    excess = y - fit**2
    # A tenth of Gaussian values are beyond 1.645 deviations.
    amplitude, intensity = (
        np.array([np.quantile(np.abs(values[group]), 0.9) for group in groups]) * FAR / 1.645
        for values in (misfit, excess)
    )
    # Dark pixels mostly count nothing, which hides what one photon would do to them.
    amplitude = np.maximum.accumulate(amplitude[::-1])[::-1]
    photon = np.min(y[sample], where=y[sample] > 0, initial=np.inf)
    least = max(amplitude[-1], _SLIGHT * math.sqrt(np.mean(fit[sample] ** 2)))
    at = np.flatnonzero(np.abs(misfit) > least)
    group = np.searchsorted([fit[group[-1]] for group in groups[:-1]], fit[at])
    # The few that outshine the last group, as a zero order does, may be as far out in proportion.
    brighter = np.maximum(fit[at] / max(np.median(fit[groups[-1]]), 1e-30), 1)
    far = np.zeros(len(y), bool)
    far[at] = (np.abs(misfit[at]) > amplitude[group] * brighter) & (
        np.abs(excess[at]) > np.maximum(intensity[group], FAR * photon)
    )
    return far
