"""Simulations with at least 2,000 unknowns against the theory."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import unsquare as us
from unsquare import theory
from unsquare.experiments import sweep

from ..results import Figure, Row
from ..run import Run

TOLERANCE = 0.03
PHOTONS, SIGMA = us.PoissonNoise(0.3), us.GaussianNoise(0.5)
LEVELS = [0.4, 1.6]


def product(n: int, d: int, rng: np.random.Generator, gamma: float) -> us.Operator:
    return us.ProductOfGaussians(n, d, gamma, seed=rng, dtype=np.float32)


def two_levels(n: int, d: int, rng: np.random.Generator) -> us.Operator:
    return us.GivenSpectrum(n, np.resize(LEVELS, d), seed=rng, dtype=np.float32)


# The name, the ensemble for the sweep and for the theory, the field, and pairs of δ and noise.
GVAMP = [
    ("Gaussian", "gaussian", "gaussian", "complex", [(1.6, None), (2.5, None), (4, PHOTONS)]),
    ("Gaussian", "gaussian", "gaussian", "real", [(0.85, None), (1.5, None), (3, SIGMA)]),
    ("Haar", "haar", "haar", "complex", [(1.5, None), (2.6, None), (4, PHOTONS)]),
    ("Haar", "haar", "haar", "real", [(1.2, None), (2, None), (3, SIGMA)]),
    ("Partial DFT", "dft", "haar", "complex", [(1.5, None), (2.6, None), (4, PHOTONS)]),
    ("Partial DCT", "dct", "haar", "real", [(1.2, None), (2, None), (3, SIGMA)]),
    ("Partial Hadamard", "hadamard", "haar", "real", [(2.048, None), (4.096, SIGMA)]),
    (
        "Product, γ = 0.5",
        partial(product, gamma=0.5),
        theory.GaussianProduct(0.5),
        "complex",
        [(0.7, None), (1.5, None), (3, PHOTONS)],
    ),
    (
        "Product, γ = 1.5",
        partial(product, gamma=1.5),
        theory.GaussianProduct(1.5),
        "complex",
        [(1.4, None), (2.5, None), (3, PHOTONS)],
    ),
    (
        "λ ∝ 0.4 or 1.6",
        two_levels,
        theory.Spectrum(LEVELS),
        "complex",
        [(1.8, None), (2.6, None), (4, PHOTONS)],
    ),
]
AMP = [
    ("complex", 1.8, None),
    ("complex", 3, None),
    ("complex", 4, PHOTONS),
    ("complex", 4, SIGMA),
    ("real", 1, None),
    ("real", 2, None),
    ("real-signal", 0.9, None),
]
VANISHING = [
    ("complex", 0.6, None),
    ("real", 0.3, None),
    ("complex", 1.2, us.PoissonNoise()),
    ("complex", 10, us.GapChannel.balanced()),
    ("real", 20, us.GapChannel.balanced(real=True)),
]


def rows(run: Run) -> Iterator[Row]:
    d, amp_d = (125, 64) if run.quick else (2000, 2560)
    for case in run.few(AMP):
        yield amp(amp_d, *case)
    for *model, cases in run.few(GVAMP):
        for case in run.few(cases):
            yield gvamp(d, *model, *case)
    for case in run.few(VANISHING):
        yield vanishing(d, *case)


def title(name: str, field: str, delta: float, noise: us.Channel | None) -> str:
    return f"{name}, {field}, δ = {delta}" + (f", `{type(noise).__name__}`" if noise else "")


def gvamp(
    d: int,
    name: str,
    draw: object,
    ensemble: object,
    field: str,
    delta: float,
    noise: us.Channel | None,
) -> Row:
    """The mean squared error of 12 signals."""
    solver = partial(
        us.reconstruct,
        method="gvamp",
        prior="flat",
        noise=noise or us.Noiseless(),
        real=field == "real",
        max_passes=300,
    )
    model = {"d": d, "ensemble": draw, "field": field, "noise": noise, "signals": 12}
    (curve,) = sweep({name: solver}, delta, **model).values()
    predicted = float(theory.state_evolution(delta, noise, field=field, ensemble=ensemble).mse)
    figures = [
        Figure("predicted", predicted),
        Figure("simulated", curve.mse.mean()),
        Figure("±", curve.mse.std(ddof=1) / np.sqrt(curve.mse.size)),
        Figure("difference", abs(curve.mse.mean() - predicted), at_most=TOLERANCE),
    ]
    return Row(title(f"G-VAMP, {name}", field, delta, noise), None, figures)


def amp(d: int, field: str, delta: float, noise: us.Channel | None, steps: int = 30) -> Row:
    """The largest gap between the mean overlap and state evolution, over 10 steps and over all."""
    found, taken = np.full((32, steps), np.nan), np.zeros(32, int)

    def estimator(A: us.Operator, y: np.ndarray) -> us.Result:
        def record(iterate: us.Iterate) -> None:
            # A solve that has settled stays where it is.
            (item,) = iterate.item
            found[item, taken[item] :] = us.squared_overlap(iterate.x, x[item])
            taken[item] += 1

        options = {"real": field != "complex", "noise": noise, "max_passes": steps + 10}
        start = 0.3 * x + 0.3**0.5 * w
        return us.reconstruct(A, y, method="amp", x0=start, callback=record, **options)

    parts = np.random.default_rng(1).standard_normal((2, 2, len(found), d))
    x, w = (parts[0] + 1j * parts[1]) / 2**0.5 if field == "complex" else parts[0]
    sweep({"AMP": estimator}, delta, signal=x, field=field, noise=noise)
    predicted = theory.amp_state_evolution(delta, noise, snr=0.3, steps=steps, field=field)
    gaps = np.abs(found.mean(axis=0) - predicted.overlap[1:])
    figures = [
        Figure(f"largest gap in {n} steps", gaps[:n].max(), at_most=TOLERANCE) for n in (10, steps)
    ]
    return Row(title("AMP", field, delta, noise), None, figures)


def vanishing(d: int, field: str, delta: float, noise: us.Channel | None) -> Row:
    """The mean squared overlap of 8 signals, where the theory says that it vanishes."""
    estimators = {
        "T*": partial(us.spectral, noise=noise or us.Noiseless(), max_passes=300),
        "subset": partial(us.spectral, preprocess=us.preprocess.subset(0.5), noise=noise),
    }
    curves = sweep(estimators, delta, d=d, field=field, noise=noise, signals=8)
    figures = [
        Figure(f"overlap of {name}", curve.overlap.mean(), at_most=TOLERANCE)
        for name, curve in curves.items()
    ]
    return Row(title("`spectral`", field, delta, noise), None, figures)
