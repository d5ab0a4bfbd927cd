import csv
import functools
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import unsquare as us
from problems import command, load_hdf5, problem, refusal, save_hdf5
from unsquare.stacks.chunks import ChunkSolver
from unsquare.stacks.journal import Journal

X, MASKS, Y = problem(count=24)
RUN = "reconstruct y.npy --masks masks.npy --chunk-size 2"


@pytest.fixture(autouse=True)
def _with_inputs(in_scratch):
    np.save("masks.npy", MASKS)
    np.save("y.npy", Y)


def chunks(output):
    return sorted(Path(f"{output}.partial").glob("*.chunk"))


def interrupt(line, after=3):
    """Ctrl-C once that many chunks are saved."""
    save = Journal.save

    def counted(journal, *arguments):
        save(journal, *arguments)
        if len(journal.checksums()) >= after:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Journal, "save", counted)
        assert command(line) == 130


def launch(line, **options):
    words = [sys.executable, "-m", "unsquare", *line.split()]
    return subprocess.Popen(words, stdout=subprocess.DEVNULL, text=True, **options)


@pytest.mark.parametrize("suffix", [".h5", ".npy", ".tif"])
@pytest.mark.parametrize("options", ["", "--warm-start"])
def test_resuming_solves_only_the_rest_and_gives_the_same_file(suffix, options, monkeypatch):
    assert command(f"{RUN} {options} -o whole{suffix}") == 0
    line = f"{RUN} {options} -o out{suffix}"
    interrupt(line)
    assert not Path(f"out{suffix}").exists()
    counts, solve = [], ChunkSolver.solve
    monkeypatch.setattr(
        ChunkSolver, "solve", lambda self, y, **own: counts.append(len(y)) or solve(self, y, **own)
    )
    assert command(f"{line} --resume --chunk-size 5") == 0
    assert sum(counts) == 18
    # A run that was killed as it exited has nothing left to do.
    assert command(f"{line} --resume") == 0
    assert Path(f"out{suffix}").read_bytes() == Path(f"whole{suffix}").read_bytes()
    assert not Path(f"out{suffix}.partial").exists()


def change_and_keep_the_date():
    before = Path("y.npy").stat()
    np.save("y.npy", Y[::-1])
    os.utime("y.npy", ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda: None, "", "--resume"),
        (lambda: None, "--resume --real", "setting real"),
        (lambda: None, "--resume --centered", "setting centered"),
        (lambda: None, "--resume --gain 2", "setting noise"),
        (lambda: None, "--resume --amplitudes", "setting amplitudes"),
        (lambda: np.save("masks.npy", MASKS[::-1]), "--resume", "input masks"),
        (lambda: np.save("y.npy", Y[:20]), "--resume", "input intensities"),
        (change_and_keep_the_date, "--resume", "items 0 to 1"),
    ],
)
def test_a_changed_run_is_refused_and_its_chunks_are_kept(change, options, cause, capsys):
    interrupt(f"{RUN} -o out.h5")
    kept = chunks("out.h5")
    change()
    assert cause in refusal(f"{RUN} -o out.h5 {options}", capsys)
    assert set(kept) <= set(chunks("out.h5"))
    assert not Path("out.h5").exists()


def test_a_finished_output_is_checked_too(capsys):
    assert command(f"{RUN} -o out.h5") == 0
    assert "setting seed" in refusal(f"{RUN} -o out.h5 --resume --seed 1", capsys)
    save_hdf5("other.h5", x=X)
    assert "not a result" in refusal(f"{RUN} -o other.h5 --resume", capsys)


def test_force_holds_over_a_resume_and_discards_an_interrupted_run():
    Path("out.npy").write_text("old")
    interrupt(f"{RUN} -o out.npy --force --prior flat")
    interrupt(f"{RUN} -o out.npy --force", after=1)
    assert (Path("out.npy").read_text(), len(chunks("out.npy"))) == ("old", 1)
    assert command(f"{RUN} -o out.npy --resume") == 0
    assert np.load("out.npy").shape == X.shape


def test_two_runs_cannot_share_an_output():
    with Journal(Path("out.h5")).locked(), pytest.raises(ValueError, match="another run"):
        us.reconstruct_files(Y, "out.h5", masks=MASKS, resume=True)


def test_sigkill_loses_no_saved_chunk():
    np.save("y.npy", np.tile(Y, (8, 1, 1, 1)))
    assert command(f"{RUN} -o whole.h5") == 0
    rng, kills = np.random.default_rng(0), 0
    for _ in range(4):
        before = chunks("out.h5")
        process = launch(f"{RUN} -o out.h5 --resume")
        while len(chunks("out.h5")) == len(before) and process.poll() is None:
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.02))
        process.kill()
        kills += process.wait() == -signal.SIGKILL
        assert Path("out.h5").exists() or set(before) < set(chunks("out.h5"))
    assert kills > 0
    assert command(f"{RUN} -o out.h5 --resume") == 0
    assert Path("out.h5").read_bytes() == Path("whole.h5").read_bytes()


@pytest.mark.parametrize("output", ["out.h5", "out.npy", "out.tif"])
def test_a_full_disk_gets_one_line_and_keeps_the_chunks(output):
    process = launch(
        f"{RUN} -o {output}",
        stderr=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    (line,) = process.communicate()[1].splitlines()
    assert (process.returncode, len(chunks(output))) == (1, 12)
    assert f"{output}: cannot be written" in line
    assert not Path(output).exists()
    assert command(f"{RUN} -o {output} --resume") == 0


def test_the_datasets_of_format_version_one():
    assert command(f"{RUN} -o out.h5 --no-centered") == 0
    result = load_hdf5("out.h5")
    kinds = {name: np.asarray(values).dtype.kind for name, values in result.items()}
    assert kinds == {
        "x": "c",
        "converged": "b",
        "error_estimate": "f",
        "residual": "f",
        "passes": "i",
        "message": "O",
        "reason": "O",
        "contrast_error": "f",
        "settings": "S",
        "inputs": "S",
    }


def flip_a_bit(paths):
    data = bytearray(paths[1].read_bytes())
    data[2000] ^= 1
    paths[1].write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit,
        lambda paths: paths[1].write_bytes(b""),
        lambda paths: paths[1].write_bytes(paths[1].read_bytes()[:-4]),
        lambda paths: paths[1].write_bytes(paths[0].read_bytes()),
    ],
)
@pytest.mark.parametrize("suffix", ["npy", "h5", "tif"])
def test_a_damaged_chunk_is_solved_again(damage, suffix, capsys):
    assert command(f"{RUN} -o whole.{suffix}") == 0
    interrupt(f"{RUN} -o out.{suffix}")
    damage(chunks(f"out.{suffix}"))
    assert command(f"{RUN} -o out.{suffix} --resume") == 0
    assert "Resumed with 4 of 24" in capsys.readouterr().out
    assert Path(f"out.{suffix}").read_bytes() == Path(f"whole.{suffix}").read_bytes()


def test_a_resumed_run_reads_each_chunk_once(monkeypatch):
    interrupt(f"{RUN} -o out.h5")
    firsts, load = [], Journal.load
    monkeypatch.setattr(
        Journal, "load", lambda self, first, *rest: firsts.append(first) or load(self, first, *rest)
    )
    assert command(f"{RUN} -o out.h5 --resume") == 0
    assert firsts == list(range(0, 24, 2))


def shrink(noisy, variance, power=900):
    return noisy * power / (power + variance)


class Private:
    def __init__(self, power):
        self._power = power

    def __call__(self, noisy, variance):
        return shrink(noisy, variance, self._power)


class PrivateNoise(us.GaussianNoise):
    def __init__(self, power):
        super().__init__(1.0)
        object.__setattr__(self, "_power", power)

    def log_likelihood(self, y, amplitude):
        return -((y - amplitude**2) ** 2) / self._power


def jittered(power):
    rng = np.random.default_rng()
    return lambda noisy, variance: shrink(noisy, variance, power * rng.normal(1, 1e-4))


@pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("prior", lambda power: lambda noisy, variance: shrink(noisy, variance, power)),
        ("prior", lambda power: functools.partial(shrink, power=power)),
        ("prior", lambda power: eval(f"lambda noisy, v: noisy * {power} / ({power} + v)")),
        ("prior", lambda power: us.priors.Function(Private(power).__call__)),
        ("prior", Private),
        ("prior", jittered),
        ("noise", PrivateNoise),
    ],
)
def test_settings_that_only_behaviour_shows_are_compared(name, make):
    def run(power):
        options = {"masks": MASKS, "centered": False, "max_passes": 20, name: make(power)}
        return us.reconstruct_files(Y[:2], "out.h5", resume=True, **options)

    assert (run(900).resumed, run(900).resumed) == (0, 2)
    with pytest.raises(ValueError, match=f"the setting {name} changed"):
        run(950)


def replace_whole():
    np.save("new.npy", Y[::-1])
    shutil.copystat("y.npy", "new.npy")
    Path("new.npy").replace("y.npy")


@pytest.mark.parametrize("when", [1, 9])
@pytest.mark.parametrize(
    "change", [change_and_keep_the_date, replace_whole, lambda: np.save("y.npy", Y[:2])]
)
def test_an_input_rewritten_during_the_run_gives_no_output(change, when, monkeypatch, capsys):
    save = Journal.save

    def save_and_change(journal, *arguments):
        save(journal, *arguments)
        if len(journal.checksums()) == when:
            change()

    monkeypatch.setattr(Journal, "save", save_and_change)
    assert "y.npy" in refusal(f"{RUN} -o out.npy", capsys)
    assert "cannot resume" in refusal(f"{RUN} -o out.npy --resume --chunk-size 2", capsys)
    assert not Path("out.npy").exists()


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444])
def test_force_keeps_the_permissions_of_the_output(mode):
    np.save("y.npy", Y * (np.arange(24) != 1)[:, None, None, None])
    Path("out.npy").write_text("old")
    Path("out.npy").chmod(mode)
    interrupt(f"{RUN} -o out.npy --force")
    assert Path("out.npy.partial").stat().st_mode & 0o077 == 0
    assert command(f"{RUN} -o out.npy --resume") == 3
    assert np.load("out.npy").shape == X.shape
    for name in ("out.npy", "out.npy.failed.csv"):
        assert Path(name).stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("suffix", [".npy", ".tif", ".png", ".h5"])
def test_every_format_tells_which_items_failed(suffix, capsys):
    y = Y[:8].copy()
    y[[1, 4, 5]], y[6] = y[[1, 4, 5], ::-1], 0
    np.save("y.npy", y)
    line, listing = f"{RUN} --no-centered --force -o out{suffix}", Path(f"out{suffix}.failed.csv")
    assert command(line) == 3
    assert "Not converged: 1, 4-6\n" in capsys.readouterr().out
    if suffix == ".h5":
        assert np.flatnonzero(~load_hdf5("out.h5")["converged"]).tolist() == [1, 4, 5, 6]
    else:
        rows = list(csv.DictReader(listing.read_text("utf-8-sig").splitlines()))
        assert [row["item"] for row in rows] == ["1", "4", "5", "6"]
        assert "all zero" in rows[-1]["message"]
    np.save("y.npy", Y[:8])
    assert command(line) == 0
    assert not listing.exists()


@pytest.mark.parametrize(
    ("line", "status"),
    [("thresholds", 0), ("reconstruct --help", 0), (f"{RUN} -o out.h5 --no-centered", 3)],
)
def test_a_terminal_without_greek_changes_no_status(line, status):
    np.save("y.npy", Y[:1, ::-1])
    assert launch(line, env=os.environ | {"PYTHONIOENCODING": "ascii"}).wait() == status
