"""Holograms are fitted at their mean distance, where phase and modulus are measured apart."""

from dataclasses import replace

import numpy as np

from unsquare.backends import cpu
from unsquare.operators.near_field import DISTANCE
from unsquare.solvers.benches.bench import Bench, Fit


def at_camera(bench: Bench, fit: Fit) -> Fit:
    A = bench.near
    if A is None or A.masks is not None or bench.real or A.propagation.fades:
        return fit
    return _moved(bench, fit, A.table[:, DISTANCE].mean())


def at_sample(bench: Bench, fit: Fit) -> Fit:
    return _moved(bench, fit, 0)


def _moved(bench: Bench, fit: Fit, plane: float) -> Fit:
    if plane == fit.plane:
        return fit
    assert bench.near is not None
    step, x, table = plane - fit.plane, np.empty_like(fit.x), fit.table.copy()
    space = cpu.near_field(bench.near.grid, np.array([[step, 0, 0, 1.0]]), None, None, 1)
    space.forward(fit.x.reshape(1, -1), x.reshape(1, -1), bench.backend.threads)
    table[:, DISTANCE] -= step
    return replace(fit, x=x, table=table, plane=plane)
