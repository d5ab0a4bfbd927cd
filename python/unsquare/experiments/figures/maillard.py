"""The error curves of Maillard et al., arXiv:2006.05228 and 2012.04524."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import unsquare as us
from unsquare import theory
from unsquare._arrays import Array
from unsquare.experiments.figures.studio import Studio, finish, line, points
from unsquare.experiments.sweep import Draw, Estimator
from unsquare.photos import sample_photo

_MSE, _ERROR = "Mean squared error", "1 − overlap ρ"


@dataclass(frozen=True)
class _Model:
    """A kind of matrix, as `sweep` and the theory each name it."""

    label: str
    field: str
    draw: str | Draw
    ensemble: str | theory.GaussianProduct

    @property
    def simulated(self) -> dict[str, Any]:
        return {"field": self.field, "ensemble": self.draw}

    @property
    def predicted(self) -> dict[str, Any]:
        return {"field": self.field, "ensemble": self.ensemble}

    @property
    def key(self) -> str:
        return "-".join([self.field, *self.label.replace("γ =", "gamma").lower().split()])


def _product(gamma: float, field: str = "complex") -> _Model:
    def draw(n: int, d: int, rng: np.random.Generator) -> us.Operator:
        return us.ProductOfGaussians(n, d, gamma, real=field == "real", seed=rng, dtype=np.float32)

    return _Model(f"product γ = {gamma:g}", field, draw, theory.GaussianProduct(gamma))


_COMPLEX = _Model("Gaussian", "complex", "gaussian", "gaussian")
_REAL = _Model("Gaussian", "real", "gaussian", "gaussian")
_UNITARY = _Model("Haar", "complex", "haar", "orthogonal")
_ORTHOGONAL = _Model("Haar", "real", "haar", "orthogonal")
_DFT = _Model("partial DFT", "complex", "dft", "orthogonal")
_HADAMARD = _Model("partial Hadamard", "real", "hadamard", "orthogonal")


def gvamp(studio: Studio) -> None:
    """G-VAMP against its state evolution and the least error of any estimator."""
    d = {"d": studio.pick(32, 600, 5000)}
    n = {"n": studio.pick(64, 2048, 8192)}
    picture = {"signal": _standard_photo(*studio.pick((5, 8), (82, 128), (82, 128)))}
    panels: list[tuple[str, list[_Model], Array, dict[str, Any]]] = [
        ("Complex Gaussian", [_COMPLEX], studio.grid(0.5, 2.2), d),
        ("Unitary", [_UNITARY, _DFT], studio.grid(1.1, 2.4), d),
        ("Complex products", [*map(_product, (0.5, 1, 1.5))], studio.grid(0.2, 2.3), d),
        ("Real Gaussian", [_REAL], studio.grid(0.2, 1.5), {"d": studio.pick(32, 1200, 8000)}),
        ("Orthogonal", [_ORTHOGONAL, _HADAMARD], studio.grid(1.1, 1.8), n),
        ("A photo", [_DFT], studio.grid(1.1, 2.4), picture),
    ]
    # Large dense matrices spend most of their passes on the linear step.
    solver = partial(
        us.reconstruct, method="gvamp", prior="flat", max_passes=studio.pick(40, 1500, 30_000)
    )
    for axes, (title, models, deltas, size) in zip(studio.panels(2, 3), panels, strict=True):
        for style, model in enumerate(models):
            estimators = {"G-VAMP": partial(solver, real=model.field == "real")}
            label = model.key + ("-photo" if size is picture else "")
            (curve,) = studio.sweep(
                label, estimators, deltas, signals=5, **size, **model.simulated
            ).values()
            points(axes, curve.delta, curve.mse, model.label, style)
            if style == 0 or model.ensemble != models[0].ensemble:
                line(axes, deltas, partial(_fixed_point, model), style)
                line(axes, deltas, partial(theory.mmse, **model.predicted), style, linestyle=":")
        axes.plot([], "k-", linewidth=1.2, label="state evolution")
        axes.plot([], "k:", linewidth=1.2, label="MMSE")
        finish(axes, f"{title}, {_describe(size)}", _MSE)


def spectral_error(studio: Studio) -> None:
    """M_TAP, the two eigenvectors of M_LAMP, and Mondelli and Montanari's T*_δ."""
    n, power_of_two = studio.pick((96, 64), (2000, 2048), (10_000, 8192))
    grid = partial(studio.grid, paper=50)
    panels: list[tuple[_Model, us.Channel, Array, int]] = [
        (_COMPLEX, us.Noiseless(), grid(0.5, 4), n),
        (_COMPLEX, us.PoissonNoise(), grid(1.5, 6), n),
        (_product(1, "real"), us.Noiseless(), grid(0.5, 3), n),
        (_ORTHOGONAL, us.Noiseless(), grid(1.1, 3), power_of_two),
        (_HADAMARD, us.Noiseless(), grid(1.1, 3), power_of_two),
    ]
    *used, spare = studio.panels(2, 3)
    spare.set_axis_off()
    for axes, (model, noise, deltas, rows) in zip(used, panels, strict=True):
        kind = "noiseless" if isinstance(noise, us.Noiseless) else "Poisson"
        method = partial(us.spectral, noise=noise, max_passes=studio.pick(60, 500, 2000))
        estimators: dict[str, Estimator] = {
            "M_TAP": partial(method, method="tap"),
            "M_LAMP, nearest 1": partial(method, method="lamp-bulk"),
            "T*_δ": partial(_bounded_estimate, method, model, noise),
            "M_LAMP, dominant": partial(method, method="lamp"),
        }
        curves = studio.sweep(
            f"{model.key}-{kind}",
            estimators,
            deltas,
            n=rows,
            noise=noise,
            signals=studio.pick(2, 5, 10),
            **model.simulated,
        )
        for style, (name, curve) in enumerate(curves.items()):
            points(axes, curve.delta, _error(curve.overlap), name, style)
        for style, predict in ((0, _tap_error), (2, _bounded_error), (3, _lamp_error)):
            line(axes, deltas, partial(predict, model, noise), style, studio.pick(8, 100, 100))
        finish(axes, f"{model.field.capitalize()} {model.label}, {kind}, n = {rows}", _ERROR)


def image(studio: Studio) -> None:
    """The spectral methods on a photo, which is far from a Gaussian signal."""
    small, large = studio.pick(((5, 8), (5, 8)), ((20, 32), (30, 48)), ((41, 64), (82, 128)))
    panels = [
        ([_UNITARY, _DFT], studio.grid(1.1, 5), small),
        ([_product(1)], studio.grid(0.25, 2), large),
    ]
    method = partial(us.spectral, max_passes=studio.pick(60, 500, 2000))
    estimators = {"M_TAP": partial(method, method="tap"), "M_LAMP": partial(method, method="lamp")}
    for axes, (models, deltas, shape) in zip(studio.panels(1, 2), panels, strict=True):
        photo = _standard_photo(*shape)
        for number, model in enumerate(models):
            curves = studio.sweep(model.key, estimators, deltas, signal=photo, **model.simulated)
            for style, (name, curve) in enumerate(curves.items(), start=2 * number):
                points(axes, curve.delta, _error(curve.overlap), f"{name}, {model.label}", style)
        for style, predict in enumerate((_tap_error, _lamp_error)):
            line(axes, deltas, partial(predict, models[0], us.Noiseless()), style)
        finish(axes, f"A photo, {shape[0]} × {shape[1]} × 3", _ERROR)


def descent(studio: Studio) -> None:
    """Gradient descent on a photo, from each spectral estimate."""
    shape = studio.pick((5, 8), (41, 64), (82, 128))
    estimators: dict[str, Estimator] = {}
    for name, method in (("M_TAP", "tap"), ("M_LAMP", "lamp")):
        estimators[name] = start = partial(us.spectral, method=method)
        estimators[f"{name}, then descent"] = partial(_descend, start, studio.pick(50, 1000, 1000))
    deltas = studio.grid(1.5, 4, paper=11)
    curves = studio.sweep(
        _DFT.key,
        estimators,
        deltas,
        signal=_standard_photo(*shape),
        matrices=studio.pick(1, 2, 3),
        **_DFT.simulated,
    )
    (axes,) = studio.panels(1, 1, height=4.4)
    for style, (name, curve) in enumerate(curves.items()):
        points(axes, curve.delta, _error(curve.overlap), name, style)
    for style, predict in ((0, _tap_error), (2, _lamp_error)):
        line(axes, deltas, partial(predict, _DFT, us.Noiseless()), style)
    finish(axes, f"Partial DFT of a photo, {shape[0]} × {shape[1]} × 3", _ERROR)


def _standard_photo(height: int, width: int) -> Array:
    """A row for each colour, with mean zero and variance one."""
    planes = sample_photo(height, width).reshape(3, -1)
    planes -= planes.mean(axis=1, keepdims=True)
    return np.asarray(planes / planes.std(axis=1, keepdims=True))


def _describe(size: dict[str, Any]) -> str:
    ((name, value),) = size.items()
    return f"d = {value.shape[1]}" if name == "signal" else f"{name} = {value}"


def _descend(start: Estimator, steps: int, A: us.Operator, y: Array) -> us.Result:
    return us.reconstruct(A, y, method="gradient", x0=start(A, y).x, max_passes=steps)


def _bounded(model: _Model, noise: us.Channel, delta: float) -> Any:
    """T*_δ, which exists only above δ_u."""
    least = 1.001 * theory.spectral_threshold(noise, field=model.field)
    return theory.optimal_preprocess(noise, max(delta, least), field=model.field)


def _bounded_estimate(
    method: Any, model: _Model, noise: us.Channel, A: us.Operator, y: Array
) -> Any:
    return method(A, y, preprocess=_bounded(model, noise, A.shape[0] / A.shape[1]))


def _error(squared_overlap: Any) -> Array:
    return np.asarray(1 - np.sqrt(squared_overlap))


def _fixed_point(model: _Model, deltas: Array) -> Array:
    return np.asarray(theory.state_evolution(deltas, **model.predicted).mse)


def _tap_error(model: _Model, noise: us.Channel, deltas: Array) -> Array:
    best = theory.optimal_preprocess(noise, field=model.field)
    return _error(theory.predicted_overlap(best, deltas, noise, **model.predicted))


def _bounded_error(model: _Model, noise: us.Channel, deltas: Array) -> Array:
    def predict(delta: float) -> Any:
        bounded = _bounded(model, noise, delta)
        return theory.predicted_overlap(bounded, delta, noise, **model.predicted)

    return _error([*map(predict, deltas)])


def _lamp_error(model: _Model, noise: us.Channel, deltas: Array) -> Array:
    return _error(theory.lamp_prediction(deltas, noise, **model.predicted).overlap)
