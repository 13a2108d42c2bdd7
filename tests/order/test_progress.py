import itertools

import numpy as np
import pytest

from feedline import StateError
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


@pytest.mark.parametrize("seed", range(5))
def test_a_state_or_a_rewind_looks_back_by_steps(seed):
    size, batch_size, taken = np.random.default_rng(seed).integers([5, 1, 2], [30, 8, 25]).tolist()
    pipeline, states, batches = numbered(size, batch_size=batch_size), [], []
    for _ in range(taken):
        states.append(pipeline.state_dict())
        batches.append(pipeline.run())
    assert [pipeline.state_dict(steps) for steps in range(taken + 1)] == [*states, pipeline.state_dict()]
    with pytest.raises(StateError, match="have been handed out"):
        pipeline.state_dict(taken + 1)
    pipeline.rewind(taken // 2)
    assert indices(pipeline.run() for _ in batches[taken // 2 :]) == indices(batches[taken // 2 :])


def test_steps_count_from_a_restore_and_leave_out_a_peek(orders):
    pipeline = numbered(20)
    pipeline.run()
    pipeline.load_state_dict(pipeline.state_dict() | {"epoch": 2, "position": 8})
    take(pipeline, 1), take(pipeline, 2)
    assert [pipeline.state_dict(steps)["position"] for steps in range(3)] == [8, 12, 16]


def test_behind_a_prefetch_any_unfinished_first_loop_is_a_peek(orders):
    pipeline = numbered(20)
    loops = [take(pipeline.start_loop(runs_ahead=True), 3) for _ in range(3)]
    assert loops == [orders[0][:12], orders[0][:12], orders[1][:12]]
