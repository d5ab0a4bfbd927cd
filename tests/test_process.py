"""Threads, signals, forks, memory caps and instruction sets."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import pytest

import unsquare as us
from reference import distance, gaussian, numpy_forward
from unsquare import _core

PROBLEM = """
import os, sys, numpy as np, unsquare as us
A = us.CodedDiffraction.random((256, 256), 4, seed=0)
y = us.measure(A, np.ones((256, 256)))
"""


def script(body):
    return [sys.executable, "-c", PROBLEM + textwrap.dedent(body)]


def output_of(body, **environment):
    done = subprocess.run(
        script(body), capture_output=True, text=True, timeout=120, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("name", [s for s in _core.INSTRUCTION_SETS if s != us.INSTRUCTION_SET])
def test_the_other_instruction_sets_pass_the_same_tests(name):
    assert output_of("print(us.INSTRUCTION_SET)", UNSQUARE_ISA=name) == name
    topics = (
        "diffraction dense spectral posteriors scan_operators near_field mixture_core in_turn_core"
    )
    files = [Path(__file__).with_name(f"test_{topic}.py") for topic in topics.split()]
    files += [f"{Path(__file__).parent}/test_lone_patterns.py::test_the_steps_are_those_of_numpy"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", "-k", "not papers_overlaps", *files],
        capture_output=True,
        text=True,
        env=os.environ | {"UNSQUARE_ISA": name},
    )
    assert done.returncode == 0, done.stdout


def test_python_threads_share_an_operator():
    A = us.CodedDiffraction.random((200, 180), 6, seed=0)
    intensities = list(us.measure(A, gaussian((8, 200, 180))))
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda y: us.spectral(A, y).x, intensities))
    for y, x in zip(intensities, together, strict=True):
        np.testing.assert_array_equal(x, us.spectral(A, y).x)


@pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")
@pytest.mark.parametrize(
    ("make", "items"),
    [
        (lambda: us.CodedDiffraction.random((190, 181), 3, seed=0), 1),
        (lambda: us.CodedDiffraction.random((32, 33, 34), 3, kind="phase", seed=0), 1),
        (lambda: us.CodedDiffraction.random(36000, 3, seed=0, dtype=complex), 1),
        (lambda: us.CodedDiffraction.random(16411, 3, seed=0), 2),
        (lambda: us.CodedDiffraction.random((16, 20), 4, seed=0), 110),
        (lambda: us.CodedDiffraction.random((190, 181), 3, seed=0, transform="fftw"), 1),
        (lambda: us.Dense.gaussian(1000, 100, seed=0), 2),
        (lambda: us.PartialDCT(2**16, 2**14, seed=0), 1),
    ],
    ids=["image", "volume", "line", "prime", "batch", "fftw", "dense", "partial"],
)
def test_calls_at_once_on_two_threads_each_agree_with_one_thread(make, items):
    """Each is large enough for the core to share out, which ThreadSanitizer relies on."""
    A = make()
    x = 1 + gaussian((items, *A.signal_shape), 0, A.dtype)
    y, short = us.measure(A, x), {"max_passes": 6, "real": A.is_real}
    calls = [
        lambda threads: A.backward(A.forward(x, threads=threads), threads=threads),
        lambda threads: us.spectral(A, y, threads=threads, **short).x,
        lambda threads: us.spectral(A, y, method="power", shift=9, threads=threads, **short).x,
        lambda threads: us.reconstruct(A, y, method="gvamp", threads=threads, **short).x,
        lambda threads: us.reconstruct(A, y, method="lbfgs", threads=threads, **short).x,
    ]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda call: call(2), calls))
    for call, found in zip(calls, together, strict=True):
        assert us.relative_error(found, call(1)) < 1e-3


def test_threads_plan_different_sizes_at_once():
    def error(size):
        A, x = us.CodedDiffraction.random(size, 2, seed=0), gaussian(size)
        return distance(A.forward(x), numpy_forward(A.masks, x))

    with ThreadPoolExecutor(8) as pool:
        assert max(pool.map(error, range(1, 400))) < 1e-5


@pytest.mark.skipif(not find_library("fftw3f"), reason="the system has no FFTW to share")
@pytest.mark.parametrize(
    ("prefix", "name", "dtype"), [("fftwf", "fftw3f", "c8"), ("fftw", "fftw3", "c16")]
)
def test_another_library_may_plan_with_fftw_meanwhile(prefix, name, dtype):
    """The process has one planner, and the other user knows nothing of our locks."""
    body = f"""
    import threading
    from ctypes import CDLL, c_int, c_uint, c_void_p
    fftw = CDLL("{find_library(name)}")
    plan, destroy = fftw.{prefix}_plan_dft_1d, fftw.{prefix}_destroy_plan
    plan.argtypes, plan.restype = [c_int, c_void_p, c_void_p, c_int, c_uint], c_void_p
    destroy.argtypes = [c_void_p]
    FORWARD, ESTIMATE, sizes = -1, 64, 2 * list(range(101, 1500, 2))

    def other():
        a, b = np.zeros((2, max(sizes)), "{dtype}")
        for size in sizes:
            destroy(plan(size, a.ctypes.data, b.ctypes.data, FORWARD, ESTIMATE))

    def total(size):
        ones = np.ones(size, "{dtype}")
        return us.CodedDiffraction(ones, transform="fftw").forward(ones)[0, 0] / size**0.5

    thread = threading.Thread(target=other)
    thread.start()
    print(np.allclose([total(size) for size in sizes], 1))
    thread.join()
    """
    assert output_of(body) == "True"


def test_a_child_forked_while_a_thread_plans_can_plan():
    body = """
    import signal, threading
    done = threading.Event()

    def plan():
        while not done.is_set():
            us.CodedDiffraction(np.ones(10007), transform="fftw")

    def status_of_a_child():
        if (child := os.fork()) == 0:
            signal.alarm(60)
            us.CodedDiffraction(np.ones(101), transform="fftw")
            os._exit(0)
        return os.waitpid(child, 0)[1]

    threading.Thread(target=plan).start()
    print(any(status_of_a_child() for _ in range(20)))
    done.set()
    """
    assert output_of(body) == "False"


def test_python_runs_during_a_solve():
    A = us.CodedDiffraction.random((256, 256), 4, seed=0)
    D = _core.weights_rule(A.engine(1, 1).pack(gaussian((1, A.shape[0]), 0, np.float32), 0, 1))
    x = gaussian((1, A.shape[1]), 1, np.complex64)
    solve = threading.Thread(
        target=_core.top_eigenvectors,
        args=(A.engine(1, 1), D, 1.0, x, _core.EigenSettings([9.0], 0, 1000, 1, None)),
    )
    solve.start()
    iterates = set()
    while solve.is_alive():
        iterates.add(x[0, 0])
        time.sleep(0.001)
    # Under the GIL this thread could see only the start and the end.
    assert len(iterates) > 5


def test_ctrl_c_stops_a_solve_that_would_take_days():
    body = """
    import signal
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    print(flush=True)
    us.spectral(A, y, method="power", shift=1e4, tol=0, max_passes=10**9)
    """
    with subprocess.Popen(script(body), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=30)[1]
        finally:
            child.kill()


def test_a_forked_child_and_its_parent_both_finish():
    body = """
    before = us.spectral(A, y).x
    child = os.fork()
    same = np.array_equal(us.spectral(A, y).x, before)
    same &= np.allclose(us.CodedDiffraction(np.ones(17)).forward(np.ones(17))[0, 0], 17**0.5)
    if child == 0:
        os._exit(0 if same else 1)
    print(same, os.waitpid(child, 0)[1])
    """
    assert output_of(body) == "True 0"


def test_the_first_plan_leaves_its_input_alone():
    body = """
    x = np.ones(18, complex)
    z = us.CodedDiffraction(np.ones(18)).forward(x)
    print(np.allclose(z[0], np.fft.fft(np.ones(18), norm="ortho")), (x == 1).all())
    """
    assert output_of(body) == "True True"
