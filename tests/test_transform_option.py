"""``--transform`` reaches the operator that solves, and is no part of a run's identity."""

import json

import distributed
import numpy as np
import pytest

import unsquare as us
from particles import error, particle, pattern
from problems import command, load_hdf5, problem, refusal, solved, worst_error
from unsquare.backends import cpu
from unsquare.priors import spectrum
from unsquare.stacks.chunks import ChunkSolver

X, MASKS, Y = problem(centered=True)
INPUTS = "y.npy --masks masks.npy"


@pytest.fixture(autouse=True)
def _with_inputs(in_scratch):
    np.save("masks.npy", MASKS)
    np.save("y.npy", Y)


@pytest.fixture
def transforms(monkeypatch):
    """Those of the operators that have solved anything in this process."""
    seen, solve = set(), ChunkSolver.solve

    def noting(solver, *arguments, **options):
        seen.add(solver.A.transform)
        return solve(solver, *arguments, **options)

    monkeypatch.setattr(ChunkSolver, "solve", noting)
    return seen


@pytest.mark.parametrize(
    ("options", "expected"),
    [("", "auto"), ("--transform auto", "auto"), ("--transform fftw", "fftw")],
)
def test_the_command_solves_with_the_transform(options, expected, transforms):
    assert worst_error(solved(f"{INPUTS} {options}"), X) < 1e-3
    assert transforms == {expected}


def test_a_cluster_solves_with_the_transform(transforms):
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": None,
    }
    with distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp", **local) as cluster:
        us.reconstruct_files(
            Y, "x.npy", masks=MASKS, centered=True, transform="fftw", scheduler=cluster
        )
    assert worst_error(np.load("x.npy"), X) < 1e-3
    assert transforms == {"fftw"}


def test_a_run_resumes_under_the_other_transform():
    assert command(f"reconstruct {INPUTS} -o out.h5") == 0
    assert command(f"reconstruct {INPUTS} -o out.h5 --resume --transform fftw") == 0
    assert "transform" not in json.loads(load_hdf5("out.h5")["settings"])


def test_a_matrix_has_no_transform(capsys):
    np.save("A.npy", np.ones((6, 2)))
    np.save("y.npy", np.ones(6))
    line = "reconstruct y.npy --matrix A.npy --transform fftw -o x.npy"
    assert "--transform applies only to masks" in refusal(line, capsys)


def test_an_unknown_transform_is_refused():
    with pytest.raises(ValueError, match="transform among"):
        us.reconstruct_files(Y, "x.npy", masks=MASKS, transform="")


def test_the_priors_filter_follows_the_transform(monkeypatch):
    A, made = us.CodedDiffraction(MASKS, centered=True, transform="fftw"), []
    diffraction = cpu.diffraction
    monkeypatch.setattr(
        cpu, "diffraction", lambda *given: made.append(given[-1]) or diffraction(*given)
    )
    spectrum._kept_bands.cache_clear()
    assert us.reconstruct(A, Y).converged.all()
    assert made == ["fftw"]


@pytest.fixture
def lone_layouts(monkeypatch):
    """The shape and the layout of each grid on which a lone pattern has taken steps."""
    seen, reflections = set(), cpu.reflections

    def noting(least, *others):
        engine = reflections(least, *others)
        seen.add((least.shape, engine.layout()))
        return engine

    monkeypatch.setattr(cpu, "reflections", noting)
    return seen


@pytest.mark.parametrize("transform", ["auto", "fftw"])
@pytest.mark.parametrize("off_centre", [0, 5])
def test_a_lone_pattern_follows_the_transform(transform, off_centre, lone_layouts):
    rng = np.random.default_rng(0)
    y = np.roll(pattern(particle("balls", (128, 128), rng), 1e8, rng), off_centre, axis=0)
    result = us.reconstruct(us.CodedDiffraction.plain(y.shape).replace(transform=transform), y)
    assert ("ramp" in result.message) == (off_centre > 0)
    layouts = dict(lone_layouts)
    assert len(layouts) > 1  # The search begins on a coarser grid.
    if transform == "fftw":
        assert {layout for _, layout in lone_layouts} == {"FFTW lines"}
    else:
        assert layouts[y.shape] == "blocks"


def test_the_command_solves_a_lone_pattern_with_the_transform(lone_layouts):
    rng = np.random.default_rng(0)
    x = particle("balls", (64, 64), rng)
    np.save("y.npy", np.fft.fftshift(pattern(x, 1e8, rng)))
    assert error(solved("y.npy --plain --centered --transform fftw"), x) < 0.05
    assert {layout for _, layout in lone_layouts} == {"FFTW lines"}
