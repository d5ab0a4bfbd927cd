"""Small files that hold or declare huge arrays, and huge options, under a cap on memory."""

import json
import shutil
import struct
import subprocess
import sys
import zipfile
import zlib

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tifffile
from PIL import Image

from problems import problem, save_matlab73
from unsquare.files.npy import write_header

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs an enforced address limit")

SIDE = 2**16  # A square of bytes takes 4 GiB.
SQUARE, TILE = (SIDE, SIDE), 2**12
ZEROS = zlib.compress(bytes(TILE**2), 1)

# Runs each line in one process, and notes how far its peak of resident memory has risen.
RUNNER = """
import contextlib, io, json, re, resource, sys
import h5py, hdf5plugin, imagecodecs, matplotlib.figure, scipy.io, tifffile
import unsquare.experiments.figures
from unsquare.cli import main

def status(name):
    return 1024 * int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1])

resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + 2**30, resource.RLIM_INFINITY))
outcomes = {}
for line in json.load(sys.stdin):
    errors, before = io.StringIO(), status("VmHWM")
    with contextlib.redirect_stderr(errors), contextlib.redirect_stdout(io.StringIO()):
        code = main(line.split())
    outcomes[line] = code, errors.getvalue(), status("VmHWM") - before
json.dump(outcomes, sys.stdout)
"""


def hollow_npy(path, shape=SQUARE, dtype=np.uint8):
    """Whole, but of holes that take no disk."""
    with path.open("wb") as file:
        write_header(file, shape, np.dtype(dtype))
        file.truncate(file.tell() + np.prod(shape) * np.dtype(dtype).itemsize)


def short_npy(path):
    with path.open("wb") as file:
        write_header(file, SQUARE, np.dtype(np.uint8))


def npz(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open("a.npy", "w") as file:
            write_header(file, SQUARE, np.dtype(np.uint8))
        archive.getinfo("a.npy").file_size += SIDE**2


def packed_hdf5(path, mode="w"):
    with h5py.File(path, mode) as file:
        a = file.create_dataset("a", SQUARE, np.uint8, chunks=(TILE, TILE), compression="gzip")
        for corner in np.ndindex(SIDE // TILE, SIDE // TILE):
            a.id.write_direct_chunk(TILE * np.array(corner), ZEROS)


def unwritten_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("a", SQUARE, np.uint8, chunks=(64, 64))[0, 0] = 1


def matlab73(path):
    save_matlab73(path)
    packed_hdf5(path, "r+")


def matlab5(path):
    scipy.io.savemat(path, {"a": np.zeros((3, 7))})
    path.write_bytes(
        path.read_bytes().replace(struct.pack("=2i", 3, 7), struct.pack("=2i", *SQUARE))
    )


def sparse_matlab(path, wrap=lambda array: array):
    array = scipy.sparse.csc_matrix(([1.0], ([0], [0])), SQUARE)
    scipy.io.savemat(path, {"a": wrap(array)}, do_compression=True)


def packed_tiff(path):
    tiles = iter([ZEROS] * (SIDE // TILE) ** 2)
    tifffile.imwrite(path, tiles, shape=SQUARE, dtype="u1", tile=(TILE, TILE), compression="zlib")


def short_tiff(path):
    tifffile.imwrite(path, shape=(SIDE // 2, SIDE), dtype=np.uint8)
    with path.open("r+b") as file:
        file.truncate(1000)


def ome_tiff(path):
    sizes = 'SizeX="2" SizeY="2" SizeC="1" SizeZ="1" SizeT="100000000" DimensionOrder="XYCZT"'
    description = f"<OME><Image><Pixels {sizes}><TiffData/></Pixels></Image></OME>"
    tifffile.imwrite(path, np.ones((2, 2, 2)), description=description, metadata=None)


def png(path, side=SIDE):
    Image.new("L", (1, 1)).save(path)
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">2I", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


def csv(path):
    with path.open("wb") as file:
        file.truncate(SIDE**2)


def folder(path):
    path.mkdir()
    png(path / "0.png")


HUGE = {
    "hollow.npy": hollow_npy,
    "short.npy": short_npy,
    "huge.npz": npz,
    "packed.h5": packed_hdf5,
    "unwritten.h5": unwritten_hdf5,
    "v73.mat": matlab73,
    "v5.mat": matlab5,
    "sparse.mat": sparse_matlab,
    "struct.mat": lambda path: sparse_matlab(path, lambda array: {"field": array}),
    "packed.tif": packed_tiff,
    "short.tif": short_tiff,
    "ome.tif": ome_tiff,
    "huge.png": png,
    "huge.csv": csv,
    "frames": folder,
}
RUN = "reconstruct y.npy --masks masks.npy --no-centered -o out.h5"
TOO_LARGE = ("GiB of memory", "declare", "exceeds limit", "no space")
MISMATCH = ("has shape", "not a stack")

# Each line, a name that its error must have, and the causes that it may give.
REFUSED = {
    line.format(name): (name, causes)
    for name in HUGE
    for line, causes in [
        ("simulate {} -o out.h5", TOO_LARGE),
        ("reconstruct {0} --masks {0} -o out.h5", TOO_LARGE + MISMATCH * (name == "frames")),
        ("reconstruct column.npy --matrix {} -o out.h5", (*TOO_LARGE, "not a matrix")),
        ("reconstruct {} --masks one.npy --padded -o out.h5", TOO_LARGE),
        ("reconstruct y.npy --masks {} -o out.h5", (*TOO_LARGE, "calls for")),
        *(
            (f"{RUN} --{option} {{}}", TOO_LARGE + MISMATCH)
            for option in ("dark", "valid", "exposure", "x0", "support")
        ),
    ]
} | {
    line: (name, TOO_LARGE)
    for name, line in [
        ("huge.png", "demo huge.png"),
        ("packed.tif", "demo packed.tif"),
        ("large.png", "demo large.png"),  # Of a size at which Pillow warns.
        ("chunk.h5", "reconstruct chunk.h5 --masks masks.npy -o out.h5"),
        ("result.h5", f"{RUN} -o result.h5 --resume"),
        ("endless.h5", "reconstruct endless.h5 --masks masks.npy -o out.h5"),
        ("out.h5", "reconstruct repeated.h5 --masks masks.npy -o out.h5"),
        ("--chunk-size", "reconstruct long.npy --masks masks.npy -o out.h5 --chunk-size 999999"),
        ("--n-masks", "simulate one.npy -o out.h5 --n-masks 1000000000"),
        ("--n-masks", "demo small.png --n-masks 1000000000"),
        ("matrices", "figure masks --size quick --matrices 1000000000"),
    ]
}
OPTIONS = {
    RUN: "--max-passes --threads --chunk-size --signal-shape --tol --gain --sigma --stack-axis "
    "--saturation --background",
    "simulate one.npy -o out.h5": "--n-masks --photons",
    "demo small.png": "--n-masks",
    "figure masks": "--matrices",
    "thresholds": "--sigma --photons",
}
REFUSED |= {
    f"{start} {option} {10**200}": (option, ("must be", "cannot be"))
    for start, options in OPTIONS.items()
    for option in options.split()
}
# The largest values that are allowed must do no harm.
ACCEPTED = [
    f"{RUN} --force --max-passes {10**15} --chunk-size {10**15} --seed {10**200}",
    "thresholds --photons 1e70",
    "thresholds --sigma 1e4",
]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    place = tmp_path_factory.mktemp("limits")
    for name, write in HUGE.items():
        write(place / name)
    _, masks, y = problem()
    for name, array in {"masks": masks, "y": y, "one": masks[0], "column": np.ones(SIDE)}.items():
        np.save(place / name, array)
    png(place / "large.png", 13_000)
    Image.new("L", (8, 8), 1).save(place / "small.png")
    hollow_npy(place / "long.npy", (10**6, *y.shape[1:]))
    with h5py.File(place / "chunk.h5", "w") as file:
        shapes = {"maxshape": (None, *y.shape[1:]), "chunks": (10**6, *y.shape[1:])}
        dataset = file.create_dataset("y", y.shape, np.uint8, compression="gzip", **shapes)
        dataset.id.write_direct_chunk((0, 0, 0, 0), ZEROS)
    with h5py.File(place / "endless.h5", "w") as file:
        shape = (10**13, *y.shape[1:])
        file.create_dataset("y", shape, np.uint8, external=[(place / "y.npy", 0, np.prod(shape))])
    with h5py.File(place / "repeated.h5", "w") as file:
        shape, whole = (10**8, *y.shape[1:]), (place / "long.npy", 0, 10**6 * y[0].size)
        file.create_dataset("y", shape, np.uint8, external=100 * [whole])
    with h5py.File(place / "result.h5", "w") as file:
        file.attrs.update(format="unsquare result", format_version=1)
        file.update(settings="{}", inputs="{}")
        file.create_dataset("converged", SQUARE, bool)
    done = subprocess.run(
        [sys.executable, "-c", RUNNER],
        input=json.dumps([*REFUSED, *ACCEPTED]),
        cwd=place,
        capture_output=True,
        text=True,
    )
    shutil.rmtree(place)  # A backup might fill the holes.
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.parametrize("line", REFUSED, ids=lambda line: line[:90])
def test_one_line_refuses_it_before_anything_is_unpacked(line, outcomes):
    (code, text, growth), (name, causes) = outcomes[line], REFUSED[line]
    assert (code, text.count("\n")) == (1, 1), text
    assert name in text
    assert any(cause in text for cause in causes), text
    assert growth < 2**26


@pytest.mark.parametrize("line", ACCEPTED, ids=lambda line: line[:90])
def test_the_end_of_a_range_works(line, outcomes):
    assert outcomes[line][:2] == [0, ""]


@pytest.mark.parametrize("order", "CF")
def test_a_stack_larger_than_the_cap_is_read_in_parts(order, tmp_path):
    path, shape = tmp_path / "a.npy", (2**11, 2**11, 2**11)
    np.lib.format.open_memmap(path, "w+", np.uint8, shape, order == "F")[-1, -1, -1] = 7
    index = "part, whole, whole" if order == "C" else "whole, whole, part"
    script = f"""
import contextlib, resource, sys
from unsquare.files import open_array
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, resource.RLIM_INFINITY))
part, whole = slice(-2, None), slice(None)
print(open_array(sys.argv[1], contextlib.ExitStack()).read(({index})).sum())
"""
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "7\n"
    path.unlink()
