"""Files in, images out: the function behind ``unsquare reconstruct``."""

import inspect
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unsquare._arrays import Array
from unsquare.files.opening import PICTURES, FileName, Source
from unsquare.files.results import choose_writer
from unsquare.files.safety import check_output
from unsquare.files.stored import FileError, blaming
from unsquare.operators import CodedDiffraction, OperatorLike
from unsquare.priors import Support
from unsquare.solvers.calibration import is_auto
from unsquare.solvers.reconstruct import reconstruct
from unsquare.stacks.centering import decide_centering, with_centering
from unsquare.stacks.chunks import ChunkSolver
from unsquare.stacks.inputs import Inputs, Layout
from unsquare.stacks.job import Job, Tally, default_chunk_size
from unsquare.stacks.journal import Journal
from unsquare.stacks.plot import check_plot, draw
from unsquare.stacks.resume import describe_run, earlier_run, stamp


@dataclass(frozen=True, eq=False)
class Summary:
    output: Path
    converged: Array
    """For each item, with the batch's axes."""
    residual: Array
    message: str
    """That of the first item that did not converge, or else of the first item."""
    centered: bool | None
    """None unless there are masks."""
    centering: str | None
    """Where that came from: ``"given"``, ``"stored"`` or ``"decided"``."""
    resumed: int
    """How many items an earlier run had finished."""
    seconds: float


def reconstruct_files(
    patterns: Source,
    output: FileName,
    *,
    masks: Source | None = None,
    matrix: Source | None = None,
    operator: "OperatorLike | None" = None,
    centered: bool | None = None,
    dark: Source | None = None,
    support: Source | None = None,
    warm_start: bool = False,
    resume: bool = False,
    force: bool = False,
    scheduler: Any = None,
    chunk_size: int | None = None,
    plot: FileName | None = None,
    progress: bool = False,
    **options: Any,
) -> Summary:
    """Reconstruct every item of ``patterns`` into ``output``, in bounded memory.

    Each input is ``PATH``, ``PATH:NAME``, a folder, a glob or an array.

    Args:
        patterns: The intensities.
        output: ``.h5`` for every field of the result; ``.npy``, ``.tif`` or ``.png`` for x.
        masks: By default the array named ``masks``, or else ``matrix``, beside the patterns.
        matrix: In place of masks.
        operator: In place of either, anything that `reconstruct` takes as A.
        centered: Whether the zero frequency is in the middle. By default it is read from an array
            named ``centered``, or else decided where only one reading gives a smooth image.
        dark: A dark image to subtract, or frames to average into one.
        support: Nonzero where x may be.
        warm_start: Start each item from the last that converged, as suits video.
        resume: Go on with an interrupted run, if its inputs and settings are the same.
        force: Replace an existing output, or discard an interrupted run.
        scheduler: A Dask scheduler's address, a cluster or a ``Client``.
        chunk_size: How many items are read, solved and saved at a time.
        plot: Where to draw the first usable item's image, residual and convergence.
        progress: Show a progress bar.
        options: The fields of `Layout`, and the arguments of `reconstruct` but ``callback``.
            ``valid``, ``exposure`` and ``x0`` may be files.
    """
    began, output = time.perf_counter(), Path(output)
    layout = Layout(**{name: options.pop(name) for name in vars(Layout()) if name in options})
    options = _with_defaults(options)
    if warm_start and scheduler is not None:
        raise ValueError("--warm-start solves the items in turn, so it cannot use --scheduler")
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"expected a chunk size of at least 1, but got {chunk_size}")

    with ExitStack() as resources:
        inputs = Inputs(patterns, layout, resources)
        inputs.set_operator(masks, matrix, operator)
        options = _open_arrays(inputs, options, dark, support)
        count, batch = inputs.patterns.count, inputs.patterns.batch
        writer = choose_writer(output, count, inputs.A.signal_shape)
        _check_targets(inputs, output, plot, replace=force or resume)

        centered, centering = _known_centering(inputs, centered)
        header = describe_run(inputs, options | {"warm_start": warm_start}, centered, centering)
        journal = Journal(output)
        resources.enter_context(journal.locked())
        earlier, finished = earlier_run(journal, header, resume=resume, force=force)
        if earlier is None and plot is not None:
            check_output(Path(plot), [], replace=force)
        if earlier is not None:
            header = earlier
        elif centering == "decided":
            header["settings"]["centered"] = _decide(inputs, options)
        centered, centering = (header["settings"][name] for name in ("centered", "centering"))
        A = inputs.A
        if isinstance(A, CodedDiffraction):
            A = with_centering(A, bool(centered))
        solver = ChunkSolver(A, options)

        if finished:
            tally, resumed = Tally(), count
            tally.add(header)
        else:
            if earlier is None:
                header["chunk_size"] = chunk_size or default_chunk_size(solver, count)
                header["replaces"] = stamp(output) if force else None
                journal.begin(header)
            job = Job(inputs, solver, journal, header["chunk_size"])
            job.check_finished_chunks()
            job.check_room()
            job.solve(scheduler=scheduler, warm_start=warm_start, progress=progress)
            replace = force or header["replaces"] == stamp(output)
            tally, resumed = job.publish(writer, header, replace=replace), job.kept

        converged, residual = np.concatenate(tally.converged), np.concatenate(tally.residual)
        seconds = time.perf_counter() - began
        usable = np.flatnonzero(np.isfinite(residual))
        if plot is not None and len(usable) and (force or not Path(plot).exists()):
            item = inputs.read(range(usable[0], usable[0] + 1))
            draw(Path(plot), solver, item, int(usable[0]), residual, converged)
        journal.clear()
    converged, residual = converged.reshape(batch), residual.reshape(batch)
    return Summary(
        output, converged, residual, tally.message, centered, centering, resumed, seconds
    )


def _with_defaults(options: dict[str, Any]) -> dict[str, Any]:
    """Every argument of `reconstruct`, so that a default and its value are the same setting."""
    parameters = inspect.signature(reconstruct).parameters
    names = [name for name in parameters if name not in ("A", "y", "progress", "callback")]
    if unknown := options.keys() - set(names):
        raise TypeError(f"reconstruct_files() got an unexpected argument {min(unknown)!r}")
    return {name: options.get(name, parameters[name].default) for name in names}


def _open_arrays(
    inputs: Inputs, options: dict[str, Any], dark: Source | None, support: Source | None
) -> dict[str, Any]:
    """The options that every chunk shares. Arrays that differ by item stay with the inputs."""
    A, options = inputs.A, dict(options)
    if dark is not None:
        if options["background"] is not None:
            raise ValueError("expected a dark image or a background, not both")
        inputs.add_detector_array(dark, "dark")
    elif np.ndim(options["background"]) > 0:
        inputs.add_detector_array(options.pop("background"), "dark")
    if options["valid"] is not None:
        inputs.add_detector_array(options.pop("valid"), "valid")
    for name, shape in (("exposure", (A.pattern_count,)), ("x0", A.signal_shape)):
        if not isinstance(options[name], float | int | None) and not is_auto(options[name]):
            inputs.add_item_array(options.pop(name), name, shape)
    if support is not None:
        if options["prior"] not in ("auto", "nonnegative"):
            raise ValueError("a support goes with no prior but nonnegative")
        inputs.add_item_array(support, "support", A.signal_shape, shared=True)
        with blaming(inputs.opened["support"].label):
            positive = options["prior"] == "nonnegative"
            options["prior"] = Support(inputs.shared.pop("support"), nonnegative=positive)
    for name in ("saturation", "background") if inputs.layout.amplitudes else ():
        if options.get(name) is not None and not is_auto(options[name]):
            options[name] = float(options[name]) ** 2
    return options | inputs.shared


def _check_targets(inputs: Inputs, output: Path, plot: FileName | None, *, replace: bool) -> None:
    sources = [path for stored in inputs.opened.values() for path in stored.paths]
    check_output(output, sources, replace=replace)
    folders = [
        Path(stored.label) for stored in inputs.opened.values() if Path(stored.label).is_dir()
    ]
    for target in (output, *([] if plot is None else [Path(plot)])):
        picture = target.suffix.lower() in PICTURES
        if picture and any(target.parent.resolve() == folder.resolve() for folder in folders):
            raise FileError(
                f"{target}: would be read as one of that folder's frames; write it elsewhere"
            )
    if plot is not None:
        check_plot(Path(plot))
        check_output(Path(plot), sources, replace=replace)
        if Path(plot).resolve() == output.resolve():
            raise FileError(f"{output}: cannot be both the output and the plot")


def _known_centering(inputs: Inputs, centered: bool | None) -> tuple[bool | None, str | None]:
    if not isinstance(inputs.A, CodedDiffraction):
        if centered:
            raise ValueError("--centered applies only to masks")
        return None, None
    if "masks" not in inputs.opened and centered is None:
        centered = inputs.A.centered
    if centered is not None:
        return bool(centered), "given"
    stored = inputs.stored_centering()
    return stored, "decided" if stored is None else "stored"


def _decide(inputs: Inputs, options: dict[str, Any]) -> bool:
    assert isinstance(inputs.A, CodedDiffraction)
    items = (inputs.read(range(i, i + 1)) for i in range(inputs.patterns.count))
    with blaming(inputs.opened["intensities"].label):
        return decide_centering(inputs.A, options, items)
