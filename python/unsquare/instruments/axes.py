"""The eight ways to read a scan's positions, and the trial that tells them apart."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from unsquare._arrays import Array
from unsquare.data.reasons import Reason
from unsquare.operators.windows import Windowed
from unsquare.optics.windows import LOSS, WindowOptics
from unsquare.solvers.fit.state import Fit
from unsquare.solvers.verdict.evidence import Objection

_BETTER = 0.2
"""Of what it explains in the held frames, the share by which another reading must lead."""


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
        """The reading in words, and as code that changes the array of that name."""
        changes, code = [], name
        if self.order == (1, 0):
            changes.append("the axes swapped")
            code += "[:, ::-1]"
        flipped = {(-1, -1): "both axes", (-1, 1): "the rows", (1, -1): "the columns"}
        if self.signs in flipped:
            changes.append(f"{flipped[self.signs]} flipped")
            code += f" * {list(self.signs)}"
        return f"{' and then '.join(changes)} ({code})"

    def read(self, offsets: Array) -> Array:
        return np.asarray(offsets[:, self.order] * self.signs)


@dataclass(frozen=True)
class Trial:
    """A quick fit to the middle of a scan."""

    axes: Axes
    fit: Fit
    misfits: Array
    """Of whole frames that it has left out."""

    @property
    def misfit(self) -> float:
        return float(np.nan_to_num(self.misfits.sum(), nan=math.inf))

    def beats(self, other: "Trial", chance: float) -> bool:
        """Surely, and by much of its own lead over the misfit of frames that all look alike."""
        gains = other.misfits - self.misfits
        is_sure = gains.mean() > 3 * gains.std() / math.sqrt(len(gains))
        return bool(is_sure and gains.sum() > _BETTER * (chance - self.misfit) > 0)


def frames_to_hold(optics: WindowOptics, middle: Array, count: int) -> tuple[Array, Array]:
    """So many frames from around that place, and a few of their inner ones to leave out."""
    nearest = optics.used[np.argsort(np.hypot(*(optics.places[optics.used] - middle).T))][:count]
    inner = nearest[1 : max(2, len(nearest) * 3 // 5)]
    return np.sort(nearest), np.sort(
        optics.rng.choice(inner, max(1, len(inner) // 4), replace=False)
    )


def amplitude_misfits(optics: WindowOptics, fit: Fit, rows: Array) -> Array:
    return optics.sums(fit, rows, poisson=False)[:, LOSS]


def chance_misfits(optics: WindowOptics, rows: Array, pattern: Array) -> Array:
    """Those of that pattern, with each frame's own brightness."""
    seen = np.sqrt(np.maximum(optics.frames.read(rows) / optics.frames.mean, 0))
    usual = np.where(np.isnan(seen), np.nan, np.sqrt(np.maximum(pattern, 0)))
    along, size = (np.nansum(values * usual, axis=(1, 2)) for values in (seen, usual))
    return np.asarray(np.nansum(seen**2, axis=(1, 2)) - along**2 / (size + 1e-30))


def misread(A: Windowed, readings: Sequence[Axes]) -> Objection:
    """``readings`` fit better than the stated one: the likeliest, and any mirror image of it."""
    likeliest, *mirrors = (axes.words(A.counted) for axes in readings)
    words = f"the {A.counted} have the wrong orientation. They fit with {likeliest}."
    for mirror in mirrors:
        words += f" A {A.lens} of the opposite defocus would give the mirror image, with {mirror}."
    return Objection(Reason.WRONG_ORIENTATION, words)
