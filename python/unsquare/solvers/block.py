"""One block of intensities, from the user's units to the solvers' and back."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from unsquare._arrays import Array, working_dtype
from unsquare._resources import require_memory
from unsquare.backends import Backend, column
from unsquare.channels import Channel, Noiseless, PoissonNoise
from unsquare.channels.learn import NATIVE, Noise, learned_noise
from unsquare.data.batch import Batch, Report
from unsquare.data.calibration import OFFSETS, as_calibrated, calibrated
from unsquare.data.intensities import Block
from unsquare.data.result import unsolved_fields
from unsquare.operators import Operator
from unsquare.operators.light import tamed
from unsquare.priors import Signals
from unsquare.priors.colors import Colors
from unsquare.solvers.budget import Budget
from unsquare.solvers.call import Call
from unsquare.solvers.driver import VERDICT, Fields, Search
from unsquare.solvers.outliers import PEAK, Screen
from unsquare.solvers.problem import Plan, Problem
from unsquare.solvers.search import search
from unsquare.solvers.verdict.judge import judge
from unsquare.solvers.verdict.messages import evidence_of


class GeneralSearch(Search[Block]):
    """The search for an instrument that is held as it is, on blocks of items."""

    def __init__(self, call: Call) -> None:
        n, d = call.A.shape
        require_memory((5 * n + 20 * d) * call.A.real_dtype.itemsize, "a reconstruction")
        super().__init__(call, unsolved_fields(call.detector.learned, call.A.pattern_count))

    @cached_property
    def _solver(self) -> "Solver":
        return Solver.of(self.call, self.batch)

    def parts(self) -> Iterator[Block]:
        call = self.call
        size = 1 if call.detector.learned else call.A.block_size(call.threads)
        channel = self._solver.likelihood or Noiseless()
        return call.intensities.blocks(size, channel, call.color_axis)

    def solve(self, part: Block, x0: Array | None) -> Fields:
        return _screened(self.call, self._solver, part, x0)

    def unlearned(self) -> dict[str, None]:
        return {}  # It learns only what is asked for.


def solve_item(call: Call, batch: Batch, item: Block, x0: Array | None, spent: int) -> Fields:
    """The general search's fields for one item, on which another has ``spent`` some passes."""
    call = replace(call, asked_passes=max(call.max_passes - spent, 1), color_axis=None)
    solver = Solver.of(call, batch)
    if (report := solver.report) is not None:
        solver = replace(solver, report=lambda at, passes, x: report(at, np.add(passes, spent), x))
    fields = _screened(call, solver, item, x0)
    return fields | {"passes": fields["passes"] + spent}


def _screened(call: Call, solver: "Solver", block: Block, x0: Array | None) -> Fields:
    """The fields for one block of items, solved without its hot pixels."""
    learned, channel = call.detector.learned, solver.likelihood or Noiseless()

    def fit(part: Block, rows: Array, spent: Array) -> Fields:
        start = None if x0 is None else x0[rows]
        if learned:
            return _calibrated(call, solver, part, start, spent)
        return solver.solve(part, start, spent, call.max_passes - spent.max())

    rows = np.arange(len(block.items))
    # A user's channel has its own view of outliers, and a named method returns its own fit.
    if type(channel) in NATIVE and call.plan.method == "auto":
        most = math.inf if learned else call.max_passes
        screen = Screen(call.A, channel, call.real, call.threads, most, solver.has_colors, fit)
        fields = screen.solve(block)
    else:
        fields = fit(block, rows, 0 * rows)
    return {name: values for name, values in fields.items() if name not in (OFFSETS, PEAK)}


def _calibrated(
    call: Call, solver: "Solver", block: Block, x0: Array | None, spent: Array
) -> Fields:
    """Each item is calibrated alone. Colours are then solved together."""
    each, known = [], call.intensities.exposures(block.items)
    for row in np.arange(len(block.items))[:, np.newaxis]:
        item, start = block.take(row), None if x0 is None else x0[row]
        learning = known[row[0]], call.detector.learned, int(spent[row[0]])
        each.append(calibrated(solver.solve, call.A, call.threads, item, start, *learning))
    fields = {name: np.concatenate([one[name] for one in each]) for name in each[0]}
    if len(each) > 1:
        fields |= solver.solve(as_calibrated(block, fields), x0, fields["passes"])
    return fields


@dataclass(frozen=True)
class Solver:
    A: Operator
    plan: Plan
    stated: Channel | None
    real: bool
    max_passes: int
    backend: Backend
    report: Report | None = None

    @classmethod
    def of(cls, call: Call, batch: Batch) -> Self:
        plan, report = call.plan, batch.report if batch.watched else None
        if call.color_axis is not None and plan.prior is not None and plan.prior.learned:
            plan = replace(plan, prior=Colors(plan.prior))
        backend = call.A.make_backend(call.threads)
        return cls(call.A, plan, call.channel, call.real, call.max_passes, backend, report)

    @property
    def likelihood(self) -> Channel | None:
        """The stated channel, unless corrections have left values that are no longer counts."""
        counts = isinstance(self.stated, PoissonNoise)
        return None if counts and self.plan.corrected else self.stated

    @property
    def has_colors(self) -> bool:
        return isinstance(self.plan.prior, Colors)

    def solve(
        self, block: Block, x0: Array | None, spent: Array | int = 0, most: float = math.inf
    ) -> Fields:
        """The fields for each item, which has already ``spent`` some passes."""
        inner, weights = self.A.conditioned()
        A, count = inner if weights is None else self.A, len(block.items)
        signals = Signals(A.signal_shape, working_dtype(A.dtype, real=self.real), self.backend)
        budget = Budget.of(count, spent + int(min(self.max_passes, most)), spent)
        whole = Problem.of(A, signals, self.plan, budget, block)
        if (report := self.report) is not None:
            whole = replace(whole, report=lambda rows, *state: report(block.items[rows], *state))
        if self.likelihood is None:
            whole, groups = _with_learned_noise(whole, alike=self.has_colors)
        else:
            groups = [(np.arange(count), Noise.given(self.likelihood, whole.mean))]

        found: dict[int, Any] = {}
        for rows, noise in groups:
            problem = replace(whole.subset(rows), noise=replace(noise, stated=self.stated))
            found.update(zip(rows, search(problem, None if x0 is None else x0[rows]), strict=True))
        cases, assessments = zip(*(found[row] for row in range(count)), strict=True)
        fits, light, view = [v.shown for v in assessments], A.relative_light, A.field_of_view
        parts = [
            c.x if light is None or view is None else tamed(c.x, light, view, c.variance)
            for c in fits
        ]
        x = (parts[0] if count == 1 else np.concatenate(parts)).astype(signals.dtype, copy=False)
        dtype = working_dtype(self.A.dtype, real=self.real)
        return {
            "x": whole.in_user_units(np.arange(count), x).astype(dtype, copy=False),
            "residual": np.array([fit.residual for fit in fits]),
            "passes": budget.passes,
            PEAK: np.array([fit.peak for fit in fits]),
            VERDICT: np.fromiter(map(judge, map(evidence_of, cases, assessments)), object),
        }


def _with_learned_noise(
    problem: Problem, *, alike: bool
) -> tuple[Problem, list[tuple[Array, Noise]]]:
    """The problem in units of the mean that its noise implies, and its rows by kind of noise.

    Rows that must be solved together are given noises that are ``alike`` in kind.
    """
    lessons = learned_noise(
        problem.backend.get(problem.y),
        real_field=problem.real_field,
        speckled=lambda: problem.A.is_random and problem.A.conditioned()[1] is None,
    )
    if alike and len({type(lesson.channel) for lesson in lessons}) > 1:
        lessons = [lesson.as_camera() for lesson in lessons]
    if np.any((means := np.array([lesson.mean for lesson in lessons])) != 1):
        problem = replace(
            problem, y=problem.y / column(means, problem.y), mean=problem.mean * means
        )
    kinds = (np.flatnonzero([type(it.channel) is kind for it in lessons]) for kind in NATIVE)
    return problem, [
        (rows, Noise.learned([lessons[row] for row in rows])) for rows in kinds if len(rows)
    ]
