"""Print how many measurements for each unknown, δ = n/d, a model needs.

examples:
  unsquare thresholds
  unsquare thresholds --field real-signal --ensemble orthogonal --photons 10 --plot error.png
  unsquare thresholds --ensemble product --gamma 0.5
"""

import argparse
import math
from pathlib import Path
from typing import Any

import numpy as np

import unsquare as us
from unsquare.cli.options import LARGEST, within
from unsquare.output.figures import check_figure, new_figure, save_figure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--field",
        choices=["complex", "real", "real-signal"],
        default="complex",
        help="real: A and x both; real-signal: a real x and a complex A; default: complex",
    )
    parser.add_argument(
        "--ensemble",
        choices=["gaussian", "orthogonal", "unitary", "haar", "product"],
        default="gaussian",
        help="coded diffraction is orthogonal, with δ masks; default: gaussian",
    )
    parser.add_argument(
        "--gamma", **within(1e-6, math.inf), help="the product's inner size over d; default: 1"
    )
    noise = parser.add_mutually_exclusive_group()
    noise.add_argument("--sigma", **within(0, 1e4), help="Gaussian noise, over the mean intensity")
    noise.add_argument("--photons", **within(1e-12, LARGEST), help="Poisson noise: the mean count")
    parser.add_argument(
        "--plot",
        nargs="?",
        type=Path,
        const="thresholds.png",
        metavar="FILE",
        help="draw the predicted error against δ; default: thresholds.png",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.plot:
        check_figure(arguments.plot)
    channel, noise = _channel(arguments)
    ensemble, matrix = arguments.ensemble, f"{arguments.ensemble} matrix".replace("gauss", "Gauss")
    if ensemble == "product":
        ensemble = us.theory.GaussianProduct(1.0 if arguments.gamma is None else arguments.gamma)
        matrix += f" with γ = {ensemble.gamma:g}"
    elif arguments.gamma is not None:
        raise ValueError("--gamma needs --ensemble product")
    model = {"field": arguments.field, "ensemble": ensemble}

    rows = {}
    if ensemble == "gaussian":
        bound = us.theory.information_threshold(channel, field=arguments.field)
        rows["Lower bound δ_ℓ: below it, nothing correlates with x"] = bound
    weak = us.theory.spectral_threshold(channel, **model)
    exact = us.theory.exact_recovery_thresholds(**model)
    goal = "Exact recovery" if isinstance(channel, us.Noiseless) else "Exact recovery without noise"
    rows["Weak recovery, by the spectral method"] = weak
    rows[f"{goal}, information-theoretic"] = exact.information
    rows[f"{goal}, algorithmic (G-VAMP)"] = exact.algorithmic

    title = f"{arguments.field.capitalize()} model, {matrix}, {noise}"
    width = max(map(len, rows))
    print(f"{title}\n\n{'Threshold':<{width}}  {'δ = n/d':>9}")
    for name, delta in rows.items():
        print(f"{name:<{width}}  {delta:9.4f}")
    if arguments.plot:
        if math.isinf(weak):
            raise ValueError("there is no curve to draw: the noise hides x at every δ")
        largest = 2 * max(weak, exact.algorithmic) * (1 if isinstance(channel, us.Noiseless) else 2)
        _plot(arguments.plot, title, channel, model, largest)
        print(f"\nSaved {arguments.plot}")
    return 0


def _channel(arguments: argparse.Namespace) -> tuple[us.Channel, str]:
    if arguments.photons is not None:
        return us.PoissonNoise(1 / arguments.photons), f"mean photon count {arguments.photons:g}"
    if arguments.sigma:
        return us.GaussianNoise(arguments.sigma), f"Gaussian noise of σ = {arguments.sigma:g}"
    return us.Noiseless(), "no noise"


def _plot(
    output: Path, title: str, channel: us.Channel, model: dict[str, Any], largest: float
) -> None:
    figure = new_figure((7, 4.5))
    least = 1.0 if model["ensemble"] in ("orthogonal", "unitary", "haar") else 0.0
    delta = np.linspace(least, largest, 301)[1:]
    best = us.theory.optimal_preprocess(channel, field=model["field"])
    spectral = 1 - us.theory.predicted_overlap(best, delta, channel, **model)
    axes = figure.subplots()
    axes.plot(delta, spectral, label="Spectral method with T*")
    axes.plot(delta, us.theory.state_evolution(delta, channel, **model).mse, label="G-VAMP")
    axes.plot(delta, us.theory.mmse(delta, channel, **model), "k--", label="Best estimator (MMSE)")
    axes.set(xlabel="Measurements for each unknown, δ = n/d", xlim=(least, largest), title=title)
    axes.set(ylabel="Mean squared error, 1 − squared overlap", ylim=(-0.02, 1.02))
    axes.grid(alpha=0.3)
    axes.legend()
    save_figure(figure, output, dpi=120)
