"""The core's model of a camera's flaws, against SciPy, and its derivatives."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st

import benches
import scans
import unsquare as us
from reference import gaussian
from test_scan_operators import SPACE, random_scan, scan_and_fit
from unsquare.backends import Cpu, cpu
from unsquare.operators.near_field import NO_RESPONSE


def some_flaws(shape, rng):
    return np.r_[0.15, 0.04, 0.01, 0.2, 0.1 + 0.3 * rng.random(np.prod(shape))]


def sensed(light, flaws):
    kernel = np.r_[flaws[2::-1], 1 - 2 * flaws[:3].sum(), flaws[:3]]
    for axis in (1, 2):
        light = sum(w * np.roll(light, step, axis) for step, w in enumerate(kernel, -3))
    return light / (1 + flaws[3] * light) + flaws[4:].reshape(light.shape[1:])


def assert_slopes(loss, state, slopes, rng):
    """``slopes`` are the derivatives by the real and imaginary parts."""
    for name, slope in slopes.items():
        step = 1e-6 * (gaussian if np.iscomplexobj(slope) else rng.standard_normal)(slope.shape)
        ahead, behind = (loss(state | {name: state[name] + sign * step}) for sign in (1, -1))
        assert np.vdot(slope, step).real == pytest.approx((ahead - behind) / 2, rel=1e-3), name


@given(st.tuples(st.integers(1, 37), st.integers(1, 37)), st.integers(0, 99))
def test_a_frame_of_any_shape(shape, seed):
    rng = np.random.default_rng(seed)
    light, flaws = 3 * rng.random((2, *shape)), some_flaws(shape, rng)
    expected = sensed(light, flaws)
    cpu.sense(light, flaws)
    np.testing.assert_allclose(light, expected, rtol=1e-12)


def test_flaws_of_the_wrong_size_are_refused():
    with pytest.raises(ValueError, match="stray light for each point"):
        cpu.sense(np.ones((1, 4, 4)), np.zeros(19))


@pytest.mark.parametrize("shape", [(64, 64), (9, 21)])
@pytest.mark.parametrize("options", [{"centered": False}, {"propagation": SPACE}])
def test_a_scan_through_a_flawed_camera_under_a_tilted_beam(shape, options):
    (A, x), rng = random_scan(shape, **options), np.random.default_rng(0)
    y = us.measure(A, x)
    scan, fit = scan_and_fit(A, y)
    flaws = some_flaws(shape, rng)
    state = {
        "object": fit["object"],
        "exposure": fit["exposure"],
        "tilt": 0.01 * rng.standard_normal((len(y), 2)),
        "blur": flaws[:3],
        "nonlinearity": flaws[3:4],
        "glow": flaws[4:].reshape(shape),
    }
    transfer = None if A.is_far else SPACE.transfer(shape)[0]

    def loss(state):
        light = []
        for place, tilt in zip(fit["positions"], state["tilt"], strict=True):
            ramp = np.exp(2j * np.pi * np.tensordot(tilt, np.indices(state["object"].shape), 1))
            z = scans.fields(fit["probe"], [place], state["object"] * ramp, transfer)
            light.append(np.sum(np.abs(z[0]) ** 2, axis=0))
        flaws = np.r_[state["blur"], state["nonlinearity"], state["glow"].ravel()]
        model = sensed(state["exposure"][:, None, None] * light, flaws)
        return np.sum((np.sqrt(model) - np.sqrt(y / y.mean())) ** 2)

    fit = replace(fit, noise=0).with_values(state)
    found, slopes = scan.evaluator(fit)(fit, state)
    assert found == pytest.approx(loss(state), rel=1e-6)
    assert_slopes(loss, state, {name: 2 * slopes[name] for name in state}, rng)


@pytest.mark.parametrize(("pixels", "binning"), [((18, 37), 1), ((11, 20), 1), ((7, 15), 2)])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_bench_through_a_flawed_camera(pixels, binning, threads):
    shape, rng, distances = (18, 37), np.random.default_rng(0), [1e-4, 3e-4, 4e-4]
    A = us.NearField(
        shape, benches.space(distances), pattern_shape=pixels, binning=binning, dtype=complex
    )
    y, engine = 3 * rng.random(A.measurement_shape), A.native
    rule = Cpu(1).gradient_rule("amplitude", engine.pack(y.reshape(1, -1), np.nan, 1))

    def run(state):
        of_x, of_flaws = np.empty((1, A.shape[1]), complex), np.zeros_like(state["flaws"])
        arrays = state["x"].reshape(1, -1), of_x, A.table, NO_RESPONSE, 0, False, None, threads
        losses, sums = engine.gradient(rule, *arrays, state["flaws"], of_flaws, state.get("warps"))
        slopes = {"x": 2 * of_x.reshape(shape), "flaws": of_flaws, "warps": sums[:, 9:11] @ [1, 1j]}
        return losses[:, 0].sum(), {name: slopes[name] for name in state}

    state = {"x": gaussian(shape), "flaws": some_flaws(shape, rng)}
    light = sensed(np.abs(benches.fields(state["x"], distances)) ** 2, state["flaws"])
    light = benches.binned(benches.middle(light, A.field_shape[1:]), binning)
    assert run(state)[0] == pytest.approx(np.sum((np.sqrt(light) - np.sqrt(y)) ** 2))
    for one in state, state | {"warps": 0.02 * gaussian((3,))}:
        assert_slopes(lambda near: run(near)[0], one, run(one)[1], rng)


@pytest.mark.parametrize("warp", [0, 0.03, 0.02j, -0.01 - 0.04j])
def test_a_warp_is_a_magnification_and_a_turn_about_the_middle(warp):
    shape = 40, 56
    x = 1 + scipy.ndimage.gaussian_filter(gaussian(shape), 2, mode="wrap")
    A = us.NearField(shape, benches.space([0.0]), dtype=complex)
    perfect, warps = np.zeros(4 + x.size), np.array([warp], complex)
    packed = A.native.amplitudes(x.reshape(1, -1), A.table, NO_RESPONSE, 0, 1, perfect, warps)
    rows, columns = np.indices(shape)
    seen = (rows - 20 + 1j * (columns - 28)) * (1 + warp) + 20 + 28j
    expected = scipy.ndimage.map_coordinates(
        np.abs(x) ** 2, [seen.real, seen.imag], order=5, mode="grid-wrap"
    )
    np.testing.assert_allclose(A.native.unpack(packed, 1).reshape(shape) ** 2, expected, atol=5e-3)


@pytest.mark.parametrize("warp", [np.nan, np.inf, 1e30, -7])
def test_a_wild_warp_stays_within_the_image(warp):
    A = us.NearField((8, 8), benches.space([0.0]), dtype=complex)
    arrays = np.ones((1, 64), complex), A.table, NO_RESPONSE, 0, 1, np.zeros(68)
    packed = A.native.amplitudes(*arrays, np.array([warp], complex))
    np.testing.assert_allclose(A.native.unpack(packed, 1), 1)
