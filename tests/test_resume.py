import os
import resource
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
        (lambda: chunks("out.h5")[1].write_bytes(b""), "--resume", "delete it"),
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
        "settings": "S",
        "inputs": "S",
    }
