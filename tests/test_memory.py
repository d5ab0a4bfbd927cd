"""Memory is given back, and what cannot fit is refused."""

import gc
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

import many_solves
import unsquare as us
from test_process import output_of
from unsquare import _resources

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs an enforced memory cap")

CAPPED = """
import resource, scipy.linalg, scipy.sparse, warnings
warnings.simplefilter("ignore", us.ConvergenceWarning)

def cap(spare):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + spare * 2**20, -1))

def ones(*shape):
    return np.broadcast_to(np.float32(1), shape)
"""

# Each takes from 1 to 4 GiB, which the cap forbids and most machines have.
TOO_LARGE = """
us.CodedDiffraction.random((4096, 4096), 4)
us.CodedDiffraction(ones(4, 4096, 4096))
us.CodedDiffraction(ones(3), pattern_shape=50_000_017)
us.Dense(ones(20_000, 20_000))
us.Dense.gaussian(20_000, 5_000)
us.Haar(20_000, 2_000)
us.ProductOfGaussians(100, 100, 5_000)
us.GivenSpectrum(10, np.arange(6_000) == 0)
us.PartialDFT(2**24, 10)
us.PartialDCT(2**24, 10)
us.PartialHadamard(2**24, 10)
us.as_operator(scipy.sparse.coo_array((10**7, 3 * 10**7)))
A.forward(ones(1_000, 256, 256))
A.backward(ones(1_000, 4, 256, 256))
A @ ones(256**2, 1_000)
us.measure(A, ones(2_000, 256, 256))
us.spectral(A, ones(4_000, 4, 256, 256))
us.reconstruct(A, ones(4_000, 4, 256, 256))
us.data_matrix(Long(), ones(2**28))
us.tap_matrix(Long(), ones(2**28))
us.lamp_matrix(Long(), ones(2**28))
us.linearised_amp(Long(), ones(2**28))
us.spectral(Long(), ones(2**28))
us.reconstruct(Long(), ones(2**28))
us.relative_error(ones(2**26), ones(2**26))
""".strip().splitlines()


@on_linux
def test_a_request_beyond_a_cap_is_refused_before_memory_is_touched():
    body = f"""
class Long(us.Operator):
    def __init__(self):
        super().__init__((4,), (2**28,), np.complex64)
    forward_rows = backward_rows = None

def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

cap(300)
for call in {TOO_LARGE}:
    before = peak()
    try:
        eval(call)
        sys.exit(call)
    except us.TooLargeError as error:
        assert "GiB of memory" in str(error) and peak() < before + 10_000, call
print(us.reconstruct(A, y).converged)
"""
    assert output_of(CAPPED + body) == "True"


@on_linux
@pytest.mark.parametrize(
    ("before", "call"),
    [
        ("", "us.CodedDiffraction(np.ones(3, 'c8'), pattern_shape=200003).forward(np.ones(3))"),
        ("B = us.CodedDiffraction(np.ones(3, 'c8'), pattern_shape=2000003)", "B @ np.ones(3)"),
        ("", "us.CodedDiffraction.random((1009, 257), 2, transform='fftw') @ np.ones(1009 * 257)"),
        ("B = us.CodedDiffraction.random((29, 16381), 1, transform='fftw')", "B @ B.masks.ravel()"),
        ("B = us.PartialDFT(100003, 10)", "B.forward(np.ones(10))"),
        ("", "us.reconstruct(A, y, max_passes=5)"),
    ],
)
def test_a_tight_cap_raises_and_never_ends_the_process(before, call):
    body = f"""
{before}
outcomes = set()
for spare in [*range(0, 48, 3), *range(48, 150, 12), 1000]:
    cap(spare)
    try:
        {call}
        outcomes.add("fits")
    except MemoryError:
        outcomes.add("refused")
print(*sorted(outcomes))
"""
    assert output_of(CAPPED + body) == "fits refused"


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/jobs/7", {"jobs/7/memory.max": "max", "jobs/memory.max": "4096"}),
        ("0::/", {"memory.max": "4096", "other/memory.max": "1"}),
        ("4:memory:/jobs/7", {"memory/jobs/7/memory.limit_in_bytes": "4096"}),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": "4096"}),
    ],
)
def test_the_limit_of_a_control_group_or_of_its_parents_is_seen(control_groups, line, files):
    control_groups(f"2:cpu,cpuacct:/\n{line}", files)
    assert _resources.installed_memory() == 4096


@pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")
def test_a_solve_frees_its_operator_without_the_collector():
    rng = np.random.default_rng(1)
    gc.disable()
    try:
        for _ in range(60):
            A = us.as_operator(many_solves.operator(rng, 300))
            many_solves.solve(A, rng)
            operator = weakref.ref(A)
            del A
            assert operator() is None
    finally:
        gc.enable()


@on_linux
def test_solves_of_changing_sizes_do_not_grow_memory():
    script = Path(many_solves.__file__)
    table = subprocess.check_output([sys.executable, script, "400"], text=True)
    kilobytes = [int(line.split()[1]) for line in table.splitlines()[1:]]
    # The first half loads modules. Keeping one signal from each solve would add megabytes.
    assert kilobytes[-1] - kilobytes[4] < 100, table
