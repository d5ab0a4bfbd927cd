import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unsquare as us
from reference import (
    diffraction_matrix,
    distance,
    explicit_data_matrix,
    gaussian,
    numpy_backward,
    numpy_forward,
    tolerance,
)
from unsquare import _core
from unsquare.stacks.centering import with_centering

PRECISIONS = [np.complex64, np.complex128]
TRANSFORMS = ["auto", "fftw"]
both_transforms = pytest.mark.parametrize("transform", TRANSFORMS)

SMALL = [
    ((1,), None),
    ((2,), None),
    ((97,), None),
    ((360,), None),
    ((13,), (29,)),
    ((131,), (391,)),
    ((3,), (256,)),
    ((1, 1), None),
    ((1, 1), (16, 17)),
    ((1, 37), None),
    ((37, 1), None),
    ((5, 7), None),
    ((16, 16), None),
    ((17, 19), None),
    ((3, 107), None),
    ((2, 64), None),
    ((12, 32), None),
    ((2, 3, 64), None),
    ((11, 13), None),
    ((4, 5), (9, 5)),
    ((9, 11), (20, 41)),
    ((1, 1, 1), None),
    ((2, 3, 2), (3, 3, 4)),
    ((7, 5, 9), None),
    ((17, 3, 5), (18, 4, 7)),
    ((3, 4, 17), (5, 5, 18)),
    # Enough rows and columns for FFTW to take them apart, with either side of two axes.
    ((24, 25), None),
    ((17, 3), (33, 26)),
    ((4, 5, 7), (5, 6, 27)),
    ((7, 4, 5), (27, 5, 6)),
]

LARGE = [
    ((128, 129), None),
    ((343, 250), None),
    ((82, 1280), None),
    ((211, 214), None),
    ((143, 97), (286, 194)),
    ((1024, 1030), None),
    ((4096, 20), None),
    ((2, 9973), None),
    ((10007,), None),
    ((65536,), None),
    ((50001,), (109 * 1000,)),
    ((30, 33, 35), (31, 40, 35)),
    ((64, 64, 3), None),
    # Rows of whole packs: each first radix, a short last strip, long rows, a plane out of cache.
    ((286, 256), None),
    ((12, 320), None),
    ((40, 7, 64), None),
    ((8, 16384), None),
    ((8, 5184), None),
    ((1048, 576), None),
]


@both_transforms
@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("centered", [False, True])
@pytest.mark.parametrize(("shape", "pattern"), SMALL, ids=str)
def test_products_match_the_explicit_matrix(shape, pattern, centered, dtype, transform):
    masks = gaussian((3, *shape), 1, dtype)
    A = us.CodedDiffraction(
        masks, ndim=len(shape), pattern_shape=pattern, centered=centered, transform=transform
    )
    matrix = diffraction_matrix(masks, pattern, centered)
    x, z = gaussian(shape, 2, dtype), gaussian(A.measurement_shape, 3, dtype)
    weights = gaussian(A.measurement_shape, 4, np.float32)
    D = explicit_data_matrix(matrix, weights)

    assert A.forward(x).dtype == dtype
    assert distance(A.forward(x).ravel(), matrix @ x.ravel()) < tolerance(dtype)
    assert distance(A.forward(x.real).ravel(), matrix @ x.real.ravel()) < tolerance(dtype)
    assert distance(A.backward(z).ravel(), matrix.conj().T @ z.ravel()) < tolerance(dtype)
    assert distance(us.data_matrix(A, weights) @ x.ravel(), D @ x.ravel()) < tolerance(dtype)
    np.testing.assert_array_equal(A.masks, masks)


def check_against_numpy(A, masks, x):
    weights = gaussian(A.measurement_shape, 4, np.float32)
    z = numpy_forward(masks, x, A.pattern_shape, A.centered)
    back = numpy_backward(masks, weights * z, A.centered)
    scale = x.size / np.linalg.norm(masks.astype(complex)) ** 2
    assert distance(A.forward(x), z) < tolerance(A.dtype)
    assert distance(us.measure(A, x), np.abs(z) ** 2) < 2 * tolerance(A.dtype)
    assert distance(A.backward(weights * z), back) < tolerance(A.dtype)
    assert distance(us.data_matrix(A, weights).forward(x), scale * back) < tolerance(A.dtype)


@both_transforms
@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize(("shape", "pattern"), LARGE, ids=str)
def test_large_products_match_numpy(shape, pattern, dtype, transform):
    A = us.CodedDiffraction.random(
        shape,
        3,
        seed=0,
        dtype=dtype,
        pattern_shape=pattern,
        centered=shape[0] % 8 != 0,
        transform=transform,
    )
    check_against_numpy(A, A.masks, gaussian(shape, 2, dtype))


@both_transforms
@given(
    axes=st.lists(
        st.tuples(st.integers(1, 40), st.sampled_from([0, 0, 1, 7])), min_size=1, max_size=3
    ),
    n_masks=st.integers(1, 5),
    centered=st.booleans(),
    dtype=st.sampled_from(PRECISIONS),
    order=st.sampled_from("CF"),
    step=st.sampled_from([1, 2, -1]),
)
def test_any_shape_and_strides(transform, axes, n_masks, centered, dtype, order, step):
    shape = tuple(size for size, _ in axes)
    wide = (*shape[:-1], shape[-1] * abs(step))
    masks = np.array(gaussian((n_masks, *wide), 1, dtype), order=order)[..., ::step]
    x = np.array(gaussian(wide, 2, dtype), order=order)[..., ::step]
    x.flags.writeable = False
    pattern = tuple(size + extra for size, extra in axes)
    A = us.CodedDiffraction(
        masks, ndim=len(shape), pattern_shape=pattern, centered=centered, transform=transform
    )
    check_against_numpy(A, masks, x)


@both_transforms
@pytest.mark.parametrize("shape", [(5, 7), (33, 47), (400, 401), (1001,)], ids=str)
def test_a_batch_equals_its_items_on_any_number_of_threads(shape, transform):
    A = us.CodedDiffraction.random(shape, 2, kind="phase", seed=0, transform=transform)
    D = us.data_matrix(A, gaussian(A.measurement_shape, 1, np.float32))
    x = gaussian((2, 3, *shape), 2, np.complex64)
    z = A.forward(x)
    for product, values in [(A.forward, x), (A.backward, z), (D.forward, x)]:
        np.testing.assert_array_equal(product(values)[1, 1], product(values[1, 1], threads=1))


@both_transforms
@pytest.mark.parametrize("n_masks", [2, 10, 18])
@pytest.mark.parametrize("shape", [(136, 128), (130, 135), (16, 1100), (16411,)], ids=str)
def test_threads_that_share_out_the_masks_add_up_to_the_same(shape, n_masks, transform):
    A = us.CodedDiffraction.random(shape, n_masks, seed=0, transform=transform)
    check_against_numpy(A, A.masks, gaussian(shape, 2, np.complex64))


@pytest.mark.parametrize("odd", [127, 128, -128, -129, 0.5, 1e-30, 1e15])
def test_masks_are_kept_exactly_whether_or_not_they_fit_in_bytes(odd):
    masks = np.ones((3, 64, 192), np.complex64)
    masks[2, -1, -1] = 1j * odd
    np.testing.assert_array_equal(us.CodedDiffraction(masks).masks, masks)


@both_transforms
@pytest.mark.parametrize("dtype", PRECISIONS)
def test_the_result_does_not_depend_on_where_arrays_lie_in_memory(dtype, transform):
    A = us.CodedDiffraction.random(
        (48, 64), 9, kind="phase", seed=0, dtype=dtype, transform=transform
    )
    engine, x = A.engine(1, 1), gaussian((1, A.shape[1]), 1, dtype)
    rule = _core.weights_rule(engine.pack(gaussian((1, A.shape[0]), 2, A.real_dtype), 0, 1))
    room, results = np.empty((1, x.size + 8), dtype), set()
    for skip in range(8):
        engine.run_pass(rule, x, out := room[:, skip : skip + x.size], 0.3, 1)
        results.add(out.tobytes())
    assert len(results) == 1


@both_transforms
@pytest.mark.parametrize("pattern", [(19, 21), (23, 25), (27, 25)], ids=str)
def test_nan_in_one_call_does_not_reach_the_next(pattern, transform):
    A = us.CodedDiffraction.random((19, 21), 2, seed=0, pattern_shape=pattern, transform=transform)
    A.forward(np.full((19, 21), np.nan))
    A.backward(np.full(A.measurement_shape, np.nan))
    check_against_numpy(A, A.masks, gaussian((19, 21)))


@both_transforms
@pytest.mark.parametrize("shape", [(101,), (1001,), (9, 11), (27, 25), (5, 7, 29)], ids=str)
def test_a_rule_finds_zeros_in_the_lanes_that_pad_a_pattern(shape, transform):
    A = us.CodedDiffraction.random(shape, 3, seed=0, transform=transform)
    engine, x = A.engine(1, 1), gaussian((1, A.shape[1]), 1, np.complex64)
    padding = engine.pack(np.zeros((1, A.shape[0]), np.float32), 1, 1).astype(np.uint8)
    rule = _core.bands_rule(padding, np.ones((1, 2), np.float32))
    engine.run_pass(rule, x * np.float32("nan"), np.empty_like(x), 1, 1)
    measured, padded = engine.run_pass(rule, x, np.empty_like(x), 1, 1).ravel()
    assert measured == pytest.approx(3 * np.linalg.norm(x) ** 2, rel=1e-5)
    assert padded == 0


def uses_fftw(A):
    return A.engine(1, 1).layout().startswith("FFTW")


@pytest.mark.parametrize(("shape", "pattern"), SMALL + LARGE, ids=str)
def test_fftw_takes_every_shape_when_asked(shape, pattern):
    assert uses_fftw(us.CodedDiffraction.random(shape, 1, pattern_shape=pattern, transform="fftw"))


@pytest.mark.parametrize(
    ("shape", "fftw"),
    [((10007,), True), ((8, 8), True), ((451, 533), False), ((2**18,), False)],
    ids=str,
)
def test_auto_leaves_to_fftw_what_strips_do_no_quicker(shape, fftw):
    A = us.CodedDiffraction.random(shape, 1)
    assert (A.transform, uses_fftw(A)) == ("auto", fftw)


def test_operators_made_from_another_keep_its_transform():
    masks = gaussian((2, 51, 53)) * np.reshape([1, 5], (2, 1, 1))
    A = us.CodedDiffraction(masks, transform="fftw")
    for made in (pickle.loads(pickle.dumps(A)), A.make_conditioned()[0], with_centering(A, True)):
        assert made is not A
        assert (made.transform, uses_fftw(made)) == ("fftw", True)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("shape", [(1000,), (50, 70), (6, 7, 30)], ids=str)
def test_fftw_reconstructs(shape, real):
    A = us.CodedDiffraction.random(shape, 4, seed=0, transform="fftw")
    x = gaussian(shape, 1, np.float32 if real else np.complex64)
    result = us.reconstruct(A, np.abs(numpy_forward(A.masks, x)) ** 2, real=real)
    assert result.converged
    assert us.relative_error(result.x, x) < 1e-3


def test_it_is_a_linear_operator_on_flat_arrays():
    masks = gaussian((2, 3, 4))
    A, matrix = us.CodedDiffraction(masks), diffraction_matrix(masks)
    assert distance(A @ np.eye(12), matrix) < 1e-12
    assert distance(A.H @ np.eye(24), matrix.conj().T) < 1e-12
    assert distance(A.T @ np.ones(24), matrix.sum(axis=0)) < 1e-12


@pytest.mark.parametrize(
    ("kind", "moduli", "values"),
    [("quaternary", [1], 4), ("sign", [1], 2), ("binary", [0, 1], 2), ("octanary", [0.5, 3], 8)],
)
def test_random_masks_use_their_alphabet(kind, moduli, values):
    masks = us.CodedDiffraction.random((64, 64), 4, kind=kind, seed=0).masks
    assert len(np.unique(masks)) == values
    np.testing.assert_allclose(np.unique(np.round(np.abs(masks) ** 2, 4)), moduli)
    assert np.mean(np.abs(masks) ** 2) == pytest.approx(0.5 if kind == "binary" else 1, abs=0.03)


def test_the_seed_decides_the_masks():
    first, again, other = (
        us.CodedDiffraction.random(9, 2, kind="phase", seed=s) for s in (1, 1, 2)
    )
    np.testing.assert_array_equal(first.masks, again.masks)
    assert not np.array_equal(first.masks, other.masks)


def test_masks_are_copied():
    masks = gaussian((2, 4, 4))
    A, expected = us.CodedDiffraction(masks), masks.copy()
    masks[:] = 0
    np.testing.assert_array_equal(A.masks, expected)


def test_ndim_says_what_a_matrix_of_masks_is():
    assert us.CodedDiffraction(np.ones((3, 5)), ndim=2).measurement_shape == (1, 3, 5)
    assert us.CodedDiffraction(np.ones((3, 5)), ndim=1).signal_shape == (5,)


def test_pickling_keeps_every_setting():
    A = us.CodedDiffraction.random((9,), 2, seed=0, pattern_shape=(13,), centered=True)
    D = us.data_matrix(A, gaussian((2, 13), 1, float))
    x = gaussian(9)
    for operator in (A, D):
        copy = pickle.loads(pickle.dumps(operator))
        np.testing.assert_array_equal(copy.forward(x), operator.forward(x))


ONES = np.ones((2, 4, 5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: us.CodedDiffraction(np.ones((3, 5))), "ndim=2 or ndim=1"),
        (lambda: us.CodedDiffraction(np.ones((2,) * 5)), r"\(L, \*shape\)"),
        (lambda: us.CodedDiffraction(1.0), r"\(L, \*shape\)"),
        (lambda: us.CodedDiffraction(ONES[:0]), "empty"),
        (lambda: us.CodedDiffraction(ONES * np.nan), "finite"),
        (lambda: us.CodedDiffraction(ONES * np.inf), "finite"),
        (lambda: us.CodedDiffraction([[["a"]]]), "numbers"),
        (lambda: us.CodedDiffraction(ONES, pattern_shape=(4, 4)), r"at least the masks' \(4, 5\)"),
        (lambda: us.CodedDiffraction(ONES, pattern_shape=(8,)), "each axis"),
        (lambda: us.CodedDiffraction(ONES, transform="FFTW"), r"transform among \['auto', 'fftw'"),
        (lambda: us.CodedDiffraction.random((4, 0), 2), "positive"),
        (lambda: us.CodedDiffraction.random((4, 4), 0), "n_masks"),
        (lambda: us.CodedDiffraction.random(4, 2, kind="ternary"), "quaternary"),
        (lambda: us.CodedDiffraction(ONES).forward(np.ones((5, 4))), r"shape \(4, 5\)"),
        (lambda: us.CodedDiffraction(ONES).forward(np.ones((4, 5, 3))), "come first"),
        (lambda: us.CodedDiffraction(ONES).backward(np.ones((4, 5))), r"shape \(2, 4, 5\)"),
        (lambda: us.data_matrix(us.CodedDiffraction(ONES), ONES[0]), r"shape \(2, 4, 5\)"),
        (lambda: us.data_matrix(us.CodedDiffraction(ONES), ONES * 1j), "real weights"),
        (lambda: us.data_matrix(us.CodedDiffraction(ONES), ONES * np.nan), "finite"),
        (lambda: us.data_matrix(us.CodedDiffraction(ONES * 0), ONES), "not zero"),
    ],
)
def test_bad_input_says_what_was_expected(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: us.CodedDiffraction.random((10**6, 10**6), 4),
        lambda: us.CodedDiffraction(ONES, pattern_shape=(2**40, 2**40)),
        lambda: us.CodedDiffraction(np.broadcast_to(1.0, (4, 10**6, 10**6))),
        lambda: us.CodedDiffraction(ONES).forward(np.broadcast_to(1.0, (10**12, 4, 5))),
        lambda: us.Dense.gaussian(10**7, 10**7),
    ],
)
def test_what_cannot_fit_is_refused(call):
    with pytest.raises(us.TooLargeError, match="GiB"):
        call()
