"""Time the paper's product and power iteration beside pure NumPy, on this machine.

The problem is coded diffraction in single precision, with the paper's masks, T and shift. NumPy
works in place, with conjugates made beforehand, on the one thread that its FFT has. The rivals take
turns, and each time is a median. The exit status is 1 if their answers differ beyond rounding.

With no options it runs a few sizes, up to the paper's 820 × 1280, in well under a minute.

examples:
  unsquare benchmark --size 48x64 --n-masks 6 --steps 20 --threads 1 --transform fftw
"""

import argparse
import platform
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

import unsquare as us
from unsquare._arrays import Shape
from unsquare._resources import thread_count
from unsquare.cli.options import TRANSFORM, within

if TYPE_CHECKING:
    from unsquare.benchmark.contests import Timing

_PRODUCT_SIZES: list[Shape] = [(128, 128), (256, 256), (512, 512), (820, 1280)]
# An iteration is many products, so by default it keeps to the small sizes.
_ITERATION_SIZES = _PRODUCT_SIZES[:2]
_LEAST_SIDE = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--size",
        nargs="+",
        metavar="SIZE",
        help="N for a square, HxW or DxHxW; default: 128 and 256, and for the product also 512 and "
        "820x1280",
    )
    add("--n-masks", **within(1, 1000, int), default=4, metavar="L", help="default: 4")
    add(
        "--steps",
        **within(1, 10_000, int),
        default=100,
        metavar="N",
        help="of the power iteration; default: 100",
    )
    add("--threads", **within(1, 1024, int), metavar="N", help="for unsquare; default: all cores")
    add("--transform", **TRANSFORM, default="auto")


def run(arguments: argparse.Namespace) -> int:
    from unsquare.benchmark.contests import TOLERANCE, Contests, require_feasible

    n_masks, steps, transform = arguments.n_masks, arguments.steps, arguments.transform
    given = [_shape(text) for text in arguments.size or ()]
    product_sizes, iteration_sizes = given or _PRODUCT_SIZES, given or _ITERATION_SIZES
    for shape in product_sizes:
        require_feasible(shape, n_masks, steps if shape in iteration_sizes else 1)
    most = thread_count(arguments.threads)
    threads = sorted({most, 1}, reverse=True)

    print(
        f"unsquare {us.__version__}, instruction set {us.INSTRUCTION_SET}, "
        f"{_counted(most, 'thread')}, transform {transform}\n"
        f"NumPy {np.__version__}, 1 thread; Python {platform.python_version()} on "
        f"{platform.machine()}\n{_counted(n_masks, 'mask')}, single precision"
    )
    columns = [*(_counted(count, "thread") for count in threads), "NumPy"]
    columns += ["Times as fast", "Difference"]
    timings = []

    def table(
        title: str, shapes: list[Shape], contest: "Callable[[Contests], Timing]", products: int
    ) -> None:
        print(f"\n{_line(title, columns)}", flush=True)
        for shape in shapes:
            timings.append(timing := contest(Contests(shape, n_masks, transform, threads)))
            name = " × ".join(map(str, shape))
            if timing.products < products:
                name += f", at rest by {timing.products:,}"
            print(_line(f"  {name}", _cells(timing, most)), flush=True)

    table("One product D_n·v", product_sizes, Contests.product, 1)
    iterate = partial(Contests.power_iteration, steps=steps)
    table(f"Power iteration, {_counted(steps, 'step')}", iteration_sizes, iterate, steps)

    # This way round, NaN is a disagreement too.
    if not all(timing.difference < TOLERANCE for timing in timings):
        raise ValueError(
            f"unsquare and NumPy differ by more than {TOLERANCE:g}, which is beyond rounding, so "
            "these times compare nothing"
        )
    print(f"\nTimes are medians, and the ratio is NumPy's time over unsquare's on {columns[0]}.")
    print(f"Both give the same answers: each relative difference is below {TOLERANCE:g}.")
    return 0


def _shape(text: str) -> Shape:
    """The shape that a word of ``--size`` stands for."""
    if re.fullmatch(r"\d{1,15}([x×]\d{1,15}){0,2}", text.lower()):
        sides = tuple(map(int, re.findall(r"\d+", text)))
        if min(sides) >= _LEAST_SIDE:
            return sides if len(sides) > 1 else (sides[0], sides[0])
    raise ValueError(
        f"--size must be N, HxW or DxHxW, with sides from {_LEAST_SIDE} up, not {text!r}"
    )


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _cells(timing: "Timing", threads: int) -> list[str]:
    times = [*timing.unsquare.values(), timing.numpy]
    ratio = timing.numpy / timing.unsquare[threads]
    return [*map(_duration, times), f"{ratio:.1f}", f"{timing.difference:.0e}"]


def _duration(seconds: float) -> str:
    """A time in milliseconds, to three digits or more."""
    milliseconds = 1000 * seconds
    decimals = next((d for d in range(3) if milliseconds >= 10 ** (2 - d)), 3)
    return f"{milliseconds:,.{decimals}f} ms"


def _line(name: str, cells: Sequence[str]) -> str:
    return f"{name:<30}" + "".join(f"  {cell:>13}" for cell in cells)
