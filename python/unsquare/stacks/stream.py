"""Files in, images out: the function behind ``unsquare reconstruct``."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from numpy.typing import ArrayLike

from unsquare._arrays import Array, Seed
from unsquare._resources import keeps_to_threads
from unsquare.channels import Channel
from unsquare.files.opening import FileName, Source
from unsquare.operators import OperatorLike
from unsquare.output.kinds import RECONSTRUCTION
from unsquare.priors import PriorLike
from unsquare.solvers.call import as_refinements
from unsquare.stacks.chunks import ChunkSolver, RefiningSolver
from unsquare.stacks.inputs import Inputs
from unsquare.stacks.job import Job
from unsquare.stacks.layout import Layout
from unsquare.stacks.optics import Optics
from unsquare.stacks.plot import draw
from unsquare.stacks.run import Outcome, Run
from unsquare.stacks.scans.plot import draw_scan
from unsquare.stacks.scans.solver import ScanChunkSolver
from unsquare.stacks.settings import Settings
from unsquare.stacks.solvers import chunk_solver
from unsquare.stacks.trace import Trace


@dataclass(frozen=True, eq=False)
class Summary:
    output: Path
    converged: Array
    """For each item, with the batch's axes."""
    residual: Array
    message: str
    """That of the first item that did not converge, or else of the first item."""
    centered: bool | None
    """None unless there are masks, or a far-field scan."""
    centering: str | None
    """Where that came from: ``"given"``, ``"stored"`` or ``"decided"``."""
    resumed: int
    """How many items an earlier run had finished."""
    seconds: float
    reading: str | None = None
    """How the files of a scan or a bench were understood."""
    remedy: str | None = None
    """The options that `message` calls for, if there are any."""
    why_centered: str | None = None
    """What decided the centring, if it was decided."""


@keeps_to_threads
def reconstruct_files(
    patterns: Source,
    output: FileName,
    *,
    masks: Source | None = None,
    matrix: Source | None = None,
    operator: "OperatorLike | None" = None,
    positions: Source | None = None,
    probe: Source | None = None,
    centered: bool | None = None,
    dark: Source | None = None,
    bad_pixels: Source | None = None,
    flat: Source | None = None,
    support: Source | None = None,
    warm_start: bool = False,
    resume: bool = False,
    force: bool = False,
    scheduler: Any = None,
    chunk_size: int | None = None,
    plot: FileName | None = None,
    progress: bool = False,
    # How the files are laid out.
    amplitudes: bool = False,
    stack_axis: int | None = None,
    color_axis: int | None = None,
    mask_slowest: bool = False,
    phase_masks: bool = False,
    grey_range: tuple[float, float] | None = None,
    ndim: int | None = None,
    padded: bool = False,
    plain: bool = False,
    signal_shape: Sequence[int] | None = None,
    precision: Literal["single", "double"] | None = None,
    transform: Literal["auto", "fftw"] | None = None,
    # A scan's or a bench's optics.
    wavelength: float | str | None = None,
    energy: float | str | None = None,
    distance: float | str | Sequence[float | str] | None = None,
    detector_pixel: float | str | None = None,
    pixel: float | str | None = None,
    focus: float | str | None = None,
    position_unit: str | None = None,
    swap_axes: bool = False,
    flip: Literal["rows", "columns", "both"] | None = None,
    binning: int | None = None,
    margin: int | None = None,
    share_probe: bool = False,
    # Those of reconstruct.
    real: bool = False,
    noise: Channel | None = None,
    prior: PriorLike = "auto",
    valid: Source | None = None,
    saturation: float | None = None,
    background: ArrayLike | None = None,
    exposure: Source | None = None,
    refine: str | Iterable[str] = "auto",
    method: str = "auto",
    x0: Source | None = None,
    seed: Seed = 0,
    tol: float | None = None,
    max_passes: int | None = None,
    threads: int | None = None,
) -> Summary:
    """Reconstruct every item of ``patterns`` into ``output``, in bounded memory.

    Each input is ``PATH``, ``PATH:NAME``, a folder, a glob or an array. The keywords from
    ``amplitudes`` to ``share_probe`` are the command's options of those names. Those after
    them are `reconstruct`'s, where ``valid``, ``exposure`` and ``x0`` may be files.

    Args:
        patterns: The intensities.
        output: ``.h5`` for every field of the result; ``.npy``, ``.tif`` or ``.png`` for x,
            with any items that failed in ``OUTPUT.failed.csv``.
        masks: By default the array named ``masks``, or else ``matrix``, beside the patterns.
        matrix: In place of masks.
        operator: In place of either, anything that `reconstruct` takes as A.
        positions: For a scan, each frame's row and column, or a table whose header names x and y.
            By default the array of that name beside the patterns, or a CXI file's translations.
        probe: A scan's first probe, or ``"guess"``. By default one beside the patterns, or a guess.
        centered: Whether the zero frequency is in the middle. By default it is read from an array
            named ``centered``, or else decided where only one reading gives a smooth image, or for
            a scan by where the light is.
        dark: A dark image to subtract, or frames to average into one.
        bad_pixels: Nonzero for pixels to ignore, as in a detector's mask.
        flat: A frame with no sample, or frames to average into one, to divide the patterns by.
        support: Nonzero where x may be.
        warm_start: Start each item from the last that converged, as suits video.
        resume: Go on with an interrupted run, if its inputs and settings are the same.
        force: Replace an existing output, or discard an interrupted run.
        scheduler: A Dask scheduler's address, a cluster or a ``Client``.
        chunk_size: How many items are read, solved and saved at a time.
        plot: Where to draw the first usable item's image, residual and convergence; or a
            scan's image, probe, corrections and resolution.
        progress: Show a progress bar.
    """
    run = Run(
        output=Path(output),
        plot=plot,
        resume=resume,
        force=force,
        warm_start=warm_start,
        scheduler=scheduler,
        chunk_size=chunk_size,
        progress=progress,
    )
    layout = Layout(
        amplitudes=amplitudes,
        stack_axis=stack_axis,
        color_axis=color_axis,
        mask_slowest=mask_slowest,
        phase_masks=phase_masks,
        grey_range=grey_range,
        ndim=ndim,
        padded=padded,
        plain=plain,
        signal_shape=signal_shape,
        precision=precision,
        transform=transform,
    )
    optics = Optics(
        wavelength=wavelength,
        energy=energy,
        distance=distance,
        detector_pixel=detector_pixel,
        pixel=pixel,
        focus=focus,
        position_unit=position_unit,
        swap_axes=swap_axes,
        flip=flip,
        binning=binning,
        margin=margin,
        share_probe=share_probe,
    )
    settings = Settings(
        real=real,
        noise=noise,
        prior=prior,
        saturation=saturation,
        background=background,
        refine=refine,
        method=method,
        seed=seed,
        tol=tol,
        max_passes=max_passes,
        threads=threads,
    )

    with ExitStack() as resources:
        inputs = Inputs(
            patterns,
            layout,
            optics,
            resources,
            masks=masks,
            matrix=matrix,
            operator=operator,
            positions=positions,
            probe=probe,
        )
        names = as_refinements(inputs.A, refine)
        settings = inputs.companions.add(
            replace(settings, refine="auto" if names is None else sorted(names)),
            dark=dark,
            valid=valid,
            bad_pixels=bad_pixels,
            flat=flat,
            exposure=exposure,
            x0=x0,
        )
        if support is not None:
            settings = replace(settings, prior=inputs.companions.support(support, prior))
        trace, count = Trace(), inputs.patterns.count
        # Among many pictures, the one that is drawn is cheap to solve again.
        if plot is not None and count == inputs.colors and scheduler is None and not inputs.scan:
            settings = replace(settings, callback=trace)
        guess = inputs.scan is not None and inputs.scan.guessed
        solver = chunk_solver(inputs.A, settings, guess=guess, colors=inputs.colors)
        if optics.share_probe and not isinstance(solver, RefiningSolver):
            raise ValueError("--share-probe applies only to a scan, a bench or a refined response")
        outcome = run.carry_out(
            RECONSTRUCTION, inputs, solver, centered, resources, partial(_draw, inputs, trace)
        )
    setup = inputs.setup
    reading, remedy = (setup.reading, setup.remedy(outcome.message)) if setup else (None, None)
    if not outcome.converged.any() and inputs.other_reading:
        remedy = " ".join(filter(None, [inputs.other_reading, remedy]))
    fields = dict(vars(outcome))
    return Summary(residual=fields.pop("scores"), **fields, reading=reading, remedy=remedy)


def _draw(
    inputs: Inputs,
    trace: Trace,
    path: Path,
    solver: ChunkSolver,
    job: Job | None,
    number: int,
    outcome: Outcome,
) -> None:
    residuals, converged = outcome.scores.ravel(), outcome.converged.ravel()
    first, scan = number - number % solver.colors, inputs.scan
    span = range(first, first + solver.colors)
    if scan is not None and isinstance(solver, ScanChunkSolver):
        record = job.record(number) if job else solver.solve(**inputs.read(span))[0]
        draw_scan(path, solver, record, number, scan, residuals, converged)
        return
    item = inputs.read(span)
    if job and trace.iterates and trace.row == number:
        records = job.records(span)
    else:
        solved = solver.solve(**item, callback=(trace := Trace(number - first)))
        records = {name: solved[name] for name in solved.dtype.names or ()}
    draw(path, solver, item, records, trace, number, residuals, converged)
