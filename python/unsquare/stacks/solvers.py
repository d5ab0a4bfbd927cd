"""Which kind of solver takes a stack's chunks."""

from collections.abc import Mapping
from typing import Any

from unsquare.operators import CodedDiffraction, NearField, Operator
from unsquare.operators.windows import Windowed
from unsquare.solvers.call import as_refinements
from unsquare.stacks.benches.solver import BenchChunkSolver
from unsquare.stacks.chunks import ChunkSolver
from unsquare.stacks.scans.solver import ScanChunkSolver


def chunk_solver(
    A: Operator, options: Mapping[str, Any], *, guess: bool = False, colors: int = 1
) -> ChunkSolver:
    if isinstance(A, Windowed):
        return ScanChunkSolver(A, options, guess)
    responds = isinstance(A, CodedDiffraction) and as_refinements(A, options.get("refine", "auto"))
    if isinstance(A, NearField | CodedDiffraction) and (responds or isinstance(A, NearField)):
        return BenchChunkSolver(A, options)
    return ChunkSolver(A, options, colors=colors)
