"""The default call, from the masks and intensities to a finished image."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import unsquare as us

from ..results import OURS, Figure, Row
from ..run import Run
from ..signals import GOAL, complex_photo, diffraction, label, photo, white
from ..solves import from_masks, product_call, solve_row
from ..timing import once

# A name, a signal, its shape, and the target against solvephase.
HEADLINES = [
    ("complex image", complex_photo, (512, 512), 50),
    ("white signal", white, (512, 512), 30),
]
UNTUNED = [
    ("`coins`, real", partial(photo, name="coins"), (256, 256), 50),
    ("`chelsea`, real", partial(photo, name="chelsea"), (300, 500), 50),
    (
        "`rocket` and `gravel`",
        partial(complex_photo, modulus="rocket", phase="gravel"),
        (256, 256),
        50,
    ),
    (
        "`coffee` and `brick`",
        partial(complex_photo, modulus="coffee", phase="brick"),
        (400, 480),
        25,
    ),
    ("`cell` and `moon`", partial(complex_photo, modulus="cell", phase="moon"), (451, 533), 50),
    (
        "`retina` and `coffee`",
        partial(complex_photo, modulus="retina", phase="coffee"),
        (1024, 1024),
        50,
    ),
    ("complex image", complex_photo, (32, 32), 1),
    ("complex image", complex_photo, (64, 64), 5),
]
ALONE = [
    ("complex image", complex_photo, (2048, 2048)),
    ("complex image", complex_photo, (4096, 4096)),
    ("white signal", white, (2**18,)),
    ("white signal", white, (60, 60, 60)),
]


def rows(run: Run) -> Iterator[Row]:
    for name, signal, shape, target in HEADLINES:
        x = signal(run.shape(*shape))
        yield with_default_peer(run, finished(run, name, x, target), x)
    for name, signal, shape, target in UNTUNED:
        yield finished(run, name, signal(run.shape(*shape)), target)
    for name, signal, shape in ALONE:
        yield finished(run, name, signal(run.shape(*shape)), None)
    x = complex_photo(run.shape(512, 512)).astype(np.complex128)
    yield finished(run, "complex image, double", x, None)
    yield iteration(run)


def problem(x: np.ndarray, n_masks: int = 4) -> tuple[np.ndarray, np.ndarray]:
    A = diffraction(x.shape, n_masks, dtype=x.dtype)
    return np.array(A.masks), us.measure(A, x)


def finished(run: Run, name: str, x: np.ndarray, target: float | None) -> Row:
    """The peers take part if there is a target."""
    masks, y = problem(x)
    return solve_row(
        run,
        f"{label(x.shape)}, {name}",
        partial(from_masks, masks, y, real=np.isrealobj(x)),
        x,
        goal=1e-10 if x.dtype == np.complex128 else GOAL,
        one_thread=x.size < 2**22,
        recipes={who: peer.recipes(masks, y) for who, peer in run.peers.items() if target},
        at_least={"solvephase": target},
    )


def with_default_peer(run: Run, row: Row, x: np.ndarray) -> Row:
    if "solvephase" not in run.peers:
        return row
    solve, found = partial(run.peers["solvephase"].solve, *problem(x)), []
    seconds = once(lambda: found.append(solve()))
    ratio = seconds / row.seconds if us.relative_error(found[0], x) < GOAL else np.inf
    return replace(row, figures=[*row.figures, Figure("solvephase at its defaults", ratio)])


def iteration(run: Run) -> Row:
    """The difference between a long solve and a short one, which leaves out the set-up."""
    x = complex_photo(run.shape(1000, 1000))
    A = diffraction(x.shape)
    y = us.measure(A, x)
    solve = partial(us.reconstruct, A, y, method="gvamp", tol=0)
    calls = {"short": partial(solve, max_passes=10), OURS: partial(solve, max_passes=24)}
    count = calls[OURS]().passes - calls["short"]().passes
    times = run.race(calls | {"product": product_call(A, y)})
    seconds = (times[OURS] - times["short"]) / count
    figure = Figure("products", seconds / times["product"], at_most=3)
    return Row(f"{label(x.shape)}, one G-VAMP iteration", seconds, [figure])
