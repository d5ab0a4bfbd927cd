"""A peer's quickest way to the goal, found with the truth in hand as no user could."""

import math
import time
from typing import NamedTuple

import numpy as np

import unsquare as us

from ..signals import GOAL
from .base import Recipe

_MOST_ITERATIONS = 150
_MOST_NOISY_ITERATIONS = 60

NEAR_LOWEST = 1.03
"""A peer has finished with noisy data once its error is within this factor of its lowest."""


class Tuned(NamedTuple):
    seconds: float
    recipe: Recipe
    iterations: int

    def __call__(self) -> np.ndarray:
        return self.recipe.solve(self.iterations, None)

    def __str__(self) -> str:
        return f"{self.iterations} × {self.recipe.settings}"


def tune(stages: list[list[Recipe]], truth: np.ndarray) -> Tuned | None:
    """The quickest recipe of the first stage in which any reaches the goal.

    A recipe is given up once it is slower than the best so far, so the surest should come first.
    """
    for recipes in stages:
        best = None
        for recipe in recipes:
            best = _attempt(recipe, truth, best.seconds if best else math.inf) or best
        if best:
            return best
    return None


def _attempt(recipe: Recipe, truth: np.ndarray, allowed: float) -> Tuned | None:
    found, seconds, resumed = None, 0.0, time.perf_counter()

    def watch(iteration: int, x: np.ndarray) -> bool:
        nonlocal found, seconds, resumed
        seconds += time.perf_counter() - resumed
        error = us.relative_error(x, truth) if np.isfinite(x).all() else math.inf
        if error < GOAL and seconds < allowed:
            found = Tuned(seconds, recipe, iteration)
        resumed = time.perf_counter()
        # An estimate that knows nothing of the truth has an error of √2.
        return bool(found) or seconds > allowed or (iteration >= 15 and error > 1.3)

    recipe.solve(_MOST_ITERATIONS, watch)
    return found


def tune_to_lowest(recipes: list[Recipe], truth: np.ndarray) -> Tuned:
    """The quickest way to near the lowest error that any of the recipes reaches."""
    course = [point for recipe in recipes for point in _follow(recipe, truth)]
    goal = NEAR_LOWEST * min(error for error, _ in course)
    return min((way for error, way in course if error <= goal), key=lambda way: way.seconds)


def _follow(recipe: Recipe, truth: np.ndarray) -> list[tuple[float, Tuned]]:
    """The error after each iteration, and how to get there."""
    course, seconds, resumed = [], 0.0, time.perf_counter()

    def watch(iteration: int, x: np.ndarray) -> bool:
        nonlocal seconds, resumed
        seconds += time.perf_counter() - resumed
        if not np.isfinite(x).all():
            return True
        course.append((us.relative_error(x, truth), Tuned(seconds, recipe, iteration)))
        resumed = time.perf_counter()
        return False

    recipe.solve(_MOST_NOISY_ITERATIONS, watch)
    return course
