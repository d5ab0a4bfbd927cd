"""Stacks: in memory, through the command, and on Dask workers.

usage: python bench/throughput.py [PART ...] [--items N]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import describe_machine, header, once, race, row

# isort: split
import h5py
import numpy as np
import skimage.data
from PIL import Image

import unsquare as us

# The child reads its own peak: getrusage would count what its parent held at the fork.
COMMAND = """
import sys
from pathlib import Path
from unsquare.cli import main
status = main(sys.argv[1:])
print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
sys.exit(status)
"""


def images(count, side, first=0):
    """A photo with a phase that follows it, shifted differently for each item."""
    photo = np.asarray(Image.fromarray(skimage.data.camera()).resize((side, side))) / 255
    x = (photo * np.exp(2j * photo)).astype(np.complex64)
    return np.stack([np.roll(x, (7 * i, i), (0, 1)) for i in range(first, first + count)])


def operator(side):
    return us.CodedDiffraction.random((side, side), 4, seed=0)


def stack_file(folder, count, side=256):
    path, A = folder / f"{count}.h5", operator(side)
    if not path.exists():
        with h5py.File(path, "w") as file:
            file.update(masks=A.masks, centered=False)
            y = file.create_dataset("intensities", (count, *A.measurement_shape), np.float32)
            for first in range(0, count, 50):
                y[first : first + 50] = us.measure(A, images(min(50, count - first), side, first))
        os.sync()
    return path


def command(path, *options):
    """Seconds from launch to exit, and the peak resident memory in MB."""
    output = path.with_name("out.h5")
    words = [sys.executable, "-c", COMMAND, "reconstruct", path, "-o", output, *options]
    start = time.perf_counter()
    done = subprocess.run(words, check=True, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    output.unlink()
    return seconds, int(done.stdout.split()[-1]) / 1000


def solve(A, y, **options):
    result = us.reconstruct(A, y, **options)
    assert np.all(result.converged)
    return result


def small(folder, items):
    """Many small items against one large one."""
    cases = {"256 of 64²": (operator(64), 256), "one of 512²": (operator(512), 1)}
    data = {n: (A, us.measure(A, images(k, A.signal_shape[0]))) for n, (A, k) in cases.items()}
    times = race({name: lambda case=case: solve(*case) for name, case in data.items()}, rounds=3)
    header("Items", "Passes", "ns a pixel", "Ratio")
    cost = {name: times[name] / (y.size / 4) for name, (_, y) in data.items()}
    for name, case in data.items():
        passes, ratio = solve(*case).passes.mean(), cost[name] / cost["one of 512²"]
        row(name, f"{passes:.0f}", f"{1e9 * cost[name]:.0f}", f"{ratio:.2f}")


def matrix(folder, items):
    """4,096 right-hand sides, counting two products with the matrix for each pass."""
    A = us.Dense.gaussian(2048, 256, seed=0, dtype=np.complex64)
    x = us.Dense.gaussian(4096, 256, seed=1, dtype=np.complex64).matrix
    y, results = us.measure(A, x), []
    blas = race({"product": lambda: x @ A.matrix.T})["product"]
    seconds = once(lambda: results.append(solve(us.Dense(A.matrix), y)))
    passes, flops = results[0].passes.mean(), 8 * x.size * 2048 / 1e9
    header("Seconds", "Passes", "GFLOP/s", "BLAS GFLOP/s", "Share")
    rate = 2 * passes * flops / seconds
    cells = f"{rate:.0f}", f"{flops / blas:.0f}", f"{rate * blas / flops:.2f}"
    row(f"{seconds:.2f}", f"{passes:.0f}", *cells)


def files(folder, items):
    """The command, HDF5 to HDF5, against the same solves in memory and against solvephase."""
    path, A = stack_file(folder, items), operator(256)
    with h5py.File(path) as file:
        y = file["intensities"][()]
    memory = once(lambda: solve(A, y))
    header("Work", "Items", "Seconds", "Items a second", "Time an item, over in memory")

    def report(name, count, seconds):
        ratio = seconds / count / (memory / items)
        row(name, f"{count:,}", f"{seconds:.2f}", f"{count / seconds:.1f}", f"{ratio:.2f}")

    report("in memory", items, memory)
    report("the command", items, command(path)[0])
    truth = images(4, 256)
    error = us.relative_error(solve(A, y[:4]).x, truth, ndim=2).max()
    seconds, peer_error = solvephase_loop(A, y[:4], truth)
    report("solvephase in a loop", 4, seconds)
    print(f"\nWorst error on four items: unsquare {error:.1e}, solvephase {peer_error:.1e}")


def solvephase_loop(A, y, truth):
    import solvephase

    backend = solvephase.get_backend("cpu", "single")
    peer, found = solvephase.CodedDiffractionOperator(A.masks, backend=backend), []

    # Its fastest settings here: on these images a constant start beats its spectral ones.
    best = {"method": "lbfgs", "init": np.ones_like(truth[0]), "tol": 2e-5}
    best |= {"check_every": 5, "options": {"memory": 3}}

    def loop():
        found[:] = [solvephase.wirtinger(peer, item, **best).x for item in y]

    seconds = min(once(loop), once(loop))
    return seconds, us.relative_error(np.array(found), truth, ndim=2).max()


def scaling(folder, items):
    header("Items", "Seconds", "Peak memory, MB")
    for count in (items // 10, items):
        seconds, peak = command(stack_file(folder, count))
        row(f"{count:,}", f"{seconds:.2f}", f"{peak:.0f}")


def cluster(folder, items):
    """The command on a cluster that is already running."""
    from distributed import LocalCluster

    path = stack_file(folder, items)
    local = command(path, "--threads", "2")[0]
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers:
        seconds = command(path, "--scheduler", workers.scheduler_address)[0]
    header("Items", "Two threads, s", "Two one-thread workers, s", "Ratio")
    row(f"{items:,}", f"{local:.2f}", f"{seconds:.2f}", f"{seconds / local:.2f}")


def start(folder, items):
    lines = {
        "import numpy, scipy.sparse.linalg": ["-c", "import numpy, scipy.sparse.linalg"],
        "import unsquare": ["-c", "import unsquare"],
        "unsquare --help": ["-m", "unsquare", "--help"],
    }

    # With bytecode cached, as in an installed package.
    cached = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}

    def launcher(words):
        line = [sys.executable, *words]
        return lambda: subprocess.run(line, check=True, capture_output=True, env=cached)

    times = race({name: launcher(words) for name, words in lines.items()}, rounds=9)
    header("Start", "ms", "Ratio")
    for name, seconds in times.items():
        row(name, f"{1e3 * seconds:.0f}", f"{seconds / next(iter(times.values())):.2f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, matrix, files, scaling, cluster, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"among {', '.join(parts)}; default: all")
    parser.add_argument("--items", type=int, default=1000)
    arguments = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.parts or parts:
            parts[name](Path(scratch), arguments.items)
