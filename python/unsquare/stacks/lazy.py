"""`reconstruct` on a Dask array."""

import dataclasses
import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np

from unsquare._arrays import Array, batch_shape
from unsquare._extras import require
from unsquare.data.result import Result
from unsquare.operators import OperatorLike, as_operator
from unsquare.operators.windows import Windowed
from unsquare.solvers.call import as_color_axis
from unsquare.stacks.chunks import ChunkSolver, RefiningSolver, item_shapes
from unsquare.stacks.scans.solver import OWN_VIEW
from unsquare.stacks.settings import Settings
from unsquare.stacks.solvers import chunk_solver

Solve = TypeVar("Solve", bound=Callable[..., Result])
_FIELDS = {field.name for field in dataclasses.fields(Result)}


@dataclass(frozen=True, eq=False)
class LazyResult(Result):
    """A `Result` whose fields are Dask arrays. `operator` is one only where it is refined,
    and `field_of_view` only for a scan.

    Computing each on its own solves again.
    """

    def compute(self, **options: Any) -> Result:
        """Solve once, for all the fields. The options are those of ``dask.compute``."""
        fields = require("dask", "dask").compute(vars(self), **options)[0]
        if isinstance(fields["operator"], np.ndarray):  # Refining learns only what helps.
            unlearned = [n for n in ("background", "exposure") if np.isnan(fields[n]).all()]
            fields |= dict.fromkeys(unlearned) | {"operator": fields["operator"][()]}
        return Result(**fields)

    def persist(self, **options: Any) -> "LazyResult":
        """Solve once, and leave the fields in the cluster's memory."""
        return LazyResult(**require("dask", "dask").persist(vars(self), **options)[0])


def lazy_on_dask(eager: Solve) -> Solve:
    """Make ``eager(A, y, ...)`` return a `LazyResult` when y is a Dask array."""

    @functools.wraps(eager)
    def dispatch(A: OperatorLike, y: Any, **keywords: Any) -> Result:
        # Whoever holds a Dask array has imported Dask.
        if isinstance(y, getattr(sys.modules.get("dask.array"), "Array", ())):
            return _reconstruct_lazily(A, y, Settings(**keywords))
        return eager(A, y, **keywords)

    dispatch.__module__ = "unsquare"  # Where pickle must look for it.
    return cast(Solve, dispatch)


def _reconstruct_lazily(A: OperatorLike, y: Any, settings: Settings) -> LazyResult:
    dask, da = require("dask", "dask"), require("dask.array", "dask")
    if settings.progress or settings.callback:
        raise ValueError("a Dask array takes no progress or callback; use Dask's own diagnostics")
    A = as_operator(A)
    shape = A.measurement_shape
    if y.shape in (A.shape[:1], shape[shape[0] == 1 :]):
        y = y.reshape(shape)
    batch = batch_shape(y, shape, "y", A.counted)
    # A picture's colours must lie in one chunk.
    colors = as_color_axis(settings.color_axis, batch)
    if isinstance(A, Windowed):  # Each scan is solved apart.
        colors = None
    chunks = tuple(-1 if axis == colors else y.chunks[axis] for axis in range(len(batch)))
    outer = [f"batch{axis}" for axis in range(len(batch))]
    names, blocks = [], []
    for name, item in item_shapes(A).items():
        value = y if name == "y" else getattr(settings, name)
        if isinstance(value, da.Array) or np.ndim(value) > len(item):
            spread = da.broadcast_to(da.asarray(value), batch + item)
            names.append(name)
            blocks.append(spread.rechunk(chunks + (-1,) * len(item)))
            blocks.append([*outer, *(f"{name}{axis}" for axis in range(len(item)))])
    by_block: dict[str, Any] = {name: None for name in names if name != "y"}
    shared = replace(settings, color_axis=None, threads=settings.threads or 1, **by_block)
    solver = chunk_solver(A, shared)
    # One node of the graph, so a worker fetches and factorises it once.
    resident = dask.delayed(solver, traverse=False)
    records = da.blockwise(
        functools.partial(_solve_block, names, len(batch), colors),
        outer,
        resident,
        None,
        *blocks,
        concatenate=True,
        token="reconstruct",
        meta=np.empty((0,) * len(batch), solver.dtype),
    )
    fields = {name: records[name] for name in records.dtype.names if name in _FIELDS}
    if not isinstance(solver, RefiningSolver):
        return LazyResult(**fields, field_of_view=A.field_of_view, operator=A)
    meta = np.empty((0,) * len(batch), object)
    operators = da.blockwise(_operators, outer, resident, None, records, outer, meta=meta)
    view = None if isinstance(A, Windowed) else A.field_of_view
    if OWN_VIEW in records.dtype.names:
        # What the converged items share or, with none, the solved ones.
        converged = records["converged"]
        chosen = da.where(converged.any(), converged, records["modes"] > 0)
        view = (records[OWN_VIEW] | ~chosen[..., None, None]).all(axis=tuple(range(len(batch))))
    return LazyResult(**fields, field_of_view=view, operator=operators)


def _operators(solver: ChunkSolver, records: Array) -> Array:
    operators = np.empty(records.shape, object)
    for index in np.ndindex(records.shape):
        operators[index] = solver.operator(records[index])
    return operators


def _solve_block(
    names: list[str], batch_ndim: int, colors: int | None, solver: ChunkSolver, *blocks: Array
) -> Array:
    batch = blocks[0].shape[:batch_ndim]
    if 0 in batch:
        return np.zeros(batch, solver.dtype)
    if colors is None:
        rows = (block.reshape(-1, *block.shape[batch_ndim:]) for block in blocks)
        return solver.solve(**dict(zip(names, rows, strict=True))).reshape(batch)
    records = np.zeros(batch, solver.dtype)
    for place in np.ndindex(batch[:colors] + batch[colors + 1 :]):
        picture = (*place[:colors], slice(None), *place[colors:])
        arrays = {name: block[picture] for name, block in zip(names, blocks, strict=True)}
        records[picture] = solver.solve(**arrays, color_axis=0)
    return records
