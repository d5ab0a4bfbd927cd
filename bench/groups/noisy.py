"""The default call, from the masks and a camera's photon counts to a finished image."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import unsquare as us

from ..peers import projections
from ..peers.tuning import tune_to_lowest
from ..results import OURS, Figure, Row, timed
from ..run import Run
from ..signals import Shape, complex_photo, diffraction, label
from ..solves import from_masks

# The photos for the modulus and the phase, the shape, the masks, and the photons a pixel.
CASES = [
    (("camera", "astronaut"), (512, 512), 4, 1000),
    (("coffee", "brick"), (400, 480), 4, 1000),
    (("rocket", "gravel"), (256, 256), 4, 30),
    (("rocket", "gravel"), (256, 256), 8, 10_000),
    (("chelsea", "moon"), (96, 96), 4, 300),
    (("retina", "coffee"), (1024, 1024), 8, 100),
]


def rows(run: Run) -> Iterator[Row]:
    for photos, shape, n_masks, photons in run.few(CASES):
        yield finished(run, photos, run.shape(*shape), n_masks, photons)


def finished(run: Run, photos: tuple[str, str], shape: Shape, n_masks: int, photons: int) -> Row:
    """Each peer is timed to its own lowest error, since none reaches ours."""
    A, x = diffraction(shape, n_masks), complex_photo(shape, *photos)
    x *= np.sqrt(photons / np.mean(np.abs(x) ** 2))
    counts = np.random.default_rng(1).poisson(us.measure(A, x)).astype(np.float32)
    masks = np.array(A.masks)

    recipes = {"SciPy": [projections.recipe(masks, counts)]}
    if "solvephase" in run.peers:
        recipes["solvephase"] = run.peers["solvephase"].noisy_recipes(masks, counts)
    peers = {name: tune_to_lowest(candidates, x) for name, candidates in recipes.items()}
    solve = partial(from_masks, masks, counts)
    result = solve()
    if not result.converged:
        raise AssertionError(f"no convergence: {result.message}")

    errors = {name: us.relative_error(peer(), x) for name, peer in peers.items()}
    return timed(
        f"{label(shape)}, `{photos[0]}` and `{photos[1]}`, {n_masks} masks, {photons:,} photons",
        run.race({OURS: solve} | peers),
        Figure("error", us.relative_error(result.x, x), at_most=min(errors.values())),
        Figure("estimate", result.error_estimate),
        *(Figure(f"{name}'s error", error) for name, error in errors.items()),
        Figure("passes", result.passes),
        at_least={"SciPy": None},  # It is as quick, to several times our error.
        note="; ".join(f"{name}: {peer}" for name, peer in peers.items()),
    )
