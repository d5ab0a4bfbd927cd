"""Patterns in colour, through the command."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import skimage.data
import tifffile
from PIL import Image

import unsquare as us
from unsquare.cli import main

PHOTO = np.moveaxis(skimage.data.astronaut()[20:212:3, 130:346:3], -1, 0) / 255
A = us.CodedDiffraction.random(PHOTO.shape[1:], 4, kind="phase", seed=0)
X = 5 * PHOTO
COUNTS = np.random.default_rng(0).poisson(us.measure(A, X)).clip(0, 255).astype(np.uint8)
FRAMES = np.moveaxis(COUNTS, 0, -1)  # Masks, rows, columns and colours.
SHARED = us.reconstruct(A, COUNTS, real=True, color_axis=0).x


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("masks.npy", A.masks)


def run(line, output="out.npy"):
    return main(f"reconstruct {line} --masks masks.npy --no-centered --real -o {output}".split())


def in_a_folder(suffix, frames=FRAMES):
    Path("frames").mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(f"frames/{number}.{suffix}")
    return "frames"


def saved(frames, **options):
    tifffile.imwrite("y.tif", frames, **options)
    return "y.tif"


def in_an_array(values, axis):
    np.save("y.npy", values)
    return f"y.npy --color-axis {axis}"


WAYS = {
    "PNG": lambda: in_a_folder("png"),
    "BMP": lambda: in_a_folder("bmp"),
    "TIFF": lambda: in_a_folder("tif"),
    "transparency": lambda: in_a_folder(
        "tif", np.pad(FRAMES, [(0, 0)] * 3 + [(0, 1)], constant_values=255)
    ),
    "pages": lambda: saved(FRAMES, photometric="rgb", compression="zlib"),
    "planes": lambda: saved(
        COUNTS.swapaxes(0, 1), photometric="rgb", planarconfig="separate", metadata=None
    ),
    "ImageJ": lambda: saved(COUNTS.swapaxes(0, 1), imagej=True, metadata={"axes": "TCYX"}),
    "OME": lambda: saved(COUNTS, ome=True, photometric="minisblack", metadata={"axes": "CZYX"}),
    "masks after the frame": lambda: saved(COUNTS.T.swapaxes(0, 1)) + " --stack-axis -1",
    "last axis": lambda: in_an_array(FRAMES, -1),
    "first axis": lambda: in_an_array(COUNTS, 0),
}


@pytest.mark.parametrize("way", WAYS)
def test_colours_share_a_prior_however_they_are_stored(way):
    assert run(WAYS[way]()) == 0
    assert us.relative_error(np.load("out.npy"), SHARED) < 1e-4


def test_samples_are_frames_if_the_stack_axis_names_them():
    assert run(saved(np.moveaxis(COUNTS[0], 0, -1), photometric="rgb") + " --stack-axis -1") == 0
    assert us.relative_error(np.load("out.npy"), us.reconstruct(A, COUNTS[0], real=True).x) < 1e-4


def test_sharing_is_a_gain():
    apart = us.reconstruct(A, COUNTS, real=True).x
    assert us.relative_error(SHARED, X) < 0.9 * us.relative_error(apart, X)


def test_channels_that_are_as_many_as_the_masks_stay_masks():
    saved(COUNTS, imagej=True, metadata={"axes": "TCYX"})
    assert run("y.tif") == 0
    assert us.relative_error(np.load("out.npy"), us.reconstruct(A, COUNTS, real=True).x) < 1e-4


@pytest.mark.parametrize("more", ["--chunk-size 2", "--warm-start"])
def test_a_film_with_a_dark_frame_in_colour(more):
    dark = np.full(FRAMES.shape[1:], [3, 10, 20], np.uint8)
    Image.fromarray(dark).save("dark.png")
    film = np.concatenate([FRAMES, FRAMES]).astype(np.uint16) + dark
    assert run(f"{saved(film, photometric='rgb')} --dark dark.png {more}", "out.h5") == 0
    with h5py.File("out.h5") as file:
        assert file.attrs["color_axis"] == 1
        assert us.relative_error(file["x"][()], [X, X]) < 1.1 * us.relative_error(SHARED, X)


def test_colour_is_written_and_plotted():
    source = in_a_folder("png")
    assert run(source, "out.tif") == run(f"{source} --plot", "out.png") == 0
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages.first.photometric == tifffile.PHOTOMETRIC.RGB
        assert us.relative_error(file.asarray(), SHARED) < 1e-4
    shown = np.asarray(Image.open("out.png"))[:, : X.shape[2]]
    expected = np.moveaxis(np.abs(SHARED) / np.abs(SHARED).max(), 0, -1)
    assert np.abs(shown / 255 - expected).max() < 0.01
    top_left = np.asarray(Image.open("out-plot.png").convert("RGB"))[100:300, 100:350]
    assert np.ptp(top_left, axis=-1).mean() > 10


def test_a_simulated_photo_says_that_it_is_in_colour():
    Image.fromarray(skimage.data.astronaut()[::10, ::10]).save("photo.png")
    assert main(["simulate", "photo.png", "-o", "data.h5"]) == 0
    assert main(["reconstruct", "data.h5", "-o", "out.h5"]) == 0
    with h5py.File("out.h5") as file:
        assert (file.attrs["color_axis"], file["x"].shape) == (0, (3, 52, 52))


def test_mistakes_are_named(capsys):
    source = in_a_folder("png")
    assert main(f"reconstruct {source} --masks {source} -o out.npy".split()) == 1
    assert "masks must be grey" in capsys.readouterr().err
    assert run(in_an_array(FRAMES, 4)) == 1
    assert "--color-axis cannot be 4" in capsys.readouterr().err


@pytest.mark.parametrize("centring", ["", "--no-centered"])
@pytest.mark.parametrize(
    ("name", "option"), [("y.tif", "--color-axis 1"), ("y.npy", "--mask-slowest")]
)
def test_an_axis_that_was_mistaken_for_the_masks_is_named(name, option, centring, capsys):
    np.save("masks.npy", A.masks[:3])
    np.save("y.npy", frames := COUNTS.swapaxes(0, 1)[:3])
    saved(frames, imagej=True, metadata={"axes": "TCYX"})
    line = (
        f"reconstruct {name} --masks masks.npy {centring} --real --max-passes 300 -o x.npy --force"
    )
    assert main(line.split()) in (1, 3)
    assert f"run again with {option}." in "".join(capsys.readouterr())
    assert main(f"{line} {option}".split()) == 0
    assert "run again" not in capsys.readouterr().out


def test_a_page_is_unpacked_once_for_all_its_colours(monkeypatch):
    source = saved(np.concatenate([FRAMES, FRAMES]), photometric="rgb", compression="zlib")
    pages, unpack = [], tifffile.TiffPage.asarray
    monkeypatch.setattr(
        tifffile.TiffPage, "asarray", lambda page: pages.append(page.index) or unpack(page)
    )
    assert run(source) == 0
    assert pages[1:] == list(range(8))  # The first look finds that it is in colour.
