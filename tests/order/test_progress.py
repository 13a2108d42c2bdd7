import itertools

import pytest

from tests.runtime.support import indices, numbered


@pytest.fixture(scope="module")
def orders():
    pipeline = numbered(20)
    return [indices(pipeline) for _ in range(4)]


def take(pipeline, count):
    return indices(itertools.islice(pipeline, count))


def test_the_first_peek_does_not_count_but_later_ones_do(orders):
    pipeline = numbered(20)
    assert [take(pipeline, 1) for _ in range(3)] == [orders[0][:4], orders[0][:4], orders[1][:4]]


def test_a_peek_whose_iterator_lives_on_does_not_count(orders):
    pipeline = numbered(20)
    peek = iter(pipeline)
    next(peek)
    assert indices(pipeline) == orders[0]
    with pytest.raises(RuntimeError, match="loop is over"):
        next(peek)
    assert indices(pipeline) == orders[1]


def test_a_peek_keeps_a_restored_position(orders):
    pipeline = numbered(20)
    pipeline.load_state_dict(pipeline.state_dict() | {"epoch": 2, "position": 8})
    assert take(pipeline, 1) == orders[2][8:12]
    assert (indices(pipeline), indices(pipeline)) == (orders[2][8:], orders[3])


def test_an_epoch_of_one_batch_counts_only_if_its_loop_ends(orders):
    pipeline = numbered(20, batch_size=20)
    assert [take(pipeline, 1), indices(pipeline), indices(pipeline)] == [orders[0], orders[0], orders[1]]
    pipeline = numbered(20, batch_size=20)
    assert [indices(pipeline), indices(pipeline)] == orders[:2]


@pytest.mark.parametrize("steps", [2, 4, 5])
def test_the_loop_after_a_break_is_the_next_epoch(orders, steps):
    pipeline = numbered(20)
    assert take(pipeline, steps) == orders[0][: 4 * steps]
    assert indices(pipeline) == orders[1]


def test_run_goes_on_through_the_epochs(orders):
    pipeline = numbered(20)
    assert indices(pipeline.run() for _ in range(12)) == orders[0] + orders[1] + orders[2][:8]
    assert indices(pipeline) == orders[3]


def test_set_epoch_chooses_the_next_loop(orders):
    pipeline = numbered(20)
    for epoch, steps in [(3, 5), (3, 2), (3, 5), (0, 5), (1, 5)]:
        pipeline.set_epoch(epoch)
        assert take(pipeline, steps) == orders[epoch][: 4 * steps]


@pytest.mark.parametrize(("epoch", "start"), [(2, 8), (1, 0)])
def test_set_epoch_keeps_a_position_restored_in_that_epoch(orders, epoch, start):
    pipeline = numbered(20)
    pipeline.load_state_dict(pipeline.state_dict() | {"epoch": 2, "position": 8})
    pipeline.set_epoch(epoch)
    assert indices(pipeline) == orders[epoch][start:]
