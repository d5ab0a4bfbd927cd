"""The two contests of ``unsquare benchmark``: one product with D_n, and the power iteration."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from unsquare import preprocess
from unsquare._arrays import Shape, standard_normal
from unsquare._resources import require_memory
from unsquare.benchmark import by_hand
from unsquare.benchmark.timing import Call, race
from unsquare.compare import relative_error
from unsquare.data.result import SpectralResult
from unsquare.errors import ConvergenceWarning
from unsquare.measurement import measure
from unsquare.operators import CodedDiffraction, data_matrix
from unsquare.solvers.spectral.spectral import spectral

TOLERANCE = 1e-3
"""The largest relative difference between two answers that counts as rounding."""

_PATIENCE = 3.0  # Seconds, after which a contest begins no new round.
# Both rivals' masks, weights and fields; and their vectors, with the comparison in double.
_BYTES_A_MEASUREMENT, _BYTES_A_POINT = 64, 128
_MOST_WORK = 2**31  # Measurements times products in one run, which NumPy makes twice or more.


@dataclass(frozen=True)
class Timing:
    """The result of one contest at one size. Times are medians, in seconds."""

    unsquare: dict[int, float]
    """For each number of threads."""
    numpy: float
    difference: float
    """The largest relative difference of unsquare's answers from NumPy's."""
    products: int
    """How many products with D_n each rival made in one timed call."""


def require_feasible(shape: Shape, n_masks: int, steps: int) -> None:
    """Refuse, before anything is allocated, a contest that would not fit or would take hours."""
    points, case = math.prod(shape), f"{' × '.join(map(str, shape))} with L = {n_masks:,}"
    require_memory(points * (n_masks * _BYTES_A_MEASUREMENT + _BYTES_A_POINT), case)
    if points * n_masks * steps > _MOST_WORK:
        raise ValueError(
            f"{steps:,} steps on {case} would keep NumPy busy for minutes; the points times the "
            f"masks times the steps may be up to {_MOST_WORK:,}, so lower --size, --n-masks or "
            "--steps"
        )


class Contests:
    """One seeded problem in single precision, with the paper's masks and its T."""

    def __init__(self, shape: Shape, n_masks: int, transform: str, threads: Sequence[int]) -> None:
        rng = np.random.default_rng(0)
        self._A = CodedDiffraction.random(shape, n_masks, seed=rng, transform=transform)
        signal, self._start = standard_normal(rng, (2, *shape), self._A.dtype)
        self._y = measure(self._A, signal, threads=max(threads))
        self._numpy = by_hand.numpy_diffraction(np.array(self._A.masks))
        self._threads = threads

    def product(self) -> Timing:
        """Time one product D_n·v, with the weights prepared beforehand."""
        weights, v = by_hand.paper_weights(self._y), self._start
        ours = {
            threads: partial(data_matrix(self._A, weights, threads=threads).dot, v.ravel())
            for threads in self._threads
        }
        numpy = partial(self._numpy.weighted, weights / self._A.n_masks, v)
        expected = numpy().ravel()
        differences = [np.linalg.norm(call() - expected) for call in ours.values()]
        return _raced(ours, numpy, float(np.max(differences) / np.linalg.norm(expected)), 1)

    def power_iteration(self, steps: int) -> Timing:
        """Time so many steps of the paper's iteration from one start, with the making of T(y)."""
        found = [self._iterate(steps, threads) for threads in self._threads]
        # Rounding can pass even a test with no tolerance, and the rivals must do the same work.
        steps = min(int(result.passes) for result in found)
        ours = {threads: partial(self._iterate, steps, threads) for threads in self._threads}
        numpy = partial(by_hand.power_iteration, self._numpy, self._y, self._start, steps)
        expected = numpy()
        differences = [relative_error(one.x / np.linalg.norm(one.x), expected) for one in found]
        return _raced(ours, numpy, float(np.max(differences)), steps)

    def _iterate(self, steps: int, threads: int) -> SpectralResult:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return spectral(
                self._A,
                self._y,
                preprocess=preprocess.floored(by_hand.DELTA, floor=by_hand.FLOOR),
                method="power",
                shift=by_hand.SHIFT,
                x0=self._start,
                tol=0,
                max_passes=steps,
                threads=threads,
            )


def _raced(ours: Mapping[int, Call], numpy: Call, difference: float, products: int) -> Timing:
    """Race unsquare on each number of threads against NumPy."""
    calls = {str(threads): call for threads, call in ours.items()}
    times = race({**calls, "numpy": numpy}, _PATIENCE)
    by_threads = {threads: times[str(threads)] for threads in ours}
    return Timing(by_threads, times["numpy"], difference, products)
