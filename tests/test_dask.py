import functools
import os
import pickle
import signal
import socket
from pathlib import Path

import dask
import dask.array as da
import distributed
import numpy as np
import pytest

import unsquare as us
from problems import command, load_hdf5, problem, refusal, save_hdf5, worst_error
from unsquare.stacks.journal import Journal

X, MASKS, Y = problem(count=12)
A = us.CodedDiffraction(MASKS)


@pytest.fixture(scope="module")
def cluster():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": None,
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as started:
        yield started


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster, set_as_default=False) as connected:
        connected.wait_for_workers(2)
        yield connected


def noting_arrivals(folder):
    """The operator, which leaves a line in a file whenever a process unpickles it."""

    class Noting(us.Dense):
        def __setstate__(self, state):
            super().__setstate__(state)
            with (folder / str(os.getpid())).open("a") as file:
                file.write("arrived\n")

    return Noting(us.Dense.gaussian(128, 16, seed=0).matrix)


def test_a_dask_array_gives_a_lazy_result():
    reads = []
    y = Y.reshape(3, 4, *Y.shape[1:]).copy()
    y[1, :2] = 0
    valid = np.random.default_rng(0).random(y.shape) > 0.05
    y[~valid] *= 50
    lazy_y = da.from_array(y, chunks=(1, 2, 3, 20, 12))
    lazy_y = lazy_y.map_blocks(lambda block: reads.append(1) or block, meta=y[:0])
    lazy = us.reconstruct(A, lazy_y, valid=valid)
    assert not reads
    assert (lazy.x.shape, lazy.x.dtype, lazy.passes.shape) == ((3, 4, 21, 25), "complex64", (3, 4))
    result = lazy.compute()
    assert len(reads) == lazy_y.npartitions
    good = y.any(axis=(2, 3, 4))
    np.testing.assert_array_equal(result.converged, good)
    assert worst_error(result.x[good], X[good.ravel()]) < 1e-3
    assert "all zero" in result.message[1, 0]
    np.testing.assert_array_equal(dask.compute(lazy)[0].x, result.x)


def test_one_lazy_item_and_mistakes():
    lazy = us.reconstruct(A, da.from_array(Y[0]), background="auto").persist()
    assert worst_error(lazy.x.compute()[None], X[:1]) < 1e-3
    assert lazy.converged.compute()
    assert abs(lazy.background.compute()) < 1
    with pytest.raises(ValueError, match="expected y of shape"):
        us.reconstruct(A, da.from_array(Y[:, :5]))
    with pytest.raises(TypeError, match="reel"):
        us.reconstruct(A, da.from_array(Y), reel=True)
    assert pickle.loads(pickle.dumps(us.reconstruct)) is us.reconstruct


@pytest.mark.parametrize("lazy", [False, True])
def test_each_worker_gets_the_operator_once(lazy, client, tmp_path):
    operator = noting_arrivals(tmp_path)
    x = np.random.default_rng(0).standard_normal((40, 16))
    y = np.abs(x @ operator.matrix.T) ** 2
    if lazy:
        found = us.reconstruct(operator, da.from_array(y, (2, -1))).compute(scheduler=client).x
    else:
        output = tmp_path / "x.npy"
        us.reconstruct_files(y, output, operator=operator, scheduler=client, chunk_size=2)
        found = np.load(output)
    assert worst_error(found, x) < 1e-8
    notes = [tmp_path / str(pid) for pid in client.run(os.getpid).values()]
    assert {note.read_text() for note in notes if note.exists()} == {"arrived\n"}


def test_the_command_survives_a_killed_worker(client, tmp_path, monkeypatch):
    data, output = tmp_path / "data.h5", tmp_path / "out.h5"
    save_hdf5(data, intensities=np.tile(Y, (5, 1, 1, 1)), masks=MASKS)
    victims, save = [min(client.run(os.getpid).values())], Journal.save

    def save_and_kill(journal, *arguments):
        save(journal, *arguments)
        if len(journal.checksums()) == 5:
            os.kill(victims.pop(), signal.SIGKILL)

    monkeypatch.setattr(Journal, "save", save_and_kill)
    line = f"reconstruct {data} -o {output} --chunk-size 2 --scheduler {client.scheduler.address}"
    assert command(line) == 0
    assert not victims
    assert worst_error(load_hdf5(output)["x"], np.tile(X, (5, 1, 1))) < 1e-3


def dying(folder, deaths):
    """A denoiser that ends its worker, that many times in all."""

    def denoise(noisy, variance):
        if distributed.Worker._instances and len(list(folder.glob("death*"))) < deaths:
            (folder / f"death{os.getpid()}").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return noisy

    return denoise


@pytest.fixture
def impatient(client):
    """Dask gives up at a chunk's first lost worker, which saves starting three more."""
    allow = functools.partial(client.run_on_scheduler, allow_failures)
    allow(count=0)
    yield client
    allow(count=3)


def allow_failures(dask_scheduler, count):
    dask_scheduler.allowed_failures = count


def test_a_chunk_that_dask_gives_up_is_tried_again(impatient, tmp_path):
    options = {"operator": A, "scheduler": impatient, "prior": dying(tmp_path, 2)}
    assert us.reconstruct_files(Y[:2], tmp_path / "x.npy", **options).converged.all()
    assert len(list(tmp_path.glob("death*"))) >= 2
    assert worst_error(np.load(tmp_path / "x.npy"), X[:2]) < 1e-3


def test_a_chunk_that_kills_every_worker_stops_the_run(impatient, tmp_path, monkeypatch):
    monkeypatch.setattr("unsquare.stacks.cluster._MOST_TRIES", 2)
    options = {"operator": A, "scheduler": impatient, "prior": dying(tmp_path, 99)}
    with pytest.raises(ValueError, match=r"keep dying .* item 0.*--resume"):
        us.reconstruct_files(Y[:1], tmp_path / "x.npy", **options)


def test_a_scheduler_that_does_not_answer(tmp_path, capsys):
    save_hdf5(tmp_path / "data.h5", intensities=Y, masks=MASKS, centered=False)
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": 0.2}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        line = f"reconstruct {tmp_path}/data.h5 -o {tmp_path}/out.h5 --scheduler {address}"
        assert address in refusal(line, capsys)
    assert not list(Path(tmp_path).glob("out*"))
