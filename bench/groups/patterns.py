"""The relative error against the number of patterns, beside solvephase."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import unsquare as us

from ..results import Figure, Row
from ..run import Run
from ..signals import label
from .image import HEADLINES, from_masks, problem


def rows(run: Run) -> Iterator[Row]:
    solvers = {"unsquare, default": lambda masks, y: from_masks(masks, y).x}
    if peer := run.peers.get("solvephase"):

        def lbfgs(start: str, masks: np.ndarray, y: np.ndarray) -> np.ndarray:
            # Its optimal start needs more measurements than unknowns.
            start = "spectral" if start == "optimal" and len(masks) == 1 else start
            return peer.recipe(masks, y, "lbfgs", start).solve(300, None)

        solvers |= {
            "solvephase, L-BFGS from its optimal start": partial(lbfgs, "optimal"),
            "solvephase, L-BFGS from a constant": partial(lbfgs, "constant"),
            "solvephase, default": peer.solve,
        }
    for name, signal, *_ in HEADLINES:
        x = signal(run.shape(256, 256))
        for solver, solve in solvers.items():
            with np.errstate(all="ignore"):
                found = {n: solve(*problem(x, n)) for n in ((3, 4) if run.quick else range(1, 7))}
            errors = [
                Figure(f"L = {n}:", us.relative_error(z, x) if np.isfinite(z).all() else np.inf)
                for n, z in found.items()
            ]
            yield Row(f"{label(x.shape)}, {name}", None, errors, solver)
