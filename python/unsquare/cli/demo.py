"""Recover a photo from its coded diffraction patterns and draw the result.

examples:
  unsquare demo
  unsquare demo holiday.jpg -o holiday-recovered.png --n-masks 6
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import unsquare as us
from unsquare._resources import require_memory
from unsquare.cli.options import COUNT, SEED
from unsquare.output.figures import as_picture, check_figure, new_figure, save_figure
from unsquare.photos import SAMPLE_SHAPE, read_photo, sample_photo
from unsquare.preprocess import Preprocess


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "photo",
        nargs="?",
        type=Path,
        help="default: a sample, at 820 × 1280 as in the paper and at its own size for one pattern",
    )
    parser.add_argument("-o", "--output", type=Path, default="demo.png", help="default: demo.png")
    parser.add_argument("--n-masks", **COUNT, default=4, help="patterns a colour; default: 4")
    parser.add_argument("--seed", **SEED, default=0, help="draws the masks; default: 0")


def run(arguments: argparse.Namespace) -> int:
    output: Path = arguments.output
    photo = sample_photo() if arguments.photo is None else read_photo(arguments.photo)
    check_figure(output, [arguments.photo] if arguments.photo else [])

    colours, height, width = photo.shape
    # The patterns of every colour, and the masks and the solver's arrays for one.
    memory = height * width * arguments.n_masks * (4 * colours + 32)
    require_memory(memory, f"a photo of {height} × {width} with --n-masks {arguments.n_masks}")
    A = us.CodedDiffraction.random((height, width), arguments.n_masks, seed=arguments.seed)
    y = us.measure(A, photo)
    print(f"{height} × {width} × {colours} photo, {A.n_masks} patterns of each colour")
    pattern = np.fft.fftshift(y[0, :1], axes=(1, 2))
    panels = {"Original": photo, "One pattern": pattern / (4 * pattern.mean() or 1)}

    # Below its threshold the baseline has no eigenvector worth waiting for.
    estimates: list[tuple[str, Preprocess, int]] = [
        ("Truncated spectral baseline", us.preprocess.trimming(), 60),
        ("Optimal spectral estimate", us.preprocess.floored(), 400),
    ]
    for name, preprocess, passes in estimates:
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=us.ConvergenceWarning):
            result = us.spectral(
                A,
                y,
                preprocess=preprocess,
                max_passes=passes,
                progress=sys.stderr.isatty() and name,
            )
        seconds = time.perf_counter() - start
        overlap = us.squared_overlap(result.x, photo, ndim=2)[photo.any(axis=(1, 2))].mean()
        print(
            f"{name}: squared overlap {overlap:.3f}, {result.passes.sum()} passes, {seconds:.2f} s"
        )
        panels[f"{name}: squared overlap {overlap:.3f}"] = result.x.real

    # One pattern is solved by the prior, which an enlarged photo would flatter.
    own = sample_photo(*SAMPLE_SHAPE) if arguments.photo is None else photo
    single = us.CodedDiffraction.random(own.shape[1:], 1, seed=arguments.seed)
    size = f"{own.shape[1]} × {own.shape[2]}"
    for name, operator, patterns, truth in [
        (f"Reconstruction from {A.n_masks} patterns", A, y, photo),
        (f"From one pattern, at its own {size}", single, us.measure(single, own), own),
    ]:
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=us.ConvergenceWarning):
            finished = us.reconstruct(
                operator, patterns, real=True, color_axis=0, progress=sys.stderr.isatty() and name
            )
        seconds = time.perf_counter() - start
        error = us.relative_error(finished.x, truth)
        print(
            f"{name}: relative error {error:.2g}, {finished.passes.sum()} passes, {seconds:.2f} s"
        )
        for message in finished.message[~finished.converged]:
            print(f"  {message}")
        panels[f"{name}: error {error:.2g}"] = finished.x

    columns = len(panels) // 2
    figure = new_figure((5 * columns, 2 * (5 * np.clip(height / width, 0.3, 1.5) + 0.35)))
    for axes, (title, planes) in zip(figure.subplots(2, columns).flat, panels.items(), strict=True):
        axes.imshow(as_picture(planes))
        axes.set_title(title)
        axes.set_axis_off()
    save_figure(figure, output, dpi=100)
    print(f"Saved {output}")
    return 0
