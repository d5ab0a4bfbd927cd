"""Holograms, benches and lone patterns through files, the command and Dask."""

import dask.array as da
import h5py
import numpy as np
import pytest
import skimage.data
import tifffile
from PIL import Image

import unsquare as us
from benches import DISTANCES, counted, fields, middle, sample, shown, space
from unsquare.cli import main

SHAPE = (64, 80)
X, PHASES = sample(SHAPE), shown(SHAPE)
Y, TRUTH = counted(np.abs(fields(X, DISTANCES)) ** 2, X)
LIGHT = "--wavelength 633nm --pixel 4um"
PLANES = f"--distance 2.1mm 3.4mm 5.2mm 7.9mm {LIGHT}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("y.tif", Y.astype(np.uint16), photometric="minisblack")
    Image.fromarray(skimage.data.coffee()[::6, ::6]).save("photo.png")


def run(line, *more):
    return main([*line.split(), *more])


def read(name, path="out.h5"):
    with h5py.File(path) as file:
        return file[name][()] if name in file else None


def error(truth=TRUTH):
    return us.relative_error(read("x"), truth)


@pytest.mark.parametrize(
    "distances",
    [
        ["2.1mm", "3.4mm", "5.2mm", "7.9mm"],
        ["2.1mm,3.4mm,5.2mm,7.9mm"],
        ["2.1 mm, 3.4 mm; 5200 µm 0.79CM"],
        ["0.0021,0.0034,5.2e-3,7.9e-3"],
    ],
)
def test_holograms_at_distances_as_people_type_them(distances, capsys):
    assert run(f"reconstruct y.tif {LIGHT} -o out.h5 --distance", *distances) == 0
    assert error() < 0.012
    np.testing.assert_allclose(read("distances"), DISTANCES)
    assert read("exposure") is read("masks") is None
    assert "Read 4 holograms of 64 × 80 an item, at 2.1 mm to 7.9 mm" in capsys.readouterr().out


def test_planes_on_both_sides_of_the_focus():
    y, x = counted(np.abs(fields(X, [-2e-3, 0, 1.3e-3, 3e-3])) ** 2, X)
    np.save("y.npy", y)
    assert run(f"reconstruct y.npy --distance -2mm 0 1.3mm 3mm {LIGHT} -o out.h5") == 0
    assert error(x) < 0.012


@pytest.mark.parametrize(
    ("options", "most"),
    [
        ("--distance 2mm 3mm 5mm 8mm --photons 1e4", 0.012),
        ("--distance 3mm --n-masks 8 --wavelength 532nm --pixel 5um", 1e-4),
        ("--distance 3mm --n-masks 12 --binning 2 --element 2 --photons 1e4", 0.03),
    ],
)
def test_what_is_simulated_is_reconstructed_with_no_options(options, most):
    assert run(f"simulate photo.png -o data.h5 {options}") == 0
    assert run("reconstruct data.h5 -o out.h5 --plot") == 0
    assert error(read("truth", "data.h5")) < most


@pytest.mark.parametrize("centered", ["", "--centered"])
def test_a_lone_pattern(centered, capsys):
    Image.fromarray(skimage.data.camera()[::20, ::20]).save("small.png")
    assert (
        run(f"simulate small.png -o data.h5 --plain --beamstop 1.5 --photons 1e5 {centered}") == 0
    )
    np.save("y.npy", read("intensities", "data.h5")[0])
    truth = read("truth", "data.h5")
    for source in ("data.h5", "y.npy --plain --valid data.h5:valid"):
        assert run(f"reconstruct {source} -o out.h5 --force --plot") == 0
        x = read("x")
        likeness = max(
            np.abs(np.fft.ifft2(np.fft.fft2(one) * np.fft.fft2(truth).conj())).max()
            for one in (x, x[::-1, ::-1].conj())
        )
        assert likeness > 0.98 * np.linalg.norm(x) * np.linalg.norm(truth)
        assert read("resolution") >= 1
    assert "since that is where the light is" in capsys.readouterr().out


@pytest.mark.parametrize("dark", ["", "--background 100", "--dark dark.npy"])
def test_a_flat_field_is_divided_out(dark):
    rng = np.random.default_rng(0)
    gain, level = rng.uniform(0.7, 1.3, SHAPE), 100 * bool(dark)
    gain[3, 4], gain[5, 6] = 0, 9
    np.save("y.npy", np.minimum(Y * gain + level, 40_000))
    np.save("flat.npy", np.minimum(1e4 * gain * np.c_[[0.9, 1, 1.1]][..., None] + level, 40_000))
    np.save("dark.npy", np.full(SHAPE, level))
    assert run(f"reconstruct y.npy {PLANES} --flat flat.npy --saturation 4e4 {dark} -o out.h5") == 0
    assert error() < 0.012


def test_a_flat_field_serves_the_far_field_too():
    A = us.CodedDiffraction.random(SHAPE, 5, seed=0)
    gain = np.random.default_rng(0).uniform(0.5, 1.5, SHAPE)
    y, flat = us.measure(A, X) * gain / gain.mean(), 7 * gain
    us.reconstruct_files(y, "out.h5", masks=A.masks, centered=False, flat=flat)
    assert error(X) < 1e-4


def bench_stack():
    true = np.exp(0.9j * PHASES)
    samples = [sample(SHAPE, names=(name, "moon")) for name in ("camera", "coins", "text")]
    pairs = [counted(np.abs(fields(x, 6.06e-3, true)) ** 2, x) for x in samples]
    return *map(np.array, zip(*pairs, strict=True)), true


def test_one_items_bench_serves_the_stack_and_the_next_run():
    y, x, true = bench_stack()
    np.save("y.npy", y)
    np.save("slm.npy", PHASES * 256 / (2 * np.pi))
    line = f"reconstruct y.npy --masks slm.npy --grey-range 0 256 --distance 6mm {LIGHT}"
    assert run(f"{line} --share-bench -o out.h5") == 0
    assert us.relative_error(read("x"), x, ndim=2).max() < 0.005
    assert [b"Refined" in text for text in read("message")] == [True, False, False]
    np.testing.assert_allclose(read("distances"), 6.06e-3, rtol=1e-4)
    assert us.relative_error(read("masks"), true) < 2e-3
    assert (
        run(
            f"reconstruct y.npy --masks out.h5:masks --distance 6.06mm {LIGHT} "
            "--refine none -o next.h5"
        )
        == 0
    )
    assert us.relative_error(read("x", "next.h5"), x, ndim=2).max() < 0.005
    assert run(f"{line} --share-bench -o out.h5 --resume") == 0
    assert run(f"{line} --share-bench --margin 8 -o out.h5 --resume") == 1


def test_a_dask_stack_has_each_items_bench():
    y, x, true = bench_stack()
    A = us.NearField(SHAPE, space(6e-3), masks=np.exp(1j * PHASES))
    result = us.reconstruct(A, da.from_array(y, chunks=(2, -1, -1, -1))).compute()
    assert us.relative_error(result.x, x, ndim=2).max() < 0.005
    assert result.exposure is None
    assert us.relative_error(result.operator[2].masks, true) < 2e-3
    assert result.operator[2].propagation.distance == pytest.approx(6.06e-3, rel=1e-4)


def test_the_command_says_how_to_enlarge_the_grid(capsys):
    wide = sample((192, 192))
    y, x = counted(middle(np.abs(fields(wide, DISTANCES / 4)) ** 2, SHAPE), wide)
    np.save("y.npy", y)
    line = f"reconstruct y.npy --distance 525um 850um 1.3mm 1.975mm {LIGHT} -o out.h5 --force"
    assert run(line) == 0
    assert us.relative_error(read("x"), middle(x, SHAPE)) < 0.05
    line += " --refine none"
    assert run(line) == 3
    margin = capsys.readouterr().out.partition("run again with ")[2].partition(".")[0]
    assert run(f"{line} {margin}") == 0
    assert us.relative_error(read("x")[read("field_of_view")], middle(x, SHAPE).ravel()) < 0.05


def test_a_far_field_that_notes_its_distance_stays_one():
    A = us.CodedDiffraction.random(SHAPE, 4, seed=0)
    lengths = {"distance": 0.1, "wavelength": 633e-9, "pixel": 4e-6}
    np.savez("far.npz", intensities=us.measure(A, X), masks=A.masks, **lengths)
    assert run("reconstruct far.npz -o out.h5") == 0
    assert error(X) < 1e-4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (f"--distance 2mm 3mm 5mm {LIGHT}", "4 patterns, but there are 3 distances"),
        (f"--distance 2 3 5 8mm {LIGHT}", "a unit on each"),
        (f"--distance 2,5mm {LIGHT}", "--distance"),
        (f"--distance inf {LIGHT}", "finite"),
        ("--distance 2mm", "needs --wavelength and --pixel"),
        ("--distance 2mm --wavelength -633nm --pixel 4um", "--wavelength"),
        ("--distance 2mm --wavelength 633nm --pixel 4", "one unit"),
        ("--distance 2mm --wavelength 633 --pixel 4", "a unit on --wavelength"),
        (f"{PLANES} --centered", "far-field"),
        (f"{PLANES} --phase-masks", "--phase-masks applies only to masks"),
        (f"{PLANES} --flip rows", "--flip applies only to a scan"),
        (f"{PLANES} --refine probe", "refine"),
        (f"{PLANES} --flat photo.png", "photo.png"),
        (f"{PLANES} --margin 999999", "memory"),
        ("--plain --positions y.tif", "only one of"),
        ("--plain --binning 2", "--binning applies only"),
        ("--wavelength 633nm", "--distance for holograms"),
    ],
)
def test_mistakes_are_named(options, words, capsys):
    assert run(f"reconstruct y.tif -o out.h5 {options}") == 1
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--plain --scan", "only one of"),
        ("--beamstop 2", "--plain"),
        ("--wavelength 633nm", "--distance"),
        ("--distance 1mm --element 2", "--n-masks"),
        ("--distance 1mm 2mm --n-masks 3", "3 masks"),
        ("--distance 1mm --centered", "far field"),
    ],
)
def test_mistakes_in_a_simulation_are_named(options, words, capsys):
    assert run(f"simulate photo.png -o data.h5 {options}") == 1
    assert words in capsys.readouterr().err
