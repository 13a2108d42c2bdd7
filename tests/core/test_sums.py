import itertools

import numpy as np
import pytest

from feedline.core.sums import sums
from tests.fn.checkers import noise


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32", "float16"])
@pytest.mark.parametrize("shape", [(2, 19, 23, 3), (2, 3, 17, 31), (1, 300, 2, 70), (2, 0, 300, 3)])
def test_sums_and_squares_over_any_axes(dtype, shape):
    values = noise(shape, dtype)
    for axes in (each for count in range(4) for each in itertools.combinations((1, 2, 3), count)):
        expected = np.float64(values).sum(axis=axes, keepdims=True)
        np.testing.assert_allclose(sums(values, axes), expected, rtol=0, atol=1e-8)
        for centres in (noise(expected.shape, "float64"), np.full((1, 1, 1, 1), 3), noise(shape, "float32", 1)):
            squares = np.square(np.float64(values) - centres).sum(axis=axes, keepdims=True)
            np.testing.assert_allclose(sums(values, axes, centres), squares, rtol=1e-12)
