"""Flaws of a camera that x all but imitates in holograms, so that no slope by them stands out.

To first order in its contrast, a sample under stray light is one of less contrast, and a sample
behind a blur is a blurred one. Only the second order tells them apart.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from unsquare._arrays import Array
from unsquare.optics.pixels import Pixels
from unsquare.solvers.fit.descent import Descent, descend
from unsquare.solvers.fit.experiment import Experiment
from unsquare.solvers.fit.held_out import Misfit
from unsquare.solvers.fit.limits import CHANCE, STAGES, WORTH
from unsquare.solvers.fit.selection import by_chance
from unsquare.solvers.fit.state import OBJECT, Fit
from unsquare.solvers.fit.unknown import Direction, Promise, Unknown
from unsquare.unknowns.background import Background
from unsquare.unknowns.blur import Blur, Nonlinearity
from unsquare.unknowns.stray_light import Glow, steepest_glow
from unsquare.unknowns.warp import Warp

if TYPE_CHECKING:
    from unsquare.instruments.near_field import Bench

Lead = Callable[[Experiment, Fit], Array]
"""Gives a change of a flaw that alters the light by about its own mean."""

_NUDGE = 0.02
"""Of the light. A flaw of half this size moves x by under 1% of its contrast."""
_SIDE = 192
_MOSTLY = 0.8
_DEVIATIONS = 3.5
"""Simulated holograms with a perfect camera reach this once in forty, which only costs a trial."""


class Imitated(Unknown["Bench"]):
    """The slow direction in which x makes up for one flaw. A short fit finds it."""

    tests_itself = True

    def __init__(self, flaw: Unknown[Any], lead: Lead, turn: int = 1) -> None:
        """A flaw of many numbers may have several turns, each with a direction of its own."""
        self.name, self.part_of = f"imitation {turn} of the {flaw.name}", flaw.option
        self.needs, self._lead = (flaw.name,), lead

    def review(self, fit: Fit) -> tuple[str, ...]:
        return ()

    def proposal(self, optics: "Bench", fit: Fit) -> Fit | None:
        (flaw,), systematic = self.needs, Misfit(optics, fit).systematic
        # What x can all but imitate cannot be the cause of a large misfit.
        if self.name in fit.free or (systematic > _MOSTLY and flaw not in fit.free):
            return None
        if not optics.kept("hint", fit, lambda: _is_hinted(optics, fit)):
            return None

        def settled(start: Fit) -> Descent:
            return descend(optics, replace(start, free=frozenset()), STAGES[3])

        here = optics.kept("settled", fit, lambda: settled(fit))
        nudge = _NUDGE * self._lead(optics, here.fit)
        there = settled(here.fit.with_values({flaw: fit[flaw] + nudge}))
        # The noise that x has taken up has a second order too, which any flaw would seem to fit.
        if not here.loss - there.loss > (CHANCE + 2 * optics.count * fit.noise) * fit.noise:
            return None
        direction = {flaw: np.asarray(nudge), OBJECT: there.fit[OBJECT] - here.fit[OBJECT]}
        start = there.fit.with_values({self.name: direction}).freeing(self.name)
        best = descend(optics, start, STAGES[2])
        least = by_chance(Promise(0, 1), fit) + WORTH * systematic * here.loss
        return best.fit.freeing(*fit.free, flaw) if here.loss - best.loss > least else None

    def slow_directions(self, optics: "Bench", fit: Fit) -> Iterator[Direction]:
        """A flaw of a tenth would be no surprise."""
        yield {name: np.asarray(0.1 / _NUDGE * change) for name, change in fit[self.name].items()}

    def restored(self, optics: "Bench", fit: Fit, stated: Fit) -> Fit | None:
        return None

    def words(self, optics: "Bench", fit: Fit, stated: Fit) -> str:
        return ""


def imitated_flaws(warp: Warp | None) -> list[Imitated]:
    """A curved phase imitates a ``warp`` too: exactly, unless the grid's edges are in view."""
    return [
        *([] if warp is None else [Imitated(warp, warp.spreading)]),
        Imitated(Background(), lambda *_: np.array(1.0)),
        Imitated(Nonlinearity(), lambda *_: np.ones(1)),
        Imitated(Blur(), lambda *_: np.eye(3)[0]),
        *(Imitated(Glow(), steepest_glow, turn) for turn in (1, 2, 3)),
    ]


def _is_hinted(optics: "Bench", fit: Fit) -> bool:
    """Whether the misfit follows a flaw's pattern, less all that a weak sample could imitate.

    The sign tells nothing, since a strong sample imitates more. But a smoothing always leaves a
    misfit of the negative sign.
    """
    space, (y, amplitudes) = optics.A.propagation, Misfit(optics, fit).frames
    rows, columns = (slice(max(n - _SIDE, 0) // 2, (n + _SIDE) // 2) for n in y.shape[1:])
    pixels = Pixels.among(optics, fit, y[:, rows, columns], amplitudes[:, rows, columns])
    light = pixels.light()
    distances, pixel = fit["distance"] * space.wavelength, space.pixel * optics.binning
    transfer = replace(space, distance=distances, pixel=pixel).transfer(light.shape[1:])
    imitable = np.linalg.qr(np.stack([transfer.real.T, transfer.imag.T], axis=-1))[0].T
    spreading = pixels.warped()[0] * (distances - distances[0]).reshape(-1, 1, 1)
    spreading /= np.abs(spreading).max() + 1e-30
    changes = pixels.laplacian(), -(light**2), np.ones_like(light), spreading, -spreading
    for change in changes:
        spectra = scipy.fft.fft2(change / (light + 0.05))
        spectra -= np.einsum(
            "alij,aij->lij", imitable, np.einsum("alij,lij->aij", imitable, spectra)
        )
        rest = scipy.fft.ifft2(spectra).real * (light + 0.05)
        signs = (1,) if fit.smoothness else (1, -1)
        if max(pixels.gain_by_adding(sign * rest) for sign in signs) > _DEVIATIONS**2 * fit.noise:
            return True
    return False
