"""One value and a curve of 100, each with nothing remembered of the channel."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import unsquare as us
from unsquare import theory
from unsquare.theory.model import forget

from ..results import Figure, Row
from ..run import Run
from ..timing import once

CURVE = np.linspace(1.05, 8, 100)
MODELS = [
    (f"{field}, {name}", channel, field)
    for field in ("complex", "real")
    for name, channel in {
        "noiseless": us.Noiseless(),
        "σ = 0.01": us.GaussianNoise(0.01),
        "σ = 0.5": us.GaussianNoise(0.5),
        "1 photon": us.PoissonNoise(1),
        "10 photons": us.PoissonNoise(0.1),
        "1,000 photons": us.PoissonNoise(1e-3),
        "gap": us.GapChannel.balanced(real=field == "real"),
    }.items()
]


def predicted_overlap(delta: float, channel: us.Channel, *, field: str, ensemble: str) -> object:
    gap = isinstance(channel, us.GapChannel)
    best = np.sign if gap else theory.optimal_preprocess(channel, field=field)
    return theory.predicted_overlap(best, delta, channel, field=field, ensemble=ensemble)


def rows(run: Run) -> Iterator[Row]:
    def slowest(function: Callable[..., object]) -> tuple[float, str]:
        return max(
            (from_scratch(partial(function, channel, field=field)), name)
            for name, channel, field in run.few(MODELS)
        )

    for threshold in theory.spectral_threshold, theory.information_threshold:
        seconds, name = slowest(threshold)
        yield Row(f"`{threshold.__name__}`", None, [one_value(seconds)], name)
    for function in predicted_overlap, theory.state_evolution, theory.mmse:
        seconds, name = slowest(partial(function, 4, ensemble="orthogonal"))
        curve, _ = slowest(partial(function, CURVE, ensemble="orthogonal"))
        figures = [one_value(seconds), Figure("seconds for 100", curve, at_most=2)]
        yield Row(f"`{function.__name__}`", None, figures, name)
    seconds = from_scratch(theory.exact_recovery_thresholds)
    yield Row("`exact_recovery_thresholds`", None, [one_value(seconds)])


def one_value(seconds: float) -> Figure:
    return Figure("seconds for one value", seconds, at_most=0.1)


def from_scratch(call: Callable[[], object]) -> float:
    return float(np.median([once(lambda: (forget(), call())) for _ in range(3)]))
