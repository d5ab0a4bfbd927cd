"""Seeded problems, solvable, hopeless and mismatched, for the tests and the `verdicts` group."""

import warnings

import numpy as np
import skimage.data

import unsquare as us

PHOTOS = [
    skimage.data.camera(),
    skimage.data.astronaut()[..., 1],
    skimage.data.brick(),
    skimage.data.moon(),
]


def white(rng, shape, real=False):
    return rng.standard_normal(shape) + (0 if real else 1j * rng.standard_normal(shape))


def signal(rng, shape, real=False):
    if rng.random() < 0.4:
        return white(rng, shape, real)

    def crop():
        step = rng.integers(2, 5)
        top, left = (rng.integers(512 - step * size + 1) for size in shape)
        return PHOTOS[rng.integers(4)][top::step, left::step][: shape[0], : shape[1]] / 255 + 0.02

    return crop() if real else crop() * np.exp(2j * crop())


def diffraction(rng, counts, real=False, kinds=("quaternary", "phase", "octanary"), **options):
    shape = tuple(rng.choice([16, 24, 32, 48, 64], 2))
    if options.pop("padded", False):
        options["pattern_shape"] = [2 * size for size in shape]
    A = us.CodedDiffraction.random(
        shape, rng.choice(counts), kind=rng.choice(kinds), seed=rng, **options
    )
    return A, signal(rng, shape, real)


def shaped(rng, count, change):
    A, x = diffraction(rng, [count], kinds=["phase"])
    return us.CodedDiffraction(change(np.array(A.masks)).astype(np.complex64)), x


def beam(masks):
    down, across = (np.linspace(-1, 1, size) for size in masks.shape[1:])
    return masks * np.exp(-(down[:, None] ** 2) - across**2)


def elements(size):
    return lambda masks: masks[:, ::size, ::size].repeat(size, 1).repeat(size, 2)


def dense(rng, deltas, real=False, sizes=(16, 32, 64, 128)):
    d = rng.choice(sizes)
    return us.Dense.gaussian(int(rng.uniform(*deltas) * d), d, real=real, seed=rng), white(
        rng, d, real
    )


def mirrors(rng):
    d = rng.choice([32, 64, 128])
    return us.Dense(1.0 * (rng.random((8 * d, d)) < 0.5)), white(rng, d)


def photons(low, high):
    def count(rng, y):
        gain = y.mean() / np.exp(rng.uniform(np.log(low), np.log(high)))
        return gain * rng.poisson(y / gain)

    return count


def clean(rng, y):
    return y


def read_noise(rng, y):
    return y + rng.uniform(0.01, 0.5) * y.mean() * rng.standard_normal(y.shape)


def two_swapped(rng, y):
    return y[[1, 0, *range(2, len(y))]]


def usual(rng):
    return diffraction(rng, [4, 6, 8], real=rng.random() < 0.3)


# Each kind makes an operator and a signal, then spoils the intensities.
SOLVABLE = {
    "complex, 3 to 6 patterns": (
        lambda rng: diffraction(rng, [3, 4, 6], kinds=["quaternary", "phase"]),
        clean,
    ),
    "real, 2 or 3 patterns": (lambda rng: diffraction(rng, [2, 3], real=True), clean),
    "2 to 1,000 photons": (usual, photons(2, 1000)),
    "Gaussian noise": (usual, read_noise),
    "±1 masks": (lambda rng: diffraction(rng, [4], rng.random() < 0.5, ["sign"]), clean),
    "0/1 masks": (lambda rng: diffraction(rng, [8], rng.random() < 0.5, ["binary"]), clean),
    "uneven beam": (lambda rng: shaped(rng, 4, beam), clean),
    "mask elements of 2 or 4 pixels": (
        lambda rng: shaped(rng, 4, elements(rng.choice([2, 4]))),
        clean,
    ),
    "oversampled, 2 patterns": (
        lambda rng: diffraction(rng, [2], kinds=["phase"], padded=True),
        clean,
    ),
    "dense, δ from 3 to 6": (lambda rng: dense(rng, (3, 6), rng.random() < 0.3), clean),
    "dense, δ from 5 to 8, noisy": (
        lambda rng: dense(rng, (5, 8), rng.random() < 0.3),
        photons(20, 1000),
    ),
    "0/1 matrix": (mirrors, clean),
}
DOUBTFUL = {
    "1 or 2 patterns": (lambda rng: diffraction(rng, [1, 2]), clean),
    "1 to 3 patterns, noisy": (lambda rng: diffraction(rng, [1, 2, 3]), photons(0.3, 300)),
    "small dense, δ from 1 to 2.6": (
        lambda rng: dense(rng, (1, 2.6), sizes=(8, 16, 32, 64)),
        clean,
    ),
    "small real dense, δ from 0.7 to 1.8": (
        lambda rng: dense(rng, (0.7, 1.8), True, (8, 16, 32, 64)),
        clean,
    ),
    "small dense, noisy": (lambda rng: dense(rng, (2, 4), sizes=(8, 16, 32)), photons(1, 300)),
    "one mask repeated": (lambda rng: shaped(rng, 4, lambda masks: masks[[0, 0, 0, 0]]), clean),
    "masks in reverse order": (usual, lambda rng, y: y[::-1]),
    "one of 2 or 3 patterns flipped": (
        lambda rng: diffraction(rng, [2, 3], rng.random() < 0.5),
        lambda rng, y: np.stack([y[0, ::-1], *y[1:]]),
    ),
    "two masks swapped": (usual, two_swapped),
    "patterns flipped on one axis": (usual, lambda rng, y: y[:, ::-1]),
    "amplitudes for intensities": (usual, lambda rng, y: np.sqrt(y)),
    "unknown background": (usual, lambda rng, y: y + rng.uniform(0.02, 1) * y.mean()),
    "pure noise": (usual, lambda rng, y: rng.exponential(size=y.shape)),
}


def true_error(A, estimate, x):
    if isinstance(A, us.CodedDiffraction):
        x = x * np.any(A.masks != 0, axis=0)
    forms = [estimate, estimate.conj()] if A.is_real else [estimate]
    return min(us.relative_error(form, x) for form in forms)


def trial(kind, seed):
    """Whether the result is called converged, and whether it is then further out than it says."""
    rng = np.random.default_rng([seed, *kind.encode()])
    make, spoil = (SOLVABLE | DOUBTFUL)[kind]
    A, x = make(rng)
    with warnings.catch_warnings(action="ignore", category=us.ConvergenceWarning):
        result = us.reconstruct(A, spoil(rng, us.measure(A, x)), real=np.isrealobj(x))
    return result.converged, result.converged and true_error(
        A, result.x, x
    ) > 2 * result.error_estimate + 1e-3
