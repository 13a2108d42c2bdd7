import numpy as np
import pytest
from scipy import stats

from feedline import DataError, PipelineError, fn, types
from tests.fn.checkers import check, first_batch, first_batches, given

COUNT = 20_000


def shares(values):
    return np.unique(values, return_counts=True)[1] / values.size


def test_uniform():
    values = first_batch(fn.random.uniform(range=(2, 6)), COUNT)
    assert 2 <= values.min() <= values.max() < 6
    np.testing.assert_allclose(shares(np.floor(values)), [0.25] * 4, atol=0.015)


@pytest.mark.parametrize(("dtype", "low"), [(types.FLOAT, 2**23), (types.FLOAT16, 1024), (types.BFLOAT16, 128)])
def test_rounding_never_reaches_the_end_of_the_range(dtype, low):
    values = first_batch(fn.random.uniform(range=(low, low + 2), dtype=dtype), 200)
    assert set(values.astype(float)) == {low, low + 1}


def test_uniform_integers_are_rounded_as_in_dali():
    values = first_batch(fn.random.uniform(range=(0, 2), dtype=types.INT32), COUNT)
    np.testing.assert_allclose(shares(values), [0.25, 0.5, 0.25], atol=0.015)


def test_uniform_among_values():
    values = first_batch(fn.random.uniform(values=[1, 5, 5, 9], shape=2), COUNT)
    assert (values.dtype, values.shape) == (np.float32, (COUNT, 2))
    np.testing.assert_allclose(shares(values), [0.25, 0.5, 0.25], atol=0.015)


def test_normal():
    values = first_batch(fn.random.normal(mean=[3, -3], stddev=2, shape=2), COUNT)
    expected = np.add.outer(2 * np.array([-1.96, -0.674, 0, 0.674, 1.96]), [3, -3])
    np.testing.assert_allclose(np.quantile(values, [0.025, 0.25, 0.5, 0.75, 0.975], axis=0), expected, atol=0.12)


def test_coin_flip():
    assert first_batch(fn.random.coin_flip(probability=0.2), COUNT).mean() == pytest.approx(0.2, abs=0.01)


def test_choice():
    plain, weighted, rows = first_batches(
        fn.random.choice(4),
        fn.random.choice(3, p=[0.1, 0, 0.9]),
        fn.random.choice([[1, 2], [3, 4]], shape=3),
        count=COUNT,
    )
    np.testing.assert_allclose(shares(plain), [0.25] * 4, atol=0.015)
    np.testing.assert_allclose(np.bincount(weighted) / COUNT, [0.1, 0, 0.9], rtol=0.1)
    assert rows.shape == (COUNT, 3, 2)
    assert np.unique(rows.reshape(-1, 2), axis=0).tolist() == [[1, 2], [3, 4]]


def test_each_sample_has_its_own_parameters():
    flags = given([0.0, 1.0])
    check(fn.random.coin_flip(probability=flags, shape=3), np.int32([[0] * 3, [1] * 3]))
    check(fn.random.normal(given([[0, 0]], fixed=True), mean=flags, stddev=0), np.float32([[0, 0], [1, 1]]))
    check(fn.random.uniform(range=[flags, flags]), np.float32([0, 1]))
    check(fn.random.uniform(values=[flags, flags], shape=2), np.float32([[0, 0], [1, 1]]))
    check(fn.random.choice([7, 8], p=[flags, 1 - flags]), np.int32([8, 7]))


def test_draws_are_independent():
    first, second, pair = first_batches(
        fn.random.uniform(), fn.random.uniform(), fn.random.normal(shape=2), count=COUNT
    )
    correlations = np.corrcoef([first, second, *pair.T, np.roll(first, 1)])
    np.testing.assert_allclose(correlations, np.eye(5), atol=0.03)


@pytest.mark.parametrize(("seed", "same"), [(None, False), (-1, False), (0, True)])
def test_an_own_seed_overrides_the_pipelines(seed, same):
    one, other = (first_batch(fn.random.uniform(seed=seed), 8, seed=number) for number in (1, 2))
    assert np.array_equal(one, other) == same


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: fn.random.uniform([0, 1]),
        lambda: fn.random.uniform(range=(1, 0)),
        lambda: fn.random.uniform(range=1),
        lambda: fn.random.uniform(range=(0, np.inf)),
        lambda: fn.random.uniform(values=[]),
        lambda: fn.random.uniform(range=(0, 1), values=[1]),
        lambda: fn.random.uniform(shape=-1),
        lambda: fn.random.uniform(given([[1]])),
        lambda: fn.random.uniform(seed=1.5),
        lambda: fn.random.normal(stddev=-1),
        lambda: fn.random.normal(mean=[1, 2]),
        lambda: fn.random.normal(mean=np.zeros((4, 4, 8)), shape=(4, 4, 1)),
        lambda: fn.random.coin_flip(probability=2),
        lambda: fn.random.coin_flip(probability=given([[0.5, 0.5]], fixed=True)),
        lambda: fn.random.choice(0),
        lambda: fn.random.choice(2.5),
        lambda: fn.random.choice(2, p=[0.5, 0.6]),
        lambda: fn.random.choice(3, p=[0.5, 0.5]),
    ],
)
def test_mistakes(mistake):
    with pytest.raises(PipelineError, match=r"fn\.random\."):
        mistake()


@pytest.mark.parametrize("wrong", [-1.0, np.nan])
@pytest.mark.parametrize(
    "draw",
    [
        lambda value: fn.random.coin_flip(probability=value),
        lambda value: fn.random.normal(stddev=value),
        lambda value: fn.random.uniform(range=[0, value]),
        lambda value: fn.random.choice(2, p=[value, 1 - value]),
    ],
)
def test_a_samples_wrong_parameter_names_it(draw, wrong):
    with pytest.raises(DataError, match="sample 1: `"):
        first_batch(draw(given([0.5, wrong])), 2)


@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (0.2, 0.2), (0.05, 3), (2, 5), (300, 100)])
def test_beta(alpha, beta):
    values = first_batch(fn.random.beta(alpha=alpha, beta=beta, dtype=types.FLOAT64), COUNT)
    assert stats.kstest(values, "beta", (alpha, beta)).pvalue > 1e-3


def test_beta_by_sample_and_by_element():
    values = first_batch(fn.random.beta(alpha=given([1.0, 9.0]), beta=[1, 3], shape=2), COUNT)
    np.testing.assert_allclose(values.reshape(-1, 2, 2).mean(axis=0), [[0.5, 0.25], [0.9, 0.75]], atol=0.01)


@pytest.mark.parametrize("weight", [1e-20, 1e20])
def test_beta_of_extreme_weights_is_in_range(weight):
    values = first_batch(fn.random.beta(alpha=weight, beta=weight), 1000)
    assert 0 <= values.min() <= values.max() <= 1
    assert values.mean() == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("wild", [0, -1, np.nan, np.inf, 1e-320, 1e300])
def test_beta_refuses_other_weights(wild):
    with pytest.raises(PipelineError, match="`alpha`"):
        fn.random.beta(alpha=wild)
    with pytest.raises(DataError, match="sample 1: `beta` must be a number from"):
        first_batch(fn.random.beta(beta=given([1.0, wild])), 2)


def test_every_permutation_is_as_likely():
    orders, counts = np.unique(first_batch(fn.random.permutation(4), COUNT), axis=0, return_counts=True)
    assert np.sort(orders).tolist() == [[0, 1, 2, 3]] * 24
    assert stats.chisquare(counts).pvalue > 1e-3
