"""Coded diffraction, which needs a joint fit only for its modulator's response."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from unsquare._arrays import Array
from unsquare.backends import cpu
from unsquare.operators import CodedDiffraction
from unsquare.optics.planes import PlaneOptics
from unsquare.solvers.call import Call
from unsquare.solvers.fit.experiment import experiment_for
from unsquare.solvers.fit.state import Fit
from unsquare.solvers.fit.stored import Stored
from unsquare.solvers.fit.unknown import Unknown
from unsquare.unknowns.modulator import modulator_of, responding
from unsquare.unknowns.response import ModulatorResponse, StoredResponse


@dataclass(frozen=True, kw_only=True)
class FarBench(PlaneOptics):
    A: CodedDiffraction

    stored: ClassVar[Sequence[Stored]] = (StoredResponse("response"),)
    only_calibrates: ClassVar[bool] = True

    @classmethod
    def is_wanted(cls, call: Call) -> bool:
        return bool(call.refine)

    @classmethod
    def apparatus(cls, call: Call) -> tuple[Any, Array]:
        A = call.A
        assert isinstance(A, CodedDiffraction)
        engine = cpu.near_field(_grid(A), _table(A), A.masks, None, call.threads)
        return engine, np.sum(np.abs(A.masks) ** 2, axis=0)

    @cached_property
    def table(self) -> Array:
        return _table(self.A)

    @cached_property
    def unknowns(self) -> Sequence[Unknown[Any]]:
        return [ModulatorResponse(modulator_of(self.A, _grid(self.A), self.table))]

    def refined(self, fit: Fit) -> dict[str, Any]:
        response = fit["response"]
        return {"operator": self.A if response is None else responding(self.A, response.summary)}


def _grid(A: CodedDiffraction) -> Any:
    geometry = A.signal_shape, A.pattern_shape, A.centered, A.transform == "fftw"
    return A.keep("far grid", lambda: cpu.far_grid(np.zeros(1, A.real_dtype), *geometry))


def _table(A: CodedDiffraction) -> Array:
    """No distance, no shift and an exposure of one."""
    return np.tile([0, 0, 0, 1.0], (A.n_masks, 1))


experiment_for.register(CodedDiffraction, lambda _: FarBench)
