"""``unsquare spectral``, against an explicit matrix and the Python interface."""

import csv
import json
from pathlib import Path

import distributed
import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

import unsquare as us
from problems import command, load_hdf5, problem, refusal, save_hdf5, worst_error
from test_resume import chunks, interrupt
from unsquare import preprocess
from unsquare.cli.spectral import METHODS
from unsquare.stacks.spectral.preprocessing import FUNCTIONS
from unsquare.stacks.spectral.solver import SpectralChunkSolver

X, MASKS, Y = problem(count=4, shape=(12, 14))
A = us.CodedDiffraction(MASKS, centered=False)
PLAIN = "--masks masks.npy --no-centered"
# Lanczos's method then ends so near the eigenvector that a step more or less does not show.
TIGHT, SAME = "--tol 1e-4", 2e-3


@pytest.fixture(autouse=True)
def _with_inputs(in_scratch):
    np.save("masks.npy", MASKS)
    np.save("y.npy", Y)


def estimated(line, status=0):
    """The datasets that a run writes."""
    assert command(f"spectral {line} -o out.h5 --force") == status
    return load_hdf5("out.h5")


def expected(y=Y, **options):
    return us.spectral(A, y, tol=1e-4, **options).x


def gaussian_problem(real):
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((160, 10, 2)) @ ([1, 0] if real else [1, 1j])
    y = np.abs(matrix @ rng.standard_normal(10)) ** 2
    np.savez("dense.npz", intensities=y, matrix=matrix)
    return matrix, y


def ratio(y, offset):
    return (y - 1) / (y + offset)


@pytest.mark.parametrize(
    ("options", "real", "T"),
    [
        ("", False, lambda y: ratio(y, 0.1)),
        ("--preprocess mild", True, lambda y: ratio(y, 0.1)),
        ("--preprocess optimal", False, lambda y: ratio(y, 1.001**0.5 - 1)),
        ("--preprocess optimal --delta 4", False, lambda y: ratio(y, 1)),
        ("--preprocess optimal --delta 4.5", True, lambda y: ratio(y, 2)),
        ("--preprocess floored --delta 4 --floor -5e-1", False, lambda y: ratio(y, 1).clip(-0.5)),
        ("--preprocess positive-part --delta 9", False, lambda y: ratio(y, 2).clip(0)),
        ("--preprocess inverse --floor -3", False, lambda y: ratio(y, 0).clip(-3)),
        ("--preprocess subset --threshold 1.5", False, lambda y: y > 1.5),
        ("--preprocess trimming --threshold 3", False, lambda y: y * (y <= 3)),
        ("--preprocess plain --method power", False, lambda y: y),
    ],
)
def test_each_preprocess_gives_the_top_eigenpair_of_its_matrix(options, real, T):
    matrix, y = gaussian_problem(real)
    D = matrix.conj().T @ (T(y / y.mean())[:, None] * matrix) * 10 / np.sum(np.abs(matrix) ** 2)
    values, vectors = np.linalg.eigh(D)
    result = estimated(f"dense.npz {options} --tol 1e-9")
    assert result["x"].dtype == matrix.dtype
    assert result["eigenvalue"] == pytest.approx(values[-1], rel=1e-5)
    assert us.squared_overlap(result["x"], vectors[:, -1]) > 1 - 1e-6


def test_every_function_and_method_of_the_python_interface_is_offered():
    functions = {
        name.replace("_", "-")
        for name, value in vars(preprocess).items()
        if getattr(value, "__module__", None) == preprocess.__name__ and name[0].islower()
    }
    assert functions == FUNCTIONS.keys()
    with pytest.raises(ValueError, match="method") as error:
        us.spectral(A, Y, method="?")
    assert str(METHODS) in str(error.value)


def test_the_papers_experiment_is_its_iteration_and_its_stopping_test():
    masks, y, iterates = MASKS.astype(complex), Y[0], [X[1] / np.linalg.norm(X[1])]
    T = ratio(y / y.mean(), 1.001**0.5 - 1).clip(-40)
    while len(iterates) <= 10 or abs(np.vdot(iterates[-1], iterates[-11])) <= 1 - 1e-7:
        x = iterates[-1]
        x = (masks.conj() * np.fft.ifft2(T * np.fft.fft2(masks * x))).mean(axis=0) + 100 * x
        iterates.append(x / np.linalg.norm(x))
    np.savez("a.npz", intensities=y, x0=X[1])
    line = f"a.npz {PLAIN} --x0 a.npz --precision double"
    result = estimated(f"{line} --paper")
    assert result["passes"] == pytest.approx(len(iterates) - 1, abs=2)
    assert us.squared_overlap(result["x"], iterates[-1]) > 1 - 1e-7
    in_full = estimated(f"{line} --preprocess floored --method power --shift 100")
    assert in_full["settings"] == result["settings"]
    varied = estimated(f"{line} --paper --shift 50 --max-passes 20", status=3)
    assert (varied["passes"], json.loads(varied["settings"])["shift"]) == (20, 50)


@pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")
@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("--real", {"real": True}),
        ("--seed 5", {"seed": 5}),
        ("--gain 300", {"noise": us.PoissonNoise(300)}),
        ("--method tap --noiseless", {"method": "tap", "noise": us.Noiseless()}),
        ("--method lamp-bulk", {"method": "lamp-bulk"}),
        ("--method power --shift 7", {"method": "power", "shift": 7}),
    ],
)
def test_options_reach_the_solver_whatever_the_chunks(line, options):
    # After a few passes, x still shows its start, its shift and its weights.
    result = estimated(f"y.npy {PLAIN} {line} --max-passes 4 --chunk-size 3", status=3)
    wanted = us.spectral(A, Y, max_passes=4, **options)
    assert result["x"].dtype == wanted.x.dtype
    assert worst_error(result["x"], wanted.x) < SAME
    np.testing.assert_allclose(result["eigenvalue"], wanted.eigenvalue, atol=1e-3)


def test_layouts_and_formats_give_one_estimate():
    np.save("slow.npy", Y.swapaxes(0, 1))
    np.save("roots.npy", np.sqrt(Y))
    np.save("phases.npy", np.angle(MASKS))
    tifffile.imwrite("pages.tif", Y.reshape(-1, 12, 14))
    last = {"intensities": Y.transpose(2, 3, 1, 0), "masks": np.moveaxis(MASKS, 0, -1)}
    np.savez("last.npz", **last)
    scipy.io.savemat("last.mat", last)
    for line in (
        f"slow.npy {PLAIN} --mask-slowest",
        f"roots.npy {PLAIN} --amplitudes --transform fftw",
        "pages.tif --masks phases.npy --phase-masks --no-centered",
        "last.npz --stack-axis 2 --no-centered",
        "last.mat --no-centered",
    ):
        assert worst_error(estimated(f"{line} {TIGHT}")["x"], expected()) < SAME, line


def test_the_detectors_corrections_are_made_first():
    rng = np.random.default_rng(0)
    dark, flat = rng.uniform(0, 900, (4, 1, 12, 14)), rng.uniform(0.5, 1.5, (12, 14))
    valid, bad = rng.random(Y.shape) > 0.05, rng.random((12, 14)) < 0.05
    exposure = np.linspace(0.5, 1.5, 6)
    raw = np.where(valid & ~bad, Y * exposure[:, None, None] + dark, 1e6)
    np.savez("a.npz", intensities=raw, dark=dark, valid=valid, bad_pixels=bad, exposure=exposure)
    line = "--dark a.npz --valid a.npz --bad-pixels a.npz --exposure a.npz --chunk-size 3"
    found = estimated(f"a.npz {PLAIN} {line} {TIGHT}")["x"]
    assert worst_error(found, expected(valid=valid & ~bad)) < SAME
    np.savez("b.npz", intensities=Y * flat / flat.mean() + 200, flat=flat + 200)
    found = estimated(f"b.npz {PLAIN} --flat b.npz --background 200 {TIGHT}")["x"]
    assert worst_error(found, expected()) < SAME


def test_clipped_values_are_gaps_unless_the_saturation_is_given():
    levels = np.minimum(Y * (100 / Y.mean()), 255).astype(np.uint8)
    np.save("y.npy", levels)
    for options, valid in (("", levels < 255), ("--saturation 255", None)):
        found = estimated(f"y.npy {PLAIN} {TIGHT} {options}")["x"]
        assert worst_error(found, expected(levels.astype(float), valid=valid)) < SAME


@pytest.mark.parametrize("centered", [False, True])
def test_centring_is_decided_as_reconstruct_decides_it(centered, capsys):
    np.savez("a.npz", intensities=np.fft.fftshift(Y, (2, 3)) if centered else Y, masks=MASKS)
    assert worst_error(estimated(f"a.npz {TIGHT}")["x"], expected()) < SAME
    assert ("(--centered)" if centered else "(--no-centered)") in capsys.readouterr().out
    with h5py.File("out.h5") as file:
        assert file.attrs["centered"] == centered


def test_a_white_image_needs_the_flag_or_a_stored_one(capsys):
    x, masks, y = problem(count=1, shape=(12, 14), smooth=False, centered=True)
    np.savez("a.npz", intensities=y, masks=masks)
    assert "--no-centered" in refusal("spectral a.npz -o out.h5", capsys)
    np.savez("a.npz", intensities=y, masks=masks, centered=True)
    assert us.squared_overlap(estimated("a.npz")["x"], x) > 0.7


def test_an_axis_that_could_count_the_masks_is_always_pointed_out(capsys):
    np.save("y.npy", np.concatenate([Y, Y[:2]]))
    estimated(f"y.npy {PLAIN}")
    assert "--mask-slowest" in capsys.readouterr().out


def test_an_estimate_is_never_labelled_as_a_result(capsys):
    result = estimated(f"y.npy {PLAIN}")
    assert "means only that the eigenvector was found" in capsys.readouterr().out
    kinds = {name: np.asarray(values).dtype.kind for name, values in result.items()}
    fields = {"x": "c", "eigenvalue": "f", "passes": "i", "converged": "b", "message": "O"}
    assert kinds == fields | {"settings": "S", "inputs": "S"}
    with h5py.File("out.h5") as file:
        assert (file.attrs["format"], file.attrs["format_version"]) == (
            "unsquare spectral estimate",
            1,
        )
        assert "not a finished or verified image" in file.attrs["note"]
    assert command(f"reconstruct y.npy {PLAIN} --x0 out.h5:x -o x.npy") == 0


def test_every_output_holds_the_estimate_and_colours_make_one_picture():
    save_hdf5("a.h5", intensities=Y[:3], masks=MASKS, centered=False, color_axis=0)
    x = estimated("a.h5")["x"]
    for name in ("out.npy", "out.tif", "out.png --plot"):
        assert command(f"spectral a.h5 -o {name}") == 0
    np.testing.assert_array_equal(np.load("out.npy"), x, strict=True)
    np.testing.assert_array_equal(tifffile.imread("out.tif"), x, strict=True)
    with Image.open("out.png") as picture:
        amplitude = np.moveaxis(np.asarray(picture)[:, :14], -1, 0)
    np.testing.assert_allclose(amplitude, 255 * np.abs(x) / np.abs(x).max(), atol=0.51)
    assert Path("out-plot.png").exists()


@pytest.mark.parametrize("size", [1, 6])
def test_bad_items_are_listed_and_spoil_no_other(size):
    y = np.concatenate([Y, Y[:2]])
    y[0], y[2], y[3] = 0, 7, np.nan
    np.savez("a.npz", intensities=y, x0=np.concatenate([X, X[:2]]))
    line = f"a.npz {PLAIN} --preprocess floored --x0 a.npz {TIGHT} --chunk-size {size}"
    assert command(f"spectral {line} -o out.npy") == 3
    good = expected(y[[1, 4, 5]], preprocess=preprocess.floored())
    assert worst_error(np.load("out.npy")[[1, 4, 5]], good) < SAME
    rows = list(csv.DictReader(Path("out.npy.failed.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["item"], row["eigenvalue"]) for row in rows] == [(i, "nan") for i in "023"]
    for row, words in zip(rows, ["all zero", "preprocess is zero", "no valid"], strict=True):
        assert words in row["message"]


def test_a_warm_start_saves_passes_on_a_still_scene():
    np.save("y.npy", Y[[0, 0, 0]])
    passes = estimated(f"y.npy {PLAIN} --warm-start --chunk-size 2 --method power")["passes"]
    assert (passes[1:] < passes[0] / 2).all()


def test_a_cluster_gives_the_same_estimates():
    addresses = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", **addresses) as cluster:
        line = f"y.npy {PLAIN} {TIGHT} --preprocess plain --scheduler {cluster.scheduler_address}"
        found = estimated(line)["x"]
    assert worst_error(found, expected(preprocess=preprocess.plain())) < SAME


RUN = f"y.npy {PLAIN} --chunk-size 1 -o out.h5"


def test_resuming_solves_only_the_rest_and_gives_the_same_file(monkeypatch):
    assert command(f"spectral {RUN} --preprocess optimal -o whole.h5") == 0
    interrupt(f"spectral {RUN} --preprocess optimal", after=2)
    solved, solve = [], SpectralChunkSolver.solve
    monkeypatch.setattr(
        SpectralChunkSolver, "solve", lambda self, y: solved.append(len(y)) or solve(self, y)
    )
    for _ in range(2):
        assert command(f"spectral {RUN} --preprocess optimal --resume") == 0
    assert sum(solved) == 2
    assert Path("out.h5").read_bytes() == Path("whole.h5").read_bytes()


@pytest.mark.parametrize("finished", [False, True])
def test_other_options_do_not_resume(finished, capsys):
    line = f"spectral {RUN} --preprocess floored --method power"
    if finished:
        assert command(line) == 0
    else:
        interrupt(line, after=1)
    for options, setting in [
        ("--preprocess inverse", "preprocess"),
        ("--delta 1.0011", "preprocess"),
        ("--floor -39", "preprocess"),
        ("--shift 100", "shift"),
        ("--method lanczos", "method"),
        ("--tol 1e-6", "tol"),
        ("--background 1", "background"),
    ]:
        assert f"the setting {setting} changed" in refusal(f"{line} {options} --resume", capsys)


@pytest.mark.parametrize(
    ("first", "second", "version"), [("spectral", "reconstruct", 3), ("reconstruct", "spectral", 2)]
)
def test_neither_command_takes_over_the_others_run(first, second, version, capsys):
    interrupt(f"{first} {RUN}", after=2)
    kept = chunks("out.h5")
    # Release 0.2.0 resumes journals up to version 2, and takes them all for its own.
    assert json.loads(Path("out.h5.partial/run.json").read_text())["journal_version"] == version
    assert f"run of unsquare {first}" in refusal(f"{second} {RUN} --resume", capsys)
    assert chunks("out.h5") == kept
    assert command(f"{first} {RUN} --resume") == 0
    assert f"not a result of unsquare {second}" in refusal(f"{second} {RUN} --resume", capsys)


def test_only_force_replaces_and_never_an_input(capsys):
    Path("out.npy").write_text("precious")
    for options in ("-o out.npy", "-o out.npy --resume"):
        assert "--force" in refusal(f"spectral y.npy {PLAIN} {options}", capsys)
    assert Path("out.npy").read_text() == "precious"
    assert "is an input" in refusal(f"spectral y.npy {PLAIN} -o y.npy --force", capsys)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"y.npy {PLAIN} --shift 100", ["--shift", "--method power"]),
        (f"y.npy {PLAIN} --paper --method lanczos", ["--paper", "--preprocess floored"]),
        (f"y.npy {PLAIN} --method tap --preprocess mild", ["tap", "--preprocess"]),
        (f"y.npy {PLAIN} --paper --gain 2", ["--gain", "--paper"]),
        (f"y.npy {PLAIN} --delta 2", ["--delta", "optimal"]),
        (f"y.npy {PLAIN} --preprocess positive-part --floor -1", ["--floor", "inverse"]),
        (f"y.npy {PLAIN} --paper --threshold 3", ["--threshold", "trimming"]),
        (f"y.npy {PLAIN} --preprocess optimal --delta 0.7", ["delta", "above"]),
        (f"y.npy {PLAIN} --tol 2", ["--tol"]),
        (f"y.npy {PLAIN} --seed 0 --x0 masks.npy", ["--seed", "--x0"]),
        (f"y.npy {PLAIN} --background auto", ["--background auto"]),
        (f"y.npy {PLAIN} --exposure auto", ["--exposure auto"]),
        ("dense.npz --no-centered", ["--no-centered", "masks"]),
        ("dense.npz --mask-slowest", ["--mask-slowest", "masks"]),
        ("dense.npz --transform fftw", ["--transform", "masks"]),
        ("y.npy", ["y.npy", "give --masks or --matrix"]),
        ("scan.npz", ["scan.npz", "a scan", "unsquare reconstruct"]),
        ("bench.npz", ["bench.npz", "near field"]),
        ("lone.npz", ["lone.npz", "lone pattern"]),
        ("clear.npz", ["clear.npz", "lone pattern"]),
    ],
)
def test_what_cannot_apply_is_refused_by_name(line, words, capsys):
    gaussian_problem(real=False)
    np.savez("scan.npz", intensities=Y[0], positions=np.arange(12).reshape(6, 2))
    np.savez("bench.npz", intensities=Y, masks=MASKS, distances=2e-3)
    np.savez("lone.npz", intensities=Y[0, 0], plain=True)
    np.savez("clear.npz", intensities=Y[0, 0], masks=np.ones((12, 14)))
    text = refusal(f"spectral {line} -o out.h5", capsys)
    assert all(word in text for word in words), text
    assert not list(Path().glob("out*"))
