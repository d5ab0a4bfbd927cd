"""``unsquare benchmark``. Its clock is replaced, so that no test depends on a time."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

import unsquare as us
from problems import command, problem, refusal
from test_package import WITHOUT_EXTRAS
from unsquare.benchmark import by_hand, contests, timing


@pytest.fixture
def races(monkeypatch):
    """Notes each race's calls, and gives them 2, 3, ... ms in their order, and NumPy 30 ms."""
    seen = []

    def race(calls, patience):
        seen.append(calls)
        return dict(zip(calls, itertools.count(2e-3, 1e-3), strict=False)) | {"numpy": 30e-3}

    monkeypatch.setattr(contests, "race", race)
    return seen


def test_numpy_by_hand_is_the_papers_iteration_on_an_explicit_matrix():
    _, masks, (y,) = problem(count=1, shape=(4, 5), n_masks=3, smooth=False)
    rows = np.kron(np.fft.fft(np.eye(4)), np.fft.fft(np.eye(5)))
    a = np.vstack([rows * mask.ravel() for mask in masks])
    scaled = y.ravel() / y.mean()
    T = np.maximum((scaled - 1) / (scaled + np.sqrt(1.001) - 1), -40)
    D = a.conj().T @ (T[:, None] * a) / len(a)
    start = masks[0].copy()
    expected = np.linalg.matrix_power(D + 100 * np.eye(20), 30) @ start.ravel()
    found = by_hand.power_iteration(by_hand.numpy_diffraction(masks), y.astype("f4"), start, 30)
    assert found.dtype == np.complex64
    np.testing.assert_allclose(found.ravel(), expected / np.linalg.norm(expected), atol=1e-4)
    np.testing.assert_array_equal(start, masks[0])


def test_the_table_names_the_machine_and_puts_each_time_in_its_column(races, capsys):
    assert command("benchmark --size 12 6x10 4x5x6 --threads 3 --n-masks 5 --steps 7") == 0
    text = capsys.readouterr().out
    for words in (f"set {us.INSTRUCTION_SET}, 3 threads", "5 masks", "7 steps", "same answers"):
        assert words in text
    rows = [line.split("  ") for line in text.splitlines() if " ms" in line or "Difference" in line]
    rows = [[cell.strip() for cell in row if cell] for row in rows]
    assert [row[0] for row in rows[1:4] + rows[5:]] == ["12 × 12", "6 × 10", "4 × 5 × 6"] * 2
    assert rows[0][1:5] == ["3 threads", "1 thread", "NumPy", "Times as fast"]
    assert rows[1][1:5] == ["2.00 ms", "3.00 ms", "30.0 ms", "15.0"]
    assert [list(calls) for calls in races] == [["3", "1", "numpy"]] * 6


def test_the_options_reach_what_is_timed(races, monkeypatch):
    assert command("benchmark --size 6x10 --threads 3 --n-masks 5 --steps 7 --transform fftw") == 0
    seen = []
    monkeypatch.setattr(contests, "spectral", lambda A, y, **options: seen.append((A, options)))
    races[1]["3"]()
    ((A, options),) = seen
    assert (A.measurement_shape, A.transform) == ((5, 6, 10), "fftw")
    assert (options["threads"], options["max_passes"], options["shift"]) == (3, 7, 100)


def test_numpy_takes_no_more_steps_than_an_iteration_that_stops_early(races, monkeypatch, capsys):
    def stopping(A, y, **options):
        return us.spectral(A, y, **options | {"max_passes": 12})

    monkeypatch.setattr(contests, "spectral", stopping)
    assert command("benchmark --size 8 --steps 50") == 0
    assert "8 × 8, at rest by 12" in capsys.readouterr().out


@pytest.mark.usefixtures("races")
@pytest.mark.parametrize(
    ("owner", "name", "wrong"),
    [
        (contests, "data_matrix", lambda A, w, threads: us.data_matrix(A, 1.01 * w)),
        (contests, "spectral", lambda A, y, **given: us.spectral(A, y, **given | {"shift": 95})),
        (by_hand.Products, "weighted", lambda self, weights, v: v * np.nan),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_answers_that_differ_are_an_error(owner, name, wrong, monkeypatch, capsys):
    monkeypatch.setattr(owner, name, wrong)
    assert command("benchmark --size 16") == 1
    out, err = capsys.readouterr()
    assert "unsquare: error" in err
    assert "same answers" not in out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--size 8 10000000", "memory"),
        ("--size 512 --steps 10000", "--steps"),
        ("--size 3", "--size"),
        ("--size 8x", "--size"),
        ("--size 8x8x8x8", "--size"),
        ("--n-masks 0", "--n-masks"),
        ("--threads 100000", "--threads"),
    ],
)
def test_a_bad_or_oversized_request_is_refused_before_any_race(options, cause, races, capsys):
    assert cause in refusal(f"benchmark {options}", capsys)
    assert not races


def test_rivals_take_turns_and_get_their_medians(monkeypatch):
    order, seconds = [], {"a": iter([9, 1, 2, 3, 8]), "b": iter([4, 5, 7, 6, 50])}
    monkeypatch.setattr(timing, "once", lambda call: order.append(call()) or next(seconds[call()]))
    monkeypatch.setattr(timing, "_wait_for_idle_threads", lambda: None)
    assert timing.race({"a": lambda: "a", "b": lambda: "b"}, np.inf) == {"a": 3, "b": 6}
    assert order == ["a", "b"] * 5


def test_it_needs_no_extra_and_is_loaded_only_when_it_runs(tmp_path):
    script = """
import unsquare.cli
assert not {"unsquare.benchmark", "unsquare.stacks.run"} & set(sys.modules)
sys.exit(unsquare.cli.main("benchmark --size 8 --steps 5 --threads 1".split()))
"""
    words = [sys.executable, "-c", WITHOUT_EXTRAS + script]
    done = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("8 × 8") == 2
