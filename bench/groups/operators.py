"""Building operators, their two products, and `measure`."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import unsquare as us

from ..peers.base import Products
from ..peers.by_hand import scipy_partial
from ..results import ONE_THREAD, OURS, Figure, Row, timed
from ..run import Run, require_agreement
from ..signals import diffraction, label, white
from ..solves import product_call
from .product import product_calls


def rows(run: Run) -> Iterator[Row]:
    for shape in run.few([(32, 32), (256, 256), (820, 1280)]):
        A = diffraction(run.shape(*shape))
        name, peers = f"Masks of {label(A.signal_shape)}", run.products(A)
        yield building(run, name, A)
        yield from both_ways(run, name, A, peers)
        yield measuring(run, name, A, peers, None)
    for noise in us.GaussianNoise(0.5), us.PoissonNoise(0.1):
        yield measuring(run, name, A, peers, noise)

    n, d = run.shape(2048, 512)
    A = us.Dense.gaussian(n, d, seed=0, dtype=np.complex64)
    yield from both_ways(run, f"`Dense`, {label(A.shape)}", A, run.products(A))
    yield Row(f"`Haar`, {label(A.shape)}: draw", run.time(partial(us.Haar, n, d, seed=0)))

    (n,) = run.shape(2**20)
    for kind in us.PartialDFT, us.PartialDCT, us.PartialHadamard:
        A = kind(n, n // 4, seed=0, dtype=np.float32)
        calls = product_calls(A, {} if kind is us.PartialHadamard else {"SciPy": scipy_partial(A)})
        require_agreement(calls)
        yield timed(f"`{kind.__name__}`, n = {n:,}, δ = 4: D_n·v", run.race(calls))


def building(run: Run, name: str, A: us.CodedDiffraction) -> Row:
    calls = {
        OURS: partial(us.CodedDiffraction, np.array(A.masks)),
        "product": product_call(A, np.ones(A.measurement_shape)),
    }
    times = run.race(calls)
    return timed(f"{name}: build", times, Figure("products", times[OURS] / times["product"]))


def both_ways(run: Run, name: str, A: us.Operator, peers: dict[str, Products]) -> Iterator[Row]:
    for way, shape in [("forward", A.signal_shape), ("backward", A.measurement_shape)]:
        given = white(shape)
        calls = {who: partial(getattr(B, way), given) for who, B in {OURS: A, **peers}.items()}
        calls[ONE_THREAD] = partial(calls[OURS], threads=1)
        require_agreement(calls)
        yield timed(f"{name}: `{way}`", run.race(calls))


def measuring(
    run: Run, name: str, A: us.Operator, peers: dict[str, Products], noise: us.Channel | None
) -> Row:
    x = white(A.signal_shape)
    calls = {OURS: partial(us.measure, A, x, noise, seed=1)}
    calls |= {who: partial(peer.measure, x, noise) for who, peer in peers.items()}
    if noise is None:
        require_agreement(calls)
        return timed(f"{name}: `measure`", run.race(calls))
    clean = us.measure(A, x)
    spreads = {who: np.linalg.norm(call() - clean) for who, call in calls.items()}
    if max(spreads.values()) > 1.1 * min(spreads.values()):
        raise AssertionError(f"the libraries add different amounts of noise: {spreads}")
    return timed(f"{name}: `measure`, `{type(noise).__name__}`", run.race(calls))
