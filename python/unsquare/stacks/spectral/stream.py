"""Files in, spectral estimates out: the function behind ``unsquare spectral``."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from unsquare._resources import keeps_to_threads
from unsquare.files.opening import Source
from unsquare.operators import Dense
from unsquare.output.kinds import SPECTRAL_ESTIMATE
from unsquare.stacks.inputs import Inputs
from unsquare.stacks.layout import Layout, refuse
from unsquare.stacks.optics import Optics
from unsquare.stacks.run import Outcome, Run
from unsquare.stacks.spectral.plot import draw_estimate
from unsquare.stacks.spectral.preprocessing import NamedPreprocess
from unsquare.stacks.spectral.solver import SpectralChunkSolver, SpectralSettings


@dataclass(frozen=True)
class Sources:
    """The files of a spectral run, which mean what they do for `reconstruct_files`."""

    patterns: Source
    masks: Source | None = None
    matrix: Source | None = None
    dark: Source | None = None
    flat: Source | None = None
    valid: Source | None = None
    bad_pixels: Source | None = None
    exposure: Source | None = None
    x0: Source | None = None


@dataclass(frozen=True, eq=False)
class SpectralSummary:
    outcome: Outcome
    settings: SpectralSettings
    """As they were used, with the T that suits the operator."""
    other_reading: str | None
    """If another axis of the patterns could count the masks, the option that says so."""


@keeps_to_threads
def spectral_files(
    sources: Sources,
    layout: Layout,
    preprocess: NamedPreprocess,
    settings: SpectralSettings,
    run: Run,
    *,
    centered: bool | None,
    threads: int | None,
) -> SpectralSummary:
    """Write the spectral estimate of every item of the patterns, in bounded memory."""
    with ExitStack() as resources:
        inputs = Inputs(
            sources.patterns,
            layout,
            Optics(),
            resources,
            masks=sources.masks,
            matrix=sources.matrix,
            masks_or_matrix=True,
        )
        if isinstance(inputs.A, Dense):
            refuse(layout, ["mask_slowest"], "masks")
            if centered is not None:
                raise ValueError("--centered and --no-centered apply only to masks")
        T = preprocess.function(real=inputs.A.is_real)
        settings = inputs.companions.add(
            replace(settings, preprocess=T, threads=threads),
            dark=sources.dark,
            flat=sources.flat,
            valid=sources.valid,
            bad_pixels=sources.bad_pixels,
            exposure=sources.exposure,
            x0=sources.x0,
        )
        solver = SpectralChunkSolver(inputs.A, settings, colors=inputs.colors)
        draw = partial(draw_estimate, inputs)
        outcome = run.carry_out(SPECTRAL_ESTIMATE, inputs, solver, centered, resources, draw)
    return SpectralSummary(outcome, settings, inputs.other_reading)
