"""The size of a run, and who takes part."""

from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TypeVar

import numpy as np

import unsquare as us

from . import timing
from .peers.base import Products
from .peers.by_hand import NUMPY, SCIPY
from .results import OURS
from .signals import Shape
from .timing import Call

Case = TypeVar("Case")


class Run:
    def __init__(self, *, quick: bool, with_peers: bool) -> None:
        self.quick = quick
        self.peers: dict[str, ModuleType] = {
            name: import_module(f"bench.peers.{name}")
            for name in ("solvephase", "deepinv")
            if with_peers and find_spec(name)
        }
        self.scan_peers = [name for name in ("cdtools", "ptychi") if with_peers and find_spec(name)]
        """Names only: they are slow to import, and one group needs them."""

    def shape(self, *shape: int) -> Shape:
        most = {1: 1024, 2: 32, 3: 8}[len(shape)]
        return tuple(min(n, most) for n in shape) if self.quick else shape

    def few(self, cases: Sequence[Case]) -> Sequence[Case]:
        return cases[:1] if self.quick else cases

    def race(self, calls: dict[str, Call]) -> dict[str, float]:
        if self.quick:
            return {name: timing.once(call) for name, call in calls.items()}
        return timing.race(calls)

    def time(self, call: Call) -> float:
        return self.race({OURS: call})[OURS]

    def products(self, A: us.CodedDiffraction | us.Dense) -> dict[str, Products]:
        """The same operator in each library that can apply it."""
        libraries = {"NumPy": NUMPY, "SciPy": SCIPY, **self.peers}
        if isinstance(A, us.Dense):
            found = {name: library.dense(A.matrix) for name, library in libraries.items()}
        else:
            masks = np.array(A.masks)
            found = {name: library.diffraction(masks) for name, library in libraries.items()}
        return {name: products for name, products in found.items() if products}


def require_agreement(calls: dict[str, Callable[[], np.ndarray]]) -> None:
    """Every call gives our answer, to rounding."""
    expected = calls[OURS]().ravel()
    tolerance = 200 * np.finfo(expected.dtype).eps * np.linalg.norm(expected)
    for name, call in calls.items():
        found = call().ravel()
        if found.dtype != expected.dtype or not np.linalg.norm(found - expected) < tolerance:
            raise AssertionError(f"{name} does not give unsquare's answer, in {expected.dtype}")
