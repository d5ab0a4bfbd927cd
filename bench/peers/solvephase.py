"""solvephase: complex matrices and coded diffraction in two dimensions."""

from itertools import product

import numpy as np
import solvephase
from solvephase.algorithms.wirtinger import init_optimal_spectral

from .base import Products, Recipe, Watcher


def _operator(model: np.ndarray) -> solvephase.LinearOperator:
    """``model`` is a stack of masks, or a matrix."""
    backend = solvephase.get_backend("cpu", "single" if model.dtype == np.complex64 else "double")
    kind = solvephase.MatrixOperator if model.ndim == 2 else solvephase.CodedDiffractionOperator
    return kind(model, backend=backend)


def _products(model: np.ndarray) -> Products:
    operator = _operator(model)
    return Products(operator.forward, operator.adjoint)


def diffraction(masks: np.ndarray) -> Products | None:
    return _products(masks) if masks.ndim == 3 else None


def dense(matrix: np.ndarray) -> Products | None:
    return _products(matrix) if np.iscomplexobj(matrix) else None


def eigenvector(masks: np.ndarray, y: np.ndarray, iterations: int) -> np.ndarray:
    """Its power iteration for T*_δ at the true δ."""
    return init_optimal_spectral(_operator(masks), y, iterations=iterations, tol=0, seed=0)


def solve(model: np.ndarray, y: np.ndarray, **options: object) -> np.ndarray:
    return solvephase.wirtinger(_operator(model), y, seed=0, **options).x


def recipe(
    model: np.ndarray, y: np.ndarray, method: str, start: str, steps: int = 0, memory: int = 0
) -> Recipe:
    def run(iterations: int, watcher: Watcher | None) -> np.ndarray:
        return solve(
            model,
            y,
            method=method,
            init=np.full(model.shape[1:], np.sqrt(y.mean())) if start == "constant" else start,
            power_iterations=steps,
            options={"memory": memory} if memory else None,
            iterations=iterations,
            tol=0,
            check_every=1 if watcher else iterations,
            callback=watcher and (lambda iteration, x, _: watcher(iteration, x)),
        )

    name = f"{method}({memory})" if memory else method
    return Recipe(f"{name} from {start}" + (f"({steps})" if steps else ""), run)


def recipes(model: np.ndarray, y: np.ndarray, *, wide: bool = False) -> list[list[Recipe]]:
    """Settings to try, in stages. A constant start costs nothing, and is enough for a photo."""
    if wide:
        solvers = [("lbfgs", 1), ("lbfgs", 3), ("lbfgs", 10), ("raf", 0), ("taf", 0)]
        starts = [("constant", 0), *product(["weighted", "optimal"], [100, 80, 60, 40, 20])]
        return [[recipe(model, y, name, *start, m) for start in starts for name, m in solvers]]
    return [
        [recipe(model, y, "lbfgs", "constant", memory=1)],
        [recipe(model, y, "lbfgs", "weighted", steps, memory=1) for steps in (100, 60, 20)],
    ]


def noisy_recipes(model: np.ndarray, y: np.ndarray) -> list[Recipe]:
    """Settings to try on the photon counts of a photo."""
    solvers = [("lbfgs", 1), ("lbfgs", 3), ("raf", 0), ("taf", 0)]
    return [recipe(model, y, name, "constant", memory=memory) for name, memory in solvers]
