"""Every instrument with every option of `reconstruct`: each takes effect, or is refused by name."""

import inspect
import re
from functools import cache
from pathlib import Path

import dask.array as da
import numpy as np
import pytest

import scans
import unsquare as us
from unsquare.data.reasons import Reason

pytestmark = pytest.mark.filterwarnings("ignore::unsquare.ConvergenceWarning")

LIGHT = {"wavelength": 633e-9, "pixel": 4e-6}
PHOTONS = 1000


class Screens(us.Operator):
    """A user's instrument: screens of phase, of some depth, before a lens."""

    parameters = ("depth",)
    spatial = True

    def __init__(self, phases, depth=1.0):
        super().__init__(phases.shape[1:], phases.shape, np.complex64)
        self.phases, self.depth = phases, depth
        self.masks = np.exp(1j * depth * phases).astype(np.complex64)

    def replace(self, depth):
        return Screens(self.phases, depth)

    def forward_rows(self, x, threads):
        waves = self.masks * x.reshape(-1, 1, *self.signal_shape)
        return np.fft.fft2(waves, norm="ortho").reshape(len(x), -1)

    def backward_rows(self, z, threads):
        waves = np.fft.ifft2(z.reshape(-1, *self.masks.shape), norm="ortho")
        return (self.masks.conj() * waves).sum(axis=1).reshape(len(z), -1)


def instruments():
    rng = np.random.default_rng(0)
    phases, grid = rng.uniform(0, 2 * np.pi, (6, 48, 48)), np.indices((7, 7)).reshape(2, -1).T
    positions = 4 * grid + rng.uniform(0, 3, grid.shape)
    masks = np.exp(1j * phases[:, ::2, ::2]).repeat(2, 1).repeat(2, 2).astype(np.complex64)
    probes = (probe.astype(np.complex64) for probe in (scans.beam(32), scans.speckle(32, rng)))
    near = us.FreeSpace(60, wavelength=0.2, pixel=1)
    sines = (3.5 * (grid - 3) + rng.uniform(-1, 1, grid.shape)) / 96
    return {
        "masks": us.CodedDiffraction(np.exp(1j * phases).astype(np.complex64)),
        "lone pattern": us.CodedDiffraction.plain((48, 48)),
        "far-field scan": us.Ptychography(next(probes), positions, centered=False),
        "near-field scan": us.Ptychography(next(probes), positions, propagation=near),
        "microscope": us.FourierPtychography((24, 24), sines, wavelength=0.5, pixel=2, na=0.068),
        "holograms": us.NearField((48, 48), us.FreeSpace([2e-4, 5e-4, 9e-4, 15e-4], **LIGHT)),
        "modulator": us.NearField((48, 48), us.FreeSpace(8e-4, **LIGHT), masks=masks),
        "own": Screens(phases),
    }


INSTRUMENTS = instruments()


class Job:
    """An instrument with a sample, its true light and its counts."""

    def __init__(self, name):
        self.name, self.A, rng = name, INSTRUMENTS[name], np.random.default_rng(1)
        self.x = scans.specimen(self.A.signal_shape, rng)
        if name == "lone pattern":
            rows, columns = np.indices(self.x.shape) - 24
            self.x *= (np.hypot(rows, columns) < 9) & (rows + 2 * columns < 7)
        light = us.measure(self.A, self.x).astype(float)
        self.light = light * PHOTONS / light.mean()
        self.y = rng.poisson(self.light).astype(float)
        self.usual = self.solve()

    def solve(self, y=None, **options):
        return us.reconstruct(self.A, self.y if y is None else y, **options)

    def miss(self, result, unit=1):
        """How far the fit's amplitudes are from the truth's, which no symmetry changes."""
        model = unit * us.measure(result.operator, result.x).astype(float)
        return np.linalg.norm(model**0.5 - self.light**0.5) / self.light.sum() ** 0.5

    def assert_as_good(self, result, unit=1):
        assert result.converged, result.message
        assert result.reason is None
        assert self.miss(result, unit) < 1.5 * self.miss(self.usual)


job_of = cache(Job)


@pytest.fixture(params=INSTRUMENTS)
def job(request):
    return job_of(request.param)


def some_pixels(job, count):
    """A mask over one frame, of pixels that are not among its brightest."""
    pattern, chosen = job.light.mean(axis=0), np.zeros(job.light.shape[1:], bool)
    dim = np.flatnonzero(pattern < np.quantile(pattern, 0.8))
    chosen.flat[np.random.default_rng(2).choice(dim, count, replace=False)] = True
    return chosen


def test_each_option_has_its_test():
    options = set(inspect.signature(us.reconstruct).parameters) - {"A", "y"}
    assert {f"test_{option}" for option in options} <= globals().keys()


def test_defaults(job):
    assert job.usual.converged, job.usual.message
    assert job.miss(job.usual) < 0.5 / PHOTONS**0.5  # The counts' own distance from the light.


def test_hot_pixels_are_left_out(job):
    result = job.solve(job.y + 5 * job.y.max() * some_pixels(job, 3))
    job.assert_as_good(result)
    assert "hot or dead pixels" in result.message


def test_real(job):
    result = job.solve(real=True)
    assert result.x.dtype.kind == "f"
    assert result.reason in set(Reason)
    assert not result.converged


def test_noise(job):
    job.assert_as_good(job.solve(noise=us.PoissonNoise()))
    assert not job.solve(100 * job.y, noise=us.PoissonNoise()).converged


def test_prior(job):
    inside = np.ones(job.x.shape, bool)
    inside[:21, :24] = False
    light = us.measure(job.A, job.x * inside)
    y = np.random.default_rng(0).poisson(light * PHOTONS / light.mean())
    assert not job.solve(y, prior=us.priors.Support(inside)).x[~inside].any()


def test_color_axis(job):
    result = job.solve(da.from_array(np.array([job.y] * 2)), color_axis=0).compute()
    assert result.converged.all()
    assert result.reason.tolist() == [None, None]
    with pytest.raises(ValueError, match="color_axis"):
        job.solve(color_axis=0)


def test_valid(job):
    bad = some_pixels(job, 20)
    result, other = (job.solve(np.where(bad, value, job.y), valid=~bad) for value in (0, 1e5))
    job.assert_as_good(result)
    np.testing.assert_array_equal(result.x, other.x)


def test_saturation(job):
    level = np.quantile(job.y, 0.998).round()
    result = job.solve(np.minimum(job.y, level), saturation=level)
    assert result.converged, result.message
    assert "used as lower bounds" in result.message
    model = us.measure(result.operator, result.x)[job.y >= level]
    assert model.mean() == pytest.approx(job.light[job.y >= level].mean(), rel=0.05)


def test_background(job):
    job.assert_as_good(job.solve(job.y + 300, background=300))


def test_exposure(job):
    job.assert_as_good(job.solve(exposure=np.full(len(job.y), 1e12)), unit=1e12)


@pytest.mark.parametrize("option", ["background", "exposure"])
def test_what_is_asked_to_be_learned_is_reported(job, option):
    if job.name == "lone pattern":
        with pytest.raises(ValueError, match=option):
            job.solve(**{option: "auto"})
    else:
        assert np.isfinite(getattr(job.solve(**{option: "auto"}), option)).all()


def test_refine(job):
    assert job.solve(refine=()).operator is job.A
    with pytest.raises(ValueError, match="refine"):
        job.solve(refine="colour")


def test_method(job):
    result = job.solve(method="projections", max_passes=60)
    assert result.operator is job.A
    assert not np.array_equal(result.x, job.solve(max_passes=60).x)


def test_x0(job):
    assert job.solve(x0=job.x, max_passes=6).residual < job.solve(max_passes=6).residual


def test_seed(job):
    np.testing.assert_array_equal(job.solve(seed=0).x, job.usual.x)
    job.assert_as_good(job.solve(seed=1))


def test_tol(job):
    assert job.solve(job.light, tol=0.03).passes < job.solve(job.light, tol=1e-5).passes


@pytest.mark.parametrize("most", [3, 10, 45, 100])
def test_max_passes(job, most):
    seen = []
    result = job.solve(max_passes=most, callback=seen.append)
    assert max(it.passes for it in [*seen, result]) == result.passes <= most


def test_threads(job):
    job.assert_as_good(job.solve(threads=1))


def test_progress(job, capsys):
    job.solve(progress="my label", max_passes=10)
    assert "my label" in capsys.readouterr().err


def test_callback(job):
    seen = []
    result = job.solve(callback=seen.append)
    np.testing.assert_array_equal(result.x, job.usual.x)
    assert {it.x.shape for it in seen} == {job.x.shape}
    passes = [0, *(it.passes for it in seen), result.passes]
    assert 0 <= np.diff(passes).min() <= np.diff(passes).max() <= max(12, result.passes / 10)


def test_the_manual_explains_every_reason():
    page = (Path(__file__).parents[1] / "docs/verdict.md").read_text("utf-8")
    assert re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE) == list(Reason)
