"""From intensities to the finished signal."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Seed
from unsquare._options import as_flag, as_generator, require_choice
from unsquare._resources import keeps_to_threads, thread_count
from unsquare.channels import Channel
from unsquare.channels.choice import as_channel
from unsquare.data.batch import Callback, as_limits
from unsquare.data.calibration import Calibration
from unsquare.data.intensities import Intensities
from unsquare.data.result import Result
from unsquare.operators import OperatorLike, as_operator
from unsquare.priors import PriorLike, as_prior
from unsquare.solvers.call import Call, as_color_axis, as_refinements
from unsquare.solvers.driver import drive
from unsquare.solvers.methods import METHOD_NAMES
from unsquare.solvers.problem import Plan
from unsquare.solvers.roads import search_for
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
    color_axis: int | None = None,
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
        prior: ``"auto"``, ``"flat"``, ``"spectrum"``, ``"mixture"``, ``"nonnegative"``,
            ``"sparse"``, ``"compact"``, an object from `unsquare.priors`, or a denoiser
            ``function(noisy, variance)``.
        color_axis: The axis of the batch that holds the colours of one picture, which then share
            a learned prior. Scans, benches and lone patterns solve each colour apart.
        valid: False for measurements to ignore, broadcast against y. NaN, infinity and detectors'
            marks for gaps are always ignored. Hot pixels are found and left out.
        saturation: Values of y at or above it only bound the intensity from below.
        background: Subtracted from y, against which it broadcasts; ``"auto"`` learns a flat one.
        exposure: One factor on |Ax|² for each pattern; ``"auto"`` learns them.
        refine: What to learn of the instrument: names from ``A.parameters``, or ``()``. ``"auto"``
            takes each that data held out of a scan or a bench support.
        method: ``"auto"`` is G-VAMP with L-BFGS and further starts behind it. The others return
            their own fit: ``"gvamp"``, ``"lbfgs"``, ``"lbfgs-poisson"``, ``"wirtinger"``,
            ``"projections"``, ``"amp"`` (Mondelli and Montanari's) and ``"gradient"`` (the descent
            of Maillard et al.). Of these only G-VAMP uses the prior, beyond the start.
        x0: The start, in place of the spectral one. Its scale does not matter.
        seed: Draws the starts, which every item shares.
        tol: Stop at this estimated error: 5e-5 in single precision and 1e-11 in double. With noise
            a solve stops when the error has little left to fall, or at 0 when it no longer does.
        max_passes: For each item, over all attempts; 4,000 by default, and more for small problems
            and lone patterns.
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
    chosen = as_prior(prior, A.signal_shape, spatial=A.spatial)
    real = as_flag(real, "real") or (chosen is not None and chosen.real)
    color_axis = as_color_axis(color_axis, intensities.batch)
    # The error of a small problem is known less closely.
    tol = _TOLS[A.real_dtype.name] / (1 if A.shape[1] >= LARGE else 6) if tol is None else tol
    plan = Plan(method, chosen, tol, int(as_generator(seed).integers(2**62)), detector.corrects)
    call = Call(
        A=A,
        intensities=intensities,
        detector=detector,
        channel=channel,
        prior=prior,
        real=real,
        refine=as_refinements(A, refine),
        plan=plan,
        x0=x0,
        asked_passes=max_passes,
        threads=workers,
        progress=progress,
        callback=callback,
        color_axis=color_axis,
    )
    with np.errstate(all="ignore"):
        return Result(**drive(search_for(call)))
