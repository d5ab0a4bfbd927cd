"""Each instrument and prior through files and the command, against `reconstruct` on the arrays."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import skimage.data
import tifffile
from PIL import Image

import unsquare as us
from unsquare.cli import main

from ..launch import command
from ..results import Figure, Row
from ..run import Run
from ..timing import once

SIDE = 96


class Case(NamedTuple):
    simulated: str
    """The options of ``unsquare simulate``."""
    solve: Callable[[Any], us.Result]
    """Of the open file that it writes."""
    options: str = ""
    """Those of ``unsquare reconstruct``."""
    suffix: str = ".h5"
    side: int = SIDE
    inputs: Callable[[Path], list[str | Path]] = lambda data: [data]
    """The command's, made of that file."""


def masks(file: Any, **options: Any) -> us.Result:
    A = us.CodedDiffraction(file["masks"][()], ndim=2, centered=False)
    return us.reconstruct(A, file["intensities"][()], **options)


def near_field(file: Any) -> us.Result:
    y, lengths = file["intensities"][()], {n: file[n][()] for n in ("wavelength", "pixel")}
    space = us.FreeSpace(np.squeeze(file["distances"]), **lengths)
    A = us.NearField(y.shape[1:], space, masks=file["masks"][()] if "masks" in file else None)
    return us.reconstruct(A, y)


def lone(file: Any) -> us.Result:
    y = file["intensities"][()]
    return us.reconstruct(us.CodedDiffraction.plain(y.shape[1:], centered=False), y)


def scan(file: Any) -> us.Result:
    A = us.Ptychography(file["probe"][()], file["positions"][()], centered=False)
    return us.reconstruct(A, file["intensities"][()])


def frames_and_table(data: Path) -> list[str | Path]:
    (frames := data.with_name("frames")).mkdir()
    with h5py.File(data) as file:
        for number, frame in enumerate(file["intensities"]):
            tifffile.imwrite(frames / f"{number}.tif", frame)
        np.savetxt(table := data.with_name("positions.csv"), file["positions"], delimiter=",")
    return [frames, "--positions", table, "--probe", data]


def cxi(file: Any) -> us.Result:
    y, parts = file["entry_1/data_1/data"][()], file["entry_1/instrument_1"]
    source, detector = parts["source_1"], parts["detector_1"]
    width = y.shape[-1] * detector["x_pixel_size"][()]
    pixel = source["wavelength"][()] * detector["distance"][()] / width
    positions = file["entry_1/data_1/translation"][()][:, 1::-1] / pixel
    return us.reconstruct(us.Ptychography(source["probe"][()], positions, centered=True), y)


def prior(name: str) -> Case:
    solve = partial(masks, prior=name, real=True, color_axis=0)
    return Case("--n-masks 2 --photons 30", solve, f"--real --prior {name}")


SCAN = "--scan --frame 32 --step 6 --photons 200"
CASES = {
    "four masks, in colour": Case("--photons 100", partial(masks, color_axis=0)),
    "the spectrum prior, in colour": prior("spectrum"),
    "the mixture prior, in colour": prior("mixture"),
    "four holograms": Case("--distance 0.2mm 0.5mm 0.9mm 1.4mm --photons 1000", near_field),
    "a modulator bench": Case("--distance 1mm --n-masks 8 --photons 1000", near_field),
    "a lone pattern": Case("--plain --photons 10000", lone, side=32),
    "a scan from TIFF frames and a CSV": Case(SCAN, scan, inputs=frames_and_table),
    "a scan from CXI": Case(SCAN, cxi, suffix=".cxi"),
}


def rows(run: Run) -> Iterator[Row]:
    for name in run.few([*CASES]):
        yield row(name, CASES[name], min(run.shape(CASES[name].side, CASES[name].side)))


def in_this_process(*words: str | Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()) as said:
        if main([*map(str, words)]):
            raise AssertionError(said.getvalue())


def row(name: str, case: Case, side: int) -> Row:
    """The launch is the command's time in a new process, less its time in this one."""
    with tempfile.TemporaryDirectory() as folder:
        photo, data, output = (Path(folder, n) for n in ("x.png", f"y{case.suffix}", "x.h5"))
        Image.fromarray(skimage.data.chelsea()).resize((side, side)).save(photo)
        in_this_process("simulate", photo, "-o", data, *case.simulated.split())
        words = "reconstruct", *case.inputs(data), "-o", output, "--force", *case.options.split()
        with h5py.File(data) as file:
            if not np.all(case.solve(file).converged):
                raise AssertionError(f"{name} did not converge")
            bare = once(partial(case.solve, file))
        files, plotted = (once(partial(in_this_process, *words, *w)) for w in ([], ["--plot"]))
        launched = once(partial(command, *words))
    figures = [
        Figure("from files, over the call", files / bare),
        Figure("seconds more", files - bare, at_most=0.25),
        Figure("seconds to launch", launched - files, at_most=1),
        Figure("seconds to plot", plotted - files, at_most=1.5),
    ]
    return Row(f"{side}², {name}", bare, figures)
