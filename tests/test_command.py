import dataclasses
import inspect
import json
import shutil
import subprocess
import sys
import tracemalloc
import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import skimage.data
import tifffile
from PIL import Image

import unsquare as us
from problems import (
    command,
    load_hdf5,
    problem,
    refusal,
    save_hdf5,
    save_matlab73,
    solved,
    worst_error,
)
from unsquare.stacks import chunks
from unsquare.stacks.layout import Layout
from unsquare.stacks.optics import Optics
from unsquare.stacks.settings import Settings
from unsquare.stacks.trace import Trace

X, MASKS, Y = problem()
EXACT = 1e-3
PLAIN = "--masks masks.npy --no-centered"


@pytest.fixture(autouse=True)
def _with_inputs(in_scratch):
    np.save("masks.npy", MASKS)
    np.save("y.npy", Y)


@pytest.mark.parametrize("options", ["", "--centered", "--mask-kind octanary --n-masks 8"])
@pytest.mark.parametrize("name", ["data.h5", "data.npz"])
def test_a_simulated_photo_comes_back(name, options):
    photo = skimage.data.astronaut()[::16, ::13]
    Image.fromarray(photo).save("photo.png")
    assert command(f"simulate photo.png -o {name} {options}") == 0
    np.testing.assert_allclose(solved(name), np.moveaxis(photo, -1, 0) / photo.max(), atol=2e-3)


def test_a_gain_and_a_sigma_are_a_camera():
    A, noise = (
        us.CodedDiffraction(MASKS, centered=False),
        us.CameraNoise(Y.mean() / 50, Y.mean() / 20),
    )
    np.save("y.npy", y := us.measure(A, X, noise, seed=0))
    x = solved(f"y.npy {PLAIN} --gain {noise.gain} --sigma {noise.sigma}")
    assert worst_error(x, us.reconstruct(A, y, noise=noise).x) < EXACT
    assert worst_error(x, X) < 0.15


def test_simulated_photons_are_counts_with_that_mean():
    np.save("x.npy", X)
    assert command("simulate x.npy -o data.h5 --photons 50 --seed 3") == 0
    data = load_hdf5("data.h5")
    counts = data["intensities"] / data["gain"]
    np.testing.assert_allclose(counts, np.round(counts), atol=1e-3)
    assert counts.mean() == pytest.approx(50, rel=0.01)
    assert worst_error(solved(f"data.h5 --gain {data['gain']}"), X) < 0.1


def test_integer_types_and_formats_give_one_image():
    counts = np.round(Y).astype(np.uint16)
    pages = counts.reshape(-1, 21, 25)
    np.save("a.npy", counts)
    np.save("b.npy", pages.astype(">i4"))
    np.save("c.npy", np.moveaxis(pages, 0, -1))
    tifffile.imwrite("d.TIF", counts.swapaxes(0, 1).reshape(pages.shape))
    np.save("e.npy", counts.swapaxes(0, 1))
    last = {"intensities": counts.transpose(2, 3, 1, 0), "masks": np.moveaxis(MASKS, 0, -1)}
    scipy.io.savemat("f.mat", last)
    save_matlab73("g.mat", **last)
    np.savez("h.npz", **last)
    scipy.io.savemat("i.mat", {"y": pages})
    expected = solved(f"a.npy {PLAIN}")
    assert worst_error(expected, X) < 0.01
    for line in (
        f"b.npy {PLAIN}",
        f"c.npy --stack-axis -1 {PLAIN}",
        f"d.TIF --mask-slowest {PLAIN}",
        f"e.npy --mask-slowest {PLAIN}",
        "f.mat --no-centered",
        "g.mat --no-centered",
        "h.npz --stack-axis 2 --no-centered",
        "i.mat --stack-axis 0 --masks f.mat --no-centered",
    ):
        np.testing.assert_array_equal(solved(line), expected, line)


def test_masks_as_phases_and_grey_levels():
    np.save("phases.npy", np.angle(MASKS))
    levels = np.round(np.angle(MASKS) % (2 * np.pi) * 200 / (2 * np.pi)) + 20
    tifffile.imwrite("slm.tif", levels.astype(np.uint8))
    for masks in ("phases.npy --phase-masks", "slm.tif --grey-range 20 220"):
        assert worst_error(solved(f"y.npy --masks {masks}"), X) < EXACT


def test_one_two_dimensional_mask_and_padding():
    np.save("one.npy", MASKS[0])
    np.save("y.npy", np.abs(np.fft.fft2(MASKS[0] * X, (42, 50), norm="ortho")) ** 2)
    assert worst_error(solved("y.npy --masks one.npy --padded --no-centered"), X) < EXACT


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("masks_last", [False, True])
def test_padded_patterns_with_the_stack_axis_last(flat, masks_last):
    y = np.abs(np.fft.fft2(MASKS * X[:, None], (30, 32), norm="ortho")) ** 2
    np.save("y.npy", np.moveaxis(y.reshape(-1, 30, 32), 0, -1) if flat else y.transpose(2, 3, 1, 0))
    np.save("masks.npy", np.moveaxis(MASKS, 0, -1) if masks_last else MASKS)
    assert worst_error(solved(f"y.npy {PLAIN} --padded --stack-axis -1"), X) < EXACT


def test_padded_patterns_whose_count_a_side_of_the_masks_divides():
    x, masks, _ = problem(count=4, shape=(8, 8), n_masks=4)
    y = np.abs(np.fft.fft2(masks * x[:, None], (16, 16), norm="ortho")) ** 2
    np.save("y.npy", y.transpose(2, 3, 1, 0))
    for stored in (masks, np.moveaxis(masks, 0, -1)):
        np.save("masks.npy", stored)
        assert worst_error(solved(f"y.npy {PLAIN} --padded --stack-axis -1"), x) < EXACT


@pytest.mark.parametrize("pages", [6, 9, 3, 7, 17])
@pytest.mark.parametrize("slowest", [False, True])
def test_a_folder_of_stacks_is_one_run_wherever_the_files_are_cut(pages, slowest):
    run = (Y.swapaxes(0, 1) if slowest else Y).reshape(-1, 21, 25)
    for folder, frames, size in (("frames", run, pages), ("slm", np.angle(MASKS), 3)):
        Path(folder).mkdir()
        for number, part in enumerate(np.split(frames, range(size, len(frames), size))):
            tifffile.imwrite(f"{folder}/{number}.tif", part.squeeze(), photometric="minisblack")
    line = "frames --masks slm --phase-masks --no-centered" + " --mask-slowest" * slowest
    line += " --ndim 2" * (pages == 3)  # Or each file could be a volume.
    assert worst_error(solved(line), X) < EXACT


def test_a_matlab_struct_brings_its_own_masks():
    data = {"y": Y.transpose(2, 3, 1, 0), "masks": np.moveaxis(MASKS, 0, -1), "centered": False}
    scipy.io.savemat("v5.mat", {"data": data, "wavelength": 532.0})
    save_matlab73("v73.mat", **{f"data/{k}": np.atleast_2d(v) for k, v in data.items()})
    for name in ("v5.mat", "v73.mat"):
        assert worst_error(solved(f"{name}:data.y"), X) < EXACT


def test_detector_options():
    rng = np.random.default_rng(1)
    dark, valid = rng.uniform(0, 900, (21, 25)), rng.random((21, 25)) > 0.05
    exposure = np.linspace(0.5, 1.5, 6)
    raw = np.where(valid, Y * exposure[:, None, None] + dark, 1e6)
    np.save("raw.npy", raw)
    np.save("darks.npy", [dark - 50, dark + 50])
    Image.fromarray(valid).save("valid.png")
    np.savetxt("exposure.csv", exposure)
    line = f"{PLAIN} --valid valid.png --exposure exposure.csv"
    assert worst_error(solved(f"raw.npy {line} --dark darks.npy"), X) < EXACT
    np.savez("roots.npz", intensities=np.sqrt(raw), dark=np.sqrt(dark))
    assert worst_error(solved(f"roots.npz {line} --dark roots.npz --amplitudes"), X) < EXACT


def test_amplitudes_that_clip_at_the_largest_integer_are_saturated_and_not_gaps(capsys):
    levels = np.minimum(np.round(5 * np.sqrt(Y)), 255).astype(np.uint8)
    np.save("y.npy", levels)
    assert worst_error(solved(f"y.npy {PLAIN} --amplitudes --saturation 255"), 5 * X) < 0.01
    assert f"{(levels[0] == 255).sum()} measurements are saturated" in capsys.readouterr().out
    line = f"reconstruct y.npy {PLAIN} --amplitudes --saturation=-5 -o other.npy"
    assert "saturation of amplitudes cannot be negative" in refusal(line, capsys)


def test_arrays_for_each_item_are_streamed_with_it():
    valid = np.random.default_rng(2).random(Y.shape) > 0.1
    np.savez("a.npz", intensities=np.where(valid, Y, 7e5), valid=valid, x0=X)
    line = f"reconstruct a.npz {PLAIN} --valid a.npz --chunk-size 2"
    assert command(f"{line} -o cold.h5") == command(f"{line} --x0 a.npz -o warm.h5") == 0
    cold, warm = load_hdf5("cold.h5"), load_hdf5("warm.h5")
    assert worst_error(warm["x"], X) < EXACT
    assert (warm["passes"] < cold["passes"]).all()


def test_a_learned_background_and_exposure_are_written():
    exposure = np.linspace(0.8, 1.2, 6)
    np.save("y.npy", [Y[0] * exposure[:, None, None] + 200, 0 * Y[0]])
    line = f"y.npy {PLAIN} --background auto --exposure auto --chunk-size 1 --plot"
    assert command(f"reconstruct {line} -o out.h5") == 3
    result = load_hdf5("out.h5")
    absent = {field.name for field in dataclasses.fields(us.Result)} - result.keys()
    assert absent == {"field_of_view", "operator", "resolution", "agreement"}  # Those of scans.
    np.testing.assert_allclose(result["background"], [200, np.nan], rtol=0.01)
    np.testing.assert_allclose(result["exposure"][0], exposure, rtol=0.01)


def test_a_matrix_from_csv_and_matlab():
    rng = np.random.default_rng(0)
    A = rng.standard_normal((96, 12)) + 1j * rng.standard_normal((96, 12))
    x = rng.standard_normal((5, 12)) + 1j * rng.standard_normal((5, 12))
    y = np.abs(x @ A.T) ** 2
    np.savetxt("A.csv", A, delimiter=",")
    np.savetxt("y.csv", y[0])
    np.save("camera.npy", y.reshape(5, 8, 12))
    scipy.io.savemat("a.mat", {"A": A, "Y": y.T, "row": y[0]})
    for line in ("y.csv --matrix A.csv", "a.mat:row --matrix a.mat:A"):
        assert worst_error(solved(line)[None], x[:1]) < 1e-8
    assert worst_error(solved("a.mat:Y --matrix a.mat:A"), x) < 1e-8
    found = solved("camera.npy --matrix A.csv --signal-shape 3 4 --precision single")
    assert found.dtype == np.complex64
    assert worst_error(found, x.reshape(5, 3, 4)) < EXACT
    assert command("reconstruct y.csv --matrix A.csv -o x.tif --plot") == 0


@pytest.mark.parametrize("shape", [(20, 24), (21, 25)])
@pytest.mark.parametrize("centered", [False, True])
@pytest.mark.parametrize("real", [False, True])
def test_centring_is_decided_said_and_stored(shape, centered, real, capsys):
    x, masks, y = problem(shape=shape, n_masks=2 if real else 4, centered=centered)
    if real:
        x = x.real
        y = np.abs(np.fft.fft2(masks * x[:, None], norm="ortho")) ** 2
        y = np.fft.fftshift(y, axes=(2, 3)) if centered else y
    y[0] = 0
    np.savez("a.npz", intensities=y, masks=masks)
    assert command("reconstruct a.npz -o out.h5" + " --real" * real) == 3
    assert ("(--centered)" if centered else "(--no-centered)") in capsys.readouterr().out
    result = load_hdf5("out.h5")
    assert json.loads(result["settings"])["centered"] is centered
    assert worst_error(result["x"][1:], x[1:]) < 0.01


@pytest.mark.parametrize("n_masks", [1, 6])
def test_a_white_image_needs_the_flag(n_masks, capsys):
    _, masks, y = problem(n_masks=n_masks, smooth=False)
    np.savez("a.npz", intensities=y, masks=masks)
    assert "--no-centered" in refusal("reconstruct a.npz -o out.h5", capsys)
    assert not list(Path().glob("out*"))


def test_bad_items_spoil_no_other_and_each_equals_its_solo_result(capsys):
    x, masks, y = problem(count=8)
    y[2], y[3] = 0, np.nan
    save_hdf5("a.h5", intensities=y.reshape(2, 4, 6, 21, 25), masks=masks, centered=False)
    assert command("reconstruct a.h5 -o out.h5 --chunk-size 2") == 3
    assert "6 of 8 items converged" in capsys.readouterr().out
    result = load_hdf5("out.h5")
    assert result["converged"].tolist() == [[True, True, False, False], [True] * 4]
    assert b"all zero" in result["message"][0, 2]
    for item in (0, 1, 4, 7):
        solo = us.reconstruct(us.CodedDiffraction(masks), y[item])
        assert worst_error(result["x"][divmod(item, 4)][None], solo.x[None]) < 1e-4
        assert worst_error(solo.x[None], x[[item]]) < EXACT


def test_streaming_does_not_silence_the_warnings_of_later_solves():
    A = us.CodedDiffraction(MASKS)
    with warnings.catch_warnings(action="error"):
        summary = us.reconstruct_files(Y, "out.npy", operator=A, max_passes=3)
        assert not summary.converged.any()
        with pytest.raises(us.ConvergenceWarning):
            us.reconstruct(A, Y, max_passes=3)


def test_a_stack_is_never_held_whole():
    _, masks, y = problem(count=1, shape=(64, 64), n_masks=4)
    peaks = []
    for count in (40, 400):
        np.save(f"{count}.npy", np.tile(y.astype(np.float32), (count, 1, 1, 1)))
        tracemalloc.start()
        us.reconstruct_files(f"{count}.npy", "out.h5", masks=masks, chunk_size=4, force=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_a_warm_start_saves_passes_on_video():
    frames = X[0] + np.linspace(0, 0.01, 8)[:, None, None] * X[1]
    y = np.abs(np.fft.fft2(MASKS * frames[:, None], norm="ortho")) ** 2
    passes = []
    for warm in (False, True):
        options = {"warm_start": warm, "chunk_size": 1, "force": True}
        us.reconstruct_files(y, "out.h5", operator=us.CodedDiffraction(MASKS), **options)
        result = load_hdf5("out.h5")
        assert worst_error(result["x"], frames) < EXACT
        passes.append(result["passes"])
    assert (passes[1][1:] < passes[0][1:]).all()


@pytest.mark.parametrize("count", [1, 3])
def test_every_output_holds_the_same_x(count):
    np.save("y.npy", Y[:count].squeeze())
    x = solved(f"y.npy {PLAIN}")
    for name in ("out.H5", "out.tif", "out.png"):
        assert command(f"reconstruct y.npy {PLAIN} -o {name}") == 0
    np.testing.assert_array_equal(load_hdf5("out.H5")["x"], x, strict=True)
    np.testing.assert_array_equal(tifffile.imread("out.tif"), x, strict=True)
    with Image.open("out.png") as picture:
        hue, _, value = np.moveaxis(np.asarray(picture.convert("HSV"), float), -1, 0)
    x = x.reshape(-1, 25)
    np.testing.assert_allclose(value[:, :25], 255 * np.abs(x) / np.abs(x).max(), atol=0.51)
    np.testing.assert_allclose(hue[:, 25:], 255 * (0.5 + np.angle(x) / (2 * np.pi)), atol=2)
    with h5py.File("out.H5") as file:
        assert (file.attrs["format"], file.attrs["format_version"]) == ("unsquare result", 1)
    assert not list(Path().glob("*.partial")) + list(Path().glob(".*"))


def test_only_force_replaces_and_never_an_input(capsys):
    Path("out.npy").write_text("precious")
    Path("link.npy").symlink_to("masks.npy")
    start = f"reconstruct y.npy {PLAIN}"
    assert "--force" in refusal(f"{start} -o out.npy", capsys)
    assert "--force" in refusal(f"{start} -o out.npy --resume", capsys)
    assert "--force" in refusal(f"{start} -o out.npy --resume", capsys)
    assert Path("out.npy").read_text() == "precious"
    for name in ("y.npy", "./masks.npy", "link.npy"):
        assert "is an input" in refusal(f"{start} -o {name} --force", capsys)
    np.savez("x.npz", X)
    assert "is an input" in refusal("simulate x.npz -o x.npz --force", capsys)
    assert worst_error(solved(f"y.npy {PLAIN}"), X) < EXACT


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("missing.h5", ["missing.h5", "no such file"]),
        ("y.npy", ["y.npy", "--masks"]),
        (f"odd.npy {PLAIN}", ["odd.npy", "17 patterns", "6 masks"]),
        (f"narrow.npy {PLAIN}", ["narrow.npy", "21 × 23", "masks.npy", "21 × 25"]),
        (f"masks.npy {PLAIN}", ["masks.npy", "complex"]),
        ("y.npy --masks nan.npy", ["nan.npy", "finite"]),
        ("y.npy --masks masks.npy --phase-masks", ["masks.npy", "complex"]),
        ("y.npy --matrix masks.npy", ["masks.npy", "not a matrix"]),
        (f"y.npy {PLAIN} --dark narrow.npy", ["narrow.npy", "(21, 25)"]),
        (f"y.npy {PLAIN} --valid odd.npy", ["odd.npy", "17 frames"]),
        (f"y.npy {PLAIN} --stack-axis 4", ["y.npy", "4 axes"]),
        (f"y.npy {PLAIN} --tol -1", ["tol"]),
        (f"y.npy {PLAIN} --seed -1", ["--seed"]),
        (f"y.npy {PLAIN} --sigma 0", ["sigma"]),
        (f"y.npy {PLAIN} --gain 1 --noiseless", ["--noiseless", "--gain"]),
        (f"y.npy {PLAIN} -o out.xyz", ["out.xyz", ".h5"]),
        (f"y.npy {PLAIN} -o no/out.h5", ["not a folder"]),
        (f"y.npy {PLAIN} --plot out.xyz", ["out.xyz"]),
        (f"y.npy {PLAIN} -o out.png --plot out.png", ["both"]),
    ],
)
def test_mistakes_get_one_line_and_leave_nothing(line, words, capsys):
    np.save("odd.npy", Y.reshape(-1, 21, 25)[:17])
    np.save("narrow.npy", Y[..., :23])
    np.save("nan.npy", MASKS * np.nan)
    text = refusal(f"reconstruct -o out.h5 {line}", capsys)
    assert all(word in text for word in words), text
    assert not list(Path().glob("out*"))


def test_a_terminal_gets_a_bar_with_a_rate(capsys, monkeypatch):
    solved(f"y.npy {PLAIN}")
    assert not capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    solved(f"y.npy {PLAIN}")
    assert "item/s" in capsys.readouterr().err


def test_help_loads_no_file_plotting_or_dask_library():
    script = """
import contextlib, sys
from unsquare.cli import main
for words in ([], ["simulate"], ["reconstruct"]):
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
heavy = "h5py hdf5plugin tifffile PIL fabio matplotlib dask distributed scipy.io".split()
sys.exit(" ".join(name for name in heavy if name in sys.modules) or None)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("examples:") == 2


def test_raw_data_behind_a_virtual_dataset_and_a_link_is_an_input(capsys):
    save_hdf5("raw.h5", data=Y)
    layout = h5py.VirtualLayout(Y.shape, Y.dtype)
    layout[:] = h5py.VirtualSource(".", "linked", Y.shape)
    with h5py.File("master.nxs", "w") as file:
        file["linked"] = h5py.ExternalLink("raw.h5", "data")
        file.create_virtual_dataset("all", layout)
    assert worst_error(solved(f"master.nxs:all {PLAIN}"), X) < EXACT
    line = f"reconstruct master.nxs:all {PLAIN} -o raw.h5 --force"
    assert "is an input" in refusal(line, capsys)
    Path("raw.h5").unlink()
    assert "missing" in refusal(line, capsys)


def test_darks_and_exposures_of_as_many_items_as_masks():
    x, _, y = problem(count=6)
    np.save("masks.npy", problem(count=6)[1])
    dark = np.arange(6)[:, None, None, None] * np.full((21, 25), 500.0)
    np.save("dark.npy", dark)
    np.save("lit.npy", y + dark)
    assert worst_error(solved(f"lit.npy {PLAIN} --dark dark.npy"), x) < EXACT
    exposure = np.random.default_rng(0).uniform(0.5, 2, (6, 6))
    np.save("exposure.npy", exposure)
    np.save("slow.npy", y.swapaxes(0, 1) * exposure[:, :, None, None])
    assert (
        worst_error(solved(f"slow.npy {PLAIN} --mask-slowest --exposure exposure.npy"), x) < EXACT
    )


@pytest.mark.parametrize("frames", [1, 7])
def test_gaps_in_dark_frames_are_not_subtracted(frames):
    dark = np.full((frames, 21, 25), 100, np.uint16)
    dark[0, :2] = 65535
    np.save("dark.npy", dark)
    np.save("lit.npy", Y + 100)
    assert worst_error(solved(f"lit.npy {PLAIN} --dark dark.npy"), X) < EXACT


def test_resume_tells_inputs_apart_and_leaves_a_strange_plot(capsys):
    np.save("other.npy", Y[::-1])
    shutil.copystat("y.npy", "other.npy")
    assert command(f"reconstruct y.npy {PLAIN} -o out.h5") == 0
    assert "changed" in refusal(f"reconstruct other.npy {PLAIN} -o out.h5 --resume", capsys)
    Path("new-plot.png").write_text("mine")
    assert "exists" in refusal(f"reconstruct y.npy {PLAIN} -o new.h5 --resume --plot", capsys)


def test_a_folder_takes_no_output_and_may_lack_no_frame(capsys):
    Path("frames").mkdir()
    for number, frame in enumerate(Y.reshape(-1, 21, 25)):
        tifffile.imwrite(f"frames/f{number}.tif", frame)
    assert "elsewhere" in refusal(f"reconstruct frames {PLAIN} -o frames/x.tif", capsys)
    for number in range(4, 10):
        Path(f"frames/f{number}.tif").unlink()
    assert "between 3 and 10" in refusal(f"reconstruct frames {PLAIN} -o x.npy", capsys)


def test_stacks_take_every_keyword_of_reconstruct_with_its_default():
    def keywords(function):
        parameters = inspect.signature(function).parameters.values()
        return {p.name: p.default for p in parameters if p.default is not p.empty}

    assert keywords(Settings) == keywords(us.reconstruct)
    wanted = keywords(Settings) | keywords(Layout) | keywords(Optics)
    del wanted["callback"]
    assert wanted.items() <= keywords(us.reconstruct_files).items()


@pytest.mark.parametrize(("count", "solves"), [(1, 1), (2, 3)])
def test_a_plot_changes_no_result_and_solves_only_a_stacks_item_again(count, solves, monkeypatch):
    np.save("y.npy", Y[:count])
    line = f"reconstruct y.npy {PLAIN} --chunk-size 1"
    assert command(f"{line} -o plain.h5") == 0
    calls, solve = [], chunks.reconstruct
    monkeypatch.setattr(chunks, "reconstruct", lambda *a, **k: calls.append(1) or solve(*a, **k))
    assert command(f"{line} -o out.h5 --plot") == 0
    assert len(calls) == solves
    assert Path("out.h5").read_bytes() == Path("plain.h5").read_bytes()
    drawn = Path("out-plot.png").read_bytes()
    Path("out-plot.png").unlink()
    assert command(f"{line} -o out.h5 --plot --resume") == 0
    assert Path("out-plot.png").read_bytes() == drawn


@pytest.mark.parametrize("count", [1, 40, 41, 42, 81, 1000])
def test_a_trace_keeps_a_few_evenly_spaced_iterates_and_the_last(count):
    trace = Trace(1)
    for passes in range(count):
        for row in range(2):
            trace(us.Iterate(np.full(1, row), passes, (row,)))
    kept = [iterate.passes for iterate in trace.iterates]
    assert all(iterate.x == 1 for iterate in trace.iterates)
    assert (kept[0], kept[-1]) == (0, count - 1)
    assert min(count, 20) <= len(kept) <= 40
    assert len(set(np.diff(kept[:-1]))) <= 1
