import json
import shutil

import pytest

from feedline import StateError
from tests.runtime.support import epochs, frozen, indices, numbered, shards, training, write_photos


def restored(pipeline, state):
    pipeline.load_state_dict(json.loads(json.dumps(state)))
    return pipeline


def rows(*pipelines):
    return sorted(
        (index, draw) for pipeline in pipelines for batch in pipeline for index, draw, _ in zip(*batch, strict=True)
    )


@pytest.mark.parametrize("last_batch", ["partial", "drop", "pad"])
def test_resuming_at_every_step_gives_the_rest(last_batch):
    pipeline, states, batches = numbered(23, seed=None, last_batch=last_batch), [], []
    for _ in range(20):
        states.append(pipeline.state_dict())
        batches.append(pipeline.run())
    for step, state in enumerate(states):
        again = restored(numbered(23, seed=None, last_batch=last_batch, num_threads=1 + step % 3), state)
        assert frozen(again.run() for _ in batches[step:]) == frozen(batches[step:])


@pytest.mark.parametrize(("batch_size", "count"), [(4, 2), (7, 1), (2, 3), (64, 4)])
def test_batch_size_and_shards_may_change(batch_size, count):
    unbroken = shards(45, 2)
    expected, next_epoch = rows(*unbroken), rows(*unbroken)
    for steps in range(6):
        before = shards(45, 2)
        done = [[pipeline.run() for _ in range(steps)] for pipeline in before]
        assert before[0].state_dict() == before[1].state_dict()
        after = [restored(pipeline, before[0].state_dict()) for pipeline in shards(45, count, batch_size=batch_size)]
        assert rows(*done, *after) == expected
        assert rows(*after) == next_epoch


def test_an_unsharded_run_keeps_its_order_when_it_resumes_sharded():
    pipeline = numbered(20, seed=9)
    done = [pipeline.run(), pipeline.run()]
    assert rows(done, *(restored(shard, pipeline.state_dict()) for shard in shards(20, 2))) == rows(
        numbered(20, seed=9)
    )


def test_saving_just_before_or_after_a_loop_ends_loses_no_epoch():
    pipeline = numbered(10)
    just_before = [pipeline.state_dict() for _ in pipeline][-1]
    just_after, expected = pipeline.state_dict(), epochs(pipeline)
    assert epochs(restored(numbered(10), just_before)) == epochs(restored(numbered(10), just_after)) == expected


def test_a_running_pipeline_can_go_back():
    pipeline = numbered(40)
    pipeline.run()
    state, rest = pipeline.state_dict(), [pipeline.run() for _ in range(9)]
    assert indices(restored(pipeline, state)) == indices(rest)


def test_the_data_set_may_move_but_not_change(tmp_path):
    paths = write_photos(tmp_path / "old", 6, 16, 16)
    pipeline = training(tmp_path / "old")
    pipeline.run()
    state = pipeline.state_dict()
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    assert frozen(restored(training(tmp_path / "new"), state)) == frozen([pipeline.run()])
    for change in (lambda: paths[0].rename(paths[0].with_stem("other")), paths[1].unlink):
        change()
        with pytest.raises(StateError, match="different data set"):
            restored(training(tmp_path / "old"), state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "Upgrade"),
        ({"position": 10}, "damaged"),
        ({"epoch": -1}, "damaged"),
        ({"seed": "1"}, "damaged"),
        ({"shuffle_seed": None}, "random_shuffle"),
    ],
)
def test_an_unusable_state_is_refused_and_changes_nothing(change, message):
    pipeline = numbered(10)
    state = pipeline.state_dict()
    with pytest.raises(StateError, match=message):
        pipeline.load_state_dict(state | change)
    assert pipeline.state_dict() == state


@pytest.mark.parametrize("state", [None, "{}", {}, {"version": 1}])
def test_other_things_are_not_states(state):
    with pytest.raises(StateError):
        numbered(10).load_state_dict(state)
