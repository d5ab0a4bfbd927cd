"""`NearField` and the core's pass, against NumPy."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import benches
import unsquare as us
from benches import DISTANCES, binned, fields, middle, space
from reference import gaussian
from unsquare.backends import Cpu, cpu
from unsquare.operators.near_field import NO_RESPONSE

SHAPES = [(1, 1), (1, 7), (5, 3), (31, 64), (96, 96), (128, 129), (200, 300)]


def assert_close(found, expected, dtype):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= 300 * np.finfo(dtype).eps * np.abs(expected).max()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_fields_are_numpys(shape, masked, dtype):
    x, masks = gaussian(shape), gaussian((4, *shape), seed=1) if masked else None
    z, shifts = [1e-5, 1e-5, 0, -3e-5], np.random.default_rng(0).random((4, 2))
    A = us.NearField(shape, space(z, 0.5e-6, 1e-6), masks=masks, shifts=shifts, dtype=dtype)
    expected = fields(x, z, 1 if masks is None else masks, shifts, 0.5e-6, 1e-6)
    assert A.forward(x).dtype == dtype
    assert_close(A.forward(x), expected, dtype)
    assert_close(us.measure(A, x), np.abs(expected) ** 2, dtype)


@given(st.data())
def test_any_camera_crops_and_bins_and_has_the_adjoint(data):
    shape = data.draw(st.tuples(st.integers(1, 40), st.integers(1, 40)))
    binning = data.draw(st.integers(1, min(4, *shape)))
    pixels = tuple(data.draw(st.integers(1, n // binning)) for n in shape)
    count, masked = data.draw(st.integers(1, 5)), data.draw(st.booleans())
    pixel = data.draw(st.sampled_from([3e-7, 4e-6]))  # The first has waves that fade.
    x, masks = gaussian(shape), gaussian((count, *shape), seed=1) if masked else None
    z = np.linspace(-2e-6, 1e-4, count)
    A = us.NearField(
        shape,
        space(z, pixel=pixel),
        masks=masks,
        pattern_shape=pixels,
        binning=binning,
        dtype=complex,
    )
    seen = middle(fields(x, z, masks if masked else 1, pixel=pixel), np.multiply(pixels, binning))
    np.testing.assert_allclose(A.forward(x), seen, atol=1e-10)
    np.testing.assert_allclose(us.measure(A, x), binned(np.abs(seen) ** 2, binning), atol=1e-9)
    w = gaussian(seen.shape, seed=2)
    assert np.vdot(A.backward(w), x) == pytest.approx(np.vdot(w, seen), abs=1e-9)


@pytest.mark.parametrize("distance", [0.5, -40.0, 1e3])
def test_single_precision_holds_at_any_distance(distance):
    x = gaussian((48, 40))
    found = us.NearField(x.shape, space(distance)).forward(x)
    exact = np.fft.ifft2(space(distance).transfer(x.shape) * np.fft.fft2(x))
    assert_close(found, exact, np.complex64)


def test_a_gaussian_beam_spreads_as_its_closed_form_says():
    waist, at = 40e-6, (np.arange(256) - 128) * benches.PIXEL
    squares = at[:, None] ** 2 + at**2
    rayleigh = np.pi * waist**2 / benches.WAVELENGTH
    y = us.measure(us.NearField((256, 256), space(2 * rayleigh)), np.exp(-squares / waist**2))
    np.testing.assert_allclose(y[0], np.exp(-2 * squares / (5 * waist**2)) / 5, atol=1e-5)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("threads", [1, 2, 3])
def test_the_fused_pass_is_the_two_products(masked, threads):
    shape = (150, 260)
    masks = gaussian((3, *shape), seed=1).astype(np.complex64) if masked else None
    A = us.NearField(shape, space(DISTANCES[:3]), masks=masks, pattern_shape=(141, 200))
    x, weights = gaussian(shape), np.random.default_rng(0).random(A.measurement_shape)
    backend, rows = Cpu(threads), np.array([x.ravel(), 2 * x.ravel()], np.complex64)
    rule = backend.weights_rule(A.to_packed(weights.reshape(1, -1).astype("f4"), 0, backend))
    A.run_pass(rule, rows, out := np.empty_like(rows), 0.5, backend)
    expected = A.backward(weights * A.forward(x)).ravel() / 4
    assert_close(out, np.array([expected, 2 * expected]), np.complex64)


@pytest.mark.parametrize(("masked", "binning"), [(False, 1), (True, 1), (False, 2), (True, 3)])
def test_each_slope_is_that_of_the_loss(masked, binning):
    rng, shape = np.random.default_rng(0), (18, 27)
    x, masks = gaussian(shape), gaussian((3, *shape), seed=1) if masked else None
    A = us.NearField(
        shape,
        space(DISTANCES[:3] / 20),
        masks=masks,
        pattern_shape=(5, 8),
        binning=binning,
        dtype=complex,
    )
    y, levels = 3 * rng.random(A.measurement_shape), rng.uniform(-1, 1, (3, *shape))
    table = A.table + rng.random((3, 4))
    state = {
        "x": x,
        "table": table,
        "background": 0.3,
        "response": np.array(NO_RESPONSE) + masked * gaussian(8) / 5,
    }

    def loss(x, table, background, response):
        shown = masks * np.polynomial.chebyshev.chebval(levels, response) if masked else 1
        z = fields(x, table[:, 0] * benches.WAVELENGTH, shown, table[:, 1:3])
        light = binned(middle(np.abs(z) ** 2, A.field_shape[1:]), binning)
        return np.sum((np.sqrt(table[:, 3, None, None] * light + background) - np.sqrt(y)) ** 2)

    engine = cpu.near_field(A.grid, A.table, masks, levels if masked else None, 1)
    rule = Cpu(1).gradient_rule("amplitude", engine.pack(y.reshape(1, -1), np.nan, 1))
    of_x = np.empty((1, x.size), complex)
    losses, sums = engine.gradient(
        rule, x.reshape(1, -1), of_x, table, state["response"].tolist(), 0.3, True, None, 1
    )
    assert losses[:, 0].sum() == pytest.approx(loss(**state))
    slopes = {
        "x": 2 * of_x.reshape(shape),
        "table": sums[:, :4] / np.c_[np.ones((3, 3)), table[:, 3]],
        "background": sums[:, 8].sum(),
        "response": 2 * sums[:, 11:].sum(axis=0).view(complex),
    }
    for name, slope in slopes.items():
        step = 1e-5 * (
            gaussian(np.shape(slope), seed=3)
            if np.iscomplexobj(slope)
            else rng.normal(size=np.shape(slope))
        )
        ahead, behind = (loss(**state | {name: state[name] + sign * step}) for sign in (1, -1))
        assert np.vdot(slope, step).real == pytest.approx((ahead - behind) / 2, rel=1e-5, abs=1e-14)


@pytest.mark.parametrize("shape", [(1, 2), (3, 3), (33, 7), (70, 65)])
def test_the_slow_phase_the_anchor_and_the_roughness_have_their_gradients(shape):
    rng = np.random.default_rng(0)
    base, anchor, target = gaussian((3, *shape))
    scales, down, across = rng.random(shape), rng.random((3, shape[0])), rng.random((2, shape[1]))
    u = rng.normal(size=2 * base.size + 6)

    def parts(u):
        v = base + scales * u[:-6].view(complex).reshape(shape)
        x = v * np.exp(1j * down.T @ u[-6:].reshape(3, 2) @ across)
        rough = sum(np.sum(np.abs(np.diff(x, 2, axis)) ** 2) for axis in (0, 1))
        return x, np.array(
            [np.sum(np.abs(x - target) ** 2), 0.7 * np.sum(np.abs(v - anchor) ** 2), 0.2 * rough]
        )

    unknown, x, out = (
        cpu.image_chart(base, scales, down, across, anchor, 0.7, 2),
        np.empty_like(base),
        np.empty_like(u),
    )
    unknown.compose(u[:-6], u[-6:], x)
    np.testing.assert_allclose(x, parts(u)[0], atol=1e-12)
    rough = cpu.curvature(x, 0.2, gradient := x - target, 2)
    pulled = unknown.decompose(u[:-6], gradient, out[:-6], out[-6:])
    assert [pulled, 0.2 * rough] == pytest.approx(parts(u)[1][1:])
    step = 1e-6 * rng.normal(size=len(u))
    assert 2 * out @ step == pytest.approx(
        (parts(u + step)[1] - parts(u - step)[1]).sum() / 2, rel=1e-5
    )


def test_it_is_a_linear_operator_unless_the_camera_bins():
    A = us.NearField((6, 8), space(DISTANCES), pattern_shape=(3, 5), dtype=complex)
    matrix = A @ np.eye(48)
    np.testing.assert_allclose(A.H @ np.eye(60), matrix.conj().T, atol=1e-12)
    assert A.squared_norm == pytest.approx(np.sum(np.abs(matrix) ** 2))
    with pytest.raises(ValueError, match="does not bin"):
        A.replace(binning=2, pattern_shape=None) @ np.ones(48)


def test_a_copy_is_the_same_instrument():
    masks = gaussian((4, 12, 10))
    A = us.NearField((12, 10), space(DISTANCES), masks=masks, binning=2, shifts=np.ones((4, 2)))
    x = gaussian((12, 10))
    y = us.measure(A, x)
    masks[:] = 0
    held = pickle.loads(pickle.dumps(A.holding("distance")))
    assert np.array_equal(us.measure(held, x), y)
    assert set(A.parameters) - set(held.parameters) == {"distance"}


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: space(1e-3, wavelength=-633e-9), "wavelength"),
        (lambda: space(1e-3, pixel=0), "pixel"),
        (lambda: space(3e-3, pixel=4), "one unit"),
        (lambda: space(3e3, pixel=4), "one unit"),
        (lambda: space(3e-3, wavelength=0.633), "one unit"),
        (lambda: space([1e-3, np.nan]), "distance"),
        (lambda: space([]), "distance"),
        (lambda: us.NearField((8, 8), 1e-3), "FreeSpace"),
        (lambda: us.NearField((8, 8, 8), space(1e-3)), "shape"),
        (lambda: us.NearField((8, 8), space(DISTANCES), masks=np.ones((3, 8, 8))), "3 masks.* 4"),
        (lambda: us.NearField((8, 8), space(1e-3), masks=np.ones((3, 8, 9))), "masks"),
        (lambda: us.NearField((8, 8), space(1e-3), binning=9), "binning"),
        (
            lambda: us.NearField((8, 8), space(1e-3), binning=2, pattern_shape=(5, 4)),
            "pattern_shape",
        ),
        (lambda: us.NearField((8, 8), space(DISTANCES), shifts=np.ones((3, 2))), "shifts"),
        (lambda: us.NearField((10**6, 10**6), space(1e-3)), "memory"),
        (
            lambda: us.reconstruct(us.NearField((8, 8), space(DISTANCES)), np.ones((3, 8, 8))),
            "4 distances",
        ),
    ],
)
def test_bad_geometry_is_named(make, words):
    with pytest.raises((ValueError, TypeError, MemoryError), match=words):
        make()
