"""Each method, channel, prior and kind of operator of `reconstruct`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.sparse.linalg import LinearOperator

import unsquare as us

from ..peers.by_hand import SCIPY
from ..results import Row
from ..run import Run
from ..signals import complex_photo, diffraction, label, photo, white
from ..solves import product_call, solve_row


class Laplace(us.Channel):
    """A user's channel, with no closed form for its posterior."""

    scale = 0.02

    def log_likelihood(self, y: np.ndarray, amplitude: np.ndarray) -> np.ndarray:
        return -np.abs(y - amplitude**2) / self.scale - np.log(2 * self.scale)

    def sample(self, amplitude: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.laplace(amplitude**2, self.scale)


def shrink(noisy: np.ndarray, variance: float) -> np.ndarray:
    """A user's denoiser, so cheap that the row shows our part of the cost."""
    return noisy * (2 / (2 + variance))


def rows(run: Run) -> Iterator[Row]:
    x = complex_photo(run.shape(256, 256))
    A = diffraction(x.shape)
    for part in methods, channels, priors, detectors:
        yield from part(run, A, x)
    yield from operators(run)


def row(
    run: Run,
    name: str,
    A: us.Operator,
    x: np.ndarray,
    y: np.ndarray,
    options: dict,
    **checks: object,
) -> Row:
    solve = partial(us.reconstruct, A, y, **options)
    case = f"{label(x.shape)}, {name}"
    return solve_row(run, case, solve, x, product=product_call(A, y), **checks)


def methods(run: Run, A: us.CodedDiffraction, x: np.ndarray) -> Iterator[Row]:
    masks, y = np.array(A.masks), us.measure(A, x)
    counterparts = {
        "gvamp": {},
        "lbfgs": {"solvephase": ("lbfgs", "constant", 0, 1)},
        "lbfgs-poisson": {},
        "wirtinger": {},
        "amp": {},
        "gradient": {},
        "projections": {"deepinv": (1,)},
    }
    for method, settings in counterparts.items():
        recipes = {
            name: [[peer.recipe(masks, y, *settings[name])]]
            for name, peer in run.peers.items()
            if name in settings
        }
        yield row(run, f'`"{method}"`', A, x, y, {"method": method}, recipes=recipes)


def channels(run: Run, A: us.CodedDiffraction, x: np.ndarray) -> Iterator[Row]:
    cases = [
        ("`GaussianNoise`, σ = 0.02", us.GaussianNoise(0.02), True),
        ("`PoissonNoise`, 1 photon", us.PoissonNoise(0.3), True),
        ("`PoissonNoise`, 100 photons", us.PoissonNoise(0.003), True),
        ("10 photons, noise learned", us.PoissonNoise(0.03), False),
    ]
    for name, noise, given in cases:
        y = us.measure(A, x, noise, seed=1)
        yield row(run, name, A, x, y, {"noise": noise if given else None}, goal=None)
    y = us.measure(A, x, Laplace(), seed=1)
    yield row(run, "a user's `Channel`", A, x, y, {"noise": Laplace()}, goal=None)


def priors(run: Run, A: us.CodedDiffraction, x: np.ndarray) -> Iterator[Row]:
    inside = np.pad(np.ones(np.array(x.shape) * 3 // 4, bool), x.shape[0] // 8)
    few = np.random.default_rng(1).random(x.shape) < 0.1
    cases = [
        ('`"flat"`', x, "flat"),
        ('`"nonnegative"`', photo(x.shape), "nonnegative"),
        ('`"sparse"`', white(x.shape) * few, "sparse"),
        ("`Support`", x * inside, us.priors.Support(inside)),
        ("a user's denoiser", white(x.shape), shrink),
    ]
    for name, signal, prior in cases:
        yield row(run, f"prior: {name}", A, signal, us.measure(A, signal), {"prior": prior})


def detectors(run: Run, A: us.CodedDiffraction, x: np.ndarray) -> Iterator[Row]:
    y = us.measure(A, x)
    valid = np.random.default_rng(1).random(y.shape) > 0.02
    exposed = (y.T * np.float32([1, 1.2, 0.8, 1])).T + np.float32(0.03)
    learned = {"background": "auto", "exposure": "auto"}
    yield row(run, "2% of pixels not `valid`", A, x, y * valid, {"valid": valid}, goal=1e-3)
    yield row(run, "background and exposures learned", A, x, exposed, learned, goal=1e-3)


def operators(run: Run) -> Iterator[Row]:
    (n,) = run.shape(2**18)
    products = SCIPY.diffraction(masks := np.array(diffraction(run.shape(128, 128)).masks))
    users = LinearOperator(
        (masks.size, masks[0].size),
        lambda x: products.forward(x.reshape(masks.shape[1:])),
        lambda z: products.backward(z.reshape(masks.shape)),
        dtype=masks.dtype,
    )
    single = {"seed": 0, "dtype": np.float32}
    cases = {
        "`PartialDFT`": us.PartialDFT(n, n // 4, **single),
        "`PartialDCT`": us.PartialDCT(n, n // 4, **single),
        "`PartialHadamard`": us.PartialHadamard(n, n // 4, **single),
        "`Haar`": us.Haar(*((128, 32) if run.quick else (2048, 512)), **single),
        "a user's `LinearOperator`": us.as_operator(users),
    }
    for name, A in cases.items():
        x = white(A.signal_shape, A.dtype)
        yield row(run, f"{name}, δ = 4", A, x, us.measure(A, x), {"real": A.is_real})

    for d in run.few([64, 256, 1024, 2048]):
        matrix, x = us.Dense.gaussian(4 * d, d, **single).matrix, white((d,))
        y = us.measure(matrix, x)
        peers = {name: peer for name, peer in run.peers.items() if name == "solvephase"}
        recipes = {name: peer.recipes(matrix, y) for name, peer in peers.items()}
        case = f"{d}, from a Gaussian matrix, δ = 4"
        solve = partial(us.reconstruct, matrix, y)
        yield solve_row(run, case, solve, x, recipes=recipes, at_least={"solvephase": 2})
