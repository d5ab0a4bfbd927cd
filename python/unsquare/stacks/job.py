"""Carries a run from its inputs to its output, by way of the journal."""

import filecmp
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from unsquare._arrays import Array
from unsquare._extras import require
from unsquare._resources import require_memory, thread_count
from unsquare.files.stored import FileError
from unsquare.output.failures import failures_path, write_failures
from unsquare.output.results import Fields, Results, Writer, holds_verdicts
from unsquare.output.safety import atomically
from unsquare.stacks.base import StackSolver, last_converged
from unsquare.stacks.chunks import RefiningSolver
from unsquare.stacks.fingerprint import checksum
from unsquare.stacks.inputs import Inputs
from unsquare.stacks.journal import Journal
from unsquare.stacks.local import Chunk, solve_locally

# About a tenth of a second's work, and ten megabytes.
_CHUNK_VALUES = 2**21
_FEWEST_CHUNKS = 8
_TALLY_BYTES = 18  # A flag and a score, in chunks and then joined.


def plan_chunks(inputs: Inputs, solver: StackSolver, journal: Journal, asked: int | None) -> int:
    """How many items a new run takes at a time, if it fits in memory and on disk."""
    A, count = inputs.A, inputs.patterns.count
    block = A.block_size(thread_count(solver.settings.threads))
    wanted = min(_CHUNK_VALUES // max(A.shape), count // _FEWEST_CHUNKS)
    size = min(asked or block * max(1, wanted // block), count)
    if inputs.optics.share_probe or (inputs.scan is not None and asked is None):
        size = 1  # A scan takes seconds, and an item that refines is solved on its own anyway.
    size += -size % solver.colors
    record = solver.dtype.itemsize
    item = A.shape[0] * inputs.patterns.frames.stored.dtype.itemsize + 2 * record
    require_memory(size * item, f"a chunk of {size:,} items (see --chunk-size)")
    _require_disk(journal, 2 * count * record - journal.size())
    require_memory(count * _TALLY_BYTES, f"the outcomes of {count:,} items")
    return size


def _require_disk(journal: Journal, needed: int) -> None:
    """The chunks and the output are on disk together at the end."""
    free = shutil.disk_usage(journal.folder).free
    if needed > free:
        raise FileError(
            f"{journal.output}: no space left: the run needs {needed / 1e6:,.1f} MB "
            f"more, and the disk has {free / 1e6:,.1f} MB"
        )


@dataclass
class Tally:
    """What is remembered of every item."""

    score: str
    """The name of the field that ``scores`` keeps."""
    converged: list[Array] = field(default_factory=list)
    scores: list[Array] = field(default_factory=list)
    message: str = ""
    """That of the first item that did not converge, or else of the first item."""

    def add(self, records: Fields) -> None:
        converged = records["converged"]
        if not self.converged or (not converged.all() and all(c.all() for c in self.converged)):
            self.message = str(records["message"][np.argmin(converged)])
        self.converged.append(converged.copy())
        self.scores.append(records[self.score].copy())


class Job:
    def __init__(self, inputs: Inputs, solver: StackSolver, journal: Journal, size: int) -> None:
        self._inputs, self._solver, self._journal = inputs, solver, journal
        count = inputs.patterns.count
        self._firsts = range(0, count, size)
        self._done = journal.checksums()
        self._earlier = set(self._done)
        _require_disk(journal, (2 * count - self.kept) * solver.dtype.itemsize)

    @property
    def kept(self) -> int:
        """How many items an earlier run finished."""
        return sum(len(self._span(first)) for first in self._earlier)

    def drop_damaged(self) -> bool:
        """Whether any chunk of an earlier run is damaged. Those are left to be solved again."""
        damaged = set()
        for first in self._earlier:
            try:
                self._load(first)
            except FileError:
                self._journal.drop(first, self._done.pop(first))
                damaged.add(first)
        self._earlier -= damaged
        return bool(damaged)

    def check_finished_chunks(self) -> None:
        """A file can change and keep its size and date."""
        for first, expected in sorted(self._done.items()):
            if self._read(first).checksum != expected:
                raise FileError(
                    f"{self._journal.output}: cannot resume, since the input has changed among "
                    f"items {first} to {self._span(first)[-1]}; "
                    "start again with --force in its place"
                )

    def solve(self, *, scheduler: Any, warm_start: bool, progress: bool) -> None:
        total, solver = self._inputs.patterns.count, self._solver
        if progress and total == 1 and scheduler is None:
            # The solver's own bar counts passes, where this one would stand still.
            solver = replace(solver, settings=replace(solver.settings, progress=True))
            progress = False
        with tqdm(total=total, initial=self.kept, unit="item", disable=not progress) as bar:

            def save(first: int, checksum: int, records: Array) -> None:
                self._journal.save(first, checksum, records)
                self._done[first] = checksum
                bar.update(len(records))

            def run(solver: StackSolver, firsts: Iterable[int]) -> None:
                chunks = (self._read(first) for first in firsts if first not in self._done)
                if scheduler is None:
                    x0 = self._last_converged() if warm_start else None
                    solve_locally(solver, chunks, save, in_turn=warm_start, x0=x0)
                else:
                    cluster = require("unsquare.stacks.cluster", "dask")
                    cluster.solve_on_cluster(scheduler, solver, chunks, save, self._journal.output)

            if self._inputs.optics.share_probe:
                assert isinstance(solver, RefiningSolver)
                for first in self._firsts:
                    run(solver, [first])
                    if (record := self.record(first))["converged"]:
                        solver = solver.holding(record)
                        break
            run(solver, self._firsts)

    def record(self, item: int) -> Fields:
        """The fields of one that is finished."""
        return {name: values[0] for name, values in self.records(range(item, item + 1)).items()}

    def records(self, span: range) -> Fields:
        """The same for several that lie in one chunk."""
        first = span.start - span.start % self._firsts.step
        rows = slice(span.start - first, span.stop - first)
        return {name: values[rows] for name, values in self._load(first).items()}

    def publish(self, writer: Writer, header: Mapping[str, Any], *, replace: bool) -> Tally:
        """Write the output. One that is there and may not be replaced must be the same already."""
        self._inputs.require_unchanged(last=True)
        output, kind, scan = self._journal.output, self._journal.kind, self._inputs.scan
        tally = Tally(kind.score)
        dtype, shared = self._solver.published(self._finished())
        shared |= {} if scan is None else scan.geometry.datasets

        def chunks() -> Iterator[Fields]:
            for records in self._finished():
                tally.add(records)
                yield {n: records[n][:, *map(slice, dtype[n].shape)] for n in dtype.names or ()}

        batch = self._inputs.patterns.batch
        size = self._journal.size() + sum(values.nbytes for values in shared.values())
        results = Results(
            kind,
            batch,
            dtype,
            chunks(),
            size,
            header["settings"],
            header["inputs"],
            shared,
            self._inputs.colors,
        )
        with atomically(output, self._journal.folder) as scratch:
            writer(scratch, results)
            if output.exists() and not replace and not filecmp.cmp(scratch, output, shallow=False):
                raise FileError(f"{output}: exists and differs; add --force to replace it")
            # Either way round, an output never lacks the list of its own failures.
            listed = not holds_verdicts(output) and not all(map(np.all, tally.converged))
            if listed:
                write_failures(output, self._finished(), kind.score)
        if not listed:
            failures_path(output).unlink(missing_ok=True)
        return tally

    def _span(self, first: int) -> range:
        return range(first, min(first + self._firsts.step, self._firsts.stop))

    def _read(self, first: int) -> Chunk:
        try:
            arrays = self._inputs.read(self._span(first))
        finally:  # That is also the likeliest cause of a failure to read.
            self._inputs.require_unchanged(last=False)
        return Chunk(first, checksum(arrays), arrays)

    def _load(self, first: int) -> Fields:
        return self._journal.load(first, self._done[first], self._solver.dtype)

    def _finished(self) -> Iterator[Fields]:
        return map(self._load, sorted(self._done))

    def _last_converged(self) -> Array | None:
        starts = (last_converged(self._load(first), None) for first in sorted(self._done)[::-1])
        return next((x0 for x0 in starts if x0 is not None), None)
