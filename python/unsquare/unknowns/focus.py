"""The plane of the sample. Holograms show only how far they lie from each other."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import scipy

from unsquare._arrays import Array
from unsquare.operators import FreeSpace
from unsquare.solvers.fit.state import OBJECT, Fit
from unsquare.solvers.fit.unknown import Convention, Unknown

if TYPE_CHECKING:
    from unsquare.instruments.near_field import Bench

FOCUS = "focus"
_FARTHEST = 0.07
"""Of the longest distance."""
_SIDE, _TRIES = 128, 8
_CLEARLY = 0.03
"""The share of the total variation that another plane must take off. For photos that are in focus
none takes off more than 1%."""
_EDGES = 0.1
"""In the sharp plane, at most this share of the points may hold half of the squared slopes."""


class Focus(Unknown["Bench"]):
    """Propagation keeps the sum of x's squared slopes, and edges in focus gather it in few points.

    So the plane is chosen by x's total variation. A smooth phase gathers light in a focus of its
    own, so the modulus must vary less there too, and there must be edges.
    """

    name, part_of = FOCUS, "distance"
    is_free_at_first = True

    def restored(self, optics: "Bench", fit: Fit, stated: Fit) -> Fit | None:
        return None

    def words(self, optics: "Bench", fit: Fit, stated: Fit) -> str:
        return ""

    def by_convention(self, optics: "Bench", fit: Fit) -> Convention:
        space, x = optics.A.propagation, optics.image(fit)[optics.A.camera]
        reach = _FARTHEST * float(np.abs(optics.A.distances).max())
        if not (offset := _sharpest(_busiest_part(x), space, reach)):
            return Convention(fit)
        waves = offset / space.wavelength
        values = {
            "distance": fit["distance"] - waves,
            OBJECT: optics.propagated(fit[OBJECT], waves),
        }
        words = (
            f"x is sharper in another plane, so {-offset:+.3g} was added to every distance, in "
            "their own unit."
        )
        return Convention(fit.with_values(values), words=words)


def _busiest_part(x: Array) -> Array:
    """The square of a large image that has the most detail."""
    if max(x.shape) <= _SIDE:
        return x
    corners = np.stack(np.meshgrid(*(_starts(n) for n in x.shape)), -1).reshape(-1, 2)
    parts = (x[top : top + _SIDE, left : left + _SIDE] for top, left in corners)
    return max(parts, key=lambda part: float(np.sum(np.abs(np.diff(part[::8])) ** 2)))


def _starts(length: int) -> Array:
    return np.linspace(0, max(length - _SIDE, 0), -(-length // _SIDE)).astype(int)


def _sharpest(x: Array, space: FreeSpace, reach: float) -> float:
    """How far behind x the plane lies that is clearly sharper, or else zero."""
    if min(x.shape) < 32:
        return 0
    spectrum = scipy.fft.fft2(x)
    # The edges of a part must not be what comes into focus.
    taper = np.outer(*(np.sin(np.pi * np.arange(1, n, dtype="f") / n) for n in x.shape))

    def planes(offsets: Array) -> Array:
        transfer = replace(space, distance=offsets).transfer(x.shape).astype(x.dtype)
        return np.asarray(scipy.fft.ifft2(spectrum * transfer))

    def slopes(images: Array) -> Array:
        down, across = (images[:, 1:, 1:] - it for it in (images[:, :-1, 1:], images[:, 1:, :-1]))
        return np.asarray(np.hypot(np.abs(down), np.abs(across)) * taper)

    def variations(images: Array) -> Array:
        return np.asarray(slopes(images).sum(axis=(1, 2), dtype=float))

    offsets = np.linspace(-reach, reach, 2 * _TRIES + 1)
    found = variations(planes(offsets))
    best = int(found.argmin())
    if not (found[best] < (1 - _CLEARLY) * found[_TRIES] and 0 < best < 2 * _TRIES):
        return 0
    finer = np.linspace(offsets[best - 1], offsets[best + 1], 4 * _TRIES + 1)
    offset = float(finer[variations(planes(finer)).argmin()])
    both = planes(np.array([offset, 0]))
    there, here = variations(np.abs(both))
    squares = np.sort(slopes(both[:1]) ** 2, axis=None)[::-1].cumsum()
    has_edges = squares[int(_EDGES * len(squares))] > squares[-1] / 2
    return offset if has_edges and there < (1 - _CLEARLY) * here else 0
