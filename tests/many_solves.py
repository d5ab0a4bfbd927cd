"""Memory over many solves of changing sizes: python tests/many_solves.py [SOLVES]"""

import gc
import sys
import warnings

import numpy as np
import psutil
import scipy.sparse

import unsquare as us


class Counts(us.Channel):
    def log_likelihood(self, y, amplitude):
        return y * np.log(amplitude**2) - amplitude**2


def operator(rng, scale):
    """Any kind, in either precision. Sides are drawn evenly, so many are prime."""
    dtype = (np.float32, np.float64)[rng.integers(2)]
    options = {"seed": rng, "dtype": dtype}
    axes, d = rng.integers(1, 4), int(rng.integers(2, 40))
    n = int(d * rng.uniform(5, 8))
    match rng.integers(8):
        case 0:
            return us.Dense.gaussian(n, d, real=rng.random() < 0.5, **options)
        case 1:
            return us.Haar(n, d, **options)
        case 2:
            kind = (us.PartialDFT, us.PartialDCT)[rng.integers(2)]
            return kind(int(rng.integers(n, n + scale)), d, **options)
        case 3:
            return scipy.sparse.csr_array(rng.standard_normal((n, d)).astype(dtype))
    shape = rng.integers(2, 2 * scale ** (1 / axes), axes)
    return us.CodedDiffraction.random(
        shape, 4, kind=rng.choice(["quaternary", "octanary"]), **options
    )


def solve(A, rng):
    x = 3 * rng.random((rng.integers(1, 3), *A.signal_shape)) + 1
    noise = (None, us.PoissonNoise(), us.GaussianNoise(0.5))[rng.integers(3)]
    y = us.measure(A, x, noise, seed=rng)
    options = {"noise": noise, "real": rng.random() < 0.5, "max_passes": 20}
    if rng.random() < 0.2:
        options["callback"] = lambda iterate: None
    if rng.random() < 0.4:
        return us.spectral(A, y, method=rng.choice(["auto", "power", "lamp"]), **options)
    if isinstance(noise, us.PoissonNoise) and rng.random() < 0.1:
        options["noise"] = Counts()
    prior = ("auto", "flat", "sparse", "nonnegative", lambda x, v: x / (1 + v))[rng.integers(5)]
    method = rng.choice(["auto", "auto", "lbfgs", "amp"])
    return us.reconstruct(A, y, prior=prior, method=method, **options)


def allocated():
    """The bytes that malloc has handed out and not had back, FFTW's and the core's included."""
    heap = psutil.heap_info()
    return heap.heap_used + heap.mmap_used


if __name__ == "__main__":
    warnings.simplefilter("ignore", us.ConvergenceWarning)
    gc.disable()  # So that reference cycles count as growth.
    rng, count = np.random.default_rng(0), int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    # NumPy keeps a few freed blocks of each size below 1 kB. Unfilled, that looks like growth.
    [np.empty(size, np.uint8) for size in range(1024) for _ in range(8)]
    print("solves  allocated kB  resident kB")
    for done in range(1, count + 1):
        solve(us.as_operator(operator(rng, 3000)), rng)
        if done % (count // 10) == 0:
            # The prior keeps its tables for the last two shapes, so end on the same two.
            for size in (300, 301):
                A = us.CodedDiffraction.random(size, 4, seed=0)
                us.reconstruct(A, us.measure(A, np.arange(size)))
            resident = psutil.Process().memory_info().rss
            print(f"{done:6} {allocated() // 1000:13} {resident // 1000:12}", flush=True)
