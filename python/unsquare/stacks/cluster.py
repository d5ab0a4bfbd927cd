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
from unsquare.files.stored import FileError, blaming, one_line
from unsquare.stacks.allocator import keep_freed_memory, release_freed_memory
from unsquare.stacks.base import StackSolver
from unsquare.stacks.local import Chunk, Save

_MOST_TRIES = 5  # Each takes four lost workers, by Dask's default.


class _Resident(distributed.WorkerPlugin):
    """The scheduler gives a plugin to each worker once, including workers that join later."""

    def __init__(self, solver: StackSolver) -> None:
        self.solver = solver

    def setup(self, worker: object) -> None:
        keep_freed_memory()

    def teardown(self, worker: object) -> None:
        release_freed_memory()


def _solve(name: str, arrays: dict[str, Array]) -> Array:
    resident: Any = distributed.get_worker().plugins[name]
    solver: StackSolver = resident.solver
    # Dask runs a task on each of a worker's threads.
    return solver.solve(**arrays, threads=solver.settings.threads or 1)


def solve_on_cluster(
    scheduler: Any, solver: StackSolver, chunks: Iterator[Chunk], save: Save, output: Path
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
        except Exception as error:
            raise FileError(
                f"{getattr(client.scheduler, 'address', scheduler)}: the cluster failed: "
                f"{one_line(error)}; the finished chunks are kept, so go on with --resume"
            ) from error


def _feed(client: Any, name: str, chunks: Iterator[Chunk], save: Save) -> None:
    running: dict[Any, tuple[Chunk, int]] = {}
    finishing = distributed.as_completed(loop=client.loop)

    def submit(chunk: Chunk, tries: int) -> None:
        future = client.submit(_solve, name, chunk.arrays, pure=False)
        running[future] = chunk, tries
        finishing.add(future)

    def save_next() -> None:
        future = next(finishing)
        chunk, tries = running.pop(future)
        try:
            save(chunk.first, chunk.checksum, future.result())
        except distributed.KilledWorker:
            # Dask blames a task for every worker that dies with it, even one where it only waited.
            if tries == _MOST_TRIES:
                raise RuntimeError(
                    f"workers keep dying with the chunk that begins at item {chunk.first}, "
                    "as they do if they lack the memory for it"
                ) from None
            submit(chunk, tries + 1)

    for chunk in chunks:
        submit(chunk, 1)
        # One chunk waiting behind each that is being solved keeps memory bounded and workers busy.
        while len(running) >= 2 * max(1, sum(client.nthreads().values())):
            save_next()
    while running:
        save_next()


def _withdraw(client: Any, name: str) -> None:
    with suppress(Exception):  # The cluster may be gone, and the chunks are safe either way.
        client.unregister_worker_plugin(name)
