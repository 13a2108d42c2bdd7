import collections
import math

import numpy as np
import pytest

from feedline.order.permutation import shuffled


def order(size, seed=0, epoch=0):
    return shuffled(np.arange(size), size, seed, epoch)


def looks_uniform(counts, freedom):
    """By chi-squared, within five standard deviations."""
    statistic = ((counts - counts.mean()) ** 2).sum() / counts.mean()
    return statistic < freedom + 5 * math.sqrt(2 * freedom)


def test_it_is_a_permutation():
    for size in [*range(1, 70), 255, 256, 257, 4097, 100_003]:
        assert np.array_equal(np.sort(order(size, seed=size)), np.arange(size))


@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_every_order_of_a_few_samples_is_equally_likely(size):
    counts = collections.Counter(order(size, epoch=epoch).tobytes() for epoch in range(12_000))
    assert len(counts) == math.factorial(size)
    assert looks_uniform(np.array(list(counts.values())), len(counts) - 1)


@pytest.mark.parametrize("size", [7, 64, 65])
def test_any_sample_is_equally_likely_at_any_place_and_after_any_other(size):
    orders = np.array([order(size, seed) for seed in range(4000)])
    assert looks_uniform(np.bincount((orders * size + np.arange(size)).ravel()), size * (size - 1))
    pairs = np.bincount((orders[:, :-1] * size + orders[:, 1:]).ravel())
    assert looks_uniform(pairs[pairs > 0], size * (size - 1))


def test_seed_and_epoch_are_separate():
    assert len({order(50, seed, epoch).tobytes() for seed in range(5) for epoch in range(5)}) == 25


def test_a_huge_data_set_costs_nothing():
    indices = shuffled(np.arange(1000), 10**12, 0, 0)
    assert len(set(indices)) == 1000 and indices.min() >= 0 and 9 * 10**11 < indices.max() < 10**12
