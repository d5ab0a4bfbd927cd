"""A bench's patterns, from the user's units to the solver's and back."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare._resources import require_memory
from unsquare._statistics import sample_step
from unsquare.backends import Cpu, cpu
from unsquare.channels import Noiseless
from unsquare.channels.detector import Detector
from unsquare.data.batch import Batch, fix_phase, unit_rows
from unsquare.data.intensities import Block
from unsquare.data.result import unsolved_fields
from unsquare.operators import CodedDiffraction, NearField, Operator
from unsquare.operators.near_field import DISTANCE, EXPOSURE, SHIFT
from unsquare.solvers.benches import limits
from unsquare.solvers.benches.bench import Bench, Fit
from unsquare.solvers.benches.judge import judge
from unsquare.solvers.benches.misfit import hold_out
from unsquare.solvers.benches.planes import at_sample
from unsquare.solvers.benches.response import Modulator, responding
from unsquare.solvers.benches.search import Request, Search, search
from unsquare.solvers.block import solve_item
from unsquare.solvers.call import Call
from unsquare.solvers.joint import Meter

_ROUGH_PASSES = 150


def solve_bench(call: Call) -> dict[str, Any]:
    """The fields of a `Result`. Each item refines the instrument for itself."""
    A, intensities = call.A, call.intensities
    n, d = A.shape
    size = 10 * n + (70 + 8 * A.pattern_count) * d
    require_memory(size * A.real_dtype.itemsize, "a bench's fit")
    batch = call.batch(
        unsolved_fields(["background", "exposure"], A.pattern_count) | {"operator": None}
    )
    starts = None if call.x0 is None else batch.starts(call.x0)
    solver = (_NearSolver if isinstance(A, NearField) else _FarSolver)(call, batch)
    with batch.showing(call.progress, "reconstruct"):
        for item in intensities.blocks(1, Noiseless()):
            fields = solver.solve(item, None if starts is None else starts(item.items))
            batch.record(
                item.items, **fields | {"operator": np.fromiter([fields["operator"]], object)}
            )
    unlearned = [name for name in ("background", "exposure") if np.isnan(batch.fields[name]).all()]
    return (
        batch.finish(intensities.unusable)
        | dict.fromkeys(unlearned)
        | {"field_of_view": A.field_of_view}
    )


def _drop_blank(frames: Array) -> Array:
    """Put NaN in those that have next to no light, and return which have some."""
    levels = np.nanmean(
        np.c_[frames[:, :: sample_step(frames.shape[1], 4096)], np.zeros(len(frames))], axis=1
    )
    lit = levels >= limits.BLANK * np.quantile(levels, 0.75)
    frames[~lit] = np.nan
    return np.asarray(lit)


class _BenchSolver:
    def __init__(
        self, call: Call, batch: Batch, grid: Any, table: Array, masks: Array | None, light: Array
    ) -> None:
        self.call, self.batch, self.table = call, batch, table
        self.light = np.ascontiguousarray(light).reshape(-1, light.shape[-1])
        view = call.A.field_of_view
        self.view = (
            np.ones(self.light.shape, bool) if view is None else view.reshape(self.light.shape)
        )
        if not self.light[self.view].any():
            raise ValueError("expected masks that are not all zero")

        def make_engine(carriers: Array, shown: Array) -> Any:
            return cpu.near_field(grid, table, carriers, shown, call.threads)

        self.modulator = (
            None if masks is None else Modulator(masks.reshape(len(table), -1), make_engine)
        )

    def bench(self, item: Block, engine: Any, near: NearField | None, spent: int = 0) -> Bench:
        call, threads = self.call, self.call.threads
        y, saturated = item.normalised(call.A.real_dtype), None
        if item.valid is not None:
            y[~item.valid] = np.nan
        lit = (
            _drop_blank(y.reshape(call.A.pattern_count, -1))
            if near
            else np.ones(len(self.table), bool)
        )
        if item.saturated is not None and item.saturated.any():
            saturated = engine.pack(item.saturated.astype(y.dtype), 0, threads)
        detector = Detector.of(y[0], item.mean[0], call.channel, corrected=call.plan.corrected)
        rng, whole = np.random.default_rng(call.plan.entropy), engine.pack(y, np.nan, threads)
        if call.max_passes >= limits.LEAST_PASSES:
            hold_out(y.reshape(call.A.measurement_shape), rng)
        meter = Meter(call.max_passes - 1, spent=spent)
        bench = Bench(
            engine,
            near,
            self.modulator,
            self.light,
            whole,
            engine.pack(y, np.nan, threads),
            saturated,
            detector,
            call.real,
            Cpu(threads),
            meter,
            rng,
            lit,
        )
        if self.batch.watched:
            meter.report = lambda passes, fit: self.batch.report(
                item.items, passes, lambda _: self.in_user_units(item, at_sample(bench, fit))
            )
        return bench

    def start(self, bench: Bench, x: Array) -> Fit:
        """With as much light as the patterns have."""
        x = x.reshape(self.light.shape).astype(self.call.A.dtype)
        light = np.abs(x[self.view]) ** 2 * self.light[self.view] * bench.lit.mean()
        pixels = (
            self.call.A.shape[0]
            if bench.near is None
            else len(self.table) * len(light) / bench.near.binning**2
        )
        return Fit(
            x * math.sqrt(pixels / (light.sum(dtype=float) + 1e-300)),
            self.table,
            noise=bench.detector.spread,
            lit=bench.lit,
        )

    def request(self, item: Block) -> Request:
        call, (optional, required) = self.call, self.call.unknowns
        if (
            self.modulator is not None
            and "response" in optional | required
            and not self.modulator.is_readable
        ):
            if "response" in required:
                raise ValueError(
                    "the response needs masks that say what was shown, not grey levels times a beam"
                )
            optional -= {"response"}
        return Request(
            optional,
            required,
            call.plan.prior,
            call.insists,
            call.plan.tol,
            self.view,
            math.sqrt(item.mean[0]),
        )

    def in_user_units(self, item: Block, fit: Fit) -> Array:
        x = (fit.x * (self.light > 0) * math.sqrt(item.mean[0] * fit.power)).reshape(1, -1)
        x = np.ascontiguousarray(x.real) if self.call.real else x
        fix_phase(x)
        return x

    def as_stated(
        self, A: Operator, item: Block, x0: Array | None, spent: int, most: float
    ) -> dict[str, Any]:
        """By the general search, which holds the instrument as it is."""
        call = replace(self.call, A=A, asked_passes=int(min(spent + most, self.call.max_passes)))
        return solve_item(call, self.batch, item, x0, spent) | {"operator": A}


class _NearSolver(_BenchSolver):
    def __init__(self, call: Call, batch: Batch) -> None:
        A = call.A
        assert isinstance(A, NearField)
        self.A = A
        super().__init__(call, batch, A.grid, A.table, A.masks if A.is_coded else None, A.passed)

    def solve(self, item: Block, x0: Array | None) -> dict[str, Any]:
        A, call, bench = self.A, self.call, self.bench(item, self.A.native, self.A)
        found = search(
            bench, self.start(bench, np.ones(A.shape[1]) if x0 is None else x0), self.request(item)
        )
        fit, residual = found.fit, found.misfit.residual
        passes = min(math.ceil(bench.meter.spent), call.max_passes)
        converged, error, message = judge(A, found, passes)
        # Masks that mix well enough let message passing do with the fewest patterns.
        left = call.max_passes - passes
        if not converged and A.is_coded and A.binning == 1 and left > _ROUGH_PASSES and A.is_random:
            fields = self.as_stated(A, item, None, passes, left)
            if fields["converged"][0]:
                return fields
            passes = int(fields["passes"][0])
        exposure = fit.table[:, EXPOSURE] * call.intensities.exposures(item.items)[0] * bench.lit
        learned = {
            "background": fit.background * item.mean[0],
            "exposure": exposure / exposure[bench.lit].mean(),
        }
        return {name: learned[name] for name in learned.keys() & fit.learned} | {
            "x": self.in_user_units(item, fit),
            "converged": converged,
            "error_estimate": error,
            "residual": residual,
            "passes": passes,
            "message": message,
            "operator": self._refined(fit),
        }

    def _refined(self, fit: Fit) -> NearField:
        A = self.A if fit.response is None else responding(self.A, fit.response.summary)
        distances = fit.table[:, DISTANCE] * A.propagation.wavelength
        if "distance" in fit.learned:
            return A.placed(distances, fit.table[:, SHIFT])
        return A.placed(A.distances, fit.table[:, SHIFT]) if "positions" in fit.learned else A


class _FarSolver(_BenchSolver):
    """Coded diffraction needs a bench only for its response. The general search does the rest."""

    def __init__(self, call: Call, batch: Batch) -> None:
        A = call.A
        assert isinstance(A, CodedDiffraction)
        self.A, masks, table = A, A.masks, np.tile([0, 0, 0, 1.0], (A.n_masks, 1))
        geometry = A.signal_shape, A.pattern_shape, A.centered, A.transform == "fftw"
        grid = cpu.far_grid(np.zeros(1, A.real_dtype), *geometry)
        self.engine = cpu.near_field(grid, table, masks, None, call.threads)
        super().__init__(call, batch, grid, table, masks, np.sum(np.abs(masks) ** 2, axis=0))

    def solve(self, item: Block, x0: Array | None) -> dict[str, Any]:
        A, call = self.A, self.call
        rough = self.as_stated(A, item, x0, 0, min(_ROUGH_PASSES, math.ceil(call.max_passes / 3)))
        if call.max_passes < limits.LEAST_PASSES:
            return rough
        bench = self.bench(item, self.engine, None, int(rough["passes"][0]))
        with bench.meter.keeping(call.max_passes / 3):
            start = self.start(bench, rough["x"] if rough["x"].any() else np.ones(A.shape[1]))
            fit = Search(bench, self.request(item)).calibrate(start).fit
        if fit.response is None:
            return rough
        refined = responding(A, fit.response.summary)
        x = self.in_user_units(item, fit)
        fields = self.as_stated(
            refined, item, unit_rows(x, x.dtype), math.ceil(bench.meter.spent), math.inf
        )
        return fields | {"message": f"{fields['message'][0]} Refined the modulator's response."}
