"""The number of a probe's modes: the parts of a beam that do not interfere."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.backends.cpu import squared_norms
from unsquare.optics.sensor import BLUR, GLOW, PERFECT, PIXELS
from unsquare.optics.smear import TRAVEL
from unsquare.optics.sweeps import swept
from unsquare.optics.windows import WindowOptics
from unsquare.solvers.fit.held_out import Misfit
from unsquare.solvers.fit.limits import CHANCE, SLIGHT
from unsquare.solvers.fit.state import Fit
from unsquare.solvers.fit.stored import Stored
from unsquare.solvers.fit.unknown import Unknown

MOST_MODES = 7
"""Measured probes seldom have more that hold a hundredth of the light."""
_STAND_INS = {"background": 0.0, GLOW: PERFECT[GLOW], PIXELS: PERFECT[PIXELS], TRAVEL: 0.0}


class Modes(Unknown[WindowOptics]):
    """It is never free itself, since its value is the size of the probe's."""

    name = "modes"

    def review(self, fit: Fit) -> tuple[str, ...]:
        return ()

    def proposal(self, optics: WindowOptics, fit: Fit) -> Fit | None:
        """Two more, since a beam that shakes or is too wide has one for each axis."""
        if "probe" not in fit.free or len(fit["probe"]) + 2 > MOST_MODES:
            return None
        modes, seeds = orthogonal(fit["probe"]), []
        size = min(0.15 * norm(modes), 0.5 * norm(modes[-1]))
        for ramp in np.ix_(*(np.linspace(-1, 1, n) for n in modes.shape[1:])):
            seed = modes[len(modes) // 2] * ramp
            seed -= sum(m * np.sum(m.conj() * seed) / (norm(m) ** 2 + 1e-30) for m in modes)
            seeds.append(seed * size / (norm(seed) + 1e-30))
        # A background or a travel stands in for missing modes, and would be slow to give way.
        plain = fit.holding(*_STAND_INS).with_values(_STAND_INS)
        seeded = plain.with_values({"probe": np.array(seeds, modes.dtype)})
        # The seeds are only a guess, so their score can miss what a clear misfit calls for.
        has_stand_in = not fit.free.isdisjoint([TRAVEL, PIXELS, BLUR])
        is_suspect = has_stand_in or Misfit(optics, fit).systematic > SLIGHT
        if not (is_suspect or _is_called_for(optics, fit, optics.amplitudes(seeded))):
            return None
        more = np.array([*modes, *seeds], modes.dtype)
        more *= norm(modes) / norm(more)
        if fit.free & {TRAVEL, PIXELS} and "positions" not in fit.free:
            # Those have bent x and whatever it follows, which a new start undoes far sooner.
            stated = optics.stated()
            more *= norm(stated["probe"]) / norm(more)
            plain = replace(stated, free=fit.free & {"probe", "exposure"}, noise=fit.noise)
            plain = replace(plain, smoothness=fit.smoothness)
        return swept(optics, plain.with_values({"probe": more}), growing=True)


def _is_called_for(optics: WindowOptics, fit: Fit, amplitudes: Array) -> bool:
    """The score test: whether the misfit looks like the light of further modes."""
    y, model = (values.ravel() for values in Misfit(optics, fit).frames)
    known = ~np.isnan(y)
    y, model, more = y[known], model[known] ** 2, amplitudes[known] ** 2
    weights = 1 / (model + optics.gain(fit) + optics.detector.read)
    more = more - model * np.sum(more * model * weights) / np.sum(model**2 * weights)
    slope = np.sum((y - model) * more * weights)
    return bool(slope > 0 and slope**2 > CHANCE * optics.gain(fit) * np.sum(more**2 * weights))


def norm(values: Array) -> float:
    return math.sqrt(squared_norms(values.reshape(1, -1))[0])


def orthogonal(modes: Array) -> Array:
    """The same light in orthogonal modes, the strongest first."""
    flat = np.nan_to_num(modes).reshape(len(modes), -1)
    vectors = np.linalg.eigh(np.einsum("ai,bi->ab", flat, flat.conj(), dtype=complex))[1][:, ::-1]
    vectors = vectors * np.where(vectors[0] == 0, 1, np.sign(vectors[0]).conj())
    return np.asarray(
        np.einsum("ab,aij->bij", vectors.conj().astype(modes.dtype), modes), order="C"
    )


class StoredModes(Stored):
    """A probe, with room for the most modes, and their count."""

    def blank(self, A: Any) -> dict[str, Any]:
        shape = max(MOST_MODES, len(A.modes)), *A.pattern_shape
        return {"probe": np.zeros(shape, A.dtype), "modes": 0}

    def read(self, A: Any) -> dict[str, Any]:
        (probe := self.blank(A)["probe"])[: len(A.modes)] = A.modes
        return {"probe": probe, "modes": len(A.modes)}

    def restored(self, A: Any, record: Mapping[str, Any]) -> Any:
        if not (count := int(record["modes"])):
            return A
        is_flat = count == 1 and A.probe.ndim == 2
        return A.replace(probe=record["probe"][0] if is_flat else record["probe"][:count])
