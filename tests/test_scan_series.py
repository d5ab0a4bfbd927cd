"""Many scans: streamed, resumed, on Dask, and with one probe."""

from pathlib import Path

import dask.array as da
import distributed
import numpy as np
import pytest

import unsquare as us
from problems import command, load_hdf5, refusal
from scan_files import DETECTOR, PROBE, mismatch, save_cxi, scan
from unsquare.stacks.scans.solver import ScanChunkSolver

XS, POSITIONS, YS = map(np.array, zip(*map(scan, range(3)), strict=True))
CLOSE = 0.06
SHARED = "reconstruct s_*.cxi --share-probe --threads 1"


@pytest.fixture(autouse=True)
def _with_inputs(in_scratch):
    """A blank scan and then three, each with its own place on the stage and its own hot pixel."""
    for number, (positions, y) in enumerate(
        zip(POSITIONS[[0, 0, 1, 2]], [0 * YS[0], *YS], strict=True)
    ):
        mask = np.zeros(y.shape[1:], np.uint32)
        mask[number, 2] = 1
        frames = np.where(mask, 10**6, y)
        save_cxi(f"s_{number}.cxi", positions + 500 * number, frames, **{f"{DETECTOR}/mask": mask})


def test_each_file_is_a_scan_with_its_own_instrument():
    assert command("reconstruct s_*.cxi -o out.h5 --plot --chunk-size 3") == 3
    result = load_hdf5("out.h5")
    assert result["converged"].tolist() == [False, True, True, True]
    assert b"no light" in result["message"][0]
    assert result["probe"].shape == (4, result["modes"].max(), 32, 32)
    assert max(map(mismatch, result["x"][1:], XS)) < CLOSE
    assert np.std(result["positions"][1:] - POSITIONS, axis=1).max() < 0.1
    assert not np.array_equal(*result["probe"][1:3])
    views = result["item_field_of_view"]
    np.testing.assert_array_equal(result["field_of_view"], views[1:].all(axis=0))
    assert views[1:, 30, 30].all()
    assert not views[0].any()


def test_a_shared_probe_survives_an_interruption_and_a_cluster(monkeypatch, capsys):
    assert command(f"{SHARED} -o whole.h5") == 3
    whole = load_hdf5("whole.h5")
    assert max(map(mismatch, whole["x"][1:], XS)) < CLOSE
    np.testing.assert_array_equal(whole["probe"][2:], whole["probe"][[1, 1]])

    solved, solve = [], ScanChunkSolver.solve

    def stopping(self, y, **own):
        solved.append(len(y))
        if len(solved) == 4:
            raise KeyboardInterrupt
        return solve(self, y, **own)

    monkeypatch.setattr(ScanChunkSolver, "solve", stopping)
    assert command(f"{SHARED} -o resumed.h5") == 130
    text = refusal(f"{SHARED} -o resumed.h5 --resume --flip rows", capsys)
    assert "the setting flip" in text
    assert command(f"{SHARED} -o resumed.h5 --resume") == 3
    assert len(solved) == 5
    assert command(f"{SHARED} -o resumed.h5 --resume --plot") == 3
    assert Path("resumed-plot.png").exists()

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, worker_dashboard_address=None, **local
    ) as cluster:
        assert command(f"{SHARED} -o cluster.h5 --scheduler {cluster.scheduler_address}") == 3
    for other in map(load_hdf5, ["resumed.h5", "cluster.h5"]):
        for name in ("x", "probe", "positions", "field_of_view"):
            np.testing.assert_array_equal(other[name], whole[name])


def test_arrays_of_scans_and_of_their_positions():
    for name, y in {"a.npy": YS, "b.npy": YS.reshape(-1, 32, 32)}.items():
        us.reconstruct_files(y, name, positions=POSITIONS, probe=PROBE, refine=())
        assert max(map(mismatch, np.load(name), XS)) < CLOSE


@pytest.mark.parametrize(
    ("count", "changes", "cause"),
    [
        (60, {}, "has 60 frames"),
        (64, {f"{DETECTOR}/distance": 1.7}, "another geometry"),
        (64, {}, "lacks the first file's"),
    ],
)
def test_a_file_that_is_unlike_the_others_is_named(count, changes, cause, capsys):
    save_cxi("s_2.cxi", POSITIONS[1, :count], YS[1, :count], **changes)
    text = refusal("reconstruct s_*.cxi -o out.h5", capsys)
    assert "s_2.cxi" in text
    assert cause in text


def test_a_dask_array_of_scans_gives_what_an_array_does():
    A = us.Ptychography(PROBE * np.hanning(32), POSITIONS[0], centered=True)
    y = np.array([YS[0], 0 * YS[0], YS[0] // 2])
    with pytest.warns(us.ConvergenceWarning):
        eager = us.reconstruct(A, y, threads=1)
    lazy = us.reconstruct(A, da.from_array(y, chunks=(2, 16, 32, 32))).compute(scheduler="sync")
    for name in ("x", "converged", "field_of_view", "resolution", "agreement"):
        np.testing.assert_array_equal(getattr(lazy, name), getattr(eager, name))
    assert lazy.operator[1] is None
    assert (lazy.exposure is None) == (eager.exposure is None)
    for name in ("probe", "positions", "origin", "signal_shape"):
        np.testing.assert_array_equal(*(getattr(r.operator[2], name) for r in (lazy, eager)))
    one = us.reconstruct(A, da.from_array(y[0])).compute(scheduler="sync")
    np.testing.assert_array_equal(one.operator.probe, eager.operator[0].probe)
    np.testing.assert_array_equal(one.x, eager.x[0])
