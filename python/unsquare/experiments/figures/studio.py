"""What every figure is made with: its size, its sweeps and a common way of drawing."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from unsquare._arrays import Array
from unsquare.experiments.sweep import Curve, Estimator, sweep
from unsquare.output.figures import new_figure

Choice = TypeVar("Choice")

DELTA = "Measurements for each unknown, δ = n/d"
_MARKERS = "osD^v"


@dataclass
class Studio:
    name: str
    size: str = "quick"
    seed: int = 0
    matrices: int | None = None
    """How many operators to draw at each δ, in place of the size's own number."""
    checkpoints: Path | None = None
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    progress: bool = False
    complete: bool = True
    """False once the deadline has cut some work short."""
    figure: Any = field(default_factory=new_figure)

    def pick(self, quick: Choice, medium: Choice, paper: Choice) -> Choice:
        return {"quick": quick, "medium": medium, "paper": paper}[self.size]

    def grid(self, low: float, high: float, paper: int = 15) -> Array:
        """The values of δ to simulate."""
        return np.linspace(low, high, self.pick(3, 8, paper))

    def checkpoint(self, label: str) -> Path | None:
        if self.checkpoints is None:
            return None
        self.checkpoints.mkdir(exist_ok=True)
        return self.checkpoints / f"{self.name}-{self.size}-{self.seed}-{label}.json"

    def sweep(
        self,
        label: str,
        estimators: Mapping[str, Estimator],
        deltas: ArrayLike,
        *,
        matrices: int = 1,
        **model: Any,
    ) -> dict[str, Curve]:
        curves = sweep(
            estimators,
            deltas,
            matrices=matrices if self.matrices is None else self.matrices,
            seed=self.seed,
            checkpoint=self.checkpoint(label),
            time_limit=self.deadline - time.monotonic(),
            progress=self.progress and label,
            **model,
        )
        self.complete &= not any(np.isnan(curve.overlap).any() for curve in curves.values())
        return curves

    def panels(self, rows: int, columns: int, height: float = 3.9) -> list[Any]:
        self.figure.set_size_inches(max(5 * columns, 6.5), height * rows)
        return list(self.figure.subplots(rows, columns, squeeze=False).flat)


def points(axes: Any, delta: Array, scores: Array, label: str, style: int) -> None:
    """The mean of each row of finished trials, with its standard error."""
    done = np.ma.masked_invalid(scores)
    error = done.std(axis=1) / np.sqrt(np.maximum(done.count(axis=1) - 1, 1))
    marker = {"fmt": _MARKERS[style], "color": f"C{style}", "markersize": 5, "fillstyle": "none"}
    mean = done.mean(axis=1)
    axes.errorbar(delta, mean.filled(np.nan), error.filled(0), capsize=2, label=label, **marker)


def line(
    axes: Any,
    delta: Array,
    predict: Callable[[Array], ArrayLike],
    style: int,
    samples: int = 150,
    **look: Any,
) -> None:
    """A prediction, over the range of the simulated δ."""
    fine = np.linspace(delta.min(), delta.max(), samples)
    axes.plot(fine, predict(fine), **({"color": f"C{style}", "linewidth": 1.2} | look))


def finish(axes: Any, title: str, ylabel: str, xlabel: str = DELTA) -> None:
    axes.set(title=title, xlabel=xlabel, ylabel=ylabel)
    axes.set_ylim(-0.03, max(1.05, axes.get_ylim()[1]))
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
