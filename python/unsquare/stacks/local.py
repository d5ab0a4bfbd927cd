"""Solving on this machine, with the next chunk read and the last one saved meanwhile."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeAlias

from unsquare._arrays import Array
from unsquare.stacks.base import StackSolver, last_converged


@dataclass(frozen=True)
class Chunk:
    first: int
    checksum: int
    arrays: dict[str, Array]


Save: TypeAlias = Callable[[int, int, Array], None]
"""save(first, checksum, records) keeps a finished chunk."""


def solve_locally(
    solver: StackSolver, chunks: Iterator[Chunk], save: Save, *, in_turn: bool, x0: Array | None
) -> None:
    """With ``in_turn`` each item starts from the last that converged, which is ``x0`` at first."""
    with ThreadPoolExecutor(2, "unsquare-files") as helpers:
        reading = helpers.submit(next, chunks, None)
        saving: Future[None] | None = None
        while (chunk := reading.result()) is not None:
            reading = helpers.submit(next, chunks, None)
            if in_turn:
                records = solver.solve_in_turn(chunk.arrays, x0)
                x0 = last_converged(records, x0)
            else:
                records = solver.solve(**chunk.arrays)
            if saving is not None:
                saving.result()
            saving = helpers.submit(save, chunk.first, chunk.checksum, records)
        if saving is not None:
            saving.result()
