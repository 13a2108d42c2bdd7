import itertools

import numpy as np
import pytest

from feedline import PipelineError
from feedline.order.schedule import Cursor, Schedule
from tests.runtime.support import indices, numbered, shards


def epoch_of(schedule):
    cursor, steps = schedule.settle(Cursor(0, 0)), []
    while cursor.epoch == 0:
        steps.append(schedule.samples([cursor])[0])
        cursor = schedule.after(cursor)
    return steps


@pytest.mark.parametrize("last_batch", ["partial", "drop", "pad"])
def test_each_sample_comes_once_in_equal_steps(last_batch):
    for size, batch_size, count in itertools.product(range(1, 42), (1, 2, 3, 5, 8, 50), (1, 2, 3, 4, 7)):
        schedules = [Schedule(size, batch_size, last_batch, shard, count, 1) for shard in range(count)]
        whole_steps, rest = divmod(size, batch_size * count)
        steps = whole_steps + (rest > 0 and last_batch != "drop")
        if steps == 0 or (last_batch == "partial" and size < steps * count):
            with pytest.raises(PipelineError, match='"pad"'):
                schedules[0].steps()
            continue
        epochs = [epoch_of(schedule) for schedule in schedules]
        assert {len(epoch) for epoch in epochs} == {schedule.steps() for schedule in schedules} == {steps}
        batches = [batch for epoch in epochs for batch in epoch]
        assert all((1 if last_batch == "partial" else batch_size) <= len(b.indices) <= batch_size for b in batches)
        assert schedules[0].batch_sizes() == {len(batch.indices) for batch in batches}
        assert schedules[0].shard_size() == max(sum(len(batch.indices) for batch in epoch) for epoch in epochs)
        real = np.concatenate([batch.indices[~batch.padding] for batch in batches]).tolist()
        assert len(real) == len(set(real)) == (size - rest if last_batch == "drop" else size)
        assert all(0 <= index < size for batch in batches for index in batch.indices)
        assert last_batch == "pad" or not any(batch.padding.any() for batch in batches)


def test_26_files_in_batches_of_6_on_4_shards():
    pipelines = shards(26, 4, batch_size=6)
    for _ in range(2):
        epochs = [list(pipeline) for pipeline in pipelines]
        assert sorted(index for epoch in epochs for index in indices(epoch)) == list(range(26))
        assert [len(epoch) for epoch in epochs] == [len(pipeline) for pipeline in pipelines] == [2] * 4
        assert all(len(batch[0]) for epoch in epochs for batch in epoch)


@pytest.mark.parametrize("last_batch", ["partial", "pad"])
def test_21_images_on_2_ranks_are_scored_once(last_batch):
    pipelines = shards(21, 2, last_batch=last_batch)
    scored = [index for pipeline in pipelines for labels, _, padding in pipeline for index in labels[~padding]]
    assert sorted(scored) == list(range(21))


def test_a_large_data_set_has_one_length():
    schedules = [Schedule(17_091_657, 200, "partial", shard, 6, 0) for shard in range(6)]
    assert {schedule.steps() for schedule in schedules} == {14_244}
    assert {schedule.after(Cursor(3, 14_243 * 1200)) for schedule in schedules} == {Cursor(4, 0)}


def test_the_first_batch_is_a_fair_draw_from_data_in_class_order():
    counts = np.bincount(numbered(20_000, batch_size=256).run()[0] // 1000, minlength=20)
    assert counts.min() >= 3 and counts.max() <= 27


def test_only_a_shuffle_changes_the_order():
    plain, shuffled = numbered(30, {"random_shuffle": False}), numbered(30)
    assert indices(plain) == indices(plain) == list(range(30))
    assert indices(shuffled) != indices(shuffled)


def test_ranks_with_seeds_of_their_own_cut_one_permutation():
    pipelines = [numbered(30, {"shard_id": rank, "num_shards": 3, "seed": rank}, seed=rank) for rank in range(3)]
    assert sorted(index for pipeline in pipelines for index in indices(pipeline)) == list(range(30))


def test_shuffle_seed_keys_the_order_alone():
    first, second = (numbered(30, seed=seed, shuffle_seed=5).run() for seed in (1, 2))
    assert first[0].tolist() == second[0].tolist() == numbered(30, seed=5).run()[0].tolist()
    assert first[1].tolist() != second[1].tolist()


def test_a_reader_can_ask_for_padding():
    assert [len(batch[0]) for batch in numbered(5, {"pad_last_batch": True})] == [4, 4]
    with pytest.raises(PipelineError, match="pad_last_batch"):
        numbered(5, {"pad_last_batch": True}, last_batch="drop").build()
