"""Which kind of solver takes a stack's chunks."""

from unsquare.operators import CodedDiffraction, NearField, Operator
from unsquare.operators.windows import Windowed
from unsquare.solvers.call import as_refinements
from unsquare.stacks.benches.solver import BenchChunkSolver
from unsquare.stacks.chunks import ChunkSolver
from unsquare.stacks.scans.solver import ScanChunkSolver
from unsquare.stacks.settings import Settings


def chunk_solver(
    A: Operator, settings: Settings, *, guess: bool = False, colors: int = 1
) -> ChunkSolver:
    if isinstance(A, Windowed):
        return ScanChunkSolver(A, settings, guess)
    responds = isinstance(A, CodedDiffraction) and as_refinements(A, settings.refine)
    if isinstance(A, NearField | CodedDiffraction) and (responds or isinstance(A, NearField)):
        return BenchChunkSolver(A, settings)
    return ChunkSolver(A, settings, colors=colors)
