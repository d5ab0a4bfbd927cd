"""From intensities to the finished signal."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Seed, working_dtype
from unsquare._options import as_flag, as_generator, require_choice
from unsquare._resources import keeps_to_threads, require_memory, thread_count
from unsquare.channels import Channel, Noiseless
from unsquare.channels.choice import as_channel
from unsquare.channels.learn import NATIVE
from unsquare.data.batch import Batch, Callback, as_limits
from unsquare.data.calibration import Calibration, calibrated
from unsquare.data.intensities import Intensities
from unsquare.data.result import Result, unsolved_fields
from unsquare.operators import OperatorLike, as_operator
from unsquare.operators.windows import Windowed
from unsquare.priors import PriorLike, as_prior
from unsquare.solvers.block import Solver
from unsquare.solvers.methods import METHOD_NAMES
from unsquare.solvers.problem import Plan
from unsquare.solvers.refine.solve import ScanSolver, as_refinements, scan_fields
from unsquare.solvers.verdict.limits import LARGE

_TOLS = {"float32": 5e-5, "float64": 1e-11}


@keeps_to_threads
def reconstruct(
    A: OperatorLike,
    y: ArrayLike,
    *,
    real: bool = False,
    noise: Channel | None = None,
    prior: PriorLike = "auto",
    valid: ArrayLike | None = None,
    saturation: float | None = None,
    background: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    refine: str | Iterable[str] = "auto",
    method: str = "auto",
    x0: ArrayLike | None = None,
    seed: Seed = 0,
    tol: float | None = None,
    max_passes: int | None = None,
    threads: int | None = None,
    progress: bool | str = False,
    callback: Callback | None = None,
) -> Result:
    """Recover x from y ≈ |Ax|², and say how far the result can be believed.

    Args:
        A: An operator, a 2-D array, a sparse matrix or a ``LinearOperator``.
        y: The intensities, in any units. Leading axes are a batch.
        real: Whether x is real, which halves the measurements needed.
        noise: The channel that made y. By default the noise is learned from the data.
        prior: ``"auto"``, ``"flat"``, ``"spectrum"``, ``"nonnegative"``, ``"sparse"``, an object
            from `unsquare.priors`, or a denoiser ``function(noisy, variance)``.
        valid: False for measurements to ignore, broadcast against y. NaN, infinity and detectors'
            marks for gaps are always ignored.
        saturation: Values of y at or above it only bound the intensity from below.
        background: Subtracted from y, against which it broadcasts; ``"auto"`` learns a flat one.
        exposure: One factor on |Ax|² for each pattern; ``"auto"`` learns them.
        refine: What to learn of the instrument: names from ``A.parameters``, or ``()``. ``"auto"``
            takes each that frames held out of a scan support.
        method: ``"auto"`` is G-VAMP with L-BFGS and further starts behind it. The others return
            their own fit: ``"gvamp"``, ``"lbfgs"``, ``"lbfgs-poisson"``, ``"wirtinger"``,
            ``"projections"``, ``"amp"`` (Mondelli and Montanari's) and ``"gradient"`` (the descent
            of Maillard et al.). Only G-VAMP uses the prior, beyond the start.
        x0: The start, in place of the spectral one. Its scale does not matter.
        seed: Draws the starts, which every item shares.
        tol: Stop at this estimated error: 5e-5 in single precision and 1e-11 in double. With noise
            a solve stops when the error no longer falls.
        max_passes: For each item, over all attempts; 4,000 by default, and more for small problems.
        threads: By default, all the cores.
        progress: Show a progress bar; a string is its label.
        callback: Called with an `Iterate` after each iteration.
    """
    A = as_operator(A)
    channel = None if noise is None else as_channel(noise)
    require_choice(method, METHOD_NAMES, "method")
    tol, max_passes = as_limits(tol, max_passes)
    workers = thread_count(threads)
    detector = Calibration(background, exposure)
    intensities = Intensities(A, y, valid, saturation=saturation, **detector.known)
    n, d = A.shape
    chosen = as_prior(prior, A.signal_shape, spatial=A.spatial)
    real = as_flag(real, "real") or (chosen is not None and chosen.real)
    # Small problems stray from what theory predicts, and their passes are cheap.
    large = d >= LARGE
    tol = _TOLS[A.real_dtype.name] / (1 if large else 6) if tol is None else tol
    plan = Plan(method, chosen, tol, int(as_generator(seed).integers(2**62)), detector.corrects)
    most = max_passes or (4_000 if large else 10_000)
    wanted = as_refinements(A, refine)
    if isinstance(A, Windowed):
        plain = (
            method == "auto" and not real and isinstance(prior, str) and prior in ("auto", "flat")
        )
        if plain and (channel is None or type(channel) in NATIVE):
            require_memory((96 + 2 * workers) * d * A.real_dtype.itemsize, "a scan's fit")
            batch = Batch(intensities.batch, A.signal_shape, A.dtype, scan_fields(A), callback)
            scans = ScanSolver(
                A, wanted, detector, channel, prior == "auto", plan.entropy, tol, most, workers
            )
            with batch.showing(progress, "reconstruct"), np.errstate(all="ignore"):
                return Result(
                    **scans.solve(intensities, batch, None if x0 is None else batch.starts(x0))
                )
        others = "a method, a prior, real=True or a channel of your own"
        A.require_one_mode(others)
        if wanted:
            raise ValueError(f"{others} holds the instrument as it is, so refine must be ()")
    require_memory((5 * n + 20 * d) * A.real_dtype.itemsize, "a reconstruction")
    unsolved = unsolved_fields(detector.learned, A.pattern_count)
    dtype = working_dtype(A.dtype, real=real)
    batch = Batch(intensities.batch, A.signal_shape, dtype, unsolved, callback)
    given = None if x0 is None else batch.starts(x0)

    with batch.showing(progress, "reconstruct"), np.errstate(all="ignore"):
        report = batch.report if batch.watched else None
        solver = Solver(A, plan, channel, real, most, A.make_backend(workers), report)
        size = 1 if detector.learned else A.block_size(workers)
        for block in intensities.blocks(size, solver.likelihood or Noiseless()):
            start = None if given is None else given(block.items)
            if detector.learned:
                known = intensities.exposures(block.items)[0]
                fields = calibrated(solver.solve, A, workers, block, start, known, detector.learned)
            else:
                fields = solver.solve(block, start)
            batch.record(block.items, **fields)
    return Result(**batch.finish(intensities.unusable), field_of_view=A.field_of_view, operator=A)
