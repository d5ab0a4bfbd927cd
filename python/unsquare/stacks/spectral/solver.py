"""Finds the spectral estimates of one chunk of a stack."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unsquare._arrays import Array, DType, working_dtype
from unsquare._options import checked_weights
from unsquare.channels.choice import as_channel
from unsquare.data.intensities import Block
from unsquare.errors import ConvergenceWarning
from unsquare.solvers.spectral.spectral import spectral
from unsquare.stacks.base import StackSolver
from unsquare.stacks.settings import CommonSettings
from unsquare.stacks.spectral.preprocessing import BuiltIn, formula


@dataclass(frozen=True, eq=False, kw_only=True)
class SpectralSettings(CommonSettings):
    """The keywords of `spectral`, and the detector's corrections that are made before it."""

    preprocess: BuiltIn | None = None
    shift: float | None = None

    def recorded(self) -> dict[str, Any]:
        written = None if self.preprocess is None else formula(self.preprocess)
        return super().recorded() | {"preprocess": written}


@dataclass(frozen=True, eq=False)
class SpectralChunkSolver(StackSolver):
    """Solves chunks by `spectral`. A record has the fields of one item's `SpectralResult`."""

    settings: SpectralSettings

    @property
    def _x_dtype(self) -> DType:
        return working_dtype(self.A.dtype, real=self.settings.real or self.A.is_real)

    @property
    def _unsolved(self) -> dict[str, Any]:
        # The chunks of an interrupted run are stored in this order.
        return {"eigenvalue": math.nan, "passes": 0, "converged": False, "message": ""}

    def solve(self, y: Array, **own: Any) -> Array:
        settings = replace(self.settings, **own)
        intensities = settings.intensities(self.A, y)
        records, blocks = np.zeros(len(y), self.dtype), []
        for name, value in self._unsolved.items():
            records[name] = value
        try:
            blocks = list(intensities.blocks(len(y), as_channel(settings.noise)))
        except ValueError:
            if len(intensities.unusable) < len(y):
                raise
        for block in blocks:
            try:
                self._estimate(block, settings, records)
            except ValueError:
                # T may be all zero on an item, such as a frame of one level. That spoils no other.
                if not (reasons := self._without_weights(block, settings)):
                    raise
                intensities.unusable |= reasons
                if (others := ~np.isin(block.items, list(reasons))).any():
                    self._estimate(block.take(others), settings, records)
        for item, reason in intensities.unusable.items():
            records["message"][item] = f"Not solved: {reason}."
        return records

    def _estimate(self, block: Block, settings: SpectralSettings, records: Array) -> None:
        """Write the estimates from a block of corrected patterns into its items' records."""
        A, x0 = self.A, settings.x0
        if x0 is not None:
            x0 = np.broadcast_to(x0, (len(records), *A.signal_shape))[block.items]
        shape = (-1, *A.measurement_shape)
        # The records say what failed. catch_warnings would not be safe among Dask's threads.
        warnings.filterwarnings("ignore", category=ConvergenceWarning, module=__name__)
        result = spectral(
            A,
            block.y.reshape(shape),
            valid=None if block.valid is None else block.valid.reshape(shape),
            x0=x0,
            preprocess=settings.preprocess,
            method=settings.method,
            shift=settings.shift,
            real=settings.real,
            noise=settings.noise,
            seed=settings.seed,
            tol=settings.tol,
            max_passes=settings.max_passes,
            threads=settings.threads,
            progress=settings.progress,
        )
        for name in records.dtype.names or ():
            records[name][block.items] = getattr(result, name)

    def _without_weights(self, block: Block, settings: SpectralSettings) -> dict[int, str]:
        """The items of a block of which T makes no usable weights, each with the reason."""
        if settings.preprocess is None:
            return {}
        reasons = {}
        for row, values in enumerate(block.normalised(self.A.real_dtype)):
            kept = values if block.valid is None else values[block.valid[row]]
            try:
                checked_weights(settings.preprocess, kept)
            except ValueError as error:
                reasons[int(block.items[row])] = str(error)
        return reasons
