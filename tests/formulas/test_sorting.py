"""A network of minima and maxima that sorts every sequence of 0 and 1 sorts every sequence."""

import numpy as np
import pytest

from feedline.formulas.sorting import in_order, median_of_sorted_columns


@pytest.mark.parametrize("count", range(1, 17))
def test_every_sequence_of_bits_is_sorted(count):
    bits = (np.arange(1 << count) >> np.arange(count)[:, np.newaxis] & 1).astype(np.uint8)
    np.testing.assert_array_equal(in_order(bits), np.sort(bits, axis=0))


@pytest.mark.parametrize("count", [17, 31, 33, 100])
def test_longer_sequences(count):
    values = np.random.default_rng(count).random((count, 300))
    np.testing.assert_array_equal(in_order(values), np.sort(values, axis=0))


@pytest.mark.parametrize(("height", "width"), [(1, 1), (1, 5), (7, 1), (3, 3), (3, 7), (5, 5), (9, 5), (15, 15)])
def test_the_median_of_a_window(height, width):
    random = np.random.default_rng(0)
    windows = np.sort(random.random((height, width, 2000)) ** random.uniform(0.1, 5, (width, 2000)), axis=0)
    np.testing.assert_array_equal(median_of_sorted_columns(windows), np.median(windows, axis=(0, 1)))
