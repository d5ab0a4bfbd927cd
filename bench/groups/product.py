"""One product with the data matrix, beside the peers and against its limits."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

import unsquare as us
from unsquare import _core

from .. import machine
from ..peers.base import Products
from ..results import FFT_LIMIT, MEMORY_LIMIT, ONE_THREAD, OURS, PEERS, Figure, Row, timed
from ..run import Run, require_agreement
from ..signals import Shape, diffraction, label, white
from ..timing import Call, once

SMOOTH = [(256, 256), (384, 384), (300, 500), (512, 512), (600, 800), (729, 729), (1024, 1024)]
OTHER = [(32, 32), (64, 64), (1009, 1009), (3, 100_000), (100, 100, 100), (512, 512, 3)]

# The precision, the kind of mask, the targets against NumPy and SciPy, and the shapes.
CASES = [
    (np.complex64, "quaternary", (10, 3), [*SMOOTH, (1080, 1920), (2048, 2048), (4096, 4096)]),
    (np.complex64, "phase", (10, 3), [(1024, 1024)]),
    (np.complex64, "quaternary", (8, 2), [(820, 1280), (286, 256)]),
    (np.complex64, "quaternary", (6, 2), [(820, 820), (451, 533)]),
    (np.complex64, "quaternary", (1, 1), OTHER),
    (np.complex64, "quaternary", (1, 1), [(97,), (100_003,), (2**20,)]),
    (np.complex128, "quaternary", (6, 2.5), [(256, 256), (1080, 1920)]),
]
MATRICES = [(16384, 4096, np.complex64), (8192, 4096, np.complex128), (16384, 8192, np.float32)]

# With fewer measurements, a product's data can stay in cache.
BEYOND_CACHE = 4_000_000

FFTW, PLAIN_NUMPY = '`"fftw"`', "plain NumPy"
# Where FFTW's transform has a target against NumPy as it is usually written.
FFTW_TARGET, FFTW_SHAPES = 5, [(384, 384), (600, 800), (1024, 1024)]


def rows(run: Run) -> Iterator[Row]:
    size = 2**22 if run.quick else 2**30
    rate = machine.bandwidth(size)
    yield Row(f"Two threads read {size >> 20} MiB", size / rate, [Figure("GB/s", rate / 1e9)])
    for dtype, kind, (numpy, scipy), shapes in CASES:
        for shape in run.few(shapes):
            targets = {"NumPy": numpy, "SciPy": scipy}
            yield from masked(run, run.shape(*shape), dtype, kind, targets, rate)
    for n, d, dtype in MATRICES:
        yield dense(run, *run.shape(n, d), dtype, rate)


def product_calls(A: us.Operator, peers: dict[str, Products]) -> dict[str, Call]:
    """D_n·v in each library. Nothing is called yet."""
    weights, v = white(A.measurement_shape, A.real_dtype), white(A.signal_shape, A.dtype)
    scaled = weights * A.real_dtype.type(A.shape[1] / A.squared_norm)
    return {
        name: partial(us.data_matrix(A, weights, threads=threads).dot, v.ravel())
        for name, threads in [(OURS, 2), (ONE_THREAD, 1)]
    } | {name: partial(peer.weighted, scaled, v) for name, peer in peers.items()}


def plain_numpy_call(A: us.CodedDiffraction) -> Call:
    """D_n·v in one expression, with NumPy's default scaling and a new array for each step."""
    masks, v = np.array(A.masks), white(A.signal_shape, A.dtype)
    weights = white(A.measurement_shape, A.real_dtype) / A.n_masks
    return lambda: (masks.conj() * np.fft.ifft2(weights * np.fft.fft2(masks * v))).sum(axis=0)


def transforms_alone(A: us.CodedDiffraction) -> Call:
    """One thread's half of the product's one-dimensional FFTs, on data that stays in cache."""
    trips = [
        (_core.round_trips(n, A.dtype == np.complex64), A.shape[0] // n // 2)
        for n in A.signal_shape
    ]
    return lambda: [trip(lines) for trip, lines in trips]


def memory_limit(A: us.Operator, stored: int, seconds: float, rate: float) -> Figure:
    """Our time over that to move the stored operator, the weights, v and the result once."""
    n, d = A.shape
    compulsory = stored + n * A.real_dtype.itemsize + 2 * d * A.dtype.itemsize
    return Figure(MEMORY_LIMIT, seconds * rate / compulsory)


def masked(
    run: Run, shape: Shape, dtype: DTypeLike, kind: str, targets: dict[str, float], rate: float
) -> Iterator[Row]:
    """A row for each transform."""
    A = diffraction(shape, kind=kind, dtype=dtype)
    calls = product_calls(A, run.products(A))
    first = once(calls[OURS])
    by_fftw = diffraction(shape, kind=kind, dtype=dtype, transform="fftw")
    calls[FFTW] = product_calls(by_fftw, {})[OURS]
    if shape in FFTW_SHAPES or (run.quick and len(shape) == 2):
        calls[PLAIN_NUMPY] = plain_numpy_call(A)
    require_agreement(calls)
    # The core splits other shapes into transforms that are not those of their axes.
    image = len(shape) == 2 and (min(shape) >= 256 or run.quick)
    if image:
        calls["own"] = transforms_alone(A)
        targets = targets | {ONE_THREAD: 1.7}
    times = run.race(calls)

    figures = [Figure("first call", first / times[OURS], at_most=3 if image else None)]
    if image:
        figures.append(Figure(FFT_LIMIT, times[OURS] / times["own"], at_most=1.3))
    if A.shape[0] >= BEYOND_CACHE:
        entry = 2 if kind == "quaternary" else A.dtype.itemsize
        figures.append(memory_limit(A, entry * A.shape[0], times[OURS], rate))
    case = label(shape) + (", double" if dtype == np.complex128 else "")
    case += "" if kind == "quaternary" else f", {kind} masks"
    yield timed(case, times, *figures, at_least=targets)
    yield fftw_row(case, times)


def fftw_row(case: str, times: dict[str, float]) -> Row:
    seconds = times[FFTW]
    figures = [Figure('over `"auto"`', seconds / times[OURS])]
    if PLAIN_NUMPY in times:
        figures.append(Figure(PLAIN_NUMPY, times[PLAIN_NUMPY] / seconds, at_least=FFTW_TARGET))
    peers = {name: times[name] for name in PEERS if name in times}
    return timed(f"{case}, {FFTW}", {OURS: seconds} | peers, *figures)


def dense(run: Run, n: int, d: int, dtype: DTypeLike, rate: float) -> Row:
    # Repeated rows take as long to multiply, and far less time to draw.
    rows = white((math.gcd(n, 256), d), dtype)
    A = us.Dense(np.tile(rows, (n // len(rows), 1)))
    calls = product_calls(A, run.products(A))
    require_agreement(calls)
    times = run.race(calls)
    limit = memory_limit(A, A.matrix.nbytes, times[OURS], rate)
    return timed(f"`Dense`, {label((n, d))}, {A.dtype}", times, limit, at_least={"NumPy": 1.5})
