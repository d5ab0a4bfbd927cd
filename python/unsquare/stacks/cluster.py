"""Solving on a Dask cluster. Only this process touches the files."""

import hashlib
import socket
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import distributed

from unsquare._arrays import Array
from unsquare.files.stored import blaming
from unsquare.stacks.allocator import keep_freed_memory, release_freed_memory
from unsquare.stacks.chunks import ChunkSolver
from unsquare.stacks.local import Chunk, Save


class _Resident(distributed.WorkerPlugin):
    """The scheduler gives a plugin to each worker once, including workers that join later."""

    def __init__(self, solver: ChunkSolver) -> None:
        self.solver = solver

    def setup(self, worker: object) -> None:
        keep_freed_memory()

    def teardown(self, worker: object) -> None:
        release_freed_memory()


def _solve(name: str, arrays: dict[str, Array]) -> Array:
    resident: Any = distributed.get_worker().plugins[name]
    solver: ChunkSolver = resident.solver
    # Dask runs a task on each of a worker's threads.
    return solver.solve(**arrays, threads=solver.options.get("threads") or 1)


def solve_on_cluster(
    scheduler: Any, solver: ChunkSolver, chunks: Iterator[Chunk], save: Save, output: Path
) -> None:
    """``scheduler`` is an address, a cluster or a ``Client``. Lost chunks are solved again."""
    # Named for the output, so that a resumed run replaces what a killed one left behind.
    owner = f"{socket.gethostname()}:{output.resolve()}".encode(errors="replace")
    name = f"unsquare-{hashlib.sha256(owner).hexdigest()[:16]}"
    with ExitStack() as cleanup:
        client: Any = scheduler
        if not isinstance(scheduler, distributed.Client):
            with blaming(scheduler, "no Dask scheduler answers: "):
                client = cleanup.enter_context(distributed.Client(scheduler, set_as_default=False))
        cleanup.enter_context(warnings.catch_warnings())
        # Scattered data would be smaller for the scheduler, but would die with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            client.register_plugin(_Resident(solver), name=name)
            cleanup.callback(_withdraw, client, name)
            _feed(client, name, chunks, save)
        except (ValueError, MemoryError, ImportError):
            raise
        except Exception:
            with blaming(getattr(client.scheduler, "address", scheduler), "the cluster failed: "):
                raise


def _feed(client: Any, name: str, chunks: Iterator[Chunk], save: Save) -> None:
    running: dict[Any, tuple[int, int]] = {}
    finishing = distributed.as_completed(loop=client.loop)

    def save_next() -> None:
        future = next(finishing)
        save(*running.pop(future), future.result())

    for chunk in chunks:
        future = client.submit(_solve, name, chunk.arrays, pure=False)
        running[future] = chunk.first, chunk.checksum
        finishing.add(future)
        # One chunk waiting behind each that is being solved keeps memory bounded and workers busy.
        while len(running) >= 2 * max(1, sum(client.nthreads().values())):
            save_next()
    while running:
        save_next()


def _withdraw(client: Any, name: str) -> None:
    with suppress(Exception):  # The cluster may be gone, and the chunks are safe either way.
        client.unregister_worker_plugin(name)
