"""The course of any run on files: check its targets, resume or begin, solve, write and draw."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare._options import as_flag, as_integer
from unsquare.files.matlab import end_children
from unsquare.files.opening import FileName
from unsquare.files.stored import FileError
from unsquare.output.kinds import Kind
from unsquare.output.results import Writer, choose_writer
from unsquare.output.safety import check_output
from unsquare.stacks.base import StackSolver
from unsquare.stacks.centering import (
    decide_centering,
    has_far_field,
    known_centering,
    reason,
    with_centering,
)
from unsquare.stacks.inputs import Inputs
from unsquare.stacks.job import Job, Tally, plan_chunks
from unsquare.stacks.journal import Journal
from unsquare.stacks.resume import describe_run, earlier_run, stamp
from unsquare.stacks.targets import check_targets


@dataclass(frozen=True, eq=False)
class Outcome:
    """How a run went. Its arrays have a value for each item, with the batch's axes."""

    output: Path
    converged: Array
    scores: Array
    """The field that `Kind.score` names."""
    message: str
    """That of the first item that did not converge, or else of the first item."""
    centered: bool | None
    centering: str | None
    """Where ``centered`` came from: ``"given"``, ``"stored"`` or ``"decided"``."""
    why_centered: str | None
    resumed: int
    """How many items an earlier run had finished."""
    seconds: float


Draw = Callable[[Path, Any, Job | None, int, Outcome], None]
"""draw(path, solver, job, item, outcome). There is no job if an earlier run wrote the output."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """Where a run's results go and how it is carried out, whatever solves the items."""

    output: Path
    plot: FileName | None = None
    resume: bool = False
    force: bool = False
    warm_start: bool = False
    scheduler: Any = None
    chunk_size: int | None = None
    progress: bool = False
    began: float = field(default_factory=time.perf_counter, init=False)

    def __post_init__(self) -> None:
        if self.warm_start and self.scheduler is not None:
            raise ValueError("--warm-start solves the items in turn, so it cannot use --scheduler")
        plain = vars(self)
        if self.chunk_size is not None:
            plain["chunk_size"] = as_integer(self.chunk_size, "chunk_size")
        for name in ("resume", "force"):
            plain[name] = as_flag(plain[name], name)

    def carry_out(
        self,
        kind: Kind,
        inputs: Inputs,
        solver: StackSolver,
        centered: bool | None,
        resources: ExitStack,
        draw: Draw,
    ) -> Outcome:
        """Solve every item into the output. The solver is given the patterns' centring here."""
        count, batch = inputs.patterns.count, inputs.patterns.batch
        pictures = count // 3 if inputs.colors == 3 else count
        writer = choose_writer(self.output, pictures, inputs.A.signal_shape)
        check_targets(inputs, self.output, self.plot, replace=self.force or self.resume)

        # An operator of the user's own stays as it is, with its centring stated or not.
        restate = centered is not None or not inputs.is_users
        centered, centering = known_centering(inputs, centered)
        end_children(resources)  # Every input is open by now.
        header = describe_run(
            inputs, solver.settings, centered, centering, warm_start=self.warm_start
        )
        journal = Journal(self.output, kind)
        resources.enter_context(journal.locked())
        earlier, finished = earlier_run(journal, header, resume=self.resume, force=self.force)
        header = earlier or self._begin(journal, header, inputs, solver)
        centered, centering = (header["settings"][name] for name in ("centered", "centering"))
        if restate and has_far_field(solver.A):
            solver = replace(solver, A=with_centering(solver.A, bool(centered)))

        if finished:
            job, tally = None, Tally(kind.score)
            tally.add(header)
        else:
            job = Job(inputs, solver, journal, header["chunk_size"])
            tally = self._finish(job, writer, header)
        outcome = Outcome(
            output=self.output,
            converged=np.concatenate(tally.converged).reshape(batch),
            scores=np.concatenate(tally.scores).reshape(batch),
            message=tally.message,
            centered=centered,
            centering=centering,
            why_centered=reason(inputs.A) if centering == "decided" else None,
            resumed=count if job is None else job.kept,
            seconds=time.perf_counter() - self.began,
        )
        usable = np.flatnonzero(np.isfinite(outcome.scores))
        if self.plot is not None and len(usable) and (self.force or not Path(self.plot).exists()):
            draw(Path(self.plot), solver, job, int(usable[0]), outcome)
        journal.clear()
        return outcome

    def _begin(
        self, journal: Journal, header: dict[str, Any], inputs: Inputs, solver: StackSolver
    ) -> dict[str, Any]:
        """Start the journal of a new run, whose header gains what is settled only once."""
        if self.plot is not None:
            check_output(Path(self.plot), [], replace=self.force)
        header["chunk_size"] = plan_chunks(inputs, solver, journal, self.chunk_size)
        header["replaces"] = stamp(self.output) if self.force else None
        if header["settings"]["centering"] == "decided":
            trial = replace(solver.settings.for_reconstruct(), callback=None)
            header["settings"]["centered"] = decide_centering(inputs, trial)
        journal.begin(header)
        return header

    def _finish(self, job: Job, writer: Writer, header: dict[str, Any]) -> Tally:
        """Solve the chunks that the journal lacks, and write the output."""
        job.check_finished_chunks()
        while True:
            try:
                job.solve(
                    scheduler=self.scheduler, warm_start=self.warm_start, progress=self.progress
                )
                replaces = self.force or header["replaces"] == stamp(self.output)
                return job.publish(writer, header, replace=replaces)
            except FileError:
                # Damage is rare, so an earlier run's chunks are checked only as they are used.
                if not job.drop_damaged():
                    raise
