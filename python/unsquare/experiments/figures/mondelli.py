"""The figures of Mondelli and Montanari, arXiv:1708.05932, section 7."""

import warnings
from functools import partial

import numpy as np

import unsquare as us
from unsquare import preprocess, theory
from unsquare._arrays import Array
from unsquare.experiments.figures.studio import Studio, finish, line, points
from unsquare.photos import sample_photo
from unsquare.preprocess import Preprocess

_FOR_PHOTOS: dict[str, Preprocess] = {
    "optimal": preprocess.floored(),
    "trimming": preprocess.trimming(9),
}
# Below its threshold a T has no eigenvector worth waiting for.
_on_photo = partial(us.spectral, max_passes=300)


def photo(studio: Studio) -> None:
    """Figure 1: the spectral estimates of a photo."""
    planes, counts = _photo(studio), (4, 6, 12)
    panels = np.reshape(studio.panels(2, 3, height=3.55), (2, 3))
    for column, count in zip(panels.T, counts, strict=True):
        A = us.CodedDiffraction.random(planes.shape[1:], count, seed=studio.seed)
        y = us.measure(A, planes)
        for axes, (name, function) in zip(column, _FOR_PHOTOS.items(), strict=True):
            title = f"{name}, L = {count}"
            with warnings.catch_warnings(action="ignore", category=us.ConvergenceWarning):
                x = _on_photo(A, y, preprocess=function, progress=studio.progress and title).x
            found = us.squared_overlap(x, planes, ndim=2).mean()
            predicted = theory.predicted_overlap(function, count, ensemble="orthogonal")
            axes.imshow(np.moveaxis(np.clip(us.align(x, planes, ndim=2).real, 0, 1), 0, -1))
            axes.set_title(f"{title}: ρ² = {found:.3f}, predicted {predicted:.3f}")
            axes.set_axis_off()


def overlap(studio: Studio) -> None:
    """Figure 2: four pre-processing functions on Gaussian matrices."""
    d, matrices, signals = studio.pick((64, 1, 3), (1024, 2, 10), (4096, 2, 20))
    fields = [
        ("complex", 5.25, [1.25, 1.5, 2, 2.5, 3, 4, 6]),
        ("real", 7, [0.75, 1, 1.5, 2, 3, 4, 6]),
    ]
    for axes, (field, level, deltas) in zip(studio.panels(1, 2), fields, strict=True):
        functions: dict[str, Preprocess] = {
            "optimal": preprocess.optimal(real=field == "real"),
            "positive part": preprocess.positive_part(real=field == "real"),
            "subset": preprocess.subset(2),
            "trimming": preprocess.trimming(level),
        }
        estimators = {name: partial(us.spectral, preprocess=T) for name, T in functions.items()}
        curves = studio.sweep(
            field, estimators, deltas, d=d, field=field, matrices=matrices, signals=signals
        )
        for style, (name, curve) in enumerate(curves.items()):
            predict = partial(theory.predicted_overlap, functions[name], field=field)
            line(axes, np.r_[0.3, curve.delta], predict, style)
            points(axes, curve.delta, curve.overlap, name, style)
        finish(axes, f"{field.capitalize()} Gaussian matrix, d = {d}", "Squared overlap ρ²")


def masks(studio: Studio) -> None:
    """Figure 3: the overlap with a photo against the number of masks."""
    planes = _photo(studio)
    shape = planes.shape[1:]
    curves = studio.sweep(
        "masks",
        {name: partial(_on_photo, preprocess=T) for name, T in _FOR_PHOTOS.items()},
        [2, 3, 4, 5, 6, 7, 8, 10, 12],
        signal=planes,
        ensemble=lambda n, d, rng: us.CodedDiffraction.random(shape, n // d, seed=rng),
    )
    (axes,) = studio.panels(1, 1, height=4.4)
    for style, (name, curve) in enumerate(curves.items()):
        predict = partial(theory.predicted_overlap, _FOR_PHOTOS[name])
        line(axes, curve.delta, partial(predict, ensemble="orthogonal"), style)
        line(axes, curve.delta, predict, style, linestyle=":")
        points(axes, curve.delta, curve.overlap, name, style)
    axes.plot([], "k-", linewidth=1.2, label="theory: orthogonal matrix")
    axes.plot([], "k:", linewidth=1.2, label="theory: Gaussian matrix")
    title = f"Coded diffraction of a photo, {shape[0]} × {shape[1]} × 3"
    finish(axes, title, "Squared overlap ρ²", "Masks, L = δ")


def _photo(studio: Studio) -> Array:
    return sample_photo(*studio.pick((20, 32), (205, 320), (820, 1280)))
