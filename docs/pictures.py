"""Draws the manual's pictures: ``python docs/pictures.py [NAME ...]``, or all of them.

Those of docs/figures.md come from `unsquare figure`, and those of the benchmarks from their report.
"""

import contextlib
import io
import runpy
import sys
import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import skimage.data
from PIL import Image
from scipy.ndimage import gaussian_filter

import unsquare as us
from unsquare import cli
from unsquare.output.figures import as_picture
from unsquare.photos import SAMPLE_SHAPE, sample_photo

IMAGES = Path(__file__).resolve().parent / "images"
EXAMPLES = IMAGES.parents[1] / "examples"
# Okabe and Ito's.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"]


def store(picture, name):
    """As a JPEG, or as a PNG with a palette, which takes a third of the bytes."""
    with Image.open(picture) as opened:
        rgb = opened.convert("RGB")
    if name.endswith(".jpg"):
        rgb.save(IMAGES / name, quality=82, optimize=True)
    else:
        rgb.quantize(96, Image.Quantize.MAXCOVERAGE).save(IMAGES / name, optimize=True)


def save(figure, name):
    figure.savefig(picture := io.BytesIO(), dpi=90)
    plt.close(figure)
    store(picture, name)


def panels(*widths, height=2.9):
    size = sum(widths), height
    return plt.subplots(1, len(widths), figsize=size, width_ratios=widths, layout="constrained")


def show(axes, picture, title, **options):
    axes.imshow(picture, cmap="gray", **options)
    axes.set_title(title)
    axes.set_axis_off()


def grey(name, side):
    """One of scikit-image's photos of 512², averaged down to that side, from zero to one."""
    photo = np.atleast_3d(getattr(skimage.data, name)())[..., 0] / np.float32(255)
    return photo.reshape(side, 512 // side, side, -1).mean(axis=(1, 3))


def course(A, y, x, **options):
    """The passes, the estimates and their true errors, at each iteration of a solve."""
    steps = []
    us.reconstruct(A, y, callback=steps.append, **options)
    found = [us.align(step.x, x) for step in steps]
    return [step.passes for step in steps], found, [us.relative_error(one, x) for one in found]


def example(name):
    """Runs it, stores the pictures that it saves, and returns its variables."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        names = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        for path in Path().glob("*.png"):
            store(path, path.name)
    return names


def instruments():
    example("instruments")


def demo():
    with tempfile.TemporaryDirectory() as folder:
        cli.main(["demo", "-o", f"{folder}/demo.png"])
        store(f"{folder}/demo.png", "demo.jpg")


def front():
    """The README's picture, and on the way the scan's."""
    photo, scan = sample_photo(*SAMPLE_SHAPE), example("scan")
    A = us.CodedDiffraction.random(SAMPLE_SHAPE, 1, seed=0, centered=True)
    y = us.measure(A, photo)
    x = us.reconstruct(A, y, real=True, color_axis=0).x
    view = scan["result"].field_of_view
    phase = np.where(view, np.angle(scan["result"].x), np.nan)[np.ix_(view.any(1), view.any(0))]

    figure, axes = panels(3.3, 3.3, 2.2, 2.2, height=2.5)
    show(axes[0], as_picture(y[:, 0] / (3 * y.mean())), "One pattern of each colour")
    error = us.relative_error(x, photo)
    show(axes[1], as_picture(x), f"The photo found: error {error:.1g}")
    show(axes[2], scan["frames"][84] ** 0.25, "One frame of a scan")
    show(axes[3], phase, "The phase found")
    save(figure, "front.jpg")


def spectral():
    x, counts = grey("camera", 128), [2, 3, 4, 6, 8, 12]
    choices = {
        "optimal": us.preprocess.floored(),
        "mild, the default": us.preprocess.mild(),
        "trimming": us.preprocess.trimming(),
    }
    figure, (weights, overlaps, picture) = panels(3.4, 3.4, 2.6)
    levels, deltas = np.linspace(0, 11, 1100), np.linspace(1.5, 12, 100)
    for (name, T), colour in zip(choices.items(), COLOURS, strict=False):
        weights.plot(levels, T(levels), color=colour, label=name)
        predicted = us.theory.predicted_overlap(T, deltas, ensemble="orthogonal")
        overlaps.plot(deltas, predicted, color=colour)
        for count in counts:
            A = us.CodedDiffraction.random(x.shape, count, seed=0)
            found = us.spectral(A, us.measure(A, x), preprocess=T, max_passes=300).x
            overlaps.plot(count, us.squared_overlap(found, x), "o", color=colour, markersize=4)
            if count == 4 and name.startswith("mild"):
                show(picture, found.real, "The default, from 4 patterns", vmin=0, vmax=1)
    weights.set(title="The weights", xlabel="y over its mean", ylabel="T(y)", ylim=(-9, 10))
    weights.legend(frameon=False, loc="lower right")
    overlaps.set(title="Theory, and a photo", xlabel="patterns, δ", ylabel="squared overlap ρ²")
    save(figure, "spectral.png")


def gvamp():
    x = grey("camera", 128)
    figure, (*pictures, errors) = panels(2.1, 2.1, 2.1, 3.6, height=2.7)
    for count, colour in zip([3, 4, 6], COLOURS, strict=False):
        A = us.CodedDiffraction.random(x.shape, count, seed=0)
        _, found, error = course(A, us.measure(A, x), x, method="gvamp", prior="flat")
        steps = np.arange(1, len(error) + 1)
        errors.semilogy(steps, error, "o", color=colour, markersize=3, label=f"δ = {count}")
        near = int(np.argmax(np.less(error, 0.3)))
        at_once = error[near] * (count - 1) ** ((steps[near] - steps[near:]) / 2)
        errors.plot(steps[near:], at_once, color=colour, lw=1)
        for axes, step in zip(pictures, [5, 7, 10], strict=True) if count == 4 else ():
            show(axes, found[step - 1].real, f"δ = 4, pass {step}", vmin=0, vmax=1)
    errors.set(xlabel="pass", ylabel="relative error", ylim=(1e-5, 1.5))
    errors.legend(frameon=False, loc="lower center", handletextpad=0)
    save(figure, "gvamp-steps.png")


def descent():
    figure, (losses, errors) = panels(4, 4.6)
    r = np.linspace(0.02, 2, 200)
    losses.plot(r, (r - 1) ** 2, label="amplitude")
    losses.plot(r, (r**2 - 1 - np.log(r**2)) / 2, label="Poisson")
    losses.plot(r, (r**2 - 1) ** 2 / 2, label="intensity")
    losses.set(title="The loss of a measurement y = 1", xlabel="|z|", ylim=(0, 2))
    losses.legend(frameon=False, loc="upper center")

    x = grey("camera", 128) * np.exp(2j * grey("astronaut", 128))
    A = us.CodedDiffraction.random(x.shape, 4, seed=0)
    for method in ["lbfgs", "lbfgs-poisson", "wirtinger", "projections", "gvamp"]:
        passes, _, error = course(A, us.measure(A, x), x, method=method)
        errors.semilogy(passes, error, label=f'"{method}"')
    errors.set(title="A complex image from 4 patterns", xlabel="passes", ylabel="relative error")
    errors.set_xlim(0, 100)
    errors.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    save(figure, "losses.png")


def verdict():
    rng = np.random.default_rng(0)
    x = (0.5 + grey("camera", 64)) * np.exp(1j * grey("astronaut", 64))
    figure, axes = panels(3.6, 3.6, height=3.2)
    for ax, title in zip(axes, ["Random masks: by theory", "Smooth masks: by refits"], strict=True):
        for photons in np.geomspace(10, 1e5, 16):
            phases = rng.standard_normal((6, *x.shape))
            if ax is axes[1]:
                phases = gaussian_filter(phases, (0, 2, 2), mode="wrap")
            masks = np.exp(2j * phases / phases.std()).astype(np.complex64)
            A = us.CodedDiffraction(masks, centered=False)
            assert A.is_random == (ax is axes[0])
            result = us.reconstruct(A, us.measure(A, x, us.PoissonNoise(1 / photons), seed=rng))
            point = result.error_estimate, us.relative_error(result.x, x)
            ax.loglog(*point, "o" if result.converged else "x", color=COLOURS[0], markersize=4)
        ends = np.array([5e-4, 0.5])
        ax.plot(ends, ends, color="0.4", lw=1, label="the estimate")
        ax.plot(ends, 2 * ends, "--", color="0.4", lw=1, label="twice the estimate")
        ax.set(title=title, xlabel="error_estimate", ylabel="true error", xlim=ends, ylim=ends)
    axes[0].legend(frameon=False, loc="lower right")
    save(figure, "verdict.png")


def slow_phase():
    figure, axes = panels(6)
    periods = np.geomspace(512, 6, 4000)
    for distance in [2e-3, 8e-3]:
        angle = np.pi * 633e-9 * distance / (periods * 4e-6) ** 2
        axes.loglog(periods, np.sin(angle) ** 2, lw=1, label=f"d = {1e3 * distance:.0f} mm")
    axes.set(xlabel="period of the wave of phase, in pixels", ylabel="sin²(πλdf²)", ylim=(1e-6, 2))
    axes.set_xticks([8, 32, 128, 512], ["8", "32", "128", "512"])
    axes.legend(frameon=False)
    save(figure, "slow-phase.png")


def lone_pattern():
    sample = np.pad(~skimage.data.horse()[::8, ::8], ((43, 44), (39, 39))) * 1.0
    A = us.CodedDiffraction.plain(sample.shape, centered=True)
    counts = np.random.default_rng(0).poisson(1e5 * us.measure(A, sample))
    valid = np.hypot(*np.indices(sample.shape) - 64) > 2
    autocorrelation = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(counts[0])))
    figure, axes = panels(2.6, 2.6, 2.6)
    show(axes[0], np.log1p(counts[0] * valid), "A pattern with a beamstop")
    show(axes[1], np.abs(autocorrelation) ** 0.5, "The object's autocorrelation")
    show(axes[2], np.abs(us.reconstruct(A, counts, valid=valid).x), "|x|, with no support given")
    save(figure, "lone-pattern.png")


def priors():
    x = grey("camera", 512) * np.exp(2j * grey("astronaut", 512))
    A = us.CodedDiffraction.random(x.shape, 1, seed=0)
    y, part = us.measure(A, x), np.s_[70:250, 150:330]
    figure, axes = panels(2.8, 2.8, 2.8, height=3.1)
    show(axes[0], np.abs(x[part]), "Part of the object's modulus", vmin=0, vmax=1)
    for ax, prior in zip(axes[1:], ["spectrum", "mixture"], strict=True):
        found = us.reconstruct(A, y, prior=prior).x
        title = f'"{prior}": error {us.relative_error(found, x):.2g}'
        show(ax, np.abs(found[part]), title, vmin=0, vmax=1)
    save(figure, "priors.jpg")


def dark_values():
    rng = np.random.default_rng(0)
    amplitudes, edges = np.sqrt(rng.exponential(size=2_000_000)), np.linspace(-0.15, 0.25, 81)
    figure, axes = panels(3, 3, 3, height=2.6)
    noises = us.GaussianNoise(0.02), us.ShotNoise(0.05), us.CameraNoise(0.05, 0.015)
    for ax, noise in zip(axes, noises, strict=True):
        counts = np.histogram(noise.sample(amplitudes, rng), edges)[0]
        density = counts / len(amplitudes) / np.diff(edges)
        ax.stairs(density, edges, fill=True, alpha=0.5, label="with noise")
        ax.plot([0, 0, 0.25], [0, 1, np.exp(-0.25)], color="black", lw=1, label="no noise")
        ax.set(title=type(noise).__name__, xlabel="y over its mean", ylim=(0, 1.4))
    axes[0].set_ylabel("density")
    axes[0].legend(frameon=False, loc="upper left", ncols=2, handlelength=1, columnspacing=1)
    save(figure, "dark-values.png")


PICTURES = [
    *(front, demo, instruments, spectral, gvamp, descent),
    *(verdict, slow_phase, lone_pattern, priors, dark_values),
]

if __name__ == "__main__":
    plt.switch_backend("agg")
    plt.rcParams.update({"axes.titlesize": 11, "axes.prop_cycle": plt.cycler(color=COLOURS)})
    warnings.simplefilter("ignore", us.ConvergenceWarning)
    by_name = {draw.__name__: draw for draw in PICTURES}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"no picture is named {unknown.pop()}; choose among {', '.join(by_name)}")
    for name in sys.argv[1:] or by_name:
        by_name[name]()
