"""Time to a finished image beside solvephase, the cost of an iteration, and error against L."""

import argparse
import itertools
import warnings
from functools import partial

from timing import describe_machine, header, once, peak_memory, race, row, size  # isort: split

import numpy as np
import skimage.data
import skimage.transform
import solvephase

import unsquare as us

GOAL = 1e-4


def signals(shape=(512, 512)):
    rng = np.random.default_rng(2017)
    camera, red = (
        skimage.transform.resize(image / 255, shape)
        for image in (skimage.data.camera(), skimage.data.astronaut()[..., 0])
    )
    white = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    return {"complex image": camera * np.exp(2j * red), "white signal": white}


def problem(x, n_masks=4):
    A = us.CodedDiffraction.random(x.shape, n_masks, seed=0)
    return np.array(A.masks), us.measure(A, x)


def ours(masks, y):
    return us.reconstruct(us.CodedDiffraction(masks), y)


def peer(masks, y, **options):
    backend = solvephase.get_backend("cpu", "single")
    operator = solvephase.CodedDiffractionOperator(masks, backend=backend)
    return solvephase.wirtinger(operator, y, seed=0, **options)


def best_settings(masks, y, x):
    """The peer's quickest way to the goal, found with the truth in hand as no user could."""
    found = []
    for method, init, steps in itertools.product(
        ["lbfgs", "raf"], ["optimal", "weighted"], [15, 30, 60, 100]
    ):
        options = {"method": method, "init": init, "power_iterations": steps}
        limit = min([60] + [cost - steps for cost, _ in found]) + 10
        if limit <= 10:
            continue
        there = lambda _, iterate, __: us.relative_error(iterate, x) < GOAL  # noqa: E731
        result = peer(masks, y, **options, iterations=limit, check_every=2, callback=there)
        if us.relative_error(result.x, x) < GOAL:
            options |= {"iterations": result.n_iter, "check_every": result.n_iter}
            found.append((result.n_iter + steps, options))
    return min((options for _, options in found), key=lambda o: once(partial(peer, masks, y, **o)))


def speed():
    header("512², L = 4", "Solver", "Time", "Ratio")
    for name, x in signals().items():
        masks, y = problem(x)
        tuned = best_settings(masks, y, x)
        label = "solvephase, tuned: {method}, {init} start, {power_iterations} + {iterations} steps"
        calls = {
            f"unsquare, default: {ours(masks, y).passes} passes": partial(ours, masks, y),
            label.format(**tuned): partial(peer, masks, y, **tuned),
        }
        assert all(us.relative_error(call().x, x) < GOAL for call in calls.values())
        time = race(calls, rounds=3, seconds=0.3, pause=0.2)
        time["solvephase, default"] = once(partial(peer, masks, y))
        for solver, seconds in time.items():
            row(name, solver, f"{seconds:.3g} s", f"{seconds / next(iter(time.values())):.0f}")


def solve_again(side):
    masks, y = problem(signals((side, side))["complex image"])
    return lambda: ours(masks, y), y.size


def cost():
    header("Complex image, L = 4", "ms", "Passes", "Iteration / D_n·v", "Bytes a measurement")
    for side in (64, 512, 1000, 2048):
        x = signals((side, side))["complex image"]
        masks, y = problem(x)
        A = us.CodedDiffraction(masks)
        D, v = us.data_matrix(A, y), x.astype(np.complex64)
        calls = {
            "whole": partial(ours, masks, y),
            "short": partial(us.reconstruct, A, y, method="gvamp", tol=0, max_passes=10),
            "long": partial(us.reconstruct, A, y, method="gvamp", tol=0, max_passes=24),
            "product": partial(D.forward, v),
        }
        with warnings.catch_warnings(action="ignore"):
            time = race(calls, rounds=3, seconds=0.2)
            iterations = calls["long"]().passes - calls["short"]().passes
        row(
            size(x.shape),
            f"{time['whole'] * 1e3:.3g}",
            str(ours(masks, y).passes),
            f"{(time['long'] - time['short']) / iterations / time['product']:.1f}",
            f"{peak_memory(solve_again, side):.0f}" if side > 64 else "",
        )


def plot(path="docs/images/error-against-patterns.png"):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    counts = range(1, 7)
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (name, x) in zip(panels, signals((256, 256)).items(), strict=True):
        solvers = {
            "unsquare, default": ours,
            "solvephase, L-BFGS": partial(peer, method="lbfgs", init="optimal", iterations=300),
            "solvephase, default": peer,
        }
        for (label, solve), marker in zip(solvers.items(), "os^", strict=True):
            with warnings.catch_warnings(action="ignore"):
                errors = [us.relative_error(solve(*problem(x, n)).x, x) for n in counts]
            axes.semilogy(counts, errors, marker=marker, label=label)
        axes.set(title=f"{name}, 256²", xlabel="patterns L")
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("relative error")
    panels[1].legend()
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parts = {"speed": speed, "cost": cost, "plot": plot}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"among {list(parts)}; default: all")
    describe_machine()
    for part in parser.parse_args().parts or parts:
        parts[part]()
