import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unsquare as us
from reference import gaussian


@given(angle=st.floats(0, 1.5), phase=st.floats(-4, 4), scale=st.floats(1e-20, 1e20))
def test_unit_vectors_at_a_known_angle(angle, phase, scale):
    truth = scale * np.array([1, 0])
    estimate = scale * np.exp(1j * phase) * np.array([np.cos(angle), np.sin(angle)])
    assert us.squared_overlap(estimate, truth) == pytest.approx(np.cos(angle) ** 2)
    assert us.relative_error(estimate, truth) == pytest.approx(2 * np.sin(angle / 2), abs=1e-14)
    assert us.align(estimate, truth)[0] == pytest.approx(scale * np.cos(angle))


def test_each_item_of_a_batch_has_its_own_phase():
    truth = gaussian((3, 4, 5))
    estimate = truth * np.exp(1j * np.arange(3))[:, None, None]
    np.testing.assert_allclose(us.relative_error(estimate, truth, ndim=2), np.zeros(3), atol=1e-14)
    assert us.relative_error(estimate, truth) > 0.5


def test_integers_do_not_overflow_and_real_signals_stay_real():
    image = np.full((40, 40), 200, np.uint8)
    assert us.squared_overlap(image, image) == pytest.approx(1)
    np.testing.assert_array_equal(us.align(-1.0 * image, image), 1.0 * image, strict=True)


def test_zero_and_mismatched_signals():
    assert us.squared_overlap(np.zeros(3), np.ones(3)) == 0
    assert us.relative_error(np.zeros(3), np.ones(3)) == 1
    with pytest.raises(ValueError, match="all zero"):
        us.relative_error(np.ones(3), np.zeros(3))
    with pytest.raises(ValueError, match="one shape"):
        us.align(np.ones((2, 3)), np.ones((3, 2)))
