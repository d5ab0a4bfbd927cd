"""One product D_n·v with four masks, beside NumPy and SciPy and against its limits."""

import argparse

from timing import describe_machine, header, once, race, row, size  # isort: split

import numpy as np
import scipy.fft

import unsquare as us
from unsquare import _core

SMOOTH = [(256, 256), (300, 500), (343, 343), (512, 512), (729, 729), (1024, 1024), (1080, 1920)]
GROUPS = {
    "smooth": (np.complex64, [*SMOOTH, (256, 4096), (2048, 2048), (3000, 4000), (4096, 4096)]),
    "one-rough": (np.complex64, [(820, 1280), (1280, 820), (286, 256), (1024, 776)]),
    "both-rough": (np.complex64, [(820, 820), (451, 533), (970, 890)]),
    "other": (
        np.complex64,
        [
            *[(32, 32), (64, 64), (1009, 1009), (3, 100_000), (100, 100, 100), (512, 512, 3)],
            *[(97,), (1009,), (41 * 1024,), (2**20,), (100_003,)],
        ],
    ),
    "double": (np.complex128, [(256, 256), (512, 512), (1024, 1024), (1080, 1920), (2048, 2048)]),
}


def peers(masks, weights, v):
    """The same product in NumPy and SciPy, in place wherever they allow it."""
    axes = tuple(range(1, masks.ndim))
    conjugates = masks.conj()

    def product(forward, backward):
        z = forward(masks * v)
        z *= weights
        z = backward(z)
        z *= conjugates
        return z.sum(axis=0) / len(masks)

    options = {"axes": axes, "norm": "ortho"}
    fast = {**options, "workers": 2, "overwrite_x": True}
    return {
        "numpy": lambda: product(
            lambda z: np.fft.fftn(z, out=z, **options), lambda z: np.fft.ifftn(z, out=z, **options)
        ),
        "scipy": lambda: product(
            lambda z: scipy.fft.fftn(z, **fast), lambda z: scipy.fft.ifftn(z, **fast)
        ),
    }


def transforms_alone(shape, dtype, fftw):
    """One thread's half of the product's one-dimensional FFTs, on data that stays in cache."""
    trips = [
        (_core.round_trips(n, dtype == np.complex64, fftw), np.prod(shape) // n) for n in shape
    ]
    return lambda: [run(2 * lines) for run, lines in trips]


def diffraction(shape, dtype, kind):
    rng = np.random.default_rng(0)
    A = us.CodedDiffraction.random(shape, 4, kind=kind, seed=0, dtype=dtype)
    weights = rng.standard_normal(A.measurement_shape, A.real_dtype)
    v = (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(dtype)
    D, alone = us.data_matrix(A, weights, threads=2), us.data_matrix(A, weights, threads=1)
    flat = v.ravel()
    first = once(lambda: D @ flat)
    calls = {"ours": lambda: D @ flat, "alone": lambda: alone @ flat, **peers(A.masks, weights, v)}
    assert us.relative_error(calls["ours"](), calls["numpy"]().ravel()) < 1e-5
    square = len(shape) == 2 and min(shape) >= 256
    if square:
        calls["ffts"] = transforms_alone(shape, dtype, fftw=False)
        calls["fftw"] = transforms_alone(shape, dtype, fftw=True)
    time = race(calls, rounds=3 if v.size > 4e6 else 7)
    ours = time["ours"]
    row(
        size(shape),
        f"{ours * 1e3:.3g}",
        *(f"{time[name] / ours:.1f}" for name in ("numpy", "scipy", "alone")),
        *(f"{ours / time[name]:.1f}" if square else "" for name in ("ffts", "fftw")),
        f"{first / ours:.1f}",
    )


def dense(n, d, dtype, real):
    A = us.Dense.gaussian(n, d, real=real, seed=0, dtype=dtype)
    matrix, v = A.matrix, A.matrix[0].copy()
    weights = np.random.default_rng(0).standard_normal(n, A.real_dtype)
    D = us.data_matrix(A, weights, threads=2)
    calls = {
        "ours": lambda: D @ v,
        "numpy": lambda: ((weights * (matrix @ v)).conj() @ matrix).conj(),
        "read": lambda: matrix @ v,
    }
    time = race(calls, pause=0.2)
    ours = time["ours"]
    ratios = f"{time['numpy'] / ours:.2f}", f"{ours / time['read']:.2f}"
    row(size((n, d)), str(A.dtype), f"{ours * 1e3:.3g}", *ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"among {[*GROUPS, 'dense']}; default: all")
    parser.add_argument("--kind", default="quaternary", help="the kind of mask")
    arguments = parser.parse_args()
    describe_machine()
    for group in arguments.groups or [*GROUPS, "dense"]:
        if group == "dense":
            header("Dense", "Type", "ms", "NumPy / ours", "Ours / one BLAS product")
            dense(16384, 4096, np.float32, real=False)
            dense(65536, 512, np.float32, real=False)
            dense(8192, 4096, np.float64, real=False)
            dense(16384, 8192, np.float32, real=True)
            continue
        peers = "NumPy / ours", "SciPy / ours", "One thread / two"
        header(group, "ms", *peers, "Ours / its FFTs", "Ours / FFTW's", "First call / later")
        dtype, shapes = GROUPS[group]
        for shape in shapes:
            diffraction(shape, dtype, arguments.kind)


if __name__ == "__main__":
    main()
