"""The sweep, its checkpoints, and the figures that stand on it."""

from functools import partial

import numpy as np
import pytest
from PIL import Image

import unsquare as us
from reference import gaussian
from unsquare.cli import figure, main
from unsquare.experiments import sweep
from unsquare.experiments.figures import FIGURES, Studio

SPECTRAL = {"mild": us.spectral}


def test_scores_are_those_of_the_estimates():
    x = np.array([[3.0, 4, 0], [0, 0, 2]])
    guess = {"fixed": lambda A, y: np.array([[0, -4.0, 0], [0, 0, 1]])}
    curve = sweep(guess, [1.4, 2], signal=x, field="real", matrices=2)["fixed"]
    assert curve.delta == pytest.approx([4 / 3, 2])
    assert curve.overlap == pytest.approx(np.tile([16 / 25, 1], (2, 2)))
    assert curve.mse == pytest.approx(np.tile([9 / 25, 1 / 4], (2, 2)))


def test_a_users_function_and_operator_follow_the_theory():
    def draw(n, d, rng):
        return us.CodedDiffraction.random((64, d // 64), n // d, seed=rng)

    estimators = {"tanh": partial(us.spectral, preprocess=np.tanh)}
    curve = sweep(estimators, [4, 8], d=4096, ensemble=draw, signals=4)["tanh"]
    predicted = us.theory.predicted_overlap(np.tanh, curve.delta, ensemble="orthogonal")
    assert curve.overlap.mean(axis=1) == pytest.approx(predicted, abs=0.03)


def test_a_problem_depends_on_its_seed_and_sizes_alone():
    model = {"n": 120, "noise": us.PoissonNoise(0.1), "signals": 2}
    whole = sweep({"first": us.spectral, **SPECTRAL}, [3, 6], matrices=2, **model)
    alone = sweep(SPECTRAL, 6, **model)["mild"].overlap
    assert np.array_equal(whole["first"].overlap, whole["mild"].overlap)
    assert np.array_equal(alone, whole["mild"].overlap[1:, :2])
    assert len(np.unique(whole["mild"].overlap)) == 8
    assert not np.array_equal(alone, sweep(SPECTRAL, 6, seed=1, **model)["mild"].overlap)


def test_an_interrupted_sweep_resumes_with_nothing_repeated(tmp_path):
    calls = []

    def counted(A, y):
        calls.append(A.shape)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return us.spectral(A, y)

    model = {"d": 20, "matrices": 2}
    run = partial(sweep, {"mild": counted}, [3, 4], checkpoint=tmp_path / "a.json", **model)
    with pytest.raises(KeyboardInterrupt):
        run()
    assert np.isnan(run(time_limit=0)["mild"].overlap).tolist() == [[False, True]] * 2
    assert np.array_equal(run()["mild"].mse, sweep(SPECTRAL, [3, 4], **model)["mild"].mse)
    assert len(calls) == 5
    with pytest.raises(ValueError, match="made with noise = None"):
        run(noise=us.GaussianNoise(1))


def test_another_file_is_not_overwritten(tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="not a checkpoint"):
        sweep(SPECTRAL, 3, d=10, checkpoint=path)
    assert path.read_text() == "mine"


def test_progress_goes_to_standard_error(capsys):
    sweep(SPECTRAL, [3, 4], d=10, progress="mine")
    captured = capsys.readouterr()
    assert not captured.out
    assert "mine: 100%" in captured.err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"d": None}, "exactly one"),
        ({"n": 30}, "exactly one"),
        ({"d": 0}, "positive"),
        ({"d": None, "signal": gaussian(5)}, "batch axis"),
        ({"d": None, "signal": gaussian((1, 5)), "field": "real"}, "real signal"),
        ({"deltas": [2, -1]}, "positive, finite"),
        ({"field": "quaternion"}, "field"),
        ({"ensemble": "toeplitz"}, "among"),
        ({"ensemble": "dct"}, "field='complex'"),
        ({"matrices": 0}, "positive"),
        ({"time_limit": np.nan}, "time_limit"),
        ({"estimators": [us.spectral]}, "map names"),
        ({"estimators": {"y": lambda A, y: y}}, r"shape \(1, 10\)"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(ValueError, match=message):
        sweep(**{"estimators": SPECTRAL, "deltas": [3], "d": 10, **change})


@pytest.mark.parametrize("name", FIGURES)
def test_each_figure_is_drawn(name, tmp_path):
    output = tmp_path / "figure.png"
    assert main(["figure", name, "--size", "quick", "-o", str(output)]) == 0
    assert f"\n  {name} " in figure.__doc__
    with Image.open(output) as image:
        assert np.ptp(np.array(image.convert("RGB")), axis=2).max() > 100  # More than grey axes.


def test_the_points_of_a_figure_lie_on_its_lines():
    studio = Studio("descent", "medium", matrices=1)
    FIGURES["descent"](studio)
    (axes,) = studio.figure.axes
    simulated = axes.containers[0][0].get_xydata().astype(float)
    predicted = np.interp(simulated[:, 0], *axes.lines[-2].get_data())
    assert simulated[-3:, 1] == pytest.approx(predicted[-3:], abs=0.03)


@pytest.mark.parametrize("name", ["masks", "spectra"])
def test_a_figure_cut_short_says_so_and_goes_on(name, tmp_path, capsys):
    command = ["figure", name, "--size", "quick", "-o", str(tmp_path / "figure.png")]
    command += ["--checkpoints", str(tmp_path / "kept")]
    assert main([*command, "--time-limit", "0"]) == 3
    assert "run this again" in capsys.readouterr().err
    assert main(command) == 0
    assert main([*command, "--time-limit", "0"]) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["venus"], "among"), (["masks", "-o", "a.doc"], ".png"), (["masks", "--seed=-1"], "--seed")],
)
def test_the_command_refuses_before_it_works(arguments, message, capsys):
    assert main(["figure", *arguments]) == 1
    assert message in capsys.readouterr().err
