"""unsquare as a guest: at the interpreter's exit, in a container, and on a machine of any size."""

import ctypes
import os
import shutil
import subprocess
import sys
from ctypes.util import find_library

import numpy as np
import pytest
import scipy.sparse

import unsquare as us
from reference import gaussian
from test_process import output_of
from unsquare._resources import thread_count


@pytest.mark.parametrize(
    "call",
    [
        "us.reconstruct(A, y)",
        "us.spectral(A, y, method='power', shift=1e4, tol=0, max_passes=10**9)",
        "us.spectral(A, y, tol=0, callback=lambda _: time.sleep(0.001))",
        "us.spectral(1 * A, y.ravel(), tol=0)",
        "us.CodedDiffraction(np.ones(10007), transform='fftw')",
    ],
)
def test_a_daemon_thread_may_be_solving_at_exit(call):
    body = f"""
    import threading, time

    class Slow:
        def __del__(self, sleep=time.sleep):
            sleep(0.15)  # The threads ask for the GIL meanwhile.

    def work():
        while True:
            {call}

    sys.slow = Slow()
    for _ in range(2):
        threading.Thread(target=work, daemon=True).start()
    time.sleep(0.2)
    print("done")
    """
    assert output_of(body) == "done"


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "100000 100000"}, 1),
        ("0::/", {"cpu.max": "20000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "125000 50000"}, 3),
        ("2:cpu:/unseen", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_the_default_threads_keep_to_a_quota(groups, files, expected, control_groups, monkeypatch):
    monkeypatch.delenv("UNSQUARE_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    control_groups(groups, files)
    assert (thread_count(None), thread_count(7)) == (expected, 7)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="preloads a library")
def test_only_the_threads_asked_for_decide_the_bits_and_the_pool(tmp_path):
    source = '#include <stdlib.h>\nint get_nprocs(void) { return atoi(getenv("CORES")); }'
    library = tmp_path / "cores.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", library, "-xc", "-"], input=source, text=True, check=True
    )
    program = """
import hashlib, os, numpy as np, unsquare as us
tasks = lambda: len(os.listdir("/proc/self/task"))
before, rng = tasks(), np.random.default_rng(0)
os.environ["UNSQUARE_THREADS"] = "1"
masks = np.exp(6j * rng.random((6, 256, 256))).astype("c8")
operators = [us.CodedDiffraction(masks[:n], centered=False) for n in (2, 6, 6)]
operators[2] = 1 * operators[2]
data = [us.measure(A, np.ones(getattr(A, "signal_shape", 256**2))) for A in operators]
del os.environ["UNSQUARE_THREADS"]
os.sched_getaffinity = lambda _: range(int(os.environ["CORES"]))
for threads in (1, 3):
    found = [us.reconstruct(A, y, threads=threads, max_passes=8).x for A, y in zip(operators, data)]
    print(hashlib.md5(b"".join(x.tobytes() for x in found)).hexdigest(), tasks() - before)
"""
    preload = f"{os.environ.get('LD_PRELOAD', '')} {library}"
    outputs = {
        subprocess.check_output(
            [sys.executable, "-W", "ignore", "-c", program],
            env=os.environ | {"LD_PRELOAD": preload, "CORES": cores},
            text=True,
        )
        for cores in ("1", "64")
    }
    assert [output.split()[1::2] for output in outputs] == [["0", "2"]]


def another_fftw_user(dtype, threading, threads):
    """The start of a program in which some library asks the system's FFTW for threads."""
    suffix = "f" if dtype == "complex64" else ""
    library = find_library(f"fftw3{suffix}_{threading}")
    if not library or not hasattr(ctypes.CDLL(library), f"fftw{suffix}_planner_nthreads"):
        pytest.skip("needs that library of the system's FFTW, from 3.3.9")
    return f"""
    from ctypes import CDLL, c_int, c_uint, c_void_p
    fftw, FORWARD, ESTIMATE, WISDOM_ONLY = CDLL("{library}"), -1, 1 << 6, 1 << 21
    plan, their_threads = fftw.fftw{suffix}_plan_dft_1d, fftw.fftw{suffix}_planner_nthreads
    plan.argtypes, plan.restype = [c_int, c_void_p, c_void_p, c_int, c_uint], c_void_p
    a, b = np.zeros((2, 2000), "{dtype}")
    their_plan = lambda size, flags: plan(size, a.ctypes.data, b.ctypes.data, FORWARD, flags)
    options = dict(n_masks=2, seed=0, dtype=a.dtype, transform="fftw")
    ours = lambda shape: us.CodedDiffraction.random(shape, **options)
    fftw.fftw{suffix}_init_threads()
    fftw.fftw{suffix}_plan_with_nthreads({threads})
    """


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.parametrize("threading", ["threads", "omp"])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_another_librarys_fftw_threads_stay_its_own(dtype, threading):
    body = """
    tasks = lambda: len(os.listdir("/proc/self/task"))
    their_plan(1000, ESTIMATE)
    before = tasks()
    for shape in (4096,), (96, 100):
        z = (B := ours(shape)).forward(np.ones(shape), threads=1)
        assert np.allclose(z[0], np.fft.fftn(B.masks[0], norm="ortho"), atol=1e-4)
    assert tasks() == before, "our plans started threads"
    assert their_plan(1000, ESTIMATE | WISDOM_ONLY), "their wisdom is gone"
    print(their_threads())
    """
    program = another_fftw_user(dtype, threading, 4) + body
    assert output_of(program, UNSQUARE_THREADS="1", OMP_NUM_THREADS="4") == "4"


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_another_library_that_plans_meanwhile_keeps_its_fftw_threads(dtype):
    body = """
    import threading
    sizes = range(101, 2000)
    thread = threading.Thread(target=lambda: [their_plan(size, ESTIMATE) for size in sizes])
    thread.start()
    while thread.is_alive():
        ours(1001)
    print(their_threads())
    """
    assert output_of(another_fftw_user(dtype, "threads", 2) + body) == "2"


@pytest.mark.parametrize("threads", [3, 4, 24])
@pytest.mark.parametrize("shape", [(256, 256), (260, 512), (190, 181), (2**16,)])
def test_more_threads_than_cores_give_the_same_product(shape, threads):
    A, x = us.CodedDiffraction.random(shape, 12, seed=0), gaussian(shape, 0, np.complex64)
    weights = gaussian(A.measurement_shape, 1, np.float32)
    one, many = (us.data_matrix(A, weights, threads=n) @ x.ravel() for n in (1, threads))
    np.testing.assert_allclose(many, one, atol=1e-5 * np.abs(one).max())


@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_products_with_sparse_matrices(kind):
    A = us.CodedDiffraction.random((4, 6), 2, seed=0, dtype=complex)
    points = np.eye(24).reshape(24, 1, 4, 6)
    matrix = np.fft.fft2(A.masks * points, norm="ortho").reshape(24, 48).T
    x, z = gaussian((24, 3)), gaussian((48, 3))
    np.testing.assert_allclose(A @ kind(x), matrix @ x)
    np.testing.assert_allclose(A.H @ kind(z), matrix.conj().T @ z)
    np.testing.assert_allclose(A.T @ kind(z), matrix.T @ z)
    np.testing.assert_allclose(kind(z.T) @ A, z.T @ matrix)
    assert ((A @ x[:, :0]).shape, (A.H @ z[:, :0]).shape) == ((48, 0), (24, 0))
