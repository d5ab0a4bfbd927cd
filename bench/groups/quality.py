"""What the mixture prior, learned noise, the search for hot pixels and colours gain, and cost."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import skimage.data

import unsquare as us

from ..results import Figure, Row
from ..run import Run
from ..signals import Shape, complex_photo, diffraction, label, photo
from ..solves import product_call
from ..timing import once
from .methods import Laplace


def phase_object(shape: Shape) -> np.ndarray:
    return np.exp(2j * photo(shape))


# With the error that each must reach.
CASES = [
    ("`camera`", photo, 1, None, 0.0005),
    ("`camera`", photo, 1, 10, 0.069),
    ("`camera`", photo, 4, 1, 0.083),
    ("complex image", complex_photo, 1, None, 0.018),
    ("complex image", complex_photo, 2, None, 0.0001),
    ("complex image", complex_photo, 4, 10, None),
    ("phase object", phase_object, 1, None, 0.001),
]


class Integrated(us.Channel):
    """A built-in law as a user would give it, so that its exact likelihood is used."""

    def __init__(self, channel: us.Channel) -> None:
        self.channel = channel

    def log_likelihood(self, y: np.ndarray, amplitude: np.ndarray) -> np.ndarray:
        return self.channel.log_likelihood(y, amplitude)

    def mean_intensity(self, mean_y: np.ndarray) -> np.ndarray:
        return self.channel.mean_intensity(mean_y)


def rows(run: Run) -> Iterator[Row]:
    shape = run.shape(512, 512)
    for name, signal, n_masks, photons, target in run.few(CASES):
        yield prior_row(run, name, signal(shape), n_masks, photons, target)
    noises = {f"shot noise, α = {alpha}": us.ShotNoise(alpha**2, True) for alpha in (9, 27, 81)}
    noises["20 photons, read noise of 2"] = us.CameraNoise(1000, 2000)
    for name in run.few(list(noises)):
        yield noise_row(name, 255 * photo(shape), noises[name])
    yield hot_row(photo(shape))
    yield color_row(shape)
    yield channel_row(run, complex_photo(shape))
    if find_spec("bm3d") and not run.quick:
        yield bm3d_row(run, photo((64, 64)))


def counted(x: np.ndarray, n_masks: int, photons: int | None) -> tuple[us.Operator, np.ndarray]:
    A = diffraction(x.shape[-2:], n_masks)
    noise = photons and us.PoissonNoise(float(np.mean(np.abs(x) ** 2)) / photons)
    return A, us.measure(A, x, noise, seed=1)


def honesty(result: us.Result, x: np.ndarray) -> Figure:
    ratios = result.error_estimate / us.relative_error(result.x, x, ndim=2)
    return Figure("`error_estimate` off by", float(np.max(np.abs(ratios - 1))), at_most=0.25)


def prior_row(
    run: Run, name: str, x: np.ndarray, n_masks: int, photons: int | None, target: float | None
) -> Row:
    solve = partial(us.reconstruct, *counted(x, n_masks, photons), real=np.isrealobj(x))
    result, plain = solve(), partial(solve, prior="spectrum")
    figures = [
        Figure("error", us.relative_error(result.x, x), at_most=target),
        Figure("with the spectrum", us.relative_error(plain().x, x)),
        Figure("passes", result.passes),
        honesty(result, x),
    ]
    times = run.race({"auto": solve, "spectrum": plain}) if photons else {"auto": once(solve)}
    if photons:
        figures.append(
            Figure("time over the spectrum's", times["auto"] / times["spectrum"], at_most=3)
        )
    light = f", {photons} photon{'s' * (photons > 1)}" if photons else ""
    return Row(f"{name}, L = {n_masks}{light}", times["auto"], figures)


def noise_row(name: str, x: np.ndarray, noise: us.Channel) -> Row:
    A = diffraction(x.shape)
    solve = partial(us.reconstruct, A, us.measure(A, x, noise, seed=1), real=True)
    result, exact = solve(), solve(noise=Integrated(noise))
    error = us.relative_error(result.x, x)
    behind = 20 * np.log10(error / us.relative_error(exact.x, x))
    figures = [
        Figure("error", error),
        Figure("dB behind the exact likelihood", behind, at_most=0.3),
    ]
    return Row(f"`camera`, L = 4, {name}, learned", once(solve), [*figures, honesty(result, x)])


def hot_row(x: np.ndarray) -> Row:
    A, y = counted(x, 4, 100)
    clean, rng = us.reconstruct(A, y, real=True), np.random.default_rng(0)
    places = rng.choice(y.size, y.size // 1000, replace=False)
    y.flat[places] += y.mean() * 10 ** rng.uniform(0.5, 3, len(places))
    result = (solve := partial(us.reconstruct, A, y, real=True))()
    ratio = us.relative_error(result.x, x) / us.relative_error(clean.x, x)
    figures = [Figure("error over the clean one", ratio, at_most=1.1), honesty(result, x)]
    return Row("`camera`, L = 4, 100 photons, 0.1% of pixels hot", once(solve), figures)


def color_row(shape: Shape) -> Row:
    x = np.moveaxis(skimage.data.astronaut()[: shape[0], : shape[1]] / np.float32(255), -1, 0)
    solve = partial(us.reconstruct, *counted(x, 1, 10), real=True)
    apart, joined = solve(), solve(color_axis=0)
    gain = 20 * np.log10(us.relative_error(apart.x, x) / us.relative_error(joined.x, x))
    figures = [Figure("dB gained by `color_axis`", gain), honesty(joined, x)]
    return Row("`astronaut`, L = 1, 10 photons", once(partial(solve, color_axis=0)), figures)


def channel_row(run: Run, x: np.ndarray) -> Row:
    A = diffraction(x.shape)
    y = us.measure(A, x, Laplace(), seed=1)
    solve = partial(us.reconstruct, A, y, noise=Laplace())
    times = run.race({"solve": solve, "product": product_call(A, y)})
    cost = times["solve"] / solve().passes / times["product"]
    return Row("a user's `Channel`", times["solve"], [Figure("products a pass", cost, at_most=15)])


def bm3d_row(run: Run, x: np.ndarray) -> Row:
    """On a small image, since BM3D takes minutes on a large one."""
    bm3d, results = import_module("bm3d").bm3d, []
    solve = partial(us.reconstruct, *counted(x, 1, 10), real=True)
    theirs = once(lambda: results.append(solve(prior=lambda noisy, v: bm3d(noisy, v**0.5))))
    ours = run.time(solve)
    figures = [
        Figure("error", us.relative_error(solve().x, x)),
        Figure("with BM3D", us.relative_error(results[0].x, x)),
        Figure("BM3D's time over ours", theirs / ours, at_least=100),
    ]
    return Row(f"{label(x.shape)}, `camera`, L = 1, 10 photons, against BM3D", ours, figures)
