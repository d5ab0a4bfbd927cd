"""Reconstructs one chunk of a stack, on this machine or on a worker."""

import functools
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unsquare._arrays import Array, DType, Shape, working_dtype
from unsquare.channels import Noiseless
from unsquare.data.result import Result, unsolved_fields
from unsquare.errors import ConvergenceWarning
from unsquare.operators import Operator
from unsquare.priors import as_prior
from unsquare.solvers.fit.experiment import experiment_for
from unsquare.solvers.fit.stored import Stored
from unsquare.solvers.reconstruct import reconstruct
from unsquare.solvers.verdict.rings import unmeasured_rings
from unsquare.stacks.base import StackSolver
from unsquare.stacks.settings import Settings


def item_shapes(A: Operator) -> dict[str, Shape]:
    """The arguments of `reconstruct` that each item may have its own of."""
    shapes = dict.fromkeys(["y", "valid", "background"], A.measurement_shape)
    return shapes | {"exposure": (A.pattern_count,), "x0": A.signal_shape}


@dataclass(frozen=True, eq=False)
class ChunkSolver(StackSolver):
    """Solves chunks by `reconstruct`. A record has the fields of one item's `Result`."""

    settings: Settings

    @property
    def _x_dtype(self) -> DType:
        A, settings = self.A, self.settings
        prior = as_prior(settings.prior, A.signal_shape, spatial=A.spatial)
        real = bool(settings.real or (prior is not None and prior.real))
        return working_dtype(A.dtype, real=real)

    @property
    def _unsolved(self) -> dict[str, Any]:
        fields = unsolved_fields(self.settings.calibration.learned, self.A.pattern_count)
        return fields | (unmeasured_rings() if getattr(self.A, "is_plain", False) else {})

    def solve(self, y: Array, **own: Any) -> Array:
        if self.colors == 1:
            return self._solve_together(y, own)
        shapes = item_shapes(self.A)
        each = [name for name in own.keys() & shapes if np.ndim(own[name]) > len(shapes[name])]
        pictures = (slice(first, first + self.colors) for first in range(0, len(y), self.colors))
        return np.concatenate(
            [
                self._solve_together(
                    y[rows], own | {name: own[name][rows] for name in each} | {"color_axis": 0}
                )
                for rows in pictures
            ],
            dtype=self.dtype,
        )

    def _solve_together(self, y: Array, own: dict[str, Any]) -> Array:
        settings = replace(self.settings, **own)
        records = np.zeros(len(y), self.dtype)
        try:
            fields = self._fields(self.reconstruct(self.A, y, settings))
        except ValueError:
            reasons = self._unusable(y, settings)
            if len(reasons) < len(y):
                raise
            fields = self._unsolved | {"x": 0}
            fields["message"] = [f"Not solved: {reason}." for reason in reasons]
        for name in records.dtype.names or ():
            records[name] = fields[name]
        return records

    def _fields(self, result: Result) -> dict[str, Any]:
        given = {name: value for name, value in vars(result).items() if value is not None}
        return self._unsolved | given | {"reason": result.reason}

    def operator(self, record: Any) -> Operator | None:
        """The instrument of one item's record."""
        return self.A

    @staticmethod
    def reconstruct(A: Operator, y: Array, settings: Settings) -> Result:
        # The records say what failed. catch_warnings would not be safe among Dask's threads.
        warnings.filterwarnings("ignore", category=ConvergenceWarning, module=__name__)
        return reconstruct(A, y, **vars(settings))

    def published(self, chunks: Iterable[Mapping[str, Array]]) -> tuple[DType, dict[str, Array]]:
        view = self.A.field_of_view
        return self.dtype, {} if view is None else {"field_of_view": view}

    def _unusable(self, y: Array, settings: Settings) -> list[str]:
        intensities = settings.intensities(self.A, y)
        with suppress(ValueError):
            next(intensities.blocks(1, settings.noise or Noiseless()))
        return list(intensities.unusable.values())


class RefiningSolver(ChunkSolver, ABC):
    """One whose items each refine the instrument. A record holds what its unknowns store."""

    @property
    def _stored(self) -> Sequence[Stored]:
        kind = experiment_for(self.A)
        assert kind is not None
        return kind.stored

    @property
    def _blank_instrument(self) -> dict[str, Any]:
        return {name: value for it in self._stored for name, value in it.blank(self.A).items()}

    def _read(self, refined: Operator | None) -> dict[str, Any]:
        """The fields of a refined instrument, or blank ones."""
        if refined is None:
            return self._blank_instrument
        return {name: value for it in self._stored for name, value in it.read(refined).items()}

    def _restored(self, stated: Operator, record: Any) -> Any:
        return functools.reduce(lambda A, it: it.restored(A, record), self._stored, stated)

    @abstractmethod
    def holding(self, record: Any) -> "RefiningSolver":
        """The solver that keeps what one item has learned of it."""
