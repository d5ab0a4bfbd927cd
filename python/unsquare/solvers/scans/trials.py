"""Quick fits to the middle of a scan, which choose among probes and among readings of the axes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy

from unsquare._arrays import Array
from unsquare.operators.ptychography import transfer_of
from unsquare.solvers.scans import limits
from unsquare.solvers.scans.descent import descend
from unsquare.solvers.scans.gauge import orthogonal
from unsquare.solvers.scans.held_out import Split
from unsquare.solvers.scans.scan import Scan

_FRAMES = 100
_SWEEPS = 3
# The root-mean-square radii that are tried for a probe, as shares of its window.
_RADII = np.array([0.02, 0.04, 0.065, 0.09, 0.12, 0.15, 0.185, 0.225, 0.27, 0.32])


@dataclass(frozen=True)
class Axes:
    """A reading of the positions: their columns in this order, times these signs."""

    order: tuple[int, int] = (0, 1)
    signs: tuple[int, int] = (1, 1)

    @classmethod
    def every(cls) -> Iterator["Axes"]:
        signs = (1, 1), (1, -1), (-1, 1), (-1, -1)
        return (cls(order, pair) for order in ((0, 1), (1, 0)) for pair in signs)

    @property
    def opposite(self) -> "Axes":
        return Axes(self.order, (-self.signs[0], -self.signs[1]))

    def words(self, name: str) -> str:
        swapped = self.order == (1, 0)
        rows, columns = (sign < 0 for sign in self.signs)
        flipped = "both axes" if rows and columns else "the rows" if rows else "the columns"
        changes = ["the axes swapped"] * swapped + [f"{flipped} flipped"] * (rows or columns)
        code = name + "[:, ::-1]" * swapped + f" * {list(self.signs)}" * (rows or columns)
        return f"{' and then '.join(changes)} ({code})"


@dataclass(frozen=True)
class Trial:
    axes: Axes
    modes: Array
    misfits: Array
    """Of the frames that were held out."""

    @property
    def misfit(self) -> float:
        return float(np.nan_to_num(self.misfits.sum(), nan=math.inf))


class Trials:
    def __init__(self, scan: Scan, exposure: Array) -> None:
        self._scan, self._exposure = scan, exposure
        places, self._middle = scan.A.places, scan.A.middle(scan.used)
        nearest = scan.used[np.argsort(np.hypot(*(places[scan.used] - self._middle).T))]
        rows = np.sort(nearest[: _FRAMES // (1 + scan.A.is_spectral)])
        inner = nearest[1 : max(2, len(rows) * 3 // 5)]
        held = np.sort(scan.rng.choice(inner, max(1, len(inner) // 4), replace=False))
        self.split = Split(scan, np.setdiff1d(rows, held), held)
        # Dark-field frames tell most of the axes.
        self._weights = 1 / (self.split.chance() + 1e-30) if scan.A.is_spectral else 1

    def run(self, modes: Array, axes: Axes, *, refine: bool = True) -> Trial:
        scan, split = self._scan, self.split
        # In Fourier ptychography a step across is worth another angle than one down.
        units = np.array(scan.A.pattern_shape) ** scan.A.is_spectral
        offsets = ((scan.A.places - self._middle) / units)[:, axes.order] * axes.signs * units
        start = scan.start(
            modes, self._middle + offsets, np.r_[split.fitted, split.held], self._exposure
        )
        start = start.learning(*["probe"] * (refine and not scan.A.is_spectral))
        # Every trial meets the frames in one order.
        quiet = replace(scan, rng=np.random.default_rng(0))
        fit = quiet.sweep(start, split.fitted, _SWEEPS, told=False)
        if scan.A.is_spectral:
            fit = descend(scan, fit, split.fitted, 12, 0, told=False)[0]
            return Trial(axes, fit.modes, split.misfits(fit) * self._weights)
        return Trial(axes, fit.modes, split.rough_misfits(fit))

    def compare(self, modes: Array, *, refine: bool) -> tuple[list[Axes], Array | None]:
        """Readings of the axes that beat the stated one; or else a probe that beats the given."""
        scan, chance = self._scan, np.sum(self.split.chance() * self._weights)
        given = [self.run(orthogonal(modes)[:1], axes, refine=refine) for axes in Axes.every()]
        # In the far field, a twin probe reads the opposite axes just as well.
        distinct = (axes for axes in Axes.every() if axes.signs[0] > 0 or not scan.A.is_far)
        guessed = [self.guess(axes) for axes in distinct if refine and not scan.A.is_spectral]

        def beats(a: Trial, b: Trial) -> bool:
            gains = b.misfits - a.misfits
            sure = gains.mean() > 3 * gains.std() / math.sqrt(len(gains))
            return bool(sure and gains.sum() > limits.BETTER_AXES * (chance - a.misfit) > 0)

        own, best = (
            min(trials, key=lambda t: t.misfit)
            for trials in (given[:1] + guessed[:1], given + guessed)
        )
        mirrored = scan.A.is_spectral and best.axes == Axes().opposite
        if not beats(best, own) or best.axes == Axes() or mirrored:
            return [], None if own is given[0] else own.modes
        if not (scan.A.is_far or scan.A.is_spectral):
            return [best.axes], None
        both = [trial for trial in given if trial.axes in (best.axes, best.axes.opposite)]
        return [trial.axes for trial in sorted(both, key=lambda t: t.misfit)], None

    def guess(self, axes: Axes) -> Trial:
        """The best fit from the root of the mean pattern, which a far field needs to defocus."""
        scan, A = self._scan, self._scan.A
        pattern = filled(scan.frames.pattern)
        if not scan.A.is_far:
            transfer = np.asarray(transfer_of(A.propagation, A.pattern_shape))
            probe = scipy.fft.ifft2(scipy.fft.fft2(np.sqrt(pattern)) * transfer.conj())
            return self.run(probe[np.newaxis].astype(A.dtype), axes)
        pattern = np.fft.ifftshift(pattern) if A.centered else pattern
        waves = np.ix_(*map(np.fft.fftfreq, pattern.shape))
        # A flat background would make the beam seem wider than it is.
        beam = np.maximum(pattern - np.median(pattern), 0) + 1e-9 * pattern
        squares = sum((f - np.sum(f * beam) / beam.sum()) ** 2 for f in waves)
        spread = math.sqrt(np.sum(squares * beam) / beam.sum()) + 1e-9

        def at(radius: float) -> Trial:
            curve = np.exp(1j * np.pi * radius * min(pattern.shape) / spread * squares)
            probe = np.fft.fftshift(scipy.fft.ifft2(np.sqrt(pattern) * curve))
            return self.run(probe[np.newaxis].astype(A.dtype), axes)

        radii = np.r_[-_RADII[::-1], 0, _RADII]
        found = [at(radius) for radius in radii]
        best = int(np.argmin([trial.misfit for trial in found]))
        around = radii[[max(best - 1, 0), min(best + 1, len(radii) - 1)]]
        return min(
            found[best], *map(at, (around + radii[best]) / 2), key=lambda trial: trial.misfit
        )


def filled(pattern: Array) -> Array:
    """With each gap, such as a beamstop, taken from the nearest pixel that was measured."""
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(np.isnan(pattern), return_distances=False, return_indices=True)
    return np.asarray(np.maximum(pattern[tuple(nearest)], 0))


def likeness(a: Array, b: Array) -> float:
    """The cosine between two probes, wherever one must be moved to lie on the other."""
    overlaps = scipy.fft.ifft2(scipy.fft.fft2(a) * scipy.fft.fft2(b).conj())
    return float(
        np.abs(overlaps).max() / math.sqrt(np.sum(np.abs(a) ** 2) * np.sum(np.abs(b) ** 2))
    )
