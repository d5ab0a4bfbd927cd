"""Stacks: in memory, from files, through the command, and on Dask workers."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import dask.array
import h5py
import numpy as np
import tifffile
from distributed import LocalCluster

import unsquare as us

from ..launch import command
from ..peers.tuning import tune
from ..results import OURS, Figure, Row, timed
from ..run import Run
from ..signals import GOAL, Shape, complex_photo, diffraction, label, white
from ..timing import once


def rows(run: Run) -> Iterator[Row]:
    yield small_items(run)
    yield one_matrix(run)
    count = 20 if run.quick else 1000
    A, y = stack(count, run.shape(256, 256))
    memory = in_memory(run, A, y)
    yield memory
    each = memory.seconds / count
    with tempfile.TemporaryDirectory() as folder:
        yield from through_the_command(run, Path(folder), A, y, each)
        yield from from_python(run, Path(folder), A, y[: count // 10], each)


def frames(count: int, shape: Shape) -> np.ndarray:
    """The complex image, shifted differently for each item."""
    x = complex_photo(shape)
    return np.stack([np.roll(x, (7 * i, i), (0, 1)) for i in range(count)])


def stack(count: int, shape: Shape) -> tuple[us.CodedDiffraction, np.ndarray]:
    A = diffraction(shape)
    return A, us.measure(A, frames(count, shape))


def converged(result: us.Result) -> None:
    if not np.all(result.converged):
        raise AssertionError("an item did not converge")


def solve(A: us.Operator, y: np.ndarray) -> us.Result:
    converged(result := us.reconstruct(A, y))
    return result


def title(y: np.ndarray, how: str) -> str:
    return f"{len(y):,} of {label(y.shape[2:])}, {how}"


def small_items(run: Run) -> Row:
    many, one = stack(4 if run.quick else 256, run.shape(64, 64)), stack(1, run.shape(512, 512))
    times = run.race({OURS: partial(solve, *many), "one": partial(solve, *one)})
    ratio = (times[OURS] / many[1].size) / (times["one"] / one[1].size)
    figure = Figure(f"cost a pixel over one {label(one[0].signal_shape)}", ratio, at_most=1.2)
    return timed(title(many[1], "in memory"), times, figure)


def one_matrix(run: Run) -> Row:
    """Counts two products with the matrix for each pass."""
    count, n, d = (16, 256, 32) if run.quick else (4096, 2048, 256)
    matrix, x = us.Dense.gaussian(n, d, seed=0, dtype=np.complex64).matrix, white((count, d))
    y, results = us.measure(matrix, x), []
    times = run.race({OURS: lambda: results.append(solve(matrix, y)), "BLAS": lambda: x @ matrix.T})
    passes = results[0].passes.mean()
    share = Figure("share of BLAS's rate", 2 * passes * times["BLAS"] / times[OURS], at_least=0.5)
    case = f"{count:,} right-hand sides of one {label((n, d))} matrix"
    return timed(case, times, share, Figure("passes", passes))


def in_memory(run: Run, A: us.CodedDiffraction, y: np.ndarray) -> Row:
    """A peer in a loop takes as long on each item as on the first."""
    results = []
    times = {OURS: once(lambda: results.append(solve(A, y)))}
    truth = frames(len(y), A.signal_shape)
    for name, peer in run.peers.items():
        tuned = tune(peer.recipes(np.array(A.masks), y[0]), truth[0])
        times[name] = len(y) * run.time(tuned) if tuned else np.inf
    return timed(
        title(y, "in memory"),
        times,
        Figure("items a second", len(y) / times[OURS]),
        Figure("error", us.relative_error(results[0].x, truth, ndim=2).max(), at_most=GOAL),
    )


def through_the_command(
    run: Run, folder: Path, A: us.CodedDiffraction, y: np.ndarray, each: float
) -> Iterator[Row]:
    """HDF5 to HDF5, from launch to exit, with the input in the page cache."""
    tenth = y[: len(y) // 10]
    for part in tenth, y:
        with h5py.File(folder / f"{len(part)}.h5", "w") as file:
            file.update(intensities=part, masks=A.masks, centered=False)
    os.sync()

    def launch(part: np.ndarray, *options: str) -> tuple[float, float]:
        output, peaks = folder / "result.h5", []
        words = "reconstruct", folder / f"{len(part)}.h5", "-o", output, *options
        seconds = once(lambda: peaks.append(command(*words)))
        output.unlink()
        return seconds, peaks[0]

    (short, short_peak), (seconds, peak) = launch(tenth), launch(y)
    figures = [
        Figure("over in memory", seconds / (each * len(y)), at_most=1.2),
        Figure("items a second", len(y) / seconds),
        Figure("peak MB", peak, at_most=1000),
        Figure("time over a tenth of the items", seconds / short, at_most=10),
        Figure("peak over a tenth's", peak / short_peak),
    ]
    yield Row(title(y, "the command, HDF5 to HDF5"), seconds, figures)

    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": not run.quick}
    with LocalCluster(n_workers=2, threads_per_worker=1, protocol="tcp://", **options) as cluster:
        remote, _ = launch(y, "--scheduler", cluster.scheduler_address)
    figure = Figure("over two local threads", remote / seconds, at_most=1.3)
    yield Row(title(y, "the command on two one-thread Dask workers"), remote, [figure])


def from_python(
    run: Run, folder: Path, A: us.CodedDiffraction, y: np.ndarray, each: float
) -> Iterator[Row]:
    np.save(folder / "y.npy", y)
    tifffile.imwrite(folder / "y.tif", y.reshape(-1, *A.signal_shape), photometric="minisblack")

    def files(suffix: str) -> us.Result:
        paths = folder / f"y{suffix}", folder / f"x{suffix}"
        return us.reconstruct_files(*paths, masks=A.masks, centered=False, force=True)

    lazy = dask.array.from_array(y, chunks=(10, -1, -1, -1), name=False)
    cases = {
        "`reconstruct_files`, `.npy`": partial(files, ".npy"),
        "`reconstruct_files`, TIFF": partial(files, ".tif"),
        "a Dask array": lambda: us.reconstruct(A, lazy).compute(),
    }
    for name, call in cases.items():
        seconds = run.time(lambda call=call: converged(call()))
        yield Row(title(y, name), seconds, [Figure("over in memory", seconds / (each * len(y)))])
