"""One small, valid call of each public entry, whose arguments the tests then vary."""

import inspect
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import unsquare as us
from reference import gaussian
from unsquare import preprocess, priors, theory


@dataclass
class Entry:
    function: Callable
    arguments: dict
    observe: Callable  # From what the function returns to numbers.

    def __call__(self, **changes):
        return self.observe(self.function(**self.arguments | changes))

    def untried(self):
        return inspect.signature(self.function).parameters.keys() - self.arguments.keys()


ENTRIES = {}


def entry(name, function, observe=np.asarray, /, **arguments):
    ENTRIES[name] = Entry(function, arguments, observe)


def written_out(A):
    return A @ np.eye(A.shape[1])


def fields(result):
    numbers = [value for name, value in vars(result).items() if name != "message"]
    return np.concatenate([np.ravel(value) for value in numbers if value is not None])


def estimate(result):
    # A phase is arbitrary if the sum of x is near zero.
    return np.r_[np.abs(result.x).ravel(), np.ravel(result.passes)]


A = us.CodedDiffraction.random((3, 4), 6, seed=0, dtype=complex)
X = 2 + gaussian((2, 3, 4))
Y = us.measure(A, X)
MATRIX = 3 * gaussian((30, 4))
LEVELS = np.array([[0.0, 0.5, 1], [2, 5, 12]])

# Operators
RANDOM = {"seed": 3, "dtype": np.complex64}
GEOMETRY = {"pattern_shape": (4, 5), "centered": True, "transform": "fftw"}
entry("CodedDiffraction", us.CodedDiffraction, written_out, masks=X, ndim=2, **GEOMETRY)
entry(
    "CodedDiffraction.random",
    us.CodedDiffraction.random,
    written_out,
    **{"shape": (3, 4), "n_masks": 100, "kind": "phase"} | RANDOM | GEOMETRY,
)
entry(
    "CodedDiffraction.plain",
    us.CodedDiffraction.plain,
    written_out,
    shape=(4, 5),
    centered=True,
    dtype=np.complex64,
    transform="fftw",
)
entry(
    "NearField",
    us.NearField,
    written_out,
    shape=(3, 4),
    propagation=us.FreeSpace([8.0, 20], wavelength=0.5, pixel=1.5),
    masks=X,
    pattern_shape=(2, 3),
    binning=1,
    shifts=LEVELS[:, :2] / 2,
    dtype=np.complex64,
)
entry("Dense", us.Dense, written_out, matrix=MATRIX, signal_shape=(2, 2))
entry("Dense.gaussian", us.Dense.gaussian, written_out, n=100, d=70, real=False, **RANDOM)
entry("Haar", us.Haar, written_out, n=100, d=3, real=True, **RANDOM)
entry(
    "ProductOfGaussians",
    us.ProductOfGaussians,
    written_out,
    **{"n": 100, "d": 3, "gamma": 1.5, "real": False} | RANDOM,
)
entry(
    "GivenSpectrum",
    us.GivenSpectrum,
    written_out,
    n=100,
    eigenvalues=LEVELS[1],
    real=True,
    **RANDOM,
)
for kind in (us.PartialDCT, us.PartialDFT, us.PartialHadamard):
    entry(kind.__name__, kind, written_out, n=64, d=5, **RANDOM)
entry("as_operator", us.as_operator, written_out, A=MATRIX)
entry("data_matrix", us.data_matrix, written_out, A=A, weights=Y[0] - 4, threads=2)
entry("Operator.forward", A.forward, x=X, threads=2)
entry("Operator.backward", A.backward, z=A.forward(X), threads=2)
for function in (us.lamp_matrix, us.linearised_amp, us.tap_matrix):
    entry(function.__name__, function, written_out, A=A, y=Y[0], noise=us.PoissonNoise())


# Scans
STEPS = 1.5 * np.indices((3, 3)).reshape(2, -1).T
SCANNED = {"positions": STEPS, "centered": True, "propagation": None}
PROBE = 1 + gaussian((6, 8))
SCAN = us.Ptychography(PROBE, **SCANNED)
FRAMES = us.measure(SCAN, 2 + gaussian(SCAN.signal_shape))
entry(
    "Ptychography",
    us.Ptychography,
    written_out,
    **SCANNED | {"probe": PROBE, "origin": np.array([-1.0, 0]), "shape": (11, 12)},
)
entry(
    "FourierPtychography",
    us.FourierPtychography,
    written_out,
    pattern_shape=(6, 8),
    sines=STEPS[:4] / 16,
    pupil=PROBE,
    upsampling=2,
    wavelength=0.5,
    pixel=1.5,
    na=0.125,
)
entry(
    "FreeSpace",
    us.FreeSpace,
    lambda space: written_out(SCAN.replace(propagation=space)),
    distance=np.array([8.0]),
    wavelength=0.5,
    pixel=1.5,
)
entry(
    "guess_probe",
    us.guess_probe,
    np.abs,
    **SCANNED | {"y": FRAMES, "valid": FRAMES[0] > 0.5, "seed": 1, "threads": 2},
)


# Channels
def measured(channel):
    return us.measure(A, X, channel, seed=0)


entry("measure", us.measure, A=A, x=X, noise=us.GaussianNoise(1), seed=1, threads=2)
entry("Noiseless", us.Noiseless, measured)
entry("GaussianNoise", us.GaussianNoise, measured, sigma=0.5)
entry("PoissonNoise", us.PoissonNoise, measured, gain=0.5)
entry("ShotNoise", us.ShotNoise, measured, gain=0.5, clipped=True)
entry("CameraNoise", us.CameraNoise, measured, gain=0.5, sigma=2.0, clipped=True)
entry("GapChannel", us.GapChannel, measured, a1=0.5, a2=2.0, intensity=4.0)
entry("GapChannel.balanced", us.GapChannel.balanced, measured, a1=0.5, real=True, intensity=4.0)

# Solvers
SOLVER = {"A": A, "y": Y, "real": False, "noise": us.Noiseless(), "valid": Y[0, 0] > 1}
SOLVER |= {"x0": X[0] + 1, "seed": 1, "tol": 0.125, "max_passes": 8, "threads": 2}
SOLVER |= {"progress": False, "callback": lambda iterate: None}
entry("spectral", us.spectral, estimate, **SOLVER, method="power", shift=2.0, preprocess=np.tanh)
entry(
    "reconstruct",
    us.reconstruct,
    estimate,
    **SOLVER | {"method": "gvamp", "prior": "flat", "saturation": 15.0, "refine": "auto"},
    background=LEVELS[0, :, np.newaxis],
    exposure=np.arange(1.0, 7),
    color_axis=0,
)

# Comparisons
entry("squared_overlap", us.squared_overlap, a=X, b=X[::-1], ndim=2)
entry("align", us.align, estimate=X, truth=1j * X[::-1] + 1, ndim=2)
entry("relative_error", us.relative_error, estimate=X, truth=X[::-1], ndim=2)


# Pre-processing
def weights(T):
    return T(LEVELS + 0.1)


DELTA = {"delta": 1.5, "real": True}
entry("preprocess.optimal", preprocess.optimal, weights, **DELTA, floor=-0.5)
entry("preprocess.floored", preprocess.floored, weights, **DELTA, floor=-0.5)
entry("preprocess.positive_part", preprocess.positive_part, weights, **DELTA)
entry("preprocess.inverse", preprocess.inverse, weights, floor=-0.5)
entry("preprocess.subset", preprocess.subset, weights, threshold=1.5)
entry("preprocess.trimming", preprocess.trimming, weights, threshold=1.5)
entry("preprocess.mild", preprocess.mild, weights)
entry("preprocess.plain", preprocess.plain, weights)
entry("preprocess.Rational", preprocess.mild(), y=LEVELS)
entry("preprocess.Subset", preprocess.subset(), y=LEVELS)
entry("preprocess.Trimming", preprocess.trimming(), y=LEVELS)


# Priors
def solved(prior):
    return estimate(us.reconstruct(A, Y[0], prior=prior, method="gvamp", max_passes=8))


entry("priors.Support", priors.Support, solved, support=X[0].real > 1.5, nonnegative=True)
entry("priors.Sparse", priors.Sparse, solved, fraction=0.5)
entry("priors.Function", priors.Function, solved, function=lambda x, v: x / (1 + v))
entry("priors.NonNegative", priors.NonNegative, solved)
entry("priors.LearnedSpectrum", priors.LearnedSpectrum, solved)
entry("priors.Mixture", priors.Mixture, solved)
SPOT = np.abs(np.fft.fft2([[1, 2], [3, 5]], (8, 8))) ** 2
entry(
    "priors.Compact",
    priors.Compact,
    lambda prior: estimate(
        us.reconstruct(us.CodedDiffraction.plain((8, 8)), SPOT, prior=prior, max_passes=500)
    ),
)

# Theory
DELTAS, VARIANCES = np.array([[3.0], [4.5]]), np.array([1.0, 0.5])
T = preprocess.mild()
entry("theory.state_evolution", theory.state_evolution, fields, delta=DELTAS)
entry("theory.mmse", theory.mmse, delta=DELTAS)
entry("theory.lamp_prediction", theory.lamp_prediction, fields, delta=DELTAS)
entry("theory.predicted_overlap", theory.predicted_overlap, preprocess=T, delta=DELTAS)
entry("theory.spectral_prediction", theory.spectral_prediction, fields, preprocess=T, delta=DELTAS)
entry("theory.replica_potential", partial(theory.replica_potential, 0.5), delta=DELTAS)
entry("theory.channel_error", theory.channel_error, variance=VARIANCES)
amp = partial(theory.amp_state_evolution, snr=0.5, steps=3)
entry("theory.amp_state_evolution", amp, fields, delta=DELTAS)
entry("theory.optimal_preprocess", theory.optimal_preprocess, weights, mean_intensity=2.0)
entry("theory.preprocess_threshold", theory.preprocess_threshold, preprocess=T)
entry("theory.spectral_threshold", theory.spectral_threshold, mean_intensity=2.0)
entry("theory.information_threshold", theory.information_threshold, mean_intensity=2.0)
entry("theory.exact_recovery_thresholds", theory.exact_recovery_thresholds, fields)


def threshold(ensemble):
    return theory.spectral_threshold(ensemble=ensemble)


entry("theory.Spectrum", theory.Spectrum, threshold, eigenvalues=LEVELS[1])
entry("theory.GaussianProduct", partial(theory.GaussianProduct, 1.5), threshold)
entry(
    "theory.GaussBernoulli",
    partial(theory.GaussBernoulli, 0.5),
    lambda prior: theory.state_evolution(0.5, prior=prior).mse,
)


# Arrays given where files may be
def through_files(patterns, masks):
    with tempfile.TemporaryDirectory() as folder:
        short = {"method": "wirtinger", "x0": X[0], "max_passes": 8}
        output = Path(folder, "x.npy")
        us.reconstruct_files(patterns, output, masks=masks, centered=False, **short)
        return np.abs(np.load(output))


def swept(deltas, d):
    estimators = {"adjoint": lambda A, y: A.backward(y)}
    return us.experiments.sweep(estimators, deltas, d=d)["adjoint"]


entry("reconstruct_files", through_files, patterns=Y, masks=np.array(A.masks) + 1)
entry("files", lambda source: us.files.read_array(source), source=X)
entry("experiments", swept, fields, deltas=DELTAS[:, 0], d=4)
