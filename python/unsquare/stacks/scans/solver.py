"""Solves a chunk of scans, whose records hold the refined instrument too."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unsquare._arrays import Array, DType
from unsquare.data.frames import Frames
from unsquare.instruments.guess import guess_probe
from unsquare.operators import Ptychography
from unsquare.operators.windows import Windowed
from unsquare.optics.windows import innermost
from unsquare.solvers.fit.solve import fitted_fields
from unsquare.stacks.chunks import RefiningSolver, item_shapes
from unsquare.stacks.settings import Settings

OWN_VIEW = "item_field_of_view"
# A guess takes corrected frames, which are copies, only from the middle of the scan.
_MOST_CORRECTED = 200


@dataclass(frozen=True, eq=False)
class ScanChunkSolver(RefiningSolver):
    """A record has room for the most modes, and NaN for what was not learned."""

    A: Windowed
    guess: bool = False
    """Each scan starts from a probe that is guessed from its frames."""
    held: bool = False
    """The probe or pupil is not refined."""

    @property
    def _unsolved(self) -> dict[str, Any]:
        A, fields = self.A, fitted_fields(self.A, has_rings=True)
        del fields["operator"]
        # Only a probe's scan has a field of view.
        view = {OWN_VIEW: np.zeros(A.signal_shape, bool)} if isinstance(A, Ptychography) else {}
        return fields | self._blank_instrument | view

    def solve(self, y: Array, **own: Any) -> Array:
        """``own`` may also hold each scan's ``positions``."""
        records, shapes = np.zeros(len(y), self.dtype), item_shapes(self.A) | {"positions": (0, 2)}
        each = [name for name in own.keys() & shapes if np.ndim(own[name]) > len(shapes[name])]
        for row, frames in enumerate(y):
            mine = own | {name: own[name][row] for name in each}
            positions = mine.pop("positions", None)
            fields = self._solve_one(frames, positions, replace(self.settings, **mine))
            for name, value in (self._unsolved | fields).items():
                records[name][row] = value
        return records

    def frames(self, y: Array, settings: Settings) -> Frames:
        """One scan's, with the detector's corrections."""
        return settings.intensities(self.A, y).frames(0, self.A)

    def operator(self, record: Any) -> Windowed | None:
        """The instrument of one item's record, if that was solved."""
        refined = self._restored(self.A, record)
        return None if refined is self.A else refined

    def holding(self, record: Any) -> "ScanChunkSolver":
        """The solver that keeps the probe or pupil of that record."""
        refined = self._restored(self.A, record)
        A = self.A.replace(**{self.A.lens: getattr(refined, self.A.lens)}).seen_through(
            blur=refined.blur
        )
        return replace(self, A=A, guess=False, held=True)

    def published(self, chunks: Iterable[Mapping[str, Array]]) -> tuple[DType, dict[str, Array]]:
        """Without the modes that no scan has, and the fields that none has learned."""
        dtype, modes, unlearned = self.dtype, 1, {"background", "exposure", "blur"}
        views: dict[bool, Array] = {}
        for records in chunks:
            unlearned = {name for name in unlearned if np.isnan(records[name]).all()}
            for row in np.flatnonzero(records.get("modes", ())):
                modes, view = max(modes, int(records["modes"][row])), records[OWN_VIEW][row]
                good = bool(records["converged"][row])
                views[good] = views.get(good, view) & view
        fields = [
            (name, dtype[name].base, (modes, *self.A.pattern_shape))
            if name == "probe"
            else (name, dtype[name])
            for name in dtype.names or ()
            if name not in unlearned
        ]
        common = views.get(True, views.get(False))
        return np.dtype(fields), {} if common is None else {"field_of_view": common}

    def _solve_one(self, y: Array, positions: Array | None, settings: Settings) -> dict[str, Any]:
        A = self.A
        if positions is not None:
            A = A.replace(positions=positions, shape=A.signal_shape)
        if self.guess:
            assert isinstance(A, Ptychography)
            # With too few frames or no light to guess from, the verdict says so.
            with suppress(ValueError):
                A = A.replace(probe=self._guess(A, y, settings).astype(A.dtype))
        if self.held:
            A = A.holding(A.lens, "modes")
            settings = settings.for_held(A)
        try:
            found = vars(self.reconstruct(A, y, settings))
        except ValueError:
            if self.frames(y, settings).has_light:
                raise
            return {"message": "Not solved: y has no light, or no valid and finite value."}
        fields = {name: found[name] for name in self.dtype.names or () if name in found}
        fields = {name: value for name, value in fields.items() if value is not None}
        fields["reason"] = found["reason"]
        if (view := found["field_of_view"]) is not None:
            fields[OWN_VIEW] = view
        return fields | self._read(found["operator"])

    def _guess(self, A: Ptychography, y: Array, settings: Settings) -> Array:
        positions, valid = A.positions, settings.valid
        if settings.background is not None or settings.saturation is not None:
            rows = innermost(positions, _MOST_CORRECTED)
            y, positions, valid = self.frames(y, settings).read(rows), positions[rows], None
        return guess_probe(
            y,
            positions,
            valid=valid,
            centered=A.centered,
            propagation=A.propagation,
            seed=settings.seed,
            threads=settings.threads,
        )
