import numpy as np
import pytest

from unsquare import preprocess

Y = np.array([-1, 0, 0.5, 1, 3, 10])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (preprocess.optimal(4), [-1, -1, -1 / 3, 0, 1 / 2, 9 / 11]),
        (preprocess.optimal(4.5, real=True), [-1 / 2, -1 / 2, -1 / 5, 0, 2 / 5, 3 / 4]),
        (preprocess.positive_part(4), [0, 0, 0, 0, 1 / 2, 9 / 11]),
        (preprocess.floored(), [-40, -40, -0.999001, 0, 0.666556, 0.899955]),
        (preprocess.inverse(), [-40, -40, -1, 0, 2 / 3, 0.9]),
        (preprocess.mild(), [-10, -10, -5 / 6, 0, 20 / 31, 90 / 101]),
        (preprocess.subset(), [0, 0, 0, 0, 1, 1]),
        (preprocess.trimming(), [-1, 0, 0.5, 1, 3, 0]),
        (preprocess.plain(), Y),
    ],
)
def test_values_worked_by_hand(function, expected):
    np.testing.assert_allclose(function(Y), expected, atol=1e-6)
    assert function(Y.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize(("delta", "real"), [(1, False), (0.5, True), (np.nan, False)])
def test_delta_must_exceed_the_threshold(delta, real):
    with pytest.raises(ValueError, match="threshold"):
        preprocess.optimal(delta, real=real)
