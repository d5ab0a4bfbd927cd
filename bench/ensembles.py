"""Simulations with at least 2,000 unknowns against the theory, for docs/ensembles.md.

usage: python bench/ensembles.py {amp,gvamp,vanishing} [ROW ...]
"""

import sys
import warnings
from functools import partial

import numpy as np

import unsquare as us
from unsquare import theory
from unsquare.experiments import sweep

D = 2000
PHOTONS, SIGMA = us.PoissonNoise(0.3), us.GaussianNoise(0.5)
LEVELS = np.resize([0.4, 1.6], D)


def product(n, d, rng, gamma, real=False):
    return us.ProductOfGaussians(n, d, gamma, real=real, seed=rng, dtype=np.float32)


def two_levels(n, d, rng):
    return us.GivenSpectrum(n, LEVELS, seed=rng, dtype=np.float32)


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


def gvamp(name, draw, ensemble, field, delta, noise):
    solver = partial(
        us.reconstruct,
        method="gvamp",
        prior="flat",
        noise=noise or us.Noiseless(),
        real=field == "real",
        max_passes=300,
    )
    model = {"d": D, "ensemble": draw, "field": field, "noise": noise, "signals": 12}
    (curve,) = sweep({name: solver}, delta, **model).values()
    predicted = theory.state_evolution(delta, noise, field=field, ensemble=ensemble).mse
    error = curve.mse.std(ddof=1) / np.sqrt(curve.mse.size)
    found = f"{curve.mse.mean():.3f} ± {error:.3f}", f"{1 - curve.overlap.mean():.3f}"
    return name, field, delta, noise, f"{predicted:.3f}", *found


def amp(field, delta, noise, steps=30):
    """The largest gap between the mean overlap and state evolution, over 10 steps and over all."""
    found = np.full((32, steps), np.nan)

    def estimator(A, y):
        def record(iterate):
            # A solve that has settled stays where it is.
            overlap = us.squared_overlap(iterate.x, x[iterate.item])
            found[iterate.item[0], iterate.passes - 3 :] = overlap

        options = {"real": field != "complex", "noise": noise, "max_passes": steps + 3}
        start = 0.3 * x + 0.3**0.5 * w
        return us.reconstruct(A, y, method="amp", x0=start, callback=record, **options)

    parts = np.random.default_rng(1).standard_normal((2, 2, len(found), 2560))
    x, w = (parts[0] + 1j * parts[1]) / 2**0.5 if field == "complex" else parts[0]
    sweep({"AMP": estimator}, delta, signal=x, field=field, noise=noise)
    predicted = theory.amp_state_evolution(delta, noise, snr=0.3, steps=steps, field=field)
    gaps = np.abs(found.mean(axis=0) - predicted.overlap[1:])
    return field, delta, noise, f"{gaps[:10].max():.3f}", f"{gaps.max():.3f}"


def vanishing(field, delta, noise):
    estimators = {
        "T*": partial(us.spectral, noise=noise or us.Noiseless(), max_passes=300),
        "subset": partial(us.spectral, preprocess=us.preprocess.subset(0.5), noise=noise),
    }
    curves = sweep(estimators, delta, d=D, field=field, noise=noise, signals=8)
    return field, delta, noise, *(f"{curve.overlap.mean():.4f}" for curve in curves.values())


TABLES = {
    "gvamp": [partial(gvamp, *model, *case) for *model, cases in GVAMP for case in cases],
    "amp": [
        partial(amp, *case)
        for case in [
            ("complex", 1.8, None),
            ("complex", 3, None),
            ("complex", 4, PHOTONS),
            ("complex", 4, SIGMA),
            ("real", 1, None),
            ("real", 2, None),
            ("real-signal", 0.9, None),
        ]
    ],
    "vanishing": [
        partial(vanishing, *case)
        for case in [
            ("complex", 0.6, None),
            ("real", 0.3, None),
            ("complex", 1.2, us.PoissonNoise()),
            ("complex", 10, us.GapChannel.balanced()),
            ("real", 20, us.GapChannel.balanced(real=True)),
        ]
    ],
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", us.ConvergenceWarning)
    rows = TABLES[sys.argv[1]]
    for index in map(int, sys.argv[2:]) if sys.argv[2:] else range(len(rows)):
        print("|", " | ".join(map(str, rows[index]())), "|", flush=True)
