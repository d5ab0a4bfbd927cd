"""A figure of one item's spectral estimate, and every item's eigenvalue."""

from pathlib import Path

from unsquare.output.figures import new_figure, save_figure
from unsquare.stacks.inputs import Inputs
from unsquare.stacks.job import Job
from unsquare.stacks.plot import draw_every_item, show_signal
from unsquare.stacks.run import Outcome
from unsquare.stacks.spectral.solver import SpectralChunkSolver


def draw_estimate(
    inputs: Inputs,
    path: Path,
    solver: SpectralChunkSolver,
    job: Job | None,
    number: int,
    outcome: Outcome,
) -> None:
    """Draw the picture that has item ``number``. With no job, that is estimated again."""
    row = number % solver.colors
    span = range(number - row, number - row + solver.colors)
    records = job.records(span) if job else solver.solve(**inputs.read(span))
    figure = new_figure((13, 4.2))
    found = "found in" if records["converged"][row] else "not found after"
    figure.suptitle(
        f"Spectral estimate of item {number}, not a finished image: "
        f"eigenvector {found} {records['passes'][row]:,} passes"
    )
    image, phase, stack = figure.subplots(1, 3)
    show_signal(image, phase, records["x"], row)
    draw_every_item(
        stack, outcome.scores.ravel(), outcome.converged.ravel(), "Eigenvalue", "linear"
    )
    save_figure(figure, path, dpi=100)
